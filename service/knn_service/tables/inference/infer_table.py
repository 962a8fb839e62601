"""The rows of a new model, whose columns' types are inferred."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, listing, shorten
from knn_service.matrices import narrowed
from knn_service.tables.inference import labels, matrix
from knn_service.tables.inference.column_types import Typed, infer, no_value
from knn_service.tables.readers import read_untyped
from knn_service.tables.source import Roles, Source
from knn_service.tables.table import MAX_FEATURES, Feature, Notice, Schema, Table
from knn_service.tables.untyped import Column, UntypedTable, Wanted, is_index_name, list_name, no_such_column, too_wide
from knn_service.tables.values import convert


@dataclass(frozen=True)
class Ids:
    """The row ids that `find_ids` found for fitting or the survey, and their column. Both may be absent."""

    values: pl.Series | None = None
    column: str | None = None


def infer_table(source: Source, roles: Roles) -> Table:
    fields = _fields_by_column(roles)
    untyped = read_untyped(source, _wanted(roles, fields))
    _check_roles(untyped, roles, fields)
    sent_labels = labels.new_labels(labels.label_source(untyped, roles.label_column))
    untyped, label_values = labels.drop_unlabeled(untyped, sent_labels)
    ids = find_ids(untyped, roles)
    weights = labels.weights_in(untyped, roles.weight_column)
    typed = type_columns(untyped, roles, {roles.label_column, roles.weight_column, ids.column})
    schema = _schema(untyped, roles, typed, label_values, ids)
    values = {name: each.values for name, each in typed.items() if each.values is not None}
    numeric = [feature.name for feature in schema.numeric]
    converted = {name: values[name] for name in numeric if name in values}
    column_warnings = [warning for each in typed.values() for warning in each.warnings]
    return Table(
        schema,
        narrowed(matrix.assemble(untyped, numeric, converted)),
        tuple(values[feature.name] for feature in schema.categorical),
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
            values = labels.possible_ids(convert.present(untyped.columns[name]))
            if values is not None:
                return Ids(values, name)
    return Ids()


def type_columns(untyped: UntypedTable, roles: Roles, excluded: set[str | None]) -> dict[str, Typed]:
    """Every column but the `excluded`, in order. A feature that is in `untyped.matrix` leaves its values there."""
    typed = _matrix_columns(untyped)
    for name in roles.ignore:
        warning: Notice = {"feature": name, "msg": f"Column '{shorten(name)}' is listed under ignore and was left out."}
        typed[name] = Typed(warnings=[warning])
    for name in untyped.names:
        if name in untyped.columns and name not in excluded:
            work.checkpoint()
            typed[name] = infer(untyped.columns[name], roles, untyped)
    return {name: typed[name] for name in untyped.names if name in typed}


def _matrix_columns(untyped: UntypedTable) -> dict[str, Typed]:
    are_empty = matrix.empty_columns(untyped.matrix)
    are_whole = matrix.whole_columns(untyped.matrix)
    typed = {}
    for name, is_empty, is_whole in zip(untyped.in_matrix, are_empty, are_whole, strict=True):
        if is_empty:
            typed[name] = Typed(warnings=no_value(name))
        else:
            typed[name] = Typed(feature=Feature(name=name, type="number", kind="integer" if is_whole else "number"))
    return typed


def _fields_by_column(roles: Roles) -> dict[str, str]:
    """The request's field that names each column."""
    fields: dict[str, str] = {}
    for field, named in vars(roles).items():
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
        unmeasured=verbatim.difference(roles.categorical),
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
            infer(start, roles, UntypedTable([start.name], start.origin, np.empty((len(start.cells), 0)), [], {}))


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
        detail = f"{problem}; send a column with values, or list one under numeric or categorical."
        raise Invalid(detail, [Fault("rows", "no feature")])
    if len(features) > MAX_FEATURES:
        raise too_wide(len(features))
    others = {name: each.values for name, each in typed.items() if not each.feature}
    id_kind: Any = None
    if ids.values is not None:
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
    )


def _id_warnings(ids: Ids, roles: Roles) -> list[Notice]:
    if ids.column is None or roles.id_column is not None:
        return []
    return [{"feature": ids.column, "msg": f"Column '{shorten(ids.column)}' gives the row ids and is not measured."}]
