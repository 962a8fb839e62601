"""A request's body: received within the limits, then parsed into checked fields and a source of rows."""

import asyncio
import io
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel
from pydantic_core import from_json
from python_multipart.multipart import parse_options_header
from starlette.exceptions import HTTPException

from knn_service import work
from knn_service.api.context.request import Call
from knn_service.api.input.forms import Form, given_twice, typed_fields
from knn_service.errors import Cancelled, Fault, Invalid, TooLarge, UnsupportedFormat, shorten
from knn_service.tables import File, JsonRows, Source, gunzip, is_file_type, split_body
from knn_service.validation import validated

Schema = TypeVar("Schema", bound=BaseModel)

SMALL_BYTES = 2**16  # a body that may be parsed on the event loop
STALL_SECONDS = 60
ROW_FIELDS = ("rows", "labels", "row_ids")


@dataclass
class Upload(Generic[Schema]):
    fields: Schema
    source: Source | None
    size: int

    def take(self) -> Source:
        """The rows, which are forgotten here so that a large body is freed as soon as it has been read."""
        source, self.source = self.source, None
        assert source is not None
        return source


@lru_cache(256)
def _kind(content_type: bytes) -> Literal["json", "form", "file", "unknown"]:
    media = content_type.partition(b";")[0].strip().lower().decode("latin-1")
    if media in ("", "application/json", "application/x-www-form-urlencoded") or media.endswith("+json"):
        return "json"
    return "form" if media == "multipart/form-data" else "file" if is_file_type(media) else "unknown"


async def small_json(call: Call) -> bytes | None:
    """The body, if it is a little JSON that holds all of the request. `read_upload` may still be called."""
    headers = call.headers
    if (
        not 0 < int(headers.get(b"content-length", 0)) <= min(SMALL_BYTES, call.context.settings.max_body)
        or b"content-encoding" in headers
        or call.scope["query_string"]
        or _kind(headers.get(b"content-type", b"")) != "json"
    ):
        return None
    body, more = b"", True
    while more:
        piece, more = _piece(await call.receive())
        body += piece
    call.body = body
    return body


def _piece(message: Any) -> tuple[bytes, bool]:
    if message["type"] == "http.disconnect":
        raise Cancelled("The caller went away before the body had arrived.")
    return message.get("body", b""), message.get("more_body", False)


async def _pieces(call: Call) -> AsyncIterator[bytes]:
    """The body as it arrives. Its size is checked, and its memory claimed, as early as they are known."""
    if call.body is not None:
        yield call.body
        return
    size, more, claimed = 0, True, _claim(call, int(call.headers.get(b"content-length", 0)), 0)
    call.context.lanes.for_size(claimed).admit()
    while more:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                piece, more = _piece(await call.receive())
        except TimeoutError:
            raise HTTPException(408, f"No part of the body came for {STALL_SECONDS} seconds; send it again.") from None
        size += len(piece)
        claimed = _claim(call, size, claimed)
        yield piece


def _claim(call: Call, size: int, claimed: int) -> int:
    if size > (limit := call.context.settings.max_body):
        raise TooLarge(f"The body is over the limit of {limit:,} bytes; send fewer rows at once, or raise --max-body.")
    if size > max(claimed, SMALL_BYTES):
        call.job.claim(size - claimed)
        return size
    return claimed


def _is_gzipped(call: Call) -> bool:
    encoding = call.headers.get(b"content-encoding", b"").decode("latin-1").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise UnsupportedFormat(f"The content encoding '{shorten(encoding)}' is not read; use gzip, or none.")
    return encoding.endswith("gzip")


async def read_bytes(call: Call) -> bytes:
    gzipped, buffer = _is_gzipped(call), io.BytesIO()
    async for piece in _pieces(call):
        buffer.write(piece)
    data = buffer.getvalue()  # CPython hands over the buffer itself
    if gzipped:
        return await call.run(call.context.lanes.for_size(10 * len(data)), gunzip, data, call.context.settings.max_body)
    return data


