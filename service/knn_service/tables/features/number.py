"""A number, or a duration in seconds. It is measured by its difference, after scaling."""

from dataclasses import replace
from typing import Any

import polars as pl

from knn_service.tables.features.base import Type, or_gap
from knn_service.tables.table import Kind, Schema
from knn_service.tables.untyped import Column
from knn_service.tables.values import convert, missing


class Number(Type):
    """Held as it is."""

    @property
    def shown_kind(self) -> Kind:
        return "number"

    def read(self, sent: Column, schema: Schema, model: str) -> pl.Series:
        column = missing.among_numbers(sent)
        if self.feature.is_duration:
            return self._seconds(column, f"where {model} takes a duration", f"Send seconds or 1:02:03, {or_gap(sent)}")
        problem = f"where {model} takes a number"
        advice = f"Send a number, {or_gap(sent)}"
        if not schema.had_written_numbers:
            convert.refuse_text_in_json(sent, problem, advice)
        return convert.as_numbers(self._with_own_mark(column), problem, advice)

    def plain(self, cell: Any) -> float | None:
        return cell if type(cell) in (int, float) else None

    def shown(self, held: float) -> float:
        return int(held) if self.feature.kind == "integer" else held

    def compared(self, sent: Column) -> pl.Series:
        if self.feature.is_duration:
            return self._seconds(sent, "", "").fill_nan(None)
        return convert.loose_numbers(self._with_own_mark(sent)).fill_nan(None)

    def _with_own_mark(self, column: Column) -> Column:
        """So that 1,250 means what it did in this column of the training rows."""
        mark = self.feature.decimal
        if not mark or column.origin.decimal_is_given or column.cells.dtype != pl.String:
            return column
        has_it = column.cells.str.contains(mark, literal=True).any()
        return replace(column, origin=replace(column.origin, decimal=mark)) if has_it else column

    def _seconds(self, column: Column, problem: str, advice: str) -> pl.Series:
        return convert.as_durations(column, problem, advice, short_is_hours=self.feature.short_is_hours)
