"""What only a real process shows: signals, callers that leave, full queues, workers and the log."""

import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from filelock import FileLock
from knn_service import jit
from knn_service.web import STATIC

from tests.api.support import APPLE, FRUIT, NPZ, noise, ok, problem
from tests.servers import Server, require, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With `fruit`, and `noise`, which takes long to tune."""
    with Server(tmp_path_factory.mktemp("server"), "--max-queue", "1", key="secret-key") as running:
        ok(running.client.post("/models", json=FRUIT), 201)
        ok(running.client.post("/models?id=noise", content=noise(20_000, 64), headers=NPZ), 201)
        yield running


def metric(server, series):
    found = re.search(rf"^{re.escape(series)} (\S+)$", server.client.get("/metrics").text, re.MULTILINE)
    return float(found[1]) if found else 0


def long_jobs(server):
    return metric(server, 'knn_jobs_running{lane="long"}')


@contextmanager
def sending(server, path, body, length=None):
    """A caller that has sent this much of a request, and leaves at the end of the block."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret-key\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode())
        yield connection


def test_curl_fits_a_file_and_predicts(server):
    def curl(*arguments):
        command = [require("curl"), "-sS", "--fail-with-body", "-H", "Authorization: Bearer secret-key", *arguments]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    file, models = STATIC / "penguins.csv", f"{server.url}/models"
    first = curl("-F", f"file=@{file}", "-F", "id=one", "-F", "label_column=species", models)
    second = curl("--data-binary", f"@{file}", "-H", "Content-Type: text/csv", f"{models}?id=two&label_column=species")
    assert first["features"] == second["features"] and first["n_rows"] == 344
    row = '["Biscoe", 47.5, 15.0, 218, 4950, "female", 2009]'
    assert curl("-d", f'{{"rows": [{row}]}}', f"{models}/two/predict")["predictions"] == ["Gentoo"]


def test_a_body_that_declares_too_much_is_refused_before_it_is_sent(server):
    with sending(server, "/models", "", length=2**40) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_upload_that_is_cut_off_stores_nothing(server):
    with sending(server, "/models", json.dumps(FRUIT | {"id": "cut"}), length=100_000):
        pass
    wait_until(lambda: metric(server, 'knn_requests_total{method="POST",route="/models",status="499"}'))
    problem(server.client.get("/models/cut"), 404)


def test_long_jobs_fill_only_their_own_lane_and_stop_when_their_callers_leave(server):
    def jobs():
        return long_jobs(server) + metric(server, 'knn_queue_depth{lane="long"}')

    with ExitStack() as callers:
        while (before := jobs()) == long_jobs(server):
            callers.enter_context(sending(server, "/models/noise/tune", '{"time_budget_s": 3600, "apply": true}'))
            wait_until(lambda: jobs() > before)
        refused = server.client.post("/models/noise/tune")
        assert problem(refused, 503) and refused.headers["retry-after"]
        ok(server.client.post("/models/fruit/evaluate"))
        ok(server.client.post("/models/fruit/predict", json={"rows": [[None, 7]]}))
        ok(server.client.post("/models/fruit/rows", json=APPLE | {"labels": ["apple"]}))
    wait_until(lambda: jobs() == 0)
    assert metric(server, 'knn_requests_total{method="POST",route="/models/{model_id}/tune",status="200"}') == 0
    assert ok(server.client.get("/models/noise"))["created_at"] == ok(server.client.get("/models/noise"))["updated_at"]


def test_a_stream_of_progress_stops_when_its_caller_leaves(server):
    """Tuning that ran on to its end would be applied, and raise the version."""
    version = ok(server.client.get("/models/noise"))["version"]
    body, headers = {"time_budget_s": 3600, "apply": True}, {"Accept": "text/event-stream"}
    with server.client.stream("POST", "/models/noise/tune", json=body, headers=headers) as response:
        assert next(response.iter_lines()) == "event: progress"
    wait_until(lambda: long_jobs(server) == 0, 600)
    assert ok(server.client.get("/models/noise"))["version"] == version


