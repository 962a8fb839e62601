"""Gradient boosting of oblivious trees, which ask one question a level and so are quick to grow and to score.

With more than three outputs, the questions are chosen on a random sketch of the gradients, as in SketchBoost
(Iosipoi and Vakhrushev, 2022), and only the leaves' values are found for every output.
Arrays have the rows as their last axis, so that most loops over them become vector code.
"""

from typing import Any

import numpy as np
from numba import boolean, float32, float64, int32, int64, uint8

from knn_service.jit import given, inlined, inner, kernel, loose
from knn_service.model.guide.scoring import ROWS_ABREAST, leaves_reached
from knn_service.model.hashing import scrambled_in_kernel
from knn_service.search.simd import full, load, offset, store

ROW_SHARE = 0.7  # that choose a tree's questions
MOST_SAMPLED_ROWS = 30_000
MOST_OFFERED = 48  # features that a tree may ask about
RIDGE = 3.0
SKETCH = 3
TERMS = 1 + SKETCH  # of a row: its curvature, and its slopes or their sketch


@kernel(
    given(uint8, 2),
    given(int64),
    given(int64),
    given(float32, 2),
    int64,
    boolean,
    float64,
    int64,
    float32[:, ::1],
    int32[:, :, ::1],
    float32[:, :, ::1],
    float64[:, ::1],
    float64[::1],
)
def boost(
    bins: np.ndarray,
    n_bins: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    n_seen: int,
    classify: bool,
    rate: float,
    seed: int,
    scores: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    gains: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Grows `len(splits)` more trees on the first `n_seen` rows of `bins`, which is as `leaves_reached` takes it.

    Moves every row's `scores`. For each tree it fills the `gains` of its features, and the other rows' `losses`.
    """
    n_outputs, n_rows = targets.shape
    depth = splits.shape[1]
    offered = features.copy()
    n_offered = min(len(offered), MOST_OFFERED, max(2, (len(offered) + 1) // 2))
    slopes = np.empty(targets.shape, np.float32)
    curves = np.empty(targets.shape, np.float32)
    softmax = np.empty((2, n_rows), np.float32)
    sample = np.empty(n_seen, np.uint32)
    terms = np.empty((n_seen, TERMS), np.float32)
    signs = np.zeros((2, TERMS), np.float32)
    nodes = np.empty(n_rows + ROWS_ABREAST, np.uint8)
    moved = np.empty(n_seen, np.uint32)
    width = 2 if n_outputs == 1 else TERMS
    histograms = np.empty((n_offered, (1 << (depth - 1)) * n_bins.max() * width), np.float32)
    by_cut = np.empty(n_bins.max(), np.float32)
    left = np.empty((width, n_bins.max()), np.float32)
    sums = np.empty((1 << depth, 2))
    _differentiate(scores, targets, classify, softmax, slopes, curves)
    for tree in range(len(splits)):
        state = scrambled_in_kernel(np.uint64(seed + tree))
        state = _shuffle(offered, n_offered, state)
        rows = sample[: _draw(sample, state)]
        _sketch(slopes, curves, rows, signs, terms, state)
        nodes[: len(rows)] = 0
        n_moved = len(rows)
        for place in range(n_moved):
            moved[place] = place
        for level in range(depth):
            most = -1.0
            for place, feature in enumerate(offered[:n_offered]):
                cells = histograms[place, : (n_bins[feature] << level) * width]
                _count(bins[feature], n_bins[feature], rows, moved[:n_moved], nodes, terms, level, width, cells)
                cut, gain = _best_cut(cells, n_bins[feature], left, by_cut)
                if gain > most:
                    most = gain
                    splits[tree, level, 0] = feature
                    splits[tree, level, 1] = cut
            gains[tree, splits[tree, level, 0]] += most
            if level < depth - 1:
                n_moved = _split(bins[splits[tree, level, 0]], splits[tree, level, 1], rows, level, nodes, moved)
        for start in range(0, n_rows, ROWS_ABREAST):
            store(offset(nodes, 0, np.uint8), start, leaves_reached(bins, start, splits[tree]))
        for output in range(n_outputs):
            values = leaves[tree, :, output]
            _fill_leaves(nodes[:n_seen], slopes[output], curves[output], rate, n_outputs, sums, values)
            for row in range(n_rows):
                scores[output, row] += values[nodes[row]]
        _differentiate(scores, targets, classify, softmax, slopes, curves)
        losses[tree] = _loss(scores, targets, classify, softmax, n_seen)


@inlined
def _exp(value: Any) -> Any:
    """(1 + x / 1024) ** 1024, for x of at most 0 or not much more. Unlike the C library's, it is vectorized."""
    power = max(np.float32(1) + value / np.float32(1024), np.float32(0.97))
    for _ in range(10):
        power *= power
    return power


@inner
def _differentiate(scores: Any, targets: Any, classify: bool, softmax: Any, slopes: Any, curves: Any) -> None:
    """Of squared error, or of the softmax loss."""
    one = np.float32(1)
    if not classify:
        for row in range(scores.shape[1]):
            slopes[0, row] = targets[0, row] - scores[0, row]
            curves[0, row] = one
        return
    _softmax_terms(scores, softmax[0], softmax[1], curves)
    for output in range(len(scores)):
        for row in range(scores.shape[1]):
            chance = curves[output, row] / softmax[1, row]
            slopes[output, row] = targets[output, row] - chance
            curves[output, row] = chance * (one - chance)


@loose
def _softmax_terms(scores: Any, highest: Any, totals: Any, terms: Any) -> None:
    """Each row's highest score, and its terms relative to that. A lone output competes with a score of 0."""
    is_lone = len(scores) == 1
    for row in range(len(highest)):
        highest[row] = np.float32(0) if is_lone else scores[0, row]
    for output in range(len(scores)):
        for row in range(len(highest)):
            highest[row] = max(highest[row], scores[output, row])
    for row in range(len(highest)):
        totals[row] = _exp(-highest[row]) if is_lone else np.float32(0)
    for output in range(len(scores)):
        for row in range(len(highest)):
            terms[output, row] = _exp(scores[output, row] - highest[row])
            totals[row] += terms[output, row]


@loose
def _loss(scores: Any, targets: Any, classify: bool, softmax: Any, first: int) -> float:
    """Of the rows from `first` on."""
    total = 0.0
    for output in range(len(scores)):
        own_scores = scores[output, first:]
        own_targets = targets[output, first:]
        for row in range(len(own_scores)):
            total += (own_scores[row] - own_targets[row]) ** 2 if not classify else -own_scores[row] * own_targets[row]
    for row in range(first, scores.shape[1] if classify else 0):
        total += softmax[0, row] + np.log(softmax[1, row])
    return total


@inner
def _shuffle(features: Any, count: int, state: Any) -> Any:
    """Brings a random `count` of the features to the front."""
    for place in range(count):
        state = scrambled_in_kernel(state)
        other = place + np.int64(state >> np.uint64(33)) % (len(features) - place)
        chosen = features[other]
        features[other] = features[place]
        features[place] = chosen
    return state


@inner
def _draw(sample: Any, state: Any) -> int:
    limit = np.uint64(min(ROW_SHARE, MOST_SAMPLED_ROWS / len(sample)) * 2.0**63)
    count = 0
    for row in range(len(sample)):
        sample[count] = row
        count += scrambled_in_kernel(state + np.uint64(row)) >> np.uint64(1) < limit
    return count


@inner
def _sketch(slopes: Any, curves: Any, rows: Any, signs: Any, terms: Any, state: Any) -> None:
    """Fills in the TERMS of these rows. `signs` has the share of a curvature, and of a slope, in each."""
    sums = offset(terms, 0, np.float32)
    signs[0, 0] = 1
    for place in range(len(rows)):
        store(sums, place * TERMS, full(np.float32(0), TERMS))
    for output in range(len(slopes)):
        for axis in range(SKETCH):
            state = scrambled_in_kernel(state)
            signs[1, 1 + axis] = axis == output if len(slopes) <= SKETCH else 2.0 * (state >> np.uint64(63)) - 1
        of_curve = load(offset(signs, 0, np.float32), 0, TERMS)
        of_slope = load(offset(signs, 0, np.float32), TERMS, TERMS)
        for place, row in enumerate(rows):
            own = of_curve * curves[output, row] + of_slope * slopes[output, row]
            store(sums, place * TERMS, load(sums, place * TERMS, TERMS) + own)


@inner
def _split(column: Any, cut: int, rows: Any, level: int, nodes: Any, moved: Any) -> int:
    """The rows on the side of a cut that looks smaller move to new nodes. Lists their places, and counts them."""
    lead_of_left = 0
    for row in rows[::16]:
        lead_of_left += -1 if column[row] > cut else 1
    moves_right = lead_of_left > 0
    count = 0
    for place, row in enumerate(rows):
        moves = (column[row] > cut) == moves_right
        nodes[place] |= moves << level
        moved[np.uint64(count)] = place
        count += moves
    return count


@inner
def _count(
    column: Any, n_bins: int, rows: Any, moved: Any, nodes: Any, terms: Any, level: int, width: int, cells: Any
) -> None:
    """Brings `cells`, the sums of `width` terms by node and bin, to this level.

    Only the rows that have moved are counted. What the new nodes get, the old ones lose.
    """
    old = cells[: len(cells) // 2 if level else 0]
    new = cells[len(old) :]
    for cell in range(len(new)):
        new[cell] = 0
    sums = offset(cells, 0, np.float32)
    own = offset(terms, 0, np.float32)
    for place in moved:
        cell = nodes[place] * n_bins + column[rows[place]]
        if width == 2:
            store(sums, 2 * cell, load(sums, 2 * cell, 2) + load(own, TERMS * place, 2))
        else:
            store(sums, TERMS * cell, load(sums, TERMS * cell, TERMS) + load(own, TERMS * place, TERMS))
    for cell in range(len(old)):
        old[cell] -= new[cell]


@loose
def _best_cut(cells: Any, n_bins: int, left: Any, by_cut: Any) -> tuple[int, float]:
    """The bin after which to cut every node, and what that gains."""
    width = len(left)
    ridge = np.float32(RIDGE)
    for cut in range(n_bins):
        by_cut[cut] = 0
    for start in range(0, len(cells), n_bins * width):
        for term in range(width):
            total = np.float32(0)
            for cut in range(n_bins):
                total += cells[np.uint64(start + cut * width + term)]
                left[term, cut] = total
        curve = left[0, n_bins - 1]
        for term in range(1, width if curve > 0 else 0):
            slope = left[term, n_bins - 1]
            for cut in range(n_bins):
                rest = slope - left[term, cut]
                by_cut[cut] += left[term, cut] ** 2 / (left[0, cut] + ridge) + rest**2 / (curve - left[0, cut] + ridge)
    best = 0
    for cut in range(n_bins):
        if by_cut[cut] > by_cut[best]:
            best = cut
    return best, by_cut[best] - by_cut[n_bins - 1]


@inner
def _fill_leaves(nodes: Any, slopes: Any, curves: Any, rate: float, n_outputs: int, sums: Any, values: Any) -> None:
    """A Newton step for each leaf, for one output."""
    for leaf in range(len(values)):
        sums[leaf, 0] = 0
        sums[leaf, 1] = RIDGE if n_outputs == 1 else 1
    for row, leaf in enumerate(nodes):
        sums[leaf, 0] += slopes[row]
        sums[leaf, 1] += curves[row]
    for leaf in range(len(values)):
        values[leaf] = rate * min(max(sums[leaf, 0] / sums[leaf, 1], -8.0), 8.0)
