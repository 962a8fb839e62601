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
from collections.abc import Callable
from typing import NamedTuple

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
MOST_LOSSES = 3
KEEP_DYING = "Dask workers keep dying of this model; raise their memory limit, or use smaller partitions."
NO_ROOM = "The Dask workers have no room for all of the model; add workers, or raise their memory limit."

Homes = dict[str, dict[int, Key]]
"""By worker, the place and the key of each shard that it holds."""


class Room(NamedTuple):
    """The bytes that a worker can take before Dask steps in, and whether Dask would then spill to disk."""

    free: float
    spills: bool


class Placement:
    """Keeps `count` shards on the cluster, as futures, for as long as it lives itself."""

    def __init__(self, connection: Connection, task_of: Callable[[int], Delayed], count: int, shard_bytes: int) -> None:
        self._connection = connection
        self._task_of = task_of
        self.count = count
        self._needed = BUILDING_FACTOR * shard_bytes
        self._lock = threading.Lock()
        self._futures: dict[int, Future] = {}
        self._workers: dict[int, str] = {}  # that hold each, or were asked to
        self._homes: Homes | None = None
        self._losses: Counter[int] = Counter()  # of each, since the model was last whole
        self.most_workers = 0  # that the cluster has had
        self.pause = BUILDING_SECONDS
        threading.Thread(target=_watch, args=[weakref.ref(self)], name="knn-placement", daemon=True).start()

    def homes(self) -> Homes | None:
        """None while a shard is missing, and each call then takes a step toward building it."""
        with self._lock:
            client = self._connection.client
            statuses = self._statuses(client)
            if statuses["error"]:
                next(future for future in self._futures.values() if future.status == "error").result()
            if statuses["finished"] < self.count:
                self._homes = None
                self._build_more(client)
            elif self._homes is None:
                self._homes = self._found(client)
                self._losses.clear()
                self.pause = WATCHING_SECONDS
            return self._homes

    def look_again(self) -> None:
        """Dask moves a shard when it retires a worker."""
        self._homes = None

    def retry_failures(self) -> None:
        with self._lock:
            self._losses = Counter({place: min(count, MOST_LOSSES) for place, count in self._losses.items()})
            failed = [future for future in self._futures.values() if future.status == "error"]
            if failed:
                self._connection.client.retry(failed)

    def _statuses(self, client: Client) -> Counter[str]:
        """Of the futures that the scheduler still knows."""
        self._futures = {
            place: future
            for place, future in self._futures.items()
            if future.client is client and future.status != "cancelled"
        }
        return Counter(future.status for future in self._futures.values())

    def _found(self, client: Client) -> Homes | None:
        holders = client.who_has(list(self._futures.values()))
        homes: Homes = {}
        for place, future in sorted(self._futures.items()):
            if not holders.get(future.key):
                return None
            self._workers[place] = min(holders[future.key])
            homes.setdefault(self._workers[place], {})[place] = future.key
        return homes

    def _build_more(self, client: Client) -> None:
        self.pause = WATCHING_SECONDS
        workers = set(client.nthreads())
        self.most_workers = max(self.most_workers, len(workers))
        building = {place: future for place, future in self._futures.items() if not future.done()}
        stranded = {place: future for place, future in building.items() if self._workers[place] not in workers}
        if stranded:
            self._losses.update(stranded.keys())
            client.cancel(list(stranded.values()), force=True)  # or the scheduler would keep them for other servers
            return
        if max(self._losses.values(), default=0) > MOST_LOSSES:
            raise OutOfSpace(KEEP_DYING)
        missing = [place for place in range(self.count) if place not in self._futures]
        idle = workers - {self._workers[place] for place in building}
        if missing and idle:
            for place, worker in zip(missing, self._takers(client, idle), strict=False):
                with dask.annotate(workers=[worker]):  # not the reading of its partition, which others may share
                    task = self._task_of(place)
                self._futures[place] = building[place] = client.compute(task, optimize_graph=False)
                self._workers[place] = worker
        if building:
            self.pause = BUILDING_SECONDS

    def _takers(self, client: Client, idle: set[str]) -> list[str]:
        """The idle workers that have room, emptiest first. If a worker is lost and none has, its successor will."""
        try:
            rooms = client.run(_room, workers=list(idle), callback_timeout=CONNECT_SECONDS)
        except OSError:  # one of them has just been lost
            return []
        takers = [worker for worker in idle if rooms[worker].free > self._needed]
        if not takers and len(idle) == self.most_workers:
            takers = [worker for worker in idle if rooms[worker].spills]
            if not takers:
                raise OutOfSpace(NO_ROOM)
        held = Counter(self._workers[place] for place in self._futures)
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
            placement.homes()
            pause = placement.pause
        except Exception as error:  # whoever asks for the model gets it too
            log.debug("A shard cannot be built: %r", error)
            pause = CONNECT_SECONDS
        del placement
        time.sleep(pause)
