"""Scoring a leaf's rows in bytes, for queries that are put on its grid.

A row's *score* rises with its distance from the query on the grid. The *limit* is the highest score that a neighbor
can have; by the triangle inequality it allows for the rounding of both the row and the query.
At p=2 a score is summed in *stages* of some axes, and a block is dropped once all its rows are over the limit.
"""

from typing import Any

import numpy as np
from numba import int64

from knn_service.jit import inlined, inner
from knn_service.search.bounds import HINGES, LEVELS
from knn_service.search.bytewise import (
    LANES,
    SIGNED_STEP,
    WRAPS,
    byte_excess,
    byte_max,
    byte_min,
    dot4,
    largest_byte,
    wrapped_sum,
    wrapping_dot4,
)
from knn_service.search.exact import LARGEST, SQUARES, SUM
from knn_service.search.nearest import TILE, Scratch
from knn_service.search.simd import (
    absolute,
    bits,
    convert,
    count_bits,
    full,
    greater,
    greatest,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    offset,
    prefetch,
    raised,
    rounded,
    store,
    total,
)
from knn_service.search.tree import FINENESS, MIDDLE, MOST_LEAF_ROWS, Tree, fold

EVERYTHING = 2**31 - 1
MINUS_ONES = -1  # in each of four bytes
WRAPPING_STEPS = 400  # from a query to a typical row within one stage, from which some rows' scores would wrap


@inlined
def grid_of(tree: Tree, leaf: int) -> Any:
    return offset(tree.grids, leaf * (tree.sketcher.stride + 16), np.float32)


@inlined
def _words(tree: Tree, scratch: Scratch, slot: int) -> Any:
    return offset(scratch.slot_codes, slot * tree.sketcher.stride, np.int32)


@inlined
def _encode(tree: Tree, scratch: Scratch, kind: int, leaf: int, slot: int) -> None:
    """Gives the slot the codes of the grid's point nearest to its query, and the terms of its scores and its limit."""
    stride = tree.sketcher.stride
    span = tree.sketcher.stage
    grid = grid_of(tree, leaf)
    sketch = offset(scratch.sketches, scratch.slot_queries[slot] * tree.sketcher.length, np.float32)
    outside = error = full(np.float32(0), 16)
    wraps = 0
    for stage in range(tree.stages):
        fineness = FINENESS[tree.shifts[leaf * tree.stages + stage]]
        step = grid[stride] * fineness
        per_step = np.float32(1) / step
        squares = full(np.float32(0), 16)
        term = full(np.int32(0), 16)
        for axis in range(stage * span, min((stage + 1) * span, stride), 16):
            place = (load(sketch, axis, 16) - load(grid, axis, 16)) * per_step
            inside = lesser(greater(place, -MIDDLE + SIGNED_STEP - 1), MIDDLE + 1)
            if kind == SQUARES:  # the negated code, so that a dot product with it adds to the score
                steps = rounded(inside * (-1 / SIGNED_STEP))
                code = convert(steps, np.int32)
                nearest = steps * -SIGNED_STEP
                term = term + code * (code * SIGNED_STEP - 2 * MIDDLE)
                squares = multiply_add(nearest, nearest, squares)
            else:
                nearest = rounded(inside)
                code = convert(nearest, np.int32) + MIDDLE
                term = term + (code - MIDDLE)
            store(scratch.slot_codes, slot * stride + axis, convert(code, np.uint8))
            outside = fold(kind, outside, absolute(place - inside) * step)
            error = fold(kind, error, absolute(inside - nearest) * fineness)
        scratch.slot_stages[stage * TILE + slot] = total(term) >> int64(kind == SQUARES)
        wraps |= int64(WRAPS and total(squares) + grid[stride + 2] > WRAPPING_STEPS**2) << (stage & 63)
    scratch.slot_wraps[slot] = wraps
    terms = offset(scratch.slot_terms, 4 * slot, np.float64)
    terms[0] = total(outside)
    own_error = greatest(error) if kind == LARGEST else total(error) if kind == SUM else np.sqrt(total(error))
    terms[1] = (own_error + grid[stride + 1]) * tree.bound.margin + 1e-3 + 1e-4 * tree.sketcher.width


@inlined
def limit_of(tree: Tree, scratch: Scratch, leaf: int, slot: int) -> int:
    bound = tree.bound
    terms = offset(scratch.slot_terms, 4 * slot, np.float64)
    outside = terms[0]
    error = terms[1]
    reach = scratch.reaches[scratch.slot_queries[slot]]
    step = grid_of(tree, leaf)[tree.sketcher.stride]
    if bound.kind == SQUARES:
        limit = (np.sqrt(max(reach * reach - outside, 0.0)) / step + error) ** 2 / (2 * SIGNED_STEP)
    elif bound.kind == SUM:
        limit = ((reach - outside) / step + error - scratch.slot_stages[slot] - MIDDLE * tree.sketcher.width) / 2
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
    scratch.slot_limits[slot] = limit_of(tree, scratch, leaf, slot)


@inlined
def _keep(scratch: Scratch, slot: int, block: int, scores: Any, limit: int) -> int:
    """The block's bit, if any of its rows is within the limit."""
    store(scratch.scores, slot * MOST_LEAF_ROWS + block * LANES, scores)
    return int64(bits(scores <= limit) != 0) << block


