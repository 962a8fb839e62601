"""A model that was accepted loads, exports and takes a small write under the same limit."""

import io
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from knn_service import KNN

from tests.api.support import NPZ, noise, npz, ok, problem, said

PATH = "/models/m"
MB = 10**6


def send(client, rows, method="POST"):
    path = PATH if method == "PUT" else f"{PATH}/rows"
    return client.request(method, path, content=npz(X=rows, y=(rows[:, 0] > 0).astype(int)), headers=NPZ)


def normal(n_rows, n_features, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_features)).astype(np.float32)


def check_usable(client, restarted, tmp_path):
    """The restarted server answers as the first does, exports every row, and takes small writes."""
    model = ok(client.get(PATH))
    query = {"rows": normal(5, model["n_features"], seed=99).tolist(), "k": 10}
    found = ok(client.post(f"{PATH}/neighbors", json=query))
    assert ok(restarted.post(f"{PATH}/neighbors", json=query)) == found
    (tmp_path / "m.parquet").write_bytes(restarted.get(f"{PATH}/export").raise_for_status().content)
    exported = KNN.load(tmp_path / "m.parquet")
    assert exported.describe()["n_rows"] == model["n_rows"]
    assert exported.kneighbors(query["rows"], k=10)[1].tolist() == found["ids"]
    ok(restarted.delete(f"{PATH}/rows?id=5"))
    ok(restarted.post(f"{PATH}/rows", json={"rows": [[0.3] * model["n_features"]], "labels": [0]}))


def test_one_wide_row_does_not_widen_the_others(serve, sqlite_url, tmp_path):
    client, restarted = (serve(database=sqlite_url, max_memory=150 * MB) for _ in range(2))
    size = ok(send(client, normal(40_000, 128), "PUT"), 201)["memory_bytes"]
    ok(client.post(f"{PATH}/rows", json={"rows": [[0.1] * 128], "labels": [1]}))
    check_usable(client, restarted, tmp_path)
    assert ok(restarted.get(PATH))["memory_bytes"] < 1.1 * size


def test_a_model_of_repeated_rows_that_grew_by_adds_loads(serve, sqlite_url, tmp_path):
    client, restarted = (serve(database=sqlite_url, max_memory=60 * MB) for _ in range(2))
    rows = np.tile(normal(50, 128), (200, 1))
    ok(send(client, rows, "PUT"), 201)
    for _ in range(14):
        ok(send(client, rows))
    check_usable(client, restarted, tmp_path)


@pytest.mark.parametrize(("n_rows", "n_features"), [(4000, 64), (20_000, 2)])
def test_a_model_grows_to_most_of_the_limit_and_stays_usable(serve, database_url, tmp_path, n_rows, n_features):
    client, restarted = (serve(database=database_url, max_memory=40 * MB) for _ in range(2))
    answer = send(client, normal(n_rows, n_features), "PUT")
    seed = 0
    while answer.is_success:
        seed += 1
        answer = send(client, normal(n_rows, n_features, seed))
    assert "--max-memory" in problem(answer, 507)
    model = ok(client.get(PATH))
    assert model["memory_bytes"] > 0.6 * 40 * MB and "a refit needs more memory" in said(model)
    check_usable(client, restarted, tmp_path)
    assert ok(restarted.patch(PATH, json={"k": 5, "weights": "distance"}))["k"] == 5
    assert "refit" not in said(ok(serve(database=database_url).patch(PATH, json={})))


def test_a_model_that_is_not_in_memory_can_be_refitted(serve, sqlite_url):
    client, restarted = (serve(database=sqlite_url, max_memory=100 * MB) for _ in range(2))
    ok(send(client, normal(30_000, 128), "PUT"), 201)
    for each in (client, restarted):
        ok(each.patch(PATH, json={"p": 1}))


