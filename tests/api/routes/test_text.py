"""Text columns, by n-grams and by a pretrained encoder."""

import io
import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from knn_service import KNN
from knn_service.errors import Invalid
from knn_service.text import Pretrained

from tests.api.support import CSV, STREAM, events, ok, problem, said, types
from tests.tickets import MINI_LM, tickets, without

ROWS = without(tickets(300), "hours")
NEW = without(tickets(60, seed=1), "hours")
BODIES = without(ROWS, "size", "region")
ENCODERS = pytest.mark.parametrize("encoder", [None, MINI_LM])
METRICS = pytest.mark.parametrize("metric", ["minkowski", "learned"])
_kept = cache(Pretrained.load)  # so that it is loaded once


@pytest.fixture
def encoder():
    return None


@pytest.fixture
def server(serve, encoder, sqlite_url):
    if encoder:
        _kept(encoder)
    return serve(text_encoder=encoder, database=sqlite_url)


def fit(client, rows=ROWS, **fields):
    return ok(client.put("/models/m", json={"rows": rows, "label_column": "team", "text": ["body"], **fields}), 201)


def predict(client, rows, **fields):
    return ok(client.post("/models/m/predict", json={"rows": rows, **fields}))


def test_a_table_of_prose_needs_no_saying_and_otherwise_a_warning_names_text(client):
    def upload(rows):
        return ok(client.post("/models?label_column=team", content=pl.DataFrame(rows).write_csv(), headers=CSV), 201)

    for rows in (BODIES, BODIES[:5]):
        described = upload(rows)
        assert (types(described), described["text"], described["weights"]) == ({"body": "text"}, ["body"], "tapered")
    described = upload(ROWS)
    assert described["metadata"] == ["body"] and "list it under text" in said(described)


@ENCODERS
@METRICS
def test_text_decides_beside_other_features_and_alike_alone_in_a_batch_and_in_a_file(server, metric):
    fit(server, metric=metric)
    together = predict(server, NEW * 3, explain=True)
    assert np.mean([label == row["team"] for label, row in zip(together["predictions"], NEW, strict=False)]) > 0.9
    for place in (0, 59):
        assert predict(server, [NEW[place]], explain=True)["explanations"] == [together["explanations"][place]]
    file = pl.DataFrame(NEW).write_csv()
    from_file = ok(server.post("/models/m/predict?explain=true", content=file, headers=CSV))
    assert from_file["explanations"] == together["explanations"][:60]


@ENCODERS
@METRICS
def test_a_model_with_live_rows_is_the_same_after_a_restart_and_an_export(server, serve, sqlite_url, encoder, metric):
    fit(server, metric=metric)
    # It keeps row 4's size in the model, whose loss would have the guide learned again in the background.
    size = ok(server.get("/models/m/rows?id=4"))["rows"][0]["features"]["size"]
    odd = {"body": "the zebra ate my homework", "size": size, "region": "east"}
    ok(server.post("/models/m/rows", json={"rows": [odd], "labels": ["zoo"]}))
    ok(server.patch("/models/m/rows", json={"ids": [3], "values": {"body": NEW[0]["body"]}}))
    ok(server.patch("/models/m/rows", json={"ids": [4], "values": {"size": 0.25}}))
    answer = predict(server, [odd, *NEW[:3]], explain=True)
    assert answer["predictions"][0] == "zoo"
    restarted = serve(text_encoder=encoder, database=sqlite_url)
    assert predict(restarted, [odd, *NEW[:3]], explain=True)["explanations"] == answer["explanations"]
    export = server.get("/models/m/export").content
    assert pl.read_parquet(io.BytesIO(export)).width <= 7
    ok(server.put("/models/m", files={"file": export}))
    assert predict(server, [odd, *NEW[:3]], explain=True)["explanations"] == answer["explanations"]


