"""Bounded pools of threads. Work of one kind never waits behind work of another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from knn_service import work
from knn_service.errors import Unavailable

Result = TypeVar("Result")

LONG_BYTES = 2**20
LONG_MICROSECONDS = 50_000


@dataclass
class _Line:
    turns: asyncio.Semaphore
    jobs: int = 0


class Lane:
    """A pool of threads with a bounded queue. Routes hand it work through `Call.run`, from the event loop only.

    One model has at most `share` jobs in the pool. Its others wait in a line of their own, which holds up nobody else.
    """

    def __init__(self, name: str, threads: int, max_queue: int, share: int) -> None:
        self.name = name
        self.threads = threads
        self.max_queue = max_queue
        self.gathering = 0  # requests that will come as one job
        self._share = share
        self._pooled = 0
        self._lines: dict[str | None, _Line] = {}
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix=f"knn-{name}")

    @property
    def running(self) -> int:
        return min(self._pooled, self.threads)

    @property
    def waiting(self) -> int:
        return sum(line.jobs for line in self._lines.values()) - self.running + self.gathering

    def admit(self, model_id: str | None) -> None:
        line = self._lines.get(model_id)
        if self._pooled >= self.threads + self.max_queue or (line and line.jobs >= self._share + self.max_queue):
            raise Unavailable("The server has as much work waiting as it will take; try again shortly.")

    async def run(self, model_id: str | None, job: work.Job, function: Callable[[], Result]) -> Result:
        self.admit(model_id)
        line = self._lines[model_id] = self._lines.get(model_id) or _Line(asyncio.Semaphore(self._share))
        line.jobs += 1
        try:
            async with line.turns:
                return await self._in_pool(job, function)
        finally:
            line.jobs -= 1
            if not line.jobs:
                del self._lines[model_id]

    async def _in_pool(self, job: work.Job, function: Callable[[], Result]) -> Result:
        self._pooled += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, _within, job, function)
        finally:
            self._pooled -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _within(job: work.Job, function: Callable[[], Result]) -> Result:
    with work.running(job):
        work.checkpoint()
        return function()


class Lanes(NamedTuple):
    """A process's lanes, and which of them suits a piece of work."""

    quick: Lane  # milliseconds of computing
    loading: Lane  # reads from the database
    storage: Lane  # small writes, which may wait for the database
    long: Lane  # fits, tuning and large batches

    @classmethod
    def sized(cls, max_queue: int) -> Self:
        threads = max(4, work.THREADS)
        return cls(
            Lane("quick", threads, max_queue, share=threads),
            Lane("loading", 4, max_queue, share=1),
            Lane("storage", 8, max_queue, share=1),
            Lane("long", threads, max_queue, share=threads // 2),
        )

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