@inlined
def whole_score(tree: Tree, scratch: Scratch, slot: int, start: int, block: int) -> Any:
    """Of a block's rows, at any p but 2."""
    codes = offset(tree.codes, (start + block * LANES) * (tree.sketcher.width // 4 + 1), np.int32)
    kind = tree.bound.kind
    groups = tree.sketcher.width // 4
    words = _words(tree, scratch, slot)
    scores = load(codes, 0, LANES)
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
def _add(scratch: Scratch, slot: int, stage: int, block: int, scores: Any, limit: int) -> int:
    """`_keep`, for the scores of one stage."""
    if stage:
        scores = scores + load(scratch.scores, slot * MOST_LEAF_ROWS + block * LANES, LANES)
    return _keep(scratch, slot, block, scores, limit)


@inlined
def _score_stage(tree: Tree, scratch: Scratch, slot: int, stage: int, shift: int, codes: Any, groups: int) -> None:
    words = offset(_words(tree, scratch, slot), stage * tree.sketcher.stage // 4, np.int32)
    term = scratch.slot_stages[stage * TILE + slot]
    limit = scratch.slot_limits[slot]
    blocks = scratch.slot_hits[slot]
    hits = 0
    while blocks:
        block = lowest_bit(blocks)
        blocks = blocks & (blocks - 1)
        lanes = offset(codes, block * LANES * (groups + 1), np.int32)
        later = blocks & (blocks - 1)
        ahead = offset(codes, lowest_bit(later) * LANES * (groups + 1), np.int32) if later else lanes
        scores = load(lanes, 0, LANES) + term
        prefetch(ahead, 0)
        for group in range(groups):
            prefetch(ahead, (group + 1) * LANES)
            scores = dot4(scores, load(lanes, (group + 1) * LANES, LANES), words[group])
        hits |= _add(scratch, slot, stage, block, scores >> shift, limit)
    scratch.slot_hits[slot] = hits


@inlined
def _score_stage_of_tile(
    tree: Tree, scratch: Scratch, stage: int, shift: int, codes: Any, groups: int, blocks: int
) -> None:
    """`_score_stage` for all slots, which share each load."""
    stride = tree.sketcher.stride // 4
    words = offset(scratch.slot_codes, stage * tree.sketcher.stage, np.int32)
    terms = offset(scratch.slot_stages, stage * TILE, np.int32)
    limits = scratch.slot_limits
    kept = 0xFFFF if WRAPS else -1
    term0, term1, term2, term3 = terms[0] & kept, terms[1] & kept, terms[2] & kept, terms[3] & kept
    hits0 = hits1 = hits2 = hits3 = 0
    while blocks:
        block = lowest_bit(blocks)
        blocks = blocks & (blocks - 1)
        lanes = offset(codes, block * LANES * (groups + 1), np.int32)
        a = full(np.int32(term0), LANES)
        b = full(np.int32(term1), LANES)
        c = full(np.int32(term2), LANES)
        d = full(np.int32(term3), LANES)
        for group in range(groups):
            rows = load(lanes, (group + 1) * LANES, LANES)
            a = wrapping_dot4(a, rows, words[group])
            b = wrapping_dot4(b, rows, words[stride + group])
            c = wrapping_dot4(c, rows, words[2 * stride + group])
            d = wrapping_dot4(d, rows, words[3 * stride + group])
        rows = load(lanes, 0, LANES)
        hits0 |= _add(scratch, int64(0), stage, block, wrapped_sum(a, rows) >> shift, limits[0])
        hits1 |= _add(scratch, int64(1), stage, block, wrapped_sum(b, rows) >> shift, limits[1])
        hits2 |= _add(scratch, int64(2), stage, block, wrapped_sum(c, rows) >> shift, limits[2])
        hits3 |= _add(scratch, int64(3), stage, block, wrapped_sum(d, rows) >> shift, limits[3])
    scratch.slot_hits[0] = hits0
    scratch.slot_hits[1] = hits1
    scratch.slot_hits[2] = hits2
    scratch.slot_hits[3] = hits3


@inner
def score_leaf(tree: Tree, scratch: Scratch, leaf: int, slots: int) -> None:
    """Fills `scores`, and gives each slot a bit in `slot_hits` for each block that has a row within its limit."""
    start = tree.starts[leaf]
    count = (tree.starts[leaf + 1] - start + LANES - 1) // LANES
    hits = scratch.slot_hits
    if tree.bound.kind != SQUARES:
        for slot in range(slots):
            found = 0
            for block in range(count):
                scores = whole_score(tree, scratch, slot, start, block)
                found |= _keep(scratch, slot, block, scores, scratch.slot_limits[slot])
            hits[slot] = found
        scratch.scanned[0] += count * tree.sketcher.width // 4
        return
    wraps = 0
    for slot in range(slots):
        hits[slot] = (2 << (count - 1)) - 1
        wraps |= scratch.slot_wraps[slot]
    codes = offset(tree.codes, start * (tree.sketcher.width // 4 + tree.stages), np.int32)
    for stage in range(tree.stages):
        shift = tree.shifts[leaf * tree.stages + stage]
        groups = min(tree.sketcher.stage, tree.sketcher.width - stage * tree.sketcher.stage) // 4
        blocks = pairs = 0
        for slot in range(slots):
            blocks |= hits[slot]
            pairs += count_bits(hits[slot])
        if not blocks:
            return
        scratch.scanned[0] += groups * count_bits(blocks)
        if slots == TILE and 2 * pairs > 5 * count_bits(blocks) and not wraps >> (stage & 63) & 1:
            _score_stage_of_tile(tree, scratch, stage, shift, codes, groups, blocks)
        else:
            for slot in range(slots):
                _score_stage(tree, scratch, slot, stage, shift, codes, groups)
        codes = offset(codes, count * LANES * (groups + 1), np.int32)
