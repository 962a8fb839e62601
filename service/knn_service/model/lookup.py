"""Finding the rows at which a column holds given values."""

import numpy as np
import polars as pl

from knn_service import work

SORTING_BYTES = 32  # a row
KEPT_BYTES = 20


class Lookup:
    """A sorted copy of a column, which finds rows in time that follows the matches."""

    def __init__(self, column: pl.Series) -> None:
        in_order = not column.has_nulls() and column.is_sorted()
        work.reserve(0 if in_order else SORTING_BYTES * len(column))
        self._order = None if in_order else column.arg_sort().to_numpy()
        self._sorted = (column if self._order is None else column.gather(self._order)).rechunk()
        self.nbytes = 0 if in_order else KEPT_BYTES * len(column)

    def find(self, values: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The matching rows, value by value, and how many there are for each value."""
        starts = self._sorted.search_sorted(values, "left").to_numpy().astype(np.int64)
        counts = self._sorted.search_sorted(values, "right").to_numpy() - starts
        places = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return places if self._order is None else self._order[places].astype(np.int64), counts


def scan(column: pl.Series, values: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """`Lookup.find`, with no copy of any but the matching rows."""
    matching = column.is_in(values.implode(), nulls_equal=True).arg_true().to_numpy().astype(np.int64)
    places, counts = Lookup(column.gather(matching)).find(values)
    return matching[places], counts
