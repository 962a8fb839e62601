import gzip

import pytest

from tests.api.support import APPLE, CSV, FRUIT, FRUIT_CSV, ok, problem
from tests.servers import wait_until

PARQUET = {"Content-Type": "application/vnd.apache.parquet"}


def test_a_created_model_is_at_its_location_with_its_version_as_the_etag(stored):
    created = stored.post("/models", json=FRUIT | {"id": None})
    described = stored.get(created.headers["location"])
    assert ok(described) == ok(created, 201)
    assert described.headers["etag"] == created.headers["etag"] == f'"{created.json()["version"]}"'
    assert described.json()["classes"] == [{"label": "apple", "count": 3}, {"label": "lemon", "count": 3}]
    assert ok(stored.get("/health")) == {"status": "ok", "models": 2}


def test_post_refuses_a_taken_id_and_put_replaces_it(stored):
    problem(stored.post("/models", json=FRUIT), 409)
    assert ok(stored.put("/models/fruit", json=FRUIT | {"k": 1}))["k"] == 1
    assert ok(stored.put("/models/other", json=FRUIT | {"id": None}), 201)["id"] == "other"
    problem(stored.put("/models/third", json=FRUIT), 422)


def test_models_are_listed_a_page_at_a_time(stored):
    for name in ("a", "b"):
        stored.post("/models", json=FRUIT | {"id": name})
    first = ok(stored.get("/models?limit=2"))
    rest = ok(stored.get("/models", params={"cursor": first["next_cursor"]}))
    assert [model["id"] for model in first["models"] + rest["models"]] == ["a", "b", "fruit"]
    assert rest["next_cursor"] is None


def test_patch_changes_what_it_names_and_null_restores_a_default(stored):
    ok(stored.patch("/models/fruit", json={"k": 5, "p": "inf"}))
    changed = ok(stored.patch("/models/fruit", json={"k": None}))
    assert (changed["k"], changed["p"]) == (3, "inf")


def test_a_refused_write_leaves_the_model_as_it_was(stored):
    before = ok(stored.get("/models/fruit"))
    problem(stored.patch("/models/fruit", json={"k": 7}), 422)
    problem(stored.put("/models/fruit", json=FRUIT | {"labels": ["a"]}), 422)
    problem(stored.post("/models/fruit/rows", json={"rows": [[1, 2], [3]], "labels": ["a", "b"]}), 422)
    problem(stored.delete("/models/fruit/rows?id=0&id=99"), 404)
    problem(stored.delete("/models/fruit/rows?id=0&id=1&id=2&id=3"), 422)
    assert ok(stored.get("/models/fruit")) == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "", FRUIT),
        ("PATCH", "", {}),
        ("DELETE", "", None),
        ("POST", "/rows", APPLE | {"labels": ["apple"]}),
        ("DELETE", "/rows?id=0", None),
        ("POST", "/predict", APPLE),
        ("POST", "/tune", {"apply": True, "time_budget_s": 0.1}),
    ],
)
def test_if_match_admits_only_the_current_version(client, method, path, body):
    stale = client.get("/models/fruit").headers["etag"]
    current = client.patch("/models/fruit", headers={"If-Match": "*"}).headers["etag"]

    def send(tag):
        return client.request(method, f"/models/fruit{path}", json=body, headers={"If-Match": tag})

    problem(send(stale), 412)
    problem(send("nonsense"), 412)
    assert send(f"{stale}, W/{current}").is_success


def test_a_deleted_model_is_gone_and_its_versions_are_not_reused(stored):
    version = ok(stored.get("/models/fruit"))["version"]
    assert stored.delete("/models/fruit").status_code == 204
    problem(stored.post("/models/fruit/predict", json=APPLE), 404)
    problem(stored.delete("/models/fruit"), 404)
    assert ok(stored.post("/models", json=FRUIT), 201)["version"] > version


def test_the_next_prediction_sees_added_and_deleted_rows(stored):
    def nearest():
        return ok(stored.post("/models/fruit/predict", json={"rows": [[145, 6.8]], "k": 1}))["predictions"]

    added = ok(stored.post("/models/fruit/rows", json={"rows": [[145, 6.8]], "labels": ["pear"]}))
    assert (added["row_ids"], added["n_rows"], nearest()) == ([6], 7, ["pear"])
    deleted = ok(stored.delete("/models/fruit/rows?id=6"))
    assert (deleted["n_rows"], nearest()) == (6, ["apple"])
    assert deleted["version"] > added["version"]


