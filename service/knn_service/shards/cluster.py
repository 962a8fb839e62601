"""Asking the shards of a model: one call to each worker, for all that it holds.

The calls are not Dask's tasks, since it would move shards between workers to run one that needs several.
"""

import asyncio
import concurrent.futures
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from dask.delayed import Delayed
from distributed import Worker

from knn_service import work
from knn_service.errors import OutOfSpace, ServiceError, Unavailable, shorten
from knn_service.shards.connection import Connection
from knn_service.shards.placement import KEEP_DYING, MOST_LOSSES, Homes, Placement

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 30  # that a server's request waits for a missing shard
POLL_SECONDS = 0.5
MISSING = "Part of the model is not on the cluster at the moment; try again shortly."

Held = Iterable[tuple[int, Any]]
"""A worker's shards, each after its place. One that was spilled is read only when its turn comes."""


class Shards:
    """A model's shards, each built by the task of its place. An answer is from all that were asked, or an error."""

    def __init__(self, connection: Connection, task_of: Callable[[int], Delayed], count: int, shard_bytes: int) -> None:
        self._connection = connection
        self._placement = Placement(connection, task_of, count, shard_bytes)

    @property
    def most_answers(self) -> int:
        """To one call of `ask_workers`."""
        return min(self._placement.most_workers or self._placement.count, self._placement.count)

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What a method gives on every shard."""
        return self.ask_each(method, dict.fromkeys(range(self._placement.count), arguments))

    def ask_each(self, method: Callable[..., Any], calls: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        """On the shards at these places, each with its own arguments."""
        answers = self.ask_workers(partial(_of_each, method, calls), calls.keys())
        by_place = {place: answer for each in answers for place, answer in each.items()}
        return [by_place[place] for place in calls]

    def ask_workers(self, function: Callable[[Held], Any], places: Iterable[int] | None = None) -> list[Any]:
        """What a function gives on each worker. A program waits for a missing shard, and a server soon gives up."""
        with self._failures_as_ours():
            self._placement.retry_failures()
            for attempt in range(1 + MOST_LOSSES):
                time.sleep(attempt * POLL_SECONDS)  # for Dask to notice what became of the worker
                answers = self._answers(function, self._whole(), places)
                if answers is not None:
                    return answers
            raise OutOfSpace(KEEP_DYING)

    def _whole(self) -> Homes:
        deadline = time.monotonic() + (PATIENCE_SECONDS if self._connection.address else math.inf)
        while not (homes := self._placement.homes()):
            if time.monotonic() > deadline:
                raise Unavailable(MISSING)
            work.checkpoint()
            time.sleep(self._placement.pause)
        return homes

    def _answers(self, function: Callable[[Held], Any], homes: Homes, places: Iterable[int] | None) -> list[Any] | None:
        """None if a shard turns out to be no longer at its home."""
        client = self._connection.client
        asked = homes if places is None else _only(homes, set(places))

        async def broadcast() -> Any:
            return await client.run(_on_worker, function, asked, workers=list(asked), on_error="return")

        call = asyncio.run_coroutine_threadsafe(broadcast(), client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([call], POLL_SECONDS).done:
                work.checkpoint()
                self._placement.look_again()
                if self._placement.homes() != homes:
                    return None
            replies = call.result()
        finally:
            call.cancel()
        if any(isinstance(reply, OSError | _Moved) for reply in replies.values()):
            self._placement.look_again()
            return None
        return [_unwrapped(replies[worker]) for worker in asked]

    @contextmanager
    def _failures_as_ours(self) -> Iterator[None]:
        """Dask's accounts name hosts and files, so a server's callers get none of them."""
        try:
            yield
        except (Exception, concurrent.futures.CancelledError) as error:
            is_callers_affair = isinstance(error, ServiceError) and not isinstance(error, OutOfSpace)
            if is_callers_affair or self._connection.address is None:
                raise
            log.warning("The Dask cluster did not answer: %s: %s", type(error).__name__, shorten(error, 300))
            raise Unavailable(MISSING) from None


class _Moved(Exception):
    """The worker does not hold a shard that it was asked for."""


def _only(homes: Homes, places: set[int]) -> Homes:
    narrowed = {worker: {place: keys[place] for place in keys if place in places} for worker, keys in homes.items()}
    return {worker: keys for worker, keys in narrowed.items() if keys}


def _of_each(method: Callable[..., Any], calls: Mapping[int, tuple[Any, ...]], shards: Held) -> dict[int, Any]:
    return {place: method(shard, *calls[place]) for place, shard in shards}


async def _on_worker(function: Callable[[Held], Any], homes: Homes, dask_worker: Worker) -> Any:
    """The answer and the error. None is raised, since Dask would log it with the arguments, which are users' rows."""

    def held() -> Held:
        for place, key in homes[dask_worker.address].items():
            shard = dask_worker.data.get(key)
            if shard is None:
                raise _Moved
            yield place, shard

    try:
        return await asyncio.to_thread(function, held()), None
    except _Moved as moved:
        return moved
    except Exception as error:
        return None, error


def _unwrapped(reply: Any) -> Any:
    answer, error = (None, reply) if isinstance(reply, Exception) else reply
    if error:
        raise error
    return answer
