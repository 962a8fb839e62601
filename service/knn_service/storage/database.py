"""Transactions, and the one place where a driver's errors become ours."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa

from knn_service.errors import OutOfSpace, Unavailable

log = logging.getLogger(__name__)

DISK_FULL = "The database's disk is full and nothing was changed; delete a model, or give it more space."


class DatabaseAway(Unavailable):
    """`cause` is the driver's account. It is for the operator, because it can name hosts and users."""

    def __init__(self, cause: str) -> None:
        super().__init__("The database is not answering; try again shortly.")
        self.cause = cause


class Database(ABC):
    """What SQLite and PostgreSQL have in common, for the store and the compactor."""

    is_locked = False  # by another program, against writes

    def __init__(self, url: sa.URL, **options: Any) -> None:
        self.engine = sa.create_engine(
            url, hide_parameters=True, pool_size=4, max_overflow=8, pool_timeout=10, **options
        )
        sa.event.listen(self.engine, "connect", lambda connection, record: self._configure(connection))

    @abstractmethod
    def reading(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one moment of the database."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that is on disk once the block ends."""

    @abstractmethod
    def migrating(self) -> AbstractContextManager[sa.Connection]:
        """A writing transaction that only one process is in at a time."""

    @abstractmethod
    def _configure(self, connection: Any) -> None:
        """Set up a new driver connection, without changing the database."""

    @abstractmethod
    def _is_full(self, error: BaseException | None) -> bool: ...

    def prepare(self, *, new: bool) -> None:  # noqa: B027
        """Make the settings that are kept in the database itself."""

    def interrupt(self) -> None:  # noqa: B027
        """Make whatever is waiting for the database fail now."""

    def look_at_lock(self) -> None:  # noqa: B027
        """Bring `is_locked` up to date, without waiting."""

    def check_room(self, size: int) -> None:  # noqa: B027
        """Refuse to add this many bytes if the disk is known to be too full for them."""

    def shrink(self, *, busy: bool) -> bool:
        """Give some unused space back, and say whether there is more. A database server sees to this itself."""
        return False

    @contextmanager
    def _transaction(self, opening: str | None = None) -> Iterator[sa.Connection]:
        with self._translated(), self.engine.begin() as connection:
            if opening:
                connection.exec_driver_sql(opening)
            yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.TimeoutError:
            raise DatabaseAway("every connection is in use") from None
        except sa.exc.DBAPIError as error:
            if self._is_full(error.orig):
                raise OutOfSpace(DISK_FULL) from None
            cause = str(error.orig).partition("\n")[0]  # later lines can quote a row
            if not isinstance(error, sa.exc.OperationalError):
                log.error("The database refused a statement: %s", cause)
            raise DatabaseAway(cause) from None
