"""Predictions and neighbors."""

from dataclasses import replace

from fastapi import APIRouter
from pydantic import ValidationError

from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.input.bodies import read_upload, small_json
from knn_service.api.openapi import documented
from knn_service.api.output import json as answers
from knn_service.api.output.encoding import CSV, JSON, NPY, NPZ, PARQUET, Reply, check_size, etag, preferred
from knn_service.api.output.files import file_answer
from knn_service.api.schemas.requests import MAX_SAMPLE, NeighborsRequest, PredictRequest, PreviewRequest
from knn_service.api.schemas.responses import NeighborLists, Predictions
from knn_service.model import Choices, Queries
from knn_service.registry import Entry

router = APIRouter(tags=["predictions"])

# How long one answer may keep the event loop to itself: as a rule, and when the index is of no help.
LOOP_MICROSECONDS, WORST_LOOP_MICROSECONDS = 2_000, 50_000
PREDICTION_TYPES, NEIGHBOR_TYPES = (JSON, CSV, PARQUET, NPY), (JSON, NPZ)


@router.post("/models/{model_id}/predict", **documented(PredictRequest, Predictions, also=PREDICTION_TYPES[1:]))
async def predict(call: CurrentCall, model_id: ModelId) -> Reply:
    """A prediction for each row, with probabilities and explanations on request."""
    media = preferred(call.headers.get(b"accept"), PREDICTION_TYPES)
    at_once = media == JSON and _answer_at_once(call, model_id, PredictRequest, await small_json(call))
    return at_once or await _answer_in_lanes(call, model_id, PredictRequest, media)


@router.post("/models/{model_id}/neighbors", **documented(NeighborsRequest, NeighborLists, also=NEIGHBOR_TYPES[1:]))
async def find_neighbors(call: CurrentCall, model_id: ModelId) -> Reply:
    """The ids of the nearest training rows and their distances, nearest first."""
    media = preferred(call.headers.get(b"accept"), NEIGHBOR_TYPES)
    at_once = media == JSON and _answer_at_once(call, model_id, NeighborsRequest, await small_json(call))
    return at_once or await _answer_in_lanes(call, model_id, NeighborsRequest, media)


@router.post("/models/{model_id}/preview", **documented(PreviewRequest, Predictions, also=PREDICTION_TYPES[1:]))
async def preview(call: CurrentCall, model_id: ModelId) -> Reply:
    """Predict with other settings, on at most 5,000 of the training rows. Nothing is stored."""
    media = preferred(call.headers.get(b"accept"), PREDICTION_TYPES)
    return await _answer_in_lanes(call, model_id, PreviewRequest, media)


def _answer_at_once(call: Call, model_id: str, schema: type[NeighborsRequest], body: bytes | None) -> Reply | None:
    """Handing a few ordinary rows to a thread costs more than answering them. Anything else gives None."""
    context = call.context
    if body is None or (entry := context.registry.peek(model_id)) is None or b"if-match" in call.headers:
        return None
    try:
        request = schema.model_validate_json(body)
    except ValidationError:
        return None
    if request.feature_names or (request.min_version or 0) > entry.version:
        return None
    if answers.cost(entry.model, request, len(request.rows)) > LOOP_MICROSECONDS:
        return None
    if answers.worst_cost(entry.model, len(request.rows)) > WORST_LOOP_MICROSECONDS:
        return None
    if (queries := entry.model.encoder.of_plain(request.rows)) is None:
        return None
    answer = answers.small_answer(entry, request, queries)
    check_size(len(answer), context.settings.max_response)
    context.metrics.rows_predicted.inc(len(request.rows))
    return Reply([answer])


async def _answer_in_lanes(call: Call, model_id: str, schema: type[NeighborsRequest], media: bytes) -> Reply:
    upload, lanes = await read_upload(call, schema), call.context.lanes
    request, entry = upload.fields, await call.entry(model_id, upload.fields.min_version)
    if isinstance(request, PreviewRequest):
        entry = await call.run(lanes.long, _trial, entry, request.settings)
    queries = await call.run(
        lanes.for_size(upload.size), lambda: answers.queries_of(entry.model, upload.take(), model_id)
    )
    lane = lanes.for_cost(answers.cost(entry.model, request, len(queries.points)))
    reply = await call.run(lane, _answer, entry, request, queries, media, call.context.settings.max_response)
    call.context.metrics.rows_predicted.inc(len(queries.points))
    return reply


def _trial(entry: Entry, changes: Choices) -> Entry:
    return replace(entry, model=entry.model.refit(changes, entry.model.rows.sample(MAX_SAMPLE)))


def _answer(entry: Entry, request: NeighborsRequest, queries: Queries, media: bytes, limit: int) -> Reply:
    answers.admit_search(entry.model, request, queries, limit if media == JSON else None)
    if media == JSON:
        return Reply(answers.json_answer(entry, request, queries, limit))
    headers = [etag(entry.version), (b"x-warnings", b"%d" % len(queries.warnings))]
    content_type = media + b"; charset=utf-8" if media == CSV else media
    return Reply([file_answer(entry.model, request, queries, media, limit)], content_type, headers=headers)
