"""The OpenAPI schema. Routes read their own bodies, so the schemas that they validate with are added here."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from knn_service.api.context.access import is_public
from knn_service.api.input.bodies import ROW_FIELDS
from knn_service.api.output.problems import PROBLEM, title_of
from knn_service.api.schemas.responses import Problem

# A wheel carries the examples inside the package.
_FOLDERS = (Path(__file__).parent / "examples", Path(__file__).parents[3] / "openapi_examples")
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FILE_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.file",
    "application/jsonl",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/x-npy",
    "application/x-npz",
)
_IF_MATCH = {
    "name": "If-Match",
    "in": "header",
    "description": "Go ahead only if the model is at this version, which is its ETag.",
    "schema": {"type": "string"},
}
_BODIES: dict[str, type[BaseModel]] = {}


def documented(
    takes: type[BaseModel] | None = None, gives: Any = None, *, also: Sequence[bytes] = (), errors: Sequence[int] = ()
) -> dict[str, Any]:
    """A route's arguments: its body's schema, its answer's schema and other media types, and its own errors."""
    extra: dict[str, Any] = {"x-errors": [*errors, *((408, 413, 415, 422, 507) if takes else ())]}
    if takes:
        _BODIES[takes.__name__], extra["x-body"] = takes, takes.__name__
    if also:
        extra["responses"] = {"200": {"content": {media.decode(): dict(_BINARY) for media in also}}}
    return {"response_model": gives, "openapi_extra": extra}


def openapi_schema(app: FastAPI) -> dict[str, Any]:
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
    components["schemas"] = _body_schemas() | components["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            _complete(path, method, operation, components["schemas"])
    app.openapi_schema = schema
    return schema


def _body_schemas() -> dict[str, Any]:
    models: Any = [(model, "validation") for model in (*_BODIES.values(), Problem)]
    return models_json_schema(models, ref_template="#/components/schemas/{model}")[1]["$defs"]


def _reference(name: str) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{name}"}}


def _complete(path: str, method: str, operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    statuses = {403, *operation.pop("x-errors", ())}
    if name := operation.pop("x-body", None):
        _add_body(operation, name, schemas[name])
    if operation["responses"].pop("422", None):
        statuses.add(422)
    if "{model_id}" in path:
        statuses |= {404, 412, 507}
    if path.startswith("/models/") and (method in ("put", "patch", "delete") or operation["operationId"] == "add_rows"):
        operation["parameters"].append(_IF_MATCH)
    if not is_public(path):
        statuses |= {401, 503}
        operation["security"] = [{"key": []}, {}]
    for status in sorted(statuses):
        operation["responses"][str(status)] = {"description": title_of(status), "content": _error_content(path)}
    _add_examples(operation)


def _error_content(path: str) -> dict[str, Any]:
    if not path.startswith("/v2"):
        return {PROBLEM: _reference("Problem")}
    error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    return {"application/json": {"schema": error}}


def _add_body(operation: dict[str, Any], name: str, schema: dict[str, Any]) -> None:
    content = {"application/json": _reference(name)}
    operation["requestBody"] = {"required": "required" in schema, "content": content}
    if "rows" not in schema["properties"]:
        return
    fields = {field: each for field, each in schema["properties"].items() if field not in ROW_FIELDS}
    form = {"type": "object", "properties": {"file": _BINARY["schema"], **fields}, "required": ["file"]}
    content["multipart/form-data"] = {"schema": form}
    content |= {media: dict(_BINARY) for media in _FILE_TYPES}
    operation.setdefault("parameters", []).extend(_parameter(field, each) for field, each in fields.items())


def _parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """A field beside a raw file. A query string has no null, and holds an object as JSON text."""
    choices = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    value = {"schema": choices[0] if len(choices) == 1 else {"anyOf": choices}}
    is_object = "$ref" in choices[0] or choices[0].get("type") == "object"
    described = {
        "name": name,
        "in": "query",
        "description": f"With a raw file. {schema.get('description', '')}".strip(),
    }
    return described | ({"content": {"application/json": value}} if is_object else value)


def _add_examples(operation: dict[str, Any]) -> None:
    success = min(status for status in operation["responses"] if status.startswith("2"))
    for side, part in (("request", operation.get("requestBody", {})), ("response", operation["responses"][success])):
        for folder in _FOLDERS:
            for file in folder.glob(f"{operation['operationId']}.{side}.*"):
                if file.suffix == ".json":
                    part["content"]["application/json"]["example"] = json.loads(file.read_text("utf-8"))
                elif file.suffix in (".csv", ".txt"):
                    media = "text/csv" if file.suffix == ".csv" else "text/plain"
                    part["content"][media]["example"] = file.read_text("utf-8")
