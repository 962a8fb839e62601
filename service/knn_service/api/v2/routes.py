"""The Open Inference Protocol over REST, as KServe, MLServer and Triton speak it."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path

from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.input.bodies import read_bytes
from knn_service.api.openapi import documented
from knn_service.api.output import json as answers
from knn_service.api.output.encoding import Reply, admit, json_reply
from knn_service.api.output.files import predicted_labels
from knn_service.api.schemas.requests import PredictRequest
from knn_service.api.v2 import tensors
from knn_service.api.v2.schemas import (
    InferRequest,
    InferResponse,
    Liveness,
    ModelMetadata,
    Readiness,
    ServerMetadata,
)
from knn_service.errors import Invalid, NotFound, StaleVersion, listing, shorten
from knn_service.model import Model, Queries
from knn_service.registry import Entry

router = APIRouter(prefix="/v2", tags=["inference protocol"])

Version = Annotated[str, Path(examples=["1"], description="Only a model's current version is served.")]
DATATYPES = {"text": "BYTES", "integer": "INT64", "number": "FP64", "boolean": "BOOL"}


@router.get("", **documented(gives=ServerMetadata))
async def v2_describe_server() -> Reply:
    """The server's name, version and extensions."""
    return json_reply({"name": "knn-service", "version": version("knn-service"), "extensions": ["binary_tensor_data"]})


@router.get("/health/live", **documented(gives=Liveness))
async def v2_check_health() -> Reply:
    """Whether the process is alive."""
    return json_reply({"live": True})


@router.get("/health/ready", **documented(gives=Readiness, errors=[503]))
async def v2_check_readiness(call: CurrentCall) -> Reply:
    """Whether models can be served."""
    call.context.require_ready()
    return json_reply({"ready": True})


@router.get("/models/{model_id}", **documented(gives=ModelMetadata))
async def v2_describe_model(call: CurrentCall, model_id: ModelId) -> Reply:
    """A model's current version, inputs and outputs."""
    return _metadata(await call.entry(model_id))


@router.get("/models/{model_id}/ready", **documented(gives=Readiness))
async def v2_check_model(call: CurrentCall, model_id: ModelId) -> Reply:
    """Whether a model exists."""
    return json_reply({"name": (await call.entry(model_id)).id, "ready": True})


@router.post("/models/{model_id}/infer", **documented(InferRequest, InferResponse, also=[tensors.BINARY]))
async def v2_infer(call: CurrentCall, model_id: ModelId) -> Reply:
    """Predict from one `[n, d]` tensor, or from one tensor for each feature."""
    return await _infer(call, await read_bytes(call), await call.entry(model_id))


@router.get("/models/{model_id}/versions/{version}", **documented(gives=ModelMetadata))
async def v2_describe_version(call: CurrentCall, model_id: ModelId, version: Version) -> Reply:
    """A model's inputs and outputs, if it is at this version."""
    return _metadata(await _at_version(call, model_id, version))


@router.get("/models/{model_id}/versions/{version}/ready", **documented(gives=Readiness))
async def v2_check_version(call: CurrentCall, model_id: ModelId, version: Version) -> Reply:
    """Whether a model is at this version."""
    return json_reply({"name": (await _at_version(call, model_id, version)).id, "ready": True})


@router.post(
    "/models/{model_id}/versions/{version}/infer", **documented(InferRequest, InferResponse, also=[tensors.BINARY])
)
async def v2_infer_version(call: CurrentCall, model_id: ModelId, version: Version) -> Reply:
    """Predict, if the model is at this version."""
    return await _infer(call, await read_bytes(call), await _at_version(call, model_id, version))


async def _at_version(call: Call, model_id: str, wanted: str) -> Entry:
    try:
        entry = await call.entry(model_id, int(wanted) if wanted.isdecimal() and len(wanted) < 19 else None)
    except StaleVersion:
        entry = await call.entry(model_id)
    if str(entry.version) != wanted:
        raise NotFound(f"Model '{model_id}' has no version '{shorten(wanted)}'; ask for {entry.version}, or for none.")
    return entry


