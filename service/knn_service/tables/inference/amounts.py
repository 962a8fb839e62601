"""Stored text, and the values that callers compare a column with, as numbers, seconds or ranks."""

from enum import IntEnum

import numpy as np
import polars as pl

from knn_service.tables.conventions import Conventions
from knn_service.tables.features import type_of
from knn_service.tables.inference import measured
from knn_service.tables.table import Feature, Schema
from knn_service.tables.untyped import Column, Origin, UntypedTable
from knn_service.tables.values import convert

JUDGED_TEXTS = 50_000


class Form(IntEnum):
    """How one text is written. The last five are dates."""

    GAP = 0
    OTHER = 1
    NUMBER = 2
    CLEAR = 3
    DAY_FIRST = 4
    MONTH_FIRST = 5
    DOTTED = 6  # in either order, but such dates are written day first everywhere
    EITHER = 7


def forms_of(text: pl.Series) -> np.ndarray:
    """The `Form` of each cell."""
    distinct = text.drop_nulls().unique()
    column = _column(distinct, Conventions())
    by_day = convert.loose_dates(column, day_first=True).to_numpy()
    by_month = convert.loose_dates(column, day_first=False).to_numpy() if convert.has_day_order(column) else by_day
    rules = {
        Form.NUMBER: np.isfinite(convert.loose_numbers(column).to_numpy()) & np.isnan(by_day) & np.isnan(by_month),
        Form.OTHER: np.isnan(by_day) & np.isnan(by_month),
        Form.CLEAR: by_day == by_month,
        Form.DAY_FIRST: np.isnan(by_month),
        Form.MONTH_FIRST: np.isnan(by_day),
        Form.DOTTED: distinct.str.contains(r"^\d+\.").to_numpy(),
    }
    forms = np.select(list(rules.values()), list(rules), Form.EITHER)
    if distinct.is_empty():
        return np.zeros(len(text), np.uint8)
    return text.replace_strict(distinct, forms, default=int(Form.GAP), return_dtype=pl.UInt8).to_numpy()


def amounts_by(counts: np.ndarray, name: str, schema: Schema) -> Feature | None:
    """The feature that a column with so many cells of each `Form` would be, if most are dates or numbers."""
    half = counts[Form.OTHER :].sum() / 2
    if counts[Form.CLEAR :].sum() > half:
        return Feature(name=name, type="datetime", day_first=_day_order(counts, schema))
    return Feature(name=name, type="number") if counts[Form.NUMBER] > half else None


def _day_order(counts: np.ndarray, schema: Schema) -> bool | None:
    if schema.day_first is not None:
        return schema.day_first
    if counts[Form.DAY_FIRST] != counts[Form.MONTH_FIRST]:
        return bool(counts[Form.DAY_FIRST] > counts[Form.MONTH_FIRST])
    if counts[Form.DOTTED] and not counts[Form.EITHER]:
        return True
    return next((feature.day_first for feature in schema.coded.values() if feature.day_first is not None), None)


def last_year_in(text: pl.Series) -> int | None:
    """That two digits stand for, as a fit would choose it for these dates."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    column = _column(distinct.gather_every(1 + len(distinct) // JUDGED_TEXTS), Conventions())
    feature = measured.datetime(column, UntypedTable.of_column(column)).feature
    return feature.last_year if feature else None


def as_amounts(text: pl.Series, feature: Feature, schema: Schema) -> pl.Series:
    """Float64, with null for a text that is no value of this feature."""
    return type_of(feature).compared(_column(text, Conventions(rules=schema.rules)))


def _column(text: pl.Series, conventions: Conventions) -> Column:
    """One whose odd cells are passed over."""
    return Column("", text, Origin("text", conventions=conventions, skipped={}))
