"""Gradient boosting of oblivious trees, which ask one question a level and so are quick to grow and to score.

With more than three outputs, the questions are chosen on a random sketch of the gradients, as in SketchBoost
(Iosipoi and Vakhrushev, 2022), and only the leaves' values are found for every output.
"""

from typing import Any

import numpy as np
from numba import boolean, float32, float64, int32, int64, uint8

from knn_service.jit import given, inlined, inner, kernel, loose
from knn_service.model.hashing import scrambled_in_kernel

ROW_SHARE = 0.7  # that choose a tree's questions
MOST_SAMPLED_ROWS = 30_000
MOST_OFFERED = 48  # features that a tree may ask about
RIDGE = 3.0
SKETCH = 3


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
    """Grows `len(splits)` more trees on the first `n_seen` rows of `bins`, which is (features, rows).

    Moves every row's `scores`. For each tree it fills the `gains` of its features, and the other rows' `losses`.
    """
    n_outputs = targets.shape[1]
    depth = splits.shape[1]
    slopes = np.empty((n_seen, n_outputs), np.float32)
    curves = np.empty((n_seen, n_outputs), np.float32)
    sample = np.empty(n_seen, np.uint32)
    terms = np.empty((n_seen, 2 if n_outputs == 1 else SKETCH + 1), np.float32)
    signs = np.empty((SKETCH, n_outputs), np.float32)
    nodes = np.empty(bins.shape[1], np.uint32)
    histogram = np.empty((1 << (depth - 1)) * n_bins.max() * terms.shape[1], np.float32)
    by_cut = np.empty(n_bins.max(), np.float32)
    left = np.empty((terms.shape[1], n_bins.max()), np.float32)
    sums = np.empty((2, 1 << depth, n_outputs))
    offered = features.copy()
    n_offered = min(len(offered), MOST_OFFERED, max(2, (len(offered) + 1) // 2))
    for tree in range(len(splits)):
        state = scrambled_in_kernel(np.uint64(seed + tree))
        _differentiate(scores, targets, classify, slopes, curves)
        state = _shuffle(offered, n_offered, state)
        count = _draw(sample, state)
        _sketch(slopes, curves, sample[:count], signs, terms, state)
        nodes[:count] = 0
        for level in range(depth):
            most = -1.0
            for feature in offered[:n_offered]:
                cells = histogram[: (n_bins[feature] << level) * terms.shape[1]]
                _count(bins[feature], n_bins[feature], sample[:count], nodes, terms, cells)
                cut, gain = _best_cut(cells, n_bins[feature], left, by_cut)
                if gain > most:
                    most = gain
                    splits[tree, level, 0] = feature
                    splits[tree, level, 1] = cut
            gains[tree, splits[tree, level, 0]] += most
            column = bins[splits[tree, level, 0]]
            for place in range(count):
                nodes[place] = 2 * nodes[place] + (column[sample[place]] > splits[tree, level, 1])
        _descend(bins, splits[tree], nodes)
        _fill_leaves(nodes, slopes, curves, rate, sums, leaves[tree], scores)
        losses[tree] = _loss(scores[n_seen:], targets[n_seen:], classify)


@inlined
def _exp(value: Any) -> Any:
    """(1 + x / 1024) ** 1024, for x of at most 0 or not much more. Unlike the C library's, it is vectorized."""
    power = max(np.float32(1) + value / np.float32(1024), np.float32(0.97))
    for _ in range(10):
        power *= power
    return power


@inner
def _differentiate(scores: Any, targets: Any, classify: bool, slopes: Any, curves: Any) -> None:
    """Of squared error, of the logistic loss for one output, or of the softmax loss for several."""
    one = np.float32(1)
    if not classify:
        for row in range(len(slopes)):
            slopes[row, 0] = targets[row, 0] - scores[row, 0]
            curves[row, 0] = one
    elif slopes.shape[1] == 1:
        for row in range(len(slopes)):
            chance = one / (one + _exp(-min(max(scores[row, 0], np.float32(-30)), np.float32(30))))
            slopes[row, 0] = targets[row, 0] - chance
            curves[row, 0] = chance * (one - chance)
    else:
        for row in range(len(slopes)):
            scale = one / _softmax_terms(scores[row], curves[row])
            for output in range(slopes.shape[1]):
                chance = curves[row, output] * scale
                slopes[row, output] = targets[row, output] - chance
                curves[row, output] = chance * (one - chance)


@loose
def _softmax_terms(scores: Any, terms: Any) -> Any:
    highest = scores[0]
    for score in scores:
        highest = max(highest, score)
    total = np.float32(0)
    for output in range(len(scores)):
        terms[output] = _exp(scores[output] - highest)
        total += terms[output]
    return total


@loose
def _loss(scores: Any, targets: Any, classify: bool) -> float:
    total = 0.0
    for row in range(len(scores)):
        if not classify:
            total += (scores[row, 0] - targets[row, 0]) ** 2
            continue
        highest = np.float32(0) if scores.shape[1] == 1 else scores[row, 0]
        for score in scores[row]:
            highest = max(highest, score)
        terms = _exp(-highest) if scores.shape[1] == 1 else np.float32(0)
        for output in range(scores.shape[1]):
            terms += _exp(scores[row, output] - highest)
            total -= targets[row, output] * scores[row, output]
        total += highest + np.log(terms)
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


@loose
def _sketch(slopes: Any, curves: Any, sample: Any, signs: Any, terms: Any, state: Any) -> None:
    """Each sampled row's curvature, and then its slope or a sketch of its slopes."""
    n_outputs = slopes.shape[1]
    for axis in range(SKETCH):
        for output in range(n_outputs):
            state = scrambled_in_kernel(state)
            signs[axis, output] = axis == output if n_outputs <= SKETCH else 2.0 * (state >> np.uint64(63)) - 1
    for place, row in enumerate(sample):
        curve = np.float32(0)
        for output in range(n_outputs):
            curve += curves[row, output]
        terms[place, 0] = curve
        for axis in range(terms.shape[1] - 1):
            slope = np.float32(0)
            for output in range(n_outputs):
                slope += signs[axis, output] * slopes[row, output]
            terms[place, 1 + axis] = slope


@inner
def _count(column: Any, n_bins: int, sample: Any, nodes: Any, terms: Any, cells: Any) -> None:
    """Sums the terms by node and bin."""
    for cell in range(len(cells)):
        cells[cell] = 0
    if terms.shape[1] == 2:
        for place in range(len(sample)):
            at = np.uint64(2 * (nodes[place] * n_bins + column[sample[place]]))
            cells[at] += terms[place, 0]
            cells[at + np.uint64(1)] += terms[place, 1]
        return
    for place in range(len(sample)):
        at = np.uint64((SKETCH + 1) * (nodes[place] * n_bins + column[sample[place]]))
        for term in range(SKETCH + 1):
            cells[at + np.uint64(term)] += terms[place, term]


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
def _descend(bins: Any, splits: Any, nodes: Any) -> None:
    for row in range(len(nodes)):
        nodes[row] = 0
    for level in range(len(splits)):
        column = bins[splits[level, 0]]
        cut = splits[level, 1]
        for row in range(len(nodes)):
            nodes[row] = 2 * nodes[row] + (column[row] > cut)


@inner
def _fill_leaves(nodes: Any, slopes: Any, curves: Any, rate: float, sums: Any, leaves: Any, scores: Any) -> None:
    """A Newton step for each leaf, by which its rows' scores move."""
    n_outputs = slopes.shape[1]
    for leaf in range(len(leaves)):
        for output in range(n_outputs):
            sums[0, leaf, output] = 0
            sums[1, leaf, output] = RIDGE if n_outputs == 1 else 1
    for row in range(len(slopes)):
        for output in range(n_outputs):
            sums[0, nodes[row], output] += slopes[row, output]
            sums[1, nodes[row], output] += curves[row, output]
    for leaf in range(len(leaves)):
        for output in range(n_outputs):
            leaves[leaf, output] = rate * min(max(sums[0, leaf, output] / sums[1, leaf, output], -8.0), 8.0)
    for row in range(len(nodes)):
        for output in range(n_outputs):
            scores[row, output] += leaves[nodes[row], output]
