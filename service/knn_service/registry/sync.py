"""Keeping a process and its database in step: hearing of writes, noticing silence, and compacting."""

import logging
import time

from knn_service import work
from knn_service.registry.chores import Chores
from knn_service.registry.entry import DatabaseState
from knn_service.registry.memory import Memory
from knn_service.storage import Compactor, DatabaseAway, Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
COMPACTION_SECONDS = 0.5
SILENCE_SECONDS = 5  # a database that takes longer to answer a poll counts as away
QUIET_SECONDS = 3600  # with no write, after which a model is rewritten for the sake of even one deleted row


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

    def __init__(self, store: Store, memory: Memory, chores: Chores) -> None:
        self._store = store
        self._memory = memory
        self._compactor = Compactor(store)
        self._to_compact: set[str] = set()
        self._written_at: dict[str, float] = {}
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
            self._written_at[model_id] = time.monotonic()
            self._compact(model_id, quiet=False)
        for model_id, written_at in list(self._written_at.items()):
            if time.monotonic() - written_at > QUIET_SECONDS:
                del self._written_at[model_id]
                self._compact(model_id, quiet=True)

    def _compact(self, model_id: str, *, quiet: bool) -> None:
        work.checkpoint()
        entry = self._memory.held_for(model_id)
        if entry:
            self._compactor.compact(model_id, entry.version, entry.model, quiet=quiet)
