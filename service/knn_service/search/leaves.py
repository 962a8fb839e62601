"""Scanning a leaf: put queries on its grid, score every row in bytes, and measure those that may be neighbors.

A row's *score* rises with its distance from the query on the grid. The *limit* is the highest score that a neighbor
can have; by the triangle inequality it allows for the rounding of both the row and the query.
"""

from typing import Any

import numpy as np
from numba import int64

from knn_service.jit import inlined, inner
from knn_service.search.bounds import HINGES, LEVELS
from knn_service.search.bytewise import LANES, SIGNED_STEP, byte_excess, byte_max, byte_min, dot4, largest_byte
from knn_service.search.exact import LARGEST, SQUARES, SUM
from knn_service.search.nearest import TILE, Scratch, Selection, consider, fetch
from knn_service.search.residuals import residual_steps
from knn_service.search.simd import (
    absolute,
    bits,
    convert,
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
    raised,
    rounded,
    select,
    store,
    total,
)
from knn_service.search.tree import MIDDLE, MOST_LEAF_ROWS, Tree, fold

NOTHING = -(2**31)
EVERYTHING = 2**31 - 1
TOGETHER = 8  # rows to measure before their residuals are judged by a tighter bound
MINUS_ONES = -1  # in each of four bytes


@inlined
def _grid(tree: Tree, leaf: int) -> Any:
    return offset(tree.grids, leaf * (tree.sketcher.stride + 16), np.float32)


