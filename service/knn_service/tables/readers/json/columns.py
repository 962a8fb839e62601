"""JSON values as a column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from knn_service.errors import Invalid, shorten
from knn_service.tables.untyped import Column, Origin, UnusableColumn
from knn_service.tables.values.convert import as_text
from knn_service.tables.values.scalars import INTEGER_LIMIT, scalar_text

NUMBER_TYPES = {int, float, NoneType}
_DTYPES: dict[type, type[pl.DataType]] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}


@dataclass
class ColumnBuilder:
    """Collects a column piece by piece, so that it never exists whole as Python objects.

    While more is to come, `vet` sees the column so far each time a new type of value turns up in it.
    """

    name: str
    origin: Origin
    length: int
    vet: Callable[[Column], None] | None
    parts: list[pl.Series] = field(default_factory=list)
    mixed_numbers: dict[int, pl.Series] = field(default_factory=dict)  # by part
    types: set[type] = field(default_factory=set)
    count: int = 0

    def start_with(self, numbers: np.ndarray) -> None:
        """The rows that were read before the column turned out to hold more than numbers."""
        part = pl.Series(np.array(numbers), nan_to_null=True)
        self.parts.append(part if part.count() else part.cast(pl.Null))
        self.count = len(part)

    def add(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {NoneType}
        if not types <= _DTYPES.keys():
            self._refuse(values)
        try:
            self.parts.append(self._series(values, types))
        except (OverflowError, TypeError, ValueError):
            self._refuse(values)
            raise
        self.count += len(values)
        if self.vet and self.count < self.length and not types <= self.types:
            self.types |= types
            self.vet(self.finish())

    def finish(self) -> Column:
        dtypes = {part.dtype for part in self.parts} - {pl.Null()}
        if self.mixed_numbers or (len(dtypes) > 1 and dtypes != {pl.Int64(), pl.Float64()}):
            numbers = [self.mixed_numbers.get(place, _numbers_of(part)) for place, part in enumerate(self.parts)]
            cells = pl.concat([as_text(part) if part.count() else part.cast(pl.String) for part in self.parts])
            return Column(self.name, cells, self.origin, pl.concat(numbers))
        dtype = pl.Float64() if len(dtypes) > 1 else next(iter(dtypes), pl.String())
        parts = [part if part.dtype == dtype else part.cast(dtype) for part in self.parts]
        return Column(self.name, parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True), self.origin)

    def _series(self, values: Sequence[Any], types: set[type]) -> pl.Series:
        if len(types) <= 1 and float not in types:
            return pl.Series(values=values, dtype=_DTYPES[next(iter(types))] if types else pl.Null)
        is_mixed = not types <= NUMBER_TYPES
        sent = [value if type(value) in NUMBER_TYPES else None for value in values] if is_mixed else values
        numbers = np.fromiter(sent, np.float64, len(sent))
        if np.count_nonzero(np.abs(numbers) < float(INTEGER_LIMIT)) + sent.count(None) < len(sent):
            self._refuse(sent)
        if not is_mixed:
            return pl.Series(numbers, nan_to_null=True)
        self.mixed_numbers[len(self.parts)] = pl.Series(numbers, nan_to_null=True)
        return pl.Series(values=[None if value is None else scalar_text(value) for value in values], dtype=pl.String)

    def _refuse(self, values: Sequence[Any]) -> None:
        for row, value in enumerate(values, self.count):
            if problem := _problem(value):
                where = f"column '{shorten(self.name)}'" if self.origin.field == "rows" else self.origin.field
                detail = f"{self.origin.place(row)} has {problem[0]} in {where}; {problem[1]}."
                faults = [self.origin.fault(row, self.name, problem[1])]
                is_nested = isinstance(value, list | dict)
                raise UnusableColumn(self.name, detail, faults) if is_nested else Invalid(detail, faults)


def _problem(value: Any) -> tuple[str, str] | None:
    """What is wrong with a value in any column, and what to do about it."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object", "send a number, text, true, false or null"
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "an infinite number", "send a finite number, or null if it is missing"
    if isinstance(value, int) and not -INTEGER_LIMIT <= value < INTEGER_LIMIT:
        return "an integer past 64 bits", "send it as text, or with a decimal point if it may be rounded"
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        return "text with a lone surrogate", "send valid Unicode"
    return None


def _numbers_of(part: pl.Series) -> pl.Series:
    return (part if part.dtype.is_numeric() else part.clear(len(part))).cast(pl.Float64)
