"""A model on three Dask workers that each hold under half of it: `python -m benchmarks.sharded [--gigabytes 6]`.

The single process beside it needs memory of about three times the model's size, and the disk that size.
"""

import argparse
import gc
import logging
import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from knn_service import KNN
from knn_service.dask import ShardedKNN
from knn_service.model import Model
from knn_service.tables import concatenate, from_parquet

from benchmarks import load, report
from benchmarks.load import load_kernels
from benchmarks.serving import as_json

PARTITION_BYTES = 64 << 20
CAP = 0.48  # of the model's size
# The shards are the workers' whole job, so they should not be spilled to make room for other work.
HOLDING = {f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")}


def rows(count, width, spread, seed):
    """Around 50 centers, of which the label tells. The further those are spread, the more leaves a tree can skip."""
    chance = np.random.default_rng(seed)
    members = chance.integers(0, 50, count)
    centers = np.random.default_rng(0).normal(0, spread, (50, width))
    return centers[members] + chance.normal(size=(count, width)), members % 10


def partition(number, size, width, spread):
    cells, labels = rows(size, width, spread, seed=10 + number)
    return pd.DataFrame(cells).add_prefix("x").assign(y=labels)


def on_one_machine(state, folder):
    tables = [from_parquet(path.read_bytes(), state.columns) for path in sorted(folder.glob("shard-*"))]
    table = concatenate(tables)
    tables.clear()
    return KNN._holding(Model.restore(state, table), None)


def median_ms(function, *arguments, count=3):
    return 1000 * float(np.median([report.timed(function, *arguments)[0] for _ in range(count)]))


def run(n_rows, width, spread, folder, *, capped):
    size = PARTITION_BYTES // (8 * width)
    frame = dd.from_map(partition, range(-(-n_rows // size)), size=size, width=width, spread=spread)
    queries = rows(2000, width, spread, seed=1)[0]
    limit = int(CAP * n_rows * (9 * width + 20)) if capped else 0
    workers = {"n_workers": 3, "threads_per_worker": 1, "memory_limit": limit, "silence_logs": logging.ERROR}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers) as cluster,
        Client(cluster) as client,
    ):
        fitting, sharded = report.timed(ShardedKNN(k=9, label_column="y").fit, frame)
        batch = median_ms(sharded.kneighbors, queries)
        expected = sharded.kneighbors(queries)
        described = sharded.describe()
        sharded.save(folder / "models/m")
        plan = sharded.model_.plan
        del sharded
        gc.collect()
        with load.service("--models", folder / "models", "--dask", cluster.scheduler_address) as server:

            def ask():
                deadline = time.monotonic() + 120
                while not (
                    answer := server.client.post("/models/m/neighbors", content=as_json(queries[:1]))
                ).is_success:
                    assert answer.status_code == 503 and time.monotonic() < deadline, answer.text
                assert answer.json()["ids"] == expected[1][:1].tolist()

            ask()
            request = median_ms(ask, count=21)
            killed, *others = client.run(os.getpid).values()
            os.kill(killed, signal.SIGKILL)
            recovery = report.timed(ask)[0]
            after = median_ms(ask, count=5)
            assert set(others) <= set(client.run(os.getpid).values())
    one = on_one_machine(plan.state, folder / "models/m")
    shutil.rmtree(folder / "models")
    assert all(map(np.array_equal, one.kneighbors(queries), expected))
    alone = median_ms(one.kneighbors, queries)
    lone = median_ms(one.kneighbors, queries[:1], count=21)
    sizes = described["memory_bytes"] / 1e9, limit / 1e9 if limit else "none", len(plan.sizes)
    report.row(
        f"{described['n_rows']:,} x {width}" + (", clustered" if spread else ""),
        *sizes,
        fitting,
        batch,
        alone,
        batch / alone,
        request,
        lone,
        recovery,
        after,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=6)
    size = parser.parse_args().gigabytes * 1e9
    dask.config.set(HOLDING)
    load_kernels()
    batches = "2,000 rows, ms", "one process", "ratio"
    requests = "one row over HTTP, ms", "one process", "answers again after kill -9, s", "one row then, ms"
    report.header("table", "model, GB", "a worker's cap", "shards", "fit, s", *batches, *requests)
    with tempfile.TemporaryDirectory() as folder:
        run(4_000_000, 16, 2, Path(folder), capped=False)
        run(2_000_000, 64, 2, Path(folder), capped=False)
        run(int(size / (9 * 64 + 20)), 64, 0, Path(folder), capped=True)


if __name__ == "__main__":
    main()
