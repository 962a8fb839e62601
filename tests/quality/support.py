"""Seeded tables whose best model is known, and short ways to fit and ask."""

import numpy as np
from knn_service import quality
from knn_service.model import Choices, Model
from knn_service.quality.options import TuneOptions
from knn_service.tables import JsonRows, Roles, apply_schema, infer_table

from tests.asking import neighbors_of


def _lists(values):
    return values.tolist() if isinstance(values, np.ndarray) else values


def fit(rows, labels, *, row_ids=None, **settings):
    return Model.fit(infer_table(JsonRows(_lists(rows), _lists(labels), row_ids), Roles()), Choices(**settings))


def labeled(model, rows, labels, purpose="evaluate", row_ids=None):
    return apply_schema(JsonRows(_lists(rows), _lists(labels), row_ids), model.schema, purpose)


def vote(model, rows, k=None, weights=None):
    table = apply_schema(JsonRows(_lists(rows)), model.schema, "predict")
    return model.vote(neighbors_of(model, model.encoder.of_table(table).points, k), weights)


def ring(count, noise_features, seed=0):
    """The class is whether the first two features lie within a circle."""
    rows = np.random.default_rng(seed).normal(size=(count, 2 + noise_features))
    return rows, np.where(np.hypot(rows[:, 0], rows[:, 1]) < 1.2, "inside", "outside")


def wave(count, noise_features, seed=0):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(count, 2 + noise_features))
    return rows, np.sin(2 * rows[:, 0]) + rows[:, 1] + generator.normal(0, 0.2, count)


def overlapping(count, classes, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.integers(classes, size=count)
    return generator.normal(size=(count, 2)) + labels[:, None], labels


def coin_flips(count, features, seed=0):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(count, features)), generator.integers(2, size=count)


def tune(model, seconds=600, on_progress=lambda progress: None, **options):
    return quality.tune(model, TuneOptions(time_budget_s=seconds, **options), on_progress)
