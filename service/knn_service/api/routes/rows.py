"""A model's training rows."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from knn_service import work
from knn_service.api.context.request import Call, CurrentCall, ModelId
from knn_service.api.facts import Facts
from knn_service.api.input.bodies import Upload, read_upload
from knn_service.api.output.encoding import OBJECT_OVERHEAD, Reply, check_size, encode_in_slices, etag, json_reply
from knn_service.api.output.json import head_of
from knn_service.api.schemas.requests import AddRequest, DeleteRowsQuery, RowsQuery
from knn_service.api.schemas.responses import RowPage, RowsAdded, RowsChanged
from knn_service.errors import Fault, Invalid
from knn_service.model import Model, page, records
from knn_service.predict import VALUE_BYTES, record_bytes
from knn_service.registry import Entry
from knn_service.tables import Notice, Table, apply_schema

router = APIRouter(tags=["rows"])


@router.post("/models/{model_id}/rows", response_model=RowsAdded)
@Facts(AddRequest, errors=[409], conditional=True)
async def add_rows(call: CurrentCall, model_id: ModelId) -> Reply:
    """Add training rows. A row whose id exists replaces that row."""
    upload = await read_upload(call, AddRequest)
    return await call.run(call.context.lanes.for_write(upload.size), _add, call, model_id, upload)


@router.get("/models/{model_id}/rows", response_model=RowPage)
@Facts(errors=[413])
async def list_rows(call: CurrentCall, model_id: ModelId, query: Annotated[RowsQuery, Query()]) -> Reply:
    """Training rows in order of arrival: a page at a time, or a sample."""
    if query.sample and query.cursor:
        raise Invalid("A sample has no pages; give sample or cursor.", [Fault("cursor", "not with sample")])
    entry = await call.entry(model_id, query.min_version)
    limit = call.context.settings.max_response
    size = min(query.sample or query.limit, entry.model.n_rows) * record_bytes(entry.model)
    check_size(size, limit)
    return await call.run(call.context.lanes.for_size(size), _listed, entry, query, limit)


@router.delete("/models/{model_id}/rows", response_model=RowsChanged)
@Facts(errors=[409], conditional=True)
async def delete_rows(call: CurrentCall, model_id: ModelId, query: Annotated[DeleteRowsQuery, Query()]) -> Reply:
    """Remove training rows by id: all of them, or none if one is unknown."""
    delete = call.context.registry.delete_rows
    entry = await call.run(call.context.lanes.storage, delete, model_id, query.id, if_match=call.if_match)
    return json_reply(_head(entry), headers=[etag(entry.version)])


def _head(entry: Entry) -> dict[str, Any]:
    return head_of(entry) | {"n_rows": entry.model.n_rows}


def _add(call: Call, model_id: str, upload: Upload[AddRequest]) -> Reply:
    source = upload.take()
    columns = upload.fields.model_dump(include={"label_column", "id_column"})
    warnings: list[Notice] = []
    rows_before = 0

    def read(model: Model) -> Table:
        nonlocal rows_before
        rows_before = model.n_rows
        table = apply_schema(source, model.schema, "add", model_id=model_id, **columns)
        warnings[:] = table.warnings
        return table

    entry, ids = call.context.registry.add_rows(model_id, read, if_match=call.if_match)
    n_added = entry.model.n_rows - rows_before
    head = _head(entry) | {"n_added": n_added, "n_replaced": len(ids) - n_added}
    if warnings:
        head["warnings"] = warnings
    with work.running(work.Job()):  # the rows are stored, so no limit may now turn the answer into an error
        pieces = encode_in_slices(head, lambda part: {"row_ids": ids[part].to_list()}, len(ids), VALUE_BYTES, 2**63)
    return Reply(pieces, headers=[etag(entry.version)])


def _listed(entry: Entry, query: RowsQuery, limit: int) -> Reply:
    rows = entry.model.rows
    size = record_bytes(entry.model)
    head = _head(entry) | {"next_cursor": None}
    if query.sample:
        numbers = rows.sample(query.sample)
        pieces = encode_in_slices(head, lambda part: {"rows": records(rows, numbers[part])}, len(numbers), size, limit)
    else:
        work.reserve(OBJECT_OVERHEAD * size * min(query.limit, rows.count))
        found, head["next_cursor"] = page(rows, query.cursor, query.limit)
        pieces = encode_in_slices(head, lambda part: {"rows": found[part]}, len(found), size, limit)
    return Reply(pieces, headers=[etag(entry.version)])
