"""A request's body, in whichever way it was sent, as checked fields and a source of rows."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, Literal
from urllib.parse import parse_qsl

import orjson
from pydantic import BaseModel
from python_multipart.multipart import parse_options_header

from knn_service import media_types
from knn_service.api.context.request import Call
from knn_service.api.input.forms import read_form
from knn_service.api.input.json_body import ROW_FIELDS, SMALL_BYTES, parse_body
from knn_service.api.input.receiving import read_bytes, read_pieces
from knn_service.api.input.text_fields import given_twice, typed_fields
from knn_service.errors import Fault, Invalid, UnsupportedFormat, shorten
from knn_service.tables import JsonRows, Source, is_file_type, is_known_by_its_bytes, refuse_other_formats
from knn_service.validation import Checked, validated

Pairs = list[tuple[str, str]]

_JSON_TYPES = ("", media_types.JSON, "application/x-www-form-urlencoded")  # the last is what curl -d sends
_REMEMBERED_BYTES = 256
_FILE_NAME = re.compile(rb"[^\r\n]{1,255}\.\w{1,9}")


@dataclass(slots=True)
class Upload(Generic[Checked]):
    """What a route gets from `read_upload`. `size` is the body's, in bytes."""

    fields: Checked
    source: Source | None
    size: int

    def take(self) -> Source:
        """The rows, which are forgotten here so that a large body is freed as soon as it has been read."""
        source = self.take_any()
        assert source is not None
        return source

    def take_any(self) -> Source | None:
        source = self.source
        self.source = None
        return source


async def read_upload(call: Call, schema: type[Checked]) -> Upload[Checked]:
    """JSON or, if the schema has `rows`, also a file: raw or in a form. Fields may be in the query string too."""
    content_type = call.headers.get(b"content-type", b"")
    kind = _kind(content_type, schema)
    query = call.scope["query_string"]
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True) if query else []
    if kind == "form":
        form = await read_form(content_type.decode("latin-1"), read_pieces(call))
        return _file_upload(call, schema, pairs + form.fields, form.data, form.content_type, form.filename)
    data = await read_bytes(call)
    if kind == "binary" and not is_known_by_its_bytes(data):
        raise _unread_type(content_type.decode("latin-1"), takes_files=True)
    if kind != "json" or (is_known_by_its_bytes(data) and "rows" in schema.model_fields):
        return _file_upload(call, schema, pairs, data, content_type.decode("latin-1"), None)
    if len(data) <= SMALL_BYTES:
        return _json_upload(schema, pairs, data)
    return await call.run(call.context.lanes.for_size(len(data)), _json_upload, schema, pairs, data)


@lru_cache(256)
def _kind(content_type: bytes, schema: type[BaseModel]) -> Literal["json", "form", "file", "binary"]:
    sent = content_type.decode("latin-1")
    media_type = media_types.essence(sent)
    if media_type in _JSON_TYPES or media_type.endswith("+json"):
        return "json"
    takes_files = "rows" in schema.model_fields
    if takes_files and media_type == media_types.FORM:
        return "form"
    if takes_files and is_file_type(media_type):
        return "file"
    if takes_files and media_type == media_types.BINARY:
        return "binary"
    raise _unread_type(sent, takes_files=takes_files)


def _unread_type(sent: str, *, takes_files: bool) -> UnsupportedFormat:
    formats = ", multipart/form-data or a table's own type, such as text/csv" if takes_files else ""
    return UnsupportedFormat(f"A body of type '{shorten(sent)}' is not read here; send application/json{formats}.")


def _file_upload(
    call: Call, schema: type[Checked], pairs: Pairs, data: bytes, media_type: str, filename: str | None
) -> Upload[Checked]:
    if filename is None and media_type.startswith(media_types.TEXT) and data.startswith(b"{"):  # as from fetch()
        raise UnsupportedFormat("A text/plain body is read as a table; send 'Content-Type: application/json' for JSON.")
    fields: Any = validated(schema, _text_fields(schema, pairs) | {"rows": []})
    if filename == "" and not fields.feature_names and _FILE_NAME.fullmatch(data):
        detail = "The field 'file' holds a name and no table; send the file itself, as curl -F file=@NAME does."
        raise Invalid(detail, [Fault("file", "not a file")])
    charset = parse_options_header(media_type)[1].get(b"charset", b"").decode("latin-1")
    file = fields.file(data, media_type or None, filename, charset=charset, max_bytes=call.context.settings.max_body)
    return Upload(fields, file, len(data))


def _json_upload(schema: type[Checked], pairs: Pairs, data: bytes) -> Upload[Checked]:
    sent, arrays = parse_body(data)
    if "rows" not in sent and "rows" in schema.model_fields:
        refuse_other_formats(data)
    if pairs:
        beside = _text_fields(schema, pairs)
        if sent.keys() & beside.keys():
            raise given_twice(min(sent.keys() & beside.keys()))
        sent = sent | beside
    fields: Any = _validated_beside_rows(schema, sent, is_small=sent is arrays)
    if arrays.get("rows") is None:
        return Upload(fields, None, len(data))
    rows = JsonRows(
        arrays["rows"], arrays.get("labels"), arrays.get("row_ids"), fields.feature_names, fields.conventions
    )
    return Upload(fields, rows, len(data))


def _validated_beside_rows(schema: type[Checked], sent: dict[str, Any], *, is_small: bool) -> Checked:
    """A caller sends the same few fields with ever new rows, so they are checked once."""
    if type(sent.get("rows")) is not list:
        return validated(schema, sent)
    if len(sent) == 1:
        return _remembered(schema, b'{"rows":[]}')
    fields: dict[str, Any] = sent | {"rows": []}
    if is_small:  # so orjson parsed it, and writes it again without loss
        text = orjson.dumps(fields)
        if len(text) <= _REMEMBERED_BYTES:
            return _remembered(schema, text)
    return validated(schema, fields)


@lru_cache(4096)
def _remembered(schema: type[BaseModel], text: bytes) -> Any:
    return validated(schema, orjson.loads(text))


def _text_fields(schema: type[BaseModel], pairs: Pairs) -> dict[str, Any]:
    fields = typed_fields(schema, pairs)
    for name in ROW_FIELDS:
        if name in fields:
            advice = "with a file, name a label_column or id_column instead"
            raise Invalid(f"The field '{name}' belongs in a JSON body; {advice}.", [Fault(name, "only in a JSON body")])
    return fields
