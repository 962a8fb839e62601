"""The Open Inference Protocol, with Triton's own client at its default settings."""

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.api.support import FRUIT, ok
from tests.servers import Server

ROWS = np.array([[160, 7], [118, 6]])
FLATS = {
    "id": "flats",
    "rows": [{"area": 30, "town": "Köln"}, {"area": 60, "town": "Köln"}, {"area": 45, "town": "Bonn"}],
    "labels": [500.5, 900.5, 600.5],
    "row_ids": ["a", "b", "ç"],
    "k": 1,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("inference"), "--database", "none") as running:
        for model in (FRUIT, FLATS):
            ok(running.client.post("/models", json=model), 201)
        yield running


@pytest.fixture(scope="module")
def caller(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def tensor(name, values, **options):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, **options)


def test_health_and_metadata_are_as_the_protocol_has_them(caller):
    assert caller.is_server_live() and caller.is_server_ready()
    assert "binary_tensor_data" in caller.get_server_metadata()["extensions"]
    (version,) = (fruit := caller.get_model_metadata("fruit"))["versions"]
    assert fruit["inputs"] == [{"name": "input", "datatype": "FP64", "shape": [-1, 2]}]
    assert [each["datatype"] for each in caller.get_model_metadata("flats")["inputs"]] == ["FP64", "BYTES"]
    assert caller.is_model_ready("fruit") and caller.is_model_ready("fruit", version)
    assert not any(caller.is_model_ready(*each) for each in (["absent"], ["fruit", "99"], ["fruit", "new"]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int64])
@pytest.mark.parametrize("binary", [True, False])
def test_one_tensor_of_any_name_and_numeric_type_is_predicted(caller, dtype, binary):
    if dtype is np.float16 and not binary:
        dtype = np.int16  # the client cannot write half precision as JSON
    result = caller.infer("fruit", [tensor("anything", ROWS.astype(dtype), binary_data=binary)], request_id="r1")
    assert result.as_numpy("predict").tolist() == [[b"apple"], [b"lemon"]]
    assert result.as_numpy("predict_proba").tolist() == [[1, 0], [0, 1]]
    assert result.get_response()["id"] == "r1"


@pytest.mark.parametrize("repeats", [1, 2000])
def test_outputs_on_request_equal_the_neighbors_route_and_nan_is_missing(caller, server, repeats):
    outputs = [
        triton.InferRequestedOutput(name, name != "classes") for name in ("classes", "neighbor_ids", "distances")
    ]
    rows = np.tile([[160, 7], [118, np.nan]], (repeats, 1))
    result = caller.infer("fruit", [tensor("x", rows)], outputs=outputs, parameters={"k": 2})
    expected = ok(server.client.post("/models/fruit/neighbors", json={"rows": [[160, 7], [118, None]], "k": 2}))
    assert result.as_numpy("neighbor_ids").tolist() == expected["ids"] * repeats
    assert result.as_numpy("distances").tolist() == expected["distances"] * repeats
    assert result.as_numpy("classes").tolist() == ["apple", "lemon"] and result.as_numpy("predict") is None
    assert "missing" in result.get_response()["parameters"]["warnings"]


