"""The rows of a new model, whose columns' types are inferred."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, listing, shorten
from knn_service.matrices import narrowed
from knn_service.tables.inference import doubtful, labels, matrix
from knn_service.tables.inference.column_types import infer
from knn_service.tables.inference.typed import Typed, no_value
from knn_service.tables.names import is_index_name, list_name, too_wide
from knn_service.tables.notices import about_column
from knn_service.tables.readers import read_untyped
from knn_service.tables.source import Roles, Source
from knn_service.tables.table import MAX_FEATURES, MAX_TEXTS, Feature, Notice, Schema, Table
from knn_service.tables.untyped import Column, UntypedTable, Wanted, no_such_column
from knn_service.tables.values import convert, missing

MAX_ROW_NUMBER = 2**40


@dataclass(frozen=True)
class Ids:
    """The row ids that `find_ids` found for fitting or the survey, and their column. Both may be absent."""

    values: pl.Series | None = None
    column: str | None = None
    are_row_numbers: bool = False  # of an unnamed index, which start again in the next file


def infer_table(source: Source, roles: Roles) -> Table:
    fields = _fields_by_column(roles)
    untyped = read_untyped(source, _wanted(roles, fields))
    _check_roles(untyped, roles, fields)
    label_column = labels.label_source(untyped, roles.label_column)
    sent_labels, label_markers = labels.new_labels(label_column, are_classes=roles.labels_are_classes)
    untyped, label_values = labels.drop_unlabeled(untyped, sent_labels)
    ids = find_ids(untyped, roles)
    weights = labels.weights_in(untyped, roles.weight_column)
    excluded = {roles.label_column, roles.weight_column, ids.column}
    typed = type_columns(untyped, roles, excluded)
    prose = [name for name, each in typed.items() if each.is_prose]
    if 0 < len(prose) <= MAX_TEXTS and not any(each.feature and not each.is_prose for each in typed.values()):
        typed = type_columns(untyped, replace(roles, text=prose), excluded)
    if not any(each.feature for each in typed.values()):  # a counter that is all there is must be meant
        typed = type_columns(untyped, replace(roles, numeric=untyped.in_matrix), excluded)
    schema = _schema(untyped, roles, typed, label_values, ids).model_copy(update={"label_markers": label_markers})
    values = {name: each.values for name, each in typed.items() if each.values is not None}
    numeric = [feature.name for feature in schema.numeric]
    converted = {name: values[name] for name in numeric if name in values}
    column_warnings = [warning for each in typed.values() for warning in each.warnings]
    numbers = narrowed(matrix.assemble(untyped, numeric, converted))
    column_warnings += doubtful.sentinel_warnings(numbers, numeric)
    if label_values.dtype.is_numeric():
        column_warnings += doubtful.sentinel_warnings(label_values.to_numpy()[:, None], [label_column.name])
    return Table(
        schema,
        numbers,
        tuple(values[feature.name] for feature in schema.textual),
        tuple(values[name] for name in schema.metadata),
        label_values,
        ids.values,
        weights,
        untyped.warnings + _id_warnings(ids, roles) + column_warnings,
    )


def find_ids(untyped: UntypedTable, roles: Roles) -> Ids:
    if untyped.ids:
        return Ids(labels.new_ids(untyped.ids))
    if roles.id_column is not None:
        return Ids(labels.new_ids(untyped.column(roles.id_column, "id_column")), roles.id_column)
    taken = _fields_by_column(roles)
    names = [name for name in untyped.names if name.lower() == "id"] + list(filter(is_index_name, untyped.names))
    for name in names:
        if name in untyped.columns and name not in taken:
            column = untyped.columns[name]
            values = labels.possible_ids(missing.present(column, missing.markers_of(column)))
            if values is None:
                continue
            numbers = labels.row_numbers(column) if is_index_name(name) else None
            if numbers is not None and numbers.n_unique() == len(numbers) and (numbers < MAX_ROW_NUMBER).all():
                return Ids(numbers, name, are_row_numbers=True)
            return Ids(values, name)
    return Ids()


def type_columns(untyped: UntypedTable, roles: Roles, excluded: set[str | None]) -> dict[str, Typed]:
    """Every column but the `excluded`, in order. A feature that is in `untyped.matrix` leaves its values there."""
    typed = _matrix_columns(untyped, roles)
    for name in roles.ignore:
        warning = about_column(name, "is listed under ignore and was left out")
        typed[name] = Typed(warnings=[warning])
    for name in untyped.names:
        if name in untyped.columns and name not in excluded:
            work.checkpoint()
            typed[name] = infer(untyped.columns[name], roles, untyped)
    return {name: typed[name] for name in untyped.names if name in typed}


def _matrix_columns(untyped: UntypedTable, roles: Roles) -> dict[str, Typed]:
    are_empty = matrix.empty_columns(untyped.matrix)
    are_whole = matrix.whole_columns(untyped.matrix)
    typed = {}
    for name, is_empty, is_whole in zip(untyped.in_matrix, are_empty, are_whole, strict=True):
        if is_empty:
            typed[name] = Typed(warnings=no_value(name))
        else:
            typed[name] = Typed(feature=Feature(name=name, type="number", kind="integer" if is_whole else "number"))
    for place in doubtful.counters(untyped, are_whole):
        name = untyped.in_matrix[place]
        if name not in roles.numeric:
            typed[name] = _counter(name, untyped.matrix[:, place])
    return typed


def _counter(name: str, values: np.ndarray) -> Typed:
    message = "only counts the rows, so it is stored but not measured; list it under numeric to measure it"
    return Typed(pl.Series(values.astype(np.int64)), warnings=[about_column(name, message)])


def _fields_by_column(roles: Roles) -> dict[str, str]:
    """The request's field that names each column."""
    fields: dict[str, str] = {}
    for field, named in vars(roles).items():
        if isinstance(named, bool):
            continue
        if isinstance(named, str):
            named = [named]
        for name in named or ():
            if fields.setdefault(name, field) != field:
                detail = f"Column '{shorten(name)}' is named under both {fields[name]} and {field}; choose one."
                raise Invalid(detail, [Fault(field, f"also named under {fields[name]}")])
    return fields


