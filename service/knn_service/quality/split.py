"""Which training rows may score which. Rows go by their *places* in the order of arrival."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import refusal, shorten
from knn_service.matrices import row_slices
from knn_service.model import Model, Neighbors, SplitColumns
from knn_service.model.filtering.columns import column_named, instants_named
from knn_service.model.hashing import id_hashes, scrambled, text_hashes
from knn_service.quality.copies import find_copies
from knn_service.search import Selection

CELLS_AT_ONCE = 1 << 18
IDS_AT_ONCE = 1 << 14  # text ids become Python objects, which holds the GIL
FOLDS = 5
LARGE_GROUP = 256  # past this, masking a group is quicker than searching beyond it
BY_ROW = SplitColumns()


class Span(NamedTuple):
    """A fold: the rows whose keys are from `low` up to, but not including, `high`."""

    low: float
    high: float

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return (self.low <= keys) & (keys < self.high)


@dataclass(frozen=True)
class Split:
    """No row is scored by itself, by its copies, by its group or, in time, by any but earlier rows.

    In time, the later half of the rows is scored, in a few periods, each by the rows before it began. That is how a
    model is used: on rows that come a while after it was fitted.
    """

    columns: SplitColumns
    hashes: np.ndarray  # from 0 to 1, and the same for all of a group, or else for all copies
    groups: tuple[np.ndarray, ...]  # rows with the same number in any of these do not vote for each other
    times: np.ndarray | None
    periods: tuple[Span, ...]
    n_copies: int

    @classmethod
    def of(cls, model: Model, columns: SplitColumns = BY_ROW) -> Self:
        rows = model.rows.all()
        work.reserve(48 * len(rows))
        row_hashes = model.rows.hashes(rows)
        hashes = hashes_of_ids(model, rows)
        copies = find_copies(model, row_hashes)
        groups = []
        n_copies = 0
        if copies is not None:
            groups.append(copies)
            n_copies = len(copies) - int(np.count_nonzero(np.bincount(copies)))
            hashes = np.where(np.bincount(copies)[copies] > 1, row_hashes / 2.0**64, hashes)
        if columns.group_column is not None:
            hashes = _group_hashes(model, columns.group_column, hashes)
            groups.append(np.unique(hashes, return_inverse=True)[1])
        times = None if columns.time_column is None else instants_named(model.rows, columns.time_column, "time_column")
        own = SplitColumns(group_column=columns.group_column, time_column=columns.time_column)
        return cls(own, hashes, tuple(groups), times, () if times is None else _periods(times, columns), n_copies)

    def take(self, places: np.ndarray) -> Self:
        times = None if self.times is None else self.times[places]
        return replace(
            self, hashes=self.hashes[places], groups=tuple(each[places] for each in self.groups), times=times
        )

    @property
    def keys(self) -> np.ndarray:
        """By which the rows fall into folds."""
        return self.hashes if self.times is None else self.times

    def scorable(self) -> np.ndarray:
        if self.times is None:
            return np.arange(len(self.hashes))
        return np.flatnonzero(self.times >= self.periods[0].low)

    def folds(self, places: np.ndarray, count: int = FOLDS) -> list[Span]:
        """Folds that hold these rows about equally."""
        return list(self.periods) or _spans(self.hashes[places], np.arange(count) / count)

    def shown_to(self, fold: Span) -> np.ndarray:
        """Whether each row's label may be learned from, for scoring this fold."""
        return ~fold.holds(self.hashes) if self.times is None else self.times < fold.low

    def neighbors(self, model: Model, places: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, Neighbors]]:
        """Some indexes into `places`, and those rows' k neighbors, until all have had theirs."""
        sizes = [np.bincount(codes)[codes[places]] for codes in self.groups]
        are_large = [size > LARGE_GROUP for size in sizes]
        left_out = sum(
            (np.where(large, 0, size) for size, large in zip(sizes, are_large, strict=True)), np.zeros(len(places))
        )
        extras = 1 << np.ceil(np.log2(np.maximum(left_out, 1))).astype(np.int64)
        masked = [np.where(large, codes[places], -1) for codes, large in zip(self.groups, are_large, strict=True)]
        periods = np.searchsorted([period.low for period in self.periods], self.keys[places], "right")
        for (extra, period, *codes), own in _alike([extras, periods, *masked]):
            allowed = self._allowed(period, codes)
            among = None if allowed is None else model.rows.among(allowed)
            for piece in pieces(model, len(own), k + extra):
                yield own[piece], self._search(model, places[own[piece]], k, extra, among)

    def _allowed(self, period: int, codes: list[int]) -> np.ndarray | None:
        masks = [own != code for own, code in zip(self.groups, codes, strict=True) if code >= 0]
        if self.times is not None:
            masks.append(self.times < self.periods[period - 1].low)
        return np.logical_and.reduce(masks) if masks else None

    def _search(self, model: Model, places: np.ndarray, k: int, extra: int, among: list[Selection] | None) -> Neighbors:
        """One more row is found than votes, for a tapered vote."""
        rows = model.rows.at(places)
        found = model.search(model.rows.points(rows), k + 1 + extra, among)
        is_out = found.rows == rows[:, None]
        for codes in self.groups:
            is_out |= codes[model.rows.places(found.rows)] == codes[places, None]
        return found.without(is_out, k + 1).first(k)


