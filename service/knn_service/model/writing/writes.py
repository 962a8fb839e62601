"""Writes to a model's rows. Each gives a new model, and the change that storage and other replicas need."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, OutOfSpace, Unavailable, refusal
from knn_service.matrices import NO_ROWS
from knn_service.model.filtering.filters import choose
from knn_service.model.filtering.where import Edit, RowChoice
from knn_service.model.model import NOT_REFITTED, PUT_OFF, Model, counted_past
from knn_service.model.settings import check_k
from knn_service.model.state import State
from knn_service.model.writing.edits import edited, with_earlier_metadata, with_label_kind, with_threshold_following
from knn_service.model.writing.traces import without_traces
from knn_service.tables import Notice, Table, with_vectors


@dataclass(frozen=True)
class Change:
    """Rows that go, by their arrivals, and then rows that come. An edited row is among both."""

    added: Table | None = None
    removed: np.ndarray = field(default_factory=lambda: NO_ROWS)

    @property
    def is_empty(self) -> bool:
        return self.added is None and not len(self.removed)


class Written(NamedTuple):
    """The outcome of a write. If no row was chosen, the change is empty and the model is the same."""

    model: Model
    change: Change
    warnings: list[Notice]


def add_rows(model: Model, table: Table) -> Written:
    """`table` was read by the model's schema. A row replaces the one of the same id, and arrives anew."""
    if not len(table):
        raise refusal("rows", "There is no row with a label to add.")
    state = model.state
    arrivals = state.next_arrival + np.arange(len(table))
    table = replace(with_label_kind(model, table), arrivals=arrivals)
    counters = state.counters | {"next_arrival": state.next_arrival + len(table)}
    earlier = np.full(len(table), -1) if table.ids is None else model.rows.find(table.ids)
    replaced = earlier[earlier >= 0]
    if table.ids is None:
        table = replace(table, ids=pl.Series(state.next_id + np.arange(len(table))))
        counters["next_id"] += len(table)
    elif model.schema.id_kind is None and len(replaced) < len(table):
        raise refusal("row_ids", "This model generates its ids: leave row_ids out, or give ids of rows to replace.")
    if len(replaced):
        moves = (arrivals - model.rows.arrivals(earlier)) * (earlier >= 0)
        table = replace(with_earlier_metadata(model.rows, table, earlier), moves=moves)
    if state.guide:
        table = replace(table, corrections=np.ones(len(table), bool))
    table = with_vectors(table)
    if model.rows.space.cosine:
        model.encoder.of_table(table)  # refuses a zero vector by its place in this request
    return _write(model, state.model_copy(update=counters), replaced, table, table.warnings)


def edit_rows(model: Model, edit: Edit) -> Written:
    """The rows keep their arrivals, and so their places."""
    chosen, warnings = choose(model.rows, edit.ids, edit.where)
    table = edited(model, model.rows.in_order(chosen), edit)
    if not len(chosen):
        return Written(model, Change(), warnings)
    return _write(model, with_threshold_following(model, chosen, table), chosen, table, warnings)


def delete_rows(model: Model, choice: RowChoice) -> Written:
    chosen, warnings = choose(model.rows, choice.ids, choice.where)
    if not len(chosen):
        return Written(model, Change(), warnings)
    left = model.n_rows - len(chosen)
    state = model.state
    if state.chooses_k and "k" in state.defaults and 0 < left < state.settings.k:  # nobody asked for so many
        state = state.model_copy(update={"settings": state.settings.model_copy(update={"k": left})})
    if left < state.settings.k:
        detail = f"This would leave {left} rows and k is {state.settings.k}; lower k first, or delete the model."
        raise Invalid(detail, [Fault("where" if choice.where else "ids", "would leave fewer than k rows")])
    return _write(model, state, chosen, None, warnings)


def replay(model: Model, change: Change, state: State) -> Model:
    """Catch up with writes made elsewhere, which add up to `change` and left `state`."""
    counters = {name: max(count, state.counters[name]) for name, count in model.state.counters.items()}
    return _with(model, state.model_copy(update=counters), _superseded(model, change), change.added)


def assemble(state: State, changes: Iterable[Change]) -> Model:
    """A stored model, from rows that come in batches. Only one batch at a time is held beside the model."""
    model = None
    claimed = 0
    for change in changes:
        if change.added is not None:
            state = counted_past(state, change.added)
        with work.temporarily():
            if model:
                model = replay(model, change, state)
            elif change.added is not None:
                model = Model.of(state, change.added)
        size = model.nbytes if model else 0
        work.reserve(size - claimed)
        claimed = size
    assert model
    return model


def rebase(model: Model, change: Change, state: State) -> Model:
    """Keep the model's fit, and take on the row writes that were made elsewhere during it and left `state`."""
    own = model.state.model_copy(update=state.counters | {"fits": state.fits + 1})
    rebased = _changed(Model(own, model.rows), own, _superseded(model, change), change.added)
    check_k(rebased.settings.k, rebased.n_rows)
    return rebased


def _superseded(model: Model, change: Change) -> np.ndarray:
    """The model may have some of the added rows already, if the change spans its version."""
    arrivals = NO_ROWS if change.added is None else change.added.arrivals
    assert arrivals is not None
    return model.rows.arrived_as(np.union1d(change.removed, arrivals))


def _write(model: Model, state: State, removed: np.ndarray, added: Table | None, warnings: list[Notice]) -> Written:
    if added is not None:
        state = state.model_copy(update={"columns": added.schema})
    change = Change(added, np.sort(model.rows.arrivals(removed)))
    return Written(_changed(model, state, removed, added), change, warnings)


def _changed(model: Model, state: State, removed: np.ndarray, added: Table | None) -> Model:
    """Refitted, if these rows make that due. The learned metric is left to follow in the background."""
    scaling = state.scaling
    count = len(removed)
    if added is not None:
        scaling = scaling.covering(added.numbers)
        count = max(count, len(added))
        model.rows.space.check_extent(scaling)
    state = state.model_copy(update={"scaling": scaling, "changed_rows": state.changed_rows + count})
    notice = None
    if not _refits_at_once(state):
        changed = _tidied(_with(model, state, removed, added), model, removed)
        if not _refits_at_once(changed.state):
            return changed
        state = changed.state
    try:
        with work.temporarily():
            refitted = model.refitted(model.rows.table_after(removed, added), state.choices, state)
        return _tidied(refitted, model, removed)
    except Invalid:  # no fault of this write, as when another row lands on the new center under cosine
        notice = NOT_REFITTED
    except OutOfSpace:
        notice = PUT_OFF
    except Unavailable:  # other requests hold the memory, so the next write tries again
        pass
    changed = _tidied(_with(model, state, removed, added), model, removed)
    return changed.with_refit_put_off(notice) if notice else changed


def _refits_at_once(state: State) -> bool:
    return state.is_outdated and not state.guide


def _tidied(model: Model, before: Model, removed: np.ndarray) -> Model:
    return Model(without_traces(model.state, model.rows, before.rows, removed), model.rows)


def _with(model: Model, state: State, removed: np.ndarray, added: Table | None) -> Model:
    rows = replace(model.rows, schema=state.columns)
    if state.fits != model.state.fits:
        return Model.restore(state, rows.table_after(removed, added))
    rows = rows.removing(removed)
    return Model(state, rows if added is None else rows.adding(added))
