"""The training rows that a caller chooses, by `where` or by id."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from knn_service import work
from knn_service.errors import NotFound, shorten
from knn_service.model.filtering.conditions import Conditions, Spans
from knn_service.model.filtering.where import Where, count_values
from knn_service.model.parts import Part
from knn_service.model.rows import Rows
from knn_service.search import Selection
from knn_service.tables import Notice

REMEMBERED_BYTES = 12  # for each row of a part: room for the filters of all its tenants
LEAST_REMEMBERED_BYTES = 1 << 15
ENTRY_BYTES = 1500  # of a remembered filter, beside its arrays
VALUE_BYTES = 400
MICROSECONDS_A_VALUE = 3
MICROSECONDS_TO_SORT = 0.5  # a row
MICROSECONDS_TO_SELECT = 0.001


class _Match(NamedTuple):
    """Some rows of a block, deleted ones included or, with `invert`, all its others."""

    rows: np.ndarray
    invert: bool
    present: set[Any]  # the values of the conditions that rows of the part have


class Filter:
    """A `where` on one version of a model's rows. Each part remembers what it found, for the same filter's next use."""

    def __init__(self, rows: Rows, where: Where) -> None:
        self._rows = rows
        self._where = where
        self._key = orjson.dumps(where)

    def cost(self) -> float:
        """Roughly the microseconds that `selections` takes. The first filter on a column sorts it."""
        cost = 0.0
        for part in self._rows.parts:
            if self._key not in part.filters:
                unsorted = self._where.keys() - {key[0] for key in list(part.block.lookups)}
                per_row = MICROSECONDS_TO_SELECT * len(self._where) + MICROSECONDS_TO_SORT * len(unsorted)
                cost += MICROSECONDS_A_VALUE * count_values(self._where) + per_row * len(part.block)
        return cost

    def selections(self) -> tuple[list[Selection], list[Notice]]:
        """The matching rows of each part, for the search, and any warnings."""
        found = [part.filters.get(self._key) or self._select(part) for part in self._rows.parts]
        chosen = [selection for selection, _, _ in found]
        if any(is_usual for _, _, is_usual in found):
            return chosen, []
        return chosen, self._conditions.warnings_beside([present for _, present, _ in found])

    def findings(self) -> tuple[Conditions, set[Any]]:
        """For warnings about several models' rows together: the conditions without their tests, and the values here."""
        found = [part.filters.get(self._key) or self._select(part) for part in self._rows.parts]
        return replace(self._conditions, tests=[]), set().union(*(present for _, present, _ in found))

    def row_numbers(self) -> tuple[np.ndarray, list[Notice]]:
        """Of the matching rows, in no particular order, and any warnings."""
        matches = [self._match(part) for part in self._rows.parts]
        numbers = []
        for part, (own, invert, _) in zip(self._rows.parts, matches, strict=True):
            work.reserve(32 * (len(part.block) if invert else len(own)))
            own = np.delete(np.arange(len(part.block)), own) if invert else own.astype(np.int64)
            numbers.append(own[part.alive(own)] + part.start)
        return np.concatenate(numbers), self._conditions.warnings_beside([match.present for match in matches])

    @cached_property
    def _conditions(self) -> Conditions:
        work.reserve(VALUE_BYTES * count_values(self._where))
        return Conditions.read(self._rows, self._where)

    def _select(self, part: Part) -> tuple[Selection, set[Any], bool]:
        """The selection, the values that are present, and whether this part alone shows that no warning is due."""
        rows, invert, present = self._match(part)
        selection = part.block.index.select(rows, invert=invert, without=part.deleted)
        conditions = self._conditions
        found = (selection, present, not conditions.reads_text_as_amounts and present.issuperset(conditions.named))
        size = ENTRY_BYTES + selection.nbytes + len(self._key) + VALUE_BYTES * len(present)
        room = LEAST_REMEMBERED_BYTES + REMEMBERED_BYTES * len(part.block)
        if size <= room:
            if part.filters.nbytes + size > room:
                part.filters.clear()
                part.filters.nbytes = 0
            part.filters[self._key] = found
            part.filters.nbytes += size
        return found

    def _match(self, part: Part) -> _Match:
        """From the fewest rows: those of the narrowest condition, or those that any condition rules out."""
        found = [test.find(part) for test in self._conditions.tests]
        present = set().union(*(values for _, values in found))
        spans: list[Spans] = sorted((each for each, _ in found), key=lambda each: each.n_rows)
        if sum(len(part.block) - each.n_rows for each in spans) < spans[0].n_rows:
            return _Match(np.concatenate([each.others().rows() for each in spans]), True, present)
        rows = spans[0].rows()
        for each in spans[1:]:
            rows = rows[each.holds(rows)]
        return _Match(rows, False, present)


def find_ids(rows: Rows, ids: Sequence[str | int]) -> np.ndarray:
    """The row number of each id, or -1. Ids may be given as text, as in a URL."""
    texts = pl.Series(list(map(str, ids)), dtype=pl.String)
    return rows.find(texts.cast(rows.parts[0].block.ids.dtype, strict=False))


def no_such_row(id_: str | int) -> NotFound:
    return NotFound(f"There is no row '{shorten(id_)}' in this model.")


def choose(rows: Rows, ids: Sequence[str | int] | None, where: Where | None) -> tuple[np.ndarray, list[Notice]]:
    """The distinct row numbers that have one of the ids and meet `where`, and any warnings. Every id has to exist."""
    if not ids:
        assert where
        return Filter(rows, where).row_numbers()
    numbers = find_ids(rows, ids)
    if (numbers < 0).any():
        raise no_such_row(ids[int(numbers.argmin())])
    if not where:
        return np.unique(numbers), []
    matching, warnings = Filter(rows, where).row_numbers()
    return np.intersect1d(numbers, matching), warnings
