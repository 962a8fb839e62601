"""Metrics for each model."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.support import CSV, ok


def series(client, name):
    samples = (
        each for family in text_string_to_metric_families(client.get("/metrics").text) for each in family.samples
    )
    return {
        tuple(value for _, value in sorted(each.labels.items())): each.value for each in samples if each.name == name
    }


@pytest.mark.parametrize("count", [1, 3000])
def test_predictions_and_unusual_values_are_counted_by_every_route(client, count):
    rows = [[row, "red", None if row == 3 else "web"] for row in range(10)]
    ok(client.put("/models/m", json={"rows": rows, "labels": ['say "no"'] * 5 + ["yes"] * 5}), 201)
    for row in ([9, "red", None], [1e6, "blue", "web"], [0, None, "web"]):
        ok(client.post("/models/m/predict", json={"rows": [row] * count}))
    client.post("/models/m/predict", content="x0,x1,x2\n,red,web\n", headers=CSV | {"Accept": "text/csv"})
    ok(client.post("/models/m/preview", json={"rows": [[None, "red", "web"]]}))
    ok(client.post("/models/m/neighbors", json={"rows": [[None, "red", "web"]]}))
    assert series(client, "knn_model_rows_predicted_total") == {("m",): 3 * count + 1}
    assert series(client, "knn_model_predictions_total") == {("yes", "m"): 2 * count + 1, ('say "no"', "m"): count}
    assert series(client, "knn_model_unusual_values_total") == {
        ("x0", "filled", "m"): 1,
        ("x0", "out_of_range", "m"): count,
        ("x1", "filled", "m"): count,
        ("x1", "unseen", "m"): count,
        ("x2", "filled", "m"): count,
    }


def test_the_series_are_bounded(client, monkeypatch):
    monkeypatch.setattr("knn_service.api.context.drift.MOST_MODELS", 2)
    rows = [[row % 50 + row / 100] for row in range(50)]
    for name, labels in (("a", [f"c{row}" for row in range(50)]), ("b", [0.5] * 50), ("c", ["x"] * 50)):
        ok(client.put(f"/models/{name}", json={"rows": rows, "labels": labels, "k": 1}), 201)
        ok(client.post(f"/models/{name}/predict", json={"rows": rows}))
    by_class = series(client, "knn_model_predictions_total")
    assert (len(by_class), by_class["(other)", "a"], by_class["(other)", "(other)"]) == (22, 30, 50)
    assert series(client, "knn_model_predicted_sum") == {("b",): 25}
    client.delete("/models/a")
    assert len(series(client, "knn_model_predictions_total")) == 1
