"""Finding the rows at which a column holds given values, or lies in a range."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from knn_service import work

SORTING_BYTES = 32  # a row
KEPT_BYTES = 24
FEW_VALUES = 2  # for which Python's own search is quicker than a call to polars


class Lookup:
    """A sorted copy of a column, with its gaps first, which finds rows in time that follows the matches.

    A row's *rank* is its place in that order, so the rows of a value or a range are a *span* of ranks.
    To save memory, it may sort only the rows `among` which all matches will be; the others then rank last.
    """

    def __init__(self, column: pl.Series, among: pl.Series | None = None) -> None:
        self.n_rows = len(column)
        candidates = column if among is None else column.filter(among)
        self._is_in_order = among is None and not column.has_nulls() and column.is_sorted()
        self.nbytes = 0 if self._is_in_order else KEPT_BYTES * len(column)
        if not self._is_in_order:
            work.reserve(SORTING_BYTES * len(candidates))
            order = candidates.arg_sort()
            candidates = candidates.gather(order)
            if among is not None:
                order = pl.concat([among.arg_true().gather(order), (~among).arg_true()])
            self._order = order.to_numpy().view(np.int32)
        self._sorted = candidates.rechunk()
        self._n_gaps = candidates.null_count()
        known = self._sorted.slice(self._n_gaps)
        self._known: Any = known.to_numpy().data if known.dtype.is_numeric() else known

    def rank_of(self, value: Any, *, after: bool) -> int:
        """Of the first row with at least this value or, `after` it, with more. None stands for the gaps."""
        if value is None:
            return self._n_gaps if after else 0
        return self._n_gaps + (bisect_right if after else bisect_left)(self._known, value)

    @property
    def n_sorted(self) -> int:
        return len(self._sorted)

    def spans(self, values: list[Any] | pl.Series) -> np.ndarray:
        """(values, 2): the first rank of each value, and the one after its last."""
        if len(values) <= FEW_VALUES:
            ranks = [self.rank_of(value, after=after) for value in values for after in (False, True)]
            return np.array(ranks, np.int64).reshape(-1, 2)
        values = pl.Series(values, dtype=self._sorted.dtype)
        ends = [self._sorted.search_sorted(values, "left"), self._sorted.search_sorted(values, "right")]
        return np.column_stack(ends).astype(np.int64)

    def rows_in(self, spans: np.ndarray) -> np.ndarray:
        """Span by span."""
        if len(spans) == 1 and not self._is_in_order:
            return self._order[spans[0, 0] : spans[0, 1]]
        counts = spans[:, 1] - spans[:, 0]
        if len(spans) <= FEW_VALUES + 1 and not self._is_in_order:
            return np.concatenate([self._order[:0], *(self._order[start:end] for start, end in spans.tolist())])
        ranks = np.repeat(spans[:, 0] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return ranks if self._is_in_order else self._order[ranks]

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._is_in_order else self._ranks[rows]

    @cached_property
    def _ranks(self) -> np.ndarray:
        ranks = np.empty(self.n_rows, np.int32)
        ranks[self._order] = np.arange(self.n_rows, dtype=np.int32)
        return ranks


def holding(values: list[Any] | pl.Series, column: pl.Series) -> pl.Series:
    """Whether each cell is one of the values."""
    return column.is_in(pl.Series(values, dtype=column.dtype).implode(), nulls_equal=True)
