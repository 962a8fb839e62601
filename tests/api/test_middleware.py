"""What holds for every request: keys, other sites, errors, request ids and metrics."""

import re

import pytest
from knn_service import web
from knn_service.api.server.logs import JsonFormatter
from prometheus_client.parser import text_string_to_metric_families

from tests.api.support import APPLE, FRUIT, ok, problem

WRITER, READER = ({"Authorization": f"Bearer {key}"} for key in ("full-key", "read-key"))
PUBLIC = {"check_health", "check_readiness", "check_access", "v2_check_health", "v2_check_readiness"}
NOT_FOR_READERS = {"create_model", "replace_model", "change_settings", "delete_model", "export", "tune"}
NOT_FOR_READERS |= {"add_rows", "list_rows", "edit_rows", "delete_rows", "delete_chosen_rows", "find_suspects"}


@pytest.fixture
def locked(serve):
    client = serve(api_key="full-key", read_key="read-key")
    ok(client.post("/models", json=FRUIT, headers=WRITER), 201)
    return client


def refused(client, headers, status):
    """The operations that get this status, and all of them."""
    paths = ok(client.get("/openapi.json"))["paths"]
    statuses = {
        operation["operationId"]: client.request(method, path.format(model_id="absent", version=1), headers=headers)
        for path, operations in paths.items()
        for method, operation in operations.items()
    }
    return {name for name, response in statuses.items() if response.status_code == status}, set(statuses)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic full-key", "full-key", "Bearer full-key2"])
def test_without_a_right_key_only_the_public_routes_answer(locked, header):
    unauthorized, everything = refused(locked, {"Authorization": header}, 401)
    assert everything - unauthorized == PUBLIC
    response = locked.post("/models/fruit/predict", json=APPLE, headers={"Authorization": header})
    assert problem(response, 401) and response.headers["www-authenticate"] == "Bearer"


def test_the_read_key_may_not_write_tune_list_rows_or_export(locked):
    assert refused(locked, READER, 403)[0] == NOT_FOR_READERS
    assert refused(locked, WRITER, 403)[0] == set()
    ok(locked.post("/models/fruit/predict", json=APPLE, headers={"Authorization": "bearer read-key"}))


def test_access_says_what_a_key_may_do(locked, serve):
    answers = [ok(locked.get("/access", headers=headers)) for headers in (WRITER, READER, {})]
    assert answers == [{"key_required": True, "permission": each} for each in ("write", "read", "none")]
    assert ok(serve().get("/access")) == {"key_required": False, "permission": "write"}


def test_the_page_and_the_reference_need_no_key_and_no_other_host(locked):
    assert locked.get("/").headers["content-security-policy"] == web.POLICY
    assert locked.get("/static/penguins.csv").headers["x-content-type-options"] == "nosniff"
    links = re.findall(r'(?:src|href)="([^"]*)"', locked.get("/docs").text)
    assert len(links) == 3 and all(link.startswith("/docs/") and locked.get(link).is_success for link in links)


def test_without_a_key_only_a_loopback_host_is_served(client, locked, serve):
    for host in ("localhost:8000", "LOCALHOST", "127.0.0.1:1", "[::1]:8000", "[::1]"):
        ok(client.get("/models", headers={"Host": host}))
    for host in ("knn.example", "localhost.knn.example", "127.0.0.1.knn.example:8000"):
        problem(client.get("/models", headers={"Host": host}), 403)
    ok(locked.get("/models", headers=WRITER | {"Host": "knn.example"}))
    ok(serve(no_auth=True).get("/models", headers={"Host": "knn.example"}))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
)
def test_another_sites_page_may_not_call(client, headers, status):
    ok(client.post("/models/fruit/predict", json=APPLE, headers=headers), status)
    ok(client.get("/models/fruit", headers=headers), status)


def test_another_site_may_link_to_the_page(client):
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}).is_success


def test_unknown_paths_and_methods_are_problems_too(client):
    for path in ("/nothing", "/static/nothing.js", "/models/", "/models/%00", "/models/a%0Ab/rows", "/static/%00"):
        problem(client.get(path), 404)
    response = client.post("/models/fruit")
    assert problem(response, 405) and response.headers["allow"] == "DELETE, GET, PATCH, PUT"


def test_an_unexpected_error_is_a_problem_and_its_text_is_neither_sent_nor_logged(client, caplog):
    async def fail(request):
        raise ValueError(request.query_params["cell"])

    client.app.router.add_route("/fail", fail)
    response = client.get("/fail?cell=private")
    assert "private" not in problem(response, 500)
    (line,) = (JsonFormatter().format(record) for record in caplog.records if record.exc_info)
    assert response.headers["x-request-id"] in line and "ValueError" in line and "private" not in line


def test_a_request_id_is_kept_if_it_is_plain_and_made_otherwise(client):
    def id_for(given):
        return client.post("/models/fruit/predict", json=APPLE, headers={"X-Request-ID": given}).headers["x-request-id"]

    assert id_for("trace-1") == "trace-1"
    assert len({id_for("<b>"), id_for("<b>"), "<b>"}) == 3


@pytest.mark.parametrize("arrives_as", ["", "/knn"])
def test_under_a_prefix_links_have_it_whether_or_not_the_proxy_strips_it(serve, arrives_as):
    client = serve(root_path="/knn/")
    assert client.post(f"{arrives_as}/models", json=FRUIT).headers["location"] == "/knn/models/fruit"
    ok(client.post(f"{arrives_as}/models/fruit/predict", json=APPLE))
    assert ok(client.get(f"{arrives_as}/openapi.json"))["servers"] == [{"url": "/knn"}]
    assert "/knn/docs/swagger-ui.css" in client.get(f"{arrives_as}/docs").text
    for path in ("/", "/static/penguins.csv", "/docs/swagger-ui.css"):
        assert client.get(arrives_as + path).status_code == 200
    assert client.get("/knn").url.path == "/knn/"


def test_metrics_count_requests_and_rows_and_name_no_model_that_does_not_exist(client):
    client.post("/models/fruit/predict", json={"rows": APPLE["rows"] * 3})
    client.post("/models/fruit/predict?k=1", json=APPLE)
    client.post("/models/mystery/predict", json=APPLE)
    client.request("MYSTERY", "/mystery")
    text = client.get("/metrics").text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    route = ("POST", "/models/{model_id}/predict")
    assert [values["knn_requests_total", *route, status] for status in ("200", "404")] == [2, 1]
    assert values["knn_request_duration_seconds_count", *route] == 3
    assert (values["knn_rows_predicted_total",], values["knn_models",], values["knn_queue_depth", "long"]) == (4, 1, 0)
    assert values["knn_memory_bytes",] > 0 and "mystery" not in text.lower()


def test_the_read_key_may_ask_for_the_headers_of_what_it_may_read(locked):
    headers = {"Authorization": "Bearer read-key"}
    assert locked.head("/models", headers=headers).status_code == 200
    assert locked.head("/models/fruit/export", headers=headers).status_code == 403
