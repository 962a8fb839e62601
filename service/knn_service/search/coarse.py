"""A quicker pass for a lone query at p=2, over plain sketches at four bits a number.

In many dimensions the tree skips few leaves, and one query waits for memory, so half the bytes take half the time.
Each row keeps its own rounding error, which the triangle inequality takes off its distance on the coarse grid.
"""

from typing import Any

import numpy as np
from numba import float32, int64

from knn_service import work
from knn_service.jit import given, inlined, kernel
from knn_service.search import walk
from knn_service.search.bytewise import LANES, dot4
from knn_service.search.nearest import Scratch, Selection, consider, fetch, selected, write_results
from knn_service.search.simd import (
    as_floats,
    convert,
    count_bits,
    full,
    greater,
    lesser,
    load,
    lowest_bit,
    offset,
    prefetch,
    root,
    rounded,
    store,
    total,
)
from knn_service.search.sketch import CELLS_AT_ONCE, SAMPLE, DistinctRows, Sketcher, padded
from knn_service.search.structs import Doubles, Floats, Int32s, Struct, aligned
from knn_service.search.tree import Tree

LAST_CODE = 15
NIBBLES = 0x0F0F0F0F
DEVIATIONS = 2.8  # the grid's half width
LARGEST_WEIGHT = 127
MARGIN = 1e-5  # covers float32's rounding, as a share of the squares
ROWS_PER_SURVIVOR = 8  # with fewer, the tree's bytes are quicker
STRIPE_ROWS = 1024  # that are one thread's in turn
TOGETHER = 16
AHEAD_WORDS = 512


class Coarse(Struct):
    """A row at codes `c` stands at `centers + (c - 7.5) * steps`."""

    count: int
    groups: int  # of eight axes
    centers: Doubles
    steps: Doubles
    codes: Int32s  # per block and group, a word for each row: four axes in the low nibbles, and four in the high
    squares: Floats  # by position: the squared distance of that point from the centers
    errors: Floats  # and its distance from the row's sketch


