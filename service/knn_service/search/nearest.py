"""Each query's best rows so far, in order of (distance, row), and the scratch memory of a search."""

import threading
from typing import Any

import numpy as np
from numba import float64, int64

from knn_service.jit import given, inlined, inner, kernel
from knn_service.search.duplicates import NO_ROW
from knn_service.search.exact import COSINE, FIRST_BYTES, POWERS, SMALLEST_COSINE, SQUARES, measure
from knn_service.search.simd import bits, full, load, offset, prefetch, select, shifted, store
from knn_service.search.structs import Bytes, Doubles, Floats, Int32s, Int64s, Struct, aligned
from knn_service.search.tree import FANOUT, MOST_LEAF_ROWS, Tree

GROUP = 512  # the most queries that share a pass over the leaves
TILE = 4  # queries that share each load of a block
MOST_LEVELS = 64
LISTED_AT_ONCE = 32
CAPACITY = 1 << 16
VACANT = 1 << 62
FARTHEST_BOX = 1e37


class Selection(Struct):
    """The rows that may be found: a bit per position and per row or, if they are few, a list of their positions."""

    positions: Int64s
    rows: Int64s
    partial: int
    listed: Int32s
    listed_rows: Int32s
    listed_count: int  # -1 if they are not listed


class Scratch(Struct):
    """One thread's working memory. The arrays of `capacity` elements are divided among a group's queries."""

    capacity: int
    values: Doubles
    sketches: Floats
    best_distances: Doubles
    best_rows: Int64s
    plain: Floats
    # per query
    slacks: Doubles
    reaches: Doubles  # how far a neighbor's sketch may lie
    box_reaches: Floats  # the same, as boxes are measured
    visited: Int32s
    # per level of the tree
    box_gaps: Floats
    active: Int32s
    trail: Int64s
    # per slot of a tile: a query on the grid of the leaf being scanned
    slot_queries: Int64s
    slot_codes: Bytes
    slot_terms: Doubles
    slot_stages: Int32s  # per stage and slot, the query's term
    slot_wraps: Int64s  # a bit for each stage in which its scores might wrap
    slot_limits: Int32s
    slot_levels: Int64s
    slot_hits: Int64s
    scores: Int32s
    scanned: Int64s  # one count, of the words of codes that were read for each row of a block
    # rows to measure
    candidates: Int32s
    measured: Doubles


