"""What a column is, judged from its name and its cells."""

from dataclasses import dataclass, field, replace

import polars as pl

from knn_service.errors import shorten
from knn_service.tables.source import Roles
from knn_service.tables.table import Feature, Kind, Notice
from knn_service.tables.untyped import Column, UntypedTable, is_identifier_name, list_name
from knn_service.tables.values import convert, numbers
from knn_service.tables.values.scalars import BOOLEAN_SPELLINGS

MIN_ROWS_TO_JUDGE_TEXT = 20


@dataclass(frozen=True)
class Typed:
    """What inference made of one column, for `infer_table` and the survey.

    With `feature` it is a feature. With only `values` it is metadata, and with neither it is left out.
    """

    values: pl.Series | None = None
    feature: Feature | None = None
    warnings: list[Notice] = field(default_factory=list)


def infer(column: Column, roles: Roles, untyped: UntypedTable) -> Typed:
    column = convert.present(column)
    names = {column.name, list_name(column.name)}
    if not names.isdisjoint(roles.metadata):
        return _metadata(column, "is listed under metadata")
    if not column.cells.count():
        return Typed(warnings=no_value(column.name))
    if not names.isdisjoint(roles.categorical):
        return _category(column)
    if not names.isdisjoint(roles.numeric):
        return _listed_number(column, untyped)
    if is_identifier_name(column.name):
        return _metadata(column, "is named like an id", "numeric or categorical")
    return _by_cells(column, untyped)


def no_value(name: str) -> list[Notice]:
    return [{"feature": name, "msg": f"Column '{shorten(name)}' has no value and was left out."}]


def _by_cells(column: Column, untyped: UntypedTable) -> Typed:
    if column.cells.dtype == pl.Boolean:
        return _category(column)
    if _holds_numbers(column):
        return _number(column, "which otherwise holds numbers", _or_list(column))
    if _holds_dates(column):
        return _datetime(column, untyped)
    distinct = column.cells.drop_nulls().unique()
    if len(untyped) >= MIN_ROWS_TO_JUDGE_TEXT and len(distinct) > len(untyped) / 2:
        return _metadata(column, f"has {len(distinct):,} distinct texts in {len(untyped):,} rows", "categorical")
    return replace(_category(column), warnings=_category_warnings(column, distinct.replace(BOOLEAN_SPELLINGS).unique()))


def _holds_numbers(column: Column) -> bool:
    """Numbers, perhaps with strays that have to be corrected."""
    if column.cells.dtype != pl.String:
        return column.cells.dtype.is_numeric()
    if column.origin.syntax != "text":
        return column.mixed_numbers is not None and column.mixed_numbers.count() > 0
    if not numbers.may_be_numbers(column.cells):
        return False
    text = column.cells.drop_nulls()
    return _are_strays(text.filter(~numbers.are_numbers(text)), len(text))


def _are_strays(odd: pl.Series, count: int) -> bool:
    """Whether the odd cells among `count` are slips, and not a sign that the column holds text."""
    return len(odd) <= count / 10 or (len(odd) < count / 2 and odd.n_unique() <= 2)


def _holds_dates(column: Column) -> bool:
    if column.cells.dtype != pl.String:
        return column.cells.dtype == pl.Datetime
    few = replace(column, cells=numbers.sample(column.cells))
    if not few.cells.str.contains(r"\d\d").any():  # a year, or minutes
        return False
    readable = convert.loose_dates(few, True).is_not_null() | convert.loose_dates(few, False).is_not_null()
    return _are_strays(few.cells.filter(~readable), len(readable))


def _listed_number(column: Column, untyped: UntypedTable) -> Typed:
    if _holds_dates(column):
        return _datetime(column, untyped)
    return _number(column, "which is listed under numeric", "Correct it, or leave the value out")


def _number(column: Column, problem: str, advice: str) -> Typed:
    values = convert.as_numbers(column, problem, advice)
    kind: Kind = "integer" if ((values == values.floor()) & (values.abs() <= 2.0**53)).all() else "number"
    return Typed(values, Feature(name=column.name, type="number", kind=kind), _spelling_warnings(column))


def _spelling_warnings(column: Column) -> list[Notice]:
    if column.cells.dtype != pl.String:
        return []
    warnings = []
    units = column.cells.str.extract(numbers.UNIT_PATTERN, 0).drop_nulls().unique().sort().to_list()
    if units:
        warnings.append(convert.notice(column, f"was read as numbers, without its {' and '.join(units)} signs"))
    if convert.decimal_mark(column) == ",":
        if column.origin.decimal != ",":
            warnings.append(convert.notice(column, "was read with a decimal comma, unlike the rest of the file"))
    elif column.cells.str.contains(",", literal=True).any():
        warnings.append(convert.notice(column, "was read as numbers in which a comma marks thousands"))
    return warnings


def _datetime(column: Column, untyped: UntypedTable) -> Typed:
    day_first = convert.proven_day_order(column)
    warnings = []
    if day_first is None and convert.has_day_order(column):
        day_first = _usual_day_order(column, untyped)
        if day_first is not None:
            order = "day before the month" if day_first else "month before the day"
            warnings.append(convert.notice(column, f"was read as dates with the {order}"))
    values = convert.as_dates(column, day_first, "which otherwise holds dates", _or_list(column))
    return Typed(values, Feature(name=column.name, type="datetime", day_first=day_first), warnings)


def _usual_day_order(column: Column, untyped: UntypedTable) -> bool | None:
    """The order that the file's other dates prove. Failing that: dates with dots are written day first everywhere."""
    proven = {convert.proven_day_order(other) for other in untyped.columns.values()} - {None}
    if len(proven) == 1:
        return proven.pop()
    if column.cells.str.contains(r"^\d+\.").all():
        return True
    return None


def _category(column: Column) -> Typed:
    kind = _lossless_kind(column)
    return Typed(convert.as_categories(column, kind), Feature(name=column.name, type="category", kind=kind))


def _metadata(column: Column, reason: str, remedy: str | None = None) -> Typed:
    message = f"{reason}, so it is stored but not measured"
    if remedy:
        message += f"; list it under {remedy} to measure it"
    warning = convert.notice(column, message)
    return Typed(convert.as_metadata(column, _lossless_kind(column)), warnings=[warning])


def _lossless_kind(column: Column) -> Kind:
    """Sections 1.1 and 1.10 are the same number, so they stay text."""
    kind = convert.written_kind(column)
    if kind == "number" and convert.as_kind(column, kind).n_unique() < column.cells.n_unique():
        return "text"
    return kind


def _category_warnings(column: Column, distinct: pl.Series) -> list[Notice]:
    if column.origin.syntax != "json" and numbers.may_be_numbers(column.cells):
        return [convert.notice(column, "holds numbers as or among text, and is measured as categories")]
    spelling = distinct.str.strip_chars().str.to_lowercase()
    repeated = spelling.filter(spelling.is_duplicated())
    if repeated.is_empty():
        return []
    first, second = distinct.filter(spelling == repeated.min()).sort().head(2)
    return [convert.notice(column, f'has both "{shorten(first)}" and "{shorten(second)}", as two categories')]


def _or_list(column: Column) -> str:
    return f"Correct it, or list '{shorten(column.name)}' under categorical"
