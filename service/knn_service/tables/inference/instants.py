"""Stored metadata or categories as points in time, however their file spelled them."""

import polars as pl

from knn_service.errors import Invalid
from knn_service.tables.inference import measured, shapes
from knn_service.tables.untyped import Column, Origin, UntypedTable
from knn_service.tables.values import convert


def as_instants(name: str, cells: pl.Series) -> pl.Series | None:
    """Float64: numbers as they are, and dates as seconds. None for any other column, or if the dates are ambiguous."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    column = Column(name, cells, Origin("text"))
    if cells.dtype != pl.String or not cells.count():
        return None
    try:
        if holds_dates(cells):
            return measured.datetime(column, UntypedTable.of_column(column)).values
        return convert.as_numbers(column, "", "-")
    except Invalid:
        return None


def holds_dates(cells: pl.Series) -> bool:
    return shapes.holds_dates(Column("", cells, Origin("text")))
