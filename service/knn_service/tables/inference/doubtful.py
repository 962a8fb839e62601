"""Numbers that are no measurements: a column that only counts the rows, and a value that stands for a missing one."""

import re
from collections.abc import Sequence

import numpy as np

from knn_service.errors import MAX_FAULTS
from knn_service.matrices import column_ends
from knn_service.tables.names import is_counter_name, is_measure_name
from knn_service.tables.notices import about_column
from knn_service.tables.table import Notice
from knn_service.tables.untyped import UntypedTable
from knn_service.tables.values.scalars import scalar_text

FEWEST_NAMED_ROWS = 3
FEWEST_ROWS = 20  # below which 1, 2, 3 may be anything
FIRST_ROWS = 64
_NINES = re.compile(r"-?99+(\.9+)?")


def counters(untyped: UntypedTable, are_whole: np.ndarray) -> list[int]:
    """The places in the matrix of the columns that only count the rows."""
    if len(untyped) < FEWEST_NAMED_ROWS:
        return []
    first = np.sort(untyped.matrix[:FIRST_ROWS].astype(np.float64), axis=0)
    starts_distinct = (first[1:] > first[:-1]).all(axis=0)
    return [place for place in np.flatnonzero(are_whole & starts_distinct).tolist() if _counts_rows(untyped, place)]


def _counts_rows(untyped: UntypedTable, place: int) -> bool:
    """Each number from 0 or 1 up, in any order. A counter's name also vouches for one with gaps, as after a filter."""
    name = untyped.in_matrix[place]
    if is_measure_name(name):
        return False
    values = untyped.matrix[:, place].astype(np.float64)
    n_sent = untyped.origin.sent_row(len(values) - 1) + 1
    if is_counter_name(name) or name in untyped.index_names:
        fits = values.min() >= 0 and (values.max() <= 100 * n_sent or (np.diff(values) > 0).all())
    else:
        fits = len(values) >= FEWEST_ROWS and values.min() >= 0 and values.max() <= n_sent + (n_sent > len(values))
    return bool(fits) and len(np.unique(values)) == len(values)


def sentinel_warnings(numbers: np.ndarray, names: Sequence[str]) -> list[Notice]:
    """For each column whose least or greatest value is all nines, and lies far from the others."""
    warnings: list[Notice] = []
    if not numbers.size:
        return warnings
    for ends in (column_ends(np.fmin, numbers), column_ends(np.fmax, numbers)):
        for place in np.flatnonzero(_may_be_nines(ends)).tolist():
            shown = scalar_text(float(str(ends[place])))
            if _NINES.fullmatch(shown) and _stands_apart(numbers[:, place], ends[place]):
                name = names[place]
                message = f"has {shown}, far from its other values; if that means no value, list it under missing"
                warnings.append(about_column(name, message))
    return warnings[:MAX_FAULTS]


def sentinel_in(warning: Notice) -> float | None:
    """The number that one of those warnings is about."""
    found = re.search(rf"' has ({_NINES.pattern}), far from its other values; [^']*$", warning["msg"])
    return float(found[1]) if found else None


def _may_be_nines(ends: np.ndarray) -> np.ndarray:
    return np.floor(np.abs(ends.astype(np.float64))) % 100 == 99


def _stands_apart(values: np.ndarray, end: np.floating) -> bool:
    """Further from the other values than those are from each other, or the only one below zero."""
    others = values[(values != end) & ~np.isnan(values)].astype(np.float64)
    if not len(others):
        return False
    gap = np.abs(others - float(end)).min()
    return bool(gap > np.ptp(others) > 0 or end < 0 <= others.min())
