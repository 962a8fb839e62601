"""The numeric features, handled all at once and a few rows at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Invalid, shorten
from knn_service.matrices import row_slices
from knn_service.tables.table import MAX_MAGNITUDE
from knn_service.tables.untyped import UntypedTable

_EXACT_INTEGERS = 2**53


def empty_columns(matrix: np.ndarray) -> np.ndarray:
    return _columns_where_all(matrix, np.isnan)


def whole_columns(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype == np.uint8:
        return np.ones(matrix.shape[1], bool)
    return _columns_where_all(matrix, lambda piece: ~(piece > np.floor(piece)) & ~(np.abs(piece) > _EXACT_INTEGERS))


def first_too_large(matrix: np.ndarray) -> tuple[int, int] | None:
    """The row and column of the first value that is infinite or past the largest magnitude."""
    if matrix.dtype.kind == "f":
        for rows in row_slices(matrix.shape):
            wrong = np.abs(matrix[rows]) > np.float64(MAX_MAGNITUDE)
            if wrong.any():
                row, column = np.argwhere(wrong)[0].tolist()
                return rows.start + row, column
    return None


def assemble(untyped: UntypedTable, names: Sequence[str], converted: Mapping[str, pl.Series]) -> np.ndarray:
    """The columns `names`, from `untyped.matrix` or from `converted`, checked for magnitude."""
    matrix = untyped.matrix
    if list(names) != untyped.in_matrix:
        matrix = _gathered(untyped, names, converted)
    if not first_too_large(matrix):
        return matrix
    for rows in row_slices(matrix.shape):
        wrong = np.abs(matrix[rows]) > np.float64(MAX_MAGNITUDE)
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            column = int(wrong[row].argmax())
            _reject_too_large(untyped, rows.start + row, names[column], matrix[rows.start + row, column])
    return matrix


def _reject_too_large(untyped: UntypedTable, row: int, name: str, value: float) -> None:
    place = f"{untyped.origin.place(row)} has {value:g} in column '{shorten(name)}'"
    detail = f"{place}, which is infinite or past 1e100 in magnitude. Correct it, or leave the value out."
    fault = untyped.origin.fault(row, name, "expected a finite number of at most 1e100")
    untyped.origin.reject(row, Invalid(detail, [fault]))


def _gathered(untyped: UntypedTable, names: Sequence[str], converted: Mapping[str, pl.Series]) -> np.ndarray:
    dtype = np.dtype(np.float64) if converted else untyped.matrix.dtype
    work.reserve(len(untyped) * len(names) * dtype.itemsize)
    matrix = np.empty((len(untyped), len(names)), dtype)
    places = {name: place for place, name in enumerate(untyped.in_matrix)}
    sources = np.array([places.get(name, 0) for name in names], np.intp)
    extra = {place: converted[name].to_numpy() for place, name in enumerate(names) if name in converted}
    for rows in row_slices(matrix.shape):
        if places:
            matrix[rows] = untyped.matrix[rows].take(sources, axis=1)
        for place, values in extra.items():
            matrix[rows, place] = values[rows]
    return matrix


def _columns_where_all(matrix: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A column is looked at only until it fails, which for most is in the first rows."""
    passing = np.ones(matrix.shape[1], bool)
    for rows in row_slices(matrix.shape):
        if not passing.any():
            break
        piece = matrix[rows]
        if not passing.all():
            piece = piece[:, passing]
        passing[passing] = test(piece).all(axis=0)
    return passing
