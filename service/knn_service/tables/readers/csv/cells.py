"""One pass over a delimited file's chunks, which gives a matrix of numbers and columns of text."""

from typing import NamedTuple

import numpy as np
import polars as pl

from knn_service import work
from knn_service.tables.readers.csv.chunks import Chunk, first_rows
from knn_service.tables.readers.csv.plan import Plan
from knn_service.tables.table import side_by_side
from knn_service.tables.untyped import CELL_BYTES
from knn_service.tables.values import numbers

_FEW_MARKERS = 10  # in each column of a chunk


class Cells(NamedTuple):
    """What a pass gives the reader. With any `not_numbers` the plan was wrong, and the rest is incomplete."""

    matrix: np.ndarray
    texts: list[pl.Series]
    not_numbers: set[int]  # the places of the number columns that hold something else


class CellParser:
    """Parses chunks by a plan, for the reader.

    Parsing straight to floats fails on a marker such as NA. Once many have been seen, it is no longer tried.
    """

    def __init__(self) -> None:
        self._has_markers = False

    def parse(self, chunks: list[Chunk], plan: Plan, file_size: int) -> Cells:
        matrix = _empty_matrix(chunks, plan, file_size)
        starts = first_rows(chunks)

        def parse_chunk(number: int) -> Cells:
            return self._parse_chunk(chunks[number], plan, matrix[starts[number] :])

        parts = work.in_parallel(parse_chunk, range(len(chunks)))
        not_numbers = {place for part in parts for place in part.not_numbers}
        if not_numbers:
            return Cells(matrix, [], not_numbers)
        pieces_by_column = zip(*(part.texts for part in parts), strict=True)
        texts = _stripped([pl.concat(pieces) for pieces in pieces_by_column])
        return Cells(_without_gaps(matrix, chunks, starts), texts, not_numbers)

    def parse_numbers(self, frame: pl.DataFrame, plan: Plan) -> Cells:
        """The number columns of a frame of text, all in one series so that a wide table costs no more calls."""
        places = plan.number_columns
        shape = (len(places), len(frame))
        if not all(shape):
            return Cells(np.empty(shape).T, [], set())
        text = pl.concat([frame.to_series(place) for place in places])
        values = numbers.plain_numbers(text, plan.marks.mark)
        unparsed = (values.is_null() & text.is_not_null()).arg_true()
        stripped = numbers.without_markers(text[unparsed].str.strip_chars())
        retried = numbers.plain_numbers(stripped, plan.marks.mark)
        wrong = unparsed.filter(retried.is_null() & stripped.is_not_null()).to_numpy()
        if len(unparsed) - len(wrong) > _FEW_MARKERS * len(places):
            self._has_markers = True
        not_numbers = {places[column] for column in np.unique(wrong // len(frame))}
        return Cells(values.scatter(unparsed, retried).to_numpy().reshape(shape).T, [], not_numbers)

    def _parse_chunk(self, chunk: Chunk, plan: Plan, target: np.ndarray) -> Cells:
        """The numbers are written to the first rows of `target`."""
        not_numbers: set[int] = set()
        frame = self._frame_with_floats(chunk, plan)
        if frame is None:
            frame = _text_frame(chunk, plan)
            values, _, not_numbers = self.parse_numbers(frame, plan)
        else:
            values = frame[:, plan.number_columns].to_numpy()
        target[: len(frame)] = values
        return Cells(target[: len(frame)], [frame.to_series(place) for place in plan.text_columns], not_numbers)

    def _frame_with_floats(self, chunk: Chunk, plan: Plan) -> pl.DataFrame | None:
        """The quick way, in which polars parses the numbers; None where that does not work."""
        if not plan.number_columns or plan.marks.is_comma or self._has_markers:
            return None
        frame = chunk.frame(frozenset(plan.number_columns))
        if frame is None or _needs_tidying(frame, chunk, plan.text_columns):
            return None
        return frame


def _empty_matrix(chunks: list[Chunk], plan: Plan, file_size: int) -> np.ndarray:
    """A row for each line, but no more than the file's bytes could fill: each cell takes at least one."""
    most_rows = file_size // chunks[0].layout.width + len(chunks) + 1
    if sum(chunk.row_count for chunk in chunks) > most_rows:
        work.in_parallel(Chunk.text_frame, chunks)  # drops the blank lines, and refuses the short ones
    n_rows = sum(chunk.row_count for chunk in chunks)
    work.reserve(n_rows * (8 * len(plan.number_columns) + CELL_BYTES * len(plan.text_columns)))
    return np.empty((n_rows, len(plan.number_columns)))


def _text_frame(chunk: Chunk, plan: Plan) -> pl.DataFrame:
    frame = chunk.text_frame()
    if not _needs_tidying(frame, chunk, plan.columns):
        return frame
    chunk.tidy()
    return chunk.text_frame()


def _needs_tidying(frame: pl.DataFrame, chunk: Chunk, places: list[int]) -> bool:
    """polars keeps the quotes of a quoted cell that follows a space."""
    if chunk.lines is not None or not places:
        return False
    cells = pl.concat([frame.to_series(place) for place in places])
    return bool(cells.str.contains(r'^\s+"').any())


def _stripped(texts: list[pl.Series]) -> list[pl.Series]:
    cells = pl.all().str.strip_chars()
    return side_by_side(texts).select(pl.when(cells != "").then(cells)).rechunk().get_columns()


def _without_gaps(matrix: np.ndarray, chunks: list[Chunk], starts: list[int]) -> np.ndarray:
    """Without the room that was left for lines that turned out not to be rows."""
    end = 0
    for chunk, start in zip(chunks, starts, strict=True):
        if start != end:
            matrix[end : end + chunk.row_count] = matrix[start : start + chunk.row_count]
        end += chunk.row_count
    return matrix[:end]
