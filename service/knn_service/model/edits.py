"""Rows that take the place of stored ones: what they keep of those, and what is new."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from knn_service.errors import Fault, Invalid, listing, refusal, shorten
from knn_service.matrices import narrowed
from knn_service.model.model import Model
from knn_service.model.rows import Rows
from knn_service.model.state import State
from knn_service.model.where import Edit
from knn_service.tables import JsonRows, Schema, Table, apply_schema, item_names, list_name


def with_label_kind(model: Model, table: Table) -> Table:
    """Whole and fractional labels mix, except that a fraction is no class among whole numbers."""
    assert table.labels is not None
    schema = table.schema.model_copy(update={"label_kind": model.schema.label_kind})
    labels = model.spelled_as_classes(table.labels)
    if schema.label_kind == "number":
        labels = labels.cast(pl.Float64)
    elif schema.label_kind == "integer" and labels.dtype == pl.Float64:
        whole = labels.cast(pl.Int64, strict=False)
        if whole.eq_missing(labels).all():
            labels = whole
        elif model.rows.classes:
            raise refusal("labels", "This model's classes are whole numbers, and a label is not; correct it.")
        else:
            schema = schema.model_copy(update={"label_kind": "number"})
    return replace(table, schema=schema, labels=labels)


def with_earlier_metadata(rows: Rows, table: Table, earlier: np.ndarray) -> Table:
    """Where the request left it out. `earlier` has the row number that each row replaces, or -1."""
    metadata = list(table.metadata)
    stored = rows.metadata(earlier.clip(0)) if table.left_out else ()
    for place, name in enumerate(table.schema.metadata):
        if name in table.left_out:
            metadata[place] = stored[place].zip_with(pl.Series(table.left_out[name] & (earlier >= 0)), metadata[place])
    return replace(table, metadata=tuple(metadata))


def edited(model: Model, chosen: np.ndarray, edit: Edit) -> Table:
    """The chosen rows with the edit's values. Under the learned metric, a new label for an id is a correction."""
    schema = model.schema
    label, values = _by_column(schema, edit)
    new = _read(model, label, values)
    table = replace(model.rows, schema=new.schema).table(chosen)
    new = new.take(np.zeros(len(chosen), np.int64))
    is_new = np.array([feature.name in values for feature in schema.numeric], bool)
    categorical = [feature.name for feature in schema.categorical]
    is_correction = model.state.guide is not None and label is not None and edit.ids is not None
    return replace(
        table,
        numbers=narrowed(np.where(is_new, new.numbers, table.numbers)) if is_new.any() else table.numbers,
        categories=tuple(_either(categorical, values, new.categories, table.categories)),
        metadata=tuple(_either(list(schema.metadata), values, new.metadata, table.metadata)),
        labels=table.labels if label is None else new.labels,
        weights=new.weights if schema.weight_column in values else table.weights,
        corrections=np.ones(len(chosen), bool) if is_correction else table.corrections,
    )


def _either(names: list[str], values: dict[str, Any], new: Any, earlier: Any) -> list[pl.Series]:
    return [one if name in values else other for name, one, other in zip(names, new, earlier, strict=True)]


def _by_column(schema: Schema, edit: Edit) -> tuple[Any, dict[str, Any]]:
    """The label, and the other values with a vector's items under their own names."""
    label: Any = edit.label
    values = {}
    for name, value in (edit.values or {}).items():
        if name in schema.by_name or name in schema.metadata or name == schema.weight_column:
            values[name] = value
        elif name == (schema.label_column or "label") and label is None and value is not None:
            label = value
        elif name in (schema.label_column or "label", schema.id_column or "id"):
            raise refusal("values", f"A row keeps its id and has one label; take '{shorten(name)}' out of values.")
        else:
            values |= _items(schema, name, value)
    return label, values


def _items(schema: Schema, name: str, value: Any) -> dict[str, Any]:
    count = sum(list_name(each) == name for each in schema.names)
    if not count:
        known = listing([*schema.metadata, *schema.names], 30)
        raise refusal("values", f"There is no column '{shorten(name)}'; the model has {known}.")
    names = item_names(name, count)
    if not isinstance(value, list) or len(value) != count or not schema.by_name.keys() >= set(names):
        raise refusal("values", f"'{shorten(name)}' is a list of {count} features; give them all, or each by its name.")
    return dict(zip(names, value, strict=True))


def _read(model: Model, label: Any, values: dict[str, Any]) -> Table:
    """One row with the new values, read as an added row is. What does not change has a stand-in."""
    schema = model.schema
    anyone = model.rows.one_of_each_block[:1]
    row = dict.fromkeys(schema.names) | ({schema.weight_column: 1} if schema.weight_column else {}) | values
    labels = model.rows.labels(anyone).to_list() if label is None else [label]
    try:
        table = apply_schema(JsonRows([row], labels, model.rows.ids(anyone).tolist()), schema, "add")
        return with_label_kind(model, table)
    except Invalid as error:
        fields = {"labels": "label", "rows": "values"}
        faults = [Fault(fields.get(each.field or ""), each.msg, keys=each.keys) for each in error.faults]
        raise Invalid(error.detail.replace("Row 0 has", "The edit has", 1), faults) from None


def with_threshold_following(model: Model, chosen: np.ndarray, table: Table) -> State:
    """A class that is renamed keeps its threshold."""
    state = model.state
    classes = model.rows.classes
    threshold = state.settings.threshold
    if not (threshold and classes and table.labels is not None and table.labels.n_unique() == 1):
        return state
    code = model.class_named(threshold.label)
    label = table.labels[0]
    if code is None or label in classes.codes or (model.rows.targets(chosen) == code).sum() < classes.counts[code]:
        return state

    def renamed(settings: Any) -> Any:
        if not settings.threshold or settings.threshold.label != threshold.label:
            return settings
        return settings.model_copy(update={"threshold": settings.threshold.model_copy(update={"label": label})})

    settings = renamed(state.settings)
    if settings.tuned:
        folds = [fold.model_copy(update={"settings": renamed(fold.settings)}) for fold in settings.tuned.folds]
        settings = settings.model_copy(update={"tuned": settings.tuned.model_copy(update={"folds": folds})})
    return state.model_copy(update={"settings": settings})
