"""PostgreSQL: one server that any number of replicas share."""

import re
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from urllib.parse import unquote
from weakref import WeakSet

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
# Nothing outlasts a transaction, neither a setting nor a prepared statement, since a pooler may lend the session on.
_TIMEOUT = "SET LOCAL statement_timeout = '30s'"
_READING = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_TIMEOUT}"
# A replica that hangs inside a transaction must not hold up the others' writes for good.
_WRITING = f"{_TIMEOUT}; SET LOCAL idle_in_transaction_session_timeout = '20s'"
_URL = re.compile(r"[^:]+://(?:(?P<user>[^:/@]*)(?::(?P<password>[^@]*))?@)?(?P<place>.*)", re.DOTALL)
_MIGRATION_LOCK = int.from_bytes(b"knn")
_DISK_FULL = "53100"


class Postgres(Database):
    """A `Database` on a server, with timeouts so that a lost host is noticed in seconds."""

    def __init__(self, url: str) -> None:
        self._connections: WeakSet[Any] = WeakSet()
        try:
            options = _CONNECTION | _options_in(url) | {"prepare_threshold": None}
        except ImportError:
            raise Invalid("PostgreSQL needs its driver; install knn-service with the extra [postgres].") from None
        driver = sa.URL.create("postgresql+psycopg")
        super().__init__(driver, connect_args=options, pool_pre_ping=True, isolation_level="READ COMMITTED")

    def _configure(self, connection: Any) -> None:
        self._connections.add(connection)

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == _DISK_FULL

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(_READING)

    def writing(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(_WRITING)

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self._transaction("SET LOCAL statement_timeout = 0") as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            yield connection

    def interrupt(self) -> None:
        """A server that hangs still acknowledges packets, so no timeout of libpq's ends the wait."""
        for connection in list(self._connections):
            with suppress(Exception), socket.socket(fileno=socket.dup(connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)


def _options_in(url: str) -> dict[str, Any]:
    """libpq reads all but the user and the password, in which it would not take a slash."""
    from psycopg import ProgrammingError, conninfo

    parts = _URL.fullmatch(url)
    assert parts
    if "@" in parts["place"].partition("?")[0]:
        raise Invalid("The database URL has a second @; write an @ in the password as %40.")
    try:
        place = conninfo.conninfo_to_dict(f"postgresql://{parts['place']}")
    except ProgrammingError:
        raise ValueError("not a URL") from None
    if not re.fullmatch(r"[\d,]*", str(place.get("port", ""))):  # it may be a password, which libpq would repeat
        raise ValueError("not a port")
    return {name: unquote(parts[name]) for name in ("user", "password") if parts[name]} | place
