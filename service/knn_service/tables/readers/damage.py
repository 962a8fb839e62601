"""One error for a file that a library cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager

from knn_service.errors import Invalid, ServiceError


@contextmanager
def reading(format_name: str) -> Iterator[None]:
    """Readers fail on damaged files in every way there is, and Rust's panics are not even `Exception`s."""
    try:
        yield
    except (ServiceError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        detail = f"The file is damaged, cut short or not {format_name}; save it again, or correct its Content-Type."
        raise Invalid(detail) from error
