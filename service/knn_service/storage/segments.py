"""Writing and reading one segment's chunks."""

import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from knn_service import work
from knn_service.errors import ServiceError, Unavailable
from knn_service.model import Change
from knn_service.storage.changes import Piece, combine, decode
from knn_service.storage.database import Database
from knn_service.storage.schema import ABANDONED, chunks, padding, segments
from knn_service.tables import Schema

LEASE_SECONDS = 60  # how long the upload of a process that died keeps its space
INLINE_CHUNKS = 2  # a segment of no more chunks is written in the transaction that commits it

_NEW_SEGMENT = segments.insert()
_NEW_CHUNK = chunks.insert()
_CHUNK = sa.select(chunks.c.removes, chunks.c.first_arrival, chunks.c.data).where(
    chunks.c.segment == sa.bindparam("key"), chunks.c.place == sa.bindparam("place")
)


class Segment:
    """A segment on its way into the database. A large one uploads itself while its maker does something else."""

    def __init__(self, database: Database, pieces: Sequence[Piece]) -> None:
        self._database = database
        self._pieces = pieces
        self.removes = any(piece.removes for piece in pieces)
        self._key = uuid.uuid4().hex
        self._n_bytes = 0
        self._encoded: list[dict[str, Any]] = []
        self._uploaded: Future[None] = Future()
        self._closing = threading.Event()
        self._uploader = None
        if len(pieces) > INLINE_CHUNKS:
            self._uploader = threading.Thread(target=self._upload, name="knn-upload", daemon=True)
            self._uploader.start()

    @property
    def is_large(self) -> bool:
        return self._uploader is not None

    def finish(self) -> None:
        """Do all that can be done before the transaction that commits it."""
        if not self.is_large:
            self._encoded = self._encoded or [self._chunk(place) for place in range(len(self._pieces))]
            return None
        while True:
            work.checkpoint()
            with suppress(TimeoutError):
                return self._uploaded.result(timeout=0.05)

    def attach(self, connection: sa.Connection, model_id: str, version: int) -> None:
        if self.is_large:
            self._update(connection, model_id=model_id, version=version, n_bytes=self._n_bytes)
        elif self._encoded:
            connection.execute(_NEW_SEGMENT, self._row(model_id, version))
            connection.execute(_NEW_CHUNK, [chunk | {"padding": padding(connection)} for chunk in self._encoded])

    def close(self) -> None:
        """Abandon the upload, unless it was attached."""
        if self._uploader:
            self._closing.set()
            self._uploader.join()
            with suppress(ServiceError), self._database.writing() as connection:  # failing that, the lease runs out
                self._update(connection, expires=ABANDONED)

    def _upload(self) -> None:
        try:
            self._write_chunks()
        except BaseException as error:
            self._uploaded.set_exception(error)
            return
        self._uploaded.set_result(None)
        while not self._closing.wait(LEASE_SECONDS / 4):
            with suppress(ServiceError), self._database.writing() as connection:
                self._update(connection, expires=_lease())

    def _write_chunks(self) -> None:
        with self._database.writing() as connection:
            connection.execute(_NEW_SEGMENT, self._row(None, 0))
        for place in range(len(self._pieces)):
            if self._closing.is_set():
                return
            chunk = self._chunk(place)
            with self._database.writing() as connection:
                self._update(connection, expires=_lease())
                connection.execute(_NEW_CHUNK, chunk | {"padding": padding(connection)})

    def _chunk(self, place: int) -> dict[str, Any]:
        piece = self._pieces[place]
        data = piece.encode()
        if not piece.removes:
            self._database.check_room(len(data))
        self._n_bytes += len(data)
        return {"segment": self._key, "place": place, **chunk_values(piece, data)}

    def _row(self, model_id: str | None, version: int) -> dict[str, Any]:
        sizes = {"n_rows": sum(piece.n_rows for piece in self._pieces), "n_bytes": self._n_bytes}
        return {"key": self._key, "model_id": model_id, "version": version, "expires": _lease(), **sizes}

    def _update(self, connection: sa.Connection, **values: Any) -> None:
        leased = (segments.c.key == self._key, segments.c.model_id.is_(None), segments.c.expires != ABANDONED)
        if not connection.execute(segments.update().where(*leased).values(values)).rowcount:
            raise Unavailable("The database was away for too long during the upload; send it again.")


def chunk_values(piece: Piece, data: bytes) -> dict[str, Any]:
    return {"removes": piece.removes, "first_arrival": piece.first, "last_arrival": piece.last, "data": data}


def _lease() -> int:
    return int(time.time()) + LEASE_SECONDS


class Chunks:
    """The chunks of some segments of one model, each read as a change when its turn comes."""

    def __init__(self, connection: sa.Connection, which: sa.ColumnElement[bool], schema: Schema) -> None:
        columns = (segments.c.key, chunks.c.place, segments.c.n_bytes)
        listed = sa.select(*columns).join(chunks).where(which).order_by(segments.c.version, chunks.c.place)
        self._connection = connection
        self._schema = schema
        self._found = connection.execute(listed).all()
        self.nbytes = sum({row.key: row.n_bytes for row in self._found}.values())

    def __iter__(self) -> Iterator[Change]:
        for row in self._found:
            work.checkpoint()
            chunk = self._connection.execute(_CHUNK, {"key": row.key, "place": row.place}).one()
            with work.temporarily():
                change = decode(*chunk, self._schema)
            yield change

    def combined(self) -> Change:
        work.reserve(2 * self.nbytes)
        return combine(list(self))


def abandon(connection: sa.Connection, *which: sa.ColumnElement[bool]) -> None:
    """Make segments garbage. That takes no time, whatever their size."""
    connection.execute(segments.update().where(*which).values(model_id=None, expires=ABANDONED))
