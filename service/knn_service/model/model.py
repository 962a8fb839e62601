"""A fitted model. It never changes: a write gives a new one that shares this one's arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, NotFound, OutOfSpace, Unavailable, listing, refusal, shorten
from knn_service.model.filters import Where, selection_cost, selections
from knn_service.model.fit import defaults_of, fit_state
from knn_service.model.prediction import Neighbors, Prediction, Rules
from knn_service.model.queries import Encoder
from knn_service.model.rows import NO_ROWS, Rows
from knn_service.model.scaling import fit_scaling
from knn_service.model.settings import DEFAULT_K, VOTE_SETTINGS, Choices, Weights, check, check_k
from knn_service.model.space import Space
from knn_service.model.state import State
from knn_service.search import Selection, merge
from knn_service.tables import TRUTH_VALUES, Notice, Table, category_text, in_own_spelling

FIRST_CELLS = 1 << 16
MICROSECONDS_A_WEIGHT = 0.01
NOT_REFITTED: Notice = {
    "msg": "The scaler and projection are those of earlier rows, as these cannot be fitted; PATCH {} says why."
}
PUT_OFF: Notice = {"msg": "The fit is that of earlier rows, as a refit needs more memory; raise --max-memory."}


@dataclass(frozen=True)
class Change:
    """A write to the rows. `added` has its ids, and a row of it replaces an earlier row of the same id."""

    added: Table | None = None
    removed: pl.Series | None = None

    @property
    def ids(self) -> pl.Series | None:
        """Of the earlier rows that do not outlast it."""
        if self.added is None or self.added.ids is None:
            return self.removed
        if self.removed is None:
            return self.added.ids
        return pl.concat([self.removed, self.added.ids])


class Model:
    """Training rows, indexed under a fitted state. The predictor asks it, and the registry stores and swaps it.

    It never changes, so any number of threads may use it. `add`, `delete` and `refit` give a new model.
    """

    def __init__(self, state: State, rows: Rows) -> None:
        self.state = state
        self.rows = rows
        self.settings = state.settings
        self.schema = state.columns
        self.n_rows = rows.count

    @classmethod
    def fit(cls, table: Table, choices: Choices) -> "Model":
        table = with_ids(table)
        return cls.restore(fit_state(table, choices), table)._checked(choices)

    @classmethod
    def restore(cls, state: State, table: Table) -> "Model":
        """Index stored rows under a stored state. Nothing is refitted."""
        check(state.settings, state.columns, len(table))
        return cls._first(_past_ids(state, table), table)

    @classmethod
    def assemble(cls, state: State, changes: Iterable[Change]) -> "Model":
        """`restore`, for rows that come in batches. Only one batch at a time is held beside the model."""
        model = None
        claimed = 0
        for change in changes:
            state = _past_ids(state, change.added)
            with work.temporarily():
                if model:
                    model = model.replay(change, state)
                elif change.added is not None:
                    model = cls._first(state, change.added)
            size = model.nbytes if model else 0
            work.reserve(size - claimed)
            claimed = size
        assert model
        return model

    @classmethod
    def _first(cls, state: State, table: Table) -> "Model":
        space = Space(state.columns, state.settings, state.scaling, state.projection, state.guide)
        return cls(state, Rows.of(table, space, classify=state.settings.task == "classification"))

    @cached_property
    def nbytes(self) -> int:
        return self.rows.nbytes + 512 * len(self.schema.features) + (self.state.guide.nbytes if self.state.guide else 0)

    @property
    def n_classes(self) -> int:
        return len(self.rows.classes.codes) if self.rows.classes else 0

    def refit(self, changes: Choices, rows: np.ndarray | None = None) -> "Model":
        """With these settings changed, on all the rows or on the given row numbers."""
        choices = self._changed(changes)
        if rows is None and self.rebuilds_nothing_for(changes):
            return self.voting_by(choices)._checked(changes)
        defaults = defaults_of(choices) + [name for name in self.state.defaults if name not in changes.given]
        model = self._refitted(self.rows.table(rows), choices, self.state.model_copy(update={"defaults": defaults}))
        return model if rows is not None else model._checked(changes)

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
        defaults = {"k": min(DEFAULT_K, self.n_rows), "weights": "uniform"}
        if self.state.guide:
            defaults = {"k": self.settings.k, "weights": "tapered"}
        voting = {name: getattr(choices, name) or defaults.get(name) for name in VOTE_SETTINGS}
        settings = self.settings.model_copy(update=voting)
        check(settings, self.schema, self.n_rows)
        kept = [name for name in self.state.defaults if getattr(settings, name) == getattr(self.settings, name)]
        update = {"settings": settings, "defaults": sorted({*kept, *defaults_of(choices)})}
        return Model(self.state.model_copy(update=update), self.rows)

    def _checked(self, choices: Choices) -> "Model":
        """A threshold is refused for a label that is no class. One whose class is deleted later just lapses."""
        if choices.threshold and self.rows.classes and not self._rules.threshold:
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
        update = {
            "columns": self.schema,
            "next_id": self.state.next_id,
            "scaling": fit_scaling(table.numbers, self.settings.scaler),
            "changed_rows": self.state.changed_rows - before.state.changed_rows,
        }
        return Model.restore(refitted.state.model_copy(update=update), table)

    def _refitted(self, table: Table, choices: Choices, before: State) -> "Model":
        kept = {
            "fits": before.fits + 1,
            "next_id": before.next_id,
            "warnings": _lasting(before.warnings),
            "defaults": sorted(set(before.defaults)),
        }
        return Model.restore(fit_state(table, choices).model_copy(update=kept), table)

    def add(self, table: Table) -> tuple["Model", Change]:
        """`table` was read by this model's schema. The change's `added.ids` are the rows' ids."""
        if not len(table):
            raise refusal("rows", "There is no row with a label to add.")
        table = self._with_label_kind(table)
        next_id = self.state.next_id
        replaced = self._rows_of(table.ids)
        if table.ids is None:
            table = with_ids(table, next_id)
            next_id += len(table)
        elif self.schema.id_kind is None and len(replaced) < len(table):
            raise refusal("row_ids", "This model generates its ids: leave row_ids out, or give ids of rows to replace.")
        if self.state.guide:
            table = replace(table, corrections=np.ones(len(table), bool))
        if self.rows.space.cosine:
            self.encoder.of_table(table)  # refuses a zero vector by its place in this request
        state = self.state.model_copy(update={"columns": table.schema, "next_id": next_id})
        return self._written(state, replaced, table), Change(added=table)

    def delete(self, ids: Sequence[str | int]) -> tuple["Model", Change]:
        """Ids may be given as text, as in a URL."""
        ids = list(dict.fromkeys(map(str, ids)))
        typed = pl.Series(ids, dtype=pl.String).cast(self.rows.parts[0].block.ids.dtype, strict=False)
        rows = self.rows.find(typed)
        if (rows < 0).any():
            raise NotFound(f"There is no row '{shorten(ids[int(rows.argmin())])}' in this model; no row was deleted.")
        rows = np.unique(rows)
        left = self.n_rows - len(rows)
        state = self.state
        if state.guide and "k" in state.defaults and 0 < left < state.settings.k:  # nobody asked for so many
            state = state.model_copy(update={"settings": state.settings.model_copy(update={"k": left})})
        if left < state.settings.k:
            detail = f"This would leave {left} rows and k is {self.settings.k}; lower k first, or delete the model."
            raise Invalid(detail, [Fault("id", "would leave fewer than k rows")])
        return self._written(state, rows, None), Change(removed=typed.unique(maintain_order=True))

    def replay(self, change: Change, state: State) -> "Model":
        """Catch up with writes made elsewhere, which add up to `change` and left `state`."""
        return self._with(state, self._rows_of(change.ids), change.added)

    def rebase(self, change: Change, state: State) -> "Model":
        """Keep this fit, and take on the row writes that were made elsewhere during it and left `state`."""
        own = self.state.model_copy(update={"fits": state.fits + 1, "next_id": state.next_id})
        model = Model(own, self.rows)._written(own, self._rows_of(change.ids), change.added)
        check_k(model.settings.k, model.n_rows)
        return model

    def _with(self, state: State, removed: np.ndarray, added: Table | None) -> "Model":
        state = state.model_copy(update={"next_id": max(state.next_id, self.state.next_id)})
        rows = replace(self.rows, schema=state.columns)
        if state.fits != self.state.fits:
            return Model.restore(state, rows.table_after(removed, added))
        rows = rows.removing(removed)
        return Model(state, rows if added is None else rows.adding(added))

    def spelled_as_classes(self, labels: pl.Series) -> pl.Series:
        """Among text labels, TRUE is the class True."""
        if labels.dtype != pl.String or not self.rows.classes:
            return labels
        own = [spelling for spelling in TRUTH_VALUES if spelling in self.rows.classes.codes]
        return in_own_spelling(labels, own).zip_with(~labels.is_in(own), labels) if own else labels

    def _with_label_kind(self, table: Table) -> Table:
        """Whole and fractional labels mix, except that a fraction is no class among whole numbers."""
        assert table.labels is not None
        schema = table.schema.model_copy(update={"label_kind": self.schema.label_kind})
        labels = self.spelled_as_classes(table.labels)
        if schema.label_kind == "number":
            labels = labels.cast(pl.Float64)
        elif schema.label_kind == "integer" and labels.dtype == pl.Float64:
            whole = labels.cast(pl.Int64, strict=False)
            if whole.eq_missing(labels).all():
                labels = whole
            elif self.rows.classes:
                raise refusal("labels", "This model's classes are whole numbers, and a label is not; correct it.")
            else:
                schema = schema.model_copy(update={"label_kind": "number"})
        return replace(table, schema=schema, labels=labels)

    def _rows_of(self, ids: pl.Series | None) -> np.ndarray:
        found = NO_ROWS if ids is None else self.rows.find(ids)
        return found[found >= 0]

    def _written(self, state: State, removed: np.ndarray, added: Table | None) -> "Model":
        scaling = state.scaling
        changed = len(removed)
        if added is not None:
            scaling = scaling.covering(added.numbers)
            changed = max(changed, len(added))
            self.rows.space.check_extent(scaling)
        state = state.model_copy(update={"scaling": scaling, "changed_rows": state.changed_rows + changed})
        notice = None
        if state.is_outdated and not state.guide:
            try:
                with work.temporarily():
                    return self._refitted(self.rows.table_after(removed, added), state.choices, state)
            except Invalid:  # no fault of this write, as when another row lands on the new center under cosine
                notice = NOT_REFITTED
            except OutOfSpace:
                notice = PUT_OFF
            except Unavailable:  # other requests hold the memory, so the next write tries again
                pass
        model = self._with(state, removed, added)._with_range_narrowed(self.rows, removed)
        return model.with_refit_put_off(notice) if notice else model

    def _with_range_narrowed(self, before: Rows, removed: np.ndarray) -> "Model":
        """Without the ends of the usual range that only removed rows held. The first rows hold most others."""
        if not len(removed):
            return self
        scaling = self.state.scaling
        lost = scaling.ends_among(before.values(removed))
        if not lost.any():
            return self
        rows = self.rows
        first_rows = rows.at(np.arange(min(rows.count, FIRST_CELLS // len(self.schema.features))))
        lost &= ~scaling.ends_among(rows.values(first_rows))
        for place in np.flatnonzero(lost.any(axis=0)).tolist():
            scaling = scaling.narrowed(place, rows.feature(place))
        return Model(self.state.model_copy(update={"scaling": scaling}), rows)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.rows, self.state.scaling)

    def neighbors(
        self,
        points: np.ndarray,
        k: int | None = None,
        *,
        where: Where | None = None,
        max_distance: float | None = None,
        weights: Weights | None = None,
    ) -> Neighbors:
        """With all that a vote under these `weights` needs."""
        k = k or self.settings.k
        check_k(k, self.n_rows)
        among = selections(self.rows, where) if where else None
        if (weights or self.settings.weights) == "tapered":
            return self.search(points, k + 1, among, max_distance).first(k)
        return self.search(points, k, among, max_distance)

    def search(
        self, points: np.ndarray, k: int, among: Sequence[Selection] | None = None, max_distance: float | None = None
    ) -> Neighbors:
        parts = self.rows.parts
        chosen: Sequence[Selection | None] = among or [part.selection for part in parts]
        within = None if max_distance is None else np.full(len(points), max_distance, np.float64)
        distances, rows = parts[0].block.index.query(points, k, among=chosen[0], within=within)
        for place in range(1, len(parts)):
            reach = distances[:, -1].copy() if within is None else np.minimum(distances[:, -1], within)
            later = parts[place].block.index.query(points, k, among=chosen[place], within=reach)
            distances, rows = merge(distances, rows, *later, parts[place].start)
        guide = self.rows.space.guide
        if guide and not self.rows.classes:
            return Neighbors(distances, rows, None, points[:, guide.scores.start].astype(np.float64))
        return Neighbors(distances, rows)

    def cost(self, n_queries: int, k: int, where: Where | None = None) -> float:
        """Roughly the microseconds that a search and a vote take, with what they must first prepare."""
        cost = 0.0
        for part in self.rows.parts:
            cost += part.block.index.cost(n_queries, k)
        if self.settings.class_weights and self.schema.weight_column and "_rules" not in vars(self):
            cost += MICROSECONDS_A_WEIGHT * self.n_rows
        if where:
            cost += selection_cost(self.rows, where)
        return cost

    @cached_property
    def worst_microseconds(self) -> float:
        """Of one query for which no row is ruled out, as when it is about equally far from all of them."""
        return sum(part.block.index.worst_microseconds for part in self.rows.parts)

    def vote(self, neighbors: Neighbors, weights: Weights | None = None) -> Prediction:
        return Prediction(self.rows, neighbors, weights or self.settings.weights, self._rules)

    def class_named(self, label: Any) -> int | None:
        """The code of the class with this label, however it is spelled."""
        codes = self.rows.classes.codes if self.rows.classes else {}
        text = category_text(label)
        return next((code for own, code in codes.items() if category_text(own) == text), None)

    @cached_property
    def _rules(self) -> Rules:
        threshold = self.settings.threshold
        code = threshold and self.class_named(threshold.label)
        return Rules(
            self._class_factors(), (code, threshold.probability) if threshold and isinstance(code, int) else None
        )

    def _class_factors(self) -> np.ndarray | None:
        if not (self.settings.class_weights and self.rows.classes):
            return None
        totals = self.rows.classes.counts
        if self.schema.weight_column:
            rows = self.rows.all()
            totals = np.bincount(self.rows.targets(rows), self.rows.weights(rows), len(totals))
        return 1 / np.where(totals > 0, totals, 1)


def _lasting(warnings: list[Notice]) -> list[Notice]:
    return [warning for warning in warnings if warning not in (NOT_REFITTED, PUT_OFF)]


def _past_ids(state: State, table: Table | None) -> State:
    """A file's own row numbers may have gaps, and start anywhere."""
    if table is None or table.ids is None or not state.columns.id_column or state.columns.id_kind:
        return state
    return state.model_copy(update={"next_id": max(state.next_id, int(table.ids.to_numpy().max()) + 1)})


def with_ids(table: Table, first: int = 0) -> Table:
    return table if table.ids is not None else replace(table, ids=pl.Series(np.arange(first, first + len(table))))
