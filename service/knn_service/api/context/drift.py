"""Metrics for each model, by which a change in its queries or its answers shows.

Models, classes and features are named by callers, so each gets a series only while there is room, and is otherwise
counted under `OTHER`.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge

from knn_service.errors import shorten
from knn_service.predict import Tally
from knn_service.registry import Entry
from knn_service.tables import category_text, list_name

MOST_MODELS = 200
MOST_CLASSES = 20  # of a model
MOST_FEATURES = 64
OTHER = "(other)"
KINDS = ("filled", "unseen", "out_of_range")
FEW_ROWS = 64


class _Counts:
    """One model's counts since they were last handed over, under the names that have a series."""

    def __init__(self, room: bool = True) -> None:
        self.n_rows = 0
        self.total = 0.0  # of the predicted amounts
        self.by_class: dict[str, int] = defaultdict(int)
        self.by_feature: dict[tuple[str, str], int] = defaultdict(int)
        self._classes: dict[Any, str] = {}
        self._features: dict[Any, str] = {}
        self._room = room

    def add_class(self, label: Any, count: int) -> None:
        self.by_class[self._classes.get(label) or self._named(label, self._classes, MOST_CLASSES)] += count

    def add_feature(self, name: str, kind: str, count: int) -> None:
        self.by_feature[self._features.get(name) or self._named(name, self._features, MOST_FEATURES), kind] += count

    def _named(self, value: Any, known: dict[Any, str], most: int) -> str:
        if len(known) >= most or not self._room:
            return OTHER
        return known.setdefault(value, shorten(category_text(value), 100))


class Drift:
    """Counts on the event loop, without a lock, and hands the sums to Prometheus's client now and then."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._counts: dict[str, _Counts] = {OTHER: _Counts(room=False)}
        self._rows = Counter("knn_model_rows_predicted", "Rows that got a prediction.", ["model"], registry=registry)
        self._classes = Counter("knn_model_predictions", "Predictions by class.", ["model", "class"], registry=registry)
        self._totals = Gauge(
            "knn_model_predicted_sum",
            "Of the predicted amounts.",
            ["model"],
            registry=registry,
            multiprocess_mode="sum",
        )
        self._values = Counter(
            "knn_model_unusual_values",
            "Values of queries that were filled, unseen or out of range.",
            ["model", "feature", "kind"],
            registry=registry,
        )

    def count(self, entry: Entry, tally: Tally) -> None:
        """Only rows that were voted on count."""
        if not tally.outcomes:
            return
        counts = self._counts.get(entry.id) or self._new(entry.id)
        classes = entry.model.rows.classes
        for outcomes in tally.outcomes:
            if not classes:
                means = [mean for mean in outcomes.tolist() if mean == mean]
                counts.n_rows += len(means)
                counts.total += sum(means)
                continue
            found = [(code, 1) for code in outcomes.tolist()] if len(outcomes) <= FEW_ROWS else _counted(outcomes)
            for code, count in found:
                if code >= 0:
                    counts.n_rows += count
                    counts.add_class(classes.values[code], count)
        if tally.unusual is not None:
            schema = entry.model.schema
            features = schema.as_held
            for kind, place in np.argwhere(tally.unusual).tolist():
                counts.add_feature(list_name(features[place].name), KINDS[kind], int(tally.unusual[kind, place]))

    def forget(self, model_id: str) -> None:
        if self._counts.pop(model_id, None):
            for metric in (self._rows, self._classes, self._totals, self._values):
                metric.remove_by_labels({"model": model_id})

    def _new(self, model_id: str) -> _Counts:
        return self._counts[OTHER] if len(self._counts) > MOST_MODELS else self._counts.setdefault(model_id, _Counts())

    def hand_over(self) -> None:
        for model_id, counts in self._counts.items():
            if counts.n_rows:
                self._rows.labels(model_id).inc(counts.n_rows)
            if counts.total:
                self._totals.labels(model_id).inc(counts.total)
            while counts.by_class:
                name, count = counts.by_class.popitem()
                self._classes.labels(model_id, name).inc(count)
            while counts.by_feature:
                names, count = counts.by_feature.popitem()
                self._values.labels(model_id, *names).inc(count)
            counts.n_rows = 0
            counts.total = 0.0


def _counted(codes: np.ndarray) -> list[tuple[int, int]]:
    distinct, counts = np.unique(codes, return_counts=True)
    return list(zip(distinct.tolist(), counts.tolist(), strict=True))
