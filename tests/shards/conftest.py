"""A real Dask cluster of three worker processes, on loopback."""

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    workers = LocalCluster(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with workers, Client(workers) as client:
        yield client
