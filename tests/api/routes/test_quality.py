import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from tests.api.support import CSV, FRUIT, FRUIT_CSV, STREAM, events, ok, problem


def test_evaluate_scores_the_training_rows_or_those_that_are_sent(client):
    path = "/models/fruit/evaluate"
    alone = ok(client.post(path, json={}))
    assert (alone["method"], alone["n_rows"], alone["accuracy"]) == ("leave-one-out", 6, 1) and "rmse" not in alone
    sent = ok(client.post(path, json={"rows": [[160, 7], [160, 7]], "labels": ["apple", "lemon"]}))
    assert sent["confusion"] == {"labels": ["apple", "lemon"], "matrix": [[1, 0], [1, 0]]}
    assert ok(client.post(f"{path}?label_column=kind", content=FRUIT_CSV, headers=CSV))["n_rows"] == 5
    problem(client.post(path, json={"labels": ["apple"]}), 422)


def test_tuning_stores_its_best_settings_only_when_asked(client):
    client.patch("/models/fruit", json={"k": 5})
    tried = ok(client.post("/models/fruit/tune", json={"time_budget_s": 1}))
    assert not tried["applied"] and ok(client.get("/models/fruit"))["version"] == tried["version"] == 2
    applied = ok(client.post("/models/fruit/tune", json={"time_budget_s": 1, "apply": True}))
    model = ok(client.get("/models/fruit"))
    assert model["version"] == applied["version"] == 3
    assert {name: model[name] for name in ("k", "p", "weights")}.items() <= applied["best"].items()
    ok(client.patch("/models/fruit", json=applied["best"]))


def test_tuning_streams_progress_and_then_the_result(penguins):
    *progress, (last, result) = events(
        penguins.post("/models/penguins/tune", json={"time_budget_s": 1}, headers=STREAM)
    )
    assert {name for name, _ in progress} == {"progress"} and last == "result" and result["score"] > 0.9


def test_a_failure_after_the_stream_began_is_an_error_event(client):
    ok(client.put("/models/one", json={"rows": [[1]], "labels": ["a"]}), 201)
    name, error = events(client.post("/models/one/tune", headers=STREAM))[-1]
    assert (name, error["status"]) == ("error", 422)


def test_diagnostics_measure_the_model(client):
    assert ok(client.get("/models/fruit/diagnostics"))["edge_length"] == pytest.approx((3 / 6) ** (1 / 2))


def test_components_map_rows_as_scikit_learn_does(client):
    found, rows = ok(client.get("/models/fruit/components")), np.array(FRUIT["rows"])
    center, factor, origin, directions = (
        np.array([feature[name] for feature in found["features"]])
        for name in ("center", "factor", "origin", "directions")
    )
    expected = (pca := PCA(2)).fit_transform(StandardScaler().fit_transform(rows))
    np.testing.assert_allclose(abs(((rows - center) * factor - origin) @ directions), abs(expected), atol=1e-9)
    assert found["explained_variance"] == pytest.approx(pca.explained_variance_ratio_)


def test_components_need_two_numeric_features(client):
    ok(client.put("/models/thin", json={"rows": [[1, "a"], [2, "b"]], "labels": ["a", "b"]}), 201)
    problem(client.get("/models/thin/components"), 422)


def test_tuning_that_is_to_be_applied_starts_from_another_replicas_latest_write(serve, database_url):
    writer, tuner = serve(database=database_url), serve(database=database_url)
    ok(writer.post("/models", json=FRUIT), 201)
    ok(tuner.get("/models/fruit"))
    version = ok(writer.patch("/models/fruit", json={"k": 1}))["version"]
    assert ok(tuner.post("/models/fruit/tune", json={"time_budget_s": 0.1, "apply": True}))["version"] > version


def test_one_row_has_components_that_explain_nothing(client):
    ok(client.put("/models/one", json={"rows": [[1, 2]], "labels": ["a"]}), 201)
    assert ok(client.get("/models/one/components"))["explained_variance"] == [0, 0]


def test_evaluate_gives_a_line_for_each_row(client):
    lines = client.post("/models/fruit/evaluate", json={}, headers={"Accept": "text/csv"}).text.splitlines()
    assert lines[0] == "id,label,prediction,correct,probability_of_label"
    assert [line.split(",")[:4] for line in lines[1:]] == [
        [str(row), label, label, "true"] for row, label in enumerate(FRUIT["labels"])
    ]


def test_a_mislabeled_row_is_the_first_suspect(penguins):
    row = ["Biscoe", 47.5, 14.5, 217, 5100, "male", 2008]
    (planted,) = ok(penguins.post("/models/penguins/rows", json={"rows": [row], "labels": ["Adelie"]}))["row_ids"]
    (first,) = ok(penguins.get("/models/penguins/suspects?limit=1"))["rows"]
    assert (first["id"], first["label"], first["prediction"]) == (planted, "Adelie", "Gentoo")
    assert {neighbor["label"] for neighbor in first["neighbors"]} == {"Gentoo"}


def test_a_threshold_decides_the_prediction_and_names_a_class(client):
    between = {"rows": [[150, 7.1]], "k": 5}
    assert ok(client.post("/models/fruit/predict", json=between))["predictions"] == ["apple"]
    ok(client.patch("/models/fruit", json={"threshold": {"label": "lemon", "probability": 0.4}}))
    assert ok(client.post("/models/fruit/predict", json=between))["predictions"] == ["lemon"]
    refused = client.patch("/models/fruit", json={"threshold": {"label": "pear", "probability": 0.4}})
    assert "no class 'pear'" in problem(refused, 422)
