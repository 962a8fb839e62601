"""Coverage and novelty: a new row is ranked among training rows that were each left out of their own vote.

For coverage this is conformal prediction. Every possible answer has a nonconformity score, and the answers that
score no higher than a given share of the left-out rows' true answers hold the truth that often. Each class with enough
rows is ranked among its own, so that a rare one is covered too. Shares of a few votes take few values, so a score has a
small tie-breaker; without it, coverage could only jump from one value to the next.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from knn_service import work
from knn_service.errors import refusal
from knn_service.model import Model, Neighbors, Prediction, SplitColumns, Weights
from knn_service.model.hashing import scrambled
from knn_service.quality.held_out import scorers, split_as_tuned
from knn_service.quality.split import Split, check_rows_to_spare
from knn_service.quality.tuning.trials import outcomes_of, true_targets

MAX_ROWS = 5000
MAX_CLASS_ROWS = 50_000  # over all classes, where each needs more than its part of MAX_ROWS
ROWS_A_CLASS = 200
ENOUGH_ROWS = 20  # for a class to be ranked among its own
REMEMBERED = 8  # calibrations per model
TIE_BREAK = 1e-6


class Calibration(NamedTuple):
    """The left-out rows' nonconformity scores, in ascending order within each class, and their classes."""

    scores: np.ndarray
    classes: np.ndarray  # by ascending label, and all 0 in regression
    typical_error: float = 0.0

    def thresholds(self, coverage: float, n_classes: int) -> np.ndarray:
        """For each class. It is infinite if there are too few rows to vouch for so high a coverage."""
        counts = np.bincount(self.classes, minlength=n_classes)
        ranks = _rank(counts, coverage)
        has_own = (counts >= ENOUGH_ROWS) & (ranks <= counts)
        pooled = np.append(np.sort(self.scores[~has_own[self.classes]]), np.inf)
        thresholds = np.full(n_classes, pooled[min(_rank(len(pooled) - 1, coverage), len(pooled)) - 1])
        thresholds[has_own] = self.scores[(counts.cumsum() - counts + ranks - 1)[has_own]]
        return thresholds


def _rank(counts: Any, coverage: float) -> Any:
    return np.maximum(1, np.ceil((counts + 1) * coverage - 1e-9)).astype(np.int64)


@dataclass
class _Cache:
    """`found` is replaced, never changed, so that it can be read without the lock."""

    found: dict[tuple[int, Weights | None], Any] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


_caches: WeakKeyDictionary[Model, _Cache] = WeakKeyDictionary()


def is_calibrated(model: Model, k: int, weights: Weights | None) -> bool:
    """Whether sets and intervals for this k and these weights, or with None novelty, need no search of their own."""
    cache = _caches.get(model)
    return cache is not None and {(k, weights), (k, None)} <= cache.found.keys()


def novelty(model: Model, neighbors: Neighbors) -> list[float]:
    """The share of training rows that lie closer to their neighbors than each query does."""
    usual = _usual_distances(model, neighbors.rows.shape[1])
    return (np.searchsorted(usual, neighbors.distances.mean(axis=1)) / len(usual)).tolist()


def prediction_sets(model: Model, prediction: Prediction, coverage: float, weights: Weights | None) -> list[list[Any]]:
    """For each query, the predicted label and then the other plausible ones, the likeliest first."""
    classes = model.rows.classes
    assert classes
    k = prediction.neighbors.rows.shape[1]
    thresholds = _calibration(model, k, weights).thresholds(coverage, model.n_classes)
    tie_breakers = _tie_breakers(_remoteness(model, prediction.neighbors), _usual_distances(model, k))
    codes, shares = prediction.tally()
    voted = outcomes_of(model, codes)
    scores = _class_scores(
        model, voted, shares, outcomes_of(model, prediction.outcomes)[:, None], tie_breakers[:, None]
    )
    order = scores.argsort(axis=1, kind="stable")
    plausible = np.take_along_axis(np.where(scores <= thresholds[voted], voted, -1), order, axis=1).tolist()
    unvoted = _without_votes(model, thresholds, tie_breakers)
    labels = classes.ascending
    return [
        [labels[place] for place in dict.fromkeys(own + others) if place >= 0]
        for own, others in zip(plausible, unvoted, strict=True)
    ]


def intervals(model: Model, prediction: Prediction, coverage: float, weights: Weights | None) -> list[list[float]]:
    """For each query, `[low, high]` around the prediction: wider where the neighbors disagree."""
    k = prediction.neighbors.rows.shape[1]
    calibration = _calibration(model, k, weights)
    (threshold,) = calibration.thresholds(coverage, 1)
    if threshold == math.inf:
        count = len(calibration.scores)
        most = math.floor(1e4 * count / (count + 1)) / 1e4
        raise refusal("coverage", f"{count} rows vouch for a coverage of at most {most}; lower it or add rows.")
    tie_breakers = _tie_breakers(_remoteness(model, prediction.neighbors), _usual_distances(model, k))
    margins = threshold * _error_scales(prediction.deviations(), calibration.typical_error, tie_breakers)
    return np.column_stack([prediction.outcomes - margins, prediction.outcomes + margins]).tolist()


def _remembered(model: Model, key: tuple[int, Weights | None], compute: Callable[[], Any]) -> Any:
    cache = _caches.setdefault(model, _Cache())
    found = cache.found.get(key)
    if found is not None:
        return found
    with cache.lock:
        if key not in cache.found:
            with work.temporarily():
                found = compute()
            cache.found = dict([*cache.found.items(), (key, found)][-2 * REMEMBERED :])
        return cache.found[key]


def _usual_distances(model: Model, k: int) -> np.ndarray:
    """Some training rows' mean distances to their neighbors, in ascending order."""
    return _remembered(model, (k, None), lambda: _mean_distances(model, Split.of(model), k, MAX_ROWS))


