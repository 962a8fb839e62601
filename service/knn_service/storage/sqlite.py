"""SQLite: one file that several workers share, written through its write-ahead log."""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from knn_service.errors import Invalid, OutOfSpace
from knn_service.storage.database import DISK_FULL, Database, DatabaseAway
from knn_service.storage.schema import PAGE_BYTES

BUSY_SECONDS = 10
SMALL_LOG = 4 << 20
LARGE_LOG = 64 << 20
SPARE_BYTES = 1 << 20  # always left free, so that a model can still be deleted
PAGES_AT_ONCE = 256
LOG_SECONDS = 5  # for which the log may hold pages as they were before a delete
EMPTY_LOG = 2 * PAGE_BYTES
ZEROING_BYTES = 2 * LARGE_LOG  # of free disk, below which freed pages are only cut off the file
# A quota or a limit on file size is reported as a failed write.
_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE}


class Sqlite(Database):
    """A `Database` in one file, which watches its own disk space and shrinks its own log."""

    def __init__(self, text: str) -> None:
        url = sa.make_url(text)
        if url.host or url.query or url.database in (None, "", ":memory:"):
            raise Invalid("A SQLite URL is a file's path, as in sqlite:///knn-models.db; for memory only, use none.")
        self._path = Path(str(url.database)).resolve()
        _create_private(self._path)
        super().__init__(
            url.set(database=str(self._path)), connect_args={"timeout": BUSY_SECONDS, "isolation_level": None}
        )
        self._writer = threading.Lock()  # SQLite's own waiting polls, ever more slowly
        self._log_holds_savings = False  # the file gets shorter only when the log is copied into it
        self._log_emptied_at = 0.0

    def _configure(self, connection: sqlite3.Connection) -> None:
        # `shrink` copies the log into the file, so that no request waits for that.
        log = ("wal_autocheckpoint=0", "journal_size_limit=0")
        for setting in ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON", *log):
            connection.execute(f"PRAGMA {setting}")

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorcode", None) in _FULL

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN")

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._writer, self._transaction() as connection:
            self._begin(connection, 0 if self.is_locked else BUSY_SECONDS)
            yield connection

    def _begin(self, connection: sa.Connection, seconds: float) -> None:
        """Once one write has waited in vain, those behind it do not wait too."""
        driver: Any = connection.connection.driver_connection
        driver.execute(f"PRAGMA busy_timeout={seconds * 1000}")
        driver.execute(f"PRAGMA secure_delete={'ON' if self._free_bytes() > ZEROING_BYTES else 'FAST'}")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self.is_locked = False
        except sa.exc.OperationalError as error:
            self.is_locked = _is_busy(error)
            raise
        finally:
            driver.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")

    def look_at_lock(self) -> None:
        if self.is_locked:
            with suppress(DatabaseAway), self.writing():
                pass

    def migrating(self) -> AbstractContextManager[sa.Connection]:
        return self.writing()

    def prepare(self, *, new: bool) -> None:
        with self._transaction() as connection:
            if new:
                connection.exec_driver_sql(f"PRAGMA page_size={PAGE_BYTES}")
                connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
            _use_log(connection)

    def check_room(self, size: int) -> None:
        """New bytes go to the log, and the whole log is then copied into the file."""
        if not self._has_room(size):
            self._empty_log()
            if not self._has_room(size):
                raise OutOfSpace(DISK_FULL)

    def _has_room(self, size: int) -> bool:
        return self._free_bytes() >= self._log_bytes() + 2 * size + SPARE_BYTES

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def shrink(self, *, busy: bool) -> bool:
        """Pages are moved through the log, so a nearly full disk is worked through in smaller steps."""
        step = max(1, min(PAGES_AT_ONCE, self._free_bytes() // (4 * PAGE_BYTES)))
        freed = 0 if busy else self._free_pages(step)
        self._log_holds_savings |= freed > 0
        savings_due = self._log_holds_savings and not busy and freed < PAGES_AT_ONCE
        most = LARGE_LOG if busy else SMALL_LOG
        if time.monotonic() > self._log_emptied_at + LOG_SECONDS:
            most = EMPTY_LOG
        if savings_due or self._log_bytes() > most:
            self._empty_log()
        return freed == step

    def _free_pages(self, limit: int) -> int:
        with self._transaction() as connection:
            unused = min(connection.exec_driver_sql("PRAGMA freelist_count").scalar_one(), limit)
            if not unused or not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar_one():
                return 0
        with self.writing() as connection:
            for _ in range(unused):  # the driver takes one step of a statement that has no columns
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)")
        return unused

    def _empty_log(self) -> None:
        """Copy the log into the file, and write once so that it is cut. A long read puts that off to the next time.

        Before 3.51.3, SQLite can lose a commit that restarts the log just as a checkpoint begins
        (sqlite.org/wal.html, "The WAL-Reset Bug"). Holding the write lock keeps every process from committing then.
        A TRUNCATE checkpoint would not do, since it goes on without that lock if it cannot get it.
        """
        with self.writing(), self._transaction() as other:
            _, pages, copied = other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
        if pages == copied:
            self._log_holds_savings = False
            size = self._log_bytes()
            with self.writing() as connection:
                connection.exec_driver_sql("PRAGMA user_version=0")
            if self._log_bytes() <= EMPTY_LOG or self._log_bytes() < size:
                self._log_emptied_at = time.monotonic()

    def _log_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return os.path.getsize(f"{self._path}-wal")
        return 0


def _create_private(path: Path) -> None:
    """SQLite gives the log the permissions of the file."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        raise Invalid(f"The database {path} cannot be created ({error.strerror}); choose another --database.") from None


def _is_busy(error: sa.exc.OperationalError) -> bool:
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _use_log(connection: sa.Connection) -> None:
    """Of two processes that switch at once, SQLite refuses one without letting it wait."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL").all()
            return
        except sa.exc.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
