"""Learning a weight per feature, categories included, for features under the standard scaler."""

from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.model.nca import ANCHOR, Examples, Momentum, Sharpness, term_slopes, weighted_gaps

STEPS = 60
RATE = 0.1
MAX_VOTERS = 2000
MAX_CELLS = 1 << 19
RELEVANCE_ROWS = 5000
LEAST_RELEVANCE = 0.02  # a feature that says nothing alone may still matter beside another
NEGLIGIBLE = 0.02


class Weighting(NamedTuple):
    """A way to learn weights for Minkowski order 1 or 2.

    `relevance` weighs each feature by what it alone says about the label. `refined` improves those weights together,
    and stays near them where rows are few. `sparse` starts from equal weights, and drives the useless ones to 0.
    """

    method: str
    p: int


def learn_weights(examples: Examples, weighting: Weighting) -> np.ndarray:
    """The numeric features' weights and then the categories', to three decimals. The largest is 1."""
    if weighting.method == "sparse":
        weights = _descend(examples, np.ones(examples.cells.shape[1]), weighting.p, sparse=True)
    else:
        alone = relevance(examples)
        weights = np.sqrt(alone / (alone.max() or 1) + LEAST_RELEVANCE)
    if weighting.method == "refined":
        weights = _descend(examples, weights, weighting.p, sparse=False)
    weights = weights / weights.max()
    return np.where(weights < NEGLIGIBLE, 0, weights.round(3))


def _descend(examples: Examples, start: np.ndarray, p: int, *, sparse: bool) -> np.ndarray:
    """Neighborhood components analysis with a diagonal map of length 1."""
    weights = start = start / np.linalg.norm(start)
    shape = len(examples.deviations), p == 2
    sharpness = Sharpness(8 / p / (weights**p).sum())
    momentum = Momentum()
    for stride, batch in examples.batches(STEPS, int(np.clip(MAX_CELLS // len(start), 256, MAX_VOTERS))):
        columns = np.ascontiguousarray(batch.cells.T)
        terms = (sharpness.value * weights**p).astype(np.float32)
        slopes = term_slopes(columns, batch.pulls(weighted_gaps(columns, terms, *shape)), *shape) * terms
        sharpness.descend(slopes.sum(), stride)
        penalty = 0.5 / len(examples.cells) ** 0.5 if sparse else ANCHOR * examples.scarcity * (weights - start)
        slope = p * slopes / weights + penalty
        slope = np.where((weights <= 2e-4) & (slope > 0), 0, slope - weights * (slope @ weights))
        weights = np.maximum(weights - RATE * stride * momentum.step(slope), 1e-4)
        weights /= np.linalg.norm(weights)
    return weights


def relevance(examples: Examples) -> np.ndarray:
    """For each feature, the share of the labels' variation that goes once rows are grouped by it, less chance's."""
    cells = examples.cells[:RELEVANCE_ROWS]
    targets = examples.targets[:RELEVANCE_ROWS]
    bins = int(np.clip(len(cells) ** (1 / 3), 3, 16))
    total = _variation(np.zeros(len(cells)), targets, examples.classify)
    within = np.empty(cells.shape[1])
    for feature, column in enumerate(cells.T):
        work.checkpoint()
        is_number = feature < len(examples.deviations)
        groups = _quantile_groups(column, bins) if is_number else column
        within[feature] = _variation(groups, targets, examples.classify)
    return np.nan_to_num(np.maximum(1 - within / total, 0)) if total > 0 else np.zeros(len(within))


def _quantile_groups(column: np.ndarray, bins: int) -> np.ndarray:
    """By mean rank, so that a rare value at either end is parted from a common one."""
    ordered = np.sort(column)
    return (
        (np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right") - 1) * bins // (2 * len(column))
    )


def _variation(values: np.ndarray, targets: np.ndarray, classify: bool) -> float:
    """The labels' variance, or Gini impurity, within groups of equal values; NaN if no two are equal."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if classify:
        pairs, counts = np.unique(groups.astype(np.int64) << 32 | targets.astype(np.int64), return_counts=True)
        squares = len(targets) - (counts**2 / sizes[pairs >> 32]).sum()
    else:
        squares = np.square(targets - (np.bincount(groups, targets) / sizes)[groups]).sum()
    return float(squares) / (len(targets) - len(sizes)) if len(sizes) < len(targets) else np.nan
