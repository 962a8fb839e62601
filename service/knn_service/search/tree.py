"""The tree: leaves that hold sketches as bytes on a grid, under nodes that hold the boxes of 16 children."""

from typing import Any

import numpy as np
from numba import float32, int32, int64

from knn_service import work
from knn_service.jit import given, inlined, kernel
from knn_service.search.bounds import Bound
from knn_service.search.bytewise import LANES, SIGNED_STEP, WRAPS
from knn_service.search.exact import LARGEST, SQUARES, SUM, Distance, Points
from knn_service.search.simd import (
    absolute,
    convert,
    full,
    greater,
    greatest,
    least,
    lesser,
    load,
    multiply_add,
    offset,
    rounded,
    store,
    total,
)
from knn_service.search.sketch import Sketcher, padded
from knn_service.search.structs import Bytes, Floats, Int32s, Int64s, Struct, aligned

FANOUT = 16
MOST_LEAF_ROWS = 1024
MIDDLE = 127  # the code of a grid's center
GRID_STEPS = 250  # across a leaf's box, which leaves the rows clear of the grid's edges
STAGE_RADIUS = 220  # steps from the center to a typical row, at most, if sums wrap
FINENESS = (0.5 ** (np.arange(10) / 2)).astype(np.float32)  # so that a shift of a sum of squares undoes it
NO_BOX = 3e38
CELLS_AT_ONCE = 1 << 20


class Tree(Struct):
    """Children are numbered with the leaves first and the root last; node `n` is child `leaves + n`."""

    metric: Distance
    sketcher: Sketcher
    bound: Bound
    points: Points
    rows: Int32s  # position -> the first row there
    following: Int32s  # row -> its next duplicate, if `has_duplicates`
    has_duplicates: int
    leaves: int
    starts: Int64s  # leaf -> its first position
    grids: Floats  # per leaf: the center (stride), the step; in steps, the largest rounding error, and a radius squared
    stages: int
    shifts: Int32s  # per leaf and stage: its own step is the leaf's times FINENESS[shift]
    codes: Int32s  # per leaf, stage and block: a term for each row, then a word of four axes for each row, and so on
    residuals: Bytes  # by position
    residual_error: float
    root: int
    boxes: Floats  # (nodes, width, low and high, FANOUT)
    children: Int64s  # node -> its first child
    solo_leaves: int  # how many leaves a query of a batch scans by itself


def leaf_rows(sketcher: Sketcher) -> int:
    """A small leaf has a fine grid, which matters most where a query visits few: among few or correlated axes."""
    if sketcher.width > 12:
        return MOST_LEAF_ROWS
    return min(16 * LANES, 512) if sketcher.width <= 8 or sketcher.rotated else 512


