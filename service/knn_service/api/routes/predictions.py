"""Predictions and neighbors."""

from dataclasses import replace

import numpy as np
from fastapi import APIRouter

from knn_service.api.context.access import is_discreet
from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.input.json_body import SMALL_BYTES
from knn_service.api.input.receiving import receive_if_small
from knn_service.api.output.encoding import Reply, etag, preferred
from knn_service.api.output.files import file_answer
from knn_service.api.output.json import json_answer
from knn_service.api.routes.shortcut import answer_small
from knn_service.api.schemas.requests import MAX_SAMPLE, NeighborsRequest, PredictRequest, PreviewRequest
from knn_service.api.schemas.responses import NeighborLists, Predictions
from knn_service.media_types import CSV, JSON, NPY, NPZ, PARQUET
from knn_service.model import Queries, find_ids
from knn_service.predict import Predictor
from knn_service.registry import Entry
from knn_service.tables import JsonRows

router = APIRouter(tags=["predictions"])

PREDICTION_FILES = (CSV, PARQUET, NPY)
NEIGHBOR_FILES = (NPZ,)


@router.post("/models/{model_id}/predict", response_model=Predictions)
@Facts(PredictRequest, also_gives=PREDICTION_FILES, permission="predict", serves_shards=True, routine=True, direct=True)
async def predict(call: CurrentCall, model_id: ModelId) -> Reply:
    """A prediction for each row, with probabilities and explanations on request."""
    return await _answer(call, model_id, PredictRequest, PREDICTION_FILES)


@router.post("/models/{model_id}/neighbors", response_model=NeighborLists)
@Facts(NeighborsRequest, also_gives=NEIGHBOR_FILES, permission="read", serves_shards=True, routine=True, direct=True)
async def find_neighbors(call: CurrentCall, model_id: ModelId) -> Reply:
    """The ids of the nearest training rows and their distances, nearest first."""
    return await _answer(call, model_id, NeighborsRequest, NEIGHBOR_FILES)


@router.post("/models/{model_id}/preview", response_model=Predictions)
@Facts(PreviewRequest, also_gives=PREDICTION_FILES, permission="read")
async def preview(call: CurrentCall, model_id: ModelId) -> Reply:
    """Predict with other settings, on at most 5,000 of the training rows. Nothing is stored."""
    upload = await read_upload(call, PreviewRequest)
    entry = await call.entry(model_id, upload.fields.min_version)
    trial = await call.run(call.context.lanes.long, _refitted, entry, upload.fields)
    media_type = preferred(call.headers.get(b"accept"), PREDICTION_FILES)
    return await _answer_in_lanes(call, trial, Predictor(trial.model, upload.fields), upload, media_type)


async def _answer(
    call: Call, model_id: str, schema: type[PredictRequest | NeighborsRequest], files: tuple[str, ...]
) -> Reply:
    await receive_if_small(call)
    upload = await read_upload(call, schema)
    discreet = is_discreet(call, upload.fields)
    entry = await call.entry(model_id, upload.fields.min_version)
    media_type = preferred(call.headers.get(b"accept"), files)
    if media_type == JSON and upload.size <= SMALL_BYTES and type(upload.source) is JsonRows:
        pieces = await answer_small(call, entry, upload.fields, upload.source, discreet)
        if pieces:
            return Reply(pieces)
    predictor = Predictor(entry.model, upload.fields, discreet=discreet)
    reply = await _answer_in_lanes(call, entry, predictor, upload, media_type)
    call.context.metrics.count_predictions(entry, predictor.tally)
    return reply


async def _answer_in_lanes(call: Call, entry: Entry, predictor: Predictor, upload: Upload, media_type: str) -> Reply:
    lanes = call.context.lanes
    waits = entry.model.is_sharded and upload.source is None  # for the rows of `ids`
    lane = lanes.long if waits else call.context.lane_for_queries(entry.model, upload.size)
    queries = await call.run(lane, lambda: predictor.read(upload.take_any(), entry.id))
    lane = lanes.for_cost(predictor.cost(len(queries.points)))
    return await call.run(lane, _reply, entry, predictor, queries, media_type, call.context.settings.max_response)


def _reply(entry: Entry, predictor: Predictor, queries: Queries, media_type: str, limit: int) -> Reply:
    if media_type == JSON:
        return Reply(json_answer(entry, predictor, queries, limit))
    data, n_warnings = file_answer(predictor, queries, media_type, limit)
    headers = [etag(entry.version), (b"x-warnings", b"%d" % n_warnings)]
    content_type = f"{CSV}; charset=utf-8" if media_type == CSV else media_type
    return Reply([data], content_type, headers=headers)


def _refitted(entry: Entry, request: PreviewRequest) -> Entry:
    rows = entry.model.rows
    asked = find_ids(rows, request.ids or ())
    sample = rows.in_order(np.union1d(rows.sample(MAX_SAMPLE), asked[asked >= 0]))
    return replace(entry, model=entry.model.refit(request.settings, sample))