def test_an_export_in_pieces_holds_what_a_whole_one_does(serve, sqlite_url):
    moments = [datetime(2020, 1, 1) + timedelta(hours=hour) for hour in range(20_000)]
    frame = pl.DataFrame({"at": moments}).with_columns(
        size=pl.Series(["S", "M", None, "L"] * 5000).cast(pl.Enum(["S", "M", "L"])),
        town=pl.Series(["a", None] * 10_000),
        x=pl.Series([1.5, None, 3, 4] * 5000),
        y=pl.Series([True, False] * 10_000),
    )
    frame.write_parquet(file := io.BytesIO())
    whole, in_pieces = serve(database=sqlite_url), serve(database=sqlite_url, max_memory=10 * MB)
    ok(whole.put(PATH, files={"file": ("t.parquet", file.getvalue())}, data={"label_column": "y"}), 201)
    first, second = (client.get(f"{PATH}/export") for client in (whole, in_pieces))
    assert "content-length" not in second.headers and first.headers["etag"] == second.headers["etag"]
    assert pl.read_parquet(second.content).equals(pl.read_parquet(first.content))
    ok(whole.put("/models/copy", files={"file": ("m.parquet", second.content)}), 201)


def test_long_texts_are_claimed_before_they_are_shown(serve):
    client = serve(max_memory=100 * MB)
    rows = [{"x": row, "note": f"{row}" * 10**6} for row in range(5)]
    ok(client.put(PATH, json={"rows": rows, "labels": list("ababa"), "metadata": ["note"]}), 201)
    assert len(ok(client.post(f"{PATH}/predict", json={"rows": [[1]], "explain": True}))["explanations"]) == 1
    problem(client.post(f"{PATH}/predict", json={"rows": [[1]] * 40, "explain": True}), 507)


def test_long_labels_are_claimed_too(serve):
    client = serve(max_memory=100 * MB)
    ok(client.put(PATH, json={"rows": [[1], [2]], "labels": ["a" * MB, "b" * MB]}), 201)
    problem(client.post(f"{PATH}/predict", json={"rows": [[1]] * 200}), 507)


def test_small_writes_stop_while_there_is_room_to_export_and_delete(serve, sqlite_url):
    client = serve(database=sqlite_url, max_memory=20 * MB)
    ok(send(client, normal(2000, 64), "PUT"), 201)
    for n_rows in (2000, 200, 15):
        seed = n_rows
        while send(client, normal(n_rows, 64, seed)).is_success:
            seed += 1
    assert ok(client.get(PATH))["memory_bytes"] > 0.84 * 20 * MB
    client.get(f"{PATH}/export").raise_for_status()
    ok(client.delete(f"{PATH}/rows?id=5"))


def test_a_file_with_a_column_for_each_of_many_classes_is_claimed(serve):
    client = serve(max_memory=100 * MB)
    table = npz(X=normal(20_000, 2), y=np.arange(20_000))
    ok(client.put(f"{PATH}?task=classification", content=table, headers=NPZ), 201)
    query = {"rows": [[0, 0]], "probabilities": True}
    problem(client.post(f"{PATH}/predict", json=query, headers={"Accept": "text/csv"}), 507)
    ok(client.post(f"{PATH}/predict", json=query))


def test_where_takes_a_bounded_number_of_values(client):
    refused = client.post("/models/fruit/predict", json={"rows": [[1, 1]], "where": {"a": list(range(100_001))}})
    assert "at most 100,000 values" in problem(refused, 422)


@pytest.mark.parametrize(("limit", "is_kept"), [(100 * MB, True), (5 * MB, False)])
def test_a_lookup_counts_against_the_limit_or_is_not_kept(serve, sqlite_url, limit, is_kept):
    rows = normal(100_000, 2)
    rows[:, 1] = np.arange(100_000) % 1000
    ok(serve(database=sqlite_url).put(f"{PATH}?metadata=x1", content=npz(X=rows, y=rows[:, 0]), headers=NPZ), 201)
    client = serve(database=sqlite_url, max_memory=limit)
    size = ok(client.get(PATH))["memory_bytes"]
    (ids,) = ok(client.post(f"{PATH}/neighbors", json={"rows": [[0]], "where": {"x1": 7}}))["ids"]
    assert [each % 1000 for each in ids] == [7] * 3
    assert (client.app.context.registry.status().memory_bytes > size + MB) == is_kept


def test_a_body_that_could_never_fit_is_refused(serve):
    problem(serve(max_memory=MB).put(PATH, content=noise(10_000, 20), headers=NPZ), 507)