def new_scratch(capacity: int) -> Scratch:
    sizes = dict.fromkeys(("values", "sketches", "best_distances", "best_rows", "plain"), capacity)
    sizes |= dict.fromkeys(("slacks", "reaches", "box_reaches"), GROUP)
    sizes |= dict.fromkeys(
        ("slot_queries", "slot_terms", "slot_limits", "slot_levels", "slot_hits", "slot_wraps"), 4 * TILE
    )
    sizes |= {"visited": GROUP * FANOUT, "slot_codes": TILE * capacity, "scores": TILE * MOST_LEAF_ROWS}
    sizes |= {"box_gaps": MOST_LEVELS * GROUP * FANOUT, "active": MOST_LEVELS * GROUP, "trail": 4 * MOST_LEVELS}
    sizes |= {
        "scanned": 1,
        "slot_stages": TILE * (capacity // 16 + 1),
        "candidates": MOST_LEAF_ROWS,
        "measured": MOST_LEAF_ROWS,
    }
    arrays = {name: aligned(size, Scratch.type.fields[name].dtype.name) for name, size in sizes.items()}
    return Scratch(capacity=capacity, **arrays)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.scratch = new_scratch(CAPACITY)


per_thread = _PerThread()


@inlined
def selected(among: Selection, start: int, is_near: Any) -> int:
    """A bit for each row of the block at `start` that is near, and may be found."""
    return bits(is_near) & among.positions[start >> 6] >> (start & 63)


@inlined
def list_length(k: int) -> int:
    """A list ends with the k best, after enough places at minus infinity to make whole vectors and one more."""
    return (k + 15) & -8


@inlined
def _after(distances: Any, rows: Any, distance: float, row: int) -> Any:
    return (distances > distance) | ((distances == distance) & (rows > row))


@inlined
def _insert(distances: Any, rows: Any, length: int, distance: float, row: int) -> None:
    """Moves the worse entries up by one, eight at a time, dropping the last."""
    place = length - 8
    upper = load(distances, place, 8)
    upper_rows = load(rows, place, 8)
    while distances[place - 1] > distance:  # all eight move, and none need be compared
        lower = load(distances, place - 8, 8)
        lower_rows = load(rows, place - 8, 8)
        store(distances, place, shifted(lower, upper))
        store(rows, place, shifted(lower_rows, upper_rows))
        place = place - 8
        upper = lower
        upper_rows = lower_rows
    while True:
        lower = load(distances, place - 8, 8)
        lower_rows = load(rows, place - 8, 8)
        moved = shifted(lower, upper)
        moved_rows = shifted(lower_rows, upper_rows)
        changes = _after(upper, upper_rows, distance, row)
        moves = _after(moved, moved_rows, distance, row)
        store(distances, place, select(moves, moved, select(changes, full(distance, 8), upper)))
        store(rows, place, select(moves, moved_rows, select(changes, full(row, 8), upper_rows)))
        if not bits(moves) & 1:
            return
        place = place - 8
        upper = lower
        upper_rows = lower_rows


@inlined
def set_reach(tree: Tree, scratch: Scratch, query: int, distance: float) -> None:
    if tree.metric.kind == COSINE:
        distance = np.sqrt(2 * max(distance, SMALLEST_COSINE))
    reach = (distance * tree.sketcher.unit * (1 + tree.sketcher.slack) + scratch.slacks[query]) * tree.bound.margin
    scratch.reaches[query] = reach = min(reach, 1e30)
    if tree.bound.kind == SQUARES or tree.bound.kind == POWERS:
        reach = (reach * tree.bound.stretch) ** 2
    scratch.box_reaches[query] = min(reach, FARTHEST_BOX)


@inner
def consider(tree: Tree, among: Selection, scratch: Scratch, query: int, k: int, positions: Any, count: int) -> None:
    """Measures the rows at these positions, and keeps those that beat the query's last."""
    length = list_length(k)
    distances = offset(scratch.best_distances, query * length, np.float64)
    rows = offset(scratch.best_rows, query * length, np.int64)
    values = offset(scratch.values, query * tree.metric.dimensions, np.float64)
    measure(tree.metric, tree.points, values, positions, count, scratch.measured)
    for place in range(count):
        distance = scratch.measured[place]
        if not distance <= distances[length - 1]:
            continue
        row = int64(tree.rows[positions[place]])
        while row != NO_ROW and _after(distances[length - 1], rows[length - 1], distance, row):
            if not among.partial or among.rows[row >> 6] >> (row & 63) & 1:
                _insert(distances, rows, length, distance, row)
            row = int64(tree.following[row]) if tree.has_duplicates else NO_ROW
    set_reach(tree, scratch, query, distances[length - 1])


@inlined
def write_results(scratch: Scratch, query: int, distances: Any, rows: Any, line: int) -> None:
    k = rows.shape[1]
    for rank in range(k):
        place = (query + 1) * list_length(k) - k + rank
        found = scratch.best_rows[place] != VACANT
        distances[line, rank] = scratch.best_distances[place] if found else np.inf
        rows[line, rank] = scratch.best_rows[place] if found else NO_ROW


@inlined
def fetch(cells: Any, position: int, size: int) -> None:
    for line in range(0, min(size, FIRST_BYTES), 64):
        prefetch(cells, position * size + line)


@inner
def consider_listed(tree: Tree, among: Selection, scratch: Scratch, query: int, k: int) -> None:
    """Measures every listed row, while the next few are fetched."""
    length = list_length(k)
    distances = offset(scratch.best_distances, query * length, np.float64)
    rows = offset(scratch.best_rows, query * length, np.int64)
    values = offset(scratch.values, query * tree.metric.dimensions, np.float64)
    for start in range(0, among.listed_count, LISTED_AT_ONCE):
        end = min(start + LISTED_AT_ONCE, among.listed_count)
        for place in range(end, min(end + LISTED_AT_ONCE, among.listed_count)):
            fetch(tree.points.cells, among.listed[place], tree.metric.dimensions * tree.metric.itemsize)
        measure(tree.metric, tree.points, values, offset(among.listed, start, np.int32), end - start, scratch.measured)
        for place in range(start, end):
            distance = scratch.measured[place - start]
            row = int64(among.listed_rows[place])
            if _after(distances[length - 1], rows[length - 1], distance, row):
                _insert(distances, rows, length, distance, row)


@kernel(float64[:, ::1], int64[:, ::1], int64[:, ::1], given(float64, 2), given(int64, 2), given(int64), int64)
def merge(
    distances: Any, rows: Any, ranks: Any, other_distances: Any, other_rows: Any, other_ranks: Any, start: int
) -> None:
    """Takes another index's result into this one, with its rows numbered from `start`. The lower rank wins a tie.

    `ranks` are those of the rows found, and `other_ranks` those of all the other index's rows.
    """
    k = rows.shape[1]
    for query in range(len(rows)):
        taken = 0
        for place in range(k):
            row = other_rows[query, taken]
            own = place - taken
            if row != NO_ROW:
                taken += _after(
                    distances[query, own], ranks[query, own], other_distances[query, taken], other_ranks[row]
                )
        own = k - taken - 1
        while taken:  # from the back, so that nothing is overwritten before it has moved
            place = own + taken
            row = other_rows[query, taken - 1]
            distance = other_distances[query, taken - 1]
            if own >= 0 and _after(distances[query, own], ranks[query, own], distance, other_ranks[row]):
                distances[query, place] = distances[query, own]
                rows[query, place] = rows[query, own]
                ranks[query, place] = ranks[query, own]
                own -= 1
            else:
                distances[query, place] = distance
                rows[query, place] = row + start
                ranks[query, place] = other_ranks[row]
                taken -= 1
