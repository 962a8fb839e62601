"""Rows for a fitted model, which are read by its stored types."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from service.errors import Fault, Invalid, listing
from service.matrices import narrowed
from service.tables import cells, labels, matrix
from service.tables.formats import read_raw
from service.tables.raw import Column, Raw, Wanted
from service.tables.source import Source
from service.tables.table import DTYPES, Feature, Kind, Schema, Table

Purpose = Literal["predict", "evaluate", "add"]


def read_known(
    source: Source,
    schema: Schema,
    purpose: Purpose,
    *,
    model_id: str = "",
    label_column: str | None = None,
    id_column: str | None = None,
) -> Table:
    """Features; to evaluate, labels too; and to add, also metadata, weights and ids."""
    model = f"model '{model_id}'" if model_id else "the model"
    label_column, id_column = label_column or schema.label_column, id_column or schema.id_column
    raw = read_raw(source, _wanted(schema, purpose, model, label_column, id_column))
    _check_features(raw, schema, model)
    if purpose == "predict":
        table = _features(raw, schema, model)
        _check_not_blank(raw, table)
        return table
    sent = labels.known_labels(labels.label_source(raw, label_column), schema.label_kind, model)
    raw, label_values = labels.drop_unlabeled(raw, sent)
    table = replace(_features(raw, schema, model), labels=label_values)
    if purpose == "evaluate":
        return table
    return replace(
        table,
        numbers=narrowed(table.numbers),
        metadata=tuple(_metadata(raw, name, kind, model) for name, kind in schema.metadata.items()),
        ids=_ids(raw, schema, id_column, model),
        weights=labels.row_weights(raw.column(schema.weight_column, "weight_column")) if schema.weight_column else None,
    )


def _wanted(schema: Schema, purpose: Purpose, model: str, label_column: str | None, id_column: str | None) -> Wanted:
    features = tuple(feature.name for feature in schema.features)
    metadata = tuple(schema.metadata) if purpose == "add" else ()
    named = {"predict": (), "evaluate": (label_column,), "add": (label_column, id_column, schema.weight_column)}
    others = tuple(name for name in named[purpose] if name is not None) + metadata
    if clash := set(others).intersection(features):
        raise Invalid(f"{listing(sorted(clash))} is a feature of {model}; name another column for labels and ids.")
    return Wanted(
        required=features,
        optional=others,
        verbatim=frozenset(others).union(feature.name for feature in schema.features if feature.type != "number"),
        unmeasured=frozenset(others),
        nested=frozenset(metadata),
        features=features,
        left_out=(*schema.ignored, *schema.metadata),
        model=model,
        decimal=schema.decimal,
        vet=partial(_vet, schema, model, (label_column, id_column)),
    )


def _vet(schema: Schema, model: str, unmixed: tuple[str | None, ...], start: Column) -> None:
    """A file's dates are left alone, since a later one may show the order of day and month."""
    feature = next((each for each in schema.numeric if each.name == start.name), None)
    if start.origin.field != "rows" or start.name in unmixed:
        labels.check_unmixed(start)
    elif start.name == schema.weight_column and start.mixed_numbers is not None:
        labels.row_weights(start)
    elif feature and (feature.type == "number" or start.origin.syntax == "json"):
        _measured(cells.present(start), feature, model)


def _check_features(raw: Raw, schema: Schema, model: str) -> None:
    sent = {*raw.in_matrix, *raw.columns}
    if lacking := [feature.name for feature in schema.features if feature.name not in sent]:
        detail = f"The rows lack {listing(lacking)}, which {model} takes; their columns are {listing(raw.names)}."
        raise Invalid(detail, [Fault(("body", "rows"), f"lacks {listing(lacking)}")])


def _features(raw: Raw, schema: Schema, model: str) -> Table:
    columns = {name: cells.present(column) for name, column in raw.columns.items()}
    converted = {f.name: _measured(columns[f.name], f, model) for f in schema.numeric if f.name in columns}
    numbers = matrix.assemble(raw, [feature.name for feature in schema.numeric], converted)
    categories = tuple(cells.as_categories(columns[f.name], f.kind) for f in schema.categorical)
    return Table(schema, np.require(numbers, requirements=["C", "A", "W"]), categories, warnings=raw.warnings)


def _measured(column: Column, feature: Feature, model: str) -> pl.Series:
    gap = "send null" if column.origin.syntax == "json" else "leave the cell empty"
    if feature.type == "number":
        return cells.as_numbers(column, f"where {model} takes a number", f"Send a number, or {gap} if it is missing")
    day_first = cells.proven_day_order(column)
    advice = f"Send a date such as 2024-01-31, or {gap} if it is missing"
    return cells.as_dates(
        column, feature.day_first if day_first is None else day_first, f"where {model} takes a date", advice
    )


def _check_not_blank(raw: Raw, table: Table) -> None:
    if not all(column.has_nulls() for column in table.categories):
        return
    rows = np.flatnonzero(np.isnan(table.numbers[:, :1]).all(axis=1))
    if len(rows):
        rows = rows[np.isnan(table.numbers[rows]).all(axis=1)]
        for column in table.categories:
            rows = rows[column.is_null().to_numpy()[rows]]
    if len(rows):
        faults = [raw.origin.fault(row, None, "expected at least one value") for row in rows[:20]]
        raise Invalid(f"{raw.origin.place(rows[0])} has no value at all; give it at least one, or remove it.", faults)


def _metadata(raw: Raw, name: str, kind: Kind, model: str) -> pl.Series:
    if name not in raw.columns:
        return pl.Series(dtype=DTYPES[kind]).extend_constant(None, len(raw))
    column = cells.present(raw.columns[name])
    values = cells.as_metadata(column, kind)
    problem = f"where {model} stores {labels.KIND_WORDS[kind]}"
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, "Send a value of that kind")
    return values


def _ids(raw: Raw, schema: Schema, id_column: str | None, model: str) -> pl.Series | None:
    if column := raw.ids or (raw.columns.get(id_column) if id_column else None):
        return labels.known_ids(column, schema.id_kind or "integer", model)
    if schema.id_kind is None and id_column is None:
        return None
    how = f"a column '{id_column}'" if id_column else "id_column"
    detail = f"The rows of {model} need ids; give row_ids or {how}."
    raise Invalid(detail, [Fault(("body", "row_ids"), "expected an id for each row")])
