"""Requests that wait for one slow model are searched for together."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from knn_service.model import Model

from tests.api.support import ok
from tests.servers import wait_until


def test_the_first_goes_at_once_and_the_waiting_ones_as_one_batch(client, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(40, 3)).tolist()
    ok(client.post("/models", json={"id": "m", "rows": rows, "labels": [0, 1] * 20, "k": 1}), 201)
    monkeypatch.setattr("knn_service.api.routes.shortcut.LOOP_MICROSECONDS", 0)
    may_search = threading.Event()
    batches = []
    search = Model.search

    def held(model, points, *others):
        batches.append(len(points))
        may_search.wait(30)
        return search(model, points, *others)

    def ask(row):
        return client.post("/models/m/neighbors", json={"rows": [row]})

    monkeypatch.setattr(Model, "search", held)
    with ThreadPoolExecutor(12) as pool:
        answers = [pool.submit(ask, rows[0])]
        wait_until(lambda: batches)
        answers += [pool.submit(ask, row) for row in [*rows[1:9], [1, None, 1], ["a", 1, 1]]]
        wait_until(lambda: 'knn_queue_depth{lane="quick"} 10.0' in client.get("/metrics").text)
        may_search.set()
        *plain, gap, bad = [each.result() for each in answers]
    assert batches == [1, 8, 1]
    assert 'knn_queue_depth{lane="quick"} 0.0' in client.get("/metrics").text
    assert [ok(each)["ids"] for each in plain] == [[[row]] for row in range(9)]
    assert (ok(gap)["warnings"][0]["row"], bad.status_code) == (0, 422)
