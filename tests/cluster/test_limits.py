"""Real servers under pressure: of memory, of connections, and of a database that hangs."""

import io
import json
import os
import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import psutil
import pytest
from knn_service.api.server.sockets import for_workers

from tests.api.support import APPLE, FRUIT, NPZ, noise, ok, problem
from tests.servers import COMMAND, environment, wait_until

MB = 10**6


def connected(server):
    return socket.create_connection(("127.0.0.1", server.port))


def test_a_caller_gets_no_memory_for_bytes_that_it_only_declares(start_server):
    server = start_server("--max-memory", "50MB")
    ok(server.client.post("/models", json=FRUIT), 201)
    with connected(server) as slow:
        slow.sendall(b"POST /models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 49999000\r\n\r\n{")
        ok(server.client.put("/models/m", content=noise(10_000, 20), headers=NPZ), 201)
        assert "knn_models_loaded 2.0" in server.client.get("/metrics").text


@pytest.mark.parametrize("as_json", [False, True])
def test_memory_comes_back_when_the_models_are_gone(start_server, as_json):
    server = start_server("--max-memory", "200MB")
    process, table = psutil.Process(server.process.pid), noise(10_000, 100)
    if as_json:
        table = json.dumps({"rows": np.load(io.BytesIO(table))["X"][:4000].tolist(), "labels": [0, 1] * 2000})
    idle = process.memory_info().rss
    kind = {} if as_json else NPZ
    with ThreadPoolExecutor(8) as callers:
        answers = callers.map(lambda n: server.client.put(f"/models/m{n}", content=table, headers=kind), range(24))
        assert {answer.status_code for answer in answers} - {503} == {201}
    for model in ok(server.client.get("/models"))["models"]:
        server.client.delete(f"/models/{model['id']}").raise_for_status()
    wait_until(lambda: process.memory_info().rss < idle + 70 * MB, 20)


def test_idle_connections_do_not_shut_out_the_health_check(monkeypatch, start_server):
    monkeypatch.setattr("tests.servers.COMMAND", ["sh", "-c", 'ulimit -n 200; exec "$@"', "sh", *COMMAND])
    server = start_server(key="a-key-that-idlers-lack")
    assert psutil.Process(server.process.pid).rlimit(resource.RLIMIT_NOFILE) == (200, 200)
    with ExitStack() as idlers:
        for _ in range(400):
            idlers.enter_context(connected(server))
        wait_until(lambda: health_of_a_new_connection(server) == b"HTTP/1.1 200", 10)


def health_of_a_new_connection(server):
    with connected(server) as probe, suppress(ConnectionError):
        probe.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return probe.recv(12)


@contextmanager
def frozen(postgres):
    with ExitStack() as thawing:
        postgres.process.suspend()
        thawing.callback(postgres.process.resume)
        for child in postgres.process.children():  # which it can no longer reap
            child.suspend()
            thawing.callback(child.resume)
        yield


def test_writes_to_a_frozen_database_end_and_so_does_the_server(start_server, postgres, postgres_url):
    server = start_server(env={"KNN_DATABASE": postgres_url})
    for number in range(10):
        ok(server.client.post("/models", json=FRUIT | {"id": f"m{number}"}), 201)
    with frozen(postgres), ThreadPoolExecutor(10) as callers:
        writes = [callers.submit(server.client.delete, f"/models/m{number}/rows?id=0") for number in range(10)]
        assert ok(server.client.post("/models/m0/predict", json=APPLE))["predictions"] == ["apple"]
        for write in writes:
            problem(write.result(), 503)
        assert server.stop() == 0


def test_a_port_that_a_starting_server_has_is_refused():
    """Between its own bind and its workers', the port itself is free."""
    bound = socket.create_server(("127.0.0.1", 0))
    port = bound.getsockname()[1]
    command = [*COMMAND, "--workers", "2", "--port", str(port), "--database", f"sqlite:///{os.devnull}"]
    with for_workers(bound).claim:
        second = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)
    assert second.returncode and f"another server is starting on port {port}" in second.stderr
