import io
import json

import numpy as np
import polars as pl
import pytest

from tests.api.support import APPLE, CSV, FRUIT, NPY, NPZ, PENGUINS, noise, npy, ok, problem
from tests.reference import scan

PARQUET = "application/vnd.apache.parquet"
RENT = {"rows": [[size] for size in range(40)], "labels": [10.5 * size for size in range(40)]}


def predict(client, body, accept="*/*", model="fruit"):
    return client.post(f"/models/{model}/predict", json=body, headers={"Accept": accept})


def test_only_predictions_are_given_by_default(client):
    assert ok(predict(client, APPLE)) == {"model": "fruit", "version": 1, "predictions": ["apple"]}


def test_every_way_of_sending_rows_gives_the_same_answer(client):
    rows, options = [[160, 7.0], [138, 6.5]], {"probabilities": True, "explain": True, "k": 4, "weights": "distance"}
    expected, path = ok(predict(client, {"rows": rows, **options})), "/models/fruit/predict"
    text = b"note,width,grams\nx,7.0,160\ny,6.5,138\n"
    answers = [
        client.post(path, json={"rows": [{"width": width, "grams": grams} for grams, width in rows], **options}),
        client.post(path, json={"rows": [row[::-1] for row in rows], "feature_names": ["width", "grams"], **options}),
        client.post(path, json={"rows": rows}, params=options),
        client.post(path, content=json.dumps({"rows": rows, **options}) + " " * 100_000),
        client.post(path, content=text, params=options, headers=CSV),
        client.post(path, content=npy(rows), params=options, headers=NPY),
        client.post(path, files={"file": ("rows.csv", text)}, data=options),
    ]
    assert [ok(answer) for answer in answers] == [expected] * len(answers)


def test_a_large_answer_is_whole_and_in_order(client):
    file, queries = noise(300, 4), np.random.default_rng(1).normal(size=(9000, 4))
    ok(client.put("/models/noise?scaler=none&k=9", content=file, headers=NPZ), 201)
    found = ok(client.post("/models/noise/neighbors", json={"rows": queries.tolist()}))
    distances, rows = scan(np.load(io.BytesIO(file))["X"], queries, 9, 2.0)
    assert found["ids"] == rows.tolist()
    np.testing.assert_allclose(found["distances"], distances, rtol=1e-9)


def test_a_row_of_the_wrong_length_is_named(client):
    response = predict(client, {"rows": [[1, 2], [1, 2, 3]]})
    assert problem(response, 422) == "Row 1 has 3 values; model 'fruit' takes 2 (grams, width)."
    assert response.json()["errors"][0]["loc"] == ["body", "rows", 1]


def test_an_answer_that_rests_on_a_filled_or_far_value_says_so(client):
    warnings = ok(predict(client, {"rows": [[160, 7.0], [None, 7.0], [160, 7000]]}))["warnings"]
    assert [(each["row"], each["feature"]) for each in warnings] == [(1, "grams"), (2, "width")]


def test_rows_beyond_max_distance_are_absent_and_with_none_the_prediction_is_null(client):
    body = {"rows": [[150, 7.1], [140, 6.6]], "max_distance": 0.1}
    found = ok(client.post("/models/fruit/neighbors", json=body))
    assert (found["ids"], found["distances"]) == ([[0], []], [[0], []])
    assert ok(predict(client, body))["predictions"] == ["apple", None]
    assert predict(client, body, "text/csv").text.splitlines()[:2] == ["prediction", "apple"]
    problem(predict(client, body, "application/x-npy"), 422)


def test_where_keeps_to_matching_rows_with_a_file_too(penguins):
    options = {"where": '{"island": ["Torgersen"]}'}
    answer = ok(penguins.post("/models/penguins/predict", content=PENGUINS, params=options, headers=CSV))
    assert answer["predictions"] == ["Adelie"] * 344


def test_predictions_come_as_a_table_on_request(client):
    body = {"rows": [[160, 7.0], [138, 6.3]], "probabilities": True}
    expected = [("apple", 1.0, 0.0), ("lemon", 1 / 3, 2 / 3)]
    for media, read in (("text/csv", pl.read_csv), (PARQUET, pl.read_parquet)):
        table = read(predict(client, body, f"application/json;q=0.5, {media}").content)
        assert (table.columns, table.rows()) == (["prediction", "probability_apple", "probability_lemon"], expected)
    problem(predict(client, body | {"explain": True}, "text/csv"), 422)


def test_a_label_in_csv_cannot_run_as_a_formula(client):
    ok(client.put("/models/fruit", json=FRUIT | {"labels": ["=1+1"] * 6}))
    assert predict(client, APPLE, "text/csv").text == "prediction\n'=1+1\n"


@pytest.mark.parametrize("label", ["äpfel", 2**62 + 1, True, 2.5])
def test_labels_keep_their_type_in_json_and_in_npy(client, label):
    ok(client.put("/models/fruit", json=FRUIT | {"labels": [label] * 6, "task": "classification"}))
    array = np.load(io.BytesIO(predict(client, APPLE, "application/x-npy").content), allow_pickle=False)
    for (given,) in (array.tolist(), ok(predict(client, APPLE))["predictions"]):
        assert (given, type(given)) == (label, type(label))


