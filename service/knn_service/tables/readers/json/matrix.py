"""The columns of JSON rows that hold nothing but numbers and nulls, as one matrix."""

from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

import numpy as np

from knn_service import work
from knn_service.tables.readers.json.alignment import cells_getter
from knn_service.tables.readers.json.columns import NUMBER_TYPES


class MatrixBuilder:
    """Collects the number columns piece by piece, for the JSON reader, which removes any that holds something else."""

    def __init__(self, names: list[str], places: dict[str, int], length: int) -> None:
        self.names = names
        self._places = places  # of each name in a row
        self._count = 0
        self._allocate(length)

    def add(self, rows: Sequence[Sequence[Any]]) -> bool:
        """Adds the rows, unless one of the columns holds more than numbers in them."""
        numbers = _floats(self._values(rows))
        if numbers is None:
            return False
        numbers = numbers.reshape(len(rows), len(self.names))
        target = self._matrix[self._count : self._count + len(rows)]
        if len(self.names) == len(self._slots):
            target[:] = numbers
        else:
            target[:, self._slots_in_use()] = numbers
        self._count += len(rows)
        return True

    def not_numbers(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        """The columns for which `add` turned these rows down."""
        found = []
        for name in self.names:
            place = self._places[name]
            if _floats([row[place] for row in rows]) is None:
                found.append(name)
        return found

    def column(self, name: str) -> np.ndarray:
        """The column's numbers so far."""
        return self._matrix[: self._count, self._slots[name]]

    def remove(self, names: Container[str]) -> None:
        """Once rows have been added, the removed columns keep their room until `finish`, so that one copy does."""
        self.names = [name for name in self.names if name not in names]
        if not self._count:
            self._allocate(len(self._matrix))

    def finish(self) -> np.ndarray:
        if len(self.names) == len(self._slots):
            return self._matrix
        work.reserve(8 * len(self._matrix) * len(self.names))
        return self._matrix.take(np.array(self._slots_in_use(), np.intp), axis=1)

    def _allocate(self, length: int) -> None:
        self._matrix = np.empty((length, len(self.names)))
        self._slots = {name: slot for slot, name in enumerate(self.names)}  # the matrix's column for each name

    def _slots_in_use(self) -> list[int]:
        return [self._slots[name] for name in self.names]

    def _values(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        """The values of the number columns, row after row."""
        if len(self.names) == len(rows[0]):
            return list(chain.from_iterable(rows))
        pick = cells_getter([self._places[name] for name in self.names])
        return list(chain.from_iterable(map(pick, rows)))


def _floats(values: list[Any]) -> np.ndarray | None:
    """The values, if each is a number or null."""
    if not set(map(type, values)) <= NUMBER_TYPES:
        return None
    try:
        numbers = np.fromiter(values, np.float64, len(values))
    except OverflowError:
        return None
    gaps = np.count_nonzero(np.isnan(numbers))
    if gaps and gaps != values.count(None):  # a NaN was sent
        return None
    return numbers
