"""Everything that can go wrong on purpose. `detail` is one sentence that says what to change."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_FAULTS = 20


class Fault(NamedTuple):
    """One wrong value: where it is in the request, such as `("body", "rows", 1)`, and what is wrong with it."""

    loc: tuple[str | int, ...]
    msg: str


class ServiceError(Exception):
    def __init__(self, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.faults = list(faults[:MAX_FAULTS])


class Unauthorized(ServiceError):
    """No key, or a wrong one."""


class Forbidden(ServiceError):
    """The caller is known and may not do this."""


class NotFound(ServiceError):
    """No such model or row."""


class Conflict(ServiceError):
    """The id is taken, or the model changed meanwhile."""


class StaleVersion(ServiceError):
    """The model is not at the version that the caller named."""


class TooLarge(ServiceError):
    """Past a stated size limit."""


class UnsupportedFormat(ServiceError):
    """A media type or content encoding that is not read."""


class Invalid(ServiceError):
    """Input that breaks a rule."""


class Unavailable(ServiceError):
    """Overloaded, starting, or the database is away: worth trying again."""


class OutOfSpace(ServiceError):
    """Memory or disk is full."""


class Cancelled(ServiceError):
    """The caller went away."""


def shorten(text: object, limit: int = 60) -> str:
    """A user's text, short and encodable, for an error sentence."""
    safe = str(text)[: limit + 1].encode(errors="replace").decode()
    return safe if len(safe) <= limit else safe[:limit] + "..."


def listing(names: Sequence[object], limit: int = 8) -> str:
    """Names for an error sentence: `a, b, c and 4 more`."""
    shown = ", ".join(shorten(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
