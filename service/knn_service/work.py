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
from dataclasses import dataclass, field, replace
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
    """`claim(bytes)` raises `OutOfSpace` if that much more memory may not be used. A negative claim gives some back.

    The work ends at its next checkpoint once `stopped` is set, or `time.monotonic()` has passed `deadline`.
    """

    claim: Callable[[int], None] = lambda size: None
    stopped: threading.Event = field(default_factory=threading.Event)
    deadline: float = math.inf
    on_progress: Callable[[str, float], None] | None = None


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


def report(stage: str, fraction: float) -> None:
    """Tell a caller who listens what was just done, and how far the work is, from 0 to 1."""
    job = _job.get()
    if job and job.on_progress:
        job.on_progress(stage, fraction)


def reserve(size: int) -> None:
    """Say that this job is about to hold `size` more bytes."""
    job = _job.get()
    if job:
        job.claim(size)


@contextmanager
def holding(size: int) -> Iterator[None]:
    """`reserve`, until the block ends."""
    job = current_job()
    job.claim(size)
    try:
        yield
    finally:
        job.claim(-size)


@contextmanager
def temporarily(deadline: float = math.inf) -> Iterator[None]:
    """Work whose results are dropped when the block ends, and so are its claims. It may have a deadline of its own."""
    outer = current_job()
    claims: list[int] = []

    def claim(size: int) -> None:
        outer.claim(size)
        claims.append(size)

    try:
        with running(replace(outer, claim=claim, deadline=min(outer.deadline, deadline))):
            yield
    finally:
        outer.claim(-sum(claims))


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
