"""Kernels that find a row's slots and its score. A row gets the same bits alone and in a batch."""

from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, uint8

from knn_service.jit import given, inlined, kernel
from knn_service.model.packed import SPARE_BYTES
from knn_service.search.simd import convert, full, load, offset, select, store

ALL_FOLDS = -1
ROWS_ABREAST = 32  # rows that go down a tree together
ROWS_AT_ONCE = 256
OUTPUTS_AT_ONCE = SPARE_BYTES // 4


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
        _locate_row(keys[row], n_numeric, offsets, knots, slots[:, row], shares[:, row])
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
    n_folds, n_outputs = intercepts.shape
    size = min(len(keys), ROWS_AT_ONCE)
    slots = np.empty((size, n_features), np.int32)
    shares = np.empty((size, n_features))
    scores = np.empty((size, n_outputs + OUTPUTS_AT_ONCE))
    members = np.empty(size, np.int64)
    own_bins = np.zeros((n_features, size + ROWS_ABREAST), np.uint8)
    reached = np.empty((splits.shape[1], ROWS_ABREAST), np.uint8)
    for first in range(0, len(keys), ROWS_AT_ONCE):
        own_folds = folds[first : first + ROWS_AT_ONCE]
        for row in range(len(own_folds)):
            _locate_row(keys[first + row], n_numeric, offsets, knots, slots[row], shares[row])
            _rank(ranked, ranks, slots[row], shares[row], points[first + row])
            scores[row] = 0.0
        for fold in range(n_folds):
            count = 0
            for row in range(len(own_folds)):
                if own_folds[row] == fold or own_folds[row] == ALL_FOLDS:
                    _add_effects(scores[row, :n_outputs], intercepts[fold], effects[fold], slots[row], shares[row])
                    for feature in range(n_features):
                        own_bins[feature, count] = bins[fold, slots[row, feature]]
                    members[count] = row
                    count += 1
            _add_trees(scores, members[:count], own_bins, splits[fold], leaves[fold], reached)
        for row in range(len(own_folds)):
            n_guides = n_folds if own_folds[row] == ALL_FOLDS else 1
            own = points[first + row, len(ranked) :]
            for output in range(n_outputs):
                own[output] = np.float32(own[output] + scores[row, output] / n_guides)


@inlined
def _locate_row(keys: Any, n_numeric: int, offsets: Any, knots: Any, slots: Any, shares: Any) -> None:
    for feature in range(len(keys)):
        slot, share = _locate(keys[feature], knots, offsets[feature], offsets[feature + 1], feature < n_numeric)
        slots[feature] = slot
        shares[feature] = share


@inlined
def _rank(ranked: Any, ranks: Any, slots: Any, shares: Any, point: Any) -> None:
    for axis, feature in enumerate(ranked):
        slot = slots[feature]
        step = ranks[slot + (shares[feature] > 0)] - ranks[slot]
        point[axis] = np.float32(ranks[slot] + shares[feature] * step)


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
def leaves_reached(bins: Any, start: int, splits: Any) -> Any:
    """The leaf of one tree for each row abreast from `start`. `bins` is (features, rows), with as many to spare."""
    leaf = full(np.uint8(0), ROWS_ABREAST)
    for level in range(len(splits)):
        own = load(offset(bins, splits[level, 0] * bins.shape[1], np.uint8), start, ROWS_ABREAST)
        goes_right = own + 128 > splits[level, 1] + 128  # since bytes are compared with a sign
        leaf = select(goes_right, leaf + leaf + 1, leaf + leaf)
    return leaf


@inlined
def _add_trees(scores: Any, rows: Any, bins: Any, splits: Any, leaves: Any, reached: Any) -> None:
    """`bins` has only these rows. Each row's leaves are added in the order of the trees.

    Whole vectors pass the last output: into spare columns of `scores`, and the spare bytes of the unpacked `leaves`.
    """
    _, n_leaves, n_outputs = leaves.shape
    for start in range(0, len(rows), ROWS_ABREAST):
        for tree in range(len(splits)):
            store(offset(reached, 0, np.uint8), tree * ROWS_ABREAST, leaves_reached(bins, start, splits[tree]))
        for lane, row in enumerate(rows[start : start + ROWS_ABREAST]):
            for output in range(0, n_outputs, OUTPUTS_AT_ONCE):
                own = offset(scores[row], output, np.float64)
                values = offset(leaves, output, np.float32)
                sums = load(own, 0, OUTPUTS_AT_ONCE)
                for tree in range(len(splits)):
                    leaf = tree * n_leaves + reached[tree, lane]
                    sums = sums + convert(load(values, leaf * n_outputs, OUTPUTS_AT_ONCE), np.float64)
                store(own, 0, sums)
