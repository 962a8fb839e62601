"""A sharded model answers as one machine does."""

import json
import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from knn_service import KNN
from knn_service.dask import ShardedKNN
from knn_service.errors import Invalid
from knn_service.model import Model, numbered
from knn_service.tables import ReadOptions, apply_schema, source_of

from tests.api.support import ok, problem
from tests.servers import wait_until
from tests.storage import test_fixtures
from tests.tickets import tickets


def table(count, seed=0):
    """Few distinct rows, so that most neighbors tie. The last rows bring a class and a category of their own."""
    chance = np.random.default_rng(seed)
    frame = pd.DataFrame(chance.integers(0, 5, (count, 3)) / 2, columns=["a", "b", "c"])
    frame.loc[::17, "a"] = np.nan
    frame = frame.assign(zone=chance.choice(["north", "south"], count), shop=chance.integers(0, 9, count))
    frame = frame.assign(w=chance.random(count) + 0.1, y=chance.choice(["ash", "oak"], count))
    frame.loc[count - 20 :, ["zone", "y"]] = "west", "yew"
    return frame


ROWS = table(1500)
QUERIES = table(40, seed=1)
QUERIES.loc[3, "zone"] = "unseen"
ROLES = {"label_column": "y", "metadata": ["shop"], "weight_column": "w"}
ASKED = [
    {"probabilities": True},
    {"explain": True, "probabilities": True},
    {"explain": True, "where": {"zone": ["west", "nowhere"], "shop": {"lt": 4}}},
    {"max_distance": 0.0, "weights": "distance", "k": 400},
    {"explain": True, "where": {"shop": 99}},
]


def assert_same(sharded, one, queries, asked=ASKED):
    for options in asked:
        assert sharded.answer(queries, **options) == one.answer(queries, **options)
    assert sharded.answer(ids=[0, 299, 7], explain=True) == one.answer(ids=[0, 299, 7], explain=True)
    for found, expected in zip(sharded.kneighbors(queries), one.kneighbors(queries), strict=True):
        np.testing.assert_array_equal(found, expected)
    assert sharded.describe() | {"memory_bytes": 0} == one.describe() | {"memory_bytes": 0}


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (ROWS, {"k": 9, "class_weights": "balanced", "threshold": {"label": "yew", "probability": 0.1}}),
        (ROWS, {"k": 9, "p": 1, "weights": "tapered", "projection": {"method": "pca", "dimensions": 2}}),
        (ROWS, {"metric": "learned"}),
        (ROWS.assign(y=ROWS.b + ROWS.w), {"metric": "learned"}),
    ],
)
def test_answers_equal_those_of_one_machine_also_after_saving(cluster, rows, settings, tmp_path):
    sharded = ShardedKNN(**ROLES, **settings).fit(dd.from_pandas(rows, npartitions=5))
    one = KNN(**ROLES, **settings).fit(rows)
    assert_same(sharded, one, QUERIES)
    for _ in range(3):
        sharded.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 1 + 2 * 5
    assert_same(ShardedKNN.load(tmp_path), one, QUERIES)


def test_text_and_own_ids_are_sharded_too(cluster, monkeypatch):
    rows = pd.DataFrame(tickets(300)).assign(id=np.arange(300)[::-1]).drop(columns="hours")
    frame = dd.from_pandas(rows, npartitions=3)
    sharded = ShardedKNN(text=["body"]).fit(frame.drop(columns="team"), frame.team)
    one = KNN(text=["body"], label_column="label").fit(rows.rename(columns={"team": "label"}))
    assert_same(sharded, one, tickets(9, seed=1), ASKED[:2])
    monkeypatch.setattr("knn_service.shards.sampling.SAMPLE_ROWS", 30)
    repeating = dd.from_pandas(rows.replace({"id": {0: 299}}), npartitions=3)
    with pytest.raises(Invalid, match="repeats an id"):
        ShardedKNN(id_column="id").fit(repeating, label_column="team")


