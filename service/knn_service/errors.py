"""Everything that can go wrong on purpose. `detail` is one sentence that says what to change."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_FAULTS = 20


class Fault(NamedTuple):
    """One wrong value: the field that holds it, what is wrong, and where in the field it is.

    `row` is a row's number from 0 or, for the field "file", a line's from 1. `keys` lead on to a column or an item.
    A fault of several fields together has no `field`.
    """

    field: str | None
    msg: str
    row: int | None = None
    keys: tuple[str | int, ...] = ()

    @property
    def place(self) -> tuple[str | int, ...]:
        return tuple(step for step in (self.field, self.row, *self.keys) if step is not None)


class ServiceError(Exception):
    """The root of this package's errors. The server gives each kind its status, and Python callers catch them."""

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


class TooLarge(ServiceError, ValueError):
    """Past a stated size limit."""


class UnsupportedFormat(ServiceError, ValueError):
    """A media type or content encoding that is not read."""


class Invalid(ServiceError, ValueError):
    """Input that breaks a rule."""


class Unavailable(ServiceError):
    """Overloaded, starting, or the database is away: worth trying again."""


class OutOfSpace(ServiceError):
    """Memory or disk is full."""


class Cancelled(ServiceError):
    """The caller went away."""


def refusal(field: str, detail: str) -> Invalid:
    """An error about one field, with one sentence for both."""
    return Invalid(detail, [Fault(field, detail)])


def shorten(text: object, limit: int = 60) -> str:
    """A user's text, short and encodable, for an error sentence."""
    safe = str(text)[: limit + 1].encode(errors="replace").decode()
    return safe if len(safe) <= limit else safe[:limit] + "..."


def listing(names: Sequence[object], limit: int = 8) -> str:
    """Names for an error sentence: `a, b, c and 4 more`."""
    shown = ", ".join(shorten(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
