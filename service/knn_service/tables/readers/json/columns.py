"""JSON values as a column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from knn_service.errors import Invalid
from knn_service.tables.untyped import Column, Origin, UnusableColumn
from knn_service.tables.values.convert import as_text
from knn_service.tables.values.scalars import INTEGER_LIMIT, scalar_text

NUMBER_TYPES = {int, float, NoneType}
_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


class _Problem(NamedTuple):
    found: str
    advice: str


@dataclass
class ColumnBuilder:
    """Collects a column piece by piece for the JSON reader, so that it never exists whole as Python objects.

    While more is to come, `check_early` sees the column so far each time a new type of value turns up in it.
    """

    name: str
    origin: Origin
    length: int
    check_early: Callable[[Column], None] | None
    parts: list[pl.Series] = field(default_factory=list)
    mixed_numbers: dict[int, pl.Series] = field(default_factory=dict)  # by part
    types: set[type] = field(default_factory=set)
    count: int = 0

    def start_with(self, numbers: np.ndarray) -> None:
        """The rows that were read before the column turned out to hold more than numbers."""
        part = pl.Series(np.array(numbers), nan_to_null=True)
        if not part.count():
            part = part.cast(pl.Null)
        self.parts.append(part)
        self.count = len(part)

    def add(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {NoneType}
        if not types <= _DTYPES.keys():
            return self.add(self._without_problems(values))
        try:
            self.parts.append(self._series(values, types))
        except (OverflowError, TypeError, ValueError):
            if not any(map(_problem, values)):
                raise
            return self.add(self._without_problems(values))
        self.count += len(values)
        if self.check_early and self.count < self.length and not types <= self.types:
            self.types |= types
            self.check_early(self.finish())
        return None

    def finish(self) -> Column:
        dtypes = {part.dtype for part in self.parts} - {pl.Null()}
        if self.mixed_numbers or (len(dtypes) > 1 and dtypes != {pl.Int64(), pl.Float64()}):
            return self._mixed_column()
        dtype = pl.Float64() if len(dtypes) > 1 else next(iter(dtypes), pl.String())
        parts = [_cast(part, dtype) for part in self.parts]
        if len(parts) == 1:
            return Column(self.name, parts[0], self.origin)
        return Column(self.name, pl.concat(parts, rechunk=True), self.origin)

    def _mixed_column(self) -> Column:
        numbers = [self.mixed_numbers.get(place, _numbers_of(part)) for place, part in enumerate(self.parts)]
        cells = pl.concat([_text_of(part) for part in self.parts])
        return Column(self.name, cells, self.origin, pl.concat(numbers))

    def _series(self, values: Sequence[Any], types: set[type]) -> pl.Series:
        if not types:
            return pl.Series(values=values, dtype=pl.Null)
        if len(types) == 1 and float not in types:
            return pl.Series(values=values, dtype=_DTYPES[next(iter(types))])
        if types <= NUMBER_TYPES:
            return self._numbers(values)
        only_numbers = [value if type(value) in NUMBER_TYPES else None for value in values]
        self.mixed_numbers[len(self.parts)] = self._numbers(only_numbers)
        return pl.Series(values=[None if value is None else scalar_text(value) for value in values], dtype=pl.String)

    def _numbers(self, values: Sequence[Any]) -> pl.Series:
        numbers = np.fromiter(values, np.float64, len(values))
        ordinary = np.count_nonzero(np.abs(numbers) < float(INTEGER_LIMIT))
        if ordinary + values.count(None) < len(values) and any(map(_problem, values)):
            raise ValueError("a number is not finite, or past 64 bits")
        return pl.Series(numbers, nan_to_null=True)

    def _without_problems(self, values: Sequence[Any]) -> list[Any]:
        """Rejects the row of each value that no column can hold, and gives null in its place."""
        kept = list(values)
        for place, value in enumerate(values):
            problem = _problem(value)
            if problem:
                self.origin.reject(self.count + place, self._error(self.count + place, value, problem))
                kept[place] = None
        return kept

    def _error(self, row: int, value: Any, problem: _Problem) -> Invalid:
        where = self.origin.column_phrase(self.name)
        detail = f"{self.origin.place(row)} has {problem.found} in {where}; {problem.advice}."
        faults = [self.origin.fault(row, self.name, problem.advice)]
        if isinstance(value, list | dict):
            return UnusableColumn(self.name, detail, faults)
        return Invalid(detail, faults)


def _problem(value: Any) -> _Problem | None:
    """What is wrong with a value in any column, and what to do about it."""
    if isinstance(value, list | dict):
        found = "a list" if isinstance(value, list) else "an object"
        return _Problem(found, "send a number, text, true, false or null")
    if isinstance(value, float) and not math.isfinite(value):
        found = "NaN" if math.isnan(value) else "an infinite number"
        return _Problem(found, "send a finite number, or null if it is missing")
    if isinstance(value, int) and not -INTEGER_LIMIT <= value < INTEGER_LIMIT:
        return _Problem("an integer past 64 bits", "send it as text, or with a decimal point if it may be rounded")
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        return _Problem("text with a lone surrogate", "send valid Unicode")
    return None


def _cast(part: pl.Series, dtype: pl.DataType) -> pl.Series:
    if part.dtype == dtype:  # even a cast that changes nothing takes time
        return part
    return part.cast(dtype)


def _text_of(part: pl.Series) -> pl.Series:
    if part.count():
        return as_text(part)
    return part.cast(pl.String)


def _numbers_of(part: pl.Series) -> pl.Series:
    if part.dtype.is_numeric():
        return part.cast(pl.Float64)
    return part.clear(len(part)).cast(pl.Float64)
