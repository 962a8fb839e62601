"""Which cells of a column are missing. What a marker meant in the training rows, it means in every later format."""

import re
from dataclasses import replace

import polars as pl

from knn_service.tables.table import Markers
from knn_service.tables.untyped import Column
from knn_service.tables.values import numbers
from knn_service.tables.values.markers import AMONG_NUMBERS, ANYWHERE, FIRST_RULES

# North America and Namibia among regions and countries, and sodium among elements.
_CODES = {"NA": r"^[A-Z]{2}$", "na": r"^[a-z]{2}$", "Na": r"^[A-Z][a-z]?$"}
_ALL = frozenset(AMONG_NUMBERS)
_NONE = Markers()


def markers_of(column: Column) -> Markers | None:
    """What the markers mean in a training column of text; None if there is nothing to remember."""
    if column.cells.dtype != pl.String:
        return None
    cells = column.cells
    if column.quoted is None and column.few_texts is not None:
        if not any(len(text.strip()) <= 2 or text.strip() in _ALL for text in column.few_texts):
            return None
        cells = pl.Series(sorted(column.few_texts), dtype=pl.String)
    cells = _stripped(cells, column)
    is_marker = cells.is_in(AMONG_NUMBERS)
    found = set(cells.filter(is_marker).unique()) - {""}
    others = cells.filter(~is_marker)
    is_written = column.origin.syntax == "text"
    if found and is_written and numbers.may_be_numbers(others) and numbers.are_numbers(others).all():
        return Markers(blank=tuple(sorted(found)))
    found.intersection_update(ANYWHERE)
    if column.quoted is not None:
        literal = found.intersection(cells.filter(column.quoted).unique())
        literal |= _code_markers(others) - found
    elif is_written:
        literal = _code_markers(others)
    else:
        literal = found | _code_markers(others)
    literal -= {"Na"} - found
    if not found and not literal:
        return None
    return Markers(blank=tuple(sorted(found - literal)), literal=tuple(sorted(literal)))


def present(column: Column, markers: Markers | None = None) -> Column:
    """A column of categories, labels or metadata, with null for every missing value."""
    if column.cells.dtype != pl.String:
        return _without(column, [])
    markers = markers or _NONE
    if column.origin.conventions.rules == 1:
        return _without(column, [] if column.origin.syntax == "json" else FIRST_RULES)
    if column.quoted is not None:
        is_bare = column.cells.is_in(ANYWHERE) & ~column.quoted
        column = replace(column, cells=column.cells.set(is_bare.fill_null(False), None))
    elif column.origin.syntax == "text":
        return _without(column, [*(marker for marker in ANYWHERE if marker not in markers.literal), *markers.blank])
    return _without(column, ["", *markers.blank])


def among_numbers(column: Column) -> Column:
    """A column of numbers or dates, with null for every missing value. No marker can be a value there."""
    return _without(column, AMONG_NUMBERS)


def _stripped(cells: pl.Series, column: Column) -> pl.Series:
    return cells if column.origin.syntax == "text" else cells.str.strip_chars()


def _code_markers(others: pl.Series) -> set[str]:
    """The markers that would be one more code among these values."""
    if others.is_empty():
        return set()
    first = others[0]
    return {code for code, shape in _CODES.items() if re.match(shape, first) and others.str.contains(shape).all()}


def _without(column: Column, markers: list[str]) -> Column:
    """With null for these texts, and for the caller's own markers."""
    conventions = column.origin.conventions
    cells = column.cells
    few = column.few_texts
    if few is not None and not conventions.missing and set(map(str.strip, few)).isdisjoint(markers):
        return column
    if cells.dtype == pl.String and (markers or conventions.missing):
        cells = _stripped(cells, column)
        gone = cells.is_in([*markers, *conventions.missing])
        if conventions.sentinels:
            gone |= cells.cast(pl.Float64, strict=False).is_in(conventions.sentinels)
    elif cells.dtype.is_numeric() and conventions.sentinels:
        gone = cells.cast(pl.Float64).is_in(conventions.sentinels)
    else:
        return column
    if not gone.any():
        return column
    gone = gone.fill_null(False)
    mixed = None if column.mixed_numbers is None else column.mixed_numbers.set(gone, None)
    return replace(column, cells=column.cells.set(gone, None), mixed_numbers=mixed)
