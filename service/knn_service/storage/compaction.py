"""Work that no request waits for: folding small segments, dropping deleted rows, and giving space back.

None of it changes a version or an answer, and any number of replicas may do it at once.
"""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from knn_service import work
from knn_service.model import Model
from knn_service.storage.changes import CHUNK_BYTES, pieces_of, pieces_of_model
from knn_service.storage.schema import ABANDONED, LOCK, chunks, models, segments
from knn_service.storage.segments import Chunks, abandon
from knn_service.storage.states import read_stored_state
from knn_service.storage.store import Store

DEAD_SHARE = 0.25  # of the live rows; a deleted row counts as its removal and, until it is erased, as a row
FOLD_AT = 16  # segments
SMALL_SEGMENT = 64 << 10
SWEEP_SECONDS = 10
CHUNKS_AT_ONCE = 8


class Compactor:
    """Rewrites one store's segments. The registry's sync thread calls it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._swept_at = time.monotonic()

    def compact(self, model_id: str, version: int, model: Model) -> None:
        """Rewrite the model if enough stored rows are dead. Otherwise fold small segments."""
        listed = sa.select(segments).where(segments.c.model_id == model_id).order_by(segments.c.version)
        with self._database.reading() as connection:
            found = connection.execute(listed).all()
        dead = sum(row.n_rows for row in found if row.version <= version) - model.n_rows
        if dead > DEAD_SHARE * model.n_rows:
            self._rewrite(model_id, version, model)
        elif len(found) > FOLD_AT:
            for run in _runs(found[1:]):
                self._fold(model_id, run)

    def _rewrite(self, model_id: str, version: int, model: Model) -> None:
        older = models.update().where(models.c.id == model_id, models.c.base_version < version)
        with self._store.staging(pieces_of_model(model)) as segment:
            segment.finish()
            with self._database.writing() as connection:
                connection.execute(LOCK)
                if connection.execute(older.values(base_version=version, **_unerased_after(version))).rowcount:
                    abandon(connection, segments.c.model_id == model_id, segments.c.version <= version)
                    segment.attach(connection, model_id, version)
        self._store.has_garbage = True

    def _fold(self, model_id: str, run: Sequence[sa.Row[Any]]) -> None:
        which = (segments.c.model_id == model_id) & segments.c.version.between(run[0].version, run[-1].version)
        sizes = sa.select(segments.c.key, segments.c.n_rows).where(which)  # which erasure lowers
        expected = {(row.key, row.n_rows) for row in run}
        with self._database.reading() as connection:
            if set(connection.execute(sizes)) != expected:
                return
            change = Chunks(connection, which, read_stored_state(connection, model_id).columns).combined()
        with self._store.staging(pieces_of(change)) as segment:
            segment.finish()
            with self._database.writing() as connection:
                connection.execute(LOCK)
                if set(connection.execute(sizes)) == expected:
                    connection.execute(segments.delete().where(which))
                    segment.attach(connection, model_id, run[-1].version)

    def give_space_back(self) -> None:
        if self._store.has_garbage or time.monotonic() > self._swept_at + SWEEP_SECONDS:
            self._store.has_garbage = False
            self._swept_at = time.monotonic()
            self._sweep()
        while self._database.shrink(busy=bool(self._store.uploads)):
            work.checkpoint()

    def _sweep(self) -> None:
        expired = (segments.c.model_id.is_(None), segments.c.expires < int(time.time()))
        garbage = (segments.c.model_id.is_(None), segments.c.expires == ABANDONED)
        with self._database.reading() as connection:
            if not connection.execute(sa.select(segments.c.key).where(*expired).limit(1)).first():
                return
        with self._database.writing() as connection:
            connection.execute(LOCK)
            abandon(connection, *expired)
            found = connection.execute(sa.select(chunks.c.segment, chunks.c.place).join(segments).where(*garbage)).all()
        one = chunks.delete().where(chunks.c.segment == sa.bindparam("key"), chunks.c.place == sa.bindparam("at"))
        for some in work.slices(len(found), CHUNKS_AT_ONCE):
            work.checkpoint()
            with self._database.writing() as connection:
                connection.execute(one, [{"key": key, "at": place} for key, place in sorted(found[some])])
            self._database.shrink(busy=True)
        with self._database.writing() as connection:
            connection.execute(LOCK)
            connection.execute(
                segments.delete().where(*garbage, ~sa.exists().where(chunks.c.segment == segments.c.key))
            )


def _unerased_after(version: int) -> dict[str, Any]:
    """A rewrite from memory may bring back rows that a later write removed, and that had been erased."""
    return {"erased_version": version, "removed_version": sa.func.nullif(models.c.version, version)}


def _runs(found: Sequence[sa.Row[Any]]) -> list[list[sa.Row[Any]]]:
    """Neighboring segments to fold. A segment joins only one of its own order of size, so it is rewritten rarely."""
    stack: list[tuple[int, list[sa.Row[Any]]]] = []
    for row in found:
        size = row.n_bytes
        run = [row]
        while stack and stack[-1][0] <= max(SMALL_SEGMENT, 2 * size) and stack[-1][0] + size <= CHUNK_BYTES:
            earlier_size, earlier = stack.pop()
            size = size + earlier_size
            run = earlier + run
        stack.append((size, run))
    return [run for _, run in stack if len(run) > 1]