async def read_upload(call: Call, schema: type[Schema]) -> Upload[Schema]:
    """JSON or, if the schema has `rows`, also a file: raw or in a form. Fields may be in the query string too."""
    content_type = call.headers.get(b"content-type", b"")
    kind, takes_files = _kind(content_type), "rows" in schema.model_fields
    if kind == "unknown" or (kind != "json" and not takes_files):
        formats = ", multipart/form-data or a table's own type, such as text/csv" if takes_files else ""
        sent = shorten(content_type.decode("latin-1"))
        raise UnsupportedFormat(f"A body of type '{sent}' is not read here; send application/json{formats}.")
    pairs = parse_qsl(call.scope["query_string"].decode(errors="replace"), keep_blank_values=True)
    if kind == "form":
        form = await _read_form(call, parse_options_header(content_type)[1].get(b"boundary", b""))
        return _file_upload(call, schema, pairs + form.fields, form.take_file(), form.content_type, form.filename)
    data = await read_bytes(call)
    if kind == "file":
        return _file_upload(call, schema, pairs, data, content_type.decode("latin-1"), None)
    if len(data) <= SMALL_BYTES:
        return _json_upload(schema, pairs, data)
    return await call.run(call.context.lanes.for_size(len(data)), _json_upload, schema, pairs, data)


async def _read_form(call: Call, boundary: bytes) -> Form:
    form = Form(boundary)
    if _is_gzipped(call):
        data = await read_bytes(call)
        await call.run(call.context.lanes.for_size(len(data)), _fill, form, data)
    else:
        async for piece in _pieces(call):
            form.write(piece)
    return form


def _fill(form: Form, data: bytes) -> None:
    work.reserve(len(data))
    for part in work.slices(len(data), SMALL_BYTES):
        form.write(data[part])


def _file_upload(
    call: Call, schema: type[Schema], pairs: list[tuple[str, str]], data: bytes, media: str, filename: str | None
) -> Upload[Schema]:
    if filename is None and media.startswith("text/plain") and data.startswith(b"{"):  # as from JavaScript's fetch
        raise UnsupportedFormat("A text/plain body is read as a table; send 'Content-Type: application/json' for JSON.")
    fields: Any = validated(schema, _text_fields(schema, pairs) | {"rows": []})
    if filename == "" and not fields.feature_names and re.fullmatch(rb"[^\r\n]{1,255}\.\w{1,9}", data):
        detail = "The field 'file' holds a name and no table; send the file itself, as curl -F file=@NAME does."
        raise Invalid(detail, [Fault("file", "not a file")])
    charset = parse_options_header(media)[1].get(b"charset", b"").decode("latin-1")
    reading = (fields.feature_names, fields.separator, fields.decimal, fields.encoding or charset or None)
    return Upload(fields, File(data, media or None, filename, *reading, call.context.settings.max_body), len(data))


def _json_upload(schema: type[Schema], pairs: list[tuple[str, str]], data: bytes) -> Upload[Schema]:
    rest, arrays = split_body(data)
    sent, beside = json_object(rest or b"{}"), _text_fields(schema, pairs)
    if twice := sent.keys() & beside.keys():
        raise given_twice(min(twice))
    fields: Any = validated(schema, sent | beside)
    if "rows" not in arrays:
        return Upload(fields, None, len(data))
    rows = JsonRows(arrays["rows"], arrays.get("labels"), arrays.get("row_ids"), fields.feature_names)
    return Upload(fields, rows, len(data))


def _text_fields(schema: type[BaseModel], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    fields = typed_fields(schema, pairs)
    if name := next((name for name in ROW_FIELDS if name in fields), None):
        detail = f"The field '{name}' belongs in a JSON body; with a file, name a label_column or id_column instead."
        raise Invalid(detail, [Fault(name, "only in a JSON body")])
    return fields


def json_object(text: bytes) -> dict[str, Any]:
    try:
        value = from_json(text)
    except ValueError as error:
        advice = "correct it or, if it is a file, send its Content-Type"
        raise Invalid(f"The body is not valid JSON ({shorten(error, 100)}); {advice}.") from None
    if not isinstance(value, dict):
        raise Invalid('The body is not a JSON object; send one, such as {"rows": [[1, 2]]}.')
    return value
