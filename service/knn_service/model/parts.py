"""The blocks of one version of a model, and the order of arrival that runs through them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from knn_service.matrices import NO_ROWS, are_among
from knn_service.model.block import Block
from knn_service.search import Selection


class Remembered(dict[bytes, Any]):
    """What filters found in a part, and how much memory that takes."""

    nbytes = 0


@dataclass(frozen=True)
class Part:
    """A block in one version of a model: its first row number, and its deleted rows in ascending order."""

    block: Block
    start: int
    deleted: np.ndarray = field(default_factory=lambda: NO_ROWS)
    filters: Remembered = field(default_factory=Remembered)

    @cached_property
    def selection(self) -> Selection | None:
        return self.block.index.select(self.deleted, invert=True) if len(self.deleted) else None

    def alive(self, rows: np.ndarray) -> np.ndarray:
        return ~are_among(rows, self.deleted)

    def row_numbers(self) -> np.ndarray:
        return np.delete(np.arange(len(self.block)), self.deleted) + self.start

    def count_before(self, arrivals: np.ndarray) -> np.ndarray:
        """How many of its rows that are alive arrived before each of these."""
        rows = self.block.arrivals.searchsorted(arrivals)
        return rows - self.deleted.searchsorted(rows)

    def arrived_as(self, arrivals: np.ndarray) -> np.ndarray:
        """The row numbers of those of these arrivals that are alive here."""
        own = self.block.arrivals
        rows = own.searchsorted(arrivals)
        rows = rows[own.take(rows, mode="clip") == arrivals]
        return rows[self.alive(rows)] + self.start

    def without(self, numbers: np.ndarray) -> "Part":
        """`numbers` are of distinct rows that are alive, in this part or any other."""
        own = np.sort(numbers[(numbers >= self.start) & (numbers < self.start + len(self.block))]) - self.start
        if not len(own):
            return self
        return Part(self.block, self.start, np.insert(self.deleted, np.searchsorted(self.deleted, own), own))


class Order:
    """Between row numbers and *places*, which count the rows that are alive in order of arrival, from 0.

    Row numbers are in that order too, until a row is edited: that one keeps its arrival, in a later block.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self._first = parts[0]
        self.has_edits = any(one.block.arrivals[-1] >= other.block.arrivals[0] for one, other in pairwise(parts))
        counted = parts[:1] if self.has_edits else parts
        self._deleted = np.concatenate([part.deleted + part.start for part in counted])
        if self.has_edits:
            arrivals = np.concatenate([np.delete(part.block.arrivals, part.deleted) for part in parts[1:]])
            order = arrivals.argsort(kind="stable")
            self._later_rows = np.concatenate([part.row_numbers() for part in parts[1:]])[order]
            self._later_places = self._first.count_before(arrivals[order]) + np.arange(len(order))

    def at(self, places: np.ndarray) -> np.ndarray:
        if not self.has_edits:
            return self._past_deleted(places)
        passed = self._later_places.searchsorted(places)
        is_later = self._later_places.searchsorted(places, "right") > passed
        rows = self._past_deleted(places - passed)
        rows[is_later] = self._later_rows[passed[is_later]]
        return rows

    def places(self, rows: np.ndarray) -> np.ndarray:
        """The reverse of `at`. Row -1 has place -1."""
        places = rows - self._deleted.searchsorted(rows)
        if not self.has_edits:
            return places
        places += (self._later_places - np.arange(len(self._later_places))).searchsorted(places, "right")
        is_later = rows >= len(self._first.block)
        by_row = self._later_rows.argsort()
        places[is_later] = self._later_places[by_row[self._later_rows.searchsorted(rows[is_later], sorter=by_row)]]
        return places

    def _past_deleted(self, places: np.ndarray) -> np.ndarray:
        return places + np.searchsorted(self._deleted - np.arange(len(self._deleted)), places, "right")
