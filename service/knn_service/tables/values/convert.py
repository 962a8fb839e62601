"""Reading one column as numbers, dates, categories or metadata, once its type is settled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from knn_service.tables.notices import about_column
from knn_service.tables.table import DTYPES, MAX_MAGNITUDE, Feature, Kind, Notice
from knn_service.tables.untyped import Column, Mark
from knn_service.tables.values import dates, durations, missing, numbers
from knn_service.tables.values.scalars import (
    BOOLEAN_SPELLINGS,
    INTEGER_LIMIT,
    category_text,
    scalar_text,
    shown_datetime,
)

_FEW = 16
_PLAIN_INTEGER = r"^(0|-?[1-9]\d*)(\.0*)?$"
_CODE = r"^\+|^-?0\d|^-?\d{19,}$|^\d+[eE]\d+$|\d[ '-]\d|-$|^\("  # writing it as a number would lose something


def kind_of(cells: pl.Series) -> Kind:
    return next((kind for kind, dtype in DTYPES.items() if cells.dtype == dtype), "text")


def notice(column: Column, message: str) -> Notice:
    return about_column(column.name, message)


def loose_numbers(column: Column) -> pl.Series:
    """Float64, with null for every cell that is no number."""
    cells = column.cells
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if cells.dtype != pl.String:
        return cells.clear(len(cells)).cast(pl.Float64)
    text = _text_part(column)
    values = numbers.written_numbers(text.cells, decimal_mark(text), percent=column.origin.conventions.rules > 1)
    if column.mixed_numbers is None:
        return values
    return column.mixed_numbers.fill_null(values)


def _text_part(column: Column) -> Column:
    """Without the cells that JSON sent as numbers."""
    if column.mixed_numbers is None:
        return column
    return replace(column, cells=column.cells.set(column.mixed_numbers.is_not_null(), None), mixed_numbers=None)


def decimal_mark(column: Column) -> Mark | None:
    """The file's mark, unless this column proves the other one or the caller gave it."""
    if column.origin.decimal_is_given or not column.cells.str.contains("[.,]").any():
        return column.origin.decimal
    if numbers.plain_numbers(column.cells, column.origin.decimal).count() == column.cells.count():
        return column.origin.decimal
    proven = numbers.proven_marks([column.cells])
    if len(proven) == 1:
        return proven.pop()
    return column.origin.decimal


def as_numbers(column: Column, problem: str, advice: str) -> pl.Series:
    values = loose_numbers(column)
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, advice)
    if column.cells.dtype == pl.String:
        _check_unambiguous(column)
    check_magnitude(column, values)
    return values


def refuse_text_in_json(sent: Column, problem: str, advice: str) -> None:
    """JSON has numbers and null, so text in their place is a slip, unless it is a marker other than NaN."""
    if sent.origin.syntax == "json" and sent.cells.dtype == pl.String:
        is_text = _text_part(missing.among_numbers(sent)).cells.is_not_null()
        sent.refuse(is_text | (sent.cells.str.to_lowercase() == "nan").fill_null(False), problem, advice)


def as_durations(column: Column, problem: str, advice: str, *, short_is_hours: bool = False) -> pl.Series:
    """Seconds, which a plain number is already."""
    if column.cells.dtype == pl.Datetime:
        return dates.moment_seconds(column.cells)
    values = loose_numbers(column)
    if column.cells.dtype == pl.String:
        values = values.fill_null(durations.duration_seconds(column.cells, short_is_hours=short_is_hours))
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, advice)
    check_magnitude(column, values)
    return values


def as_ranks(column: Column, feature: Feature, problem: str, advice: str) -> pl.Series:
    ranks = {category: rank for rank, category in enumerate(feature.order)}
    values = as_categories(column, feature.kind).replace_strict(ranks, default=None, return_dtype=pl.Float64)
    column.refuse(values.is_null() & column.cells.is_not_null(), problem, advice)
    return values


def _check_unambiguous(column: Column) -> None:
    either = "which could be decimals or thousands"
    if column.origin.has_both_marks and not numbers.proven_marks([column.cells]):
        advice = "Write all of the file's numbers with one decimal mark"
        column.refuse(column.cells.str.contains("[.,]"), either, advice)
    if column.origin.decimal is None and decimal_mark(column) is None:
        doubtful = "[.,]" if column.origin.dots_may_group else ","
        column.refuse(column.cells.str.contains(doubtful), either, "Set decimal to ',' or '.'")


