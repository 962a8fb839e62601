"""The rows on which settings are compared. Nothing is scored on a row whose label it learned from."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from knn_service import work
from knn_service.errors import Invalid
from knn_service.model import Choices, Model, fit_state
from knn_service.model.nca import Examples, Scaled
from knn_service.model.projection import HELD_OUT_SHARE
from knn_service.model.space import Space
from knn_service.quality.held_out import scorers
from knn_service.quality.split import BY_ROW, FOLDS, Span, Split
from knn_service.quality.tuning.feature_weights import Weighting, learn_weights
from knn_service.quality.tuning.objectives import Ballots, Objective
from knn_service.quality.tuning.recipes import PLAIN, Recipe
from knn_service.quality.tuning.trials import Panel, Trial, Vote, gathered, predict_held_out, true_targets
from knn_service.tables import Table

BINS = 250
BINS_A_PERIOD = 10
SOME_KS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500)


def all_settings(model: Model) -> Choices:
    """With every field set, so that they mean the same over any other settings."""
    return Choices(**dict(model.settings) | {"feature_weights": model.settings.feature_weights or None})


class CrossValidation:
    """Each query is left out of its own vote, and its whole fold out of whatever is learned for that vote."""

    def __init__(self, model: Model, split: Split, objective: Objective, places: np.ndarray) -> None:
        self.model = model
        self.columns = split.columns
        self._split = split
        self._settings = all_settings(model).model_copy(update={"threshold": None, "tuned": None})
        self._weights: dict[Weighting, list[dict[str, float]]] = {}
        self.folds = split.folds(places, int(np.clip(np.ceil(len(places) / (HELD_OUT_SHARE * model.n_rows)), 2, FOLDS)))
        self.panel = _panel(model, split, objective, places, self.folds)

    def current(self) -> Trial:
        """The model as it is, by stand-ins if it has learned from these rows."""
        panel = self.panel
        parts = []
        for scorer, own in scorers(self.model, self._split, panel.places, for_all=True):
            vote = Vote(scorer.settings.weights, scorer.settings.k)
            parts.append(
                (own, predict_held_out(scorer, self._split, panel.places[own], [vote], panel.objective.watched))
            )
        settings = all_settings(self.model)
        vote = Vote(self.model.settings.weights, self.model.settings.k, settings.threshold)
        return panel.trial([settings] * (len(self.folds) + 1), [vote], gathered(parts), [])

    def run(self, recipe: Recipe) -> Trial:
        settings = recipe.changes.over(self._settings)
        each = [settings] * (len(self.folds) + 1)
        if recipe.weighting:
            each = [Choices(feature_weights=weights).over(settings) for weights in self._learned(recipe.weighting)]
        votes = self._votes(is_guided=settings.metric == "learned")
        objective = self.panel.objective
        work.reserve(16 * len(self.panel.places) * len(votes) * (4 + len(objective.watched)))
        if settings.metric == "learned" and self._split.columns == BY_ROW:
            ballots = self._cast_by_guide(settings, votes)
        elif recipe.weighting or settings.learns:
            numbers = np.unique(self.panel.fold_of_bin).tolist()
            ballots = gathered(work.in_parallel(lambda fold: self._cast_without(fold, each[fold], votes), numbers))
        else:
            ballots = predict_held_out(
                Model.fit(self._table, settings), self._split, self.panel.places, votes, objective.watched
            )
        return self.panel.trial(each, votes, ballots, objective.thresholds)

    def _votes(self, *, is_guided: bool) -> list[Vote]:
        """Every small k where that is cheap. A rare class, and a score of probabilities, can use a large one."""
        n_rows = self.model.n_rows
        objective = self.panel.objective
        wants_many = is_guided or objective.name in ("auc", "log_loss") or 0 < objective.prior < 0.15
        most = min(n_rows // 3, 500 if is_guided else 300) if wants_many else min(int(2 * n_rows**0.5), 100)
        ks = {k for k in (*SOME_KS, *(() if is_guided or objective.watched else range(1, 31))) if k <= max(most, 30)}
        ks = {min(k, n_rows - 1) for k in (*ks, self.model.settings.k)}
        if is_guided:
            return [Vote("tapered", k) for k in sorted(ks) if k >= 5]
        if self.model.schema.prose:
            return [Vote("tapered", k) for k in sorted(ks) if k in (*SOME_KS, self.model.settings.k)]
        return [Vote(weights, k) for weights in ("uniform", "distance") for k in sorted(ks)]

    def _cast_by_guide(self, settings: Choices, votes: Sequence[Vote]) -> Ballots:
        """A guide has folds of its own."""
        guided = Model.fit(self._table, Choices(k=None, weights="tapered").over(settings))
        places = self.panel.places
        watched = self.panel.objective.watched
        stand_ins = scorers(guided, self._split, places, for_all=True)
        return gathered(
            [(own, predict_held_out(scorer, self._split, places[own], votes, watched)) for scorer, own in stand_ins]
        )

    def _cast_without(self, fold: int, settings: Choices, votes: Sequence[Vote]) -> tuple[np.ndarray, Ballots]:
        own = np.flatnonzero(self.panel.fold_of_bin[self.panel.bins] == fold)
        if settings.metric == "learned":
            settings = Choices(k=None, weights="tapered").over(settings)
        with work.temporarily():
            model = Model.restore(fit_state(self._table, settings, self._shown(self.folds[fold])), self._table)
            return own, predict_held_out(
                model, self._split, self.panel.places[own], votes, self.panel.objective.watched
            )

    def _learned(self, weighting: Weighting) -> list[dict[str, float]]:
        """The weights learned without each fold, and last those learned from all rows."""
        if weighting not in self._weights:
            shown = [*map(self._shown, self.folds), np.arange(self.model.n_rows)]
            scaled = self._scaled
            self._weights[weighting] = work.in_parallel(lambda rows: self._learn(weighting, scaled, rows), shown)
        return self._weights[weighting]

    def _learn(self, weighting: Weighting, scaled: Scaled, rows: np.ndarray) -> dict[str, float]:
        schema = self.model.schema
        with work.temporarily():
            examples = Examples.of(scaled, self._table, rows, classify=self.model.rows.classes is not None)
            return dict(zip(schema.names, learn_weights(examples, weighting)[schema.places].tolist(), strict=True))

    def _shown(self, fold: Span) -> np.ndarray:
        rows = np.flatnonzero(self._split.shown_to(fold))
        if len(rows) < 2:
            raise Invalid("Too few rows are outside a fold to learn from.")
        return rows

    @cached_property
    def _table(self) -> Table:
        return self.model.rows.table()

    @cached_property
    def _scaled(self) -> Scaled:
        state = fit_state(self._table, PLAIN.over(self._settings))
        return Space(self.model.schema, state.settings, state.scaling, None).scaler_of(self._table)


def _panel(model: Model, split: Split, objective: Objective, places: np.ndarray, folds: list[Span]) -> Panel:
    """The queries in the order of their keys, cut into bins of about equal size, but never between equal keys."""
    places = places[np.argsort(split.keys[places], kind="stable")]
    keys = split.keys[places]
    lows = [fold.low for fold in folds]
    n_bins = BINS if split.times is None else BINS_A_PERIOD * FOLDS
    edges = np.union1d(keys[np.arange(n_bins) * len(keys) // n_bins], lows)
    starts, bins = np.unique(np.searchsorted(edges, keys, "right") - 1, return_inverse=True)
    fold_of_bin = np.searchsorted(lows, edges[starts], "right") - 1
    return Panel(places, true_targets(model, places), bins, fold_of_bin, objective, objective.positive_label(model))
