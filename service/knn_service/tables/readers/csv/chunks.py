"""A delimited file's rows, a few megabytes at a time."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from knn_service.errors import Fault, Invalid, listing
from knn_service.tables.readers.csv.layout import Layout, Record, records

CHUNK_BYTES = 2**22
_QUOTE, _LINE_FEED = b'"\n'


@dataclass
class Chunk:
    """Whole rows. polars parses them; what it would pad or refuse is first rewritten by `tidy`."""

    data: memoryview
    layout: Layout
    first_line: int = 0
    lines: np.ndarray | None = None  # each row's line, once rewritten
    blank_rows: int = 0

    @cached_property
    def line_count(self) -> int:
        text = np.frombuffer(self.data, np.uint8)
        return int(np.count_nonzero(text == _LINE_FEED) + (text[-1] != _LINE_FEED))

    @property
    def row_count(self) -> int:
        return self.line_count if self.lines is None else len(self.lines)

    def line_of(self, row: int) -> int:
        return self.first_line + row if self.lines is None else int(self.lines[row])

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
        return frame if self.lines is not None or self._is_faithful(frame) else None

    def tidy(self) -> None:
        """Rewrite the rows without blank lines, padding or unusual quoting, and refuse one of the wrong length."""
        written, lines = io.StringIO(), []
        writer = csv.writer(written, delimiter=self.layout.separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for record in self._records():
            if any(record.cells):
                writer.writerow(self._full_width(record))
                lines.append(record.line)
            elif len(record.cells) > 1 or self.layout.width == 1:
                self.blank_rows += 1
        self.data, self.lines = memoryview(written.getvalue().encode()), np.array(lines, np.int64)

    def _records(self) -> Iterator[Record]:
        line = self.first_line
        try:
            for record in records(str(self.data, "utf-8"), self.layout.separator, line):
                line = record.next_line
                yield record
        except csv.Error:
            detail = f"Line {line} of the file starts a cell of over {csv.field_size_limit():,} characters; shorten it."
            raise Invalid(detail, [Fault("file", "cell too long", row=line)]) from None

    def _full_width(self, record: Record) -> list[str]:
        cells, names, width = record.cells, self.layout.names, self.layout.width
        if len(names) <= len(cells) <= width and not any(cells[len(names) :]):
            return cells + [""] * (width - len(cells))
        advice = "quote any cell that holds the separator" if len(cells) > len(names) else "complete or remove it"
        count = f"{len(cells)} cell{'' if len(cells) == 1 else 's'}"
        detail = f"Line {record.line} of the file has {count} for {len(names)} columns ({listing(names)}); {advice}."
        raise Invalid(detail, [Fault("file", f"expected {len(names)} cells, got {len(cells)}", row=record.line)])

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
        blank &= column.str.contains(r"^\s*$").fill_null(True) if column.dtype == pl.String else column.is_null()
        if not blank.any():
            return False
    return True


def _wrong_quote(line: int, is_closed: bool) -> Invalid:
    problem = "is followed by more text once it is closed" if is_closed else "is never closed"
    advice = 'enclose the whole cell in quotes and double each quote inside it, as in "5"" nail"'
    detail = f"Line {line} of the file opens a quote that {problem}; {advice}."
    return Invalid(detail, [Fault("file", "misplaced quote" if is_closed else "unclosed quote", row=line)])


def cut(data: bytes, layout: Layout, size: int) -> Iterator[Chunk]:
    """Chunks of about `size` bytes that end at a line's end, outside quotes."""
    start, stop = layout.start, len(data)
    while stop > start and data[stop - 1] in b"\r\n\x1a" and len(data) - stop < 4096:
        stop -= 1
    while start < stop:
        end = _row_end(data, start, min(start + size, stop), stop)
        yield Chunk(memoryview(data)[start:end], layout, layout.first_line)
        start = end


def _row_end(data: bytes, start: int, least: int, stop: int) -> int:
    end = data.find(b"\n", least, stop) + 1 or stop
    quotes = data.count(b'"', start, end) if data.find(b'"', start, end) >= 0 else 0
    while quotes % 2 and end < stop:
        if (closing := data.find(b'"', end, stop)) < 0:
            break  # a lone quote inside a cell, as in 5" nail
        start, end = end, data.find(b"\n", closing, stop) + 1 or stop
        quotes += data.count(b'"', start, end)
    return end