def _metadata(entry: Entry) -> Reply:
    schema = entry.model.schema
    inputs = [("input", "FP64", [-1, len(schema.features)])]
    if schema.categorical or schema.dates:
        kinds = {"number": "number", "datetime": "text"}
        inputs = [(each.name, DATATYPES[kinds.get(each.type, each.kind)], [-1, 1]) for each in schema.features]
    outputs = [(name, *each) for name, each in _outputs(entry.model, entry.model.settings.k).items()]
    shown = {
        side: [dict(zip(("name", "datatype", "shape"), tensor, strict=True)) for tensor in listed]
        for side, listed in (("inputs", inputs), ("outputs", outputs))
    }
    return json_reply({"name": entry.id, "versions": [str(entry.version)], "platform": "knn-service", **shown})


def _outputs(model: Model, k: int) -> dict[str, tuple[str, list[int]]]:
    """Each output's datatype and shape."""
    outputs = {"predict": ("FP64", [-1, 1])}
    if model.rows.classes:
        label, count = DATATYPES[model.schema.label_kind], len(model.rows.classes.codes)
        outputs = {"predict": (label, [-1, 1]), "predict_proba": ("FP64", [-1, count]), "classes": (label, [count])}
    id_type = DATATYPES[model.schema.id_kind or "integer"]
    return outputs | {"neighbor_ids": (id_type, [-1, k]), "distances": ("FP64", [-1, k])}


async def _infer(call: Call, body: bytes, entry: Entry) -> Reply:
    lanes, model = call.context.lanes, entry.model

    def read() -> tuple[InferRequest, Queries]:
        request, source = tensors.read_request(body, call.headers.get(tensors.HEADER_LENGTH), model.schema)
        return request, answers.queries_of(model, source, entry.id)

    request, queries = await call.run(lanes.for_size(len(body)), read)
    asked = PredictRequest(rows=[], **request.parameters.model_dump(include={"k", "weights"}))
    lane = lanes.for_cost(answers.cost(model, asked, len(queries.points)))
    reply = await call.run(lane, _inferred, entry, request, asked, queries, call.context.settings.max_response)
    call.context.metrics.rows_predicted.inc(len(queries.points))
    return reply


def _inferred(entry: Entry, request: InferRequest, asked: PredictRequest, queries: Queries, limit: int) -> Reply:
    model = entry.model
    offered = _outputs(model, asked.k or model.settings.k)
    wanted = request.wanted([name for name in offered if name.startswith("predict")])
    if unknown := [name for name in wanted if name not in offered]:
        raise Invalid(f"Model '{entry.id}' has no output '{shorten(unknown[0])}'; ask for {listing(list(offered))}.")
    answers.admit_search(model, asked, queries, None)
    admit(8 * len(queries.points) * sum(offered[name][1][-1] for name in wanted if name != "classes"), limit)
    prediction = model.vote(answers.search(model, asked, queries), asked.weights)
    makers: dict[str, Callable[[], Any]] = {
        "predict": lambda: predicted_labels(model, prediction).to_numpy()[:, None],
        "predict_proba": prediction.probability_matrix,
        "classes": lambda: np.array(model.rows.classes and model.rows.classes.ascending, object),
        "neighbor_ids": lambda: model.rows.ids(prediction.neighbors.rows),
        "distances": lambda: prediction.neighbors.distances,
    }
    head: dict[str, Any] = {"model_name": entry.id, "model_version": str(entry.version)}
    head |= {"id": request.id} if request.id is not None else {}
    if queries.warnings:
        head["parameters"] = {"warnings": " ".join(map(_sentence, queries.warnings))}
    outputs = [tensors.Output(name, offered[name][0], makers[name](), binary) for name, binary in wanted.items()]
    return tensors.write_response(head, outputs, limit)


def _sentence(warning: Any) -> str:
    """The protocol's parameters hold no objects."""
    place = ", ".join(f"{key} {warning[key]}" for key in ("row", "feature") if key in warning)
    return f"({place}) {warning['msg']}" if place else warning["msg"]