def _wanted(roles: Roles, fields: dict[str, str]) -> Wanted:
    verbatim = frozenset(fields.keys() - roles.numeric)
    return Wanted(
        required=tuple(name for name in fields if name == roles.label_column),
        optional=tuple(name for name in fields if name != roles.label_column),
        verbatim=verbatim,
        unmeasured=verbatim.difference(roles.categorical, roles.ordered, roles.text),
        single=(roles.label_column, roles.id_column, roles.weight_column),
        nested=frozenset(roles.metadata),
        ignored=frozenset(roles.ignore),
        check_early=partial(_check_early, roles),
    )


def _check_early(roles: Roles, start: Column) -> None:
    """Where values of two kinds are a fault, they stay one whatever follows."""
    if start.origin.field != "rows" or start.name in (roles.label_column, roles.id_column):
        labels.check_unmixed(start)
    elif start.mixed_numbers is not None and start.mixed_numbers.count():
        if start.name == roles.weight_column:
            labels.row_weights(start)
        else:
            infer(start, roles, UntypedTable.of_column(start))


def _check_roles(untyped: UntypedTable, roles: Roles, fields: dict[str, str]) -> None:
    if untyped.labels and roles.label_column is not None:
        raise _given_twice("labels", "label_column")
    if untyped.ids and roles.id_column is not None:
        raise _given_twice("row_ids", "id_column")
    names = {*untyped.names, *map(list_name, untyped.names)}
    for name, field in fields.items():
        if name not in names:
            raise no_such_column(name, field, untyped.names)


def _given_twice(values_field: str, column_field: str) -> Invalid:
    return Invalid(f"Give {values_field} or {column_field}, not both.", [Fault(column_field, "one too many")])


def _schema(untyped: UntypedTable, roles: Roles, typed: dict[str, Typed], label_values: pl.Series, ids: Ids) -> Schema:
    features = tuple(each.feature for each in typed.values() if each.feature)
    if not features:
        problem = "No feature is left"
        if typed:
            problem += f" ({listing(list(typed))} cannot be measured as sent)"
        reasons = [warning["msg"] for each in typed.values() for warning in each.warnings]
        detail = " ".join([f"{problem}; send a column of numbers, dates, categories or prose.", *reasons[:1]])
        raise Invalid(detail, [Fault("rows", "no feature")])
    if len(features) > MAX_FEATURES:
        raise too_wide(len(features))
    others = {name: each.values for name, each in typed.items() if not each.feature}
    id_kind: Any = None
    if ids.values is not None and not ids.are_row_numbers:
        id_kind = convert.kind_of(ids.values)
    return Schema(
        features=features,
        metadata={name: convert.kind_of(values) for name, values in others.items() if values is not None},
        ignored=tuple(name for name, values in others.items() if values is None),
        label_column=roles.label_column,
        label_kind=convert.kind_of(label_values),
        id_column=ids.column,
        id_kind=id_kind,
        weight_column=roles.weight_column,
        decimal="," if untyped.origin.decimal == "," else None,
        had_written_numbers=_has_written_numbers(untyped, roles, features, label_values),
        missing=untyped.origin.conventions.missing,
        day_first=untyped.origin.conventions.day_first,
        markers={name: each.markers for name, each in typed.items() if each.markers},
    )


def _has_written_numbers(untyped: UntypedTable, roles: Roles, features: tuple[Feature, ...], values: pl.Series) -> bool:
    columns = [untyped.columns.get(feature.name) for feature in features if feature.type == "number"]
    if values.dtype != pl.String:
        columns.append(labels.label_source(untyped, roles.label_column))
    return untyped.origin.syntax == "text" or any(column and column.cells.dtype == pl.String for column in columns)


def _id_warnings(ids: Ids, roles: Roles) -> list[Notice]:
    if ids.column is None or roles.id_column is not None:
        return []
    message = f"Column '{shorten(ids.column)}' gives the row ids and is not measured."
    if ids.are_row_numbers:
        message += " Rows that are added later get new ids."
    return [{"feature": ids.column, "msg": message}]
