"""Rows to predict, turned into a model's points, with warnings about what an answer will rest on."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import float64, int64

from knn_service import work
from knn_service.errors import shorten
from knn_service.jit import given, kernel
from knn_service.model.block import Block
from knn_service.model.rows import Rows
from knn_service.model.scaling import Scaling
from knn_service.tables import MAX_MAGNITUDE, Notice, Table, category_text, coded_number, item_names, list_name

MAX_WARNINGS = 20
_NUMBERS = {int, float, type(None)}
_SCALARS = {int, float, bool}
_NOTHING: Any = MappingProxyType({})
_NO_PLACES = np.empty((0, 2), np.int64)


class Queries(NamedTuple):
    """Rows that are ready to be searched for."""

    points: np.ndarray  # (rows, axes) float64
    values: np.ndarray  # (rows, features), from which the points were made
    warnings: list[Notice]  # the first ones
    n_warnings: int = 0
    skipped: Mapping[int, str] = _NOTHING  # why a row gets no answer; its point is a stand-in
    kept: Mapping[str, pl.Series] = _NOTHING  # columns for the answer
    own_rows: np.ndarray | None = None  # if the queries are training rows: their row numbers

    def skipping(self, reasons: Mapping[int, str]) -> "Queries":
        """With these rows unanswered too. Their reasons come first among the warnings."""
        new = {row: reason for row, reason in reasons.items() if row not in self.skipped}
        first: list[Notice] = [{"row": row, "msg": new[row]} for row in heapq.nsmallest(MAX_WARNINGS, new)]
        return self.warning_of(first)._replace(n_warnings=self.n_warnings + len(new), skipped={**self.skipped, **new})

    def warning_of(self, first: list[Notice]) -> "Queries":
        return self._replace(warnings=(first + self.warnings)[:MAX_WARNINGS], n_warnings=self.n_warnings + len(first))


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
        self._coded = schema.coded
        self._sentinels = schema.conventions.sentinels
        self._rows = rows
        self._vector = _vector_name(schema.names)
        places = {name: place for place, name in enumerate(schema.names)}
        self._by_name = _getter([feature.name for feature in self._features])
        self._by_place = _getter([places[feature.name] for feature in self._features]) if schema.categorical else None
        self._low = np.maximum([*scaling.low, *[0] * len(schema.categorical)], -MAX_MAGNITUDE)
        self._high = np.minimum([*scaling.high, *[np.inf] * len(schema.categorical)], MAX_MAGNITUDE)

    def of_table(self, table: Table, *, skip_bad_rows: bool = False) -> Queries:
        work.reserve(8 * len(table) * self._width)
        codes = [each.encode(column) for each, column in zip(self._vocabularies, table.categories, strict=True)]
        values = np.ascontiguousarray(np.column_stack([table.numbers, *codes]) if codes else table.numbers, np.float64)
        if table.skipped:
            values[list(table.skipped)] = self._stand_in(self._rows.values)
        queries = self._finish(values, table.categories, skip_bad_rows=skip_bad_rows)
        warnings = (table.warnings + queries.warnings)[:MAX_WARNINGS]
        queries = queries._replace(
            warnings=warnings, n_warnings=len(table.warnings) + queries.n_warnings, kept=table.kept or _NOTHING
        )
        return queries.skipping(table.skipped) if table.skipped else queries

    def of_own(self, numbers: np.ndarray) -> Queries:
        """Training rows, each at its stored point. Under the learned metric, its own label had no part in that."""
        work.reserve(24 * len(numbers) * max(self._width, len(self._space.factors)))
        values = self._rows.gather(Block.unfilled, numbers)
        return Queries(self._rows.points(numbers).astype(np.float64), values, [], own_rows=numbers)

    def of_plain(self, rows: Sequence[Any]) -> Queries | None:
        """A short cut for a few JSON rows of numbers, nulls and known categories; None for any others."""
        try:
            cells = [self._plain_row(row) for row in rows]
            if not cells or not set(map(type, chain.from_iterable(cells))) <= _NUMBERS:
                return None
            values = np.array(cells, np.float64)
        except (KeyError, TypeError, OverflowError):
            return None
        if self._sentinels and np.isin(values[:, : self._n_numeric], self._sentinels).any():
            return None
        if not _find_unusual.unchecked(values, self._low, self._high, _NO_PLACES):
            points = self._points(values)
            return (
                None
                if self._space.cosine and any(self._space.misfits(points, are_unusual=False))
                else Queries(points, values, [])
            )
        gaps = [row.count(None) for row in cells]
        if np.count_nonzero(abs(values) <= MAX_MAGNITUDE) + sum(gaps) < values.size or self._n_numeric in gaps:
            return None
        queries = self._finish(values, (), skip_bad_rows=True)
        return None if queries.skipped else queries

    def _plain_row(self, row: Any) -> Sequence[Any]:
        if self._vector and type(row) is dict and type(row.get(self._vector)) is list:
            row = row[self._vector]
        if type(row) is dict:
            row = self._by_name(row)
        elif type(row) is not list or len(row) != self._width:
            raise TypeError
        elif self._by_place:
            row = self._by_place(row)
        if not (self._vocabularies or self._coded):
            return row
        cells = list(row)
        for place, vocabulary in enumerate(self._vocabularies, self._n_numeric):
            cell = cells[place]
            if type(cell) is not str and (cell is not None or not self._n_numeric):
                if type(cell) not in _SCALARS:
                    raise TypeError
                cell = category_text(cell)
            cells[place] = vocabulary.codes[cell]
        for place, feature in self._coded.items():
            cells[place] = coded_number(feature, cells[place])
            if cells[place] is None:
                raise TypeError
        return cells

    def _finish(self, values: np.ndarray, categories: Sequence[pl.Series], *, skip_bad_rows: bool) -> Queries:
        places = np.empty((MAX_WARNINGS, 2), np.int64)
        count = _find_unusual(values, self._low, self._high, places)
        warnings = [self._warning(values, row, place, categories) for row, place in places[:count].tolist()]
        if count and not self._space.guide:
            numbers = values[:, : self._n_numeric]
            values = np.hstack([self._space.filled(numbers), values[:, self._n_numeric :]])
        points = self._points(values)
        skipped = {}
        for error in self._space.misfits(points, are_unusual=count > 0):
            if not skip_bad_rows:
                raise error
            skipped[error.faults[0].row or 0] = error.detail
        if not skipped:
            return Queries(points, values, warnings, count)
        points[list(skipped)] = self._stand_in(self._rows.points)
        return Queries(points, values, warnings, count).skipping(skipped)

    def _points(self, values: np.ndarray) -> np.ndarray:
        guide = self._space.guide
        if guide is None:
            return self._space.points(values)
        return guide.query_points(self._rows.keys_of(values), values, self._rows.corrections)

    def _stand_in(self, of_rows: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A training row is searched for in a skipped row's place, so that the rows keep their numbers."""
        return of_rows(self._rows.at(np.zeros(1, np.int64)))

    def _warning(self, values: np.ndarray, row: int, place: int, categories: Sequence[pl.Series]) -> Notice:
        if place >= self._n_numeric:
            category = categories[place - self._n_numeric][row]
            what = "A missing value" if category is None else f"The category '{shorten(category)}'"
            message = f"{what} is in no training row, so it differs from all of them."
        elif np.isnan(values[row, place]):
            instead = "the guide allows for that" if self._space.guide else "the training median stands in for it"
            message = f"The value is missing, and {instead}."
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
