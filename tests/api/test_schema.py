"""Requests generated from the OpenAPI schema, right and wrong, get answers that the schema describes."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.api.support import FRUIT
from tests.servers import Server

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("schema")) as running:
        yield running


@pytest.fixture(scope="module")
def api(server):
    config = schemathesis.Config.from_dict({"phases": {"coverage": {"enabled": False}}})
    return schemathesis.openapi.from_dict(server.client.get("/openapi.json").json(), config=config)


@schemathesis.pytest.from_fixture("api").parametrize()
@settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_no_request_gets_a_500_or_an_answer_that_the_schema_does_not_describe(case, server):
    if "model_id" in (case.path_parameters or {}):
        version = server.client.put("/models/fruit", json=FRUIT).json()["version"]
        case.path_parameters |= {"model_id": "fruit", "version": str(version)}
    case.call_and_validate(base_url=server.url, checks=CHECKS)
