"""Creating, describing, changing, exporting and deleting models."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.output.encoding import Reply, etag, json_reply
from knn_service.api.schemas.requests import FitRequest, PageQuery, ReadQuery, SurveyRequest
from knn_service.api.schemas.responses import Description, ModelList
from knn_service.errors import Conflict, StaleVersion, refusal
from knn_service.media_types import PARQUET
from knn_service.model import Choices, Model, describe, export_model, import_model
from knn_service.registry import ID_PATTERN, Draft, Entry
from knn_service.tables import Survey, export_note, infer_table, opened, survey
from knn_service.validation import Frozen

router = APIRouter(tags=["models"])


@router.post("/models", status_code=201, response_model=Description)
@Facts(FitRequest, errors=[409])
async def create_model(call: CurrentCall) -> Reply:
    """Upload a table and fit a model, or import an exported one."""
    upload = await read_upload(call, FitRequest)
    return await _store(call, upload, upload.fields.id)


@router.get("/models", response_model=ModelList)
@Facts(permission="read")
async def list_models(call: CurrentCall, query: Annotated[PageQuery, Query()]) -> Reply:
    """Summaries, a page at a time."""
    models, cursor = await call.run(call.context.lanes.storage, call.context.registry.list, query.limit, query.cursor)
    return json_reply({"models": models, "next_cursor": cursor})


@router.get("/models/{model_id}", response_model=Description)
@Facts(permission="read")
async def describe_model(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Reply:
    """Settings, features, classes and warnings."""
    return await call.run(call.context.lanes.quick, _described, await call.entry(model_id, query.min_version))


@router.put(
    "/models/{model_id}", responses={201: {"model": Description, "description": "Created"}}, response_model=Description
)
@Facts(FitRequest, errors=[409], conditional=True)
async def replace_model(call: CurrentCall, model_id: Annotated[str, Path(pattern=ID_PATTERN)]) -> Reply:
    """Create a model under this id, or replace it in one step. With `If-None-Match: *` it only creates."""
    upload = await read_upload(call, FitRequest)
    if upload.fields.id not in (None, model_id):
        raise refusal("id", f"The path names model '{model_id}' and the field id another; leave the field out.")
    if call.headers.get(b"if-none-match") != b"*":
        return await _store(call, upload, model_id, replace=True, if_match=call.if_match)
    try:
        return await _store(call, upload, model_id)
    except Conflict:
        raise StaleVersion(f"Model '{model_id}' exists; leave If-None-Match out to replace it.") from None


@router.patch("/models/{model_id}", response_model=Description)
@Facts(Choices, errors=[409], conditional=True)
async def change_settings(call: CurrentCall, model_id: ModelId) -> Reply:
    """Change settings and refit on the stored rows."""
    changes = (await read_upload(call, Choices)).fields
    refit = call.context.registry.refit
    return await call.run(call.context.lanes.long, lambda: _described(refit(model_id, changes, if_match=call.if_match)))


@router.delete("/models/{model_id}", status_code=204, response_model=None)
@Facts(errors=[409], conditional=True)
async def delete_model(call: CurrentCall, model_id: ModelId, _: Annotated[Frozen, Query()]) -> Response:
    """Remove a model and its rows."""
    await call.run(call.context.lanes.storage, call.context.registry.delete, model_id, if_match=call.if_match)
    return Response(status_code=204)


@router.get("/models/{model_id}/export", response_class=Response, response_model=None)
@Facts(also_gives=[PARQUET])
async def export(call: CurrentCall, model_id: ModelId, query: Annotated[ReadQuery, Query()]) -> Reply:
    """The whole model as one Parquet file. Posting it to /models gives the same model back."""
    entry = await call.entry(model_id, query.min_version)
    data = await call.run(call.context.lanes.for_size(entry.model.nbytes), export_model, entry.model)
    saved_as = (b"content-disposition", f'attachment; filename="{entry.id}.parquet"'.encode())
    return Reply([data], PARQUET, headers=[etag(entry.version), saved_as])


@router.post("/columns", response_model=Survey)
@Facts(SurveyRequest, permission="read")
async def survey_columns(call: CurrentCall) -> Reply:
    """The columns of a table, and what fitting would make of each. Nothing is stored."""
    upload = await read_upload(call, SurveyRequest)
    lane = call.context.lanes.for_size(upload.size)
    return await call.run(lane, lambda: json_reply(survey(upload.take()).model_dump()))


async def _store(call: Call, upload: Upload[FitRequest], model_id: str | None, **conditions: Any) -> Reply:
    context = call.context

    def store() -> Reply:
        entry, created = context.registry.create(model_id, partial(_build, upload), **conditions)
        return _described(entry, location=f"{context.settings.root_path}/models/{entry.id}" if created else None)

    lane = (
        context.lanes.long if upload.fields.projection or upload.fields.learns else context.lanes.for_write(upload.size)
    )
    return await call.run(lane, store)


def _build(upload: Upload[FitRequest]) -> Model | Draft:
    fields = upload.fields
    source = opened(upload.take())
    if export_note(source) is None:
        return Draft(infer_table(source, fields.roles), fields.choices)
    for extra in sorted(fields.model_fields_set - {"id", "rows"}):
        raise refusal(extra, f"An export brings its own settings; remove '{extra}', and PATCH the model afterwards.")
    return import_model(source)


def _described(entry: Entry, location: str | None = None) -> Reply:
    head = {"id": entry.id, "version": entry.version, "created_at": entry.created_at, "updated_at": entry.updated_at}
    description = head | describe(entry.model)
    if location is None:
        return json_reply(description, headers=[etag(entry.version)])
    return json_reply(description, 201, [etag(entry.version), (b"location", location.encode())])