def test_tuned_settings_are_not_applied_to_a_model_that_changed_meanwhile(server):
    ok(server.client.post("/models?id=moving", content=noise(20_000, 64), headers=NPZ), 201)
    with ThreadPoolExecutor() as pool:
        tuning = pool.submit(server.client.post, "/models/moving/tune", json={"time_budget_s": 7, "apply": True})
        wait_until(lambda: long_jobs(server) == 1)
        ok(server.client.delete("/models/moving/rows?id=0"))
        problem(tuning.result(), 409)


def test_the_log_is_json_with_request_ids_and_without_data_keys_or_routine_predictions(server):
    server.client.post("/models/fruit/predict", json=APPLE, headers={"X-Request-ID": "routine"})
    server.client.post("/models/fruit/predict?k=private", json={"rows": [["private"]]}, headers={"X-Request-ID": "bad"})
    wait_until(lambda: '"bad"' in server.log)
    lines = {line.get("request_id"): line for line in server.log_lines}
    assert (lines["bad"]["status"], lines["bad"]["path"]) == (422, "/models/fruit/predict")
    assert "routine" not in lines or lines["routine"]["milliseconds"] > 100
    assert "private" not in server.log and "secret-key" not in server.log


def test_sigterm_finishes_the_request_in_flight(start_server):
    server, body = start_server(), json.dumps(FRUIT)
    with sending(server, "/models", body[:10], length=len(body)) as connection:
        ok(server.client.get("/health"))
        server.process.terminate()
        wait_until(lambda: "Waiting for connections" in server.log)
        connection.sendall(body[10:].encode())
        assert connection.recv(12) == b"HTTP/1.1 201"
    assert server.process.wait(60) == 0


def test_a_start_with_cached_kernels_is_ready_when_it_listens(server, start_server):
    second = start_server("--database", "none")
    messages = [line["message"] for line in second.log_lines]
    assert "Compiling" not in second.log
    assert messages.index("Ready to serve models.") < messages.index("Application startup complete.")


def test_a_start_that_compiles_says_so_and_a_request_waits_for_it(server, tmp_path):
    """The test plays the worker that compiles: it holds the lock, and then fills the cache."""
    full = jit._cache_folder()
    empty = tmp_path / "cache" / full.name
    empty.mkdir(parents=True)
    compiling = Server(tmp_path, "--database", "none", env={"NUMBA_CACHE_DIR": str(empty.parent)})
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        with FileLock(empty / jit.LOCK):
            stack.push(compiling.start(wait_for="/health"))
            fit = pool.submit(compiling.client.post, "/models", json=FRUIT)
            for path in ("/health/ready", "/v2/health/ready"):
                assert compiling.client.get(path).status_code == 503
            assert "Compiling" in compiling.log and not wait([fit], 1).done
            assert not list(empty.rglob("*.nbc"))
            shutil.copytree(full, empty, dirs_exist_ok=True, ignore=shutil.ignore_patterns(jit.LOCK))
        ok(fit.result(), 201)


def test_workers_share_models_and_metrics(start_server):
    server = start_server("--workers", "2")
    wait_until(lambda: server.log.count("Application startup complete") == 2)
    ok(server.client.post("/models", json=FRUIT), 201)

    def predict(_):
        return ok(apart.post("/models/fruit/predict", json=APPLE))["predictions"]

    sent = 0
    options = {"base_url": server.url, "headers": {"Connection": "close"}, "timeout": 60, "trust_env": False}
    with httpx.Client(**options) as apart, ThreadPoolExecutor(8) as pool:
        while metric(server, "knn_models_loaded") < 2:
            assert list(pool.map(predict, range(20))) == [["apple"]] * 20 and sent < 20_000
            sent += 20
    assert (metric(server, "knn_rows_predicted_total"), metric(server, "knn_models")) == (sent, 1)
    assert server.stop() == 0
