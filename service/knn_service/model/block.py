"""Rows that were indexed together. A block never changes, and successive versions of a model share it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import OutOfSpace
from knn_service.model.filtering.lookup import Lookup
from knn_service.model.guide.space import Guide
from knn_service.model.prose import texts_in
from knn_service.model.space import Space
from knn_service.tables import Table
from knn_service.tables.table import rows_of
from knn_service.text import Terms

LONG_TEXT = 1024  # bytes of a row


class Block:
    """Its rows are in order of arrival.

    `targets` are class codes, or the labels as float64. `codes` has an array per textual feature.
    """

    scores = np.zeros(0, np.float32)  # under a guide, the first of each row's

    def __init__(
        self,
        table: Table,
        codes: list[np.ndarray],
        classes: np.ndarray | None,
        space: Space,
        keys: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        assert table.labels is not None and table.ids is not None and table.arrivals is not None
        self.moves = table.moves
        self.ids = table.ids.rechunk()
        self._ids_are_arrivals = self.ids.dtype == pl.Int64 and np.array_equal(self.id_array, table.arrivals)
        self.arrivals = self.id_array if self._ids_are_arrivals else table.arrivals
        self.weights = table.weights
        self.metadata = tuple(column.rechunk() for column in table.metadata)
        labels = table.labels.rechunk()
        self.labels = labels if classes is None else None
        self.targets = labels.cast(pl.Float64).to_numpy() if classes is None else classes
        work.reserve(table.numbers.nbytes * 2 + len(table) * (64 + 16 * len(codes)))
        values = space.filled(table.numbers)
        self.gaps = None if values is table.numbers else np.packbits(np.isnan(table.numbers), axis=1)
        if codes:
            narrow = [column.astype(np.min_scalar_type(column.max())) for column in codes]
            values = np.column_stack([values, *narrow]).astype(np.result_type(values, np.float32, *narrow), copy=False)
        self.corrections = table.corrections
        self._n_numeric = space.n_numeric
        with work.temporarily():
            place = partial(self._placed, space.guide, values, keys, table.hashes) if space.guide else None
            points = space.points(values, texts_in(table), table.vectors, place)
        if not space.points_are_values:
            work.reserve(2 * points.nbytes)
        if space.guide:
            self.scores = points[:, space.guide.scores.start].copy()
        space.check_directions(points, self.ids)
        self.index = space.index(points)
        self._values = None if space.points_are_values else values
        self.lookups: dict[tuple[Any, ...], Lookup] = {}
        self.readings: dict[Hashable, Any] = {}  # what `columns` has found out about stored text
        text_bytes = table.text_bytes()
        self.long_texts = text_bytes if text_bytes is not None and text_bytes.max() > LONG_TEXT else None
        self.longest_text = 0 if self.long_texts is None else int(self.long_texts.max())
        self.longest_name = self.longest_text and max(_longest(labels), _longest(self.ids))

    def _placed(
        self,
        guide: Guide,
        values: np.ndarray,
        keys: Callable[[np.ndarray], np.ndarray],
        hashes: np.ndarray | None,
        rows: slice,
        terms: Sequence[Terms],
    ) -> np.ndarray:
        numbers = np.arange(rows.start, rows.stop)
        own_keys = keys(self._with_gaps(values[rows], numbers))
        points = guide.training_points(
            own_keys, values[rows], terms, rows_of(hashes, rows), self.are_corrections(numbers)
        )
        return points.astype(np.float32)

    def _with_gaps(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64)
        if self.gaps is not None:
            values[:, : self._n_numeric][self.missing(rows)] = np.nan
        return values

    def unfilled(self, rows: np.ndarray) -> np.ndarray:
        """The values as float64, with NaN for each gap."""
        return self._with_gaps(self.values(rows), rows)

    def are_corrections(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(rows.shape, bool) if self.corrections is None else self.corrections[rows]

    def moves_of(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(rows.shape, np.int64) if self.moves is None else self.moves[rows]

    def text_bytes(self, rows: np.ndarray) -> np.ndarray:
        """Of each row, or 0 if no row has much."""
        return np.zeros(rows.shape, np.int64) if self.long_texts is None else self.long_texts[rows]

    def __len__(self) -> int:
        return len(self.ids)

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self.index.take(rows) if self._values is None else self._values[rows]

    def feature(self, place: int) -> np.ndarray:
        return self.index.column(place) if self._values is None else self._values[:, place]

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        assert self.weights is not None
        return self.weights[rows]

    def missing(self, rows: np.ndarray) -> np.ndarray:
        """Which numeric features of these rows were filled in."""
        if self.gaps is None:
            return np.zeros((len(rows), self._n_numeric), bool)
        return np.unpackbits(self.gaps[rows], axis=1, count=self._n_numeric).view(bool)

    def number_column(self, place: int) -> pl.Series:
        """One numeric feature as Float64, with null for each gap."""
        values = self.feature(place).astype(np.float64)
        if self.gaps is not None:
            values[self.gaps[:, place >> 3] & (128 >> (place & 7)) > 0] = np.nan
        return pl.Series(values, nan_to_null=True)

    @cached_property
    def id_array(self) -> np.ndarray:
        return self.ids.to_numpy()

    def lookup(
        self, key: tuple[Any, ...], column: Callable[["Block"], pl.Series], candidates: Callable[[pl.Series], pl.Series]
    ) -> Lookup:
        """Of a column, whose name comes first in the `key`. With no room to keep one, only of its `candidates`."""
        if key not in self.lookups:
            cells = column(self)
            try:
                self.lookups[key] = Lookup(cells)
            except OutOfSpace:
                return Lookup(cells, candidates(cells).fill_null(False))
        return self.lookups[key]

    @cached_property
    def nbytes(self) -> int:
        shared = self.labels is not None and self.labels.dtype == pl.Float64
        arrays = (
            self.index,
            self._values,
            self.gaps,
            self.weights,
            self.scores,
            self.corrections,
            None if self._ids_are_arrivals else self.arrivals,
            self.moves,
            self.long_texts,
            None if shared else self.targets,
        )
        columns = (self.ids, self.labels, *self.metadata)
        views = sum(16 * len(column) for column in columns if column is not None and column.dtype == pl.String)
        return (
            sum(array.nbytes for array in arrays if array is not None)
            + sum(int(column.estimated_size()) for column in columns if column is not None)
            + views
        )


def _longest(column: pl.Series) -> int:
    return int(column.str.len_bytes().to_numpy().max()) if column.dtype == pl.String else 0