def test_an_explanation_shows_the_text_one_contribution_and_the_shared_words(server):
    fit(server)
    (explanation,) = predict(server, [["Where is my REFUND?", 0.5, "east"]], explain=True)["explanations"]
    nearest = explanation["neighbors"][0]
    assert nearest["features"] == without([ROWS[nearest["id"]]], "team")[0]
    assert nearest["contributions"].keys() == {"body", "size", "region"}
    assert sum(nearest["contributions"].values()) == pytest.approx(1)
    assert nearest["shared_words"]["body"][0] == "refund"


@pytest.mark.parametrize(
    ("texts", "query", "word"),
    [
        (["我的包裹还没有送到", "我忘记了登录密码了"], "如何重置密码", "密码"),
        (["Где моя посылка сейчас", "Я забыл свой пароль"], "ПАРОЛЬ не работает", "пароль"),
        (["मेरा पार्सल कहाँ है", "मैं पासवर्ड भूल गया"], "पासवर्ड बदलें", "पासवर्ड"),
    ],
)
def test_any_script_is_measured(client, texts, query, word):
    ok(client.put("/models/m", json={"rows": [[text] for text in texts], "labels": ["parcel", "login"], "k": 1}), 201)
    answer = predict(client, [[query]], explain=True)
    assert answer["predictions"] == ["login"]
    assert answer["explanations"][0]["neighbors"][0]["shared_words"] == {"x0": [word]}


def test_a_missing_text_is_near_no_other_and_a_long_one_counts_by_its_start(server):
    fit(server, [*ROWS, *[{"body": None, "size": 0.5, "region": "east", "team": "none"}] * 20])
    start = "refund invoice " * 700
    answer = predict(server, [[None, 0.5, "east"], [start + "parcel " * 9000, 0.5, "east"], ["refund", 0.5, "east"]])
    assert answer["predictions"] == ["none", "billing", "billing"]
    assert "The text is missing" in said(answer) and "first 10,000 characters" in said(answer)


def test_a_weight_of_zero_hides_the_text_and_other_orders_are_refused(server):
    for metric in ("minkowski", "learned"):
        server.delete("/models/m")
        fit(server, feature_weights={"body": 0}, metric=metric)
        assert ok(server.post("/models/m/evaluate", json={"rows": NEW}))["accuracy"] < 0.6
    assert "p = 2" in problem(server.patch("/models/m", json={"metric": "minkowski", "p": 1}), 422)


def test_the_learned_metric_uses_texts_and_numbers_together(server):
    rows, new = (without(tickets(count, seed), "team") for count, seed in ((600, 0), (100, 1)))
    rows, new = (
        [row | {"subject": f"ticket number {place % 7}"} for place, row in enumerate(each)] for each in (rows, new)
    )
    fit(server, rows, label_column="hours", text=["subject", "body"], metric="learned")
    assert ok(server.post("/models/m/evaluate", json={"rows": new}))["r2"] > 0.95
    nearest = predict(server, new[:1], explain=True)["explanations"][0]["neighbors"][0]
    assert sum(nearest["adjustments"].values()) == pytest.approx(nearest["adjustment"])


@ENCODERS
def test_a_model_with_text_is_judged_filtered_and_served_on_v2(server):
    fit(server, [BODIES[0] | {"team": "wrong"}, *BODIES[1:]])
    assert ok(server.get("/models/m/suspects?limit=1"))["rows"][0]["id"] == 0
    assert ok(server.post("/models/m/evaluate", json={}))["accuracy"] > 0.9
    assert ok(server.get("/models/m/diagnostics"))["importance"]["body"] > 0.4
    assert ok(server.post("/models/m/tune", json={"time_budget_s": 3, "apply": True}))["score"] > 0.9
    assert predict(server, [["my invoice"]], where={"body": BODIES[0]["body"]})["predictions"] == ["wrong"]
    assert "billing" in predict(server, [["my invoice payment"]], coverage=0.9)["prediction_sets"][0]
    assert ok(server.get("/v2/models/m"))["inputs"] == [{"name": "body", "datatype": "BYTES", "shape": [-1, 1]}]
    inputs = [{"name": "body", "datatype": "BYTES", "shape": [1, 1], "data": ["lost parcel delivery"]}]
    assert ok(server.post("/v2/models/m/infer", json={"inputs": inputs}))["outputs"][0]["data"] == ["shipping"]


