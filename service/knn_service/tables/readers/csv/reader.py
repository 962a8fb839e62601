"""The reader of CSV and its relatives.

The columns that a sample shows to be plain numbers are parsed straight into one matrix, and the others are kept as
text. If later rows prove the sample wrong, the file is read again.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.csv.chunks import CHUNK_BYTES, Chunk, cut
from knn_service.tables.readers.csv.layout import Layout, find_layout
from knn_service.tables.readers.encoding import utf8_text
from knn_service.tables.source import File
from knn_service.tables.table import Notice
from knn_service.tables.untyped import Column, Mark, Origin, UntypedTable, Wanted, no_rows
from knn_service.tables.values import numbers

SAMPLE_BYTES = 2**16
_TEXT_CELL_BYTES = 32


def read_delimited(file: File, wanted: Wanted) -> UntypedTable:
    data, warnings = utf8_text(file)
    layout = find_layout(data, file, wanted)
    reading = _Reading(data, layout, wanted, _given_mark(file.decimal))
    untyped = reading.attempt()
    while untyped is None:
        untyped = reading.attempt()
    untyped.warnings[:0] = warnings + layout.warnings
    return untyped


def _given_mark(decimal: str | None) -> Mark | None:
    if decimal not in (None, ".", ","):
        raise Invalid("The decimal mark must be '.' or ','.", [Fault("decimal", "expected '.' or ','")])
    return None if decimal is None else "." if decimal == "." else ","


@dataclass
class _Reading:
    data: bytes
    layout: Layout
    wanted: Wanted
    given: Mark | None
    proven: set[Mark] = field(default_factory=set)
    has_markers: bool = False  # in the number columns, so that parsing them straight to floats would fail

    def __post_init__(self) -> None:
        names = self.layout.names
        self.read = [place for place, name in enumerate(names) if self.wanted.reads(name)]
        self.floats = [place for place in self.read if self.wanted.may_be_float(names[place])]
        self.chunks = list(cut(self.data, self.layout, CHUNK_BYTES))
        if not self.chunks:
            raise no_rows()
        counts = work.in_parallel(lambda chunk: chunk.line_count, self.chunks)
        for chunk, first_line in zip(self.chunks, accumulate(counts, initial=self.layout.first_line), strict=False):
            chunk.first_line = first_line
        if self.data.find(b'"', self.layout.start) >= 0:
            work.in_parallel(Chunk.check_quotes, self.chunks)
        sample = next(cut(self.data, self.layout, SAMPLE_BYTES)).text_frame()
        self.proven = numbers.proven_marks(sample.to_series(place) for place in self.read)
        self._drop(set(self.floats) if self.has_both_marks else self._parse_text(sample)[1])
        if self.dots_may_group and self.mark is None:
            self._drop({place for place in self.floats if sample.to_series(place).str.contains(r"\.").any()})

    @property
    def mark(self) -> Mark | None:
        """A dot, unless the caller or the file says otherwise; None where a comma could be either."""
        if self.given or self.proven:
            return self.given or ("." if "." in self.proven else ",")
        return "." if self.layout.separator == "," else self.wanted.decimal

    @property
    def has_both_marks(self) -> bool:
        return len(self.proven) == 2 and not self.given

    @property
    def dots_may_group(self) -> bool:
        """Semicolons come from the regions that write a thousand as 1.000. A fitted model knows its own mark."""
        return self.layout.separator == ";" and self.wanted.features is None

    def attempt(self) -> UntypedTable | None:
        """The table, or None if something was learned that calls for another reading."""
        starts = list(accumulate((chunk.row_count for chunk in self.chunks), initial=0))
        texts = sorted(set(self.read).difference(self.floats))
        cells = min(starts[-1] * self.layout.width, len(self.data)) // self.layout.width + 1
        work.reserve(cells * (8 * len(self.floats) + _TEXT_CELL_BYTES * len(texts)))
        matrix = np.empty((min(starts[-1], cells + len(self.chunks)), len(self.floats)))
        if len(matrix) < starts[-1]:  # more lines than full rows could fill: most are blank or short
            work.in_parallel(Chunk.text_frame, self.chunks)
            starts = list(accumulate((chunk.row_count for chunk in self.chunks), initial=0))
        jobs = list(zip(self.chunks, starts, strict=False))
        parts = work.in_parallel(lambda job: self._read_chunk(job[0], matrix[job[1] :], texts), jobs)
        if self._drop({place for _, failed in parts for place in failed}):
            return None
        columns = [_stripped(pl.concat(column)) for column in zip(*(kept for kept, _ in parts), strict=True)]
        if self._learns_mark(columns):
            return None
        return self._raw(_closed_up(matrix, jobs), dict(zip(texts, columns, strict=True)))

    def _read_chunk(self, chunk: Chunk, target: np.ndarray, texts: list[int]) -> tuple[list[pl.Series], set[int]]:
        """Fills `target`. Gives the text columns, and the places of any number columns that hold something else."""
        direct = self.floats and self.mark != "," and not self.has_markers
        frame, failed = chunk.frame(frozenset(self.floats)) if direct else None, set[int]()
        if frame is not None and _needs_tidying(frame, chunk, texts):
            frame = None
        if frame is None:
            frame = chunk.text_frame()
            if _needs_tidying(frame, chunk, self.read):
                chunk.tidy()
                frame = chunk.text_frame()
            target[: len(frame)], failed = self._parse_text(frame)
        else:
            target[: len(frame)] = frame[:, self.floats].to_numpy()
        return [frame.to_series(place) for place in texts], failed

    def _parse_text(self, frame: pl.DataFrame) -> tuple[np.ndarray, set[int]]:
        """The number columns of a frame of text, all in one series so that a wide table costs no more calls."""
        shape = len(self.floats), len(frame)
        if not all(shape):
            return np.empty(shape).T, set()
        text = pl.concat([frame.to_series(place) for place in self.floats])
        values = numbers.plain_numbers(text, self.mark)
        odd = (values.is_null() & text.is_not_null()).arg_true()
        rest = numbers.without_markers(text[odd].str.strip_chars())
        retried = numbers.plain_numbers(rest, self.mark)
        wrong = odd.filter(retried.is_null() & rest.is_not_null()).to_numpy()
        self.has_markers |= len(wrong) < len(odd) - 10 * len(self.floats)
        failed = {self.floats[place] for place in np.unique(wrong // len(frame))}
        return values.scatter(odd, retried).to_numpy().reshape(shape).T, failed

    def _drop(self, failed: set[int]) -> bool:
        self.floats = [place for place in self.floats if place not in failed]
        return bool(failed)

    def _learns_mark(self, columns: list[pl.Series]) -> bool:
        if self.given or self.proven:
            return False
        before = self.mark
        for column in columns:
            if numbers.may_be_numbers(column) and column.str.contains("[.,]").any():
                self.proven |= numbers.proven_marks([column])
        return self._drop(set(self.floats)) if self.has_both_marks else (self.mark == ",") != (before == ",")

    def _raw(self, matrix: np.ndarray, texts: dict[int, pl.Series]) -> UntypedTable:
        if not len(matrix):
            raise no_rows()
        chunks, names = self.chunks, self.layout.names
        starts = list(accumulate((chunk.row_count for chunk in chunks), initial=0))

        def line_of(row: int) -> int:
            place = bisect_right(starts, row) - 1
            return chunks[place].line_of(row - starts[place])

        origin = Origin(
            "text",
            line_of,
            decimal=self.mark,
            decimal_is_given=bool(self.given),
            dots_may_group=self.dots_may_group,
            has_both_marks=self.has_both_marks,
        )
        columns = {names[place]: Column(names[place], cells, origin) for place, cells in texts.items()}
        blank = sum(chunk.blank_rows for chunk in chunks)
        warnings: list[Notice] = [{"msg": f"Rows with nothing in them were passed over ({blank:,})."}] if blank else []
        if self.mark == self.layout.separator == "," and not self.given:
            warnings.append({"msg": "Commas inside numbers were read as decimal marks; if they are not, set decimal."})
        return UntypedTable(names, origin, matrix, [names[place] for place in self.floats], columns, warnings=warnings)


def _needs_tidying(frame: pl.DataFrame, chunk: Chunk, places: list[int]) -> bool:
    """polars keeps the quotes of a quoted cell that follows a space."""
    if chunk.lines is not None or not places:
        return False
    return bool(pl.concat([frame.to_series(place) for place in places]).str.contains(r'^\s+"').any())


def _stripped(text: pl.Series) -> pl.Series:
    cell = pl.col("cell").str.strip_chars()
    return numbers.of_cells(text, pl.when(cell != "").then(cell)).rechunk()


def _closed_up(matrix: np.ndarray, jobs: list[tuple[Chunk, int]]) -> np.ndarray:
    """Without the room that was left for lines that turned out not to be rows."""
    end = 0
    for chunk, start in jobs:
        if start != end:
            matrix[end : end + chunk.row_count] = matrix[start : start + chunk.row_count]
        end += chunk.row_count
    return matrix[:end]