def test_added_rows_without_a_label_are_left_out_with_a_warning(client):
    added = ok(client.post("/models/fruit/rows?label_column=kind", content=FRUIT_CSV + b"1,2,\n", headers=CSV))
    assert len(added["row_ids"]) == 5 and "label" in added["warnings"][0]["msg"]


def test_rows_are_paged_in_order_and_sampled(penguins):
    ids, query = [], {"limit": 150}
    while query.get("cursor", "") is not None:
        page = ok(penguins.get("/models/penguins/rows", params=query))
        ids, query["cursor"] = ids + [row["id"] for row in page["rows"]], page["next_cursor"]
    assert ids == list(range(344))
    sample = ok(penguins.get("/models/penguins/rows?sample=30"))["rows"]
    assert len({row["id"] for row in sample}) == 30 and len({row["label"] for row in sample}) == 3
    problem(penguins.get("/models/penguins/rows?sample=5001"), 422)


def test_another_process_finds_the_model_and_catches_up_on_demand(stored, serve, database_url):
    other = serve(database=database_url)
    assert ok(other.post("/models/fruit/predict", json=APPLE)) == ok(stored.post("/models/fruit/predict", json=APPLE))
    version = ok(stored.patch("/models/fruit", json={"k": 1}))["version"]
    assert ok(other.post("/models/fruit/predict", json=APPLE | {"min_version": version}))["version"] == version
    problem(other.post("/models/fruit/predict", json=APPLE | {"min_version": version + 1}), 412)
    problem(other.get("/models/fruit", params={"min_version": version + 1}), 412)


def test_an_export_gives_the_same_model_back_and_takes_no_settings(stored):
    stored.patch("/models/fruit", json={"p": 1, "scaler": "robust"})
    export, asked = stored.get("/models/fruit/export").content, APPLE | {"explain": True}
    ok(
        stored.post("/models?id=copy", content=gzip.compress(export), headers=PARQUET | {"Content-Encoding": "gzip"}),
        201,
    )
    first, second = (ok(stored.post(f"/models/{name}/predict", json=asked)) for name in ("fruit", "copy"))
    assert first["explanations"] == second["explanations"]
    assert "'k'" in problem(stored.post("/models?k=1", content=export, headers=PARQUET), 422)


def test_the_columns_of_a_file_are_surveyed_and_nothing_is_stored(serve):
    client = serve()
    columns = ok(client.post("/columns", files={"file": ("fruit.csv", FRUIT_CSV)}))["columns"]
    assert {each["name"]: each["type"] for each in columns} == {
        "grams": "number",
        "width": "number",
        "kind": "category",
    }
    assert ok(client.get("/health"))["models"] == 0


def test_models_in_memory_keep_predicting_while_the_database_is_away(serve, postgres, postgres_url):
    client = serve(database=postgres_url)
    ok(client.post("/models", json=FRUIT), 201)
    postgres.stop()
    refused = client.patch("/models/fruit", json={})
    assert problem(refused, 503) and refused.headers["retry-after"]
    assert ok(client.post("/models/fruit/predict", json=APPLE))["predictions"] == ["apple"]
    wait_until(lambda: ok(client.get("/health"))["status"] != "ok")
    assert ok(client.get("/health/ready")) == {"status": "degraded", "models": 1, "database": "away"}


def test_put_with_if_none_match_creates_and_never_replaces(client):
    body, headers = FRUIT | {"id": "pear"}, {"If-None-Match": "*"}
    created = ok(client.put("/models/pear", json=body, headers=headers), 201)
    problem(client.put("/models/pear", json=body | {"k": 1}, headers=headers), 412)
    assert ok(client.get("/models/pear")) == created


def test_a_read_at_a_version_that_never_was_names_the_header_or_field_that_asked(client):
    assert "If-Match" in problem(client.get("/models/fruit", headers={"If-Match": '"99"'}), 412)
    assert "min_version" in problem(client.get("/models/fruit?min_version=99"), 412)
