"""How good a model is, why, and better settings."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from knn_service import quality
from knn_service.api.context.access import require
from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.output.encoding import Reply, admit, etag, json_reply, preferred
from knn_service.api.output.json import head_of
from knn_service.api.output.problems import InvalidPath
from knn_service.api.output.progress import Report, wants_progress, with_progress
from knn_service.api.schemas.requests import MAX_SAMPLE, EvaluateRequest, ReadQuery, SuspectsQuery, TuneRequest
from knn_service.api.schemas.responses import Components, SuspectList, Tuned
from knn_service.errors import Conflict, Fault, StaleVersion
from knn_service.media_types import CSV, EVENTS
from knn_service.quality.components import components
from knn_service.registry import Entry
from knn_service.tables import Table, apply_schema, write_csv

router = APIRouter(tags=["judging"])


@router.post("/models/{model_id}/evaluate", response_model=quality.Evaluation)
@Facts(EvaluateRequest, also_gives=[CSV], permission="read")
async def evaluate(call: CurrentCall, model_id: ModelId) -> Reply:
    """Score labeled rows or, with `{}`, every training row with itself left out. As CSV: a line for each row."""
    upload = await read_upload(call, EvaluateRequest)
    entry = await call.entry(model_id, upload.fields.min_version)
    if preferred(call.headers.get(b"accept"), (CSV,)) == CSV:
        if upload.source is None:
            require(call, "write")  # the lines show the training rows' ids and labels
        return await call.run(call.context.lanes.long, _each_row, entry, upload, call.context.settings.max_response)
    return await call.run(call.context.lanes.long, _evaluated, entry, upload)


@router.post("/models/{model_id}/tune", response_model=Tuned)
@Facts(TuneRequest, also_gives=[EVENTS], errors=[409])
async def tune(call: CurrentCall, model_id: ModelId) -> Response:
    """Search for better settings. With `Accept: text/event-stream`: `progress` events, then `result` or `error`."""
    request = (await read_upload(call, TuneRequest)).fields
    lane = call.context.lanes.long
    entry = await call.entry(model_id, request.min_version)
    if request.apply:  # another worker's write that this one has yet to see would end the tuning in a 409
        with suppress(StaleVersion):
            await call.entry(model_id, entry.version + 1)
        entry = await call.entry(model_id)
    if wants_progress(call):
        return with_progress(call, lane, partial(_tuned, call, entry, request))
    result = await call.run(lane, _tuned, call, entry, request, lambda progress: None)
    return json_reply(result, headers=[etag(result["version"])])


@router.get("/models/{model_id}/diagnostics", response_model=quality.Diagnostics)
@Facts(permission="read")
async def diagnose(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Reply:
    """The curse of dimensionality, measured on this model, with advice."""
    entry = await call.entry(model_id, query.min_version)
    return await call.run(call.context.lanes.long, lambda: _report(entry, quality.diagnose(entry.model)))


@router.get("/models/{model_id}/suspects", response_model=SuspectList)
@Facts()
async def find_suspects(call: CurrentCall, model_id: ModelId, query: Annotated[SuspectsQuery, Query()]) -> Reply:
    """The training rows that are most likely to be mislabeled, each with what its neighbors say."""
    entry = await call.entry(model_id, query.min_version)
    return await call.run(call.context.lanes.long, lambda: _report(entry, quality.suspects(entry.model, query.limit)))


@router.get("/models/{model_id}/components", response_model=Components)
@Facts(permission="read")
async def find_components(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Reply:
    """The first two principal components of the scaled numeric features, on at most 5,000 rows."""
    entry = await call.entry(model_id, query.min_version)
    count = len(entry.model.schema.numeric)
    if count < 2:
        detail = f"Two components need two numeric features, and model '{model_id}' has {count}; plot its features."
        raise InvalidPath(detail, [Fault("model_id", "fewer than two numeric features")])
    return await call.run(call.context.lanes.long, lambda: _report(entry, components(entry.model, MAX_SAMPLE)))


def _report(entry: Entry, result: BaseModel) -> Reply:
    return json_reply(head_of(entry) | result.model_dump(), headers=[etag(entry.version)])


def _test_rows(entry: Entry, upload: Upload[EvaluateRequest]) -> Table | None:
    if upload.source is None:
        return None
    column = upload.fields.label_column
    return apply_schema(upload.take(), entry.model.schema, "evaluate", model_id=entry.id, label_column=column)


def _evaluated(entry: Entry, upload: Upload[EvaluateRequest]) -> Reply:
    return _report(entry, quality.evaluate(entry.model, _test_rows(entry, upload), upload.fields))


def _each_row(entry: Entry, upload: Upload[EvaluateRequest], limit: int) -> Reply:
    frame = quality.evaluate_each(entry.model, _test_rows(entry, upload), upload.fields)
    admit(2 * frame.estimated_size(), limit)
    return Reply([write_csv(frame)], f"{CSV}; charset=utf-8", headers=[etag(entry.version)])


def _tuned(call: Call, entry: Entry, request: TuneRequest, report: Report) -> dict[str, Any]:
    tuning = quality.tune(entry.model, request, lambda progress: report(progress.model_dump()))
    if request.apply:
        try:
            entry = call.context.registry.refit(entry.id, tuning.best, if_match={entry.version})
        except StaleVersion:
            raise Conflict(f"Model '{entry.id}' changed while it was being tuned; tune it again.") from None
    return head_of(entry) | {"applied": request.apply} | tuning.model_dump(exclude_unset=True)
