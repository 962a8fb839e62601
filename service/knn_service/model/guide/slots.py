"""The knots of each feature, and the columns that the additive model has for them."""

from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.model.guide.additive import INTERCEPT
from knn_service.model.guide.scoring import locate

KNOTS = 64
RAMPS = 8
MOST_CATEGORIES = 254
FEWEST_CATEGORY_ROWS = 3  # a rarer category would only tell the guide its own rows' labels
MOST_COLUMNS = 1000  # past this, numbers get no ramps and rarer categories no column


class Slots(NamedTuple):
    """The layout that `GuideState` describes, with each slot's values in the additive model's columns."""

    n_numeric: int
    offsets: np.ndarray
    knots: np.ndarray
    ranks: np.ndarray
    spreads: np.ndarray  # of each feature: half of the mean squared gap between two rows, in ranks or categories
    bases: list[np.ndarray]  # (slots, columns) for each feature

    def of(self, feature: int) -> slice:
        return slice(self.offsets[feature], self.offsets[feature + 1])

    def locate(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return locate(keys, self.n_numeric, self.offsets, self.knots)

    def design(self, slots: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(rows, columns), with the intercept last."""
        blocks = [
            between(basis, own - first, share)
            for basis, own, share, first in zip(self.bases, slots, shares, self.offsets, strict=False)
        ]
        return np.hstack([*blocks, np.full((slots.shape[1], 1), INTERCEPT, np.float32)])


def between(values: np.ndarray, slots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(rows, columns) from (slots, columns), for rows that lie part of the way to the next slot."""
    found = values[slots]
    if shares.any():
        found += shares[:, None] * (values[slots + (shares > 0)] - found)
    return found


class _Feature(NamedTuple):
    knots: np.ndarray
    ranks: np.ndarray
    spread: float
    basis: np.ndarray


_UNUSED = _Feature(np.zeros(1), np.zeros(1), 0.5, np.zeros((2, 0)))


def find_slots(keys: np.ndarray, n_numeric: int, used: np.ndarray) -> Slots:
    """A feature that is not `used` gets no column, and none of its values is kept."""
    allowance = max(1, MOST_COLUMNS // max(1, int(used.sum())))
    features = []
    for place, column in enumerate(keys.T):
        work.checkpoint()
        if not used[place]:
            features.append(_UNUSED)
        else:
            features.append(_number(column, allowance) if place < n_numeric else _category(column, 8 * allowance))
    return Slots(
        n_numeric,
        np.cumsum([0, *(1 + len(feature.knots) for feature in features)]).astype(np.int32),
        np.concatenate([[0, *feature.knots] for feature in features]),
        np.concatenate([[0.5, *feature.ranks] for feature in features]).astype(np.float32),
        np.array([feature.spread for feature in features]),
        [feature.basis.astype(np.float32) for feature in features],
    )


def _number(column: np.ndarray, allowance: int) -> _Feature:
    """Knots at quantiles. The columns are the value with its outliers drawn in, ramps, and one for a gap."""
    known = np.sort(column[~np.isnan(column)])
    has_gaps = len(known) < len(column)
    if not len(known):
        known = np.zeros(1)
    knots = np.unique(known)
    if len(knots) >= KNOTS:
        knots = np.unique(known[np.linspace(0, len(known) - 1, KNOTS - 1).round().astype(int)])
    below = known.searchsorted(knots)
    ranks = (below + known.searchsorted(knots, "right")) / (2 * len(known))
    values = np.append(known[len(known) // 2], knots)  # a gap counts as the median
    unit = (known[-1] - known[0]) or 1
    in_range = (known - known[0]) / unit
    deviations = ((values - known[0]) / unit - in_range.mean()) / (in_range.std() or 1)
    columns = [0.5 * deviations / np.sqrt(1 + deviations**2 / 9)]
    corners = np.unique(known[np.linspace(0, len(known) - 1, min(RAMPS, allowance - 1) + 1).round().astype(int)])
    if len(corners) > 2:
        ramps = np.clip((values[:, None] - corners[:-1]) / np.diff(corners), 0, 1)
        columns += list(ramps.T * 1.4 / np.sqrt(len(corners) - 1))
    if has_gaps:
        columns.append(np.arange(len(values)) == 0)
    weights = np.append(len(column) - len(known), np.diff(below, append=len(known))).clip(0)
    spread = np.average((np.append(0.5, ranks) - 0.5) ** 2, weights=weights)
    return _Feature(knots, ranks, float(spread), _centered(np.column_stack(columns), weights))


def _category(column: np.ndarray, allowance: int) -> _Feature:
    """The commonest categories have a slot and a column each. The others count as unseen."""
    hashes, counts = np.unique(column, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_CATEGORIES, allowance)]
    kept = np.sort(commonest[: max(1, np.count_nonzero(counts >= FEWEST_CATEGORY_ROWS))])
    weights = np.append(len(column) - counts[kept].sum(), counts[kept])
    spread = (1 - np.square(counts / len(column)).sum()) / 2
    return _Feature(hashes[kept], np.zeros(len(kept)), spread, _centered(0.7 * np.eye(len(weights))[:, 1:], weights))


def _centered(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return basis - np.average(basis, axis=0, weights=weights)
