"""Rows that were indexed together. A block never changes, and successive versions of a model share it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from knn_service import work
from knn_service.matrices import row_slices
from knn_service.model.guide.space import Guide
from knn_service.model.space import Space
from knn_service.tables import Table

SORTING_BYTES = 32  # a row
CELLS_AT_ONCE = 1 << 20


class Lookup:
    """Finds the rows at which a column holds given values, in time that follows the matches."""

    def __init__(self, column: pl.Series) -> None:
        in_order = not column.has_nulls() and column.is_sorted()
        work.reserve(0 if in_order else SORTING_BYTES * len(column))
        self._order = None if in_order else column.arg_sort().to_numpy()
        self._sorted = (column if self._order is None else column.gather(self._order)).rechunk()

    def find(self, values: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The matching rows, value by value, and how many there are for each value."""
        starts = self._sorted.search_sorted(values, "left").to_numpy().astype(np.int64)
        counts = self._sorted.search_sorted(values, "right").to_numpy() - starts
        places = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return places if self._order is None else self._order[places].astype(np.int64), counts


class Block:
    """`targets` are class codes, or the labels as float64. `codes` has an array per categorical feature."""

    scores = np.zeros(0, np.float32)  # under a guide, the first of each row's

    def __init__(
        self,
        table: Table,
        codes: list[np.ndarray],
        classes: np.ndarray | None,
        space: Space,
        keys: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        assert table.labels is not None and table.ids is not None
        self.ids = table.ids.rechunk()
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
        points = self._guided_points(space.guide, values, keys, table.hashes) if space.guide else space.points(values)
        space.check_directions(points, self.ids)
        self.index = space.index(points)
        self._values = values if space.projected else None
        self.lookups: dict[str | None, Lookup] = {}

    def _guided_points(
        self, guide: Guide, values: np.ndarray, keys: Callable[[np.ndarray], np.ndarray], hashes: np.ndarray | None
    ) -> np.ndarray:
        work.reserve(8 * len(values) * len(guide.factors))
        points = np.empty((len(values), len(guide.factors)), np.float32)
        for rows in row_slices(values.shape, CELLS_AT_ONCE):
            own = values[rows]
            own_keys = keys(self._with_gaps(own, np.arange(rows.start, rows.stop)))
            points[rows] = guide.training_points(own_keys, own, None if hashes is None else hashes[rows])
        self.scores = points[:, guide.scores.start].copy()
        return points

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

    def missing_in(self, place: int, rows: np.ndarray) -> np.ndarray:
        if self.gaps is None:
            return np.zeros(len(rows), bool)
        return self.gaps[rows, place >> 3] & (128 >> (place & 7)) > 0

    @cached_property
    def id_array(self) -> np.ndarray:
        return self.ids.to_numpy()

    def lookup(self, name: str | None, column: Callable[[], pl.Series]) -> Lookup:
        """The lookup for a column, or for the ids with `None`, made when it is first needed."""
        if name not in self.lookups:
            self.lookups[name] = Lookup(column())
        return self.lookups[name]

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
            None if shared else self.targets,
        )
        columns = (self.ids, self.labels, *self.metadata)
        views = sum(16 * len(column) for column in columns if column is not None and column.dtype == pl.String)
        return (
            sum(array.nbytes for array in arrays if array is not None)
            + sum(int(column.estimated_size()) for column in columns if column is not None)
            + views
        )
