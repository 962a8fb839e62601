"""Reading models, and writing them by compare-and-set on the version."""

import math
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
import sqlalchemy as sa

from knn_service import work
from knn_service.model import Model, assemble, rebase, replay, summarize
from knn_service.storage.changes import Piece, batches
from knn_service.storage.opening import open_database
from knn_service.storage.records import Head, Loaded, News, Stored, Write
from knn_service.storage.schema import clock, models, segments
from knn_service.storage.segments import Chunks, Segment, abandon
from knn_service.storage.states import read_stored_state, small_part, write_parts

# The statements of a row write are built once: building one takes longer than running it.
_HEADS = sa.select(*(models.c[name] for name in Head._fields))
_HEAD = _HEADS.where(models.c.id == sa.bindparam("id"))
_LIVE = _HEAD.add_columns(models.c.base_version).where(models.c.live)
_CLOCK = sa.select(clock.c.tick, clock.c.n_models)
_TICK = clock.update().values(tick=clock.c.tick + 1, n_models=clock.c.n_models + sa.bindparam("gained"))
_MAY_WRITE = sa.or_(
    models.c.reserved_by.is_(None),
    models.c.reserved_by == sa.bindparam("writer"),
    models.c.reserved_until < sa.bindparam("now"),
)
_UPDATE = models.update().where(
    models.c.id == sa.bindparam("same_id"), models.c.version == sa.bindparam("before"), _MAY_WRITE
)