def encode_leaves(
    sketches: np.ndarray, order: np.ndarray, starts: np.ndarray, kind: int, stage: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`codes`, `grids`, `shifts`, and the leaves' boxes as (leaves, low and high, width)."""
    (count, width) = sketches.shape
    leaves = len(starts) - 1
    stages = -(-width // stage)
    codes = aligned(padded(count, LANES) * (width // 4 + stages), np.int32)
    grids = aligned(leaves * (padded(width, 16) + 16), np.float32).reshape(leaves, -1)
    shifts = np.zeros((leaves, stages), np.int32)
    boxes = np.empty((leaves, 2, width), np.float32)

    def encode(some: slice) -> None:
        own_starts = starts[some.start : some.stop + 1]
        _encode(sketches, order, own_starts, kind, stage, codes, grids[some], shifts[some], boxes[some])

    work.in_parallel(encode, work.slices(leaves, max(1, CELLS_AT_ONCE * leaves // sketches.size)))
    return codes, grids, shifts, boxes


@inlined
def _least_step(columns: Any, count: int, first: int, end: int, kind: int, box: Any) -> tuple[float, float]:
    """For these axes, whose box it fills in; and the squared distance of a typical row from the box's center."""
    side = 0.0
    squares = full(np.float32(0), 16)
    for axis in range(first, end):
        column = offset(columns, axis * columns.shape[1], np.float32)
        lows = highs = load(column, 0, 16)
        for place in range(16, count, 16):
            lows = lesser(lows, load(column, place, 16))
            highs = greater(highs, load(column, place, 16))
        box[0, axis] = low = least(lows)
        box[1, axis] = high = greatest(highs)
        side = max(side, np.float64(high) - low, 1e-4 * abs(low))
        for place in range(0, count if WRAPS and kind == SQUARES else 0, 16):
            gaps = load(column, place, 16) - (low + high) / 2
            squares = multiply_add(gaps, gaps, squares)
    square = total(squares) / count
    return max(side / GRID_STEPS, np.sqrt(square) / STAGE_RADIUS, 1e-18), square


@inlined
def _encode_rows(columns: Any, place: int, first: int, end: int, kind: int, center: Any, step: Any, block: Any) -> Any:
    """Sixteen rows on these axes. Gives their rounding errors in steps, as `fold` has them."""
    term = full(np.int32(0), 16)
    error = full(np.float32(0), 16)
    for group in range((end - first) // 4):
        word = full(np.int32(0), 16)
        for axis in range(first + 4 * group + 3, first + 4 * group - 1, -1):
            column = offset(columns, axis * columns.shape[1], np.float32)
            exact = (load(column, place, 16) - center[axis]) / step
            code = convert(rounded(exact), np.int32)
            word = word * 256 + (code + MIDDLE)
            term = term + (code * code if kind == SQUARES else code + MIDDLE)
            error = fold(kind, error, absolute(exact - rounded(exact)))
        store(block, (group + 1) * LANES, word)
    store(block, 0, term >> (SIGNED_STEP if kind == SQUARES else 1))
    return error


@kernel(
    given(float32, 2),
    given(int32),
    given(int64),
    int64,
    int64,
    int32[::1],
    float32[:, ::1],
    int32[:, ::1],
    float32[:, :, ::1],
)
def _encode(
    sketches: Any, order: Any, starts: Any, kind: int, span: int, codes: Any, grids: Any, shifts: Any, boxes: Any
) -> None:
    width = sketches.shape[1]
    stride = grids.shape[1] - 16
    stages = shifts.shape[1]
    columns = np.empty((width, MOST_LEAF_ROWS + 16), np.float32)
    steps = np.empty(stages)
    squares = np.empty(stages)
    for leaf in range(len(starts) - 1):
        start = starts[leaf]
        count = starts[leaf + 1] - start
        places = (count + LANES - 1) & -LANES
        grid = offset(grids, leaf * grids.shape[1], np.float32)
        for place in range(places):
            row = order[start + min(place, count - 1)]
            for axis in range(width):
                columns[axis, place] = sketches[row, axis]
        for stage in range(stages):
            end = min((stage + 1) * span, width)
            steps[stage], squares[stage] = _least_step(columns, count, stage * span, end, kind, boxes[leaf])
        step = grid[stride] = np.float32(steps.max())
        for stage in range(stages):
            shifts[leaf, stage] = min(max(int(2 * np.log2(step / steps[stage])), 0), len(FINENESS) - 1)
            own_step = step * FINENESS[shifts[leaf, stage]]
            grid[stride + 2] = max(grid[stride + 2], squares[stage] / own_step / own_step)
            for axis in range(stage * span, min((stage + 1) * span, width)):
                middle = (np.float64(boxes[leaf, 0, axis]) + boxes[leaf, 1, axis]) / 2
                grid[axis] = np.rint(middle / own_step) * own_step  # so the zeros of a sparse table are on the grid
        worst = np.float32(0)
        for place in range(0, count, 16):
            error = full(np.float32(0), 16)
            for stage in range(stages):
                first = stage * span
                end = min(first + span, width)
                words = start * (width // 4 + stages) + places * (first // 4 + stage)
                block = offset(codes, words + (place & -LANES) * ((end - first) // 4 + 1) + place % LANES, np.int32)
                fineness = FINENESS[shifts[leaf, stage]]
                own = _encode_rows(columns, place, first, end, kind, grid, step * fineness, block)
                error = multiply_add(own, fineness * fineness, error)
            worst = max(worst, greatest(error))
        grid[stride + 1] = worst if kind == SUM or kind == LARGEST else np.sqrt(worst)


@inlined
def fold(kind: int, so_far: Any, gaps: Any) -> Any:
    """One more axis of a distance between sketches. Hinged p is measured as p=2 is."""
    if kind == SUM:
        return so_far + gaps
    return greater(so_far, gaps) if kind == LARGEST else multiply_add(gaps, gaps, so_far)


def link_nodes(leaf_boxes: np.ndarray, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`boxes` and `children`: each level groups the one below it along the k-d tree's own cuts."""
    levels: list[np.ndarray] = []
    children = []
    boxes = leaf_boxes
    first = 0
    while not levels or len(boxes) > 1:
        starts = _group(depths)
        sizes = np.diff(starts, append=len(boxes))
        level = np.full((len(starts), FANOUT, *boxes.shape[1:]), [[NO_BOX], [-NO_BOX]], np.float32)
        level[np.arange(FANOUT) < sizes[:, None]] = boxes
        levels.append(level.transpose(0, 3, 2, 1).ravel())
        children.append(first + starts)
        first = first + len(boxes)
        depths = depths[starts]
        boxes = np.stack([level[:, :, 0].min(axis=1), level[:, :, 1].max(axis=1)], axis=1)
    return np.concatenate(levels, out=aligned(sum(map(len, levels)), np.float32)), np.concatenate(children)


def _group(depths: np.ndarray) -> np.ndarray:
    """Where groups of at most FANOUT start, given the depth of the cut before each member."""
    is_start = np.arange(len(depths)) == 0
    for depth in np.unique(depths) if len(depths) > FANOUT else ():
        groups = is_start.cumsum()
        is_start |= (depths == depth) & (np.bincount(groups)[groups] > FANOUT)
    return np.flatnonzero(is_start)
