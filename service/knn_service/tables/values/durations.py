"""Lengths of time, as seconds: `35:02`, `1:02:03`, `2 days 02:00:00` and ISO 8601's `P2DT2H`."""

import re

import polars as pl

from knn_service.tables.values.scalars import any_of, has_shape

_SECONDS = r"\d+(?:\.\d+)?"
_CLOCK = r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:\.\d+)?)"
_SPELLINGS = (
    rf"^(?P<minus>-)?{_CLOCK}$",
    rf"^(?P<days>-?{_SECONDS}) days?(?:,? \+?{_CLOCK})?$",  # pandas writes minus an hour as -1 days +23:00:00
    rf"^(?P<minus>-)?P(?:(?P<days>\d+)D)?T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>{_SECONDS})S)?$",
)
_ANY_DURATION = re.compile(any_of(_SPELLINGS))
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_NO_TIME_OF_DAY = r"day|^-|^P|^(?:2[4-9]|[3-9]\d|\d{3,}):"


def duration_seconds(text: pl.Series, *, short_is_hours: bool = False) -> pl.Series:
    """Null for each cell that is no duration. Two numbers are minutes and seconds, or else hours and minutes."""
    text = text.str.strip_chars()
    if short_is_hours:
        text = text.str.replace(r"^(-?\d+:\d\d)$", "${1}:00")
    seconds = text.clear(len(text)).cast(pl.Float64)
    for spelling in _SPELLINGS:
        fits = text.str.contains(spelling) & text.str.contains(r"\d")
        if fits.any():
            parts = text.filter(fits).str.extract_groups(spelling).struct.unnest()
            seconds = seconds.scatter(fits.arg_true(), _total(parts))
    return seconds


def may_be_duration(cell: str) -> bool:
    return has_shape(cell, _ANY_DURATION)


def are_durations(text: pl.Series) -> bool:
    """Whether cells that read as durations cannot as well be times of day.

    Some cell has to be too long for one, or all are short, as in a race's results.
    """
    text = text.str.strip_chars()
    if text.str.contains(_NO_TIME_OF_DAY).any():
        return True
    with_hours = text.filter(text.str.contains(r":.*:"))
    return len(with_hours) > 0 and bool(with_hours.str.contains(r"^(00|[0-4]):").all())


def _total(parts: pl.DataFrame) -> pl.Series:
    terms = [pl.col(unit).cast(pl.Float64).fill_null(0) * size for unit, size in _UNITS.items() if unit in parts]
    total = pl.sum_horizontal(terms)
    if "minus" in parts:
        total = pl.when(pl.col("minus").is_null()).then(total).otherwise(-total)
    return parts.select(total).to_series()