class Store:
    """Models in a database, for the registry. Any number of replicas may read and write at once."""

    def __init__(self, url: str) -> None:
        self.database = open_database(url)
        self._name = uuid.uuid4().hex
        self.uploads: set[Segment] = set()
        self.has_garbage = True
        self._counting = threading.Lock()
        with self.database.reading() as connection:
            self._seen, self.count = connection.execute(_CLOCK).one()
        self._counted_at = self._seen

    def close(self) -> None:
        self.database.engine.dispose()

    def head(self, model_id: str) -> Head | None:
        with self.database.reading() as connection:
            row = connection.execute(_HEAD, {"id": model_id}).first()
        return Head(*row) if row else None

    def load(self, model_id: str, known: Model | None, known_version: int) -> Loaded | None:
        """The model as it is stored now, made from the `known` one where that is less work."""
        stored = self._read(model_id, known_version)
        if stored is None:
            return None
        if known and not stored.whole:
            return Loaded(stored.head, replay(known, stored.changes[0], stored.state), whole=False)
        return Loaded(stored.head, assemble(stored.state, stored.changes), whole=True)

    def load_in_batches(self, model_id: str, batch_bytes: int) -> Loaded | None:
        """`load` with little memory beside the model's own, at the price of a slower search."""
        with self.database.reading() as connection:
            row = connection.execute(_LIVE, {"id": model_id}).first()
            if row is None:
                return None
            state = read_stored_state(connection, model_id)
            found = Chunks(connection, segments.c.model_id == model_id, state.columns)
            model = assemble(state, batches(found, batch_bytes))
        return Loaded(Head(*row[:-1]), model, whole=True)

    def rebase(self, model_id: str, version: int, source: Model, refitted: Model) -> Loaded | None:
        """A refit of `source` with the writes that came after `version`, if all of them were to rows."""
        stored = self._read(model_id, version)
        if stored is None or stored.whole:
            return None
        if stored.state.choices != source.state.choices or stored.state.columns != source.schema:
            return None
        return Loaded(stored.head, rebase(refitted, stored.changes[0], stored.state), whole=False)

    def _read(self, model_id: str, known_version: int) -> Stored | None:
        """As little as brings a model from `known_version`, or from nothing with 0, up to date."""
        with self.database.reading() as connection:
            row = connection.execute(_LIVE, {"id": model_id}).first()
            if row is None:
                return None
            state = read_stored_state(connection, model_id)
            whole = not row.base_version <= known_version <= row.version
            which = (segments.c.model_id == model_id) & (segments.c.version > (0 if whole else known_version))
            found = Chunks(connection, which, state.columns)
            if whole:
                work.reserve(2 * found.nbytes)
                changes = list(batches(found, math.inf))
                work.reserve(-found.nbytes)
            else:
                changes = [found.combined()]
        return Stored(Head(*row[:-1]), state, changes, whole)

    def reserve(self, model_id: str, seconds: float) -> bool:
        """Let no other process write to the model for so long, or until this one has. False if another asked first."""
        reserving = models.update().where(models.c.id == model_id, _MAY_WRITE)
        until = {"reserved_by": self._name, "reserved_until": time.time() + seconds}
        with self.database.writing() as connection:
            return bool(connection.execute(reserving.values(until), self._asker()).rowcount)

    def _asker(self) -> dict[str, Any]:
        return {"writer": self._name, "now": time.time()}

    def page(self, after: str, limit: int) -> list[dict[str, Any]]:
        listed = _HEADS.add_columns(models.c.summary).where(models.c.live == sa.true(), models.c.id > after)
        with self.database.reading() as connection:
            rows = connection.execute(listed.order_by(models.c.id).limit(limit)).all()
        return [Head(*row[:-1]).listed(orjson.loads(row.summary)) for row in rows]

    def news(self) -> News:
        """For one caller, who sees each write once. With no write since, this reads a single row."""
        counted_at = self._counted_at
        with self.database.reading() as connection:
            tick, count = connection.execute(_CLOCK).one()
            rows = connection.execute(_HEADS.where(models.c.tick > self._seen)).all() if tick > self._seen else []
        self._seen = tick
        rewound = tick < counted_at
        self._note_count(tick, count, rewound=rewound)
        return News([Head(*row) for row in rows], rewound)

    def _note_count(self, tick: int, count: int, *, rewound: bool = False) -> None:
        with self._counting:
            if rewound or tick > self._counted_at:
                self._counted_at = tick
                self.count = count

    @contextmanager
    def staging(self, pieces: Sequence[Piece]) -> Iterator[Segment]:
        """Rows that count only if the block commits them."""
        segment = Segment(self.database, pieces)
        if segment.is_large:
            self.uploads.add(segment)
        try:
            yield segment
        finally:
            segment.close()
            self.uploads.discard(segment)
            self.has_garbage |= segment.is_large

    def commit(self, write: Write, segment: Segment | None) -> bool:
        """False, with nothing changed, if another write came first."""
        values = _values(write)
        head = write.head
        if segment:
            segment.finish()
        if segment and segment.removes:
            values["removed_version"] = head.version
        with self.database.writing() as connection:
            connection.execute(_TICK, {"gained": write.models_gained})
            tick, count = connection.execute(_CLOCK).one()
            if not _compare_and_set(connection, write, values | {"tick": tick}, self._asker()):
                connection.rollback()
                return False
            write_parts(connection, head.id, write.model.state if write.model else None, write.earlier)
            if write.whole:
                abandon(connection, segments.c.model_id == head.id)
            if segment:
                segment.attach(connection, head.id, head.version)
            work.checkpoint()
        self._note_count(tick, count)
        self.has_garbage |= write.whole and write.before is not None
        return True


def _values(write: Write) -> dict[str, Any]:
    head = write.head
    model = write.model
    values: dict[str, Any] = {"version": head.version, "updated_at": head.updated_at, "reserved_by": None}
    values["summary"] = model and orjson.dumps(summarize(model)).decode()
    values["state"] = model and small_part(model.state)
    if write.whole:
        values |= {"base_version": head.version, "live": head.live, "created_at": head.created_at}
        values |= {"removed_version": None, "erased_version": head.version}
    return values


def _compare_and_set(connection: sa.Connection, write: Write, values: dict[str, Any], asker: dict[str, Any]) -> bool:
    """The caller holds the clock's row, so no other write can come between looking and inserting."""
    model_id = write.head.id
    if write.before:
        conditions = asker | {"same_id": model_id, "before": write.before.version}
        return bool(connection.execute(_UPDATE, values | conditions).rowcount)
    if connection.execute(_HEAD, {"id": model_id}).first():
        return False
    connection.execute(models.insert(), values | {"id": model_id})
    return True
