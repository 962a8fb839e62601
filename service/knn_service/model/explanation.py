"""Why a prediction is what it is: the nearest rows that voted, and one tally of the others."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from knn_service.model.prediction import Prediction
from knn_service.model.prose import Prose
from knn_service.model.queries import Queries, own_queries
from knn_service.model.records import keyed, records
from knn_service.model.rows import Rows

INTERACTIONS = "(interactions)"  # the part of an adjustment that no one feature accounts for


def explain(rows: Rows, prediction: Prediction, queries: Queries, limit: int) -> list[dict[str, Any]]:
    """For each query, its nearest `limit` neighbors with what made each near, and the `rest` if there are more."""
    numbers = prediction.neighbors.rows[:, :limit]
    distances = prediction.neighbors.distances[:, :limit]
    weights = prediction.shares()
    shares = rows.space.shares(np.ascontiguousarray(queries.points), rows.points(numbers))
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
        by_feature = _effects(rows, queries)[found.nonzero()[0]] - _effects(rows, own_queries(rows, numbers[found]))
        _add_adjustments(shown, rows, prediction.adjustments[:, :limit][found], by_feature)
    ends = accumulate((row.count(True) for row in found.tolist()), initial=0)
    explanations: list[dict[str, Any]] = [{"neighbors": shown[start:end]} for start, end in pairwise(ends)]
    if rows.space.prose:
        _add_shared_words(explanations, rows.space.prose, queries)
    if limit < weights.shape[1]:
        counts = np.count_nonzero(prediction.neighbors.rows[:, limit:] >= 0, axis=1).tolist()
        for explanation, count, own, targets in zip(explanations, counts, weights, prediction.targets, strict=True):
            if count:
                explanation["rest"] = {"n_neighbors": count} | _tally(rows, own[limit:], targets[limit:])
    return explanations


def _effects(rows: Rows, queries: Queries) -> np.ndarray:
    """(queries, features): what the guide's additive model and its reader owe to each, in labels."""
    space = rows.space
    assert space.guide
    effects = space.guide.effects(rows.keys_of(queries.values))
    if space.prose and len(effects):
        terms = space.prose.encode(queries.texts, queries.points[:, space.text_axes].astype(np.uint8)).terms
        effects[:, space.n_numeric : space.n_numeric + len(terms)] = space.guide.text_effects(terms)
    return effects


def _add_shared_words(explanations: list[dict[str, Any]], prose: Prose, queries: Queries) -> None:
    for name, encoder, texts in zip(prose.names, prose.encoders, queries.texts, strict=True):
        for explanation, text in zip(explanations, texts, strict=True):
            neighbors = explanation["neighbors"]
            found = encoder.shared_words(text, [neighbor["features"][name] for neighbor in neighbors])
            for neighbor, words in zip(neighbors, found or (), strict=False):
                neighbor.setdefault("shared_words", {})[name] = words


def _add_adjustments(shown: list[dict[str, Any]], rows: Rows, adjustments: np.ndarray, by_feature: np.ndarray) -> None:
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