def _mean_distances(model: Model, split: Split, k: int, limit: int) -> np.ndarray:
    check_rows_to_spare(model, k)
    searches = split.neighbors(model, model.rows.places(model.rows.sample(limit)), k)
    return np.sort(np.concatenate([neighbors.distances.mean(axis=1) for _, neighbors in searches]))


def _calibration(model: Model, k: int, weights: Weights | None) -> Calibration:
    chosen = weights or model.settings.weights
    return _remembered(model, (k, chosen), lambda: _calibrate(model, k, chosen))


def _calibrate(model: Model, k: int, weights: Weights) -> Calibration:
    check_rows_to_spare(model, k)
    by_row = Split.of(model)
    group = model.settings.tuned.group_column if model.settings.tuned else None
    split = by_row if group is None else split_as_tuned(model, SplitColumns(group_column=group))
    own_usual = _remembered(model, (k, None), lambda: _mean_distances(model, by_row, k, MAX_ROWS))
    places = _sample(model, split)
    parts = []
    for scorer, own in scorers(model, split, places):
        scorer = scorer.voting_by(model.state.choices.model_copy(update={"k": k}))
        found = [
            _facts(scorer, places[own[some]], neighbors, weights)
            for some, neighbors in split.neighbors(scorer, places[own], k)
        ]
        truth, outcomes, supports, remoteness = map(np.concatenate, zip(*found, strict=True))
        usual = own_usual if scorer.rows is model.rows else _mean_distances(scorer, by_row, k, MAX_ROWS // 5)
        parts.append((truth, outcomes, supports, _tie_breakers(remoteness, usual)))
    truth, outcomes, supports, tie_breakers = map(np.concatenate, zip(*parts, strict=True))
    if model.rows.classes:
        scores = _class_scores(model, truth, supports, outcomes, tie_breakers)
        order = np.lexsort([scores, truth])
        return Calibration(scores[order], truth[order])
    errors = abs(truth - outcomes)
    typical = float(errors.mean()) or 1.0
    scores = np.sort(errors / _error_scales(np.nan_to_num(supports), typical, tie_breakers))
    return Calibration(scores, np.zeros(len(scores), np.int64), typical)


def _sample(model: Model, split: Split) -> np.ndarray:
    """The places with the lowest hashes, which tuning scored, and of a rare class all that it has."""
    order = np.argsort(split.hashes, kind="stable")
    if not model.rows.classes:
        return order[: MAX_ROWS * (5 if model.state.projection else 1)]
    classes = true_targets(model, order)
    by_class = np.argsort(classes, kind="stable")
    numbers = np.arange(len(order)) - np.searchsorted(classes[by_class], classes[by_class])
    quota = max(MAX_ROWS // model.n_classes, min(ROWS_A_CLASS, MAX_CLASS_ROWS // model.n_classes))
    if quota < ENOUGH_ROWS:
        return order[:MAX_CLASS_ROWS]
    return order[by_class[numbers < quota * (5 if model.state.projection else 1)]]


def _facts(model: Model, places: np.ndarray, neighbors: Neighbors, weights: Weights) -> tuple[np.ndarray, ...]:
    """Each row's truth and outcome, its true class's share or its neighbors' deviation, and its remoteness."""
    prediction = model.vote(neighbors, weights)
    truth = true_targets(model, places)
    if model.rows.classes:
        codes, shares = prediction.tally()
        supports = (shares * (outcomes_of(model, codes) == truth[:, None])).sum(axis=1)
    else:
        supports = prediction.deviations()
    return truth, outcomes_of(model, prediction.outcomes.copy()), supports, _remoteness(model, neighbors)


def _remoteness(model: Model, neighbors: Neighbors) -> np.ndarray:
    """(queries, 2): the mean distance, and a number from 0 to 1 that follows from who the neighbors are."""
    hashes = scrambled(model.rows.places(neighbors.rows).astype(np.uint64)).sum(axis=1) / 2.0**64
    return np.column_stack([neighbors.distances.mean(axis=1), hashes])


def _tie_breakers(remoteness: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Above 0 and at most 1. Remote rows get the benefit of it, and the hash parts equal ones."""
    return (np.searchsorted(usual, remoteness[:, 0]) + 1 - remoteness[:, 1] / 2) / (len(usual) + 1)


def _frequencies(model: Model) -> np.ndarray:
    classes = model.rows.classes
    assert classes
    is_live = classes.ranks >= 0
    return np.bincount(classes.ranks[is_live], classes.counts[is_live]) / model.n_rows


def _class_scores(
    model: Model, classes: np.ndarray, shares: np.ndarray, predicted: np.ndarray, tie_breakers: np.ndarray
) -> np.ndarray:
    """The predicted label is in every set. Among equal shares, the commoner class conforms more."""
    return np.where(classes == predicted, -np.inf, -(shares + TIE_BREAK * _frequencies(model)[classes] * tie_breakers))


def _without_votes(model: Model, thresholds: np.ndarray, tie_breakers: np.ndarray) -> list[list[int]]:
    """For each query, the classes that are plausible even with no vote, the most readily so first."""
    frequencies = _frequencies(model)
    needed = -thresholds / (TIE_BREAK * frequencies) * (1 - 1e-12)
    order = np.lexsort([-frequencies, needed])
    counts = np.searchsorted(needed[order], tie_breakers, "right")
    work.reserve(32 * int(counts.sum()))
    readiest = order[: counts.max(initial=0)].tolist()
    return [readiest[:count] for count in counts.tolist()]


def _error_scales(deviations: np.ndarray, typical_error: float, tie_breakers: np.ndarray) -> np.ndarray:
    return (deviations + typical_error) * (1 + tie_breakers / 10)
