"""Large matrices of numbers: going through them a few rows at a time, and keeping them small."""

from collections.abc import Iterator, Sequence

import numpy as np

from knn_service import work

PIECE_CELLS = 2**17
NO_ROWS = np.zeros(0, np.int64)


def row_pieces(shape: Sequence[int], cells: int = PIECE_CELLS) -> list[slice]:
    """The rows of a matrix in runs of about this many cells."""
    return work.slices(shape[0], max(1, cells // max(1, shape[1])))


def row_slices(shape: Sequence[int], cells: int = PIECE_CELLS) -> Iterator[slice]:
    """`row_pieces` one after another, with a chance to stop before each."""
    for rows in row_pieces(shape, cells):
        work.checkpoint()
        yield rows


def column_ends(choose: np.ufunc, matrix: np.ndarray) -> np.ndarray:
    """`choose.reduce(matrix)`, with many short rows taken as one, since NumPy pays for each row."""
    width = matrix.shape[1]
    together = max(1, 1024 // width)
    whole = len(matrix) - len(matrix) % together
    if not whole:
        return choose.reduce(matrix)
    ends = choose.reduce(matrix[:whole].reshape(-1, together * width)).reshape(together, width)
    return choose.reduce(np.vstack([ends, matrix[whole:]]))


def holds(dtype: type[np.generic], matrix: np.ndarray) -> bool:
    """Whether `dtype` loses nothing of the values."""
    with np.errstate(invalid="ignore", over="ignore"):
        pieces = (matrix[rows] for rows in row_slices(matrix.shape))
        gaps = dtype is not np.uint8
        return matrix.dtype == dtype or all(np.array_equal(p.astype(dtype), p, equal_nan=gaps) for p in pieces)


def narrowed(matrix: np.ndarray) -> np.ndarray:
    """In the narrowest of uint8, float32 and float64 that loses nothing."""
    dtype = next((dtype for dtype in (np.uint8, np.float32) if holds(dtype, matrix)), np.float64)
    if matrix.dtype != dtype:
        work.reserve(matrix.size * np.dtype(dtype).itemsize)
    return np.require(matrix, dtype, ["C", "A", "W"])


def unit_vectors(rows: np.ndarray) -> np.ndarray:
    """Rows that are not all 0, at length 1, however large or small they were."""
    rows = rows / abs(rows).max(axis=-1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def are_among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """`np.isin`, in time that follows the values."""
    if not len(ascending):
        return np.zeros(len(values), bool)
    return ascending.take(ascending.searchsorted(values), mode="clip") == values
