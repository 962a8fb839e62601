"""Named keys from a file: their roles, their models, and their rotation."""

import pytest
from knn_service.errors import Invalid

from tests.api.support import APPLE, FRUIT, ok, problem, said
from tests.api.test_middleware import refused
from tests.servers import wait_until

KEYS = """
[[key]]
name = "admin"
secret = "admin-secret"
role = "write"

[[key]]
name = "shop"
secret = "shop-secret"
role = "predict"
models = "shop-*"

[[key]]
name = "analyst"
secret = "analyst-secret"
role = "write"
models = ["shop-*", "zoo"]

[[key]]
name = "caller"
secret = "caller-secret"
role = "predict"
"""
ADMIN, SHOP, ANALYST, CALLER = (
    {"Authorization": f"Bearer {name}-secret"} for name in ("admin", "shop", "analyst", "caller")
)
TENSORS = {"inputs": [{"name": "input", "shape": [1, 2], "datatype": "FP64", "data": [160, 7.0]}]}


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys.toml").write_text(KEYS)
    return tmp_path / "keys.toml"


@pytest.fixture
def shop(serve, keys):
    client = serve(keys_file=keys)
    for name in ("bank-1", "bank-2", "bank-3", "shop-1", "shop-2", "tax"):
        ok(client.post("/models", json=FRUIT | {"id": name}, headers=ADMIN), 201)
        ok(client.post(f"/models/{name}/predict", json=APPLE, headers=ADMIN))
    return client


def test_a_predict_key_has_no_route_but_those_that_predict(shop):
    forbidden, everything = refused(shop, CALLER, 403)
    open_to_all = {"check_health", "check_readiness", "check_access"}
    assert {name for name in everything - forbidden if not name.startswith("v2_")} == {"predict", *open_to_all}
    asked = APPLE | {"probabilities": True, "coverage": 0.5, "novelty": True, "explain": False}
    assert ok(shop.post("/models/shop-1/predict", json=asked, headers=SHOP))["predictions"] == ["apple"]
    assert ok(shop.post("/v2/models/shop-1/infer", json=TENSORS, headers=SHOP))["outputs"][0]["data"] == ["apple"]
    assert ok(shop.get("/access", headers=SHOP))["permission"] == "predict"


@pytest.mark.parametrize(
    "option",
    [
        {"explain": True},
        {"where": {"grams": 150}},
        {"max_distance": 0},
        {"k": 1},
        {"weights": "distance"},
        {"ids": [0]},
    ],
)
def test_a_predict_key_cannot_show_or_probe_a_row(shop, option):
    assert next(iter(option)) in problem(shop.post("/models/shop-1/predict", json=APPLE | option, headers=SHOP), 403)


@pytest.mark.parametrize(
    "more", [{"outputs": [{"name": "neighbor_ids"}]}, {"outputs": [{"name": "distances"}]}, {"parameters": {"k": 1}}]
)
def test_nor_can_it_on_v2(shop, more):
    assert shop.post("/v2/models/shop-1/infer", json=TENSORS | more, headers=SHOP).status_code == 403


def test_no_warning_tells_a_predict_key_what_the_rows_hold(shop):
    rows = [[1, 5, "ann@example.com"], [2, 6, "bob@example.com"]]
    ok(shop.put("/models/shop-1", json={"rows": rows, "labels": ["a", "b"]}, headers=ADMIN))
    query = {"rows": [[1e6, None, "eve@example.com"]]}
    told, untold = (ok(shop.post("/models/shop-1/predict", json=query, headers=key)) for key in (ADMIN, SHOP))
    assert len(told["warnings"]) == 3 and told["predictions"] == untold["predictions"]
    assert (
        said(untold) == "The value is missing, and the training median stands in for it." and "n_warnings" not in untold
    )


def test_a_key_sees_no_model_outside_its_pattern(shop):
    assert ok(shop.get("/models/tax", headers=ANALYST), 404) == ok(shop.get("/models/absent", headers=ADMIN), 404) | {
        "detail": problem(shop.get("/models/absent", headers=ADMIN), 404).replace("absent", "tax")
    }
    problem(shop.post("/models/tax/predict", json=APPLE, headers=SHOP), 404)
    problem(shop.delete("/models/tax", headers=ANALYST), 404)
    assert shop.get("/v2/models/tax", headers=SHOP).status_code == 404
    first = ok(shop.get("/models?limit=1", headers=ANALYST))
    second = ok(shop.get("/models", params={"limit": 1, "cursor": first["next_cursor"]}, headers=ANALYST))
    assert [page["models"][0]["id"] for page in (first, second)] == ["shop-1", "shop-2"] and not second["next_cursor"]
    metrics = shop.get("/metrics", headers=ANALYST).text
    assert "shop-1" in metrics and "bank" not in metrics
    for id_ in ("tax", "new", None):
        problem(shop.post("/models", json=FRUIT | {"id": id_}, headers=ANALYST), 403)
    problem(shop.put("/models/new", json=FRUIT | {"id": None}, headers=ANALYST), 403)
    ok(shop.post("/models", json=FRUIT | {"id": "zoo"}, headers=ANALYST), 201)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KEYS.replace("models =", "model ="), "in key 2"),
        (KEYS.replace('"predict"', '"root"'), "role"),
        (KEYS.replace("shop-secret", "admin-secret"), "same secret"),
        (KEYS.replace('"shop-secret"', "shop-secret"), "line 9"),
        ("", "at its top"),
    ],
)
def test_a_wrong_file_stops_the_start_and_is_not_quoted(serve, keys, text, cause):
    keys.write_text(text)
    with pytest.raises(Invalid, match=cause) as raised:
        serve(keys_file=keys)
    assert "-secret" not in raised.value.detail


def test_keys_rotate_without_a_restart_and_a_broken_file_keeps_the_last(start_server, keys):
    server = start_server("--keys-file", keys)
    ok(server.client.post("/models", json=FRUIT, headers=ADMIN), 201)
    keys.write_text(KEYS.replace("admin-secret", "rotated-secret"))
    wait_until(lambda: server.client.get("/models", headers=ADMIN).status_code == 401, 5)
    keys.write_text("[[key]\n")
    wait_until(lambda: "The keys from before stay in use" in server.log, 5)
    ok(server.client.get("/models", headers={"Authorization": "Bearer rotated-secret"}))
    assert [line["key"] for line in server.log_lines if line.get("status") == 201] == ["admin"]
    assert "-secret" not in server.log
