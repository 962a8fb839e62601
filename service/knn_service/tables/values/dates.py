"""Dates and times in their usual spellings, as seconds since 1970.

The spellings are written out by hand because polars, left to infer a format, reads 4 of the 12 that were tried.
"""

from functools import cache

import polars as pl

from knn_service.tables.values.numbers import of_cells
from knn_service.tables.values.scalars import ISO_PATTERN, datetime_seconds

_FEW = 64
_COMMON_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: str(month) for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}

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


def spelled_seconds(text: pl.Series, day_first: bool) -> pl.Series:
    """Null for each cell that is no date or time."""
    seconds = iso_seconds(text)
    first, second = ("day", "month") if day_first else ("month", "day")
    numeric = rf"^(?P<{first}>\d\d?)[-/.]\s?(?P<{second}>\d\d?)[-/.]\s?{_YEAR}{_TIME}"
    for spelling in (numeric, *_SPELLINGS):
        left = (seconds.is_null() & text.is_not_null()).arg_true()
        cells = text[left].str.strip_chars().str.to_lowercase()
        fits = cells.str.contains(spelling) & (cells.str.contains(_EITHER_ORDER) | (spelling != numeric))
        if fits.any():
            parts = cells.filter(fits).str.extract_groups(spelling).struct.unnest()
            seconds = seconds.scatter(left.filter(fits), iso_seconds(_iso_text(parts)))
    return seconds


def depends_on_order(text: pl.Series) -> bool:
    """Whether any cell starts with two numbers that could be a day and a month."""
    return bool(text.str.strip_chars().str.contains(_EITHER_ORDER).any())


def _iso_text(parts: pl.DataFrame) -> pl.Series:
    if "year" not in parts.columns:
        parts = parts.with_columns(year=pl.lit("1970"), month=pl.lit("1"), day=pl.lit("1"))
    year = pl.col("year")
    hour = pl.col("hour").fill_null("0").cast(pl.Int32, strict=False)
    half = pl.col("half")
    century = pl.when(year.str.len_bytes() == 4).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p").cast(pl.Int32))
    iso = pl.format(
        "{}-{}-{}T{}:{}:{}{}",
        century.otherwise(pl.lit("19")) + year,
        pl.col("month").replace(_MONTHS).str.zfill(2),
        pl.col("day").str.zfill(2),
        hour.cast(pl.String).str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("offset").fill_null(""),
    )
    return parts.select(iso).to_series()
