"""A date, a time or both. It is measured as a number is."""

from typing import Any

import polars as pl

from knn_service.tables.features.base import Type, or_gap
from knn_service.tables.table import Kind, Schema
from knn_service.tables.untyped import Column
from knn_service.tables.values import convert, missing
from knn_service.tables.values.dates import moment_seconds
from knn_service.tables.values.scalars import datetime_seconds, shown_datetime


class Date(Type):
    """Held as seconds since 1970."""

    @property
    def shown_kind(self) -> Kind:
        return "text"

    def read(self, sent: Column, schema: Schema, model: str) -> pl.Series:
        column = missing.among_numbers(sent)
        advice = f"Send a date such as 2024-01-31, {or_gap(sent)}"
        if column.origin.conventions.day_first is None and self.feature.day_first is not None:
            seconds = convert.loose_dates(column, self.feature.day_first, self.feature.last_year)
            if seconds.null_count() == column.cells.null_count():  # so the other order cannot read more
                return seconds
        problem = f"where {model} takes a date"
        return convert.as_dates(column, self._day_order(column), self.feature.last_year, problem, advice)

    def plain(self, cell: Any) -> float | None:
        return datetime_seconds(cell) if type(cell) is str else None

    def shown(self, held: float) -> str:
        return shown_datetime(held)

    def compared(self, sent: Column) -> pl.Series:
        """A date in no clear order is none."""
        feature = self.feature
        seconds = convert.loose_dates(sent, feature.day_first is not False, feature.last_year)
        if feature.day_first is not None or not convert.has_day_order(sent):
            return seconds
        by_month = convert.loose_dates(sent, False, feature.last_year)
        return seconds.fill_null(by_month).set((seconds != by_month).fill_null(False), None)

    def exported(self, held: pl.Series) -> pl.Series:
        """Timestamps, unless they would not give exactly these seconds back."""
        moments = (held.cast(pl.Float64) * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        return moments if moment_seconds(moments).equals(held.cast(pl.Float64)) else held

    def imported(self, exported: pl.Series) -> pl.Series:
        return moment_seconds(exported.rename("")) if exported.dtype == pl.Datetime else exported

    def _day_order(self, column: Column) -> bool | None:
        """What the caller says, or else what these dates prove, or else what the training rows did."""
        day_first = column.origin.conventions.day_first
        if day_first is None:
            day_first = convert.proven_day_order(column)
        return self.feature.day_first if day_first is None else day_first
