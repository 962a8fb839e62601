"""Reads and writes by id. A write builds the new model, stores it, and only then swaps it in."""

import random
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from itertools import count
from typing import Any, Self

import polars as pl

from knn_service import work
from knn_service.errors import Conflict, NotFound, StaleVersion, Unavailable, shorten
from knn_service.model import Change, Choices, Model, with_ids
from knn_service.registry.entry import ANY_VERSION, Draft, Entry, IfMatch, Status
from knn_service.registry.ids import cursor_after, id_before, is_id
from knn_service.registry.memory import Memory, Slot, turn
from knn_service.registry.sync import POLL_SECONDS, Sync
from knn_service.settings import ServerSettings
from knn_service.storage import DatabaseAway, Head, MemoryStore, Store, Write, pieces_of, pieces_of_model
from knn_service.tables import Table

CONTENTION_SECONDS = 60

Ids = list[str]
Page = tuple[list[dict[str, Any]], str | None]


class Registry:
    """Every method is thread-safe."""

    def __init__(self, store: Store | MemoryStore, memory_limit: int, *, shared: bool = False) -> None:
        self._store, self._shared = store, shared
        self._memory = Memory(memory_limit, can_evict=isinstance(store, Store))
        self._keeper = Sync(store, self._memory) if isinstance(store, Store) else None
        self.peek = self._memory.peek
        """The current model if it is in memory, with no lock and no I/O."""

    @classmethod
    def open(cls, settings: ServerSettings) -> Self:
        store = MemoryStore() if settings.database.lower() == "none" else Store(settings.database)
        shared = settings.workers > 1 or settings.database.startswith("postgres")
        return cls(store, settings.max_memory // settings.workers, shared=shared)

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()

    def job(self) -> AbstractContextManager[work.Job]:
        return self._memory.job()

    def count(self) -> int:
        return self._store.count

    def status(self) -> Status:
        keeper, memory = self._keeper, self._memory
        return Status(("away" if keeper.away else "ok") if keeper else "none", memory.loaded, memory.held, memory.limit)

    def list(self, limit: int, cursor: str | None = None) -> Page:
        self._require_database()
        found = self._store.page(id_before(cursor) if cursor else "", limit + 1)
        return found[:limit], cursor_after(found[limit - 1]["id"]) if len(found) > limit else None

    def get(self, model_id: str, min_version: int | None = None) -> Entry:
        wanted = min_version or 0
        if (entry := self.peek(model_id)) and entry.version >= wanted:
            return entry
        with self._memory.using(model_id) as slot:
            try:
                entry = self._current(slot)
            except DatabaseAway:
                if (entry := slot.entry) is None or entry.version < wanted:
                    raise
        if entry.version < wanted:
            raise StaleVersion(
                f"Model '{model_id}' is at version {entry.version}, below {shorten(wanted)}; lower min_version."
            )
        return entry

    def create(
        self,
        model_id: str | None,
        build: Callable[[], Model | Draft],
        *,
        replace: bool = False,
        if_match: IfMatch = None,
    ) -> tuple[Entry, bool]:
        """The entry, and whether the id was free."""
        with self._writing(model_id or secrets.token_hex(8)) as slot:
            before = self._replaceable(slot.id, replace, if_match)
            built = build()
            if isinstance(built, Draft):
                built = Draft(with_ids(built.table), built.choices)
            pieces = pieces_of(Change(added=built.table)) if isinstance(built, Draft) else pieces_of_model(built)
            with self._store.staging(pieces) as segment:
                model = Model.fit(built.table, built.choices) if isinstance(built, Draft) else built
                attempts = _attempts(slot.id)
                while not (entry := self._commit(slot, before, model, segment, whole=True)):
                    next(attempts)
                    before = self._replaceable(slot.id, replace, if_match)
        if self._shared and before and not before.live:
            _let_others_hear(before)
        return entry, not (before and before.live)

    def refit(self, model_id: str, changes: Choices, *, if_match: IfMatch = None) -> Entry:
        with self._writing(model_id) as slot:
            attempts = _attempts(model_id)
            while True:
                current = self._current(slot)
                _check_version(model_id, current.head, if_match)
                refitted: Entry | None = Entry.of(current.head, current.model.refit(changes))
                while refitted:
                    if entry := self._commit(slot, refitted.head, refitted.model, None, whole=False):
                        return entry
                    next(attempts)
                    refitted = self._rebased(refitted, current.model) if if_match in (None, ANY_VERSION) else None

    def _rebased(self, refitted: Entry, source: Model) -> Entry | None:
        """A refit of `source` with the writes that overtook it, if all were to rows. A new one could lose again."""
        assert isinstance(self._store, Store)
        stored = self._store.read(refitted.id, refitted.version)
        if (
            not stored
            or stored.whole
            or (stored.state.choices, stored.state.columns) != (source.state.choices, source.schema)
        ):
            return None
        return Entry.of(stored.head, refitted.model.rebase(stored.change, stored.state))

    def add_rows(
        self, model_id: str, read: Callable[[Model], Table], *, if_match: IfMatch = None
    ) -> tuple[Entry, pl.Series]:
        """`read` is called again if another replica writes first."""
        entry, change = self._update(model_id, lambda model: model.add(read(model)), if_match)
        assert change.added is not None and change.added.ids is not None
        return entry, change.added.ids

    def delete_rows(self, model_id: str, ids: Ids, *, if_match: IfMatch = None) -> Entry:
        return self._update(model_id, lambda model: model.delete(ids), if_match)[0]

    def delete(self, model_id: str, *, if_match: IfMatch = None) -> None:
        with self._writing(model_id) as slot:
            attempts = _attempts(model_id)
            while True:
                before = self._live_head(slot.id)
                _check_version(model_id, before, if_match)
                head = _following(model_id, before)._replace(live=False)
                if self._store.commit(Write(before, head, None, whole=True), None):
                    return self._memory.hear(head)
                next(attempts)

    def _update(
        self, model_id: str, change_of: Callable[[Model], tuple[Model, Change]], if_match: IfMatch
    ) -> tuple[Entry, Change]:
        with self._writing(model_id) as slot:
            attempts = _attempts(model_id)
            while True:
                current = self._current(slot)
                _check_version(model_id, current.head, if_match)
                model, change = change_of(current.model)
                with self._store.staging(pieces_of(change)) as segment:
                    if entry := self._commit(slot, current.head, model, segment, whole=False):
                        self._mark_untidy(model_id)
                        return entry, change
                next(attempts)

    @contextmanager
    def _writing(self, model_id: str) -> Iterator[Slot]:
        with self._memory.using(model_id) as slot, turn(slot.writing):
            yield slot

    def _commit(self, slot: Slot, before: Head | None, model: Model, segment: Any, *, whole: bool) -> Entry | None:
        """None if another replica wrote first."""
        self._memory.admit(slot, model.nbytes)
        head = _following(slot.id, before)
        if not self._store.commit(Write(before, head, model, whole), segment):
            return None
        entry = Entry.of(head, model)
        self._memory.put(slot, entry)
        return entry

    def _current(self, slot: Slot) -> Entry:
        """The model at a version no older than the one that is stored now."""
        if not isinstance(self._store, Store):
            if slot.entry is None:
                raise _not_found(slot.id)
            return slot.entry
        head = self._live_head(slot.id)
        with turn(slot.loading):
            known = slot.entry
            return known if known and known.version >= head.version else self._load(self._store, slot, known)

    def _load(self, store: Store, slot: Slot, known: Entry | None) -> Entry:
        if not (stored := store.read(slot.id, known.version if known else 0)):
            raise _not_found(slot.id)
        if known and not stored.whole:
            entry = Entry.of(stored.head, known.model.replay(stored.change, stored.state))
        else:
            assert stored.change.added is not None
            entry = Entry.of(stored.head, Model.restore(stored.state, stored.change.added))
        self._memory.admit(slot, entry.model.nbytes)
        self._memory.put(slot, entry)
        if stored.whole:
            self._mark_untidy(slot.id)
        return entry

    def _live_head(self, model_id: str) -> Head:
        if not (head := self._head(model_id) if is_id(model_id) else None) or not head.live:
            raise _not_found(model_id)
        return head

    def _head(self, model_id: str) -> Head | None:
        self._require_database()
        if head := self._store.head(model_id):
            self._memory.hear(head)
        return head

    def _replaceable(self, model_id: str, replace: bool, if_match: IfMatch) -> Head | None:
        head = self._head(model_id)
        if head and head.live and not replace:
            raise Conflict(f"There is already a model '{model_id}'; choose another id, or replace it with PUT.")
        _check_version(model_id, head, if_match)
        return head

    def _require_database(self) -> None:
        if self._keeper and self._keeper.away:
            raise DatabaseAway("it did not answer the last poll")

    def _mark_untidy(self, model_id: str) -> None:
        if self._keeper:
            self._keeper.untidy.add(model_id)


def _let_others_hear(deletion: Head) -> None:
    """A new model is to be found at once, and a replica that has not heard of the delete still serves the old one."""
    waited = (datetime.now(UTC) - deletion.updated_at).total_seconds()
    time.sleep(max(0, 2 * POLL_SECONDS - max(0, waited)))


def _following(model_id: str, before: Head | None) -> Head:
    now = datetime.now(UTC)
    created_at = before.created_at if before and before.live else now
    return Head(model_id, before.version + 1 if before else 1, True, created_at, now)


def _check_version(model_id: str, head: Head | None, if_match: IfMatch) -> None:
    if if_match is None:
        return
    if not (head and head.live):
        raise StaleVersion(f"There is no model '{model_id}' for If-Match to match; leave the header out to create it.")
    if head.version not in if_match:
        raise StaleVersion(f"Model '{model_id}' is now at version {head.version}; read it again and resend the change.")


def _attempts(model_id: str) -> Iterator[None]:
    """Each step waits a little, by chance, so that replicas that lost to each other do not meet again."""
    deadline = time.monotonic() + CONTENTION_SECONDS
    for attempt in count(1):
        work.checkpoint()
        if time.monotonic() > deadline:
            raise Unavailable(f"Other writes to model '{model_id}' kept coming first; try again when they pause.")
        time.sleep(random.uniform(0, 0.002 * min(attempt, 5)))
        yield


def _not_found(model_id: str) -> NotFound:
    return NotFound(f"There is no model '{shorten(model_id)}'; GET /models lists those that exist.")
