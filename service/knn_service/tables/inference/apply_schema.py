"""Reading rows by the schema of a fitted model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from knn_service.errors import Fault, Invalid, listing, refusal, shorten
from knn_service.matrices import narrowed
from knn_service.tables.features import type_of
from knn_service.tables.inference import labels, matrix, queries
from knn_service.tables.names import is_index_name
from knn_service.tables.readers import read_untyped
from knn_service.tables.source import Source
from knn_service.tables.table import DTYPES, Kind, Markers, Schema, Table
from knn_service.tables.untyped import Column, UntypedTable, Wanted
from knn_service.tables.values import convert, missing
from knn_service.tables.values.markers import ANYWHERE

Purpose = Literal["predict", "evaluate", "add"]


def apply_schema(
    source: Source,
    schema: Schema,
    purpose: Purpose,
    *,
    model_id: str = "",
    label_column: str | None = None,
    id_column: str | None = None,
    keep: Sequence[str] = (),
    skip_bad_rows: bool = False,
) -> Table:
    """Features, and the columns to `keep`; to evaluate, labels too; and to add, also metadata, weights and ids."""
    model = f"model '{model_id}'" if model_id else "the model"
    label_column = label_column or schema.label_column
    if schema.id_kind:
        id_column = id_column or schema.id_column
    wanted = _wanted(schema, purpose, model, label_column, id_column)
    if purpose == "predict":
        wanted = queries.wanted_of_queries(wanted, keep, skip_bad_rows=skip_bad_rows)
    untyped = read_untyped(source, wanted)
    _check_features(untyped, schema, model)
    if purpose == "predict":
        return queries.lined_up(_features(untyped, schema, model), untyped, keep)
    sent = labels.known_labels(labels.label_source(untyped, label_column), schema, model)
    untyped, label_values = labels.drop_unlabeled(untyped, sent)
    table = replace(_features(untyped, schema, model), labels=label_values)
    if purpose == "evaluate":
        return replace(table, sent_rows=untyped.origin.rows)
    everywhere = np.ones(len(table), bool)
    return replace(
        table,
        schema=_with_literal_markers(schema, table),
        numbers=narrowed(table.numbers),
        metadata=tuple(_metadata(untyped, name, schema, model) for name in schema.metadata),
        ids=_ids(untyped, schema, id_column, model),
        weights=labels.weights_in(untyped, schema.weight_column),
        left_out=untyped.left_out | {name: everywhere for name in schema.metadata if name not in untyped.columns},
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
        conventions=schema.conventions,
    )


def _check_early(schema: Schema, model: str, unmixed: tuple[str | None, ...], start: Column) -> None:
    """Ambiguous dates are left alone, since a later one may show the order of day and month."""
    feature = next((each for each in schema.numeric if each.name == start.name), None)
    if start.origin.field != "rows" or start.name in unmixed:
        labels.check_unmixed(start)
    elif start.name == schema.weight_column and start.mixed_numbers is not None:
        labels.row_weights(start)
    elif feature and (feature.type != "datetime" or _has_no_date(start)):
        type_of(feature).read(start, schema, model)


def _has_no_date(start: Column) -> bool:
    column = missing.among_numbers(start)
    readable = convert.loose_dates(column, day_first=True).fill_null(convert.loose_dates(column, day_first=False))
    return readable.count() < column.cells.count()


def _check_features(untyped: UntypedTable, schema: Schema, model: str) -> None:
    sent = {*untyped.in_matrix, *untyped.columns}
    lacking = [feature.name for feature in schema.features if feature.name not in sent]
    if lacking:
        detail = f"The rows lack {listing(lacking)}, which {model} takes; their columns are {listing(untyped.names)}."
        raise Invalid(detail, [Fault("rows", f"lacks {listing(lacking)}")])


def _features(untyped: UntypedTable, schema: Schema, model: str) -> Table:
    """The numbers that a reader has put in its matrix need no reading."""
    held = {
        feature.name: type_of(feature).read(untyped.columns[feature.name], schema, model)
        for feature in schema.as_held
        if feature.name in untyped.columns
    }
    texts = tuple(held.pop(feature.name) for feature in schema.textual)
    numbers = matrix.assemble(untyped, [feature.name for feature in schema.numeric], held)
    return Table(schema, np.require(numbers, requirements=["C", "A", "W"]), texts, warnings=untyped.warnings)


def _with_literal_markers(schema: Schema, table: Table) -> Schema:
    """A marker that arrives as a category, as NA can in JSON, is one in a text file too from then on."""
    changed = {}
    for feature, values in zip(schema.textual, table.texts, strict=True):
        known = schema.markers.get(feature.name, Markers())
        new = set(values.filter(values.is_in(ANYWHERE))).difference(known.literal)
        if new and schema.rules > 1:
            changed[feature.name] = Markers(blank=known.blank, literal=(*known.literal, *sorted(new)))
    return schema.model_copy(update={"markers": schema.markers | changed}) if changed else schema


def _metadata(untyped: UntypedTable, name: str, schema: Schema, model: str) -> pl.Series:
    kind: Kind = schema.metadata[name]
    if name not in untyped.columns or not untyped.columns[name].cells.count():
        return pl.Series(dtype=DTYPES[kind]).extend_constant(None, len(untyped))
    if kind == "text":
        column = missing.present(untyped.columns[name], schema.markers.get(name))
    else:
        column = convert.unpadded(missing.among_numbers(untyped.columns[name]))
    values = convert.as_metadata(column, kind)
    problem = f"where {model} stores {labels.KIND_WORDS[kind]}"
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, "Send a value of that kind")
    return values


def _ids(untyped: UntypedTable, schema: Schema, id_column: str | None, model: str) -> pl.Series | None:
    column = untyped.ids
    if column is None and id_column:
        column = untyped.columns.get(id_column)
    if column:
        if schema.id_kind == "text" and is_index_name(column.name) and labels.row_numbers(column) is not None:
            detail = f"The ids of {model} are names, and '{shorten(column.name)}' only numbers these rows; name them."
            raise refusal("row_ids", detail)
        return labels.known_ids(column, schema.id_kind or "integer", model)
    if schema.id_kind is None and id_column is None:
        return None
    how = f"a column '{id_column}'" if id_column else "id_column"
    detail = f"The rows of {model} need ids; give row_ids or {how}."
    raise Invalid(detail, [Fault("row_ids", "expected an id for each row")])
