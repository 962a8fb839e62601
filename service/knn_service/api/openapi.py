"""The OpenAPI schema. Routes read their own bodies, so the schemas that they validate with are added here."""

import json
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from knn_service.api.facts import Facts, RouteTable
from knn_service.api.input.json_body import ROW_FIELDS
from knn_service.api.output.problems import title_of
from knn_service.api.schemas.responses import Problem
from knn_service.media_types import CSV, FORM, JSON, PROBLEM, TEXT
from knn_service.tables import FORMATS

# A wheel carries the examples inside the package.
_FOLDERS = (Path(__file__).parent / "examples", Path(__file__).parents[3] / "openapi_examples")
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_IF_MATCH = {
    "name": "If-Match",
    "in": "header",
    "description": "Go ahead only if the model is at this version, which is its ETag.",
    "schema": {"type": "string"},
}
_IF_NONE_MATCH = {
    "name": "If-None-Match",
    "in": "header",
    "description": "Go ahead only if the model is not at this version or, with `*`, does not exist.",
    "schema": {"type": "string"},
}
_BODY_ERRORS = (408, 413, 415, 422, 507)


def openapi_schema(app: FastAPI, routes: RouteTable) -> dict[str, Any]:
    if app.openapi_schema:
        return app.openapi_schema
    schema = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        servers=app.servers,
        separate_input_output_schemas=False,
    )
    components = schema["components"]
    components["schemas"] = _body_schemas(routes) | components["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for each in components["schemas"].values():
        _describe_defaults(each)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    facts = {route.endpoint.__name__: route.facts for route in routes.declared}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            _complete(path, operation, facts[operation["operationId"]], components["schemas"])
            if method == "get" and path.startswith("/models/"):
                operation["parameters"].append(_IF_NONE_MATCH)
                operation["responses"]["304"] = {"description": "Not modified"}
    app.openapi_schema = schema
    return schema


def _body_schemas(routes: RouteTable) -> dict[str, Any]:
    bodies = dict.fromkeys(route.facts.takes for route in routes.declared if route.facts.takes)
    models: Any = [(model, "validation") for model in (*bodies, Problem)]
    return models_json_schema(models, ref_template="#/components/schemas/{model}")[1]["$defs"]


def _describe_defaults(schema: dict[str, Any]) -> None:
    """Generators take a field with a `default` for one that is always there, or send it in the query and the body."""
    for field in schema.get("properties", {}).values():
        default = field.pop("default", None)
        if default and not isinstance(default, dict):
            field["description"] = f"{field.get('description', '')} Default: {json.dumps(default)}.".strip()


def _reference(name: str) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{name}"}}


def _complete(path: str, operation: dict[str, Any], facts: Facts, schemas: dict[str, Any]) -> None:
    responses = operation["responses"]
    if facts.takes:
        _add_body(operation, facts.takes.__name__, schemas[facts.takes.__name__])
    for media_type in facts.also_gives:
        responses.setdefault("200", {"description": "Events"}).setdefault("content", {})[media_type] = dict(_BINARY)
    if facts.conditional:
        operation["parameters"] += [_IF_MATCH, _IF_NONE_MATCH]
    if facts.permission != "none":
        operation["security"] = [{"key": []}, {}]
    has_parameters = responses.pop("422", None) is not None
    for status in sorted(_error_statuses(path, facts, has_parameters=has_parameters)):
        responses[str(status)] = {"description": title_of(status), "content": _error_content(path)}
    _add_examples(operation)


def _error_statuses(path: str, facts: Facts, *, has_parameters: bool) -> set[int]:
    statuses = {403, *facts.errors}
    if facts.takes:
        statuses.update(_BODY_ERRORS)
    if has_parameters:
        statuses.add(422)
    if "{model_id}" in path:
        statuses |= {404, 412, 507}
    if facts.permission != "none":
        statuses |= {401, 503}
    return statuses


def _error_content(path: str) -> dict[str, Any]:
    if not path.startswith("/v2"):
        return {PROBLEM: _reference("Problem")}
    error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    return {JSON: {"schema": error}}


def _add_body(operation: dict[str, Any], name: str, schema: dict[str, Any]) -> None:
    content = {JSON: _reference(name)}
    operation["requestBody"] = {"required": True, "content": content}
    if "rows" not in schema["properties"]:
        return
    fields = {field: each for field, each in schema["properties"].items() if field not in ROW_FIELDS}
    parameters = [_parameter(field, each) for field, each in fields.items()]
    form_fields = {"file": _BINARY["schema"]} | {each["name"]: each["schema"] for each in parameters}
    content[FORM] = {"schema": {"type": "object", "properties": form_fields, "required": ["file"]}}
    content |= {each.media_type: dict(_BINARY) for each in FORMATS}
    operation.setdefault("parameters", []).extend(parameters)


def _parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """A field beside a raw file. A query string has no null, and holds an object as JSON text."""
    choices = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    value = choices[0] if len(choices) == 1 else {"anyOf": choices}
    if "$ref" in choices[0] or choices[0].get("type") == "object":
        value = {"type": "string", "contentMediaType": JSON}
    described = {
        "name": name,
        "in": "query",
        "description": f"With a raw file. {schema.get('description', '')}".strip(),
    }
    return described | {"schema": value}


def _add_examples(operation: dict[str, Any]) -> None:
    success = next(status for status in operation["responses"] if status.startswith("2"))
    for side, part in (("request", operation.get("requestBody", {})), ("response", operation["responses"][success])):
        for folder in _FOLDERS:
            for file in folder.glob(f"{operation['operationId']}.{side}.*"):
                if file.suffix == ".json":
                    part["content"][JSON]["example"] = json.loads(file.read_text("utf-8"))
                elif file.suffix in (".csv", ".txt"):
                    media = CSV if file.suffix == ".csv" else TEXT
                    part["content"][media]["example"] = file.read_text("utf-8")
