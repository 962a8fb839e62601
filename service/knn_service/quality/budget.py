"""Time and memory for a search that builds many models, one after another."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from knn_service import work
from knn_service.errors import Cancelled


class Budget:
    """Made inside the caller's job, which it passes claims on to and stops with."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.overrun = seconds, False
        self._started, self._caller = time.monotonic(), copy_context()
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
        try:
            with work.running(work.Job(self._claim, _Alarm(self, until * self.seconds))):
                yield
        except Cancelled:
            work.checkpoint()
            self.overrun = True

    def check_caller(self) -> None:
        self._caller.copy().run(work.checkpoint)

    def _claim(self, size: int) -> None:
        with self._lock:
            self._in_use += size
            if self._in_use > self._claimed:
                self._caller.copy().run(work.reserve, self._in_use - self._claimed)
                self._claimed = self._in_use


class _Alarm(threading.Event):
    def __init__(self, budget: Budget, seconds: float) -> None:
        super().__init__()
        self._budget, self._seconds = budget, seconds

    def is_set(self) -> bool:
        self._budget.check_caller()
        return self._budget.elapsed > self._seconds
