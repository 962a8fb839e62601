"""Stored text, and the values that callers compare a column with, as numbers, seconds or ranks."""

import polars as pl

from knn_service.tables.conventions import Conventions
from knn_service.tables.inference import measured, shapes
from knn_service.tables.table import Feature
from knn_service.tables.untyped import Column, Origin, UntypedTable
from knn_service.tables.values import convert, dates, durations

JUDGED_TEXTS = 50_000


def amounts_in(name: str, text: pl.Series, conventions: Conventions) -> Feature | None:
    """The feature that stored text would be if it were measured, or None if it holds neither dates nor numbers."""
    text = text.drop_nulls()
    if text.is_empty():
        return None
    column = _column(name, text, conventions)
    if shapes.holds_dates(column):
        distinct = text.unique(maintain_order=True)
        column = _column(name, distinct.gather_every(1 + len(distinct) // JUDGED_TEXTS), conventions)
        return measured.datetime(column, UntypedTable.of_column(column)).feature
    return Feature(name=name, type="number") if shapes.holds_numbers(column, had_markers=False) else None


def as_amounts(text: pl.Series, feature: Feature, conventions: Conventions) -> pl.Series:
    """Float64, with null for a text that is no value of this feature, or is a date in no clear order."""
    column = _column(feature.name, text, conventions)
    if feature.type == "ordered":
        return convert.as_ranks(column, feature, "", "")
    if feature.type == "datetime":
        return _seconds(column, feature)
    values = convert.loose_numbers(column).fill_nan(None)
    if feature.is_duration:
        return values.fill_null(durations.duration_seconds(text, short_is_hours=feature.short_is_hours))
    return values


def may_be_either_order(text: str) -> bool:
    """Whether a text starts with a day and a month as numbers."""
    return dates.starts_in_either_order(text)


def _seconds(column: Column, feature: Feature) -> pl.Series:
    seconds = convert.loose_dates(column, feature.day_first is not False, feature.last_year)
    if feature.day_first is not None or not convert.has_day_order(column):
        return seconds
    by_month = convert.loose_dates(column, False, feature.last_year)
    return seconds.fill_null(by_month).set((seconds != by_month).fill_null(False), None)


def _column(name: str, text: pl.Series, conventions: Conventions) -> Column:
    """One whose odd cells are passed over."""
    return Column(name, text, Origin("text", conventions=conventions, skipped={}))
