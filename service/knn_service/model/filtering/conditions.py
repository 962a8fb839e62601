"""The conditions of `where`, read by the columns that they name, as spans of those columns' lookups."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.model.filtering.columns import StoredColumn, column_named
from knn_service.model.filtering.lookup import Lookup, holding
from knn_service.model.filtering.where import Where, listed
from knn_service.model.parts import Part
from knn_service.model.rows import Rows
from knn_service.tables import Notice, as_amounts, category_text, may_be_date

_SIGNS = {"<=": "lte", ">=": "gte", "<": "lt", ">": "gt", "!=": "not"}
_WRITTEN_COMPARISON = re.compile(r"\s*(<=|>=|<|>|!=)\s*(.+)")


class Spans(NamedTuple):
    """The rows of one block that meet a condition. `edges` are ascending ranks: a start, its end, the next start."""

    lookup: Lookup
    edges: np.ndarray

    @property
    def n_rows(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def rows(self) -> np.ndarray:
        return self.lookup.rows_in(self.edges.reshape(-1, 2))

    def others(self) -> "Spans":
        return Spans(self.lookup, np.concatenate([[0], self.edges, [self.lookup.n_rows]]))

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.edges.searchsorted(self.lookup.ranks(rows), "right") & 1 == 1


@dataclass
class OneOf:
    """`cells` are what the caller's values are stored as, and `meant` has the value that each stands for."""

    column: StoredColumn
    cells: list[Any]
    meant: list[Any]
    is_negated: bool

    def find(self, part: Part) -> tuple[Spans, set[Any]]:
        """The rows, and the values that some row of the part has."""
        lookup = part.block.lookup(self.column.key, self.column.cells, partial(holding, self.cells))
        spans = lookup.spans(self.cells)
        counts = spans[:, 1] - spans[:, 0]
        if counts.any() and counts[counts > 0].min() <= len(part.deleted):
            counts = counts - np.diff(np.sort(lookup.ranks(part.deleted)).searchsorted(spans))[:, 0]
        found = Spans(lookup, np.sort(spans if len(spans) < 2 else np.unique(spans, axis=0), axis=None))
        present = {value for value, count in zip(self.meant, counts.tolist(), strict=True) if count}
        return found.others() if self.is_negated else found, present


@dataclass
class Between:
    """`bounds` has amounts under the names lt, lte, gt and gte. A row with no value is in no range."""

    column: StoredColumn
    bounds: dict[str, float]

    def find(self, part: Part) -> tuple[Spans, set[Any]]:
        lookup = part.block.lookup(self.column.key, self.column.cells, self._candidates)
        start = lookup.rank_of(None, after=True)
        end = lookup.n_sorted
        for name, bound in self.bounds.items():
            rank = lookup.rank_of(bound, after=name in ("gt", "lte"))
            if name in ("gt", "gte"):
                start = max(start, rank)
            else:
                end = min(end, rank)
        return Spans(lookup, np.array([start, max(start, end)])), set()

    def _candidates(self, cells: pl.Series) -> pl.Series:
        low = self.bounds.get("gt", self.bounds.get("gte", -np.inf))
        high = self.bounds.get("lt", self.bounds.get("lte", np.inf))
        return cells.cast(pl.Float64).is_between(float(low), float(high))