def test_a_tensor_for_each_feature_is_matched_by_name(caller):
    inputs = [tensor("town", np.array([b"Bonn", "Köln".encode()], object)), tensor("area", ROWS[:, :1] // 2)]
    outputs = [triton.InferRequestedOutput(name) for name in ("predict", "neighbor_ids")]
    result = caller.infer("flats", inputs, outputs=outputs, request_compression_algorithm="gzip")
    assert result.as_numpy("predict").tolist() == [[900.5], [900.5]]
    assert result.as_numpy("neighbor_ids").tolist() == [[b"b"], [b"b"]]


def test_errors_are_readable_in_the_client(caller):
    with pytest.raises(InferenceServerException, match="has 3 values; model 'fruit' takes 2"):
        caller.infer("fruit", [tensor("x", np.ones((1, 3)))])
    with pytest.raises(InferenceServerException, match="no model 'absent'"):
        caller.infer("absent", [tensor("x", ROWS)])
    with pytest.raises(InferenceServerException, match="no output 'predict_proba'"):
        inputs = [tensor("town", np.array([b"Bonn"], object)), tensor("area", np.ones(1))]
        caller.infer("flats", inputs, outputs=[triton.InferRequestedOutput("predict_proba")])


def test_mlservers_json_is_read_nested_or_flat(client):
    for data in (ROWS.tolist(), ROWS.ravel().tolist()):
        sent = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": data, "parameters": None}
        body = {"inputs": [sent], "parameters": {"content_type": "np"}, "outputs": None}
        first = ok(client.post("/v2/models/fruit/infer", json=body))["outputs"][0]
        assert first == {"name": "predict", "datatype": "BYTES", "shape": [2, 1], "data": ["apple", "lemon"]}


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "size"),
    [
        ("FP64", [1, 2], bytes(15), 15),
        ("FP64", [1, 2], bytes(8), 16),
        ("FP64", [1, 2], bytes(17), 16),
        ("FP64", [2**39, 2**39], bytes(16), 16),
        ("FP64", [2**39, 0], b"", 0),
        ("BYTES", [1, 2], b"\xff" * 16, 16),
        ("BYTES", [1, 1], b"\x01\0\0\0\xff", 5),
        ("BF16", [1, 2], bytes(4), 4),
    ],
)
def test_a_tensor_that_contradicts_its_header_is_refused(client, datatype, shape, data, size):
    sent = f'"name": "x", "datatype": "{datatype}", "shape": {shape}, "parameters": {{"binary_data_size": {size}}}'
    header = f'{{"inputs": [{{{sent}}}]}}'.encode()
    for length in (str(len(header)), "9999", "-1"):
        headers = {"Inference-Header-Content-Length": length}
        assert list(ok(client.post("/v2/models/fruit/infer", content=header + data, headers=headers), 422)) == ["error"]


def test_every_error_under_v2_has_the_protocols_form(client, serve):
    assert list(ok(client.get("/v2/nothing"), 404)) == ["error"]
    assert list(ok(serve(api_key="key").get("/v2"), 401)) == ["error"]


def infer_body(data, shape, **more):
    return {**more, "inputs": [{"name": "x", "shape": shape, "datatype": "FP64", "data": data}]}


@pytest.mark.parametrize("nested", [True, False])
def test_a_large_json_batch_is_answered_as_by_the_predict_route(client, nested):
    rows = np.random.default_rng(0).normal([140, 6.5], [20, 1], (250_000, 2)).tolist()
    rows[-1][0] = None
    data = rows if nested else [value for row in rows for value in row]
    body = infer_body(data, [len(rows), 2], id='"data": [', parameters={"data": [1]}, outputs=[{"name": "predict"}])
    answer = ok(response := client.post("/v2/models/fruit/infer", json=body))
    assert len(response.request.content) > 2**23 and answer["id"] == body["id"]
    assert answer["outputs"][0]["data"] == ok(client.post("/models/fruit/predict", json={"rows": rows}))["predictions"]


@pytest.mark.parametrize(
    ("last", "cause"), [(["7"], "Row 49999"), ([True], "Row 49999"), ([1e101], "Row 49999"), ([], "does not hold")]
)
def test_a_wrong_value_in_a_large_json_batch_is_named(client, last, cause):
    body = infer_body([1.5] * 99_999 + last, [50_000, 2])
    assert cause in ok(client.post("/v2/models/fruit/infer", json=body), 422)["error"]


def test_json_that_is_large_apart_from_its_data_is_refused(client):
    ok(client.post("/v2/models/fruit/infer", json=infer_body([1, 2], [1, 2], id="a" * 2**23)), 413)


def test_more_inputs_than_a_model_has_features_are_refused(client):
    assert (
        "10,000 inputs"
        in ok(client.post("/v2/models/fruit/infer", json={"inputs": [{"data": []}] * 10_001}), 422)["error"]
    )


@pytest.mark.parametrize("binary", [False, True])
def test_many_numbers_in_a_tensor_for_each_feature_are_matched_by_name(caller, server, binary):
    grams, width = (each["name"] for each in ok(server.client.get("/models/fruit"))["features"])
    rows = np.random.default_rng(0).uniform([100, 5], [180, 8], (3000, 2))
    columns = {width: rows[:, 1], "unknown": rows[:, 0] * 0, grams: rows[:, 0]}
    found = caller.infer("fruit", [tensor(name, values, binary_data=binary) for name, values in columns.items()])
    expected = ok(server.client.post("/models/fruit/predict", json={"rows": rows.tolist()}))["predictions"]
    assert [label.decode() for label in found.as_numpy("predict").ravel()] == expected
