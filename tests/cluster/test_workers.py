import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil

from tests.cluster.writers import Writer
from tests.databases import PASSWORD
from tests.servers import wait_until

LINE = {"rows": [[row] for row in range(40)], "labels": ["ash", "oak"] * 20}


def pids(server, message):
    return {line["pid"] for line in server.log_lines if line["message"].startswith(message)}


def test_two_workers_on_sqlite_act_as_one(start_server):
    server = start_server("--workers", "2")
    wait_until(lambda: len(pids(server, "Ready to serve")) == 2)
    with httpx.Client(base_url=server.url, headers={"Connection": "close"}, timeout=60, trust_env=False) as client:
        client.put("/models/m", json=LINE).raise_for_status()

        def add_and_find(step):
            row = [100 + step]
            added = client.post("/models/m/rows", json={"rows": [row], "labels": ["yew"]}).raise_for_status().json()
            query = {"rows": [row], "k": 1, "min_version": added["version"]}
            assert client.post("/models/m/neighbors", json=query).json()["ids"] == [added["row_ids"]]
            return added["version"]

        with ThreadPoolExecutor(6) as pool:
            assert sorted(pool.map(add_and_find, range(120))) == list(range(2, 122))
            wait_until(lambda: set(pool.map(lambda _: client.get("/models/m").json()["n_rows"], range(24))) == {160})
            client.delete("/models/m").raise_for_status()
            wait_until(lambda: set(pool.map(lambda _: client.get("/models/m").status_code, range(24))) == {404})
    assert len(pids(server, "request")) == 2


def test_predictions_go_on_while_the_database_is_away_and_writes_resume(start_server, postgres, postgres_url):
    server = start_server("--database", postgres_url)
    writer = Writer(server.client, "m", 60, 4)
    writer.write(["fit"])
    postgres.stop()
    refused = server.client.patch("/models/m", json={"k": 1})
    assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
    wait_until(lambda: server.client.get("/health").json().get("database") == "away")
    assert server.client.get("/health/ready").status_code == 200
    assert writer.predict() == writer.answer
    postgres.start()
    wait_until(lambda: server.client.get("/health").json() == {"status": "ok", "models": 1})
    writer.write(["add_row"])
    writer.check()
    assert PASSWORD not in server.log


def test_a_model_made_under_a_deleted_id_is_found_at_once_by_every_worker(start_server):
    server = start_server("--workers", "2")
    wait_until(lambda: len(pids(server, "Ready to serve")) == 2)
    with httpx.Client(base_url=server.url, headers={"Connection": "close"}, timeout=60, trust_env=False) as client:
        for label in "abcd":
            client.post("/models", json={"id": "m", "rows": [[0]], "labels": [label]}).raise_for_status()
            with ThreadPoolExecutor(6) as pool:
                answers = pool.map(lambda _: client.post("/models/m/predict", json={"rows": [[0]]}).json(), range(24))
                assert {answer["predictions"][0] for answer in answers} == {label}
            client.delete("/models/m").raise_for_status()


def test_a_burst_of_connections_is_shared_among_the_workers(start_server):
    server = start_server("--workers", "2")
    wait_until(lambda: len(pids(server, "Ready to serve")) == 2)
    workers = [psutil.Process(pid) for pid in pids(server, "Ready to serve")]

    def held(worker, status):
        return [each for each in worker.net_connections("tcp") if each.status == status]

    wait_until(lambda: all(held(worker, psutil.CONN_LISTEN) for worker in workers))
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        wait_until(lambda: sum(len(held(worker, psutil.CONN_ESTABLISHED)) for worker in workers) >= 100)
        assert [len(held(worker, psutil.CONN_ESTABLISHED)) >= 20 for worker in workers] == [True, True]
