"""Single values: how a category or a date is written down, and how it is given back."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from knn_service.tables.table import Kind

INTEGER_LIMIT = 2**63
LONGEST_SHAPED = 200  # characters; Python's patterns can take quadratic time
BOOLEAN_SPELLINGS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
TRUTH_VALUES = ["true", "false", *BOOLEAN_SPELLINGS]
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.,][0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?"
ISO_PATTERN = rf"^([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_CLOCK})?|{_CLOCK})$"

_ISO = re.compile(ISO_PATTERN)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def category_text(value: str | float | bool) -> str:
    """The text by which a category is compared: `1`, `1.0` and `"1"` agree, and so do `true` and `"TRUE"`."""
    if isinstance(value, str):
        return BOOLEAN_SPELLINGS.get(value) or unicodedata.normalize("NFC", value)
    return scalar_text(value)


def scalar_text(value: str | float | bool) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < INTEGER_LIMIT:
        return str(int(value))
    return str(value)


def shown_category(text: str | None, kind: Kind) -> Any:
    """A category as it was uploaded. Text that is not of the column's kind stays text."""
    if text is None or kind == "text":
        return text
    if kind == "boolean":
        return {"true": True, "false": False}.get(text, text)
    try:
        number = float(text) if "." in text or "e" in text else int(text)
    except ValueError:
        return text
    fits = isinstance(number, float) or -INTEGER_LIMIT <= number < INTEGER_LIMIT
    if fits and scalar_text(number) == text:
        return number
    return text


def datetime_seconds(text: str) -> float | None:
    """Seconds since 1970 of an ISO 8601 date, time or both, in UTC unless it gives an offset; None for other text."""
    if not _ISO.fullmatch(text):
        return None
    try:
        if text[2] == ":":
            moment = datetime.combine(date(1970, 1, 1), time.fromisoformat(text))
        else:
            moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    epoch = _EPOCH
    if moment.tzinfo:
        epoch = epoch.replace(tzinfo=UTC)
    since = moment - epoch
    return (since // _MICROSECOND) / 1e6


def shown_datetime(seconds: float) -> str:
    """ISO 8601 in UTC, and a plain date at midnight."""
    seconds = min(max(seconds, -1e12), 1e12)  # what a timedelta holds
    since = min(max(timedelta(seconds=seconds), datetime.min - _EPOCH), datetime.max - _EPOCH)
    moment = _EPOCH + since
    if moment.time() == time():
        return moment.date().isoformat()
    return moment.isoformat()


def any_of(spellings: Iterable[str]) -> str:
    """One pattern for them all, without their groups' names."""
    return "|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in spellings)


def has_shape(text: str, shape: re.Pattern[str]) -> bool:
    text = text.strip()
    return len(text) <= LONGEST_SHAPED and bool(shape.match(text))
