"""How requests are read, and the limits on them."""

import gzip
import json

import httpx
import numpy as np
import pytest

from tests.api.support import APPLE, CSV, FRUIT, FRUIT_CSV, NPY, NPZ, noise, npy, ok, problem

GZIP = {"Content-Encoding": "gzip"}
FIELDS = {
    "id": "007",
    "label_column": "kind",
    "k": 2,
    "p": "inf",
    "numeric": ["grams", "width"],
    "feature_weights": '{"width": 2}',
}


def form(data, **fields):
    request = httpx.Request("POST", "http://localhost", files={"file": ("fruit.csv", data)}, data=fields)
    return request.read(), {"Content-Type": request.headers["content-type"]}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("multipart", [False, True])
def test_fields_beside_a_file_mean_what_they_do_in_json(client, multipart, zipped):
    (body, headers), query = (form(FRUIT_CSV, **FIELDS), {}) if multipart else ((FRUIT_CSV, CSV), FIELDS)
    body, headers = (gzip.compress(body), headers | GZIP) if zipped else (body, headers)
    model = ok(client.post("/models", content=body, headers=headers, params=query), 201)
    assert [model[name] for name in FIELDS] == ["007", "kind", 2, "inf", ["grams", "width"], {"width": 2}]


def test_a_declared_charset_is_used(client):
    text = "þ,kind\n1,a\n2,b\n".encode("utf-16-be")
    response = client.post(
        "/models?label_column=kind", content=text, headers={"Content-Type": "text/csv;charset=utf-16be"}
    )
    assert ok(response, 201)["numeric"] == ["þ"]


@pytest.mark.parametrize("media", [None, "application/x-www-form-urlencoded", "Application/JSON; charset=utf-8"])
def test_a_body_without_a_type_or_with_curls_is_json(client, media):
    ok(
        client.post(
            "/models/fruit/predict", content=json.dumps(APPLE), headers={"Content-Type": media} if media else {}
        )
    )


@pytest.mark.parametrize("headers", [{"Content-Type": "image/png"}, {"Content-Encoding": "br"}])
def test_an_unread_type_or_encoding_is_a_415(client, headers):
    problem(client.post("/models/fruit/predict", content=json.dumps(APPLE), headers=headers), 415)


def test_settings_are_not_read_from_a_file(client):
    problem(client.patch("/models/fruit", content=b"k\n1\n", headers=CSV), 415)


def test_an_unknown_field_is_refused_wherever_it_is(client):
    assert "'explain'" in problem(client.post("/models/fruit/predict", json=APPLE | {"explian": True}), 422)
    assert "'rows'" in problem(client.post("/models/fruit/predict", json={"row": [[1, 2]]}), 422)
    assert "'label_column'" in problem(client.post("/models?label_colum=kind", content=FRUIT_CSV, headers=CSV), 422)
    assert "'colour'" in problem(client.post("/models/fruit/predict?colour=red", json=APPLE), 422)
    assert "'limt'" in problem(client.get("/models?limt=1"), 422)
    assert "'id'" in problem(client.delete("/models/fruit?id=3"), 422)


@pytest.mark.parametrize(
    "field",
    [
        {"k": True},
        {"k": "3"},
        {"k": 0},
        {"k": 7},
        {"explain": 1},
        {"coverage": 1},
        {"where": {"a": {"b": 1}}},
        {"rows": []},
    ],
    ids=str,
)
def test_a_field_of_the_wrong_type_or_range_is_refused(client, field):
    problem(client.post("/models/fruit/predict", json=APPLE | field), 422)


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        ({"p": "x"}, "The field 'settings.p' is wrong: input should be a valid number or 'inf'."),
        ({"kk": 1}, "There is no field 'settings.kk'; remove it."),
        (3, "The field 'settings' is wrong: input should be an object."),
    ],
)
def test_a_refusal_names_the_field_in_the_callers_terms(client, settings, sentence):
    assert problem(client.post("/models/fruit/preview", json=APPLE | {"settings": settings}), 422) == sentence


def test_a_field_may_be_given_once(client):
    assert "twice" in problem(client.post("/models/fruit/predict?k=1&k=2", json=APPLE), 422)
    assert "twice" in problem(client.post("/models/fruit/predict?k=1", json=APPLE | {"k": 2}), 422)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"[[1, 2]]",
        b'{"rows": [[1, 2]',
        b'{"rows": 3}',
        b'{"rows": [[1, 2]], "k": NaN}',
        b'{"rows": [[1, 2]], "\\ud800": 1}',
        b'{"rows": [["\\ud800", 2]]}',
        b"\xff\xfe\x00",
        b'{"rows": ' + b"[" * 100_000,
        b'{"where": ' + b'{"a":' * 1000,
        json.dumps(APPLE | {f"field{number}": 1 for number in range(5000)}).encode(),
        FRUIT_CSV,
    ],
    ids=lambda body: repr(body[:24]),
)
def test_a_body_that_is_no_request_gets_a_short_422(client, body):
    for path in ("/models", "/models/fruit/predict"):
        response = client.post(path, content=body)
        assert problem(response, 422) and len(response.content) < 2000


