"""No caller, model or database holds up the others."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from knn_service import quality
from knn_service.model import Model
from knn_service.model.writing import writes
from knn_service.storage import sqlite

from tests.api.support import APPLE, FRUIT, ok, problem
from tests.servers import wait_until

LEMON = {"rows": [[128, 6.2]], "labels": ["lemon"]}


@pytest.fixture
def callers():
    with ThreadPoolExecutor(20) as pool:
        yield pool


@pytest.fixture
def hold(monkeypatch, callers):
    """Makes a function wait, from its first call until the test ends or the event that is given back is set."""
    released = threading.Event()

    def patch(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: released.wait(60) and function(*given))
        return released

    yield patch
    released.set()


def jobs_in(lane):
    return lane.running + lane.waiting


def test_writes_that_wait_for_one_model_hold_up_no_other(stored, callers, hold):
    ok(stored.post("/models", json=FRUIT | {"id": "other"}), 201)
    released = hold(writes, "choose")
    waiting = [callers.submit(stored.delete, "/models/fruit/rows?id=0")]
    wait_until(lambda: jobs_in(stored.app.context.lanes.storage) == 1)
    waiting += [callers.submit(stored.post, "/models/fruit/rows", json=LEMON) for _ in range(12)]
    wait_until(lambda: jobs_in(stored.app.context.lanes.storage) == 13)
    ok(stored.post("/models/other/rows", json=LEMON))
    assert len(ok(stored.get("/models"))["models"]) == 2
    ok(stored.post("/models/fruit/predict", json=APPLE | {"min_version": 1}))
    assert not any(each.done() for each in waiting)
    released.set()
    assert sorted(ok(each.result())["version"] for each in waiting) == list(range(2, 15))


def test_judging_one_model_leaves_threads_for_another(penguins, callers, hold):
    hold(quality, "evaluate")
    lane = penguins.app.context.lanes.long
    waiting = [callers.submit(penguins.post, "/models/penguins/evaluate", json={}) for _ in range(6)]
    wait_until(lambda: jobs_in(lane) == 6)
    ok(penguins.patch("/models/fruit", json={"p": 1}))
    ok(penguins.get("/models/fruit/diagnostics"))
    assert not any(each.done() for each in waiting)


def test_the_version_before_answers_while_another_replicas_refit_is_indexed(stored, serve, database_url, hold):
    ok(serve(database=database_url).patch("/models/fruit", json={"p": 1}))
    released = hold(Model, "restore")
    wait_until(lambda: not stored.app.context.registry.peek("fruit"))
    assert ok(stored.post("/models/fruit/predict", json=APPLE))["version"] == 1
    released.set()
    wait_until(lambda: stored.app.context.registry.peek("fruit"))
    assert ok(stored.post("/models/fruit/predict", json=APPLE))["version"] == 2


def test_a_locked_sqlite_is_waited_for_once_and_shows_in_the_health(serve, sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.2)
    client = serve(database=sqlite_url)
    ok(client.post("/models", json=FRUIT), 201)
    with closing(sqlite3.connect(tmp_path / "models.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        problem(client.post("/models/fruit/rows", json=LEMON), 503)
        monkeypatch.setattr(sqlite, "BUSY_SECONDS", 3600)
        problem(client.post("/models/fruit/rows", json=LEMON), 503)
        assert ok(client.get("/health"))["status"] == "degraded"
        assert len(ok(client.get("/models"))["models"]) == 1
    wait_until(lambda: ok(client.get("/health"))["status"] == "ok")
    ok(client.post("/models/fruit/rows", json=LEMON))
