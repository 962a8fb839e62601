"""Dates and times in their usual spellings, as seconds since 1970.

The spellings are written out by hand because polars, left to infer a format, reads 4 of the 12 that were tried.
"""

import re
from datetime import date
from functools import cache

import numpy as np
import polars as pl

from knn_service.tables.values.numbers import of_cells
from knn_service.tables.values.scalars import ISO_PATTERN, any_of, datetime_seconds, has_shape

_FEW = 64
_COMMON_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: str(month) for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_MONTHS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
_NO_PARTS = {"year": "1970", "month": "1", "day": "1", **dict.fromkeys(("hour", "minute", "second", "half", "offset"))}
LAST_YEAR = 2068  # that two digits stand for, unless a feature has its own
YEARS_AHEAD = 20  # the furthest into the future that a new feature's two-digit years go

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap])?(?:\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)
_TIME = rf"(?:(?:t|,?\s+(?:at\s+)?){_CLOCK})?$"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_SPELLINGS = (
    rf"^(?P<year>\d{{4}})[-/.년年]\s?(?P<month>\d\d?|[a-z]{{3,9}})[-/.월月]\s?{_DAY}[.일日]?{_TIME}",
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME}[-/ ]+{_DAY},?[-/ ]{_YEAR}{_TIME}",
    rf"^{_CLOCK}$",
)
_FULL_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_MONTH_SPELLINGS = (
    rf"^{_FULL_YEAR}[-/m](?P<month>\d\d?)$",
    rf"^{_FULL_YEAR}[-/ ]?(?P<month>[a-z]{{3,9}}|q[1-4])$",
    rf"^(?P<month>[a-z]{{3,9}}|q[1-4]|\d\d?)\.?,?[-/ ]{_FULL_YEAR}$",
    rf"^{_NAME}-(?P<year>\d\d)$",
)
_NUMERIC = rf"^(?P<first>\d\d?)[-/.]\s?(?P<other>\d\d?)[-/.]\s?{_YEAR}{_TIME}"
_ANY_MONTH = any_of(_MONTH_SPELLINGS)
_ANY_DATE = re.compile(any_of([_NUMERIC, *_SPELLINGS, *_MONTH_SPELLINGS]))
# With dots, a short year needs padded numbers: 1.2.10 is a version.
_EITHER_ORDER = r"^(\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\s?\d\d?\.\s?\d{4}|\d\d\.\d\d\.\d\d)"
_CELL = pl.col("cell")


def iso_seconds(text: pl.Series) -> pl.Series:
    """`datetime_seconds` of every cell."""
    if len(text) <= _FEW:
        return pl.Series([None if cell is None else datetime_seconds(cell) for cell in text], dtype=pl.Float64)
    valid = _CELL.str.contains(ISO_PATTERN) & ~_CELL.str.starts_with("0000")
    text = of_cells(text, pl.when(valid).then(_CELL.str.replace(" ", "T", literal=True)))
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    for spelling in _COMMON_FORMATS:
        if seconds.null_count() > text.null_count():
            seconds = seconds.fill_null(moment_seconds(text.str.to_datetime(spelling, time_unit="us", strict=False)))
    rare = (seconds.is_null() & text.is_not_null()).arg_true()
    return seconds.scatter(rare, pl.Series(map(cache(datetime_seconds), text[rare]), dtype=pl.Float64))


def moment_seconds(moments: pl.Series) -> pl.Series:
    # NumPy divides as Python does; polars multiplies by the reciprocal, which rounds differently.
    return pl.Series(moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)


def spelled_seconds(text: pl.Series, day_first: bool, last_year: int = LAST_YEAR) -> pl.Series:
    """Null for each cell that is no date, month or time. A month or a quarter is its first day."""
    seconds = iso_seconds(text)
    if seconds.null_count() == text.null_count():
        return seconds
    first, other = ("<day>", "<month>") if day_first else ("<month>", "<day>")
    numeric = _NUMERIC.replace("<first>", first).replace("<other>", other)
    left = (seconds.is_null() & text.is_not_null()).arg_true()
    cells = of_cells(text[left], _CELL.str.strip_chars().str.to_lowercase())
    for spelling in (numeric, *_SPELLINGS, *_MONTH_SPELLINGS):
        fits = cells.str.contains(spelling)
        if fits.any() and spelling == numeric:
            fits &= cells.str.contains(_EITHER_ORDER)
        if fits.any():
            parts = cells.filter(fits).str.extract_groups(spelling).struct.unnest()
            seconds = seconds.scatter(left.filter(fits), iso_seconds(_iso_text(parts, last_year)))
            left = left.filter(~fits)
            cells = cells.filter(~fits)
        if left.is_empty():
            break
    return seconds


def may_be_date(cell: object) -> bool:
    """A quick look at its shape, which spares most texts the calls to polars that reading them takes."""
    return isinstance(cell, str) and has_shape(cell.lower(), _ANY_DATE)


def depends_on_order(text: pl.Series) -> bool:
    """Whether any cell starts with two numbers that could be a day and a month."""
    return bool(text.str.strip_chars().str.contains(_EITHER_ORDER).any())


def starts_in_either_order(cell: str) -> bool:
    return bool(re.match(_EITHER_ORDER, cell.strip()))


def are_months(text: pl.Series) -> pl.Series:
    """Whether each cell is shaped like a month or a quarter, as the season 2010-11 is too."""
    return text.str.strip_chars().str.to_lowercase().str.contains(_ANY_MONTH)


def best_last_year(full_years: np.ndarray, short_years: np.ndarray) -> int:
    """Where to end the century in which a column's two-digit years lie: from this year to `YEARS_AHEAD` later.

    The years are to lie as close together as they can, and then as near the middle of that century.
    """

    def misfit(last_year: int) -> tuple[int, float]:
        years = np.append(full_years, last_year - (last_year - short_years) % 100)
        return int(np.ptp(years)), abs((years.min() + years.max()) / 2 + 50 - last_year)

    this_year = date.today().year
    return min(range(this_year, this_year + YEARS_AHEAD + 1), key=misfit)


def years_of(seconds: pl.Series) -> np.ndarray:
    return seconds.to_numpy().astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def _iso_text(parts: pl.DataFrame, last_year: int) -> pl.Series:
    absent = {name: pl.lit(text, pl.String) for name, text in _NO_PARTS.items() if name not in parts}
    parts = parts.with_columns(**absent)
    year = pl.col("year")
    hour = pl.col("hour").fill_null("0").cast(pl.Int32, strict=False)
    half = pl.col("half")
    in_century = last_year - (last_year - year.cast(pl.Int32, strict=False)) % 100
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p").cast(pl.Int32))
    iso = pl.format(
        "{}-{}-{}T{}:{}:{}{}",
        pl.when(year.str.len_bytes() == 4).then(year).otherwise(in_century.cast(pl.String)),
        pl.col("month").replace(_MONTHS).str.zfill(2),
        pl.col("day").str.zfill(2),
        hour.cast(pl.String).str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("offset").fill_null(""),
    )
    return parts.select(iso).to_series()
