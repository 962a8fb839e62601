"""A category. Two that differ are 1 apart, whatever they are."""

from typing import Any

import polars as pl

from knn_service.tables.features.base import Type
from knn_service.tables.table import Schema
from knn_service.tables.untyped import Column
from knn_service.tables.values import convert, missing
from knn_service.tables.values.scalars import category_text, shown_category


class Category(Type):
    """Held as text, in the one spelling by which it is compared."""

    def read(self, sent: Column, schema: Schema, model: str) -> pl.Series:
        column = missing.present(sent, schema.markers.get(self.feature.name))
        return convert.as_codes(column, self.feature.kind, self.feature.digits)

    def plain(self, cell: Any) -> str | None:
        """Good only if the model knows the category."""
        if type(cell) is str:
            return cell
        return category_text(cell) if type(cell) in (int, float, bool) else None

    def shown(self, held: str | None) -> Any:
        return shown_category(held, self.feature.kind)
