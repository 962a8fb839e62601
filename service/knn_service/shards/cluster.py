"""Asking the shards of a model: one call to each worker, for all that it holds.

The calls are not Dask's tasks, since it would move shards between workers to run one that needs several.
"""

import asyncio
import concurrent.futures
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from distributed import Worker

from knn_service import work
from knn_service.errors import OutOfSpace, ServiceError, Unavailable, shorten
from knn_service.shards.connection import Connection
from knn_service.shards.placement import KEEP_DYING, MOST_LOSSES, Build, Homes, Placement

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 30  # since the model was last whole, for which a server's requests wait
POLL_SECONDS = 0.5
MISSING = "Part of the model is not on the cluster at the moment; try again shortly."

_unspilling = threading.Lock()  # Dask's store lacks a key while another thread reads it from disk

Held = Iterable[tuple[int, Any]]
"""A worker's shards, each after its place. One that was spilled is read only when its turn comes."""


class Shards:
    """A model's shards, in order. An answer is from all that were asked, or an error."""

    def __init__(self, connection: Connection, builds: Sequence[Build], shard_bytes: int) -> None:
        self._connection = connection
        self._placement = Placement(connection, builds, shard_bytes)
        self._count = len(builds)

    @property
    def most_answers(self) -> int:
        """To one call of `ask_workers`."""
        return min(self._placement.most_workers or self._count, self._count)

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What a method gives on every shard."""
        return self.ask_each(method, dict.fromkeys(range(self._count), arguments))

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
                answers = self._answers(function, self._whole(look_again=attempt > 0), places)
                if answers is not None:
                    return answers
            raise OutOfSpace(KEEP_DYING)

    def _whole(self, *, look_again: bool) -> Homes:
        while not (homes := self._placement.step(look_again=look_again)):
            if self._connection.address and time.monotonic() > self._placement.whole_at + PATIENCE_SECONDS:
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
                if self._placement.step(look_again=True) != homes:
                    return None
            replies = call.result()
        finally:
            call.cancel()
        if any(isinstance(reply, OSError | _Moved) for reply in replies.values()):
            return None
        for reply in replies.values():
            if isinstance(reply, Exception):
                raise reply.args[0] if isinstance(reply, _Failed) else reply
        return [replies[worker] for worker in asked]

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


class _Failed(Exception):
    """Holds the error of a function on a worker, which is then not taken for one of the connection."""


def _only(homes: Homes, places: set[int]) -> Homes:
    narrowed = {worker: {place: keys[place] for place in keys if place in places} for worker, keys in homes.items()}
    return {worker: keys for worker, keys in narrowed.items() if keys}


def _of_each(method: Callable[..., Any], calls: Mapping[int, tuple[Any, ...]], shards: Held) -> dict[int, Any]:
    return {place: method(shard, *calls[place]) for place, shard in shards}


async def _on_worker(function: Callable[[Held], Any], homes: Homes, dask_worker: Worker) -> Any:
    """An error is returned and not raised, since Dask would log it with the arguments, which are users' rows."""

    def held() -> Held:
        for place, key in homes[dask_worker.address].items():
            with _unspilling:
                shard = dask_worker.data.get(key)
            if shard is None:
                raise _Moved
            yield place, shard

    try:
        return await asyncio.to_thread(function, held())
    except _Moved as moved:
        return moved
    except Exception as error:
        return _Failed(error)
