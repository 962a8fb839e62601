"""Which worker is asked to build each shard.

Dask places work by how busy a worker is, and not by its memory. Left alone, it rebuilds a lost worker's shards on the
others before the replacement has started, which kills them too. So each shard is submitted to a worker that has room.
"""

import logging
import math
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
from dask.delayed import Delayed
from dask.typing import Key
from distributed import Client, Future, Worker

from knn_service import machine
from knn_service.errors import OutOfSpace
from knn_service.shards.connection import CONNECT_SECONDS, Connection

log = logging.getLogger(__name__)

BUILDING_FACTOR = 3  # times a shard's size, for a moment
BUILDING_SECONDS = 0.01  # between looks, while a shard is being built
WATCHING_SECONDS = 0.25
JOINING_SECONDS = 30  # after a worker joins, in which others are expected, so that nothing is spilled
MOST_LOSSES = 3
KEEP_DYING = "Dask workers keep dying of this model; raise their memory limit, or use smaller partitions."
NO_ROOM = "The Dask workers have no room for all of the model; add workers, or raise their memory limit."

Homes = dict[str, dict[int, Key]]
"""By worker, the place and the key of each shard that it holds."""


class Build(NamedTuple):
    """How a worker makes a shard, of what Dask computes of `inputs`. The cluster holds one shard for each key."""

    key: str
    function: Callable[..., Any]
    inputs: tuple[Delayed, ...] = ()


class Room(NamedTuple):
    """The bytes that a worker can take before Dask steps in, and whether Dask would then spill to disk."""

    free: float
    spills: bool


class Placement:
    """Keeps shards on the cluster, as futures, for as long as it lives. A shard's place is that of its build."""

    def __init__(self, connection: Connection, builds: Sequence[Build], shard_bytes: int) -> None:
        self._connection = connection
        self._builds = builds
        self._needed = BUILDING_FACTOR * shard_bytes
        self._lock = threading.Lock()
        self._futures: dict[int, Future] = {}
        self._assigned: dict[int, str] = {}  # the worker that holds each, or was asked to
        self._homes: Homes | None = None
        self._losses: Counter[int] = Counter()  # of each, since the model was last whole
        self._workers: set[str] = set()  # at the last look
        self._grown_at = self.whole_at = time.monotonic()
        self.most_workers = 0  # that the cluster has had
        self.pause = BUILDING_SECONDS  # before the next step is worth taking
        threading.Thread(target=_watch, args=[weakref.ref(self)], name="knn-placement", daemon=True).start()

    def step(self, *, look_again: bool = False) -> Homes | None:
        """Where the shards are or, while one is missing, None and a step toward building it.

        Dask moves shards when it retires a worker, which only `look_again` finds out.
        """
        with self._lock:
            client = self._connection.client
            self._futures = {
                place: future
                for place, future in self._futures.items()
                if future.client is client and future.status != "cancelled"
            }
            for future in self._failed():
                future.result()
            if sum(future.status == "finished" for future in self._futures.values()) < len(self._builds):
                self._homes = None
                self._build_more(client)
                return None
            if look_again or self._homes is None:
                self._homes = self._found(client)
                self._losses.clear()
                self.pause = WATCHING_SECONDS
            self.whole_at = time.monotonic()
            return self._homes

    def retry_failures(self) -> None:
        with self._lock:
            self._losses = Counter({place: min(count, MOST_LOSSES) for place, count in self._losses.items()})
            failed = self._failed()
            if failed:
                self._connection.client.retry(failed)

    def _failed(self) -> list[Future]:
        return [future for future in self._futures.values() if future.status == "error"]

    def _found(self, client: Client) -> Homes | None:
        holders = client.who_has(list(self._futures.values()))
        homes: Homes = {}
        for place, future in sorted(self._futures.items()):
            if not holders.get(future.key):
                return None
            self._assigned[place] = min(holders[future.key])
            homes.setdefault(self._assigned[place], {})[place] = future.key
        return homes

    def _build_more(self, client: Client) -> None:
        self.pause = WATCHING_SECONDS
        before, self._workers = self._workers, set(client.nthreads())
        if len(self._workers) > self.most_workers:
            self.most_workers = len(self._workers)
            self._grown_at = time.monotonic()
        building = {place: future for place, future in self._futures.items() if not future.done()}
        stranded = [place for place in building if self._assigned[place] not in self._workers]
        if building and (stranded or before - self._workers):  # another server may have chosen the lost worker
            self._losses.update(stranded)
            client.cancel(list(building.values()), force=True)
            return
        if max(self._losses.values(), default=0) > MOST_LOSSES:
            raise OutOfSpace(KEEP_DYING)
        idle = self._workers - {self._assigned[place] for place in building}
        if idle and self._missing():
            self._adopt(client)
        if idle and self._missing():
            for place, worker in zip(self._missing(), self._takers(client, idle), strict=False):
                self._submit(client, place, worker)
        if not all(future.done() for future in self._futures.values()) or not self._missing():
            self.pause = BUILDING_SECONDS

    def _missing(self) -> list[int]:
        return [place for place in range(len(self._builds)) if place not in self._futures]

    def _adopt(self, client: Client) -> None:
        """What another server has had built needs no room."""
        places = {self._builds[place].key: place for place in self._missing()}
        for key, holders in client.sync(client.scheduler.who_has, keys=list(places)).items():
            if holders:
                self._submit(client, places[key], min(holders))

    def _submit(self, client: Client, place: int, worker: str) -> None:
        key, function, inputs = self._builds[place]
        with dask.annotate(workers=[worker]):  # not its inputs, which others may share
            task = dask.delayed(function, name="build-shard")(*inputs, dask_key_name=key)
        self._futures[place] = client.compute(task, optimize_graph=False)
        self._assigned[place] = worker

    def _takers(self, client: Client, idle: set[str]) -> list[str]:
        """The idle workers that have room, emptiest first. If none has, a worker that is lost or starting will."""
        try:
            rooms = client.run(_room, workers=list(idle), callback_timeout=CONNECT_SECONDS)
        except OSError:  # one of them has just been lost
            return []
        takers = [worker for worker in idle if rooms[worker].free > self._needed]
        if not takers and len(idle) == self.most_workers:
            if not any(room.spills for room in rooms.values()):
                raise OutOfSpace(NO_ROOM)
            if time.monotonic() > self._grown_at + JOINING_SECONDS:
                takers = [worker for worker in idle if rooms[worker].spills]
        held = Counter(self._assigned[place] for place in self._futures)
        return sorted(takers, key=lambda worker: (held[worker], worker))


def _room(dask_worker: Worker) -> Room:
    memory = dask_worker.memory_manager
    if not memory.memory_limit:
        return Room(math.inf, False)
    machine.return_free_memory()
    spilling = [share for share in (memory.memory_target_fraction, memory.memory_spill_fraction) if share]
    share = min(*spilling, memory.memory_pause_fraction or 1, 0.95)
    return Room(share * memory.memory_limit - dask_worker.monitor.get_process_memory(), bool(spilling))


def _watch(reference: weakref.ref[Placement]) -> None:
    """So that a lost shard is built again before anyone asks for it."""
    while placement := reference():
        try:
            placement.step()
            pause = placement.pause
        except Exception as error:  # whoever asks for the model gets it too
            log.debug("A shard cannot be built: %r", error)
            pause = CONNECT_SECONDS
        del placement
        time.sleep(pause)
