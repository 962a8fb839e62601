"""The Open Inference Protocol over REST, as KServe, MLServer and Triton speak it."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Path

from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import PROBE, Facts
from knn_service.api.input.receiving import read_bytes
from knn_service.api.output.encoding import Reply, json_reply
from knn_service.api.v2.inference import infer, model_metadata, predictor_for
from knn_service.api.v2.schemas import (
    InferRequest,
    InferResponse,
    Liveness,
    ModelMetadata,
    Readiness,
    ServerMetadata,
)
from knn_service.api.v2.tensors import HEADER_LENGTH, read_request
from knn_service.errors import NotFound, StaleVersion, shorten
from knn_service.media_types import BINARY
from knn_service.model import Queries
from knn_service.predict import Predictor
from knn_service.registry import Entry

router = APIRouter(prefix="/v2", tags=["inference protocol"])

VersionInPath = Annotated[str, Path(examples=["1"], description="Only a model's current version is served.")]


@router.get("", response_model=ServerMetadata)
@Facts(permission="predict", needs_kernels=False)
async def v2_describe_server() -> Reply:
    """The server's name, version and extensions."""
    return json_reply({"name": "knn-service", "version": version("knn-service"), "extensions": ["binary_tensor_data"]})


@router.get("/health/live", response_model=Liveness)
@PROBE
async def v2_check_health() -> Reply:
    """Whether the process is alive."""
    return json_reply({"live": True})


@router.get("/health/ready", response_model=Readiness)
@Facts(errors=[503], permission="none", needs_kernels=False, routine=True)
async def v2_check_readiness(call: CurrentCall) -> Reply:
    """Whether models can be served."""
    call.context.require_ready()
    return json_reply({"ready": True})


@router.get("/models/{model_id}", response_model=ModelMetadata)
@Facts(permission="predict", serves_shards=True)
async def v2_describe_model(call: CurrentCall, model_id: ModelId) -> Reply:
    """A model's current version, inputs and outputs."""
    return json_reply(model_metadata(await call.entry(model_id)))


@router.get("/models/{model_id}/ready", response_model=Readiness)
@Facts(permission="predict", serves_shards=True, routine=True)
async def v2_check_model(call: CurrentCall, model_id: ModelId) -> Reply:
    """Whether a model exists and, if it is sharded, has all its shards."""
    return await _readiness(call, await call.entry(model_id))


@router.post("/models/{model_id}/infer", response_model=InferResponse)
@Facts(InferRequest, also_gives=[BINARY], permission="predict", serves_shards=True, routine=True)
async def v2_infer(call: CurrentCall, model_id: ModelId) -> Reply:
    """Predict from one `[n, d]` tensor, or from one tensor for each feature."""
    return await _infer(call, await read_bytes(call), await call.entry(model_id))


@router.get("/models/{model_id}/versions/{version}", response_model=ModelMetadata)
@Facts(permission="predict", serves_shards=True)
async def v2_describe_version(call: CurrentCall, model_id: ModelId, version: VersionInPath) -> Reply:
    """A model's inputs and outputs, if it is at this version."""
    return json_reply(model_metadata(await _at_version(call, model_id, version)))


@router.get("/models/{model_id}/versions/{version}/ready", response_model=Readiness)
@Facts(permission="predict", serves_shards=True, routine=True)
async def v2_check_version(call: CurrentCall, model_id: ModelId, version: VersionInPath) -> Reply:
    """Whether a model is at this version."""
    return await _readiness(call, await _at_version(call, model_id, version))


@router.post("/models/{model_id}/versions/{version}/infer", response_model=InferResponse)
@Facts(InferRequest, also_gives=[BINARY], permission="predict", serves_shards=True, routine=True)
async def v2_infer_version(call: CurrentCall, model_id: ModelId, version: VersionInPath) -> Reply:
    """Predict, if the model is at this version."""
    return await _infer(call, await read_bytes(call), await _at_version(call, model_id, version))


async def _readiness(call: Call, entry: Entry) -> Reply:
    if entry.model.is_sharded:
        await call.run(call.context.lanes.long, entry.model.check_ready)
    return json_reply({"name": entry.id, "ready": True})


async def _at_version(call: Call, model_id: str, wanted: str) -> Entry:
    try:
        entry = await call.entry(model_id, int(wanted) if wanted.isdecimal() and len(wanted) < 19 else None)
    except StaleVersion:
        entry = await call.entry(model_id)
    if str(entry.version) != wanted:
        raise NotFound(f"Model '{model_id}' has no version '{shorten(wanted)}'; ask for {entry.version}, or for none.")
    return entry


async def _infer(call: Call, body: bytes, entry: Entry) -> Reply:
    lanes = call.context.lanes

    def read() -> tuple[InferRequest, Predictor, Queries]:
        request, source = read_request(body, call.headers.get(HEADER_LENGTH), entry.model.schema)
        predictor = predictor_for(call, entry, request)
        return request, predictor, predictor.read(source, entry.id)

    request, predictor, queries = await call.run(call.context.lane_for_queries(entry.model, len(body)), read)
    lane = lanes.for_cost(predictor.cost(len(queries.points)))
    reply = await call.run(lane, infer, entry, request, predictor, queries, call.context.settings.max_response)
    call.context.metrics.count_predictions(entry, predictor.tally)
    return reply
