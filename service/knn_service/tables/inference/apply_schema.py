"""Reading rows by the schema of a fitted model."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from knn_service.errors import MAX_FAULTS, Fault, Invalid, listing
from knn_service.matrices import narrowed
from knn_service.tables.inference import labels, matrix
from knn_service.tables.readers import read_untyped
from knn_service.tables.source import Source
from knn_service.tables.table import DTYPES, Feature, Kind, Schema, Table
from knn_service.tables.untyped import Column, UntypedTable, Wanted
from knn_service.tables.values import convert

Purpose = Literal["predict", "evaluate", "add"]


def apply_schema(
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
    label_column = label_column or schema.label_column
    id_column = id_column or schema.id_column
    untyped = read_untyped(source, _wanted(schema, purpose, model, label_column, id_column))
    _check_features(untyped, schema, model)
    if purpose == "predict":
        table = _features(untyped, schema, model)
        _check_not_blank(untyped, table)
        return table
    sent = labels.known_labels(labels.label_source(untyped, label_column), schema.label_kind, model)
    untyped, label_values = labels.drop_unlabeled(untyped, sent)
    table = replace(_features(untyped, schema, model), labels=label_values)
    if purpose == "evaluate":
        return table
    return replace(
        table,
        numbers=narrowed(table.numbers),
        metadata=tuple(_metadata(untyped, name, kind, model) for name, kind in schema.metadata.items()),
        ids=_ids(untyped, schema, id_column, model),
        weights=labels.weights_in(untyped, schema.weight_column),
    )


def _wanted(schema: Schema, purpose: Purpose, model: str, label_column: str | None, id_column: str | None) -> Wanted:
    features = tuple(feature.name for feature in schema.features)
    metadata = tuple(schema.metadata) if purpose == "add" else ()
    named = {"predict": (), "evaluate": (label_column,), "add": (label_column, id_column, schema.weight_column)}
    others = tuple(name for name in named[purpose] if name is not None) + metadata
    clash = set(others).intersection(features)
    if clash:
        raise Invalid(f"{listing(sorted(clash))} is a feature of {model}; name another column for labels and ids.")
    return Wanted(
        required=features,
        optional=others,
        verbatim=frozenset(others).union(feature.name for feature in schema.features if feature.type != "number"),
        unmeasured=frozenset(others),
        nested=frozenset(metadata),
        features=features,
        non_features=(*schema.ignored, *schema.metadata),
        model=model,
        decimal=schema.decimal,
        check_early=partial(_check_early, schema, model, (label_column, id_column)),
    )


def _check_early(schema: Schema, model: str, unmixed: tuple[str | None, ...], start: Column) -> None:
    """A file's dates are left alone, since a later one may show the order of day and month."""
    feature = next((each for each in schema.numeric if each.name == start.name), None)
    if start.origin.field != "rows" or start.name in unmixed:
        labels.check_unmixed(start)
    elif start.name == schema.weight_column and start.mixed_numbers is not None:
        labels.row_weights(start)
    elif feature and (feature.type == "number" or start.origin.syntax == "json"):
        _as_numeric(convert.present(start), feature, model)


def _check_features(untyped: UntypedTable, schema: Schema, model: str) -> None:
    sent = {*untyped.in_matrix, *untyped.columns}
    lacking = [feature.name for feature in schema.features if feature.name not in sent]
    if lacking:
        detail = f"The rows lack {listing(lacking)}, which {model} takes; their columns are {listing(untyped.names)}."
        raise Invalid(detail, [Fault("rows", f"lacks {listing(lacking)}")])


def _features(untyped: UntypedTable, schema: Schema, model: str) -> Table:
    columns = {name: convert.present(column) for name, column in untyped.columns.items()}
    converted = {}
    for feature in schema.numeric:
        if feature.name in columns:
            converted[feature.name] = _as_numeric(columns[feature.name], feature, model)
    numbers = matrix.assemble(untyped, [feature.name for feature in schema.numeric], converted)
    categories = tuple(convert.as_categories(columns[feature.name], feature.kind) for feature in schema.categorical)
    return Table(schema, np.require(numbers, requirements=["C", "A", "W"]), categories, warnings=untyped.warnings)


def _as_numeric(column: Column, feature: Feature, model: str) -> pl.Series:
    gap = "send null" if column.origin.syntax == "json" else "leave the cell empty"
    if feature.type == "number":
        return convert.as_numbers(column, f"where {model} takes a number", f"Send a number, or {gap} if it is missing")
    day_first = convert.proven_day_order(column)
    if day_first is None:
        day_first = feature.day_first
    advice = f"Send a date such as 2024-01-31, or {gap} if it is missing"
    return convert.as_dates(column, day_first, f"where {model} takes a date", advice)


def _check_not_blank(untyped: UntypedTable, table: Table) -> None:
    if not all(column.has_nulls() for column in table.categories):
        return
    rows = np.flatnonzero(np.isnan(table.numbers[:, :1]).all(axis=1))
    if len(rows):
        rows = rows[np.isnan(table.numbers[rows]).all(axis=1)]
        for column in table.categories:
            rows = rows[column.is_null().to_numpy()[rows]]
    if len(rows):
        detail = f"{untyped.origin.place(rows[0])} has no value at all; give it at least one, or remove it."
        faults = [untyped.origin.fault(row, None, "expected at least one value") for row in rows[:MAX_FAULTS]]
        raise Invalid(detail, faults)


def _metadata(untyped: UntypedTable, name: str, kind: Kind, model: str) -> pl.Series:
    if name not in untyped.columns:
        return pl.Series(dtype=DTYPES[kind]).extend_constant(None, len(untyped))
    column = convert.present(untyped.columns[name])
    values = convert.as_metadata(column, kind)
    problem = f"where {model} stores {labels.KIND_WORDS[kind]}"
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, "Send a value of that kind")
    return values


def _ids(untyped: UntypedTable, schema: Schema, id_column: str | None, model: str) -> pl.Series | None:
    column = untyped.ids
    if column is None and id_column:
        column = untyped.columns.get(id_column)
    if column:
        return labels.known_ids(column, schema.id_kind or "integer", model)
    if schema.id_kind is None and id_column is None:
        return None
    how = f"a column '{id_column}'" if id_column else "id_column"
    detail = f"The rows of {model} need ids; give row_ids or {how}."
    raise Invalid(detail, [Fault("row_ids", "expected an id for each row")])
