"""Model ids, and the cursors that page through them."""

import re

from knn_service.cursors import cursor_of, place_of
from knn_service.errors import NotFound, shorten

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

is_id = re.compile(ID_PATTERN).fullmatch


def no_such_model(model_id: str) -> NotFound:
    return NotFound(f"There is no model '{shorten(model_id)}'; GET /models lists those that exist.")


def cursor_after(model_id: str) -> str:
    return cursor_of(model_id.encode())


def id_before(cursor: str) -> str:
    return place_of(cursor, lambda data: data.decode() if is_id(data.decode()) else None)
