"""Time and memory for a search that builds many models, one after another."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from knn_service import work
from knn_service.errors import Cancelled


class Budget:
    """Made inside the caller's job, which it passes claims on to and stops with."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.overrun = False
        self._started = time.monotonic()
        self._caller = work.current_job()
        self._claimed = self._in_use = 0
        self._lock = threading.Lock()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def step(self, until: float) -> Iterator[None]:
        """Work that is dropped at its next checkpoint once this share of the time is spent.

        A step's models are gone when it ends, so the caller's job is charged for the largest step, not for their sum.
        """
        self._in_use = 0
        deadline = self._started + until * self.seconds
        try:
            with work.running(work.Job(self._claim, self._caller.stopped, deadline)):
                yield
        except Cancelled:
            work.checkpoint()
            self.overrun = True

    def _claim(self, size: int) -> None:
        with self._lock:
            self._in_use += size
            if self._in_use > self._claimed:
                self._caller.claim(self._in_use - self._claimed)
                self._claimed = self._in_use
