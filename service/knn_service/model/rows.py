"""A model's training rows, as a few blocks.

A *row number* counts through the blocks, deleted rows included. It holds for one version of a model only.
Added and edited rows become a small block, and small blocks are merged as they grow, so a write costs what it adds.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import OutOfSpace, Unavailable
from knn_service.matrices import NO_ROWS, row_slices
from knn_service.model.block import Block
from knn_service.model.filtering.lookup import holding
from knn_service.model.hashing import row_hashes
from knn_service.model.parts import Order, Part
from knn_service.model.space import Space
from knn_service.model.vocabulary import Keys, Vocabulary
from knn_service.search import Selection
from knn_service.tables import DTYPES, Schema, Table, concatenate

GROWTH = 16  # a block is merged into the one before it unless that is this many times as large
SMALL_BLOCK = 256


@dataclass(frozen=True)
class Rows:
    """`classes` is None for regression. `missing` counts the gaps of each numeric feature."""

    schema: Schema
    space: Space
    classes: Vocabulary | None
    vocabularies: tuple[Vocabulary, ...]
    missing: np.ndarray
    parts: tuple[Part, ...] = ()

    @classmethod
    def of(cls, table: Table, space: Space, *, classify: bool) -> "Rows":
        vocabularies = tuple(Vocabulary.counted([], feature) for feature in table.schema.textual)
        missing = np.zeros(space.n_numeric, np.int64)
        return cls(table.schema, space, Vocabulary() if classify else None, vocabularies, missing).adding(table)

    @cached_property
    def count(self) -> int:
        return sum(len(part.block) - len(part.deleted) for part in self.parts)

    @property
    def nbytes(self) -> int:
        vocabularies = (*self.vocabularies, self.classes or Vocabulary())
        return sum(part.block.nbytes for part in self.parts) + sum(each.nbytes for each in vocabularies)

    @property
    def lookup_bytes(self) -> int:
        """These grow as the rows are searched by more columns."""
        lookups = sum(lookup.nbytes for part in self.parts for lookup in list(part.block.lookups.values()))
        return lookups + sum(part.filters.nbytes for part in self.parts)

    @cached_property
    def row_bytes(self) -> int:
        """Of one row as it was uploaded, on average. The index holds equal rows only once."""
        cell_bytes = self.gather(Block.values, self.one_of_each_block).itemsize
        return max(self.nbytes // max(1, self.count), cell_bytes * len(self.schema.features) + 16)

    @property
    def one_of_each_block(self) -> np.ndarray:
        return np.array([part.start for part in self.parts])

    @cached_property
    def longest_text(self) -> int:
        """The most bytes of text that a row has, or 0 if none has much."""
        return max(part.block.longest_text for part in self.parts)

    @cached_property
    def longest_name(self) -> int:
        """The same for labels and ids alone."""
        return max(part.block.longest_name for part in self.parts)

    def adding(self, table: Table) -> "Rows":
        table = table.in_order_of_arrival()
        assert table.labels is not None
        grown = [each.adding(column) for each, column in zip(self.vocabularies, table.texts, strict=True)]
        classes, targets = self.classes.adding(table.labels) if self.classes else (None, None)
        block = Block(
            table, [codes for _, codes in grown], targets, self.space, _lazy_keys([each for each, _ in grown])
        )
        start = self.parts[-1].start + len(self.parts[-1].block) if self.parts else 0
        return Rows(
            table.schema,
            self.space,
            classes,
            tuple(vocabulary for vocabulary, _ in grown),
            self.missing if block.gaps is None else self.missing + np.isnan(table.numbers).sum(axis=0),
            (*self.parts, Part(block, start)),
        )._merged()

    def _merged(self) -> "Rows":
        """With the last few blocks as one, less their deleted rows, if a merge is due and there is room for it."""
        first = _first_to_merge([len(part.block) for part in self.parts])
        if first < len(self.parts) - 1:
            with suppress(OutOfSpace, Unavailable), work.temporarily():
                return self._merged_from(first)
        return self

    def _merged_from(self, first: int) -> "Rows":
        rows = self.in_order(np.concatenate([part.row_numbers() for part in self.parts[first:]]))
        table = self.table(rows)
        codes = [each.encode(column) for each, column in zip(self.vocabularies, table.texts, strict=True)]
        block = Block(
            table, codes, self.targets(rows) if self.classes else None, self.space, _lazy_keys(self.vocabularies)
        )
        return replace(self, parts=(*self.parts[:first], Part(block, self.parts[first].start)))

    def removing(self, rows: np.ndarray) -> "Rows":
        if not len(rows):
            return self
        codes = self.values(rows)[:, self.space.n_numeric :].astype(np.int64).T
        return replace(
            self,
            classes=self.classes and self.classes.removing(self.targets(rows)),
            vocabularies=tuple(each.removing(column) for each, column in zip(self.vocabularies, codes, strict=True)),
            missing=self.missing - self.gather(Block.missing, rows).sum(axis=0),
            parts=tuple(part.without(rows) for part in self.parts),
        )

    @cached_property
    def _order(self) -> Order:
        return Order(self.parts)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The row numbers of the rows at these places in the order of arrival, 0 to `count` - 1."""
        return self._order.at(places)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """The reverse of `at`."""
        return self._order.places(rows)

    def arrivals(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(lambda block, own: block.arrivals[own], rows)

    def in_order(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.arrivals(rows).argsort(kind="stable")]

    def count_before(self, arrival: int) -> int:
        return sum(int(part.count_before(np.array([arrival]))[0]) for part in self.parts)

    def arrived_as(self, arrivals: np.ndarray) -> np.ndarray:
        """The row numbers of those of these distinct arrivals that are alive."""
        return np.concatenate([part.arrived_as(arrivals) for part in self.parts])

    def among(self, chosen: np.ndarray) -> list[Selection]:
        """For the search, the rows at the places where `chosen` is true."""
        rows = np.sort(self.at(np.flatnonzero(chosen)), kind="stable")
        bounds = np.searchsorted(rows, [part.start for part in self.parts[1:]])
        return [
            part.block.index.select(own - part.start)
            for part, own in zip(self.parts, np.split(rows, bounds), strict=True)
        ]

    def all(self) -> np.ndarray:
        return self.at(np.arange(self.count))

    def sample(self, limit: int, among: np.ndarray | None = None) -> np.ndarray:
        """At most `limit` row numbers, in order of arrival: the same rows on every replica of a version."""
        count = self.count if among is None else len(among)
        places = np.sort(np.random.default_rng(0).choice(count, min(limit, count), replace=False))
        return self.at(places) if among is None else self.in_order(among)[places]

    def find(self, ids: pl.Series) -> np.ndarray:
        """The row number of each id, or -1."""
        numbers = np.full(len(ids), -1)
        for part in self.parts:
            lookup = part.block.lookup((None,), attrgetter("ids"), partial(holding, ids))
            spans = lookup.spans(ids)
            rows = lookup.rows_in(spans).astype(np.int64)
            alive = part.alive(rows)
            numbers[np.flatnonzero(spans[:, 1] > spans[:, 0])[alive]] = rows[alive] + part.start
        return numbers

    def gather(self, pick: Callable[[Block, np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`pick(block, rows within it)` for row numbers of any shape. Row -1 gets some other row's value."""
        if len(self.parts) == 1 or not rows.size or rows.max() < self.parts[1].start:
            return pick(self.parts[0].block, rows)
        picked = pick(self.parts[0].block, np.where(rows < self.parts[1].start, rows, 0))
        for part in self.parts[1:]:
            own = (rows >= part.start) & (rows < part.start + len(part.block))
            if own.any():
                values = pick(part.block, rows[own] - part.start)
                picked = picked.astype(np.result_type(picked, values), copy=False)
                picked[own] = values
        return picked

    def column(self, pick: Callable[[Block], Any], rows: np.ndarray, dtype: pl.DataType) -> pl.Series:
        return pl.concat([pick(part.block).cast(dtype) for part in self.parts], rechunk=False)[rows]

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(Block.values, rows)

    @cached_property
    def keys_of(self) -> Keys:
        return Keys(self.vocabularies)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        return self.keys_of(self.gather(Block.unfilled, rows))

    def hashes(self, rows: np.ndarray) -> np.ndarray:
        """64 bits for each row, which only rows with equal features share."""
        pieces = row_slices((len(rows), len(self.schema.features)))
        return np.concatenate([np.zeros(0, np.uint64), *(row_hashes(self.keys(rows[piece])) for piece in pieces)])

    @cached_property
    def corrections(self) -> np.ndarray:
        """The sorted hashes of the rows that were added under the learned metric."""
        found = [NO_ROWS]
        for part in self.parts:
            if part.block.corrections is not None:
                own = np.flatnonzero(part.block.corrections)
                found.append(own[part.alive(own)] + part.start)
        return np.sort(self.hashes(np.concatenate(found)))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(lambda block, own: block.scores[own], rows)

    def feature(self, place: int) -> np.ndarray:
        """One of the values of every row, by row number."""
        return np.concatenate([np.delete(part.block.feature(place), part.deleted) for part in self.parts])

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(lambda block, own: block.index.take(own), rows)

    def texts(self, rows: np.ndarray) -> list[list[str | None]]:
        """For each text feature."""
        if not self.schema.prose:
            return []
        codes = self.values(rows)[:, self.space.n_numeric :].astype(np.int64).T
        pairs = zip(self.vocabularies[: len(self.schema.prose)], codes, strict=False)
        return [[vocabulary.values[code] for code in own.tolist()] for vocabulary, own in pairs]

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(lambda block, own: block.targets[own], rows)

    def weights(self, rows: np.ndarray) -> np.ndarray | None:
        return self.gather(Block.weights_of, rows) if self.schema.weight_column else None

    def ids(self, rows: np.ndarray) -> np.ndarray:
        """int64, or objects for text ids, in the shape of `rows`."""
        if self.schema.id_kind != "text":
            return self.gather(lambda block, own: block.id_array[own], rows)
        return (
            self.column(lambda block: block.ids, np.maximum(rows.ravel(), 0), pl.String())
            .to_numpy()
            .reshape(rows.shape)
        )

    def labels(self, rows: np.ndarray) -> pl.Series:
        dtype = DTYPES[self.schema.label_kind]
        if self.classes:
            return self.classes.decode(self.targets(rows), dtype)
        return self.column(lambda block: block.labels, rows, dtype)

    def metadata(self, rows: np.ndarray) -> tuple[pl.Series, ...]:
        return tuple(
            self.column(lambda block, place=place: block.metadata[place], rows, DTYPES[kind])  # type: ignore[misc]
            for place, kind in enumerate(self.schema.metadata.values())
        )

    def table(self, rows: np.ndarray | None = None) -> Table:
        """These rows, or all of them, as they were uploaded."""
        rows = self.all() if rows is None else rows
        work.reserve(self.row_bytes * len(rows))
        values = self.values(rows)
        n_numeric = self.space.n_numeric
        numbers = np.ascontiguousarray(values[:, :n_numeric])
        if self.missing.any():
            numbers = np.where(self.gather(Block.missing, rows), np.nan, numbers)
        codes = values[:, n_numeric:].astype(np.int32).T
        has_corrections = any(part.block.corrections is not None for part in self.parts)
        has_moves = any(part.block.moves is not None for part in self.parts)
        return Table(
            self.schema,
            numbers,
            tuple(each.decode(column, pl.String()) for each, column in zip(self.vocabularies, codes, strict=True)),
            self.metadata(rows),
            self.labels(rows),
            self.column(lambda block: block.ids, rows, DTYPES[self.schema.id_kind or "integer"]),
            self.weights(rows),
            vectors=self.points(rows)[:, self.space.text_axes].astype(np.uint8) if self.schema.encoder else None,
            corrections=self.gather(Block.are_corrections, rows) if has_corrections else None,
            arrivals=self.arrivals(rows),
            moves=self.gather(Block.moves_of, rows) if has_moves else None,
        )

    def runs(self, size: int) -> list[slice]:
        """The places of all the rows, in runs of about this many bytes."""
        return work.slices(self.count, max(1, size // self.row_bytes))

    def table_of(self, run: slice) -> Table:
        return self.table(self.at(np.arange(run.start, run.stop)))

    def table_after(self, removed: np.ndarray, added: Table | None) -> Table:
        kept = self.removing(removed)
        if added is None:
            return kept.table()
        return concatenate([replace(kept, schema=added.schema).table(), added]).in_order_of_arrival()


def _lazy_keys(vocabularies: Sequence[Vocabulary]) -> Callable[[np.ndarray], np.ndarray]:
    """Only a block under a guide needs its categories hashed."""
    keys = cache(lambda: Keys(vocabularies))
    return lambda values: keys()(values)


def _first_to_merge(sizes: list[int]) -> int:
    """The place from which on blocks become one. Never that of the first block: a refit rebuilds that.

    New rows join small blocks until those outgrow SMALL_BLOCK. Only then do they take in larger ones.
    """
    first = len(sizes) - 1
    merged = sizes[-1]
    while first > 1 and sizes[first - 1] <= (SMALL_BLOCK if merged <= SMALL_BLOCK else GROWTH * merged):
        first -= 1
        merged += sizes[first]
    return first
