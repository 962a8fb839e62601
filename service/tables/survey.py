"""A look at a table's columns before any of them is chosen as the label."""

from operator import not_
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field

from service import work
from service.errors import MAX_FAULTS, Invalid, shorten
from service.tables import cells
from service.tables.formats import read_raw
from service.tables.inference import Typed, infer
from service.tables.new import find_ids, type_columns
from service.tables.raw import Raw, UnusableColumn, Wanted
from service.tables.scalars import shown_category, shown_datetime
from service.tables.source import File, Roles, Source
from service.tables.stored import parquet_note
from service.tables.table import MAX_MAGNITUDE, Notice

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
    n_rows: int
    columns: list[ColumnSurvey]
    warnings: list[Notice]
    has_labels: bool = Field(False, exclude_if=not_, description="There for an npz that holds y.")
    is_export: bool = Field(False, exclude_if=not_, description="There for an exported model.")


def survey(source: Source) -> Survey:
    raw, unusable = _read(source)
    ids = find_ids(raw, Roles())
    numbers = type_columns(raw, Roles(), set(raw.columns))
    places = {name: place for place, name in enumerate(raw.in_matrix)}
    columns = []
    for name in raw.names:
        work.checkpoint()
        if name in places:
            values = pl.Series(raw.matrix[:, places[name]], nan_to_null=True)
            columns.append(_described(name, numbers[name], values))
        elif name in unusable:
            columns.append(_invalid(raw, name, unusable[name]))
        elif name == ids.column and ids.values is not None:
            columns.append(_described(name, Typed(), ids.values).model_copy(update={"role": "id"}))
        else:
            columns.append(_inferred(raw, name))
    is_export = isinstance(source, File) and parquet_note(source) is not None
    return Survey(
        n_rows=len(raw), columns=columns, warnings=raw.warnings, has_labels=bool(raw.labels), is_export=is_export
    )


def _read(source: Source) -> tuple[Raw, dict[str, str]]:
    """The table, with the columns that can only be metadata read as that, and what is wrong with each of those."""
    unusable: dict[str, str] = {}
    while True:
        names = frozenset(unusable)
        try:
            return read_raw(source, Wanted(verbatim=names, unmeasured=names, nested=names)), unusable
        except UnusableColumn as error:
            if error.name in unusable or len(unusable) == MAX_FAULTS:
                raise
            unusable[error.name] = error.detail


def _inferred(raw: Raw, name: str) -> ColumnSurvey:
    """A column that cannot be a feature may still be the label or be ignored, so it does not stop the survey."""
    try:
        typed = infer(raw.columns[name], Roles(), raw)
    except Invalid as error:
        return _invalid(raw, name, error.detail)
    return _described(name, typed, _text(raw, name) if typed.values is None else typed.values)


def _invalid(raw: Raw, name: str, note: str) -> ColumnSurvey:
    return _described(name, Typed(), _text(raw, name)).model_copy(update={"role": "invalid", "note": note})


def _text(raw: Raw, name: str) -> pl.Series:
    return cells.as_text(cells.present(raw.columns[name]).cells)


def _described(name: str, typed: Typed, values: pl.Series) -> ColumnSurvey:
    distinct = values.drop_nulls().unique(maintain_order=True)
    return ColumnSurvey(
        name=name,
        role="feature" if typed.feature else "metadata" if len(distinct) else "empty",
        type=typed.feature and typed.feature.type,
        missing=values.null_count(),
        distinct=len(distinct),
        examples=[_shown(value, typed) for value in distinct.head(EXAMPLES)],
        note=" ".join(warning["msg"] for warning in typed.warnings) or None,
    )


def _shown(value: Any, typed: Typed) -> Any:
    kind = typed.feature.kind if typed.feature else "text"
    if isinstance(value, str):
        return shown_category(shorten(value), kind)
    if typed.feature and typed.feature.type == "datetime":
        return shown_datetime(value)
    return str(value) if abs(value) > MAX_MAGNITUDE else int(value) if kind == "integer" else value
