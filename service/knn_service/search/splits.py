"""Orders sketches as a k-d tree. Cuts fall at multiples of 64 rows, so that only the last leaf has a partial block."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numba import float32, int32, int64

from knn_service import work
from knn_service.jit import given, inlined, kernel
from knn_service.search.simd import offset

GRAIN = 64
SAMPLE = 64
SMALLEST_SHARE = 16  # each side of a cut has at least a 16th of the rows, which bounds the depth
ROWS_AT_ONCE = 1 << 15


def split(sketches: np.ndarray, leaf_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows in tree order; each leaf's first position, then the count; the depth of the cut before each leaf."""
    count = len(sketches)
    keys = np.arange(count)
    depths = np.zeros(-(-count // GRAIN), np.int32)
    depths[0] = 1

    def bounds() -> np.ndarray:
        return np.append(np.flatnonzero(depths) * GRAIN, count)

    def cut(depth: int, until: int, span: tuple[int, int]) -> None:
        _cut(sketches, keys, depths, *span, depth, until)

    coarse = [size for size in (count * 3 // 4, count // 8) if size > ROWS_AT_ONCE]  # to give every core its pieces
    for until in (*coarse, leaf_rows):
        work.in_parallel(partial(cut, int(depths.max()) + 1, until), list(pairwise(bounds().tolist())))
    return (keys & 0xFFFFFFFF).astype(np.int32), bounds(), depths[depths > 0]


@inlined
def _select(keys: Any, start: int, stop: int, nth: int) -> None:
    """Moves the smallest of these distinct keys before place `nth`. Partitions without branching on the data."""
    state = np.uint64(stop)
    while start < nth < stop:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        size = stop - start
        first = np.int64(state >> np.uint64(33)) % size
        third = size // 3
        a = keys[start + first]
        b = keys[start + (first + third) % size]
        c = keys[start + (first + 2 * third) % size]
        pivot = max(min(a, b), min(max(a, b), c))
        middle = start
        for place in range(start, stop):
            key = keys[place]
            keys[place] = keys[middle]
            keys[middle] = key
            middle += key < pivot
        if middle <= nth:
            start = middle
        else:
            stop = middle


@inlined
def _widest_axis(sketches: Any, keys: Any, start: int, stop: int, sums: Any, squares: Any) -> tuple[int, float]:
    """The axis along which a sample of the rows varies most, and the middle of the sample's range on it."""
    width = sketches.shape[1]
    step = max(1, (stop - start) // SAMPLE)
    origin = keys[start] & 0xFFFFFFFF
    for axis in range(width):
        sums[axis] = squares[axis] = 0
    for place in range(start, stop, step):
        row = keys[place] & 0xFFFFFFFF
        for axis in range(width):
            gap = sketches[row, axis] - sketches[origin, axis]
            sums[axis] += gap
            squares[axis] += gap * gap
    widest = 0
    most = -1.0
    count = (stop - start + step - 1) // step
    for axis in range(width):
        spread = squares[axis] - sums[axis] * sums[axis] / count
        if spread > most:
            widest = axis
            most = spread
    low = high = sketches[origin, widest]
    for place in range(start, stop, step):
        value = sketches[keys[place] & 0xFFFFFFFF, widest]
        low = min(low, value)
        high = max(high, value)
    return widest, (low + high) / 2


@kernel(given(float32, 2), int64[::1], int32[::1], int64, int64, int64, int64)
def _cut(sketches: Any, keys: Any, depths: Any, start: int, stop: int, depth: int, until: int) -> None:
    """A key is a row's value on the current axis, made sortable, above the row's number.

    Cutting at the middle of the range, and not at the median, sets outliers apart, where they coarsen no grid.
    """
    width = sketches.shape[1]
    sums = np.empty(width)
    squares = np.empty(width)
    waiting = np.empty((512, 3), np.int64)
    words = offset(sketches, 0, np.int32)
    key_words = offset(keys, 0, np.int64)
    top = 1
    waiting[0, 0] = start
    waiting[0, 1] = stop
    waiting[0, 2] = depth
    while top:
        top -= 1
        start = waiting[top, 0]
        stop = waiting[top, 1]
        depth = waiting[top, 2]
        size = stop - start
        if size <= until:
            continue
        axis, middle = _widest_axis(sketches, keys, start, stop, sums, squares)
        below = 0
        values = offset(sketches, axis, np.float32)
        for place in range(start, stop):
            row = key_words[place] & 0xFFFFFFFF
            word = np.int64(words[row * width + axis])
            key_words[place] = (word ^ (word >> 31 & 0x7FFFFFFF)) << 32 | row
            below += values[row * width] < middle
        blocks = (size + GRAIN - 1) // GRAIN
        fewest = max(1, blocks // SMALLEST_SHARE)
        nth = start + GRAIN * min(max((below + GRAIN // 2) // GRAIN, fewest), blocks - fewest)
        _select(key_words, start, stop, nth)
        depths[nth // GRAIN] = depth
        waiting[top, 0] = nth
        waiting[top, 1] = stop
        waiting[top, 2] = depth + 1
        waiting[top + 1, 0] = start
        waiting[top + 1, 1] = nth
        waiting[top + 1, 2] = depth + 1
        top += 2
