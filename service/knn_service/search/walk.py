"""The search itself: which leaves each query visits.

A query first goes through the tree alone, nearest box first. In few dimensions that is the whole search. Queries
that still have leaves to visit then go through it together, so that each leaf is fetched once for all of them.
"""

from typing import Any

import numpy as np
from numba import float64, int64

from knn_service.jit import given, inlined, inner, kernel
from knn_service.search.bytewise import LANES
from knn_service.search.exact import LARGEST, SQUARES, SUM
from knn_service.search.leaves import scan
from knn_service.search.nearest import (
    GROUP,
    TILE,
    VACANT,
    Scratch,
    Selection,
    consider_listed,
    list_length,
    set_reach,
    write_results,
)
from knn_service.search.scoring import seat
from knn_service.search.simd import absolute, bits, full, greater, least, load, lowest_bit, offset, select, store, total
from knn_service.search.sketch import plain_sketch, rotate
from knn_service.search.tree import FANOUT, Tree, fold

LANE_NUMBERS = np.arange(FANOUT, dtype=np.int32)


@inlined
def _prepare_one(tree: Tree, scratch: Scratch, query: int, k: int, given_values: Any, within: float) -> None:
    sketcher = tree.sketcher
    dimensions = tree.metric.dimensions
    length = list_length(k)
    values = offset(scratch.values, query * dimensions, np.float64)
    for axis in range(dimensions):
        values[axis] = given_values[axis]
    end = (sketcher.plain_width + 15) & -16
    plain = offset(scratch.plain if sketcher.rotated else scratch.sketches, query * end, np.float32)
    store(plain, end - 16, full(np.float32(0), 16))
    plain_sketch(sketcher, tree.metric, values, plain)
    sizes = full(np.float32(0), 16)
    for axis in range(0, end, 16):
        sizes = fold(int64(SUM) if tree.metric.p < 2 else int64(SQUARES), sizes, absolute(load(plain, axis, 16)))
    # A neighbor's sketch is no longer than the query's plus their distance, so this covers the rounding of both.
    size = total(sizes) if tree.metric.p < 2 else np.sqrt(total(sizes))
    scratch.slacks[query] = 2 * sketcher.slack * size + 1e-16
    for place in range(length):
        scratch.best_distances[query * length + place] = within if place >= length - k else -np.inf
        scratch.best_rows[query * length + place] = VACANT
    set_reach(tree, scratch, query, within)


@inlined
def prepare(tree: Tree, scratch: Scratch, k: int, queries: Any, within: Any, first: int, count: int) -> None:
    """Gives each of a group's queries its plain sketch, its reach, and an empty list."""
    for query in range(count):
        values = offset(queries, (first + query) * tree.metric.dimensions, np.float64)
        _prepare_one(tree, scratch, query, k, values, within[first + query] if len(within) else np.inf)


@inlined
def _folded_gaps(kind: int, boxes: Any, sketch: Any, width: int) -> Any:
    even = odd = full(np.float32(0), FANOUT)
    for axis in range(width):
        value = full(sketch[axis], FANOUT)
        below = load(boxes, 2 * axis * FANOUT, FANOUT) - value
        above = value - load(boxes, (2 * axis + 1) * FANOUT, FANOUT)
        even, odd = odd, fold(kind, even, greater(greater(below, above), 0))
    return greater(even, odd) if kind == LARGEST else even + odd


@inlined
def _box_gaps(tree: Tree, scratch: Scratch, query: int, node: int) -> Any:
    """How far the query's sketch is from each child of a node."""
    width = tree.sketcher.width
    boxes = offset(tree.boxes, node * width * 2 * FANOUT, np.float32)
    sketch = offset(scratch.sketches, query * tree.sketcher.length, np.float32)
    if tree.bound.kind == SQUARES:
        return _folded_gaps(int64(SQUARES), boxes, sketch, width)
    gaps = _folded_gaps(tree.bound.kind, boxes, sketch, width)
    if tree.bound.stretch > 1:  # where a box is far on one axis only, that gap is the tighter bound
        largest = _folded_gaps(int64(LARGEST), boxes, sketch, width) * tree.bound.stretch
        return greater(gaps, largest * largest)
    return gaps


@inlined
def _is_wanted(tree: Tree, among: Selection, leaf: int, part: int, parts: int) -> bool:
    if parts > 1 and leaf % parts != part:
        return False
    if not among.partial:
        return True
    selected = 0
    for word in range(tree.starts[leaf] >> 6, (tree.starts[leaf + 1] + 63) >> 6):
        selected |= among.positions[word]
    return selected != 0


