"""Making a selection of an index's rows, in time that follows the rows that are named."""

from typing import Any

import numpy as np
from numba import boolean, int32, int64

from knn_service.jit import given, inlined, kernel
from knn_service.search.nearest import Selection

_NO_BITS = np.zeros(0, np.int64)
_UNLISTED = np.zeros(0, np.int32)


def everything(n_positions: int) -> Selection:
    bits = np.full(-(-n_positions // 64), -1, np.int64)
    bits.view(np.uint64)[-1] >>= np.uint64(-n_positions % 64)
    return Selection(
        positions=bits, rows=_NO_BITS, partial=False, listed=_UNLISTED, listed_rows=_UNLISTED, listed_count=-1
    )


def listed(rows: np.ndarray, positions: np.ndarray) -> Selection:
    """Rows that are so few that each is measured. `positions` has the position of every row of the index."""
    return Selection(
        positions=_NO_BITS,
        rows=_NO_BITS,
        partial=True,
        listed=positions.take(rows),
        listed_rows=rows,
        listed_count=len(rows),
    )


def masked(rows: np.ndarray, invert: bool, without: np.ndarray, positions: np.ndarray, whole: Selection) -> Selection:
    """These rows, or with `invert` all the others, less those `without`."""
    row_bits = np.full(-(-len(positions) // 64), -invert, np.int64)
    position_bits = whole.positions * invert
    _mark(rows, without, invert, positions, row_bits, position_bits)
    return Selection(
        positions=position_bits, rows=row_bits, partial=True, listed=_UNLISTED, listed_rows=_UNLISTED, listed_count=-1
    )


@inlined
def _put(bits: Any, place: int, value: bool) -> None:
    bits[place >> 6] = bits[place >> 6] & ~(1 << (place & 63)) | int64(value) << (place & 63)


@kernel(given(int32), given(int32), boolean, given(int32), int64[::1], int64[::1])
def _mark(rows: Any, without: Any, invert: bool, positions: Any, row_bits: Any, position_bits: Any) -> None:
    for row in rows:
        _put(row_bits, row, not invert)
        _put(position_bits, positions[row], not invert)
    for row in without:
        _put(row_bits, row, False)
        _put(position_bits, positions[row], False)


def with_duplicates_restored(selection: Selection, positions: np.ndarray) -> Selection:
    """Leaving a row out has cleared its position, which an identical row may still need."""
    _restore(selection.rows, positions, selection.positions)
    return selection


@kernel(given(int64), given(int32), int64[::1])
def _restore(row_bits: Any, positions: Any, position_bits: Any) -> None:
    for row in range(len(positions)):
        position = positions[row]
        position_bits[position >> 6] |= (row_bits[row >> 6] >> (row & 63) & 1) << (position & 63)
