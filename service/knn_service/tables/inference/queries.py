"""Rows to predict, which have to line up with their answers: none is dropped, and one that is bad may be skipped."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import MAX_FAULTS, Invalid
from knn_service.tables.table import Table
from knn_service.tables.untyped import CELL_BYTES, Column, UntypedTable, Wanted
from knn_service.tables.values import convert

NO_VALUE = "The row has no value at all."


def wanted_of_queries(wanted: Wanted, keep: Sequence[str], *, skip_bad_rows: bool) -> Wanted:
    wanted = replace(wanted, are_queries=True)
    if skip_bad_rows:
        wanted = replace(wanted, skipped={}, check_early=None)
    if not keep:
        return wanted
    others = tuple(name for name in keep if name not in wanted.named)
    return replace(
        wanted,
        optional=others,
        verbatim=wanted.verbatim.union(keep),
        unmeasured=frozenset(others),
        nested=frozenset(others).difference(wanted.lists),
        kept=tuple(keep),
    )


def lined_up(table: Table, untyped: UntypedTable, keep: Sequence[str]) -> Table:
    """With the columns to keep, and the rows that get no answer. Rows that all lack every value are refused."""
    blank = _blank_rows(table)
    if len(blank) == len(table) and untyped.origin.skipped is None:
        detail = f"{untyped.origin.place(0)} has no value at all; give it at least one, or remove it."
        raise Invalid(
            detail, [untyped.origin.fault(row, None, "expected at least one value") for row in blank[:MAX_FAULTS]]
        )
    work.reserve(4 * CELL_BYTES * len(blank))
    skipped = dict.fromkeys(blank, NO_VALUE) | (untyped.origin.skipped or {})
    kept = {name: _as_sent(untyped.column(name, "keep")) for name in keep}
    return replace(table, kept=kept, skipped=skipped)


def _blank_rows(table: Table) -> list[int]:
    if not all(column.has_nulls() for column in table.texts):
        return []
    rows = np.flatnonzero(np.isnan(table.numbers[:, :1]).all(axis=1))
    if len(rows):
        rows = rows[np.isnan(table.numbers[rows]).all(axis=1)]
        for column in table.texts:
            rows = rows[column.is_null().to_numpy()[rows]]
    return rows.tolist()


def _as_sent(column: Column) -> pl.Series:
    """A text file's cells become numbers only where writing them again gives the same text."""
    if column.sent is not None and column.sent.dtype in (pl.Date, pl.Time):
        return column.sent
    if column.origin.syntax != "text":
        return column.cells
    values = convert.as_kind(column, convert.written_kind(column))
    return values if values.cast(pl.String).equals(column.cells) else column.cells
