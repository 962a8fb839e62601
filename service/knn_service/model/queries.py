"""Rows to predict, turned into a model's points, with warnings about what an answer will rest on."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import float64, int64

from knn_service import work
from knn_service.errors import shorten
from knn_service.jit import given, kernel
from knn_service.model.block import Block
from knn_service.model.guide.space import Guide
from knn_service.model.prose import Texts, texts_in
from knn_service.model.rows import Rows
from knn_service.model.scaling import Scaling
from knn_service.model.vocabulary import UNSEEN
from knn_service.tables import MAX_MAGNITUDE, Notice, Table, cells_getter, item_names, list_name, type_of, with_vectors
from knn_service.text import MAX_CHARACTERS, Terms

MAX_WARNINGS = 20
_NUMBERS = {int, float, type(None)}
PLAIN_CHARACTERS = 1 << 13  # of text, which take a few milliseconds to encode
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
    texts: Texts = ()
    unusual: np.ndarray | None = None  # (3, features) if any: the values that are missing, unseen and out of range

    def skipping(self, reasons: Mapping[int, str]) -> "Queries":
        """With these rows unanswered too. Their reasons come first among the warnings."""
        new = {row: reason for row, reason in reasons.items() if row not in self.skipped}
        first: list[Notice] = [{"row": row, "msg": new[row]} for row in heapq.nsmallest(MAX_WARNINGS, new)]
        return self.warning_of(first)._replace(n_warnings=self.n_warnings + len(new), skipped={**self.skipped, **new})

    def take(self, rows: slice) -> "Queries":
        """Only what an explanation needs."""
        return Queries(self.points[rows], self.values[rows], [], texts=[each[rows] for each in self.texts])

    def warning_of(self, first: list[Notice]) -> "Queries":
        return self._replace(warnings=(first + self.warnings)[:MAX_WARNINGS], n_warnings=self.n_warnings + len(first))


class Encoder:
    """Turns rows into one model's points: categories become codes, gaps are filled, and odd values get a warning.

    The predictor and evaluation use it. A row's cells are taken numbers first, and then texts and categories.
    A `discreet` one warns of gaps only, since other warnings tell what the training rows hold.
    """

    def __init__(self, rows: Rows, scaling: Scaling, *, discreet: bool = False) -> None:
        schema = rows.schema
        self._space = rows.space
        self._vocabularies = rows.vocabularies
        self._features = schema.as_held
        self._n_numeric = len(schema.numeric)
        self._width = len(schema.features)
        self._prose = range(self._n_numeric, self._n_numeric + len(schema.prose))
        self._types = {
            place: type_of(feature) for place, feature in enumerate(self._features) if feature.type != "number"
        }
        self._coded = [(place, self._types[place].plain) for place in (*schema.coded, *self._prose)]
        self._categories = list(enumerate(self._vocabularies, self._n_numeric))[len(schema.prose) :]
        self._sentinels = schema.conventions.sentinels
        self._reads_plainly = not (schema.prose and (schema.encoder or schema.missing))
        self._rows = rows
        self._vector = _vector_name(schema.names)
        places = {name: place for place, name in enumerate(schema.names)}
        self._by_name = cells_getter([feature.name for feature in self._features])
        self._by_place = cells_getter([places[feature.name] for feature in self._features]) if schema.textual else None
        least_codes = [UNSEEN] * len(schema.prose) + [0] * len(schema.categorical)
        self._low = np.maximum([*scaling.low, *least_codes], -MAX_MAGNITUDE)
        self._high = np.minimum([*scaling.high, *[np.inf] * len(schema.textual)], MAX_MAGNITUDE)
        anywhere = np.full(self._width, np.inf)
        self._unwarned = (-anywhere, anywhere) if discreet else (self._low, self._high)
        self._gap_codes = np.array([each.codes.get(None, np.nan) for each in self._vocabularies])
        self._knows_gaps = not np.isnan(self._gap_codes).all()

    def of_table(self, table: Table, *, skip_bad_rows: bool = False) -> Queries:
        work.reserve(8 * len(table) * table.schema.width)
        codes = [each.encode(column) for each, column in zip(self._vocabularies, table.texts, strict=True)]
        values = np.ascontiguousarray(np.column_stack([table.numbers, *codes]) if codes else table.numbers, np.float64)
        if table.skipped:
            values[list(table.skipped)] = self._stand_in(self._rows.values)
        queries = self._finish(values, texts_in(table), with_vectors(table), skip_bad_rows=skip_bad_rows)
        queries = queries.warning_of(table.warnings + _text_warnings(table))._replace(kept=table.kept or _NOTHING)
        return queries.skipping(table.skipped) if table.skipped else queries

    def of_plain(self, rows: Sequence[Any]) -> Queries | None:
        """A short cut for a few JSON rows of numbers, nulls and known categories; None for any others."""
        if not self._reads_plainly:
            return None
        try:
            cells = [self._plain_row(row) for row in rows]
            texts = self._plain_texts(cells) if self._prose else ()
            if not cells or not set(map(type, chain.from_iterable(cells))) <= _NUMBERS:
                return None
            values = np.array(cells, np.float64)
        except (KeyError, TypeError, OverflowError):
            return None
        if self._sentinels and np.isin(values[:, : self._n_numeric], self._sentinels).any():
            return None
        has_gaps = self._knows_gaps and any(None in (row.values() if type(row) is dict else row) for row in rows)
        if not (has_gaps or _find_unusual.unchecked(values, self._low, self._high, _NO_PLACES)):
            points = self._points(values, texts)
            return (
                None
                if self._space.cosine and any(self._space.misfits(points, are_unusual=False))
                else Queries(points, values, [], texts=texts)
            )
        gaps = [row.count(None) for row in cells]
        if np.count_nonzero(abs(values) <= MAX_MAGNITUDE) + sum(gaps) < values.size or (
            self._n_numeric in gaps and not texts
        ):
            return None
        queries = self._finish(values, texts, None, skip_bad_rows=True)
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
        if not self._types:
            return row
        cells = list(row)
        for place, vocabulary in self._categories:
            cell = cells[place]
            if type(cell) is not str and (cell is not None or not self._n_numeric):
                cell = self._types[place].plain(cell)
                if cell is None:
                    raise TypeError
            cells[place] = vocabulary.codes[cell]
        for place, plain in self._coded:
            cells[place] = plain(cells[place])
            if cells[place] is None:
                raise TypeError
        return cells

    def _plain_texts(self, rows: list[Any]) -> Texts:
        """Takes the texts out of the rows, and leaves their codes."""
        texts = [[row[place] for row in rows] for place in self._prose]
        if sum(map(len, chain.from_iterable(texts))) > PLAIN_CHARACTERS:
            raise TypeError
        for place, vocabulary in zip(self._prose, self._vocabularies, strict=False):
            for row in rows:
                row[place] = vocabulary.codes.get(row[place], UNSEEN)
        return texts

    def _finish(self, values: np.ndarray, texts: Texts, table: Table | None, *, skip_bad_rows: bool) -> Queries:
        """`table` is absent for plain rows, which have no unseen category and no stored vector."""
        categories = table.texts if table else ()
        places = np.empty((MAX_WARNINGS, 2), np.int64)
        n_unusual = count = _find_unusual(values, self._low, self._high, places)
        if count and self._unwarned[0] is not self._low:
            count = _find_unusual(values, *self._unwarned, places)
        unusual = self._count_unusual(values, table, n_unusual)
        warnings = [self._warning(values, row, place, categories) for row, place in places[:count].tolist()]
        if n_unusual and not self._space.guide:
            numbers = values[:, : self._n_numeric]
            values = np.hstack([self._space.filled(numbers), values[:, self._n_numeric :]])
        points = self._points(values, texts, table.vectors if table else None)
        skipped = {}
        for error in self._space.misfits(points, are_unusual=n_unusual > 0):
            if not skip_bad_rows:
                raise error
            skipped[error.faults[0].row or 0] = error.detail
        queries = Queries(points, values, warnings, count, texts=texts, unusual=unusual)
        if not skipped:
            return queries
        points[list(skipped)] = self._stand_in(self._rows.points)
        return queries.skipping(skipped)

    def _count_unusual(self, values: np.ndarray, table: Table | None, n_found: int) -> np.ndarray | None:
        """A missing category counts as missing, whether or not a training row lacks it too."""
        counts = np.zeros((3, self._width), np.int64)
        missing, unseen, out_of_range = counts
        textual = slice(self._n_numeric, None)
        if table:
            missing[textual] = [column.null_count() for column in table.texts]
        else:
            missing[textual] = (values[:, textual] == self._gap_codes).sum(axis=0)
        if n_found:
            missing += np.isnan(values).sum(axis=0)
            out_of_range[:] = ((values < self._low) | (values > self._high)).sum(axis=0)
            unseen[textual] = (out_of_range[textual] - missing[textual] * np.isnan(self._gap_codes)).clip(0)
            out_of_range[textual] = 0
        return counts if counts.any() else None

    def _points(self, values: np.ndarray, texts: Texts, vectors: np.ndarray | None = None) -> np.ndarray:
        space = self._space
        if space.points_are_values:
            return values
        place = partial(self._placed, space.guide, values) if space.guide else None
        return space.points(values, texts, vectors, place).astype(np.float64, copy=False)

    def _placed(self, guide: Guide, values: np.ndarray, rows: slice, terms: Sequence[Terms]) -> np.ndarray:
        return guide.query_points(self._rows.keys_of(values[rows]), values[rows], terms, self._rows.corrections)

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


def own_queries(rows: Rows, numbers: np.ndarray) -> Queries:
    """Training rows, each at its stored point. Under the learned metric, its own label had no part in that."""
    work.reserve(24 * len(numbers) * max(rows.schema.width, len(rows.space.factors)))
    values = rows.gather(Block.unfilled, numbers)
    return Queries(rows.points(numbers).astype(np.float64), values, [], own_rows=numbers, texts=rows.texts(numbers))


def _text_warnings(table: Table) -> list[Notice]:
    warnings: list[Notice] = []
    for feature, texts in zip(table.schema.prose, table.prose, strict=True):
        lengths = texts.str.len_chars()
        is_wordless = ~texts.str.contains(r"[^\pP\pZ\pC]") & (table.schema.encoder is None)
        for rows, message in (
            (lengths.is_null(), "The text is missing, so it is like no row's that has one."),
            (is_wordless, "The text has no word, so it counts as missing."),
            (lengths > MAX_CHARACTERS, f"Only the first {MAX_CHARACTERS:,} characters of the text count."),
        ):
            unusual = (row for row in rows.arg_true() if row not in table.skipped)
            warnings += [{"row": row, "feature": feature.name, "msg": message} for row in unusual]
    return warnings


def _vector_name(names: list[str]) -> str | None:
    """The name of the list-valued column, if the features are its items and nothing else."""
    column = list_name(names[0])
    return column if column != names[0] and names == item_names(column, len(names)) else None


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
