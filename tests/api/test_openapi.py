"""Requests generated from the OpenAPI schema, right and wrong, get answers that the schema describes."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.api.support import FRUIT
from tests.servers import Server

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
BOUNDED = settings(
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("schema")) as running:
        yield running


@pytest.fixture(scope="module")
def operations(server):
    schema = schemathesis.openapi.from_dict(server.client.get("/openapi.json").json())
    return [operation.ok() for operation in schema.get_all_operations()]


def check(server, case):
    """A generated id would be a 404, so every request is about a model that exists."""
    if "{model_id}" in case.path:
        version = server.client.put("/models/fruit", json=FRUIT).json()["version"]
        case.path_parameters = {"model_id": "fruit", "version": str(version)}
    case.call_and_validate(base_url=server.url, checks=CHECKS)


def test_the_examples_get_answers_that_the_schema_describes(server, operations):
    for operation in operations:
        media = operation.definition.raw.get("requestBody", {}).get("content", {}).get("application/json", {})
        sent = {"body": media["example"], "media_type": "application/json"} if "example" in media else {}
        check(server, operation.Case(**sent))


@pytest.mark.parametrize("mode", GenerationMode)
def test_no_generated_request_gets_a_500_or_an_answer_that_the_schema_does_not_describe(server, operations, mode):
    for operation in operations:
        if operation.body or operation.query:
            BOUNDED(given(operation.as_strategy(generation_mode=mode))(lambda case: check(server, case)))()


def test_the_schemas_take_the_examples_and_refuse_what_the_server_refuses(server, operations):
    document = server.client.get("/openapi.json").json()

    def validator(schema):
        return Draft202012Validator(schema | {"components": document["components"]})

    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    for operation in operations:
        raw = operation.definition.raw
        for part in (raw.get("requestBody", {}), *raw["responses"].values()):
            media = part.get("content", {}).get("application/json", {})
            if "example" in media:
                validator(media["schema"]).validate(media["example"])
    predicting = validator({"$ref": "#/components/schemas/PredictRequest"})
    assert predicting.is_valid({"rows": [[1, 2]], "where": {"a": 1, "b": [1.5, None], "c": {"lt": 2, "not": None}}})
    for wrong in (
        {"k": 0},
        {"coverage": 1},
        {"where": {"a": {"le": 1}}},
        {"where": {"a": {}}},
        {"ids": []},
        {"odd": 1},
    ):
        assert not predicting.is_valid({"rows": [[1, 2]]} | wrong)
    settings = validator({"$ref": "#/components/schemas/Choices"})
    assert [settings.is_valid({"p": p}) for p in (1.5, "inf", 0.5, "two")] == [True, True, False, False]
