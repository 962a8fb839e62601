"""New features that are measured as numbers: amounts, durations, dates and ordered categories."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.tables.inference.typed import Typed, no_value
from knn_service.tables.table import Feature, Kind, Markers, Notice
from knn_service.tables.untyped import Column, UntypedTable
from knn_service.tables.values import convert, dates, missing, numbers
from knn_service.tables.values.markers import AMONG_NUMBERS
from knn_service.tables.values.scalars import category_text
from knn_service.validation import Cell

FEW_CATEGORIES = 12
_OR_MISSING = "Correct it or, if it means no value, list it under missing"


def number(column: Column) -> Typed:
    return _number(column, "which otherwise holds numbers", _advice(column))


def refuse_strays(sent: Column) -> None:
    convert.refuse_text_in_json(sent, "which otherwise holds numbers", _advice(sent))


def listed_number(column: Column) -> Typed:
    if not column.cells.count():
        return Typed(warnings=no_value(column.name))
    return _number(column, "which is listed under numeric", _OR_MISSING)


def duration(column: Column) -> Typed:
    values = convert.as_durations(column, "which otherwise holds durations", _advice(column))
    warnings = []
    if column.cells.dtype == pl.String and column.cells.str.contains(r"^\s*-?\d+:[\d.]+\s*$").any():
        warnings.append(convert.notice(column, "was read as durations, in which two numbers are minutes and seconds"))
    # Long durations in whole minutes, such as a workbook's [h]:mm, are written 37:30 elsewhere.
    in_hours = not warnings and bool((values % 60 == 0).all() and (values.abs() > 4 * 3600).any())
    return Typed(values, Feature(name=column.name, type="number", is_duration=True, short_is_hours=in_hours), warnings)


def datetime(column: Column, untyped: UntypedTable) -> Typed:
    day_first, warnings = _day_order(column, untyped)
    problem = "which otherwise holds dates"
    advice = _advice(column)
    seconds = convert.as_dates(column, day_first, None, problem, advice)
    last_year, short_years = _century(column, day_first is not False, seconds)
    if len(short_years):
        seconds = convert.as_dates(column, day_first, last_year, problem, advice)
        first = last_year - 99
        years = first + (short_years - first) % 100
        if years.min() < 2000 or years.max() > date.today().year:
            span = f"{years.min()} to {years.max()}"
            warnings.append(convert.notice(column, f"has years of two digits, which were read as {span}"))
    return Typed(
        seconds, Feature(name=column.name, type="datetime", day_first=day_first, last_year=last_year), warnings
    )


def ordered(sent: Column, categories: Sequence[Cell]) -> Typed:
    order = tuple(category_text(category).strip() for category in categories)
    if len(set(order)) < len(order):
        raise refusal("ordered", f"The order of '{shorten(sent.name)}' names a category twice; name each once.")
    markers = _beside_order(missing.markers_of(sent), order)
    column = missing.present(sent, markers)
    if not column.cells.count():
        return Typed(warnings=no_value(column.name))
    feature = Feature(name=column.name, type="ordered", kind=convert.written_kind(column), order=order)
    ranks = convert.as_ranks(column, feature, f"whose order is {listing(order)}", "Correct it, or add it to ordered")
    return Typed(ranks, feature, markers=markers)


def ordered_by_type(sent: Column, categories: list[str]) -> Typed:
    """A column whose own type gives its order."""
    distinct = list(dict.fromkeys(category_text(category).strip() for category in categories))
    warning = convert.notice(sent, f"is ordered ({listing(distinct)}), so it is measured by rank")
    return replace(ordered(sent, distinct), warnings=[warning])


def _beside_order(markers: Markers | None, order: tuple[str, ...]) -> Markers | None:
    """A marker that the order names is a category."""
    literal = tuple(category for category in order if category and category in AMONG_NUMBERS)
    blank = tuple(marker for marker in markers.blank if marker not in order) if markers else ()
    return Markers(blank=blank, literal=literal) if blank or literal else None


def _advice(column: Column) -> str:
    """For a stray among numbers or dates. Only a column of a few values, such as 1, 2 and 3+, may be a category."""
    distinct = column.cells.drop_nulls().n_unique()
    if distinct <= FEW_CATEGORIES and 2 * distinct <= column.cells.count():
        return f"{_OR_MISSING}, or list '{shorten(column.name)}' under categorical"
    return _OR_MISSING


def _number(column: Column, problem: str, advice: str) -> Typed:
    values = convert.as_numbers(column, problem, advice)
    kind: Kind = "integer" if ((values == values.floor()) & (values.abs() <= 2.0**53)).all() else "number"
    mark = convert.decimal_mark(column) if column.cells.dtype == pl.String else None
    feature = Feature(
        name=column.name, type="number", kind=kind, decimal=None if mark == column.origin.decimal else mark
    )
    return Typed(values, feature, _spelling_warnings(column))


def _spelling_warnings(column: Column) -> list[Notice]:
    if column.cells.dtype != pl.String:
        return []
    messages = []
    units = column.cells.str.extract(numbers.UNIT_PATTERN, 0).drop_nulls().unique().sort().to_list()
    if "%" in units:
        units.remove("%")
        messages.append("was read as numbers, in which 70% is 0.7")
    if units:
        messages.append(f"was read as numbers, without its {' and '.join(units)} signs")
    if convert.decimal_mark(column) == ",":
        if column.origin.decimal != ",":
            messages.append("was read with a decimal comma, unlike the rest of the file")
    elif column.cells.str.contains(",", literal=True).any():
        messages.append("was read as numbers in which a comma marks thousands")
    if column.cells.str.contains(r"^0\d+$").any():
        messages.append("has leading zeros, and was read as amounts")
    return [convert.notice(column, message) for message in messages]


def _day_order(column: Column, untyped: UntypedTable) -> tuple[bool | None, list[Notice]]:
    given = column.origin.conventions.day_first
    if given is not None:
        return given, []
    day_first = convert.proven_day_order(column)
    if day_first is not None or not convert.has_day_order(column):
        return day_first, []
    day_first = _usual_day_order(column, untyped)
    if day_first is None:
        return None, []
    order = "day before the month" if day_first else "month before the day"
    return day_first, [convert.notice(column, f"was read as dates with the {order}")]


def _usual_day_order(column: Column, untyped: UntypedTable) -> bool | None:
    """The order that the file's other dates prove. Failing that: dates with dots are written day first everywhere."""
    proven = {convert.proven_day_order(other) for other in untyped.columns.values()} - {None}
    if len(proven) == 1:
        return proven.pop()
    if column.cells.str.contains(r"^\d+\.").all():
        return True
    return None


def _century(column: Column, day_first: bool, seconds: pl.Series) -> tuple[int, np.ndarray]:
    """The last year that two digits stand for in this column, and the two-digit years that it has."""
    is_date = seconds.is_not_null()
    years = dates.years_of(seconds.filter(is_date))
    is_short = np.zeros(len(years), bool)
    if column.cells.dtype == pl.String and not column.cells.str.contains(r"\d{4}[-/.]|[-/. ]\d{4}").all():
        four_centuries_on = convert.loose_dates(column, day_first, dates.LAST_YEAR + 400)  # with the same leap years
        is_short = (four_centuries_on != seconds).filter(is_date).to_numpy()
    short_years = np.unique(years[is_short] % 100)
    return dates.best_last_year(np.unique(years[~is_short]), short_years), short_years
