"""Coverage and novelty: a new row is ranked among training rows that were each left out of their own vote.

For coverage this is conformal prediction. Every possible answer has a nonconformity score, and the answers that
score no higher than a given share of the left-out rows' true answers hold the truth that often. Shares of a few votes
take few values, so a score has a small tie-breaker; without it, coverage could only jump from one value to the next.
"""

import math
import threading
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from knn_service import work
from knn_service.errors import refusal
from knn_service.model import Model, Neighbors, Prediction, Weights
from knn_service.model.projection import scrambled
from knn_service.quality import scoring

MAX_ROWS = 5000
REMEMBERED = 8  # calibrations per model
TIE_BREAK = 1e-6


@dataclass(frozen=True)
class Calibration:
    """The left-out rows' mean distances to their neighbors and their labels' nonconformity, both ascending."""

    mean_distances: np.ndarray
    nonconformity: np.ndarray
    typical_error: float = 0.0

    def threshold(self, coverage: float) -> float:
        """Infinite if there are too few rows to vouch for so high a coverage."""
        rank = max(1, math.ceil((len(self.nonconformity) + 1) * coverage - 1e-9))
        return float(self.nonconformity[rank - 1]) if rank <= len(self.nonconformity) else math.inf


@dataclass
class _Cache:
    """`calibrations` is replaced, never changed, so that it can be read without the lock."""

    calibrations: dict[tuple[int, Weights], Calibration] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


_caches: WeakKeyDictionary[Model, _Cache] = WeakKeyDictionary()


def is_calibrated(model: Model, k: int | None, weights: Weights | None) -> bool:
    """Whether sets, intervals and novelty for this k and these weights need no search of their own."""
    cache = _caches.get(model)
    return cache is not None and (k or model.settings.k, weights or model.settings.weights) in cache.calibrations


def novelty(model: Model, neighbors: Neighbors) -> list[float]:
    """The share of training rows that lie closer to their neighbors than each query does."""
    k = neighbors.rows.shape[1]
    weights: Weights = "distance" if is_calibrated(model, k, "distance") else "uniform"
    mean_distances = _calibration(model, k, weights if is_calibrated(model, k, weights) else None).mean_distances
    return (np.searchsorted(mean_distances, _mean_distances(neighbors)) / len(mean_distances)).tolist()


def prediction_sets(model: Model, prediction: Prediction, coverage: float, weights: Weights | None) -> list[list[Any]]:
    """For each query, the predicted label and then the other plausible ones, the likeliest first."""
    classes = model.rows.classes
    assert classes
    calibration = _calibration(model, prediction.neighbors.rows.shape[1], weights)
    threshold = calibration.threshold(coverage)
    tie_breakers = _tie_breakers(model, prediction.neighbors, calibration.mean_distances)
    codes, shares = prediction.tally()
    nonconformity = _label_nonconformity(model, codes, shares, prediction.outcomes[:, None], tie_breakers[:, None])
    order = nonconformity.argsort(axis=1, kind="stable")
    voted = np.take_along_axis(np.where(nonconformity <= threshold, codes, -1), order, axis=1).tolist()
    if threshold < -TIE_BREAK:
        return [[classes.values[code] for code in row if code >= 0] for row in voted]
    rest = _without_votes(model, threshold, tie_breakers)
    return [
        [classes.values[code] for code in dict.fromkeys(row + others.tolist()) if code >= 0]
        for row, others in zip(voted, rest, strict=True)
    ]


def intervals(model: Model, prediction: Prediction, coverage: float, weights: Weights | None) -> list[list[float]]:
    """For each query, `[low, high]` around the prediction: wider where the neighbors disagree."""
    calibration = _calibration(model, prediction.neighbors.rows.shape[1], weights)
    threshold = calibration.threshold(coverage)
    if threshold == math.inf:
        count = len(calibration.nonconformity)
        most = math.floor(1e4 * count / (count + 1)) / 1e4
        raise refusal("coverage", f"{count} rows vouch for a coverage of at most {most}; lower it or add rows.")
    tie_breakers = _tie_breakers(model, prediction.neighbors, calibration.mean_distances)
    margins = threshold * _error_scales(prediction.deviations(), calibration.typical_error, tie_breakers)
    return np.column_stack([prediction.outcomes - margins, prediction.outcomes + margins]).tolist()


