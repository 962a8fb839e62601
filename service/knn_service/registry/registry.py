"""Reads and writes by id. A write builds the new model, stores it, and only then swaps it in."""

import heapq
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from operator import itemgetter
from typing import Any, Self

from knn_service import work
from knn_service.errors import Conflict, Forbidden, NotFound, StaleVersion, Unavailable, shorten
from knn_service.model import Change, Choices, Model, Written, numbered, summarize
from knn_service.registry.chores import Chores
from knn_service.registry.entry import ANY_VERSION, Draft, Entry, IfMatch, Status, check_version
from knn_service.registry.folder import Folder
from knn_service.registry.ids import cursor_after, id_before, is_id, no_such_model
from knn_service.registry.loading import load
from knn_service.registry.memory import Memory, Slot, turn
from knn_service.registry.races import until_first
from knn_service.registry.relearning import relearned
from knn_service.registry.sync import HEARD_SECONDS, NoSync, Sync
from knn_service.settings import ServerSettings
from knn_service.storage import DatabaseAway, Head, MemoryStore, Piece, Store, Write, pieces_of, pieces_of_model

CHORE_SECONDS = 0.2
LISTED_AT_ONCE = 1000

Page = tuple[list[dict[str, Any]], str | None]


class Registry:
    """The models of one process, by id. Routes read and write through it, from any thread."""

    def __init__(
        self, store: Store | MemoryStore, memory_limit: int, *, shared: bool = False, read_only: bool = False
    ) -> None:
        self._store = store
        self._shared = shared
        self._read_only = read_only
        self._fixed: dict[str, Entry] = {}  # of the folder
        self._folder: Folder | None = None
        self._memory = Memory(memory_limit, can_evict=isinstance(store, Store))
        self._chores = Chores()
        self._to_relearn: set[str] = set()
        self._sync: Sync | NoSync = NoSync()
        if isinstance(store, Store):
            self._sync = Sync(store, self._memory, self._chores, self._to_relearn.add)
        self._chores.start("knn-learning", self._relearn_due, CHORE_SECONDS)
        self._chores.start("knn-memory", self._memory.settle, CHORE_SECONDS)
        self.using = self._memory.using
        self.check_possible = self._memory.check_possible
        self.watch_real_memory = self._memory.watch_real_memory
        self.last_known = self._memory.held_for
        self.peek = self._memory.peek
        """The current model if it is in memory, with no lock and no I/O."""

    @classmethod
    def open(cls, settings: ServerSettings) -> Self:
        has_none = settings.database == "none" or settings.is_read_only
        store = MemoryStore() if has_none else Store(settings.database)
        shared = settings.workers > 1 or settings.database.startswith("postgres")
        return cls(store, settings.max_memory // settings.workers, shared=shared, read_only=settings.is_read_only)

    def serve_folder(self, folder: Folder) -> None:
        """Its models are read now, and held for good."""
        self._folder = folder
        for entry in folder.entries():
            head = self._store.head(entry.id)
            if (head and head.live) or entry.id in self._fixed:
                raise Conflict(f"There is a model '{entry.id}' in {folder.path} and another; remove one of them.")
            self._fixed[entry.id] = replace(entry, is_read_only=True)
            self._memory.fix(self._fixed[entry.id])

    def close(self) -> None:
        self._chores.close()
        self._sync.close()
        if self._folder:
            self._folder.close()

    def job(self) -> AbstractContextManager[work.Job]:
        return self._memory.job()

    def is_sharded(self, model_id: str | None) -> bool:
        return model_id in self._fixed and self._fixed[model_id].model.is_sharded

    def count(self) -> int:
        return self._store.count + len(self._fixed)

    def status(self) -> Status:
        return Status(self._sync.state, self._memory.loaded, self._memory.held, self._memory.limit)

    def list(self, limit: int, cursor: str | None = None, sees: Callable[[str], bool] = lambda model_id: True) -> Page:
        self._require_database()
        after = id_before(cursor) if cursor else ""
        fixed = (each.head.listed(summarize(each.model)) for name, each in sorted(self._fixed.items()) if name > after)
        listed = heapq.merge(fixed, self._stored_after(after, limit + 1), key=itemgetter("id"))
        found = [*islice((each for each in listed if sees(each["id"])), limit + 1)]
        if len(found) <= limit:
            return found, None
        return found[:limit], cursor_after(found[limit - 1]["id"])

    def _stored_after(self, after: str, count: int) -> Iterator[dict[str, Any]]:
        while True:
            found = self._store.page(after, count)
            yield from (each for each in found if each["id"] not in self._fixed)
            if len(found) < count:
                return
            after = found[-1]["id"]
            count = max(count, LISTED_AT_ONCE)

    def get(self, model_id: str, min_version: int | None = None) -> Entry:
        wanted = min_version or 0
        entry = _at_least(self.peek(model_id), wanted)
        if entry:
            return entry
        with self._memory.using(model_id) as slot:
            try:
                entry = self._current(slot)
            except DatabaseAway:
                entry = slot.entry
                if entry is None or entry.version < wanted:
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
            self._replaceable(slot.id, replace, if_match)
            pieces, finish = _rows_and_fit(build())
            with self._store.staging(pieces) as segment:
                model = finish()

                def attempt() -> tuple[Entry, Head | None] | None:
                    before = self._replaceable(slot.id, replace, if_match)
                    entry = self._commit(slot, before, model, segment, whole=True)
                    return (entry, before) if entry else None

                entry, before = until_first(self._store, slot.id, attempt)
        if self._shared and before and not before.live:
            _let_others_hear(before)
        return entry, not (before and before.live)

    def refit(self, model_id: str, changes: Choices, *, if_match: IfMatch = None) -> Entry:
        with self._writing(model_id) as slot:
            refits = self._refits(slot, changes, if_match)
            return until_first(self._store, model_id, lambda: self._commit(slot, *next(refits), None, whole=False))

    def _refits(self, slot: Slot, changes: Choices, if_match: IfMatch) -> Iterator[tuple[Head, Model]]:
        """A refit and the head that it follows, anew each time that another replica wrote first.

        Writes to rows are taken on without fitting again, since a new fit could lose to them again.
        """
        while True:
            current = self._current_if(slot, if_match)
            head = current.head
            refitted = current.model.refit(changes)
            yield head, refitted
            while if_match in (None, ANY_VERSION):
                rebased = self._store.rebase(slot.id, head.version, current.model, refitted)
                if rebased is None:
                    break
                head, refitted, _ = rebased
                yield head, refitted

    def delete(self, model_id: str, *, if_match: IfMatch = None) -> None:
        def attempt() -> Head | None:
            before = self._live_head(model_id)
            check_version(model_id, before, if_match)
            head = _following(model_id, before)._replace(live=False)
            return head if self._store.commit(Write(before, head, None, whole=True), None) else None

        with self._writing(model_id):
            self._memory.hear(until_first(self._store, model_id, attempt))

    def write_rows(
        self, model_id: str, write: Callable[[Model], Written], *, if_match: IfMatch = None
    ) -> tuple[Entry, Written]:
        """`write` is called again if another replica writes first. One that changes no row keeps the version."""

        def attempt() -> tuple[Entry, Written] | None:
            current = self._current_if(slot, if_match)
            written = write(current.model)
            if written.change.is_empty:
                return current, written
            self._memory.check_growth(slot, written.model.nbytes)
            with self._store.staging(pieces_of(written.change)) as segment:
                entry = self._commit(slot, current.head, written.model, segment, whole=False)
            return (entry, written) if entry else None

        with self._writing(model_id) as slot:
            entry, written = until_first(self._store, model_id, attempt)
        self._sync.note_write(model_id)
        if entry.model.is_due_for_refit:
            self._to_relearn.add(model_id)
        return entry, written

    def _relearn_due(self) -> None:
        for model_id in list(self._to_relearn):
            self._to_relearn.discard(model_id)
            try:
                with self._memory.own_claims(), suppress(NotFound):
                    self._relearn(model_id)
            except Unavailable:
                self._to_relearn.add(model_id)
                raise

    def _relearn(self, model_id: str) -> None:
        """Learn the metric again while writes go on. They wait only if some came meanwhile, while all are indexed."""

        def attempt() -> Entry | None:
            current = self._current(slot)
            if not current.model.has_fit_of(before.model):
                return current
            return self._commit(slot, current.head, follow(current.model), None, whole=False)

        with self._memory.using(model_id) as slot:
            before = self._current(slot)
            if before.model.is_due_for_refit:
                follow = relearned(before.model)
                with turn(slot.writing):
                    until_first(self._store, model_id, attempt)

    @contextmanager
    def _writing(self, model_id: str) -> Iterator[Slot]:
        if model_id in self._fixed:
            raise Forbidden(f"Model '{model_id}' is served from a folder, and is read-only; replace its file.")
        if self._read_only:
            raise Forbidden("This server only serves its folder of models; give it a --database to store others.")
        with self._memory.using(model_id) as slot, turn(slot.writing):
            yield slot

    def _commit(self, slot: Slot, before: Head | None, model: Model, segment: Any, *, whole: bool) -> Entry | None:
        """None if another replica wrote first."""
        self._memory.admit(slot, model.nbytes)
        head = _following(slot.id, before)
        known = slot.entry
        earlier = known.model.state if known and before and known.version == before.version else None
        if not self._store.commit(Write(before, head, model, whole, earlier), segment):
            return None
        entry = Entry.of(head, model)
        self._memory.put(slot, entry)
        return entry

    def _current_if(self, slot: Slot, if_match: IfMatch) -> Entry:
        current = self._current(slot)
        check_version(slot.id, current.head, if_match)
        return current

    def _current(self, slot: Slot) -> Entry:
        """The model at a version no older than the one that is stored now."""
        if slot.id in self._fixed:
            return self._fixed[slot.id]
        head = self._live_head(slot.id)
        with turn(slot.loading):
            return _at_least(slot.entry, head.version) or self._load(slot)

    def _load(self, slot: Slot) -> Entry:
        loaded = load(self._store, self._memory, slot)
        if loaded is None:
            raise no_such_model(slot.id)
        entry = Entry.of(loaded.head, loaded.model)
        self._memory.admit(slot, entry.model.nbytes)
        self._memory.put(slot, entry)
        if loaded.whole:
            self._sync.note_write(slot.id)
        return entry

    def _live_head(self, model_id: str) -> Head:
        head = self._head(model_id) if is_id(model_id) else None
        if head is None or not head.live:
            raise no_such_model(model_id)
        return head

    def _head(self, model_id: str) -> Head | None:
        self._require_database()
        head = self._store.head(model_id)
        if head:
            self._memory.hear(head)
        return head

    def _replaceable(self, model_id: str, replace: bool, if_match: IfMatch) -> Head | None:
        head = self._head(model_id)
        if head and head.live and not replace:
            raise Conflict(f"There is already a model '{model_id}'; choose another id, or replace it with PUT.")
        check_version(model_id, head, if_match)
        return head

    def _require_database(self) -> None:
        if self._sync.away:
            raise DatabaseAway("it did not answer the last poll")


def _at_least(entry: Entry | None, version: int) -> Entry | None:
    return entry if entry and entry.version >= version else None


def _rows_and_fit(built: Model | Draft) -> tuple[list[Piece], Callable[[], Model]]:
    """The rows to store, and the work that gives the model meanwhile."""
    if isinstance(built, Model):
        return pieces_of_model(built), lambda: built
    table = numbered(built.table)
    return pieces_of(Change(added=table)), lambda: Model.fit(table, built.choices)


def _let_others_hear(deletion: Head) -> None:
    """A new model is to be found at once, and a replica that has not heard of the delete still serves the old one."""
    waited = (datetime.now(UTC) - deletion.updated_at).total_seconds()
    time.sleep(max(0, HEARD_SECONDS - max(0, waited)))


def _following(model_id: str, before: Head | None) -> Head:
    now = datetime.now(UTC)
    created_at = before.created_at if before and before.live else now
    return Head(model_id, before.version + 1 if before else 1, True, created_at, now)