def check_magnitude(column: Column, values: pl.Series) -> None:
    too_large = values.fill_nan(None).abs() > MAX_MAGNITUDE
    column.refuse(too_large, "which is infinite or past 1e100 in magnitude", "Correct it, or leave the value out")


def loose_dates(column: Column, day_first: bool, last_year: int | None = None) -> pl.Series:
    """Seconds since 1970, with null for every cell that is no date."""
    cells = column.cells
    if cells.dtype == pl.Datetime:
        return dates.moment_seconds(cells)
    if column.sent is not None and column.sent.dtype == pl.Duration:  # since midnight, as a time of day is
        return cells
    if cells.dtype != pl.String:
        return cells.clear(len(cells)).cast(pl.Float64)
    last_year = last_year or dates.LAST_YEAR
    if column.few_texts is None or 2 * len(column.few_texts) > len(cells):
        return dates.spelled_seconds(cells, day_first, last_year)
    distinct = pl.Series(list(column.few_texts), dtype=pl.String)
    seconds = dates.spelled_seconds(distinct, day_first, last_year)
    return cells.replace_strict(distinct, seconds, default=None, return_dtype=pl.Float64)


def has_day_order(column: Column) -> bool:
    if column.few_texts is not None:
        return any(map(dates.starts_in_either_order, column.few_texts))
    return column.cells.dtype == pl.String and dates.depends_on_order(column.cells)


def proven_day_order(column: Column) -> bool | None:
    """Whether days come before months, if one order reads more of the cells than the other."""
    if not has_day_order(column):
        return None
    distinct = replace(column, cells=column.cells.unique())
    by_day = loose_dates(distinct, day_first=True).count()
    by_month = loose_dates(distinct, day_first=False).count()
    if by_day == by_month:
        return None
    return by_day > by_month


def as_dates(column: Column, day_first: bool | None, last_year: int | None, problem: str, advice: str) -> pl.Series:
    seconds = loose_dates(column, day_first is not False, last_year)
    column.refuse(seconds.is_null() & column.cells.is_not_null(), problem, advice)
    if day_first is None and has_day_order(column):
        either = "which is ambiguous: either number could be the day or the month"
        column.refuse(seconds != loose_dates(column, False, last_year), either, "Set day_first to true or false")
    return seconds


def as_text(cells: pl.Series) -> pl.Series:
    """`scalar_text` of every cell."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype in (pl.Int64, pl.Boolean):
        return cells.cast(pl.String)
    if cells.dtype == pl.Datetime:
        return _shown(dates.moment_seconds(cells), shown_datetime)
    # polars writes fractions as Python does, until either turns to exponents.
    whole = as_integers(cells)
    is_fraction = (cells != cells.floor()) & (cells.abs() >= 1e-4)
    text = cells.cast(pl.String).zip_with(is_fraction.fill_null(False), whole.cast(pl.String))
    return text.fill_null(_shown(cells.set(text.is_not_null(), None), scalar_text))


def plain_cells(cells: pl.Series) -> list[Any]:
    """As JSON has them. Python's own dates end in 9999."""
    if cells.dtype in (pl.Date, pl.Datetime):
        cells = as_text(cells.cast(pl.Datetime("us"), strict=False))
    return cells.cast(pl.String).to_list() if cells.dtype == pl.Time else cells.to_list()