@pytest.mark.parametrize(("ids", "absent"), [([10, 11, 12, 13, 14, 15], -1), (list("abcdef"), "")])
def test_neighbors_come_as_npz_on_request(client, ids, absent):
    ok(client.put("/models/fruit", json=FRUIT | {"row_ids": ids}))
    body = {"rows": [[170, 7.6]], "k": 2, "max_distance": 0}
    response = client.post("/models/fruit/neighbors", json=body, headers={"Accept": "application/x-npz"})
    arrays = np.load(io.BytesIO(response.content), allow_pickle=False)
    assert (arrays["ids"].tolist(), arrays["distances"].tolist()) == ([[ids[1], absent]], [[0, np.inf]])


def test_regression_gives_spread_intervals_and_novelty(client):
    ok(client.put("/models/rent", json=RENT), 201)
    body = {"rows": [[20], [60]], "probabilities": True, "coverage": 0.8, "novelty": True}
    answer = ok(predict(client, body, model="rent"))
    assert answer == ok(predict(client, body, model="rent"))
    assert answer["spread"][0] == pytest.approx(np.std([199.5, 210, 220.5]))
    assert answer["intervals"][0][0] <= 210 <= answer["intervals"][0][1] and answer["novelty"][1] == 1
    table = pl.read_parquet(predict(client, body, PARQUET, "rent").content)
    assert table.row(0) == (210, answer["spread"][0], *answer["intervals"][0], answer["novelty"][0])


def test_coverage_gives_sets_of_labels_and_does_not_go_with_a_filter(penguins):
    row = ok(penguins.get("/models/penguins/rows"))["rows"][0]["features"]
    body = {"rows": [row], "coverage": 0.9}
    assert ok(predict(penguins, body, model="penguins"))["prediction_sets"] == [["Adelie"]]
    assert pl.read_csv(predict(penguins, body, "text/csv", "penguins").content).row(0) == ("Adelie", '["Adelie"]')
    assert "max_distance" in problem(predict(penguins, body | {"max_distance": 1}, model="penguins"), 422)


def test_a_preview_answers_as_the_changed_model_would_and_stores_nothing(client):
    settings, body = {"k": 5, "p": 1, "scaler": "none"}, APPLE | {"explain": True}
    previewed = ok(client.post("/models/fruit/preview", json=body | {"settings": settings}))
    assert ok(client.get("/models/fruit"))["version"] == previewed["version"] == 1
    client.patch("/models/fruit", json=settings)
    assert previewed["explanations"] == ok(predict(client, body))["explanations"]


def test_a_preview_uses_at_most_5000_rows(client):
    ok(client.put("/models/noise", content=noise(5100, 2), headers=NPZ), 201)
    assert "5000" in problem(client.post("/models/noise/preview", json={"rows": [[0, 0]], "k": 5001}), 422)


def is_answered_on_the_loop(client, model_id, body):
    """With its lanes shut, an application can answer nothing else."""
    for lane in (lanes := client.app.context.lanes):
        lane.max_queue -= 10**6
    status = client.post(f"/models/{model_id}/predict", json=body).status_code
    for lane in lanes:
        lane.max_queue += 10**6
    return {200: True, 503: False}[status]


@pytest.mark.parametrize(
    ("p", "count", "expected"), [(2, 100, True), ("inf", 100, True), (3.5, 1, True), (3.5, 100, False)]
)
def test_a_search_that_could_take_long_leaves_the_event_loop(client, p, count, expected):
    ok(client.put(f"/models/m?p={p}", content=noise(20_000, 4), headers=NPZ), 201)
    assert is_answered_on_the_loop(client, "m", {"rows": [[1e6] * 4] * count}) == expected


def test_explanations_of_long_texts_leave_the_event_loop(client):
    rows = [{"x": x, "text": str(x) * 10**6} for x in range(3)]
    ok(client.put("/models/m", json={"rows": rows, "labels": list("abc"), "metadata": ["text"]}), 201)
    assert is_answered_on_the_loop(client, "m", {"rows": [[1]]})
    assert not is_answered_on_the_loop(client, "m", {"rows": [[1]], "explain": True})


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"rows": [[160, 7]], "rows": [[118, 6]]}', 422),
        ('{"rows": [[160, 7]], "r\\u006fws": [[118, 6]]}', 422),
        ('{"rows": [{"grams": 160, "width": 7, "note": NaN}]}', 422),
        ('{"rows": [{"grams": 160, "width": 7, "note": ' + "[" * 40 + "]" * 40 + "}]}", 422),
        ('{"rows": [{"grams": 160, "width": 7, "note": "\\"rows\\": {["}]}', 200),
        ('{"rows": [[18446744073709551617, 0.12345678901234567890123]]}', 200),
    ],
)
def test_a_request_means_the_same_on_the_loop_with_a_query_string_and_when_it_is_large(client, body, status):
    path = "/models/fruit/predict"
    ways = ((path, body), (f"{path}?k=3", body), (path, body.ljust(100_000)))
    first, *others = (ok(client.post(url, content=sent), status) for url, sent in ways)
    assert others == [first, first]