@METRICS
def test_copies_of_a_text_do_not_score_each_other_whatever_their_case_and_punctuation(server, metric):
    chance = np.random.default_rng(0)
    rows = [row | {"team": str(chance.integers(2))} for row in BODIES]
    fit(server, rows + [row | {"body": row["body"].upper() + "!"} for row in rows[:200]], metric=metric)
    assert ok(server.post("/models/m/evaluate", json={}))["accuracy"] < 0.62


@ENCODERS
def test_a_fit_reports_its_progress(server):
    body = {"rows": BODIES, "label_column": "team", "metric": "learned"}
    *progress, (last, _) = events(server.post("/models", json=body, headers=STREAM))
    fractions = [event["fraction"] for _, event in progress]
    assert last == "result" and len(set(fractions)) > 3 and fractions == sorted(fractions)


def test_a_model_is_refused_without_its_encoder_and_no_request_can_name_one(start_server):
    first = start_server("--text-encoder", MINI_LM)
    assert fit(first.client, BODIES[:30])["text_encoder"] == MINI_LM
    assert predict(first.client, [["I cannot sign in"]])["predictions"] == ["login"]
    export = first.client.get("/models/m/export").content
    first.stop()
    client = start_server().client
    assert MINI_LM in problem(client.post("/models/m/predict", json={"rows": [["I cannot sign in"]]}), 422)
    assert "--text-encoder" in problem(client.post("/models", files={"file": export}), 422)
    assert ok(client.post("/models/m/neighbors", json={"ids": [0]}))["ids"][0]
    problem(client.post("/models", json={"rows": BODIES, "label_column": "team", "text_encoder": MINI_LM}), 422)


@ENCODERS
def test_python_fits_saves_and_pickles_text(encoder, tmp_path):
    knn = KNN(label_column="team", text=["body"], text_encoder=encoder).fit(ROWS[:60])
    knn.save(tmp_path / "m.parquet")
    for other in (KNN.load(tmp_path / "m.parquet", text_encoder=encoder), pickle.loads(pickle.dumps(knn))):
        assert other.explain(NEW[:2]) == knn.explain(NEW[:2])


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(Invalid, match="name an ONNX copy"):
        Pretrained.load(str(tmp_path))


def test_prose_with_many_repeats_is_still_prose(client):
    rows = BODIES + [{"body": "please call me back", "team": "login"}] * 400
    assert ok(client.put("/models/m", json={"rows": rows, "label_column": "team"}), 201)["text"] == ["body"]


def test_a_text_without_a_word_gets_a_warning(server):
    fit(server)
    assert "has no word" in said(predict(server, [["???", 0.5, "east"]]))


@pytest.mark.parametrize("encoder", [MINI_LM])
def test_an_export_whose_text_was_changed_is_refused(server):
    fit(server, BODIES[:9])
    export = io.BytesIO(server.get("/models/m/export").content)
    notes = pl.read_parquet_metadata(export)
    pl.read_parquet(export).with_columns(body=pl.lit("redacted")).write_parquet(changed := io.BytesIO(), metadata=notes)
    assert "its vector was made from" in problem(server.post("/models", files={"file": changed.getvalue()}), 422)


@pytest.mark.parametrize("holder", [list, np.array, pl.Series])
def test_python_takes_a_bare_column_of_texts(holder):
    knn = KNN().fit(holder([row["body"] for row in ROWS]), [row["team"] for row in ROWS])
    assert knn.predict(holder(["a lost parcel delivery"])).tolist() == ["shipping"]
