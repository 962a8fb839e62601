"""Model ids, and the cursors that page through them."""

import base64
import re
from contextlib import suppress

from knn_service.errors import Fault, Invalid

is_id = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}").fullmatch


def cursor_after(model_id: str) -> str:
    return base64.urlsafe_b64encode(model_id.encode()).decode().rstrip("=")


def id_before(cursor: str) -> str:
    with suppress(ValueError):
        if is_id(model_id := base64.urlsafe_b64decode(cursor + "==").decode()):
            return model_id
    detail = "The cursor is not one that this list gave; pass next_cursor from the page before, or none."
    raise Invalid(detail, [Fault("cursor", "not a cursor")])
