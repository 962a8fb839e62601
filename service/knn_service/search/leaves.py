"""Scanning a leaf: score its rows, and measure those that may be neighbors, the likeliest first."""

from typing import Any

import numpy as np
from numba import int64

from knn_service.jit import inlined, inner
from knn_service.search.bytewise import LANES, SIGNED_STEP
from knn_service.search.nearest import Scratch, Selection, consider, fetch, selected
from knn_service.search.residuals import residual_steps
from knn_service.search.scoring import grid_of, limit_of, score_leaf, whole_score
from knn_service.search.simd import (
    count_bits,
    full,
    greater,
    greatest,
    least,
    lesser,
    load,
    lowest_bit,
    offset,
    prefetch,
    select,
    store,
)
from knn_service.search.tree import MOST_LEAF_ROWS, Tree

NOTHING = -(2**31)
TOGETHER = 8  # rows to measure before their residuals are judged by a tighter bound


@inlined
def _between(among: Selection, scores: Any, start: int, block: int, low: int, high: int) -> int:
    """A bit for each selected row of the block with a score above `low` and at most `high`."""
    lanes = load(scores, block * LANES, LANES)
    return selected(among, start + block * LANES, (lanes > low) & (lanes <= high))


@inlined
def _count(among: Selection, scores: Any, start: int, blocks: int, low: int, high: int) -> int:
    count = 0
    while blocks:
        count += count_bits(_between(among, scores, start, lowest_bit(blocks), low, high))
        blocks &= blocks - 1
    return count


@inlined
def _cutoff(among: Selection, scores: Any, start: int, blocks: int, limit: int, k: int) -> int:
    """A score that a few more than k rows reach. Measuring those first brings the limit down early."""
    lows = highs = load(scores, lowest_bit(blocks) * LANES, LANES)
    rest = blocks & (blocks - 1)
    while rest:
        lanes = load(scores, lowest_bit(rest) * LANES, LANES)
        lows = lesser(lows, lanes)
        highs = greater(highs, lanes)
        rest = rest & (rest - 1)
    low = int64(least(lows)) - 1
    high = min(int64(greatest(lows if 4 * k <= LANES else highs)), limit)
    if k == 1:
        return low + 1
    while high - low > 1:
        middle = low + max((high - low) * 3 >> 3, 1)
        count = _count(among, scores, start, blocks, NOTHING, middle)
        if k <= count <= k + 2 + (k >> 3):
            return middle
        low, high = (middle, high) if count < k else (low, middle)
    return high


@inlined
def _consider_by_residuals(
    tree: Tree, among: Selection, scratch: Scratch, leaf: int, slot: int, k: int, count: int
) -> None:
    """Measures those candidates whose score and residual together leave them within reach."""
    sketcher = tree.sketcher
    query = scratch.slot_queries[slot]
    terms = offset(scratch.slot_terms, 4 * slot, np.float64)
    placed = offset(scratch.sketches, query * sketcher.length + sketcher.stride, np.float32)
    scores = offset(scratch.scores, slot * MOST_LEAF_ROWS - tree.starts[leaf], np.int32)
    step = grid_of(tree, leaf)[sketcher.stride]
    kept = 0
    for place in range(count):
        position = scratch.candidates[place]
        head = max(np.sqrt(max(2 * SIGNED_STEP * scores[position], 0.0)) - terms[1], 0.0) * step
        steps = residual_steps(
            sketcher.residual, offset(tree.residuals, position * sketcher.residual.width, np.uint8), placed
        )
        residual = max(steps - tree.residual_error, 0.0) * sketcher.residual.step
        if terms[0] + head * head + residual * residual <= scratch.reaches[query] ** 2:
            fetch(tree.points.cells, position, tree.metric.dimensions * tree.metric.itemsize)
            scratch.candidates[kept] = position
            kept += 1
        if kept == TOGETHER or (kept and place == count - 1):
            consider(tree, among, scratch, query, k, scratch.candidates, kept)
            kept = 0


@inlined
def _score_again(tree: Tree, scratch: Scratch, slot: int, start: int, blocks: int, measured: int) -> None:
    """With the hinges that suit the new limit. Rows that scored at most `measured` are done with."""
    while blocks:
        block = lowest_bit(blocks)
        blocks = blocks & (blocks - 1)
        place = slot * MOST_LEAF_ROWS + block * LANES
        fresh = whole_score(tree, scratch, slot, start, block)
        done = load(scratch.scores, place, LANES) <= measured
        store(scratch.scores, place, select(done, full(np.int32(NOTHING), LANES), fresh))


@inner
def _refine(tree: Tree, among: Selection, scratch: Scratch, leaf: int, slot: int, k: int, blocks: int) -> None:
    scores = offset(scratch.scores, slot * MOST_LEAF_ROWS, np.int32)
    start = tree.starts[leaf]
    low = NOTHING
    high = int64(scratch.slot_limits[slot])
    size = tree.metric.dimensions * tree.metric.itemsize
    residual = tree.sketcher.residual.width
    whole = _count(among, scores, start, blocks, low, high) <= k + 4 + (k >> 1)
    if not whole:
        high = _cutoff(among, scores, start, blocks, high, k)
    while low < high:
        count = 0
        rest = blocks
        while rest:
            block = lowest_bit(rest)
            rest = rest & (rest - 1)
            passed = _between(among, scores, start, block, low, high)
            while passed:
                scratch.candidates[count] = position = start + block * LANES + lowest_bit(passed)
                fetch(tree.residuals if residual else tree.points.cells, position, residual or size)
                prefetch(tree.rows, position)
                count = count + 1
                passed = passed & (passed - 1)
        if residual:
            _consider_by_residuals(tree, among, scratch, leaf, slot, k, count)
        elif count:
            consider(tree, among, scratch, scratch.slot_queries[slot], k, scratch.candidates, count)
        if whole:
            return
        level = scratch.slot_levels[slot]
        low = high
        high = limit_of(tree, scratch, leaf, slot)
        whole = True
        if scratch.slot_levels[slot] != level:
            _score_again(tree, scratch, slot, start, blocks, low)
            low = NOTHING


@inner
def scan(tree: Tree, among: Selection, scratch: Scratch, leaf: int, slots: int, k: int) -> None:
    """Scans a leaf for the queries seated in the first `slots` slots."""
    score_leaf(tree, scratch, leaf, slots)
    for slot in range(slots):
        if scratch.slot_hits[slot]:
            _refine(tree, among, scratch, leaf, slot, k, scratch.slot_hits[slot])
