"""Threads that repeat a piece of background work until they are closed."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from knn_service import work
from knn_service.errors import Cancelled, ServiceError

log = logging.getLogger(__name__)

RETRY_SECONDS = 5
CLOSING_SECONDS = 5


class Chores:
    """A thread for each chore, so that one that hangs holds up no other."""

    def __init__(self) -> None:
        self._job = work.Job()
        self._threads: list[threading.Thread] = []

    def start(self, name: str, chore: Callable[[], None], seconds: float) -> None:
        self._threads.append(threading.Thread(target=self._repeat, args=(name, chore, seconds), name=name, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self._job.stopped.set()
        for thread in self._threads:
            thread.join(CLOSING_SECONDS)

    def _repeat(self, name: str, chore: Callable[[], None], seconds: float) -> None:
        with work.running(self._job), suppress(Cancelled):
            while not self._job.stopped.wait(seconds):
                try:
                    chore()
                except Cancelled:
                    raise
                except ServiceError as error:
                    log.warning("Background work (%s) is put off: %s", name, error.detail)
                    self._job.stopped.wait(RETRY_SECONDS)
                except Exception:
                    log.exception("Background work (%s) failed.", name)
                    self._job.stopped.wait(RETRY_SECONDS)
