"""Where a page ended, as text that is safe in a URL."""

import base64
from collections.abc import Callable
from typing import TypeVar

from knn_service.errors import Fault, Invalid

Place = TypeVar("Place")


def cursor_of(place: bytes) -> str:
    return base64.urlsafe_b64encode(place).decode().rstrip("=")


def place_of(cursor: str, read: Callable[[bytes], Place | None]) -> Place:
    """`read` refuses the bytes with None, a ValueError or a TypeError."""
    try:
        place = read(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, TypeError):
        place = None
    if place is None:
        detail = "The cursor is not one that this list gave; pass next_cursor from the page before, or none."
        raise Invalid(detail, [Fault("cursor", "not a cursor")])
    return place
