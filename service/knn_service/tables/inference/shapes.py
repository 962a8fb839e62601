"""What a column's cells look like, once its missing values are null."""

import re
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from knn_service.tables.names import is_postal_name
from knn_service.tables.untyped import Column
from knn_service.tables.values import convert, dates, durations, numbers

SHORTEST_CODE = 3  # months, days and hours are padded to two digits
LONGEST_CODE = 64
PROSE_CHARACTERS = 40
_SEASON = re.compile(r"\d{4}[-/]\d\d")
_PROSE = r"\pL.*\s\S+\s+\S*\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{6}"
_DIGIT = re.compile("[0-9]")
_CLOCK_NAME = re.compile(r"(?i)time|hour|hhmm")


def may_be_measured(sent: Column) -> bool:
    """False for text without a digit, which saves most categories the tests below."""
    if sent.few_texts is not None:
        return any(map(_DIGIT.search, sent.few_texts))
    return sent.cells.dtype != pl.String or bool(sent.cells.str.contains("[0-9]").any())


def holds_numbers(column: Column, *, had_markers: bool) -> bool:
    """Numbers, perhaps with strays that have to be corrected.

    Where cells have types, digits that were sent as text are text, unless the column had a reason not to be sent as
    numbers: a marker, a unit or a thousands separator.
    """
    if column.cells.dtype != pl.String:
        return column.cells.dtype.is_numeric()
    if column.mixed_numbers is not None and column.mixed_numbers.count():
        return True
    if not numbers.may_be_numbers(column.cells):
        return False
    text = column.cells.drop_nulls().str.strip_chars()
    strays = text.filter(~numbers.are_numbers(text))
    if column.origin.syntax == "text":
        return _are_strays(strays, len(text))
    return strays.is_empty() and (had_markers or numbers.plain_numbers(text, ".").has_nulls())


def holds_durations(column: Column) -> bool:
    few = _sample_like(column, durations.may_be_duration)
    if few is None:
        return False
    readable = durations.duration_seconds(few).is_not_null()
    if not _are_strays(few.filter(~readable), len(few)):
        return False
    text = column.cells.drop_nulls()
    return durations.are_durations(text.filter(durations.duration_seconds(text).is_not_null()))


def holds_dates(column: Column) -> bool:
    if column.cells.dtype == pl.Datetime:
        return True
    few = _sample_like(column, dates.may_be_date)
    if few is None:
        return False
    sample = replace(column, cells=few)
    readable = convert.loose_dates(sample, day_first=True).is_not_null()
    if not readable.all():
        readable |= convert.loose_dates(sample, day_first=False).is_not_null()
    strays = few.filter(~readable)
    return _are_strays(strays, len(few)) and not dates.are_months(strays).any() and not _are_seasons(few)


def _are_seasons(text: pl.Series) -> bool:
    """2010-11 and 2011-12 are two seasons sooner than two months."""
    seasons = text.unique().head(100).to_list()
    return len(seasons) > 1 and all(
        _SEASON.fullmatch(each) and (int(each[:4]) + 1) % 100 == int(each[5:]) for each in seasons
    )


def holds_codes(column: Column) -> bool:
    """Digits that name something, such as postal codes, as opposed to amounts that were padded with zeros.

    Codes fill their width: some have no leading zero, or all have equally many.
    """
    if column.cells.dtype != pl.String and not is_postal_name(column.name):
        return False
    if is_postal_name(column.name):
        return bool(convert.as_text(numbers.sample(column.cells)).str.contains(r"^\s*\d{3,}(-\d+)?\s*$").all())
    if _CLOCK_NAME.search(column.name) or code_digits(column) < SHORTEST_CODE:
        return False
    text = column.cells.drop_nulls().str.strip_chars()
    significant = text.str.strip_chars_start("0").str.len_bytes()
    return significant.n_unique() == 1 or bool((significant == text.str.len_bytes()).any())


def code_digits(column: Column) -> int:
    """The width to which a category's digits are padded with zeros, or 0."""
    is_postal = is_postal_name(column.name)
    if column.cells.dtype != pl.String and not is_postal:
        return 0
    cells = numbers.without_nulls(column.cells)
    if not convert.as_text(cells.head(1))[0].strip().isdigit():
        return 0
    text = convert.as_text(cells).str.strip_chars()
    widths = text.str.len_bytes()
    width = int(widths.cast(pl.Int64).to_numpy().max())
    if width > LONGEST_CODE or not text.str.contains(r"^[0-9]+$").all():
        return 0
    is_padded = widths.n_unique() == 1 and text.str.contains(r"^0\d").any()
    return width if is_postal or is_padded else 0


def holds_prose(distinct: pl.Series) -> bool:
    """Most cells have several words or, in a script without spaces, several characters."""
    if distinct.dtype != pl.String:
        return False
    few = numbers.sample(distinct)
    return 2 * few.str.contains(_PROSE).sum() > len(few)


def has_words(column: Column) -> bool:
    return column.cells.dtype == pl.String and bool(numbers.sample(column.cells).str.contains(r"\pL\s+\pL").any())


def may_be_categories(column: Column) -> bool:
    """Whether enough rows share a value, and the values are short enough, for `categorical` to be good advice."""
    cells = column.cells.drop_nulls()
    if cells.dtype == pl.String and numbers.sample(cells).str.len_chars().to_numpy().mean() > PROSE_CHARACTERS:
        return False
    return 4 * cells.n_unique() <= 3 * len(cells)


def _sample_like(column: Column, may_be_one: Callable[[str], bool]) -> pl.Series | None:
    """A sample of a column of text, if most of its cells have the right shape."""
    if column.cells.dtype != pl.String or (column.few_texts and not any(map(may_be_one, column.few_texts))):
        return None
    few = numbers.sample(column.cells)
    return few if 2 * sum(map(may_be_one, few.to_list())) > len(few) else None


def _are_strays(odd: pl.Series, count: int) -> bool:
    """Whether the odd cells among `count` are slips, and not a sign that the column holds text."""
    return len(odd) <= count / 10 or (len(odd) < count / 2 and odd.n_unique() <= 2)