def _shown(values: pl.Series, show: Callable[[float], str]) -> pl.Series:
    distinct = values.drop_nulls().unique()
    texts = pl.Series([show(value) for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def unpadded(column: Column) -> Column:
    """Text without the spaces around it, which the reader of text files has taken off already."""
    if column.cells.dtype != pl.String or column.origin.syntax == "text" or column.origin.conventions.rules == 1:
        return column
    return replace(column, cells=column.cells.str.strip_chars())


def as_codes(column: Column, kind: Kind, digits: int) -> pl.Series:
    """`as_categories`, with the leading zeros that a code of so many digits loses as a number."""
    text = as_categories(column, kind)
    if not digits:
        return text
    return text.str.zfill(digits).zip_with(text.str.contains(r"^[0-9]+$").fill_null(False), text)


def as_categories(column: Column, kind: Kind) -> pl.Series:
    """`category_text` of every cell. Where categories are numbers, the text 1.0 is 1."""
    few = column.few_texts
    if kind == "text" and few is not None and all(category_text(text.strip()) == text for text in few):
        return column.cells
    column = unpadded(column)
    cells = column.cells
    is_written = column.origin.syntax == "text" or (cells.dtype == pl.String and column.origin.conventions.rules > 1)
    if is_written and kind in ("integer", "number"):
        values = _plain(column)
        whole = cells.str.contains(_PLAIN_INTEGER)
        cells = _integer_text(cells).zip_with(whole, as_text(values).fill_null(cells))
    if len(cells) <= _FEW and cells.dtype != pl.Datetime:
        return pl.Series([None if cell is None else category_text(cell) for cell in cells.to_list()], dtype=pl.String)
    return _canonical(as_text(cells))


def as_metadata(column: Column, kind: Kind) -> pl.Series:
    """`as_kind`, with text spelled as categories are, so that one filter serves both."""
    if kind == "text":
        return _canonical(as_text(column.cells))
    return as_kind(column, kind)


def as_integers(cells: pl.Series) -> pl.Series:
    """Int64, with null for every cell that is no whole number of 64 bits, or whose text says more, as 007 does."""
    if cells.dtype == pl.String:
        integers = cells.cast(pl.Int64, strict=False)
        if integers.cast(pl.String).equals(cells):
            return integers
        return _integer_text(cells).cast(pl.Int64, strict=False)
    if cells.dtype == pl.Float64:
        return cells.set((cells != cells.floor()) | (cells.abs() >= float(INTEGER_LIMIT)), None).cast(pl.Int64)
    if cells.dtype == pl.Int64:
        return cells
    return cells.clear(len(cells)).cast(pl.Int64)


def as_booleans(cells: pl.Series) -> pl.Series:
    """Boolean, with null for every other cell."""
    lowered = as_text(cells).str.to_lowercase()
    return lowered.replace_strict({"true": True, "false": False}, default=None, return_dtype=pl.Boolean)


def as_kind(column: Column, kind: Kind) -> pl.Series:
    """The cells as `DTYPES[kind]`, with null for those that are not of that kind."""
    if column.cells.dtype == DTYPES[kind]:
        return column.cells
    if kind == "number" and column.cells.dtype == pl.String:
        return _plain(column)
    if kind == "number":
        return loose_numbers(column)
    return {"text": as_text, "integer": as_integers, "boolean": as_booleans}[kind](column.cells)


def written_kind(column: Column) -> Kind:
    """The kind in which a column's values are given back. In a text file, that depends on how they are written."""
    if column.origin.syntax != "text" or not column.cells.count():
        return kind_of(column.cells)
    few = replace(column, cells=numbers.without_nulls(column.cells).head(_FEW))
    first = str(few.cells[0])
    if numbers.is_word(first) and first.strip().lower() not in ("true", "false"):
        return "text"
    kinds: tuple[Kind, ...] = ("integer", "number", "boolean")
    for kind in kinds:
        if _is_all(few, kind) and _is_all(column, kind):
            return kind
    return "text"


def _is_all(column: Column, kind: Kind) -> bool:
    return as_kind(column, kind).count() == column.cells.count()


def in_one_unicode_form(text: pl.Series) -> pl.Series:
    if text.str.len_bytes().equals(text.str.len_chars()):
        return text
    return text.str.normalize("NFC")


def _canonical(text: pl.Series) -> pl.Series:
    text = in_one_unicode_form(text)
    if text.is_in(list(BOOLEAN_SPELLINGS)).any():
        return text.replace(BOOLEAN_SPELLINGS)
    return text


def _integer_text(text: pl.Series) -> pl.Series:
    cell = pl.col("cell")
    digits = pl.when(cell.str.contains(_PLAIN_INTEGER)).then(cell.str.strip_chars_end("0").str.strip_suffix("."))
    return numbers.of_cells(text, pl.when(cell.str.contains(r"^(0|-?[1-9]\d*)$")).then(cell).otherwise(digits))


def _plain(column: Column) -> pl.Series:
    """The numbers that text holds, but not codes such as 007 and +1, nor amounts with a unit."""
    text = column.cells.set(column.cells.str.contains(f"{_CODE}|{numbers.UNIT_PATTERN}|(?i)inf|nan"), None)
    return numbers.written_numbers(text, column.origin.decimal)