@inlined
def _block(tree: Tree, start: int, block: int) -> Any:
    return offset(tree.codes, (start + block * LANES) * (tree.sketcher.width // 4 + 1), np.int32)


@inlined
def _words(tree: Tree, scratch: Scratch, slot: int) -> Any:
    return offset(scratch.slot_codes, slot * tree.sketcher.stride, np.int32)


@inlined
def _encode(tree: Tree, scratch: Scratch, kind: int, leaf: int, slot: int) -> None:
    """Gives the slot the codes of the grid's point nearest to its query, and the terms of its limit."""
    stride = tree.sketcher.stride
    grid = _grid(tree, leaf)
    sketch = offset(scratch.sketches, scratch.slot_queries[slot] * tree.sketcher.length, np.float32)
    step = grid[stride]
    outside = error = full(np.float32(0), 16)
    term = full(np.int32(0), 16)
    per_step = np.float32(1) / step
    for axis in range(0, stride, 16):
        place = (load(sketch, axis, 16) - load(grid, axis, 16)) * per_step
        inside = lesser(greater(place, -MIDDLE + SIGNED_STEP - 1), MIDDLE + 1)
        if kind == SQUARES:  # the negated code, so that a dot product with it adds to the score
            steps = rounded(inside * (-1 / SIGNED_STEP))
            code = convert(steps, np.int32)
            nearest = steps * -SIGNED_STEP
            term = term + code * SIGNED_STEP * (code * SIGNED_STEP - 2 * MIDDLE)
        else:
            nearest = rounded(inside)
            code = convert(nearest, np.int32) + MIDDLE
            term = term + (code - MIDDLE)
        store(scratch.slot_codes, slot * stride + axis, convert(code, np.uint8))
        outside = fold(kind, outside, absolute(place - inside) * step)
        error = fold(kind, error, absolute(inside - nearest))
    terms = offset(scratch.slot_terms, 4 * slot, np.float64)
    terms[0] = total(outside)
    terms[2] = total(term)
    own_error = greatest(error) if kind == LARGEST else total(error) if kind == SUM else np.sqrt(total(error))
    terms[1] = (own_error + grid[stride + 1]) * tree.bound.margin + 1e-3 + 1e-4 * tree.sketcher.width


@inlined
def _limit(tree: Tree, scratch: Scratch, leaf: int, slot: int) -> int:
    bound = tree.bound
    terms = offset(scratch.slot_terms, 4 * slot, np.float64)
    outside = terms[0]
    error = terms[1]
    term = terms[2]
    reach = scratch.reaches[scratch.slot_queries[slot]]
    step = _grid(tree, leaf)[tree.sketcher.stride]
    if bound.kind == SQUARES:
        limit = ((np.sqrt(max(reach * reach - outside, 0.0)) / step + error) ** 2 - term) / (2 * SIGNED_STEP)
    elif bound.kind == SUM:
        limit = ((reach - outside) / step + error - term - MIDDLE * tree.sketcher.width) / 2
    elif bound.kind == LARGEST:
        limit = reach / step + error
    else:
        left = max(1 - raised(np.sqrt(outside) / bound.stretch / reach, bound.p), 0.0)
        error = min(error, bound.diagonal * bound.margin) if bound.p > 2 else bound.diagonal * bound.margin
        steps = reach * raised(left, 1 / bound.p) / step + error + 1e-4 * tree.sketcher.width
        typical = min(max(steps / bound.diagonal, 1.0), 2.0 ** ((LEVELS - 1) / 2))
        scratch.slot_levels[slot] = int64(2 * np.log2(typical) + 0.5) if steps < 1e6 else LEVELS // 3
        limit = raised(steps, bound.p) / bound.units[scratch.slot_levels[slot]]
    return int64(lesser(np.floor(limit + 0.01), np.float64(EVERYTHING)))


@inner
def seat(tree: Tree, scratch: Scratch, leaf: int, slot: int, query: int) -> None:
    scratch.slot_queries[slot] = query
    if tree.bound.kind == SQUARES:
        _encode(tree, scratch, int64(SQUARES), leaf, slot)
    else:
        _encode(tree, scratch, tree.bound.kind, leaf, slot)
    scratch.slot_limits[slot] = _limit(tree, scratch, leaf, slot)


@inlined
def _keep(scratch: Scratch, slot: int, block: int, scores: Any, limit: int) -> int:
    """The block's bit, if any of its rows is within the limit."""
    store(scratch.scores, slot * MOST_LEAF_ROWS + block * LANES, scores)
    return int64(bits(scores <= limit) != 0) << block


@inlined
def _score(tree: Tree, scratch: Scratch, slot: int, codes: Any) -> Any:
    kind = tree.bound.kind
    groups = tree.sketcher.width // 4
    words = _words(tree, scratch, slot)
    scores = load(codes, 0, LANES)
    if kind == SQUARES:
        for group in range(groups):
            scores = dot4(scores, load(codes, (group + 1) * LANES, LANES), words[group])
        return scores
    if kind == SUM:  # |x - q| = x + q - 2 min(x, q)
        for group in range(groups):
            scores = dot4(scores, byte_min(load(codes, (group + 1) * LANES, LANES), words[group]), MINUS_ONES)
        return scores
    scores = full(np.int32(0), LANES)
    first = scratch.slot_levels[slot] * HINGES
    for group in range(groups):
        block = load(codes, (group + 1) * LANES, LANES)
        word = full(words[group], LANES)
        gaps = byte_excess(block, word) | byte_excess(word, block)
        if kind == LARGEST:
            scores = byte_max(scores, gaps)
        else:
            for hinge in range(HINGES):
                scores = dot4(
                    scores, byte_excess(gaps, tree.bound.knots[first + hinge]), tree.bound.slopes[first + hinge]
                )
    return largest_byte(scores) if kind == LARGEST else scores


@inlined
def _between(among: Selection, scores: Any, start: int, block: int, low: int, high: int) -> int:
    """A bit for each selected row of the block with a score above `low` and at most `high`."""
    lanes = load(scores, block * LANES, LANES)
    position = start + block * LANES
    return bits((lanes > low) & (lanes <= high)) & among.positions[position >> 6] >> (position & 63)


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
    step = _grid(tree, leaf)[sketcher.stride]
    kept = 0
    for place in range(count):
        position = scratch.candidates[place]
        head = max(np.sqrt(max(2 * SIGNED_STEP * scores[position] + terms[2], 0.0)) - terms[1], 0.0) * step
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
        fresh = _score(tree, scratch, slot, _block(tree, start, block))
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
        high = _limit(tree, scratch, leaf, slot)
        whole = True
        if scratch.slot_levels[slot] != level:
            _score_again(tree, scratch, slot, start, blocks, low)
            low = NOTHING


@inner
def scan(tree: Tree, among: Selection, scratch: Scratch, leaf: int, slots: int, k: int) -> None:
    """Scans a leaf for the queries seated in the first `slots` slots."""
    groups = tree.sketcher.width // 4
    limits = scratch.slot_limits
    start = tree.starts[leaf]
    blocks = (tree.starts[leaf + 1] - start + LANES - 1) // LANES
    hits = scratch.slot_hits
    if slots == TILE and tree.bound.kind == SQUARES:
        hits0 = hits1 = hits2 = hits3 = 0
        stride = tree.sketcher.stride // 4
        words = _words(tree, scratch, int64(0))
        for block in range(blocks):
            codes = _block(tree, start, block)
            a = b = c = d = load(codes, 0, LANES)
            for group in range(groups):
                lanes = load(codes, (group + 1) * LANES, LANES)
                a = dot4(a, lanes, words[group])
                b = dot4(b, lanes, words[stride + group])
                c = dot4(c, lanes, words[2 * stride + group])
                d = dot4(d, lanes, words[3 * stride + group])
            hits0 |= _keep(scratch, int64(0), block, a, limits[0])
            hits1 |= _keep(scratch, int64(1), block, b, limits[1])
            hits2 |= _keep(scratch, int64(2), block, c, limits[2])
            hits3 |= _keep(scratch, int64(3), block, d, limits[3])
        hits[0] = hits0
        hits[1] = hits1
        hits[2] = hits2
        hits[3] = hits3
    else:
        for slot in range(slots):
            found = 0
            for block in range(blocks):
                codes = _block(tree, start, block)
                found |= _keep(scratch, slot, block, _score(tree, scratch, slot, codes), limits[slot])
            hits[slot] = found
    for slot in range(slots):
        if hits[slot]:
            _refine(tree, among, scratch, leaf, slot, k, hits[slot])
