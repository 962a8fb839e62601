"""Bounded pools of threads. Work of one kind never waits behind work of another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

from knn_service import work
from knn_service.errors import Unavailable

Result = TypeVar("Result")

LONG_BYTES = 2**20
LONG_MICROSECONDS = 50_000


class Lane:
    """A pool of threads with a bounded queue. Routes hand it work through `Call.run`, from the event loop only."""

    def __init__(self, name: str, threads: int, max_queue: int) -> None:
        self.name = name
        self.threads = threads
        self.max_queue = max_queue
        self.jobs = 0
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=f"knn-{name}")

    @property
    def waiting(self) -> int:
        return max(0, self.jobs - self.threads)

    def admit(self) -> None:
        if self.jobs >= self.threads + self.max_queue:
            raise Unavailable("The server has as much work waiting as it will take; try again shortly.")

    async def run(self, job: work.Job, function: Callable[[], Result]) -> Result:
        self.admit()
        self.jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, _within, job, function)
        finally:
            self.jobs -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _within(job: work.Job, function: Callable[[], Result]) -> Result:
    with work.running(job):
        work.checkpoint()
        return function()


class Lanes(NamedTuple):
    """A process's three lanes, and which of them suits a piece of work."""

    quick: Lane  # milliseconds of computing
    storage: Lane  # small jobs that may wait for the database, or for another write
    long: Lane  # fits, tuning and large batches

    @classmethod
    def sized(cls, max_queue: int) -> Self:
        threads = max(4, work.THREADS)
        return cls(Lane("quick", threads, max_queue), Lane("storage", 8, max_queue), Lane("long", threads, max_queue))

    def for_size(self, size: float) -> Lane:
        """The lane in which to read or write this many bytes."""
        return self.long if size > LONG_BYTES else self.quick

    def for_cost(self, microseconds: float) -> Lane:
        return self.long if microseconds > LONG_MICROSECONDS else self.quick

    def for_write(self, size: int) -> Lane:
        return self.long if size > LONG_BYTES else self.storage

    def close(self) -> None:
        for lane in self:
            lane.close()