def test_what_the_sample_lacks_is_still_known(cluster, monkeypatch):
    monkeypatch.setattr("knn_service.shards.sampling.SAMPLE_ROWS", 30)
    frame = dd.from_pandas(ROWS, npartitions=6).map_partitions(lambda rows: rows[rows.index // 250 != 1])
    sharded = ShardedKNN(k=9, **ROLES).fit(frame)
    state = sharded.model_.state
    rows = apply_schema(source_of(ROWS.drop(range(250, 500)), ReadOptions()), state.columns, "add")
    assert state.fitted_rows < 60
    assert_same(sharded, KNN._holding(Model.restore(state, numbered(rows)), None), QUERIES)


def test_a_rare_value_or_fraction_outside_the_sample_decides_the_types(cluster, monkeypatch):
    monkeypatch.setattr("knn_service.shards.sampling.SAMPLE_ROWS", 30)
    rows = pd.DataFrame({"a": np.arange(300) / 7, "rare": np.nan, "y": [1.0, 2.0] * 150})
    rows.loc[250, "y"] = 2.5
    rows.loc[170, "rare"] = 4
    rows.loc[[3, 150, 299], "y"] = np.nan
    described = ShardedKNN().fit(dd.from_pandas(rows, npartitions=3), label_column="y").describe()
    assert (described["task"], described["numeric"]) == ("regression", ["a", "rare"])
    assert described["warnings"] == [{"msg": "In all, 3 rows have no label and were left out."}]


def test_every_partition_is_read_as_the_whole_table_is(cluster):
    rows = pd.DataFrame({"id ": range(6), "d": ["1,250", "3,500", "2,5", "4,5", "1", "2"], "y ": [*"abcd", "", ""]})
    sharded = ShardedKNN(k=1).fit(dd.from_pandas(rows, npartitions=3), label_column="y")
    assert sharded.predict([[1.25], [3.5]]).tolist() == ["a", "b"]


def test_a_shard_is_not_built_again_from_rows_that_have_changed(cluster, tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    frame = dd.from_map(pd.read_parquet, [tmp_path / "rows.parquet"])
    sharded = ShardedKNN(**ROLES).fit(frame)
    ROWS.assign(b=ROWS.b + 1).to_parquet(tmp_path / "rows.parquet")
    cluster.cancel(list(sharded.model_.shards._placement._futures.values()))
    with pytest.raises(Invalid, match="no longer as it was counted"):
        sharded.predict(QUERIES)


def test_the_server_answers_for_it_and_outlasts_a_killed_worker(cluster, start_server, tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=250)
    frame = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
    ShardedKNN(k=9, **ROLES).fit(frame).save(tmp_path / "models/wide")
    KNN(k=9, **ROLES).fit(ROWS).save(tmp_path / "models/one.parquet")
    client = start_server("--models", "models", "--dask", cluster.scheduler.address).client
    rows = QUERIES[1:17][["a", "b", "c", "zone"]].to_numpy().tolist()
    tensors = [{"name": name, "shape": [1], "datatype": "FP64", "data": [1]} for name in "abc"]
    tensors.append({"name": "zone", "shape": [1], "datatype": "BYTES", "data": ["west"]})

    def answers(name):
        predicted = ok(client.post(f"/models/{name}/predict", json={"rows": rows, "explain": True}))
        found = ok(client.post(f"/models/{name}/neighbors", json={"rows": rows}))
        inferred = ok(client.post(f"/v2/models/{name}/infer", json={"inputs": tensors}))
        return (
            predicted["explanations"],
            found["ids"],
            inferred["outputs"],
            ok(client.get(f"/models/{name}"))["classes"],
        )

    assert answers("wide") == answers("one")
    for route in ("rows", "export", "diagnostics"):
        assert "sharded" in problem(client.get(f"/models/wide/{route}"), 403)
    assert "sharded" in problem(client.post("/models/wide/predict", json={"rows": rows, "coverage": 0.9}), 422)
    ShardedKNN(k=1, **ROLES).fit(frame).save(tmp_path / "models/wide")
    holder = next(worker for worker, keys in cluster.has_what().items() if any("shard-" in str(key) for key in keys))
    os.kill(cluster.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
    assert answers("wide") == answers("one")
    wait_until(lambda: len(cluster.nthreads()) == 3 and holder not in cluster.nthreads())


def test_a_shard_that_cannot_be_read_is_a_503_until_it_can(cluster, start_server, tmp_path):
    ShardedKNN(**ROLES).fit(dd.from_pandas(ROWS, npartitions=3)).save(tmp_path / "wide")
    shard = max(tmp_path.glob("wide/shard-*"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-9])
    client = start_server("--models", tmp_path, "--dask", cluster.scheduler.address).client
    query = {"rows": [[1, 1, 1, "west"]]}
    assert str(tmp_path) not in problem(client.post("/models/wide/predict", json=query), 503)
    assert client.get("/v2/models/wide/ready").status_code == 503
    shard.write_bytes(whole)
    wait_until(lambda: client.post("/models/wide/predict", json=query).status_code == 200)


def test_a_pickled_model_is_mapped_over_partitions_and_indexed_once_on_each_worker(cluster):
    knn = KNN(**ROLES).fit(ROWS)

    def predict(frame, model):
        found = pd.DataFrame({"prediction": model.predict(frame)}, frame.index)
        model.model_.__dict__.setdefault("built_at", os.urandom(8).hex())
        return found.assign(index=model.model_.built_at)

    meta = {"prediction": object, "index": object}
    found = dd.from_pandas(ROWS, npartitions=12).map_partitions(predict, knn, meta=meta).compute()
    assert found["prediction"].tolist() == knn.predict(ROWS).tolist()
    assert found["index"].nunique() <= 3


def test_a_folder_of_format_3_still_opens(cluster):
    folder = test_fixtures.FOLDERS[2]
    found = ShardedKNN.load(folder / "shards").kneighbors(test_fixtures.QUERIES)[1]
    assert found.tolist() == json.loads((folder / "shards.json").read_text())