def check_rows_to_spare(model: Model, k: int) -> None:
    if k >= model.n_rows:
        raise refusal("k", f"Leaving one of {model.n_rows} rows out leaves fewer than k = {k}; lower k or add rows.")


def pieces(model: Model, count: int, k: int) -> Iterator[slice]:
    """Slices of `count` queries, each small enough to search and vote on at once."""
    width = k + model.schema.width
    with work.holding(96 * min(count * width, max(width, CELLS_AT_ONCE))):
        yield from row_slices((count, width), CELLS_AT_ONCE)


def hashes_of_ids(model: Model, rows: np.ndarray) -> np.ndarray:
    found = [id_hashes(pl.Series(model.rows.ids(rows[piece]))) for piece in work.slices(len(rows), IDS_AT_ONCE)]
    return np.concatenate([np.zeros(0), *found])


def _alike(columns: list[np.ndarray]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each distinct combination of the columns' values, and where it is."""
    order = np.lexsort(columns)
    is_new = np.logical_or.reduce([np.diff(column[order]) != 0 for column in columns])
    for own in np.split(order, np.flatnonzero(is_new) + 1) if len(order) else ():
        yield [int(column[own[0]]) for column in columns], own


def _group_hashes(model: Model, name: str, own: np.ndarray) -> np.ndarray:
    """A row without a group is a group by itself."""
    column = column_named(model.rows, name, "group_column").of_all_rows().cast(pl.String)
    distinct = column.drop_nulls().unique()
    if len(distinct) + column.null_count() < 2:
        raise refusal("group_column", f"All rows are in one group of '{shorten(name)}', so none is left to score them.")
    numbers = scrambled(text_hashes(distinct).astype(np.uint64)) / 2.0**64
    hashes = column.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64).to_numpy()
    return np.where(np.isnan(hashes), own, hashes)


def _periods(times: np.ndarray, columns: SplitColumns) -> tuple[Span, ...]:
    known = times[~np.isnan(times)]
    if not len(known) or known.min() == known.max():
        name = shorten(columns.time_column)
        raise refusal("time_column", f"No row is earlier than another in '{name}'; name a column with several times.")
    return tuple(_spans(np.maximum(known, known[known > known.min()].min()), 0.5 + np.arange(FOLDS) / (2 * FOLDS)))


def _spans(keys: np.ndarray, starts: np.ndarray) -> list[Span]:
    """Spans that start at these quantiles of the keys, and end with the last key."""
    lows = np.unique(np.quantile(keys, starts, method="higher")).tolist()
    return list(map(Span, lows, [*lows[1:], float(np.nextafter(keys.max(), np.inf))]))