@dataclass
class Conditions:
    """All of one `where`. `named` has each value that it names, with its column's name."""

    tests: list[OneOf | Between] = field(default_factory=list)
    named: list[tuple[str, Any]] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    reads_text_as_amounts: bool = False  # so that any part may hold a text which calls for a warning

    @classmethod
    def read(cls, rows: Rows, where: Where) -> "Conditions":
        conditions = cls()
        for name, condition in where.items():
            column = column_named(rows, name, "where")
            if not isinstance(condition, dict):
                conditions._add_values(column, listed(condition), is_negated=False)
                continue
            bounds = {key: bound for key, bound in condition.items() if key != "not"}
            if bounds:
                conditions._add_range(column, bounds)
            if "not" in condition:
                conditions._add_values(column, listed(condition["not"]), is_negated=True)
        return conditions

    def _add_values(self, column: StoredColumn, values: list[Any], *, is_negated: bool) -> None:
        name = column.name
        if column.feature:
            amounts = zip(column.amounts_of(values), values, strict=True)
            pairs = [(amount, value) for amount, value in amounts if amount is not None or value is None]
        else:
            pairs = [(cell, value) for value in values for cell in column.spellings(value)]
        if column.kind == "text" and any(map(may_be_date, values)) and column.holds_dates:
            self._unread_text(column)
            column, cells = _in_one_spelling(column, [cell for cell, _ in pairs])
            pairs = list(zip(cells, (value for _, value in pairs), strict=True))
        self.named += [(name, value) for value in values if value is not None or not is_negated]
        self.tests.append(OneOf(column, [cell for cell, _ in pairs], [(name, value) for _, value in pairs], is_negated))

    def _add_range(self, column: StoredColumn, bounds: dict[str, Any]) -> None:
        name = shorten(column.name)
        if column.measured is None and not column.of_all_rows().count():
            self.tests.append(OneOf(column, [], [], is_negated=False))
            return
        if column.measured is None:
            raise refusal("where", f"Column '{name}' holds no numbers, dates or ranks to compare; list its values.")
        amounts = column.measured.amounts_of(list(bounds.values()))
        for bound, amount in zip(bounds.values(), amounts, strict=True):
            if amount is None:
                raise refusal("where", f"'{name}' cannot be compared with {_shown(bound)}; give {_example(column)}.")
        stray = self._unread_text(column)
        if stray:
            message = f"Some rows have text such as {_shown(stray)} in '{name}', and they are in no range."
            self.warnings.append({"feature": column.name, "msg": message})
        self.tests.append(Between(column.measured, dict(zip(bounds, amounts, strict=True))))  # type: ignore[arg-type]

    def _unread_text(self, column: StoredColumn) -> str | None:
        self.reads_text_as_amounts |= column.kind == "text"
        return column.unread_text("where")

    def warnings_beside(self, present: list[set[Any]]) -> list[Notice]:
        """With one for each column that is asked for values which no part has."""
        known = set(chain.from_iterable(present))
        absent: dict[str, list[Any]] = {}
        for name, value in self.named:
            if (name, value) not in known:
                absent.setdefault(name, []).append(value)
        return self.warnings + [
            {"feature": name, "msg": " ".join(_of_absent(name, each))} for name, each in absent.items()
        ]


def _in_one_spelling(column: StoredColumn, cells: list[Any]) -> tuple[StoredColumn, list[Any]]:
    """A column of dates as text, and some of its possible cells, with equal dates as equal texts."""
    feature = column.measured and column.measured.feature
    assert feature

    def respelled(texts: pl.Series) -> pl.Series:
        return ("\0" + as_amounts(texts, feature, column.rows.schema).cast(pl.String)).fill_null(texts)

    dated = replace(column, feature=feature, cells=lambda block: respelled(column.cells(block)))
    return dated, respelled(pl.Series(cells, dtype=pl.String)).to_list()


def _example(column: StoredColumn) -> str:
    feature = column.measured and column.measured.feature
    if feature and feature.type == "datetime":
        return "a whole date, such as 2024-01-31"
    return f"one of {listing(feature.order)}" if feature and feature.order else "a number"


def _of_absent(name: str, values: list[Any]) -> Iterator[str]:
    yield f"No row has {listing([_shown(value) for value in values], 5)} in '{shorten(name)}'."
    for value in values[:5]:
        written = _WRITTEN_COMPARISON.fullmatch(value) if isinstance(value, str) else None
        if written:
            bound = written[2] if re.fullmatch(r"-?\d+(\.\d+)?", written[2]) else _shown(written[2])
            yield f'To compare, write {{"{_SIGNS[written[1]]}": {shorten(bound)}}}.'
            return


def _shown(value: Any) -> str:
    if value is None:
        return "null"
    return f'"{shorten(value, 50)}"' if isinstance(value, str) else category_text(value)
