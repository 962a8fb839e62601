"""Rows to predict, turned into a model's points, with warnings about what an answer will rest on."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import float64, int64

from knn_service import work
from knn_service.errors import shorten
from knn_service.jit import given, kernel
from knn_service.model.rows import Rows
from knn_service.model.scaling import Scaling
from knn_service.tables import MAX_MAGNITUDE, Notice, Table, category_text, datetime_seconds, item_names, list_name

MAX_WARNINGS = 20
_NUMBERS = {int, float, type(None)}
_SCALARS = {int, float, bool}
_NO_PLACES = np.empty((0, 2), np.int64)


class Queries(NamedTuple):
    """Rows that are ready to be searched for."""

    points: np.ndarray  # (rows, axes) float64
    warnings: list[Notice]


class Encoder:
    """Turns rows into one model's points: categories become codes, gaps are filled, and odd values get a warning.

    The predictor and evaluation use it. A row's cells are taken numbers first, and then categories.
    """

    def __init__(self, rows: Rows, scaling: Scaling) -> None:
        schema = rows.schema
        self._space = rows.space
        self._vocabularies = rows.categories
        self._features = (*schema.numeric, *schema.categorical)
        self._n_numeric = len(schema.numeric)
        self._width = len(schema.features)
        self._dates = schema.dates
        self._vector = _vector_name(schema.names)
        places = {name: place for place, name in enumerate(schema.names)}
        self._by_name = _getter([feature.name for feature in self._features])
        self._by_place = _getter([places[feature.name] for feature in self._features]) if schema.categorical else None
        self._low = np.maximum([*scaling.low, *[0] * len(schema.categorical)], -MAX_MAGNITUDE)
        self._high = np.minimum([*scaling.high, *[np.inf] * len(schema.categorical)], MAX_MAGNITUDE)

    def of_table(self, table: Table) -> Queries:
        work.reserve(8 * len(table) * self._width)
        codes = [each.encode(column) for each, column in zip(self._vocabularies, table.categories, strict=True)]
        values = np.ascontiguousarray(np.column_stack([table.numbers, *codes]) if codes else table.numbers, np.float64)
        warnings = self._warnings(values, table.categories)
        return self._finish(values, (table.warnings + warnings)[:MAX_WARNINGS])

    def of_plain(self, rows: Sequence[Any]) -> Queries | None:
        """A short cut for a few JSON rows of numbers, nulls and known categories; None for any others."""
        try:
            cells = [self._plain_row(row) for row in rows]
            if not cells or not set(map(type, chain.from_iterable(cells))) <= _NUMBERS:
                return None
            values = np.array(cells, np.float64)
        except (KeyError, TypeError, OverflowError):
            return None
        if not _find_unusual.unchecked(values, self._low, self._high, _NO_PLACES):
            return self._finish(values, [])
        gaps = [row.count(None) for row in cells]
        if np.count_nonzero(abs(values) <= MAX_MAGNITUDE) + sum(gaps) < values.size or self._n_numeric in gaps:
            return None
        return self._finish(values, self._warnings(values, ()))

    def _plain_row(self, row: Any) -> Sequence[Any]:
        if self._vector and type(row) is dict and type(row.get(self._vector)) is list:
            row = row[self._vector]
        if type(row) is dict:
            row = self._by_name(row)
        elif type(row) is not list or len(row) != self._width:
            raise TypeError
        elif self._by_place:
            row = self._by_place(row)
        if not (self._vocabularies or self._dates):
            return row
        cells = list(row)
        for place, vocabulary in enumerate(self._vocabularies, self._n_numeric):
            cell = cells[place]
            if type(cell) is not str and (cell is not None or not self._n_numeric):
                if type(cell) not in _SCALARS:
                    raise TypeError
                cell = category_text(cell)
            cells[place] = vocabulary.codes[cell]
        for place in self._dates:
            seconds = datetime_seconds(cells[place])
            if seconds is None:
                raise TypeError
            cells[place] = seconds
        return cells

    def _finish(self, values: np.ndarray, warnings: list[Notice]) -> Queries:
        if warnings:
            numbers = values[:, : self._n_numeric]
            values = np.hstack([self._space.filled(numbers), values[:, self._n_numeric :]])
        points = self._space.points(values)
        if warnings and self._space.magnifies:
            self._space.check_reach(points)
        self._space.check_directions(points)
        return Queries(points, warnings)

    def _warnings(self, values: np.ndarray, categories: Sequence[pl.Series]) -> list[Notice]:
        places = np.empty((MAX_WARNINGS, 2), np.int64)
        count = _find_unusual(values, self._low, self._high, places)
        return [self._warning(values, row, place, categories) for row, place in places[:count].tolist()]

    def _warning(self, values: np.ndarray, row: int, place: int, categories: Sequence[pl.Series]) -> Notice:
        if place >= self._n_numeric:
            category = categories[place - self._n_numeric][row]
            what = "A missing value" if category is None else f"The category '{shorten(category)}'"
            message = f"{what} is in no training row, so it differs from all of them."
        elif np.isnan(values[row, place]):
            message = "The value is missing, and the training median stands in for it."
        else:
            side = "below" if values[row, place] < self._low[place] else "above"
            message = f"The value is far {side} the training range; check its unit."
        return {"row": row, "feature": self._features[place].name, "msg": message}


def _vector_name(names: list[str]) -> str | None:
    """The name of the list-valued column, if the features are its items and nothing else."""
    column = list_name(names[0])
    return column if column != names[0] and names == item_names(column, len(names)) else None


def _getter(keys: list[Any]) -> Callable[[Any], Sequence[Any]]:
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


@kernel(given(float64, 2), given(float64), given(float64), int64[:, ::1])
def _find_unusual(values: np.ndarray, low: np.ndarray, high: np.ndarray, places: np.ndarray) -> int:
    """Counts the cells that are NaN or out of range, and fills `places` with the (row, place) of the first ones.

    An unseen category's code is below 0.
    """
    count = 0
    for row in range(len(values)):
        for place in range(len(low)):
            if not low[place] <= values[row, place] <= high[place]:
                if count < len(places):
                    places[count, 0] = row
                    places[count, 1] = place
                count += 1
    return count