def test_a_damaged_form_or_gzip_is_a_422(client):
    body, headers = form(FRUIT_CSV, label_column="kind")
    problem(client.post("/models", content=body[:-30], headers=headers), 422)
    problem(client.post("/models", content=FRUIT_CSV, headers=headers), 422)
    problem(client.post("/models", content=body, headers={"Content-Type": "multipart/form-data"}), 422)
    problem(client.post("/models", content=gzip.compress(body)[:-9], headers=headers | GZIP), 422)
    assert "'file'" in problem(client.post("/models", files={"table": ("a.csv", FRUIT_CSV)}), 422)
    assert "twice" in problem(client.post("/models", files=[("file", FRUIT_CSV), ("file", FRUIT_CSV)]), 422)


def test_a_body_past_the_limit_is_refused_however_it_comes(serve):
    client, body = serve(max_body=1000), json.dumps(FRUIT).encode()
    padded = body.ljust(1001)
    ok(client.post("/models", content=body.ljust(1000)), 201)
    for path in ("/models", "/models/fruit/predict"):
        assert "--max-body" in problem(client.post(path, content=padded), 413)
        problem(client.post(path, content=iter([padded[:500], padded[500:]])), 413)
        problem(client.post(path, content=gzip.compress(padded), headers=GZIP), 413)


def test_an_answer_past_the_limit_is_refused(serve):
    client, rows = serve(max_response=20_000), np.ones((3000, 2))
    ok(client.post("/models", json=FRUIT), 201)
    ok(client.post("/models/fruit/predict", content=npy(rows[:100]), headers=NPY))
    for route, accept in (("predict?explain=true", "*/*"), ("predict", "application/x-npy"), ("neighbors", "*/*")):
        response = client.post(f"/models/fruit/{route}", content=npy(rows), headers=NPY | {"Accept": accept})
        assert "--max-response" in problem(response, 413)


def test_long_text_counts_toward_the_limit_of_an_answer(serve):
    client = serve(max_response=20_000)
    ok(client.post("/models", json=FRUIT | {"labels": ["long" * 250] * 6}), 201)
    problem(client.post("/models/fruit/predict", json={"rows": APPLE["rows"] * 30}), 413)
    problem(client.post("/models/fruit/predict?k=1", json={"rows": APPLE["rows"] * 30}), 413)


def test_a_body_counts_against_memory_until_it_is_answered(serve):
    client = serve(max_memory=2_000_000)
    problem(client.post("/models", content=b" " * 3_000_000), 507)
    problem(client.post("/models", content=noise(20_000, 8), headers=NPZ), 507)
    for _ in range(3):
        ok(client.put("/models/fruit", content=json.dumps(FRUIT).ljust(1_500_000)), 201)
        client.delete("/models/fruit")


def test_json_sent_as_plain_text_is_told_its_type(client):
    response = client.post("/models/fruit/predict", json=APPLE, headers={"Content-Type": "text/plain;charset=UTF-8"})
    assert "application/json" in problem(response, 415)


def test_a_files_name_sent_in_place_of_the_file_is_noticed(client):
    assert "file=@" in problem(client.post("/models/fruit/predict", files={"file": (None, "rows.csv")}), 422)


def test_a_file_without_a_name_keeps_its_bytes_and_a_field_may_be_a_file(client):
    text = ("무게,kind\n" + "1,사과\n" * 1_300_000).encode("cp949")
    parts = {"file": (None, text), "label_column": ("name.txt", b"kind"), "encoding": (None, "cp949")}
    assert len(text) > 2**23
    assert ok(client.post("/models", files=parts), 201)["classes"] == [{"label": "사과", "count": 1_300_000}]


@pytest.mark.parametrize(
    ("values", "said"), [(["x"] * 25_001, "25,000 fields"), (["x" * 2**23 + "x"], "8 MB"), (["x" * 2**22] * 3, "8 MB")]
)
def test_a_form_that_is_large_beside_its_file_is_refused(client, values, said):
    assert said in problem(client.post("/models", files={"file": ("a.csv", FRUIT_CSV)}, data={"ignore": values}), 413)


def test_a_fault_is_placed_in_the_part_of_the_request_that_holds_it(client):
    def place(response):
        return ok(response, 422)["errors"][0]["loc"]

    assert place(client.post("/models/fruit/predict", json={"rows": [[1, 2], [1, "x"]]})) == ["body", "rows", 1, 1]
    assert place(client.get("/models/fruit/rows?cursor=x")) == ["query", "cursor"]
    assert place(client.get("/models?limit=0")) == ["query", "limit"]
    assert place(client.put("/models/-", json=FRUIT)) == ["path", "model_id"]
