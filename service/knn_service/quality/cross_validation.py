"""The rows on which settings are compared. Nothing is scored on a row whose label it learned from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from knn_service import work
from knn_service.model import Choices, Model, State, fit_state
from knn_service.model.nca import Examples, Scaled
from knn_service.model.projection import HELD_OUT_SHARE, learn_projection
from knn_service.model.space import Space
from knn_service.quality.feature_weights import Weighting, learn_weights
from knn_service.quality.trials import Trial, measure, trial_of
from knn_service.tables import Table

NO_QUERIES = np.zeros(0, np.int64)
PLAIN = Choices(metric="minkowski", p=2, scaler="standard", feature_weights=None, projection=None)


@dataclass(frozen=True)
class Recipe:
    """Changes to the model's settings, and a way to learn the feature weights."""

    name: str
    changes: Choices
    weighting: Weighting | None = None


def all_settings(model: Model) -> Choices:
    """With every field set, so that they mean the same over any other settings."""
    return Choices(**dict(model.settings) | {"feature_weights": model.settings.feature_weights or None})


class CrossValidation:
    """Each query is left out of its own vote, and its whole fold out of whatever is learned for that vote."""

    def __init__(self, model: Model, rows: np.ndarray, n_queries: int, max_k: int) -> None:
        self.table = model.rows.table(rows)
        self._settings = all_settings(model)
        self.queries = np.random.default_rng(0).permutation(len(rows))[:n_queries]
        self.truth = model.rows.targets(rows[self.queries])
        self.ks = np.arange(1, min(max_k, len(rows) - 1) + 1)
        self._folds = np.array_split(self.queries, _fold_count(len(self.queries), len(rows)))
        self.scaled = _scaled(self.table, fit_state(self.table, PLAIN.over(self._settings)))
        self._weights: dict[Weighting, list[dict[str, float]]] = {}

    def run(self, recipe: Recipe, ks: np.ndarray | None = None) -> Trial:
        settings = recipe.changes.over(self._settings)
        ks = self.ks if ks is None else ks
        if not (recipe.weighting or (settings.projection and settings.projection.method == "nca")):
            return trial_of(settings, ks, measure(Model.fit(self.table, settings), self.queries, ks))
        each = [settings] * (len(self._folds) + 1)
        if recipe.weighting:
            each = [Choices(feature_weights=weights).over(settings) for weights in self._learned(recipe.weighting)]
        folds = list(zip(each, self._folds, strict=False))
        measured = work.in_parallel(lambda fold: measure(self._fit_without(*fold), fold[1], ks), folds)
        return trial_of(each[-1], ks, np.concatenate(measured))

    def _learned(self, weighting: Weighting) -> list[dict[str, float]]:
        """The weights learned without each fold, and last those learned from all rows."""
        if weighting not in self._weights:
            self._weights[weighting] = work.in_parallel(partial(self._learn, weighting), [*self._folds, NO_QUERIES])
        return self._weights[weighting]

    def _learn(self, weighting: Weighting, fold: np.ndarray) -> dict[str, float]:
        classify = self._settings.task == "classification"
        schema = self.table.schema
        examples = Examples.of(self.scaled, self.table, self._outside(fold), classify=classify)
        return dict(zip(schema.names, learn_weights(examples, weighting)[schema.places].tolist(), strict=True))

    def _fit_without(self, choices: Choices, fold: np.ndarray) -> Model:
        if not (choices.projection and choices.projection.method == "nca"):
            return Model.fit(self.table, choices)
        state = fit_state(self.table, Choices(projection=None).over(choices))
        settings = state.settings.model_copy(update={"projection": choices.projection})
        projection = learn_projection(_scaled(self.table, state), self.table, settings, self._outside(fold))
        return Model.restore(state.model_copy(update={"settings": settings, "projection": projection}), self.table)

    def _outside(self, fold: np.ndarray) -> np.ndarray:
        return np.delete(np.arange(len(self.table)), fold)


def _fold_count(n_queries: int, n_rows: int) -> int:
    return min(n_queries, int(np.ceil(n_queries / (HELD_OUT_SHARE * n_rows) - 1e-9)))


def _scaled(table: Table, state: State) -> Scaled:
    space = Space(table.schema, state.settings, state.scaling, None)
    return lambda rows: space.scaled(space.filled(table.numbers[rows]))
