"""A look at a table's columns before any of them is chosen as the label."""

from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from service import work
from service.errors import Invalid, shorten
from service.tables import cells
from service.tables.formats import read_raw
from service.tables.inference import Typed, infer
from service.tables.new import find_ids, type_columns
from service.tables.raw import Raw, Wanted
from service.tables.scalars import shown_category, shown_datetime
from service.tables.source import Roles, Source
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


def survey(source: Source) -> Survey:
    raw = read_raw(source, Wanted())
    ids = find_ids(raw, Roles())
    numbers = type_columns(raw, Roles(), set(raw.columns))
    places = {name: place for place, name in enumerate(raw.in_matrix)}
    columns = []
    for name in raw.names:
        work.checkpoint()
        if name in places:
            values = pl.Series(raw.matrix[:, places[name]], nan_to_null=True)
            columns.append(_described(name, numbers[name], values))
        elif name == ids.column and ids.values is not None:
            columns.append(_described(name, Typed(), ids.values).model_copy(update={"role": "id"}))
        else:
            columns.append(_inferred(raw, name))
    return Survey(n_rows=len(raw), columns=columns, warnings=raw.warnings)


def _inferred(raw: Raw, name: str) -> ColumnSurvey:
    """A column that cannot be a feature may still be the label or be ignored, so it does not stop the survey."""
    text = cells.as_text(cells.present(raw.columns[name]).cells)
    try:
        typed = infer(raw.columns[name], Roles(), raw)
    except Invalid as error:
        return _described(name, Typed(), text).model_copy(update={"role": "invalid", "note": error.detail})
    return _described(name, typed, text if typed.values is None else typed.values)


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
