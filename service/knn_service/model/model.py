"""A fitted model. It never changes: a write gives a new one that shares this one's arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.model.filtering.filters import Filter, find_ids
from knn_service.model.fitted_state import defaults_of, fit_state
from knn_service.model.prediction import Asking, Neighbors, Prediction, Rules
from knn_service.model.queries import Encoder, Queries, own_queries
from knn_service.model.rows import Rows
from knn_service.model.scaling import fit_scaling
from knn_service.model.settings import VOTE_SETTINGS, Choices, Weights, check, default_vote
from knn_service.model.space import Space
from knn_service.model.state import State
from knn_service.model.writing.traces import without_traces
from knn_service.search import Selection, merge
from knn_service.tables import TRUTH_VALUES, Notice, Table, category_text, in_own_spelling

MICROSECONDS_A_WEIGHT = 0.01
NOT_REFITTED: Notice = {
    "msg": "The scaler and projection are those of earlier rows, as these cannot be fitted; PATCH {} says why."
}
PUT_OFF: Notice = {"msg": "The fit is that of earlier rows, as a refit needs more memory; raise --max-memory."}


class Model:
    """Training rows, indexed under a fitted state. The predictor asks it, and the registry stores and swaps it.

    It never changes, so any number of threads may use it. A write or a refit gives a new model.
    """

    is_sharded = False

    def __init__(self, state: State, rows: Rows) -> None:
        self.state = state
        self.rows = rows
        self.settings = state.settings
        self.schema = state.columns
        self.n_rows = rows.count

    @classmethod
    def fit(cls, table: Table, choices: Choices) -> "Model":
        table = numbered(table)
        return cls.restore(fit_state(table, choices), table).checked(choices)

    @classmethod
    def restore(cls, state: State, table: Table) -> "Model":
        """Index stored rows under a stored state. Nothing is refitted."""
        check(state.settings, state.columns, len(table))
        return cls.of(state, numbered(table))

    @classmethod
    def of(cls, state: State, table: Table) -> "Model":
        """`restore`, for rows that may be only the first of the model's."""
        classify = state.settings.task == "classification"
        return cls(counted_past(state, table), Rows.of(table, space_of(state), classify=classify))

    @cached_property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.state.nbytes

    @property
    def total_bytes(self) -> int:
        """Wherever its rows are held."""
        return self.nbytes

    @property
    def n_classes(self) -> int:
        return len(self.rows.classes.codes) if self.rows.classes else 0

    def refit(self, changes: Choices, rows: np.ndarray | None = None) -> "Model":
        """With these settings changed, on all the rows or on the given row numbers."""
        choices = self._changed(changes)
        if rows is None and self.rebuilds_nothing_for(changes):
            return self.voting_by(choices).checked(changes)
        defaults = defaults_of(choices) + [name for name in self.state.defaults if name not in changes.given]
        model = self.refitted(self.rows.table(rows), choices, self.state.model_copy(update={"defaults": defaults}))
        return model if rows is not None else model.checked(changes)

    def rebuilds_nothing_for(self, changes: Choices) -> bool:
        changed = changes.given
        guide_chooses_k = self.state.guide is not None and "k" in changed and changes.k is None
        return bool(changed) and changed <= VOTE_SETTINGS and not guide_chooses_k

    def _changed(self, changes: Choices) -> Choices:
        metric = changes.metric if "metric" in changes.model_fields_set else self.settings.metric
        choices = changes.over(self.state.choices_under(metric))
        if not choices.tuned or "tuned" in changes.model_fields_set:
            return choices
        current = changes.over(Choices(**dict(self.settings)))
        by_hand = {name: value for name, value in current if name != "tuned" and value != getattr(self.settings, name)}
        return choices.model_copy(update={"tuned": choices.tuned.following(by_hand)})

    def voting_by(self, choices: Choices) -> "Model":
        """With settings that change no distance, so that nothing is rebuilt."""
        defaults = default_vote(self.schema, self.settings.metric, self.n_rows)
        if self.state.guide:
            defaults["k"] = self.settings.k
        voting = {name: getattr(choices, name) or defaults.get(name) for name in VOTE_SETTINGS}
        settings = self.settings.model_copy(update=voting)
        check(settings, self.schema, self.n_rows)
        kept = [name for name in self.state.defaults if getattr(settings, name) == getattr(self.settings, name)]
        update = {"settings": settings, "defaults": sorted({*kept, *defaults_of(choices)})}
        return Model(self.state.model_copy(update=update), self.rows)

    def checked(self, choices: Choices) -> Self:
        """A threshold is refused for a label that is no class. One whose class is deleted later just lapses."""
        if choices.threshold and self.rows.classes and not self.rules.threshold:
            classes = listing(self.rows.classes.ascending)
            raise refusal(
                "threshold", f"There is no class '{shorten(choices.threshold.label)}'; the classes are {classes}."
            )
        return self

    @property
    def is_due_for_refit(self) -> bool:
        """A write leaves it so under the learned metric, which the registry refits in the background."""
        return self.state.guide is not None and self.state.is_outdated

    def with_refit_put_off(self, notice: Notice) -> "Model":
        """Until as many rows have changed again."""
        warnings = [*_lasting(self.state.warnings), notice]
        update = {"warnings": warnings, "fitted_rows": self.n_rows, "changed_rows": 0}
        return Model(self.state.model_copy(update=update), self.rows)

    def has_fit_of(self, other: "Model") -> bool:
        """Whether at most their rows differ."""
        parts = ("fits", "fitted_rows", "settings", "defaults", "guide")
        return all(getattr(self.state, part) == getattr(other.state, part) for part in parts)

    def under_fit_of(self, refitted: "Model", before: "Model") -> "Model":
        """These rows under the guide of `refitted`, which was learned from those of `before`."""
        table = self.rows.table()
        update = self.state.counters | {
            "columns": self.schema,
            "scaling": fit_scaling(table.numbers, self.settings.scaler),
            "changed_rows": self.state.changed_rows - before.state.changed_rows,
        }
        model = Model.restore(refitted.state.model_copy(update=update), table)
        return Model(without_traces(model.state, model.rows, before.rows, before.rows.all()), model.rows)

    def refitted(self, table: Table, choices: Choices, before: State) -> "Model":
        kept = before.counters | {
            "fits": before.fits + 1,
            "warnings": _lasting(before.warnings),
            "defaults": sorted(set(before.defaults)),
        }
        return Model.restore(fit_state(table, choices).model_copy(update=kept), table)

    def spelled_as_classes(self, labels: pl.Series) -> pl.Series:
        """Among text labels, TRUE is the class True."""
        if labels.dtype != pl.String or not self.rows.classes:
            return labels
        own = [spelling for spelling in TRUTH_VALUES if spelling in self.rows.classes.codes]
        return in_own_spelling(labels, own).zip_with(~labels.is_in(own), labels) if own else labels

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.rows, self.state.scaling)

    @cached_property
    def discreet_encoder(self) -> Encoder:
        return Encoder(self.rows, self.state.scaling, discreet=True)

    def own_queries(self, ids: Sequence[str | int]) -> tuple[Queries, np.ndarray]:
        """These training rows as queries, and whether each id is unknown. Another row stands in for those."""
        numbers = find_ids(self.rows, ids)
        return own_queries(self.rows, numbers.clip(0)), numbers < 0

    def nearest(self, queries: Queries, asking: Asking) -> tuple["Model", Neighbors, Sequence[Notice]]:
        """The model whose rows the neighbors are, the neighbors, and any warnings about `where`."""
        among, warnings = Filter(self.rows, asking.where).selections() if asking.where else (None, ())
        found = self.search(queries.points, asking.n_needed(queries), among, asking.max_distance)
        if queries.own_rows is not None:
            found = found.without(found.rows == queries.own_rows[:, None], asking.k + 1)
        return self, found.first(asking.k), warnings

    def search(
        self,
        points: np.ndarray,
        k: int,
        among: Sequence[Selection] | None = None,
        max_distance: float | np.ndarray | None = None,
    ) -> Neighbors:
        """`max_distance` may have a value for each point."""
        parts = self.rows.parts
        chosen: Sequence[Selection | None] = among or [part.selection for part in parts]
        within = None if max_distance is None else np.full(len(points), max_distance, np.float64)
        distances, rows = parts[0].block.index.query(points, k, among=chosen[0], within=within)
        if len(parts) > 1:
            arrivals = parts[0].block.arrivals.take(rows)
            for part, selection in zip(parts[1:], chosen[1:], strict=True):
                reach = distances[:, -1].copy() if within is None else np.minimum(distances[:, -1], within)
                found = part.block.index.query(points, k, among=selection, within=reach)
                merge.unchecked(distances, rows, arrivals, *found, part.block.arrivals, part.start)
        return self.as_neighbors(points, distances, rows)

    def as_neighbors(self, points: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> Neighbors:
        guide = self.rows.space.guide
        if guide and not self.rows.classes:
            return Neighbors(distances, rows, None, points[:, guide.scores.start].astype(np.float64))
        return Neighbors(distances, rows)

    def cost(self, n_queries: int, asking: Asking) -> float:
        """Roughly the microseconds that a search and a vote take, with what they must first prepare."""
        cost = Filter(self.rows, asking.where).cost() if asking.where else 0.0
        for part in self.rows.parts:
            cost += part.block.index.cost(n_queries, asking.k)
        if self.settings.class_weights and self.schema.weight_column and "rules" not in vars(self):
            cost += MICROSECONDS_A_WEIGHT * self.n_rows
        return cost

    @cached_property
    def worst_microseconds(self) -> float:
        """Of one query for which no row is ruled out, as when it is about equally far from all of them."""
        return sum(part.block.index.worst_microseconds for part in self.rows.parts)

    def vote(self, neighbors: Neighbors, weights: Weights | None = None) -> Prediction:
        return Prediction(self.rows, neighbors, weights or self.settings.weights, self.rules)

    def class_named(self, label: Any) -> int | None:
        """The code of the class with this label, however it is spelled."""
        codes = self.rows.classes.codes if self.rows.classes else {}
        text = category_text(label)
        return next((code for own, code in codes.items() if category_text(own) == text), None)

    @cached_property
    def rules(self) -> Rules:
        threshold = self.settings.threshold
        code = threshold and self.class_named(threshold.label)
        return Rules(
            self._class_factors(), (code, threshold.probability) if threshold and isinstance(code, int) else None
        )

    def check_ready(self) -> None:
        """Raises if rows that are held elsewhere cannot be reached."""

    def class_totals(self, earlier: np.ndarray | None = None) -> np.ndarray:
        """The rows' weights by class, added in order of arrival to the totals of any `earlier` rows."""
        assert self.rows.classes
        totals = np.zeros(len(self.rows.classes.values)) if earlier is None else earlier.copy()
        rows = self.rows.all()
        np.add.at(totals, self.rows.targets(rows), self.rows.weights(rows))  # type: ignore[arg-type]
        return totals

    def _class_factors(self) -> np.ndarray | None:
        if not (self.settings.class_weights and self.rows.classes):
            return None
        totals = self.class_totals() if self.schema.weight_column else self.rows.classes.counts
        return 1 / np.where(totals > 0, totals, 1)


def space_of(state: State) -> Space:
    return Space(state.columns, state.settings, state.scaling, state.projection, state.guide, state.rarities)


def _lasting(warnings: list[Notice]) -> list[Notice]:
    return [warning for warning in warnings if warning not in (NOT_REFITTED, PUT_OFF)]


def counted_past(state: State, table: Table) -> State:
    """With counters that are past these rows. A file's own row numbers may have gaps, and start anywhere."""
    assert table.ids is not None and table.arrivals is not None
    counters = state.counters
    counters["next_arrival"] = max(state.next_arrival, int(table.arrivals.max()) + 1)
    if state.columns.id_column and not state.columns.id_kind:
        counters["next_id"] = max(state.next_id, int(table.ids.to_numpy().max()) + 1)
    return state.model_copy(update=counters)


def numbered(table: Table) -> Table:
    """The rows of a new model, with ids and arrivals that count from 0 unless they have their own."""
    if table.arrivals is not None:
        return table
    numbers = np.arange(len(table))
    return replace(table, ids=pl.Series(numbers) if table.ids is None else table.ids, arrivals=numbers)
