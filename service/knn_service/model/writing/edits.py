"""Rows that take the place of stored ones: what they keep of those, and what is new."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from knn_service.errors import Fault, Invalid, refusal, shorten
from knn_service.matrices import narrowed
from knn_service.model.filtering.columns import column_named, is_label
from knn_service.model.filtering.where import Edit
from knn_service.model.model import Model
from knn_service.model.rows import Rows
from knn_service.model.state import State
from knn_service.tables import JsonRows, Schema, Table, apply_schema, list_name, with_vectors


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
    label, values = _by_column(model.rows, edit)
    new = _read(model, label, values)
    new = with_vectors(new) if any(feature.name in values for feature in schema.prose) else new
    table = replace(model.rows, schema=new.schema).table(chosen)
    new = new.take(np.zeros(len(chosen), np.int64))
    is_new = np.array([feature.name in values for feature in schema.numeric], bool)
    textual = [feature.name for feature in schema.textual]
    is_correction = model.state.guide is not None and label is not None and edit.ids is not None
    return replace(
        table,
        numbers=narrowed(np.where(is_new, new.numbers, table.numbers)) if is_new.any() else table.numbers,
        texts=tuple(_either(textual, values, new.texts, table.texts)),
        metadata=tuple(_either(list(schema.metadata), values, new.metadata, table.metadata)),
        vectors=table.vectors if new.vectors is None else _vectors(schema, values, new.vectors, table.vectors),
        labels=table.labels if label is None else new.labels,
        weights=new.weights if schema.weight_column in values else table.weights,
        corrections=np.ones(len(chosen), bool) if is_correction else table.corrections,
    )


def _vectors(schema: Schema, values: dict[str, Any], new: np.ndarray, earlier: Any) -> np.ndarray:
    return np.where(np.repeat([feature.name in values for feature in schema.prose], schema.text_width), new, earlier)


def _either(names: list[str], values: dict[str, Any], new: Any, earlier: Any) -> list[pl.Series]:
    return [one if name in values else other for name, one, other in zip(names, new, earlier, strict=True)]


def _by_column(rows: Rows, edit: Edit) -> tuple[Any, dict[str, Any]]:
    """The label, and the other values with a vector's items under their own names."""
    schema = rows.schema
    label: Any = edit.label
    values = {}
    for name, value in (edit.values or {}).items():
        if name in schema.by_name or name in schema.metadata or name == schema.weight_column:
            values[name] = value
        elif f"{name}[0]" in schema.by_name:
            values |= _items(schema, name, value)
        elif is_label(schema, name) and label is None and value is not None:
            label = value
        else:
            column_named(rows, name, "values")
            raise refusal("values", f"A row keeps its id and has one label; take '{shorten(name)}' out of values.")
    return label, values


def _items(schema: Schema, name: str, value: Any) -> dict[str, Any]:
    names = [each for each in schema.names if list_name(each) == name]
    if not isinstance(value, list) or len(value) != len(names):
        raise refusal(
            "values", f"'{shorten(name)}' is a list of {len(names)} features; give them all, or each by name."
        )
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
        if error.faults == [Fault("labels", "all missing")]:
            raise refusal("label", f"'{shorten(label)}' stands for a missing value here; give a label.") from None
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
