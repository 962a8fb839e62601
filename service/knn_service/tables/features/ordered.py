"""A category from a list that runs from the lowest to the highest. It is measured as a number is."""

from typing import Any

import polars as pl

from knn_service.errors import listing
from knn_service.tables.features.base import Type, or_gap
from knn_service.tables.table import Schema
from knn_service.tables.untyped import Column
from knn_service.tables.values import convert, missing
from knn_service.tables.values.scalars import shown_category


class Ordered(Type):
    """Held as its rank."""

    def read(self, sent: Column, schema: Schema, model: str) -> pl.Series:
        column = missing.present(sent, schema.markers.get(self.feature.name))
        problem = f"where {model} takes one of {listing(self.feature.order)}"
        return convert.as_ranks(column, self.feature, problem, f"Send one of those, {or_gap(sent)}")

    def plain(self, cell: Any) -> int | None:
        order = self.feature.order
        return order.index(cell) if type(cell) is str and cell in order else None

    def shown(self, held: float) -> Any:
        return shown_category(self.feature.order[round(held)], self.feature.kind)

    def compared(self, sent: Column) -> pl.Series:
        return convert.as_ranks(sent, self.feature, "", "")

    def exported(self, held: pl.Series) -> pl.Series:
        order = self.feature.order
        return pl.Series(order, dtype=pl.Enum(order)).gather(held.cast(pl.UInt32))

    def imported(self, exported: pl.Series) -> pl.Series:
        return exported.cast(pl.String).cast(pl.Enum(self.feature.order)).to_physical()
