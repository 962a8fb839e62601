"""Three replicas on one PostgreSQL, behind nginx, under mixed reads and writes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import pytest

from tests.cluster.proxy import Proxy
from tests.servers import Server, require, wait_until

FIRST_ROWS = {"rows": [[-row] for row in range(1, 101)], "labels": ["ash", "oak"] * 50}


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    require("nginx")
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        url = stack.enter_context(postgres.database())
        replicas = [stack.enter_context(Server(folder, "--database", url)) for _ in range(3)]
        yield replicas, stack.enter_context(closing(Proxy(folder, replicas)))


class Traffic:
    """Clients that each add a row with a new value, and then look for it through whichever replica answers."""

    def __init__(self, client):
        self.client, self.values, self.stopped = client, count(), threading.Event()
        self.path = client.post("/models", json=FIRST_ROWS).raise_for_status().headers["location"]
        self.acknowledged, self.failures = {}, []

    @contextmanager
    def running(self):
        with ThreadPoolExecutor() as pool:
            self.clients = [pool.submit(self._run) for _ in range(3)]
            try:
                self.go_on()
                yield
                self.go_on()
            finally:
                self.stopped.set()
        for client in self.clients:
            client.result()

    def go_on(self):
        target = len(self.acknowledged) + 10
        wait_until(lambda: len(self.acknowledged) >= target or any(client.done() for client in self.clients))

    def _run(self):
        while not self.stopped.is_set():
            value = next(self.values)
            if added := self._post("/rows", {"rows": [[value]], "labels": ["yew"]}):
                self.acknowledged[value] = added
                found = self._post("/neighbors", {"rows": [[value]], "k": 1, "min_version": added["version"]})
                assert found is None or found["ids"] == [added["row_ids"]]
            time.sleep(0.03)

    def _post(self, suffix, body):
        response = self.client.post(self.path + suffix, json=body)
        if response.is_success:
            return response.json()
        return self.failures.append(response.status_code)

    def check(self, replicas):
        """Each replica holds every acknowledged row, and one row for each version."""
        version = self.client.patch(self.path, json={}).raise_for_status().json()["version"]
        query = {"limit": 10_000, "min_version": version}
        pages = [
            replica.client.get(f"{self.path}/rows", params=query).raise_for_status().json() for replica in replicas
        ]
        assert pages[0] == pages[1] == pages[2]
        stored = {row["features"]["x0"]: row["id"] for row in pages[0]["rows"]}
        assert stored.items() >= {value: added["row_ids"][0] for value, added in self.acknowledged.items()}.items()
        assert len(stored) == pages[0]["n_rows"] == 100 + version - 2


def test_a_rolling_restart_fails_no_request(cluster):
    replicas, proxy = cluster
    traffic = Traffic(proxy.client)
    with traffic.running():
        for replica in replicas:
            proxy.route_to([other for other in replicas if other is not replica])
            assert replica.stop() == 0
            replica.start()
            proxy.route_to(replicas)
            traffic.go_on()
    assert traffic.failures == []
    traffic.check(replicas)


def test_killing_a_replica_loses_no_acknowledged_write(cluster):
    replicas, proxy = cluster
    traffic = Traffic(proxy.client)
    with traffic.running():
        replicas[0].kill()
        traffic.go_on()
        replicas[0].start()
    assert set(traffic.failures) <= {502}
    traffic.check(replicas)


def test_a_crash_of_postgresql_loses_no_acknowledged_write(cluster, postgres):
    replicas, proxy = cluster
    traffic = Traffic(proxy.client)
    with traffic.running():
        postgres.stop()
        wait_until(lambda: traffic.failures)
        postgres.start()
        wait_until(lambda: all(replica.client.get("/health").json()["status"] == "ok" for replica in replicas))
    assert set(traffic.failures) == {503}
    traffic.check(replicas)
