"""Two threads that keep a process and its database in step: one hears of writes, and one compacts."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from knn_service import work
from knn_service.errors import Cancelled, ServiceError
from knn_service.registry.entry import DatabaseState
from knn_service.registry.memory import Memory
from knn_service.storage import Compactor, DatabaseAway, Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
COMPACTION_SECONDS = 0.5
SILENCE_SECONDS = 5  # a database that takes longer to answer a poll counts as away
RETRY_SECONDS = 5
QUIET_SECONDS = 3600  # with no write, after which a model is rewritten for the sake of even one deleted row


class NoSync:
    """Stands in for `Sync` where there is no database."""

    state: DatabaseState = "none"

    def note_write(self, model_id: str) -> None:
        pass

    def close(self) -> None:
        pass


class Sync:
    """The registry's link to a database: it knows whether that answers, and compacts the models that were written."""

    def __init__(self, store: Store, memory: Memory) -> None:
        self._store = store
        self._memory = memory
        self._compactor = Compactor(store)
        self._to_compact: set[str] = set()
        self._written_at: dict[str, float] = {}
        self._failed = False
        self._asked_at: float | None = None
        self._job = work.Job()
        chores = {"knn-poll": (self._poll, POLL_SECONDS), "knn-compaction": (self._compact_written, COMPACTION_SECONDS)}
        self._threads = [
            threading.Thread(target=self._repeat, args=chore, name=name, daemon=True) for name, chore in chores.items()
        ]
        for thread in self._threads:
            thread.start()

    @property
    def away(self) -> bool:
        asked_at = self._asked_at
        return self._failed or (asked_at is not None and time.monotonic() - asked_at > SILENCE_SECONDS)

    @property
    def state(self) -> DatabaseState:
        return "away" if self.away else "ok"

    def note_write(self, model_id: str) -> None:
        """The model's segments may be worth compacting."""
        self._to_compact.add(model_id)

    def close(self) -> None:
        self._job.stopped.set()
        for thread in self._threads:
            thread.join(SILENCE_SECONDS)
        self._store.close()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        with work.running(self._job), suppress(Cancelled):
            while not self._job.stopped.wait(seconds):
                try:
                    chore()
                except Cancelled:
                    raise
                except ServiceError as error:
                    log.warning("Compacting the database is put off: %s", error.detail)
                    self._job.stopped.wait(RETRY_SECONDS)
                except Exception:
                    log.exception("Background work on the database failed.")
                    self._job.stopped.wait(RETRY_SECONDS)

    def _poll(self) -> None:
        self._asked_at = time.monotonic()
        try:
            news = self._store.news()
        except DatabaseAway as error:
            if not self._failed:
                log.warning("The database is away: %s", error.cause)
            self._failed = True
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
        if self.away:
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
