"""A model's training rows."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query

from knn_service import model as models
from knn_service import work
from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.input.text_fields import typed_fields
from knn_service.api.output.encoding import Reply, check_size, encode_in_slices, etag, json_reply
from knn_service.api.output.json import head_of
from knn_service.api.schemas.requests import AddRequest, DeleteRowsQuery, RowFilter, RowsQuery
from knn_service.api.schemas.responses import RowPage, RowsAdded, RowsDeleted, RowsEdited
from knn_service.errors import Fault, Invalid
from knn_service.model import Edit, Filter, Model, RowChoice, Where, Written, choose, page, records
from knn_service.predict import VALUE_BYTES, record_bytes
from knn_service.registry import Entry
from knn_service.tables import Notice, apply_schema
from knn_service.validation import validated

router = APIRouter(tags=["rows"])


@router.post("/models/{model_id}/rows", response_model=RowsAdded)
@Facts(AddRequest, errors=[409], conditional=True)
async def add_rows(call: CurrentCall, model_id: ModelId) -> Reply:
    """Add training rows. A row whose id exists replaces that row, and keeps the metadata that is left out."""
    upload = await read_upload(call, AddRequest)
    return await call.run(call.context.lanes.for_write(call.context.effort(upload.size)), _add, call, model_id, upload)


@router.get("/models/{model_id}/rows", response_model=RowPage)
@Facts(errors=[413])
async def list_rows(call: CurrentCall, model_id: ModelId, query: Annotated[RowsQuery, Query()]) -> Reply:
    """Training rows in order of arrival, all or by `id` and `where`: a page at a time, or a sample."""
    if query.sample and query.cursor:
        raise Invalid("A sample has no pages; give sample or cursor.", [Fault("cursor", "not with sample")])
    where = (
        None if query.where is None else validated(RowFilter, typed_fields(RowFilter, [("where", query.where)])).where
    )
    entry = await call.entry(model_id, query.min_version)
    limit = call.context.settings.max_response
    size = min(query.sample or query.limit, len(query.id or ()) or entry.model.n_rows) * record_bytes(entry.model)
    check_size(size, limit)
    lanes = call.context.lanes
    is_slow = where and lanes.for_cost(Filter(entry.model.rows, where).cost()) is lanes.long
    return await call.run(lanes.long if is_slow else lanes.for_size(size), _listed, entry, query, where, limit)


@router.patch("/models/{model_id}/rows", response_model=RowsEdited)
@Facts(Edit, errors=[409], conditional=True)
async def edit_rows(call: CurrentCall, model_id: ModelId) -> Reply:
    """Give some rows a new label, new values or both. They keep everything else, and their place in the order."""
    edit = (await read_upload(call, Edit)).fields
    return await _write(call, model_id, partial(models.edit_rows, edit=edit), "n_changed")


@router.post("/models/{model_id}/rows/delete", response_model=RowsDeleted)
@Facts(RowChoice, errors=[409], conditional=True)
async def delete_chosen_rows(call: CurrentCall, model_id: ModelId) -> Reply:
    """Remove training rows by `ids` or `where`. Within a minute their values are erased from the database."""
    choice = (await read_upload(call, RowChoice)).fields
    return await _write(call, model_id, partial(models.delete_rows, choice=choice), "n_deleted")


@router.delete("/models/{model_id}/rows", response_model=RowsDeleted)
@Facts(errors=[409], conditional=True)
async def delete_rows(call: CurrentCall, model_id: ModelId, query: Annotated[DeleteRowsQuery, Query()]) -> Reply:
    """Remove a few training rows by id: all of them, or none if one is unknown."""
    return await _write(call, model_id, partial(models.delete_rows, choice=RowChoice(ids=[*query.id])), "n_deleted")


def _head(entry: Entry, warnings: list[Notice]) -> dict[str, Any]:
    head = head_of(entry) | {"n_rows": entry.model.n_rows}
    return head | {"warnings": warnings} if warnings else head


async def _write(call: Call, model_id: str, write: Callable[[Model], Written], count: str) -> Reply:
    context = call.context
    entry, written = await call.run(
        context.lanes.storage, context.registry.write_rows, model_id, write, if_match=call.if_match
    )
    answer = _head(entry, written.warnings) | {count: len(written.change.removed)}
    return json_reply(answer, headers=[etag(entry.version)])


def _add(call: Call, model_id: str, upload: Upload[AddRequest]) -> Reply:
    source = upload.take()
    columns = upload.fields.model_dump(include={"label_column", "id_column"})

    def write(model: Model) -> Written:
        return models.add_rows(model, apply_schema(source, model.schema, "add", model_id=model_id, **columns))

    entry, (_, change, warnings) = call.context.registry.write_rows(model_id, write, if_match=call.if_match)
    assert change.added is not None and change.added.ids is not None
    ids = change.added.ids
    head = _head(entry, warnings) | {"n_added": len(ids) - len(change.removed), "n_replaced": len(change.removed)}
    with work.running(work.Job()):  # the rows are stored, so no limit may now turn the answer into an error
        pieces = encode_in_slices(head, lambda part: {"row_ids": ids[part].to_list()}, len(ids), VALUE_BYTES, 2**63)
    return Reply(pieces, headers=[etag(entry.version)])


def _listed(entry: Entry, query: RowsQuery, where: Where | None, limit: int) -> Reply:
    rows = entry.model.rows
    among: np.ndarray | None = None
    head = _head(entry, [])
    if query.id or where:
        among, warnings = choose(rows, query.id, where)
        head = _head(entry, warnings) | {"n_matching": len(among)}
    if query.sample:
        numbers, head["next_cursor"] = rows.sample(query.sample, among), None
    else:
        numbers, head["next_cursor"] = page(entry.model, query.cursor, query.limit, among)
    size = record_bytes(entry.model)
    pieces = encode_in_slices(head, lambda part: {"rows": records(rows, numbers[part])}, len(numbers), size, limit)
    return Reply(pieces, headers=[etag(entry.version)])
