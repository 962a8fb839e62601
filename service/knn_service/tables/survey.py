"""A look at a table's columns before any of them is chosen as the label."""

from collections.abc import Iterator
from dataclasses import replace
from operator import not_
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from knn_service import work
from knn_service.errors import MAX_FAULTS, Invalid, shorten
from knn_service.tables.features import type_of
from knn_service.tables.inference.column_types import infer
from knn_service.tables.inference.doubtful import sentinel_warnings
from knn_service.tables.inference.infer_table import find_ids, type_columns
from knn_service.tables.inference.typed import Typed
from knn_service.tables.readers import opened, read_untyped
from knn_service.tables.source import Roles, Source
from knn_service.tables.table import MAX_MAGNITUDE, FeatureType, Notice
from knn_service.tables.untyped import UntypedTable, UnusableColumn, Wanted
from knn_service.tables.values import convert, missing
from knn_service.tables.values.scalars import shown_category
from knn_service.tables.writers.model_parquet import export_note

EXAMPLES = 5


class ColumnSurvey(BaseModel):
    """`role` and `type` are what fitting would infer. `note` is its warning about the column, or its refusal."""

    name: str
    role: Literal["feature", "id", "metadata", "empty", "invalid"]
    type: FeatureType | None
    missing: int
    distinct: int
    examples: list[bool | int | float | str]
    note: str | None = None
    is_prose: bool = Field(False, exclude_if=not_, description="There for a column that could be listed under `text`.")


class Survey(BaseModel):
    """A table's columns, before any is chosen as the label."""

    n_rows: int
    columns: list[ColumnSurvey]
    warnings: list[Notice]
    has_labels: bool = Field(False, exclude_if=not_, description="There for an npz that holds y.")
    is_export: bool = Field(False, exclude_if=not_, description="There for an exported model.")
    sheets: list[str] = Field([], exclude_if=not_, description="There for a workbook: the names of its sheets.")
    sheet: str | None = Field(None, exclude_if=not_, description="The one that was read.")


def survey(source: Source) -> Survey:
    source = opened(source)
    untyped, unusable = _read(source)
    return Survey(
        n_rows=len(untyped),
        columns=list(_columns(untyped, unusable)),
        warnings=untyped.warnings,
        has_labels=bool(untyped.labels),
        is_export=export_note(source) is not None,
        sheets=list(untyped.sheets),
        sheet=untyped.sheet,
    )


def _columns(untyped: UntypedTable, unusable: dict[str, str]) -> Iterator[ColumnSurvey]:
    ids = find_ids(untyped, Roles())
    numbers = type_columns(untyped, Roles(), set(untyped.columns))
    places = {name: place for place, name in enumerate(untyped.in_matrix)}
    for name in untyped.names:
        work.checkpoint()
        if name in places:
            yield _in_matrix(name, numbers[name], untyped.matrix[:, places[name]])
        elif name in unusable:
            yield _invalid(untyped, name, unusable[name])
        elif name == ids.column and ids.values is not None:
            yield _described(name, Typed(), ids.values).model_copy(update={"role": "id"})
        else:
            yield _inferred(untyped, name)


def _in_matrix(name: str, typed: Typed, values: np.ndarray) -> ColumnSurvey:
    if typed.values is not None:
        return _described(name, typed, typed.values)
    typed = replace(typed, warnings=typed.warnings + sentinel_warnings(values[:, None], [name]))
    return _described(name, typed, pl.Series(values, nan_to_null=True))


def _read(source: Source) -> tuple[UntypedTable, dict[str, str]]:
    """The table, with the columns that can only be metadata read as that, and what is wrong with each of those."""
    unusable: dict[str, str] = {}
    unreadable = frozenset[str]()
    while True:
        names = frozenset(unusable)
        try:
            return read_untyped(
                source, Wanted(verbatim=names, unmeasured=names, nested=names, ignored=unreadable)
            ), unusable
        except UnusableColumn as error:
            if error.name in unreadable or len(unusable) == MAX_FAULTS:
                raise
            if error.name in unusable:
                unreadable |= {error.name}
            unusable[error.name] = error.detail


def _inferred(untyped: UntypedTable, name: str) -> ColumnSurvey:
    """A column that cannot be a feature may still be the label or be ignored, so it does not stop the survey."""
    try:
        typed = infer(untyped.columns[name], Roles(), untyped)
    except Invalid as error:
        return _invalid(untyped, name, error.detail)
    return _described(name, typed, _text(untyped, name) if typed.values is None else typed.values)


def _invalid(untyped: UntypedTable, name: str, note: str) -> ColumnSurvey:
    return _described(name, Typed(), _text(untyped, name)).model_copy(update={"role": "invalid", "note": note})


def _text(untyped: UntypedTable, name: str) -> pl.Series:
    if name not in untyped.columns:
        return pl.Series(dtype=pl.String)
    column = untyped.columns[name]
    return convert.as_text(missing.present(column, missing.markers_of(column)).cells)


def _described(name: str, typed: Typed, values: pl.Series) -> ColumnSurvey:
    distinct = values.drop_nulls().unique(maintain_order=True)
    return ColumnSurvey(
        name=name,
        role=_role(typed, len(distinct)),
        type=typed.feature and typed.feature.type,
        missing=values.null_count(),
        distinct=len(distinct),
        examples=[_shown(value, typed) for value in distinct.head(EXAMPLES)],
        note=" ".join(warning["msg"] for warning in typed.warnings) or None,
        is_prose=typed.is_prose,
    )


def _role(typed: Typed, n_distinct: int) -> Literal["feature", "metadata", "empty"]:
    if typed.feature:
        return "feature"
    return "metadata" if n_distinct else "empty"


def _shown(value: Any, typed: Typed) -> Any:
    kind = typed.feature.kind if typed.feature else "text"
    if isinstance(value, str):
        return shown_category(shorten(value), kind)
    if typed.feature and typed.feature.type != "number":
        return type_of(typed.feature).shown(value)
    if abs(value) > MAX_MAGNITUDE:
        return str(value)
    return int(value) if kind == "integer" else value
