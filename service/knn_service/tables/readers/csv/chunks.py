"""A delimited file's rows, a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, listing
from knn_service.tables.readers.csv.layout import Layout
from knn_service.tables.readers.csv.text_rows import TextRow, text_rows
from knn_service.tables.untyped import REASON_BYTES, counted, no_rows
from knn_service.tables.values.markers import ANYWHERE

CHUNK_BYTES = 2**22
QUOTED = "\ufdd0"  # put before a quoted marker; Unicode keeps this code for such uses
_QUOTED_MARKER = re.compile(b'"(?=(?:%b)")(?<!"")' % b"|".join(re.escape(each.encode()) for each in ANYWHERE if each))
_QUOTE = ord('"')
_LINE_FEED = ord("\n")


@dataclass
class Chunk:
    """Whole rows, for one thread to parse. What polars would pad or refuse is first rewritten by `tidy`."""

    data: memoryview
    layout: Layout
    first_line: int = 0
    lines: np.ndarray | None = None  # each row's line, once rewritten
    blank_rows: int = 0  # that were passed over
    skipped: dict[int, str] = field(default_factory=dict)  # why a row of the wrong length was left blank

    @cached_property
    def line_count(self) -> int:
        text = np.frombuffer(self.data, np.uint8)
        return int(np.count_nonzero(text == _LINE_FEED) + (text[-1] != _LINE_FEED))

    @property
    def row_count(self) -> int:
        if self.lines is None:
            return self.line_count
        return len(self.lines)

    def line_of(self, row: int) -> int:
        if self.lines is None:
            return self.first_line + row
        return int(self.lines[row])

    def check_quotes(self) -> None:
        """A quoted cell must end at its closing quote. Both parsers would take what follows, and drop quotes."""
        end = rf"\n\x{ord(self.layout.separator):02x}"
        quoted = r' *"(?:[^"]|"")*"'
        cell = rf'(?:{quoted}[ \t\r]*| *(?:[^" {end}][^{end}]*)?)[{end}]'
        text = pl.Series([b"".join([self.data, b"\n"])]).cast(pl.String)
        if not text.str.contains(rf"\A(?:{cell})*\z")[0]:
            rest = text.str.replace(rf"\A(?:{cell})*", "")
            line = self.first_line + text[0].count("\n") - rest[0].count("\n")
            raise _wrong_quote(line, is_closed=rest.str.contains(rf'\A{quoted}[^"]')[0])

    def mark_quoted_markers(self) -> None:
        """Both parsers drop the quotes that tell the text "NA" from a missing value."""
        marked, count = _QUOTED_MARKER.subn(f'"{QUOTED}'.encode(), self.data)
        if count:
            work.reserve(len(marked))
            self.data = memoryview(marked)

    def text_frame(self) -> pl.DataFrame:
        frame = self.frame(frozenset())
        if frame is None:
            self.tidy()
            frame = self.frame(frozenset())
        if frame is None:
            raise Invalid(f"The rows from line {self.first_line} of the file on cannot be read; check their quotes.")
        return frame

    def frame(self, floats: frozenset[int]) -> pl.DataFrame | None:
        """The cells, with the columns at `floats` as Float64; None unless every line is one complete row of them."""
        schema = {str(place): pl.Float64() if place in floats else pl.String() for place in range(self.layout.width)}
        if not self.row_count:
            return pl.DataFrame(schema=schema)
        text = b"\n" + self.data  # polars would take a first cell such as x^2 for the start of compressed data
        try:
            frame = pl.read_csv(text, has_header=False, skip_lines=1, schema=schema, separator=self.layout.separator)
        except pl.exceptions.PolarsError:
            return None
        if self.lines is None and not self._is_faithful(frame):
            return None
        return frame

    def tidy(self) -> None:
        """Rewrite the rows without blank lines, padding or unusual quoting, and refuse one of the wrong length."""
        written = io.StringIO()
        lines: list[int] = []
        writer = csv.writer(written, delimiter=self.layout.separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in self._text_rows():
            if any(row.cells):
                cells = self._full_width(row, len(lines))
            elif len(row.cells) <= 1 < self.layout.width:  # a blank line
                continue
            elif self.layout.keeps_blank_rows:
                cells = self._blank_cells()
            else:
                self.blank_rows += 1
                continue
            writer.writerow(cells)
            lines.append(row.line)
        self.data = memoryview(written.getvalue().encode())
        self.lines = np.array(lines, np.int64)

    def _text_rows(self) -> Iterator[TextRow]:
        line = self.first_line
        try:
            for row in text_rows(str(self.data, "utf-8"), self.layout.separator, line):
                line = row.next_line
                yield row
        except csv.Error:
            detail = f"Line {line} of the file starts a cell of over {csv.field_size_limit():,} characters; shorten it."
            raise Invalid(detail, [Fault("file", "cell too long", row=line)]) from None

    def _full_width(self, row: TextRow, place: int) -> list[str]:
        cells = row.cells
        names = self.layout.names
        width = self.layout.width
        if len(names) <= len(cells) <= width and not any(cells[len(names) :]):
            return cells + [""] * (width - len(cells))
        advice = "quote any cell that holds the separator" if len(cells) > len(names) else "complete or remove it"
        count = counted(len(cells), "cell")
        detail = f"Line {row.line} of the file has {count} for {len(names)} columns ({listing(names)}); {advice}."
        if not self.layout.skips_bad_rows:
            raise Invalid(detail, [Fault("file", f"expected {len(names)} cells, got {len(cells)}", row=row.line)])
        self.skipped[place] = detail
        return self._blank_cells()

    def _blank_cells(self) -> list[str]:
        work.reserve(REASON_BYTES + 16 * self.layout.width)  # which a short line's bytes did not pay for
        return [""] * self.layout.width

    def _is_faithful(self, frame: pl.DataFrame) -> bool:
        """polars fills a short row with nulls, so only a null in the last column calls for counting the cells."""
        spare = frame.get_columns()[len(self.layout.names) :]
        if len(frame) != self.line_count or any(column.count() for column in spare):
            return False
        last = frame.to_series(-1)
        if not last.has_nulls() and (last.dtype != pl.String or not last.str.contains(r"^\s*$").any()):
            return True
        text = np.frombuffer(self.data, np.uint8)
        separators = (text == ord(self.layout.separator)) & ~np.logical_xor.accumulate(text == _QUOTE)
        return np.count_nonzero(separators) == len(frame) * (frame.width - 1) and not _has_blank_row(frame)


def _has_blank_row(frame: pl.DataFrame) -> bool:
    blank = pl.repeat(True, len(frame), eager=True)
    for column in frame:
        if column.dtype == pl.String:
            blank &= column.str.contains(r"^\s*$").fill_null(True)
        else:
            blank &= column.is_null()
        if not blank.any():
            return False
    return True


def _wrong_quote(line: int, is_closed: bool) -> Invalid:
    if is_closed:
        problem = "is followed by more text once it is closed"
        message = "misplaced quote"
    else:
        problem = "is never closed"
        message = "unclosed quote"
    advice = 'enclose the whole cell in quotes and double each quote inside it, as in "5"" nail"'
    detail = f"Line {line} of the file opens a quote that {problem}; {advice}."
    return Invalid(detail, [Fault("file", message, row=line)])


def checked_chunks(data: bytes, layout: Layout) -> list[Chunk]:
    """All of the file's rows, with their lines numbered and their quotes checked."""
    chunks = list(cut(data, layout, CHUNK_BYTES))
    if not chunks:
        raise no_rows()
    line_counts = work.in_parallel(lambda chunk: chunk.line_count, chunks)
    first_lines = accumulate(line_counts, initial=layout.first_line)
    for chunk, first_line in zip(chunks, first_lines, strict=False):
        chunk.first_line = first_line
    if data.find(b'"', layout.start) >= 0:
        work.in_parallel(Chunk.check_quotes, chunks)
    if layout.quotes_text:
        work.in_parallel(Chunk.mark_quoted_markers, chunks)
    return chunks


def first_rows(chunks: list[Chunk]) -> list[int]:
    """The number of each chunk's first row."""
    return list(accumulate((chunk.row_count for chunk in chunks[:-1]), initial=0))


def cut(data: bytes, layout: Layout, size: int) -> Iterator[Chunk]:
    """Chunks of about `size` bytes that end at a line's end, outside quotes."""
    start = layout.start
    stop = layout.stop
    while start < stop:
        end = _row_end(data, start, min(start + size, stop), stop)
        yield Chunk(memoryview(data)[start:end], layout, layout.first_line)
        start = end


def _row_end(data: bytes, start: int, least: int, stop: int) -> int:
    end = data.find(b"\n", least, stop) + 1 or stop
    if data.find(b'"', start, end) < 0:  # quicker than counting
        return end
    quotes = data.count(b'"', start, end)
    while quotes % 2 and end < stop:
        closing = data.find(b'"', end, stop)
        if closing < 0:
            break  # a lone quote inside a cell, as in 5" nail
        start = end
        end = data.find(b"\n", closing, stop) + 1 or stop
        quotes += data.count(b'"', start, end)
    return end
