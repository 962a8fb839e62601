"""Creating, describing, changing, exporting and deleting models."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from starlette.responses import StreamingResponse

from knn_service import work
from knn_service.api.context.access import check_may_create
from knn_service.api.context.pools import Lane
from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.output.encoding import Reply, etag, json_reply
from knn_service.api.output.progress import Report, wants_progress, with_progress
from knn_service.api.schemas.requests import FitRequest, PageQuery, ReadQuery, SurveyRequest
from knn_service.api.schemas.responses import Description, ModelList
from knn_service.errors import refusal
from knn_service.media_types import EVENTS, PARQUET
from knn_service.model import Choices, Model, describe, export_model, export_pieces, import_model
from knn_service.registry import ID_PATTERN, Draft, Entry
from knn_service.tables import Survey, encoded_by, export_note, infer_table, opened, survey
from knn_service.text import Pretrained
from knn_service.validation import Frozen

router = APIRouter(tags=["models"])

EXPORT_PIECES = 32  # to the memory limit
EXPORT_COPIES = 4  # of a piece, while it is written


@router.post("/models", status_code=201, response_model=Description)
@Facts(FitRequest, also_gives=[EVENTS], errors=[409])
async def create_model(call: CurrentCall) -> Response:
    """Upload a table and fit a model, or import an exported one."""
    upload = await read_upload(call, FitRequest)
    check_may_create(call, upload.fields.id)
    return await _store(call, upload, upload.fields.id)


@router.get("/models", response_model=ModelList)
@Facts(permission="read")
async def list_models(call: CurrentCall, query: Annotated[PageQuery, Query()]) -> Reply:
    """Summaries, a page at a time."""
    listing = partial(call.context.registry.list, query.limit, query.cursor, call.key.sees)
    models, cursor = await call.run(call.context.lanes.loading, listing)
    return json_reply({"models": models, "next_cursor": cursor})


@router.get("/models/{model_id}", response_model=Description)
@Facts(permission="read", serves_shards=True)
async def describe_model(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Reply:
    """Settings, features, classes and warnings."""
    return await call.run(call.context.lanes.quick, _described, await call.entry(model_id, query.min_version))


@router.put(
    "/models/{model_id}", responses={201: {"model": Description, "description": "Created"}}, response_model=Description
)
@Facts(FitRequest, also_gives=[EVENTS], errors=[409], conditional=True)
async def replace_model(call: CurrentCall, model_id: Annotated[str, Path(pattern=ID_PATTERN)]) -> Response:
    """Create a model under this id, or replace it in one step. With `If-None-Match: *` it only creates."""
    upload = await read_upload(call, FitRequest)
    if upload.fields.id not in (None, model_id):
        raise refusal("id", f"The path names model '{model_id}' and the field id another; leave the field out.")
    return await _store(call, upload, model_id, replace=True, if_match=call.if_match)


@router.patch("/models/{model_id}", response_model=Description)
@Facts(Choices, also_gives=[EVENTS], errors=[409], conditional=True)
async def change_settings(call: CurrentCall, model_id: ModelId) -> Response:
    """Change settings and refit on the stored rows."""
    changes = (await read_upload(call, Choices)).fields
    registry = call.context.registry
    lane = await _lane_to_refit(call, model_id, changes)
    return await _fit(call, lane, lambda: (registry.refit(model_id, changes, if_match=call.if_match), False))


@router.delete("/models/{model_id}", status_code=204, response_model=None)
@Facts(errors=[409], conditional=True)
async def delete_model(call: CurrentCall, model_id: ModelId, _: Annotated[Frozen, Query()]) -> Response:
    """Remove a model and its rows."""
    await call.run(call.context.lanes.storage, call.context.registry.delete, model_id, if_match=call.if_match)
    call.context.metrics.forget(model_id)
    return Response(status_code=204)


@router.get("/models/{model_id}/export", response_class=Response, response_model=None)
@Facts(also_gives=[PARQUET])
async def export(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Response:
    """The whole model as one Parquet file. Posting it to /models gives the same model back."""
    entry = await call.entry(model_id, query.min_version)
    model = entry.model
    headers = [etag(entry.version), (b"content-disposition", f'attachment; filename="{entry.id}.parquet"'.encode())]
    size = model.rows.row_bytes * model.n_rows
    at_once = call.context.registry.status().memory_limit // EXPORT_PIECES
    lane = call.context.lanes.for_size(size)
    await call.run(lane, work.reserve, EXPORT_COPIES * min(size, at_once))
    if size <= at_once:
        return Reply([await call.run(lane, export_model, model)], PARQUET, headers=headers)
    call.keep_model_in_memory()
    response = StreamingResponse(export_pieces(model, at_once), media_type=PARQUET)
    response.raw_headers += headers
    return response


@router.post("/columns", response_model=Survey)
@Facts(SurveyRequest, permission="read")
async def survey_columns(call: CurrentCall) -> Reply:
    """The columns of a table, and what fitting would make of each. Nothing is stored."""
    upload = await read_upload(call, SurveyRequest)
    lane = call.context.lanes.for_size(upload.size)
    return await call.run(lane, lambda: json_reply(survey(upload.take()).model_dump()))


async def _store(call: Call, upload: Upload[FitRequest], model_id: str | None, **conditions: Any) -> Response:
    lanes = call.context.lanes
    lane = (
        lanes.long
        if upload.fields.projection or upload.fields.learns
        else lanes.for_write(call.context.effort(upload.size))
    )
    call.model_id = model_id or (None if lane is lanes.long else f"new {call.id.decode()}")  # long fits share a line
    return await _fit(
        call,
        lane,
        partial(call.context.registry.create, model_id, partial(_build, upload, call.context.encoder), **conditions),
    )


async def _fit(call: Call, lane: Lane, write: Callable[[], tuple[Entry, bool]]) -> Response:
    """`write` gives the entry, and whether its id is new."""

    def reporting(report: Report) -> dict[str, Any]:
        started = time.monotonic()
        reached = 0.0

        def on_progress(stage: str, fraction: float) -> None:
            nonlocal reached
            reached = max(reached, fraction)  # a stage does not know which others came before it
            report({"stage": stage, "fraction": reached, "elapsed_s": time.monotonic() - started})

        call.job.on_progress = on_progress
        on_progress("started", 0)
        return _description(write()[0])

    def replying() -> Reply:
        entry, created = write()
        return _described(entry, f"{call.context.settings.root_path}/models/{entry.id}" if created else None)

    return with_progress(call, lane, reporting) if wants_progress(call) else await call.run(lane, replying)


async def _lane_to_refit(call: Call, model_id: str, changes: Choices) -> Lane:
    lanes = call.context.lanes
    registry = call.context.registry
    model = (registry.last_known(model_id) or await call.run(lanes.loading, registry.get, model_id)).model
    if model.rebuilds_nothing_for(changes):
        return lanes.storage
    settings = changes.over(model.state.choices)
    return lanes.long if settings.learns or settings.projection else lanes.for_write(model.nbytes)


def _build(upload: Upload[FitRequest], encoder: Pretrained | None) -> Model | Draft:
    fields = upload.fields
    source = opened(upload.take())
    if export_note(source) is None:
        return Draft(encoded_by(infer_table(source, fields.roles), encoder), fields.choices)
    for extra in sorted(fields.model_fields_set - {"id", "rows"}):
        raise refusal(extra, f"An export brings its own settings; remove '{extra}', and PATCH the model afterwards.")
    return import_model(source)


def _description(entry: Entry) -> dict[str, Any]:
    head = {"id": entry.id, "version": entry.version, "created_at": entry.created_at, "updated_at": entry.updated_at}
    return head | {"read_only": entry.is_read_only, "sharded": entry.model.is_sharded} | describe(entry.model)


def _described(entry: Entry, location: str | None = None) -> Reply:
    if location is None:
        return json_reply(_description(entry), headers=[etag(entry.version)])
    return json_reply(_description(entry), 201, [etag(entry.version), (b"location", location.encode())])
