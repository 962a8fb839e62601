"""Shards as Dask's futures. Dask places them, and builds a lost one again from where it came from."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import distributed
from distributed import Client, Future

from knn_service import work
from knn_service.errors import Invalid, ServiceError, Unavailable, shorten

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 30  # that a server's request waits for a missing shard
POLL_SECONDS = 0.5
MISSING = "Part of the model is not on the cluster at the moment; try again shortly."


class Connection:
    """A client of the scheduler at `address`, made anew if it is lost. With no address, the program's own client."""

    def __init__(self, address: str | None = None) -> None:
        self.address = address
        self._lock = threading.Lock()
        try:
            self._client = self._connect()
        except ValueError:
            raise Invalid(
                "There is no Dask cluster to use; start a dask.distributed.Client, or check its address."
            ) from None
        except OSError as error:
            raise Invalid(f"Dask's scheduler cannot be reached ({shorten(error, 200)}); check --dask.") from None

    def _connect(self) -> Client:
        if self.address is None:
            return distributed.default_client()
        return Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)

    @property
    def client(self) -> Client:
        with self._lock:
            if self.address and self._client.status == "closed":
                self._client = self._connect()
            return self._client

    def close(self) -> None:
        if self.address:
            self._client.close(timeout=CONNECT_SECONDS)


class Shards:
    """A model's shards, in order. `submit` gives their futures, and is called again if the scheduler forgets them."""

    def __init__(self, connection: Connection, submit: Callable[[Client], list[Future]]) -> None:
        self._connection = connection
        self._submit = submit
        self._lock = threading.Lock()
        self._futures = submit(connection.client)

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What a method gives on every shard. It is all of them or an error."""
        return self.ask_each(method, [(place, arguments) for place in range(len(self._futures))])

    def ask_each(self, method: Callable[..., Any], calls: Sequence[tuple[int, tuple[Any, ...]]]) -> list[Any]:
        """With the shard's place, and the further arguments, of each call."""
        with self._failures_as_ours():
            client, futures = self._current()
            shards = [futures[place] for place, _ in calls]
            answers = client.map(_called, shards, [_Call(method, own) for _, own in calls], pure=False)
            self._wait(answers, shards)
            return client.gather(answers)

    def _current(self) -> tuple[Client, list[Future]]:
        with self._lock:
            client = self._connection.client
            if any(future.client is not client or future.status == "cancelled" for future in self._futures):
                self._futures = self._submit(client)
            failed = [future for future in self._futures if future.status == "error"]
            if failed:
                client.retry(failed)
            return client, self._futures

    def _wait(self, answers: list[Future], shards: list[Future]) -> None:
        """A program waits as long as Dask does. A server gives up once a shard has been missing for a while."""
        whole_at = time.monotonic()
        while True:
            with suppress(TimeoutError):
                for answer in reversed(answers):
                    if not answer.done():
                        answer.exception(POLL_SECONDS)
                return
            work.checkpoint()
            if all(shard.status == "finished" for shard in shards) and shards[0].client.status == "running":
                whole_at = time.monotonic()
            elif self._connection.address and time.monotonic() > whole_at + PATIENCE_SECONDS:
                raise Unavailable(MISSING)

    @contextmanager
    def _failures_as_ours(self) -> Iterator[None]:
        """Dask's accounts name hosts and files, so a server's callers get none of them."""
        try:
            yield
        except ServiceError:
            raise
        except (Exception, CancelledError) as error:
            if self._connection.address is None:
                raise
            log.warning("The Dask cluster did not answer: %s: %s", type(error).__name__, shorten(error, 300))
            raise Unavailable(MISSING) from None


class _Call:
    """Opaque to Dask, which would otherwise look through the arguments for tasks and for the names of its keys."""

    def __init__(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.method = method
        self.arguments = arguments


def _called(shard: Any, call: _Call) -> Any:
    return call.method(shard, *call.arguments)