def coarse_bytes(count: int, plain: Sketcher) -> int:
    return count * (padded(plain.plain_width, 8) // 2 + 8)


def coarse_of(source: DistinctRows, plain: Sketcher, rows: np.ndarray) -> Coarse:
    """`rows` are in the tree's order."""
    work.reserve(coarse_bytes(len(rows), plain))
    width = padded(plain.plain_width, 8)
    sample = np.pad(source.plain(plain, source.sample(SAMPLE // 4))[0], ((0, 0), (0, width - plain.plain_width)))
    steps = 2 * DEVIATIONS * sample.std(axis=0, dtype=np.float64) / LAST_CODE
    places = padded(len(rows), LANES)
    coarse = Coarse(
        count=len(rows),
        groups=width // 8,
        centers=sample.mean(axis=0, dtype=np.float64),
        steps=np.maximum(steps, max(steps.mean() / 2, 1e-12)),  # a far smaller one would round the query badly
        codes=aligned(places * width // 8, np.int32),
        squares=aligned(places, np.float32),
        errors=aligned(places, np.float32),
    )

    def encode(some: slice) -> None:
        _encode.unchecked(coarse.address, source.plain(plain, rows[some])[0], some.start)

    work.in_parallel(encode, work.slices(len(rows), padded(CELLS_AT_ONCE // width, LANES)))
    return coarse


@kernel(Coarse.type, given(float32, 2), int64)
def _encode(coarse: Coarse, sketches: Any, first: int) -> None:
    values = np.zeros(8 * coarse.groups)
    codes = np.empty(8, np.int32)
    for row in range(len(sketches)):
        position = first + row
        for axis in range(sketches.shape[1]):
            values[axis] = sketches[row, axis]
        squares = errors = full(0.0, 8)
        for group in range(coarse.groups):
            steps = load(coarse.steps, 8 * group, 8)
            gaps = load(offset(values, 0, np.float64), 8 * group, 8) - load(coarse.centers, 8 * group, 8)
            nearest = lesser(greater(rounded(gaps / steps + LAST_CODE / 2), 0), LAST_CODE)
            point = (nearest - LAST_CODE / 2) * steps
            squares = squares + point * point
            errors = errors + (gaps - point) * (gaps - point)
            store(offset(codes, 0, np.int32), 0, convert(nearest, np.int32))
            word = 0
            for axis in range(4):
                word |= (codes[axis] | codes[axis + 4] << 4) << 8 * axis
            coarse.codes[(position & -LANES) * coarse.groups + group * LANES + position % LANES] = word
        coarse.squares[position] = total(squares)
        coarse.errors[position] = np.sqrt(total(errors)) * (1 + MARGIN)


@inlined
def _weigh(coarse: Coarse, sketch: Any, width: int, weights: Any) -> tuple[float, float, int, float]:
    """Moves the query to where its products with the steps are whole `weights` of one unit.

    Gives that unit, the squared distance from the centers, the sum of the weights, and how far it was moved.
    """
    unit = 1e-30
    for axis in range(width):
        unit = max(unit, abs(sketch[axis] - coarse.centers[axis]) * coarse.steps[axis] / LARGEST_WEIGHT)
    square = moved = 0.0
    weight_sum = 0
    for axis in range(8 * coarse.groups):
        gap = sketch[axis] - coarse.centers[axis] if axis < width else 0.0
        weight = int64(np.rint(gap * coarse.steps[axis] / unit))
        point = weight * unit / coarse.steps[axis]
        weights[axis] = weight
        weight_sum += weight
        square += point * point
        moved += (gap - point) ** 2
    return unit, square, weight_sum, np.sqrt(moved) * (1 + MARGIN)


@inlined
def _dots(coarse: Coarse, start: int, words: Any) -> Any:
    codes = offset(coarse.codes, start * coarse.groups, np.int32)
    low = high = full(np.int32(0), LANES)
    for group in range(coarse.groups):
        for line in range(0, LANES, 16):
            prefetch(codes, group * LANES + line + AHEAD_WORDS)
        block = load(codes, group * LANES, LANES)
        low = dot4(low, block & NIBBLES, words[2 * group])
        high = dot4(high, block >> 4 & NIBBLES, words[2 * group + 1])
    return low + high


@inlined
def _list(tree: Tree, scratch: Scratch, count: int, start: int, passed: int) -> int:
    """Adds a block's rows to the candidates, and gives their new number."""
    while passed:
        scratch.candidates[count] = position = start + lowest_bit(passed)
        fetch(tree.points.cells, position, tree.metric.dimensions * tree.metric.itemsize)
        count = count + 1
        passed = passed & (passed - 1)
    return count


@inlined
def _blocks(coarse: Coarse, part: int, parts: int) -> int:
    """How many are this part's."""
    rounds, rest = divmod(coarse.count, parts * STRIPE_ROWS)
    return (rounds * STRIPE_ROWS + min(max(rest - part * STRIPE_ROWS, 0), STRIPE_ROWS) + LANES - 1) // LANES


@inlined
def _start(block: int, part: int, parts: int) -> int:
    """The position of a part's block."""
    stripe, place = divmod(block * LANES, STRIPE_ROWS)
    return (stripe * parts + part) * STRIPE_ROWS + place


@kernel(Coarse.type, float32[::1], *walk.search.signature)
def search(
    coarse: Coarse,
    lowest: Any,
    tree: Tree,
    among: Selection,
    scratch: Scratch,
    queries: Any,
    within: Any,
    distances: Any,
    rows: Any,
    part: int,
    parts: int,
) -> bool:
    """As `walk.search`, for one query. It gives up, and says so, if too many rows are left to measure.

    The first pass puts each row's least possible distance in `lowest`, and measures only the rows that look nearest.
    So the second starts with nearly the final reach.
    """
    k = rows.shape[1]
    query = int64(0)
    walk.prepare(tree, scratch, k, queries, within, query, int64(1))
    sketch = scratch.plain if tree.sketcher.rotated else scratch.sketches
    unit, square, weight_sum, moved = _weigh(coarse, sketch, tree.sketcher.plain_width, scratch.slot_codes)
    bounds = offset(lowest, 0, np.float32)
    blocks = _blocks(coarse, part, parts)
    for block in range(blocks):
        start = _start(block, part, parts)
        dots = _dots(coarse, start, offset(scratch.slot_codes, 0, np.int32)) * 2 - LAST_CODE * weight_sum
        squares = (load(coarse.squares, start, LANES) + square) * (1 - MARGIN) - as_floats(dots) * unit
        estimates = root(greater(squares, 0)) * (1 - MARGIN)
        store(bounds, start, estimates - load(coarse.errors, start, LANES) - moved)
        count = _list(tree, scratch, int64(0), start, selected(among, start, estimates <= scratch.reaches[query]))
        for place in range(count):
            bounds[scratch.candidates[place]] = np.inf
        if count:
            consider(tree, among, scratch, query, k, scratch.candidates, count)
    survivors = 0
    for block in range(blocks):
        start = _start(block, part, parts)
        survivors += count_bits(selected(among, start, load(bounds, start, LANES) <= scratch.reaches[query]))
    if survivors * ROWS_PER_SURVIVOR > blocks * LANES:
        return False
    count = int64(0)
    for block in range(blocks):
        start = _start(block, part, parts)
        passed = selected(among, start, load(bounds, start, LANES) <= scratch.reaches[query])
        count = _list(tree, scratch, count, start, passed)
        if count >= TOGETHER or block == blocks - 1:
            consider(tree, among, scratch, query, k, scratch.candidates, count)
            count = 0
    write_results(scratch, query, distances, rows, query)
    return True
