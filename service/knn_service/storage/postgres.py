"""PostgreSQL: one server that any number of replicas share."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import sqlalchemy as sa

from knn_service.errors import Invalid
from knn_service.storage.database import Database

# libpq's options, unless the URL sets them. Without these, a host that vanishes is waited for for minutes.
_CONNECTION = {
    "application_name": "knn-service",
    "connect_timeout": "3",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "5000",
}
# A replica that hangs inside a transaction must not hold up the others' writes for good.
_TIMEOUTS = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '20s'"
_MIGRATION_LOCK = int.from_bytes(b"knn")
_DISK_FULL = "53100"


class Postgres(Database):
    """A `Database` on a server, with timeouts so that a lost host is noticed in seconds."""

    def __init__(self, url: sa.URL) -> None:
        if "@" in (url.host or ""):
            raise Invalid("The database URL has a second @; write an @ in the password as %40.")
        try:
            super().__init__(
                url.set(drivername="postgresql+psycopg", query=_CONNECTION | dict(url.query)),
                pool_pre_ping=True,
                isolation_level="READ COMMITTED",
            )
        except ImportError:
            raise Invalid("PostgreSQL needs its driver; install knn-service with the extra [postgres].") from None

    def _configure(self, connection: Any) -> None:
        connection.execute(_TIMEOUTS)
        connection.commit()

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == _DISK_FULL

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction()

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self._transaction("SET LOCAL statement_timeout = 0") as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            yield connection
