"""Model ids, and the cursors that page through them."""

import base64
import re
from contextlib import suppress

from knn_service.errors import Fault, Invalid, NotFound, shorten

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

is_id = re.compile(ID_PATTERN).fullmatch


def no_such_model(model_id: str) -> NotFound:
    return NotFound(f"There is no model '{shorten(model_id)}'; GET /models lists those that exist.")


def cursor_after(model_id: str) -> str:
    return base64.urlsafe_b64encode(model_id.encode()).decode().rstrip("=")


def id_before(cursor: str) -> str:
    with suppress(ValueError):
        model_id = base64.urlsafe_b64decode(cursor + "==").decode()
        if is_id(model_id):
            return model_id
    detail = "The cursor is not one that this list gave; pass next_cursor from the page before, or none."
    raise Invalid(detail, [Fault("cursor", "not a cursor")])
