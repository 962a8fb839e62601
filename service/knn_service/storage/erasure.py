"""Taking deleted and overwritten rows out of the chunks that hold them.

It works on the database alone, so it needs no model in memory, and any replica finishes what another left undone.
Only chunks whose arrivals span a removed row are read. No version or answer changes.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from knn_service import work
from knn_service.model import State
from knn_service.storage.changes import decode, piece_of
from knn_service.storage.database import Database
from knn_service.storage.schema import LOCK, chunks, models, segments
from knn_service.storage.segments import chunk_values
from knn_service.storage.states import read_stored_state

_CONTENT = sa.select(chunks.c.removes, chunks.c.first_arrival, chunks.c.data)


class _Chunk(NamedTuple):
    """With its segment's key, version and number of rows."""

    key: str
    version: int
    n_rows: int
    place: int
    removes: bool
    first_arrival: int
    last_arrival: int


class _Overtaken(Exception):
    """A fold, a rewrite or another replica's erasure changed the segments meanwhile."""


class _Removals(NamedTuple):
    """Arrivals in ascending order, each with the version of the last segment that removes it."""

    arrivals: np.ndarray
    versions: np.ndarray

    def of(self, chunk: _Chunk) -> np.ndarray:
        """Those that may be in this chunk. An edited row is added again by the segment that removes it."""
        span = slice(*self.arrivals.searchsorted([chunk.first_arrival, chunk.last_arrival + 1]))
        return self.arrivals[span][self.versions[span] > chunk.version]


def models_to_erase(database: Database) -> list[str]:
    with database.reading() as connection:
        return list(connection.scalars(sa.select(models.c.id).where(models.c.removed_version > 0)))


def erase(database: Database, model_id: str) -> State | None:
    """The model's state once its removed rows are erased, or None if that has to be tried again."""
    try:
        return _Erasure(database, model_id).run()
    except _Overtaken:
        return None


class _Erasure:
    """One pass over a model's chunks, as they were listed at its start."""

    def __init__(self, database: Database, model_id: str) -> None:
        self._database = database
        self._model = models.c.id == model_id
        columns = (segments.c.key, segments.c.version, segments.c.n_rows, chunks.c.place, chunks.c.removes)
        listed = sa.select(*columns, chunks.c.first_arrival, chunks.c.last_arrival).join(chunks)
        newest_first = listed.where(segments.c.model_id == model_id).order_by(segments.c.version.desc())
        versions = sa.select(models.c.version, models.c.base_version, models.c.erased_version)
        with database.reading() as connection:
            head = connection.execute(versions.where(self._model, models.c.live)).first()
            if head is None:
                raise _Overtaken
            self._head = head
            self._state = read_stored_state(connection, model_id)
            self._chunks = [_Chunk(*row) for row in connection.execute(newest_first)]
            self._removals = self._read_removals(connection)
        self._erased: Counter[str] = Counter()  # rows, by segment

    def run(self) -> State:
        for chunk in self._chunks:
            work.checkpoint()
            if not chunk.removes and len(self._removals.of(chunk)):
                self._erase_from(chunk)
                self._database.shrink(busy=True)
        version = self._head.version
        pending = sa.case((models.c.removed_version > version, models.c.removed_version))
        done = models.update().where(self._model, models.c.base_version == self._head.base_version)
        with self._database.writing() as connection:
            connection.execute(LOCK)
            if not connection.execute(done.values(erased_version=version, removed_version=pending)).rowcount:
                raise _Overtaken
        return self._state

    def _read_removals(self, connection: sa.Connection) -> _Removals:
        found = list(self._removed_by_chunk(connection))
        arrivals, firsts = np.unique(
            np.concatenate([np.zeros(0, np.int64), *(own for own, _ in found)]), return_index=True
        )
        versions = np.repeat([version for _, version in found], [len(own) for own, _ in found])
        return _Removals(arrivals, versions[firsts])

    def _removed_by_chunk(self, connection: sa.Connection) -> Iterator[tuple[np.ndarray, int]]:
        for chunk in self._chunks:
            if chunk.removes and chunk.version > self._head.erased_version:
                content = connection.execute(_CONTENT.where(_this(chunk))).one()
                yield decode(*content, self._state.columns).removed, chunk.version

    def _erase_from(self, chunk: _Chunk) -> None:
        with self._database.reading() as connection:
            content = connection.execute(_CONTENT.where(_this(chunk))).first()
        if content is None:
            raise _Overtaken
        table = decode(*content, self._state.columns).added
        assert table is not None and table.arrivals is not None
        kept = np.flatnonzero(~np.isin(table.arrivals, self._removals.of(chunk)))
        if len(kept) == len(table):
            return
        statement: Any = chunks.delete()
        data = b""
        if len(kept):
            piece = piece_of(table.take(kept))
            data = piece.encode()
            statement = chunks.update().values(chunk_values(piece, data))
        n_rows = chunk.n_rows - self._erased[chunk.key]
        unchanged = segments.update().where(segments.c.key == chunk.key, segments.c.n_rows == n_rows)
        sizes = {
            "n_rows": n_rows - len(table) + len(kept),
            "n_bytes": segments.c.n_bytes - len(content.data) + len(data),
        }
        with self._database.writing() as connection:
            connection.execute(LOCK)
            if not connection.execute(unchanged.values(sizes)).rowcount:
                raise _Overtaken
            connection.execute(statement.where(_this(chunk)))
        self._erased[chunk.key] += len(table) - len(kept)


def _this(chunk: _Chunk) -> sa.ColumnElement[bool]:
    return (chunks.c.segment == chunk.key) & (chunks.c.place == chunk.place)
