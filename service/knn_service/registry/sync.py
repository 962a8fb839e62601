"""Keeping a process and its database in step: hearing of writes, noticing silence, compacting and erasing."""

import logging
import time
from collections.abc import Callable

from knn_service import work
from knn_service.registry.chores import Chores
from knn_service.registry.entry import DatabaseState
from knn_service.registry.memory import Memory
from knn_service.storage import Compactor, DatabaseAway, Store, erase, models_to_erase

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
HEARD_SECONDS = 1  # within which every replica is to know of a write, even if its poll is late
COMPACTION_SECONDS = 0.5
SILENCE_SECONDS = 5  # a database that takes longer to answer a poll counts as away
ERASURE_SECONDS = 10


class NoSync:
    """Stands in for `Sync` where there is no database."""

    state: DatabaseState = "none"
    away = False

    def note_write(self, model_id: str) -> None:
        pass

    def close(self) -> None:
        pass


class Sync:
    """The registry's link to a database: it knows whether that answers, and compacts the models that were written."""

    def __init__(self, store: Store, memory: Memory, chores: Chores, relearn: Callable[[str], None]) -> None:
        self._store = store
        self._memory = memory
        self._compactor = Compactor(store)
        self._to_compact: set[str] = set()
        self._erased_at = time.monotonic()
        self._relearn = relearn
        self._failed = False
        self._asked_at: float | None = None
        chores.start("knn-poll", self._poll, POLL_SECONDS)
        chores.start("knn-compaction", self._compact_written, COMPACTION_SECONDS)
        chores.start("knn-watch", self._end_silence, POLL_SECONDS)

    @property
    def away(self) -> bool:
        return self._failed or self._is_silent

    @property
    def _is_silent(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > SILENCE_SECONDS

    @property
    def state(self) -> DatabaseState:
        return "away" if self.away or self._store.database.is_locked else "ok"

    def note_write(self, model_id: str) -> None:
        """The model's segments may be worth compacting."""
        self._to_compact.add(model_id)

    def close(self) -> None:
        self._store.close()

    def _end_silence(self) -> None:
        """Requests that are waiting for a database that hangs get their 503."""
        if self._is_silent:
            self._store.database.interrupt()
        self._store.database.look_at_lock()

    def _poll(self) -> None:
        self._asked_at = time.monotonic()
        try:
            news = self._store.news()
        except DatabaseAway as error:
            if not self._failed:
                log.warning("The database is away: %s", error.cause)
            self._failed = True
            self._store.database.interrupt()
            return
        finally:
            self._asked_at = None
        if news.rewound:
            log.warning("The database is at an earlier state than before, so every model will be read again.")
            self._memory.forget_all()
        for head in news.heads:
            self._memory.hear(head)
        if self._failed:
            log.info("The database is back.")
        self._failed = False

    def _compact_written(self) -> None:
        if self.state == "away":
            return
        self._compactor.give_space_back()
        for model_id in list(self._to_compact):
            self._to_compact.discard(model_id)
            work.checkpoint()
            entry = self._memory.held_for(model_id)
            if entry:
                self._compactor.compact(model_id, entry.version, entry.model)
        if time.monotonic() > self._erased_at + ERASURE_SECONDS:
            self._erase()

    def _erase(self) -> None:
        """For every model of the database. One that is overtaken is tried again at the next turn."""
        started = time.monotonic()
        is_done = True
        for model_id in models_to_erase(self._store.database):
            state = erase(self._store.database, model_id)
            is_done &= state is not None
            if state and state.guide and state.is_outdated:  # the replica that wrote may have ended since
                self._relearn(model_id)
        if is_done:
            self._erased_at = started
