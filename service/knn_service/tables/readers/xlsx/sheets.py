"""Which sheet of a workbook holds the table, as opposed to a cover, a data dictionary or a hidden helper."""

from typing import NamedTuple

import fastexcel
import polars as pl

from knn_service import work
from knn_service.errors import listing, refusal, shorten
from knn_service.tables.names import folded
from knn_service.tables.readers.csv.header import NUMBER
from knn_service.tables.untyped import Wanted, no_rows

HEAD_ROWS = 100
HEADER_CANDIDATES = 50
SMALL_SHARE = 0.1  # of the largest sheet's cells, below which a sheet that names no wanted column is a summary


class _Sheet(NamedTuple):
    name: str
    is_visible: bool
    n_cells: int
    header: set[str]
    rows: list[list[str]]  # the first ones under the header


class _Score(NamedTuple):
    """The first field matters most."""

    is_visible: bool
    required_names: int
    is_no_dictionary: bool
    has_values: bool
    is_large: bool


def chosen_sheet(book: fastexcel.ExcelReader, named: str | None, wanted: Wanted) -> str:
    """The sheet that the caller names, or else the first of those that look most like the table."""
    if named is not None:
        return _named_sheet(book.sheet_names, named)
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    required = {folded(name) for name in (*wanted.required, *wanted.lists)}
    sheets = list(filter(None, (_head_of(book, name, required) for name in book.sheet_names)))
    if not sheets:
        raise no_rows()
    return max(sheets, key=lambda sheet: _score(sheet, sheets, required)).name


def load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))


def _named_sheet(names: list[str], named: str) -> str:
    matches = [name for name in names if name == named] or [name for name in names if folded(name) == folded(named)]
    if not matches:
        raise refusal("sheet", f"The workbook has no sheet '{shorten(named)}'; its sheets are {listing(names, 30)}.")
    return matches[0]


def _head_of(book: fastexcel.ExcelReader, name: str, required: set[str]) -> _Sheet | None:
    work.checkpoint()
    sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
    if not sheet.width:
        return None
    rows = [[folded((cell or "")[:200]) for cell in row] for row in pl.DataFrame(sheet).rows() if any(row)]
    if not rows:
        return None
    merits = [(len(required.intersection(row)), sum(map(bool, row))) for row in rows[:HEADER_CANDIDATES]]
    place = merits.index(max(merits))
    header = set(rows[place]) - {""}
    return _Sheet(name, sheet.visible == "visible", sheet.total_height * sheet.width, header, rows[place + 1 :])


def _score(sheet: _Sheet, sheets: list[_Sheet], required: set[str]) -> _Score:
    largest = max(other.n_cells for other in sheets if other.is_visible == sheet.is_visible)
    return _Score(
        is_visible=sheet.is_visible,
        required_names=len(required & sheet.header) if sheet.rows else 0,
        is_no_dictionary=not any(_describes(sheet, other) for other in sheets if other is not sheet),
        has_values=len(required) > 1 or (len(sheet.header) > 1 and _has_values(sheet.rows)),
        is_large=bool(required) or sheet.n_cells >= SMALL_SHARE * largest,
    )


def _describes(sheet: _Sheet, other: _Sheet) -> bool:
    """Whether a column of the sheet lists most of the other's column names."""
    names = {name for name in other.header if not NUMBER.fullmatch(name)} - sheet.header
    for column in zip(*sheet.rows, strict=True):
        listed = names.intersection(column)
        if listed and 2 * len(listed) >= min(len(other.header) - 1, len(column)) and len(set(column)) == len(column):
            return True
    return False


def _has_values(rows: list[list[str]]) -> bool:
    """A table has a column of numbers or one whose values repeat. A cover has neither."""
    for column in zip(*rows, strict=True):
        cells = list(filter(None, column))
        if len(cells) > 1 and (len(set(cells)) < len(cells) or all(map(NUMBER.fullmatch, cells))):
            return True
    return False
