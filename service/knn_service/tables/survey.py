"""A look at a table's columns before any of them is chosen as the label."""

from collections.abc import Iterator
from operator import not_
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field

from knn_service import work
from knn_service.errors import MAX_FAULTS, Invalid, shorten
from knn_service.tables.inference.column_types import Typed, infer
from knn_service.tables.inference.infer_table import find_ids, type_columns
from knn_service.tables.readers import opened, read_untyped
from knn_service.tables.source import Roles, Source
from knn_service.tables.table import MAX_MAGNITUDE, Notice
from knn_service.tables.untyped import UntypedTable, UnusableColumn, Wanted
from knn_service.tables.values import convert
from knn_service.tables.values.scalars import shown_category, shown_datetime
from knn_service.tables.writers.model_parquet import export_note

EXAMPLES = 5


class ColumnSurvey(BaseModel):
    """`role` and `type` are what fitting would infer. `note` is its warning about the column, or its refusal."""

    name: str
    role: Literal["feature", "id", "metadata", "empty", "invalid"]
    type: Literal["number", "category", "datetime"] | None
    missing: int
    distinct: int
    examples: list[bool | int | float | str]
    note: str | None = None


class Survey(BaseModel):
    """A table's columns, before any is chosen as the label."""

    n_rows: int
    columns: list[ColumnSurvey]
    warnings: list[Notice]
    has_labels: bool = Field(False, exclude_if=not_, description="There for an npz that holds y.")
    is_export: bool = Field(False, exclude_if=not_, description="There for an exported model.")


def survey(source: Source) -> Survey:
    source = opened(source)
    untyped, unusable = _read(source)
    return Survey(
        n_rows=len(untyped),
        columns=list(_columns(untyped, unusable)),
        warnings=untyped.warnings,
        has_labels=bool(untyped.labels),
        is_export=export_note(source) is not None,
    )


def _columns(untyped: UntypedTable, unusable: dict[str, str]) -> Iterator[ColumnSurvey]:
    ids = find_ids(untyped, Roles())
    numbers = type_columns(untyped, Roles(), set(untyped.columns))
    places = {name: place for place, name in enumerate(untyped.in_matrix)}
    for name in untyped.names:
        work.checkpoint()
        if name in places:
            yield _described(name, numbers[name], pl.Series(untyped.matrix[:, places[name]], nan_to_null=True))
        elif name in unusable:
            yield _invalid(untyped, name, unusable[name])
        elif name == ids.column and ids.values is not None:
            yield _described(name, Typed(), ids.values).model_copy(update={"role": "id"})
        else:
            yield _inferred(untyped, name)


def _read(source: Source) -> tuple[UntypedTable, dict[str, str]]:
    """The table, with the columns that can only be metadata read as that, and what is wrong with each of those."""
    unusable: dict[str, str] = {}
    while True:
        names = frozenset(unusable)
        try:
            return read_untyped(source, Wanted(verbatim=names, unmeasured=names, nested=names)), unusable
        except UnusableColumn as error:
            if error.name in unusable or len(unusable) == MAX_FAULTS:
                raise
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
    return convert.as_text(convert.present(untyped.columns[name]).cells)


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
    )


def _role(typed: Typed, n_distinct: int) -> Literal["feature", "metadata", "empty"]:
    if typed.feature:
        return "feature"
    return "metadata" if n_distinct else "empty"


def _shown(value: Any, typed: Typed) -> Any:
    kind = typed.feature.kind if typed.feature else "text"
    if isinstance(value, str):
        return shown_category(shorten(value), kind)
    if typed.feature and typed.feature.type == "datetime":
        return shown_datetime(value)
    if abs(value) > MAX_MAGNITUDE:
        return str(value)
    return int(value) if kind == "integer" else value
