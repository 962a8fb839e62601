"""Time for a search that builds many models, one after another."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from knn_service import work
from knn_service.errors import Cancelled


class Budget:
    """Seconds that tuning spends in steps."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.overrun = False
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def step(self, until: float) -> Iterator[None]:
        """Work that is dropped at its next checkpoint once this share of the time is spent."""
        try:
            with work.temporarily(self._started + until * self.seconds):
                yield
        except Cancelled:
            work.checkpoint()
            self.overrun = True
