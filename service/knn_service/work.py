"""Long work: spreading it over the cores, stopping it, and asking for memory before spending it.

The core is synchronous and does not know who called it. Whoever starts a piece of work sets a `Job`,
and the core calls `checkpoint` and `reserve` as it goes. Outside a job both do nothing.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from knn_service import machine
from knn_service.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = machine.cores()
_helpers = ThreadPoolExecutor(max(1, THREADS - 1), thread_name_prefix="knn-core")
_sleepers = machine.Sleepers()


@dataclass
class Job:
    """`claim(bytes)` raises `OutOfSpace` if that much more memory may not be used until the job ends.

    The work ends at its next checkpoint once `stopped` is set, or `time.monotonic()` has passed `deadline`.
    """

    claim: Callable[[int], None] = lambda size: None
    stopped: threading.Event = field(default_factory=threading.Event)
    deadline: float = math.inf


_job: ContextVar[Job | None] = ContextVar("job", default=None)


@contextmanager
def running(job: Job) -> Iterator[None]:
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)


def current_job() -> Job:
    return _job.get() or Job()


def checkpoint() -> None:
    """Stop here if the caller has gone, or the time is up."""
    job = _job.get()
    if job and (job.stopped.is_set() or time.monotonic() > job.deadline):
        raise Cancelled("The caller went away before the work was done.")


def reserve(size: int) -> None:
    """Say that this job is about to hold `size` more bytes."""
    job = _job.get()
    if job:
        job.claim(size)


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map` on every core, for functions that release the GIL.

    The caller takes items too and never waits for a helper to become free, so calls may nest, and a
    small job is not queued behind a large one.
    """
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for place in waiting:
                checkpoint()
                results[place] = function(items[place])
        finally:
            for _ in waiting:  # after a failure, leave nothing for the other threads
                pass

    def assist() -> None:
        with _sleepers.awake():
            drain()

    count = max(0, min(THREADS, len(items)) - 1)
    if count:
        _sleepers.keep_off_this_core()
    helpers = [_helpers.submit(copy_context().run, assist) for _ in range(count)]
    try:
        drain()
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return results


def slices(count: int, size: int) -> list[slice]:
    """`range(count)` in pieces of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
