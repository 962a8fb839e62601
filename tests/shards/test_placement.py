"""Shards go to workers that have room. Here a shard is an array, on workers that cannot spill."""

import os
import signal
from contextlib import closing
from functools import partial

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from knn_service.errors import Invalid, OutOfSpace
from knn_service.shards import Connection
from knn_service.shards.cluster import Shards
from knn_service.shards.placement import Build, _room

from tests.servers import wait_until

SHARD_BYTES = 50_000_000
LIMIT = 1_200_000_000


@pytest.fixture(scope="module")
def capped():
    holding = {f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")}
    with dask.config.set(holding):
        workers = LocalCluster(
            n_workers=3, threads_per_worker=1, memory_limit=LIMIT, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        with workers, Client(workers) as client:
            yield client


def builds_filling(share, client):
    """That share of the workers' free memory."""
    count = int(share * sum(room.free for room in client.run(_room).values()) / SHARD_BYTES)

    return [Build(f"array-{share}-{place}", partial(np.full, SHARD_BYTES, place, np.uint8)) for place in range(count)]


def shards_of(builds):
    return Shards(Connection(), builds, SHARD_BYTES // 2)


def test_two_workers_that_cannot_hold_the_model_wait_for_the_third(capped):
    builds = builds_filling(0.78, capped)
    shards, count = shards_of(builds), len(builds)
    assert shards.ask(np.take, 0) == list(range(count))
    killed, *others = capped.run(os.getpid).values()
    os.kill(killed, signal.SIGKILL)
    assert shards.ask(np.take, 0) == list(range(count))
    assert set(others) < set(capped.run(os.getpid).values())
    with closing(Connection(capped.scheduler.address)) as other_server:
        assert Shards(other_server, builds, LIMIT).ask(np.take, 0) == list(range(count))


def test_a_model_that_no_worker_has_room_for_is_refused_and_kills_none(capped):
    wait_until(lambda: not any(capped.has_what().values()))
    workers = capped.run(os.getpid)
    with pytest.raises(OutOfSpace, match="no room"):
        shards_of(builds_filling(1.2, capped)).ask(len)
    assert capped.run(os.getpid) == workers


@pytest.mark.parametrize("deadly", ["building", "asking"])
def test_what_kills_every_worker_is_not_tried_for_ever(capped, deadly):
    capped.wait_for_workers(3)
    build = os._exit if deadly == "building" else int
    shards = Shards(Connection(), [Build(deadly, partial(build, 1))], 1)
    with pytest.raises(OutOfSpace, match="keep dying"):
        shards.ask(os._exit)


def test_the_shards_of_a_retired_worker_are_found_where_they_went():
    workers = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with workers, Client(workers) as client:
        shards = Shards(Connection(), [Build(f"text-{place}", partial(str, place)) for place in range(6)], 1)
        assert shards.ask(int) == list(range(6))
        client.retire_workers([min(client.nthreads())])
        assert shards.ask(int) == list(range(6))
    with pytest.raises(Invalid, match="client is closed"):
        shards.ask(int)