@inlined
def _walk_alone(
    tree: Tree, among: Selection, scratch: Scratch, query: int, k: int, most_leaves: int, part: int, parts: int
) -> bool:
    """Whether that finished the query. If not, `visited` has the leaves that were scanned."""
    level = 0
    visits = 0
    store(scratch.visited, query * FANOUT, full(np.int32(-1), FANOUT))
    store(scratch.box_gaps, 0, _box_gaps(tree, scratch, query, tree.root))
    scratch.trail[0] = tree.children[tree.root]
    while level >= 0:
        gaps = load(scratch.box_gaps, level * FANOUT, FANOUT)
        nearest = least(gaps)
        if not nearest <= scratch.box_reaches[query]:
            level -= 1
            continue
        lane = lowest_bit(bits(gaps == nearest))
        taken = load(offset(LANE_NUMBERS, 0, np.int32), 0, FANOUT) == lane
        store(scratch.box_gaps, level * FANOUT, select(taken, full(np.float32(np.inf), FANOUT), gaps))
        child = scratch.trail[level] + lane
        if child >= tree.leaves:
            level += 1
            store(scratch.box_gaps, level * FANOUT, _box_gaps(tree, scratch, query, child - tree.leaves))
            scratch.trail[level] = tree.children[child - tree.leaves]
        elif visits == most_leaves:
            return False
        elif _is_wanted(tree, among, child, part, parts):
            scratch.visited[query * FANOUT + visits % FANOUT] = child
            visits += 1
            seat(tree, scratch, child, int64(0), query)
            scan(tree, among, scratch, child, int64(1), k)
    return True


@inner
def _walk_together(tree: Tree, among: Selection, scratch: Scratch, count: int, k: int, part: int, parts: int) -> None:
    """For the first `count` queries in `active`. Per level, `trail` holds the node, its next lane and a count."""
    level = 0
    trail = scratch.trail
    trail[0] = tree.root
    trail[1] = 0
    trail[2] = count
    while level >= 0:
        node = trail[4 * level]
        lane = trail[4 * level + 1]
        count = trail[4 * level + 2]
        if lane == FANOUT:
            level -= 1
            continue
        trail[4 * level + 1] = lane + 1
        active = offset(scratch.active, level * GROUP, np.int32)
        gaps = offset(scratch.box_gaps, level * GROUP * FANOUT, np.float32)
        if lane == 0:
            for place in range(count):
                store(gaps, place * FANOUT, _box_gaps(tree, scratch, int64(active[place]), node))
        child = tree.children[node] + lane
        near = 0
        for place in range(count):
            active[GROUP + near] = query = active[place]
            near += gaps[place * FANOUT + lane] <= scratch.box_reaches[query]
        if near and child >= tree.leaves:
            level += 1
            trail[4 * level] = child - tree.leaves
            trail[4 * level + 1] = 0
            trail[4 * level + 2] = near
        elif near and _is_wanted(tree, among, child, part, parts):
            seated = 0
            for place in range(near):
                query = active[GROUP + place]
                if not bits(load(scratch.visited, query * FANOUT, FANOUT) == child):
                    seat(tree, scratch, child, seated, int64(query))
                    seated += 1
                if seated == TILE or place == near - 1:
                    scan(tree, among, scratch, child, seated, k)
                    seated = 0


@kernel(
    Tree.type,
    Selection.type,
    Scratch.type,
    given(float64, 2),
    given(float64),
    float64[:, ::1],
    int64[:, ::1],
    int64,
    int64,
)
def search(
    tree: Tree,
    among: Selection,
    scratch: Scratch,
    queries: Any,
    within: Any,
    distances: Any,
    rows: Any,
    part: int,
    parts: int,
) -> int:
    """Fills `distances` and `rows` from one of so many parts of the leaves, and counts the bytes that it scans.

    `within` is empty, or has each query's greatest distance.
    """
    scratch.scanned[0] = 0
    k = rows.shape[1]
    widest = max(list_length(k), queries.shape[1], tree.sketcher.length, tree.sketcher.plain_width + 15)
    size = min(GROUP, scratch.capacity // widest)
    for first in range(0, len(queries), size):
        count = min(size, len(queries) - first)
        unfinished = 0
        prepare(tree, scratch, k, queries, within, first, count)
        if tree.sketcher.rotated and among.listed_count < 0:
            rotate(tree.sketcher, scratch.plain, scratch.sketches, count)
        for query in range(count):
            if among.listed_count >= 0:
                consider_listed(tree, among, scratch, query, k)
                continue
            most_leaves = tree.solo_leaves if count >= (2 if parts > 1 else TILE) else -1
            if not _walk_alone(tree, among, scratch, query, k, most_leaves, part, parts):
                scratch.active[unfinished] = query
                unfinished += 1
        if unfinished:
            _walk_together(tree, among, scratch, unfinished, k, part, parts)
        for query in range(count):
            write_results(scratch, query, distances, rows, first + query)
    return 4 * LANES * scratch.scanned[0]
