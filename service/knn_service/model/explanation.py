"""Why a prediction is what it is: the nearest rows that voted, and one tally of the others."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from knn_service.model.prediction import Prediction
from knn_service.model.records import keyed, records
from knn_service.model.rows import Rows

INTERACTIONS = "(interactions)"  # the part of an adjustment that no one feature accounts for


def explain(
    rows: Rows, prediction: Prediction, points: np.ndarray, values: np.ndarray, limit: int
) -> list[dict[str, Any]]:
    """For each query, its nearest `limit` neighbors with what made each near, and the `rest` if there are more."""
    numbers = prediction.neighbors.rows[:, :limit]
    distances = prediction.neighbors.distances[:, :limit]
    weights = prediction.shares()
    shares = rows.space.shares(np.ascontiguousarray(points), rows.points(numbers))
    if rows.space.cosine:
        shares[distances == 0] = 0
    found = numbers >= 0
    shown = records(rows, numbers[found])
    facts = distances[found].tolist(), weights[:, :limit][found].tolist(), keyed(rows.space.axes, shares[found])
    for record, distance, weight, contributions in zip(shown, *facts, strict=True):
        record["distance"] = distance
        record["weight"] = weight
        record["contributions"] = contributions
        if not record["metadata"]:
            del record["metadata"]
    if prediction.adjustments is not None:
        _add_adjustments(
            shown, rows, prediction.adjustments[:, :limit][found], values[found.nonzero()[0]], numbers[found]
        )
    ends = accumulate((row.count(True) for row in found.tolist()), initial=0)
    explanations: list[dict[str, Any]] = [{"neighbors": shown[start:end]} for start, end in pairwise(ends)]
    if limit < weights.shape[1]:
        counts = np.count_nonzero(prediction.neighbors.rows[:, limit:] >= 0, axis=1).tolist()
        for explanation, count, own, targets in zip(explanations, counts, weights, prediction.targets, strict=True):
            if count:
                explanation["rest"] = {"n_neighbors": count} | _tally(rows, own[limit:], targets[limit:])
    return explanations


def _add_adjustments(
    shown: list[dict[str, Any]], rows: Rows, adjustments: np.ndarray, queries: np.ndarray, numbers: np.ndarray
) -> None:
    guide = rows.space.guide
    assert guide
    by_feature = guide.effects(rows.keys_of(queries)) - guide.effects(rows.keys(numbers))
    parts = np.column_stack([by_feature, adjustments - by_feature.sum(axis=1)])
    names = [*rows.space.axes[:-1], INTERACTIONS]
    for record, adjustment, named in zip(shown, adjustments.tolist(), keyed(names, parts), strict=True):
        record["adjustment"] = adjustment
        record["adjustments"] = named


def _tally(rows: Rows, weights: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
    """Some neighbors' share of the vote, and how it falls among the labels or what its weighted mean is."""
    total = float(weights.sum())
    if not rows.classes:
        return {"weight": total, "mean": float(weights @ targets) / total if total else None}
    codes, places = np.unique(targets, return_inverse=True)
    sums = np.bincount(places, weights)
    order = np.argsort(-sums, kind="stable")[: np.count_nonzero(sums)]
    labels = [{"label": rows.classes.values[codes[place]], "weight": float(sums[place])} for place in order]
    return {"weight": total, "labels": labels}