def _calibration(model: Model, k: int, weights: Weights | None) -> Calibration:
    cache = _caches.setdefault(model, _Cache())
    key = (k, weights or model.settings.weights)
    found = cache.calibrations.get(key)
    if found:
        return found
    with cache.lock:
        if key not in cache.calibrations:
            cache.calibrations = dict([*cache.calibrations.items(), (key, _calibrate(model, *key))][-REMEMBERED:])
        return cache.calibrations[key]


def _calibrate(model: Model, k: int, weights: Weights) -> Calibration:
    rows = scoring.fair_rows(model, MAX_ROWS)
    truth = model.rows.targets(rows)
    facts = [
        _facts(model, model.vote(found, weights), truth[piece]) for piece, found in scoring.left_out(model, rows, k)
    ]
    mean_distances, hashes, outcomes, supports = map(np.concatenate, zip(*facts, strict=True))
    ordered = np.sort(mean_distances)
    tie_breakers = _tie_breaker(mean_distances, hashes, ordered)
    if model.rows.classes:
        return Calibration(ordered, np.sort(_label_nonconformity(model, truth, supports, outcomes, tie_breakers)))
    errors = abs(truth - outcomes)
    typical = float(errors.mean()) or 1.0
    return Calibration(ordered, np.sort(errors / _error_scales(supports, typical, tie_breakers)), typical)


def _facts(model: Model, prediction: Prediction, truth: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's reach, draw and outcome, and then its true class's share or its neighbors' deviation."""
    if model.rows.classes:
        codes, shares = prediction.tally()
        supports = (shares * (codes == truth[:, None])).sum(axis=1)
    else:
        supports = prediction.deviations()
    return (
        _mean_distances(prediction.neighbors),
        _neighbor_hashes(model, prediction.neighbors),
        prediction.outcomes.copy(),
        supports,
    )


def _mean_distances(neighbors: Neighbors) -> np.ndarray:
    return neighbors.distances.mean(axis=1)


def _neighbor_hashes(model: Model, neighbors: Neighbors) -> np.ndarray:
    """A number from 0 to 1 that follows from who the neighbors are, and is the same on every replica."""
    places = neighbors.rows - np.searchsorted(model.rows.deleted, neighbors.rows)
    return scrambled(places.astype(np.uint64)).sum(axis=1) / 2.0**64


def _tie_breakers(model: Model, neighbors: Neighbors, ordered: np.ndarray) -> np.ndarray:
    return _tie_breaker(_mean_distances(neighbors), _neighbor_hashes(model, neighbors), ordered)


def _tie_breaker(mean_distances: np.ndarray, hashes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """The tie-breaker, above 0 and at most 1. Remote rows get the benefit of it, and the draw parts equal ones."""
    return (np.searchsorted(ordered, mean_distances) + 1 - hashes / 2) / (len(ordered) + 1)


def _frequencies(model: Model) -> np.ndarray:
    assert model.rows.classes
    return model.rows.classes.counts / model.n_rows


def _label_nonconformity(
    model: Model, codes: np.ndarray, shares: np.ndarray, predicted: np.ndarray, tie_breakers: np.ndarray
) -> np.ndarray:
    """The predicted label is in every set. Among equal shares, the commoner class is the less strange."""
    return np.where(codes == predicted, -np.inf, -(shares + TIE_BREAK * _frequencies(model)[codes] * tie_breakers))


def _without_votes(model: Model, threshold: float, tie_breakers: np.ndarray) -> list[np.ndarray]:
    """For each query, the classes that are plausible even with no vote, the commonest first."""
    assert model.rows.classes
    ascending = np.argsort(model.rows.classes.ranks)[-len(model.rows.classes.codes) :]
    frequencies = _frequencies(model)[ascending]
    order = np.argsort(-frequencies, kind="stable")
    counts = np.searchsorted(-frequencies[order], threshold / (TIE_BREAK * tie_breakers) * (1 - 1e-12), "right")
    work.reserve(32 * int(counts.sum()))
    commonest = ascending[order]
    return [commonest[:count] for count in counts]


def _error_scales(deviations: np.ndarray, typical_error: float, tie_breakers: np.ndarray) -> np.ndarray:
    return (deviations + typical_error) * (1 + tie_breakers / 10)
