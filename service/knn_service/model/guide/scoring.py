"""Kernels that find a row's slots and its score. A row gets the same bits alone and in a batch."""

from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, uint8

from knn_service.jit import given, inlined, kernel

ALL_FOLDS = -1


@inlined
def _locate(value: float, knots: Any, first: int, end: int, is_number: bool) -> tuple[int, float]:
    """The slot at or below the value among those from `first` to `end`, and how far the value is on to the next."""
    low = first + 1
    if value != value:
        return first, 0.0
    high = end
    while high - low > 1:
        middle = (low + high) >> 1
        if knots[middle] <= value:
            low = middle
        else:
            high = middle
    if not is_number:
        return low if knots[low] == value else first, 0.0
    if high == end or value <= knots[low]:
        return low, 0.0
    return low, (value - knots[low]) / (knots[high] - knots[low])


@kernel(given(float64, 2), int64, given(int32), given(float64))
def locate(keys: np.ndarray, n_numeric: int, offsets: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(features, rows): each value's slot, and its share of the next."""
    slots = np.empty((keys.shape[1], len(keys)), np.int32)
    shares = np.empty(slots.shape, np.float32)
    for row in range(len(keys)):
        for feature in range(keys.shape[1]):
            slot, share = _locate(
                keys[row, feature], knots, offsets[feature], offsets[feature + 1], feature < n_numeric
            )
            slots[feature, row] = slot
            shares[feature, row] = share
    return slots, shares


@kernel(
    given(float64, 2),
    int64,
    given(int64),
    given(int64),
    given(int32),
    given(float64),
    given(float32),
    given(uint8, 2),
    given(float32, 3),
    given(float32, 2),
    given(int32, 4),
    given(float32, 4),
    float64[:, ::1],
)
def place(
    keys: np.ndarray,
    n_numeric: int,
    folds: np.ndarray,
    ranked: np.ndarray,
    offsets: np.ndarray,
    knots: np.ndarray,
    ranks: np.ndarray,
    bins: np.ndarray,
    effects: np.ndarray,
    intercepts: np.ndarray,
    splits: np.ndarray,
    leaves: np.ndarray,
    points: np.ndarray,
) -> None:
    """Fills the first axes of `points` with the ranks of the features `ranked`, and adds the score to the next.

    Each row is scored by the guide of its entry in `folds`, or by the mean of ALL_FOLDS. Coordinates are rounded to
    float32, which halves the index.
    """
    n_features = keys.shape[1]
    slots = np.empty(n_features, np.int64)
    shares = np.empty(n_features)
    own_bins = np.empty(n_features, np.uint8)
    scores = np.empty(intercepts.shape[1])
    for row in range(len(keys)):
        for feature in range(n_features):
            slot, share = _locate(
                keys[row, feature], knots, offsets[feature], offsets[feature + 1], feature < n_numeric
            )
            slots[feature] = slot
            shares[feature] = share
        for axis, feature in enumerate(ranked):
            slot = slots[feature]
            step = ranks[slot + (shares[feature] > 0)] - ranks[slot]
            points[row, axis] = np.float32(ranks[slot] + shares[feature] * step)
        first = max(folds[row], 0)
        count = len(intercepts) if folds[row] == ALL_FOLDS else 1
        scores[:] = 0.0
        for fold in range(first, first + count):
            _add_effects(scores, intercepts[fold], effects[fold], slots, shares)
            for feature in range(n_features):
                own_bins[feature] = bins[fold, slots[feature]]
            _add_trees(scores, splits[fold], leaves[fold], own_bins)
        for output in range(len(scores)):
            points[row, len(ranked) + output] = np.float32(points[row, len(ranked) + output] + scores[output] / count)


@inlined
def _add_effects(scores: Any, intercepts: Any, effects: Any, slots: Any, shares: Any) -> None:
    for output in range(len(scores)):
        scores[output] += intercepts[output]
    for feature in range(len(slots)):
        slot = slots[feature]
        following = slot + (shares[feature] > 0)
        for output in range(len(scores)):
            scores[output] += effects[slot, output] + shares[feature] * (
                effects[following, output] - effects[slot, output]
            )


@inlined
def _add_trees(scores: Any, splits: Any, leaves: Any, bins: Any) -> None:
    for tree in range(len(splits)):
        leaf = 0
        for level in range(splits.shape[1]):
            leaf = 2 * leaf + (bins[np.uint32(splits[tree, level, 0])] > splits[tree, level, 1])
        for output in range(len(scores)):
            scores[output] += leaves[tree, np.uint32(leaf), output]
