"""kill -9 at random moments. CRASH_ROUNDS sets how many, and CRASH_SEED which."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
from knn_service.storage import Compactor, Store

from tests.cluster.writers import Writer
from tests.registry.support import scalar

ROUNDS = int(os.environ.get("CRASH_ROUNDS", 6))
SEED = int(os.environ.get("CRASH_SEED", 0))
MOSTLY_SMALL_WRITES = ["add_row"] * 30 + ["replace_rows", "delete_rows", "change_k"]
EVERY_WRITE = ["fit", "add_row", "replace_rows", "delete_rows", "delete_rows", "change_k", "delete"]


def write_until_killed(writer, choices):
    with suppress(httpx.TransportError):
        while True:
            writer.write(choices)


def test_no_acknowledged_write_is_lost_and_none_is_half_made(start_server, database_url):
    server, moments = start_server("--database", database_url), random.Random(SEED)
    writers = {
        Writer(server.client, "trickle", 400, 4, SEED): MOSTLY_SMALL_WRITES,
        Writer(server.client, "small", 60, 4, SEED): EVERY_WRITE,
        Writer(server.client, "large", 12_000, 128, SEED): EVERY_WRITE,
    }
    for _ in range(ROUNDS):
        with ThreadPoolExecutor() as pool:
            running = [pool.submit(write_until_killed, *each) for each in writers.items()]
            time.sleep(moments.uniform(0.1, 2))
            server.kill()
        server.start()
        for writing, writer in zip(running, writers, strict=True):
            writing.result()
            writer.check()
    assert sum(writer.acknowledged.version for writer in writers) > ROUNDS
    server.kill()
    with closing(Store(database_url)) as store:
        with store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE knn_segments SET expires = 1")  # as if every lease had run out
        Compactor(store).give_space_back()
    owned = "SELECT key FROM knn_segments JOIN knn_models ON model_id = id WHERE live"
    assert scalar(database_url, f"SELECT count(*) FROM knn_row_chunks WHERE segment NOT IN ({owned})") == 0
