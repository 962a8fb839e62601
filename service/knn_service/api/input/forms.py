"""Fields that arrive as text, in a query string or a multipart form. A form's file stays in memory."""

import io
from collections.abc import Iterator, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from knn_service.errors import Fault, Invalid, TooLarge, shorten

MAX_PARTS = 25_000
MAX_FIELD_BYTES = 2**23


class Form:
    """Parses a multipart body as it arrives."""

    def __init__(self, boundary: bytes) -> None:
        self.fields: list[tuple[str, str]] = []
        self.file: io.BytesIO | None = None
        self.filename = self.content_type = ""
        self._complete, self._field_bytes = False, 0
        self._begin_part()
        callbacks: Any = {
            "on_part_begin": self._begin_part,
            "on_header_field": lambda data, start, end: self._header[0].extend(data[start:end]),
            "on_header_value": lambda data, start, end: self._header[1].extend(data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_content,
            "on_part_data": self._add_content,
            "on_part_end": self._end_part,
            "on_end": lambda: setattr(self, "_complete", True),
        }
        try:
            self._parser = MultipartParser(boundary, callbacks)
        except FormParserError:
            raise _malformed() from None

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except FormParserError:
            raise _malformed() from None

    def take_file(self) -> bytes:
        """The file's bytes, of which the form then keeps no copy."""
        if not self._complete:
            raise _malformed()
        if self.file is None:
            raise Invalid("The form has no field 'file'; send the rows in it.", [Fault("file", "required")])
        with self.file:
            return self.file.getvalue()

    def _begin_part(self) -> None:
        self._headers: dict[bytes, bytes] = {}
        self._header, self._content = (bytearray(), bytearray()), io.BytesIO()

    def _end_header(self) -> None:
        self._headers[bytes(self._header[0]).lower()] = bytes(self._header[1])
        self._header = (bytearray(), bytearray())

    def _begin_content(self) -> None:
        options = parse_options_header(self._headers.get(b"content-disposition"))[1]
        self._name = options.get(b"name", b"").decode(errors="replace")
        if self._name != "file":
            return
        if self.file is not None:
            raise Invalid("The form has the field 'file' twice; send one file.", [Fault("file", "twice")])
        self.file, self.filename = self._content, options.get(b"filename", b"").decode(errors="replace")
        self.content_type = self._headers.get(b"content-type", b"").decode("latin-1")

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        self._content.write(memoryview(data)[start:end])
        self._field_bytes += 0 if self._content is self.file else end - start
        if self._field_bytes > MAX_FIELD_BYTES:
            raise TooLarge(f"Beside its file the form is over {MAX_FIELD_BYTES >> 20} MB; send the rows as 'file'.")

    def _end_part(self) -> None:
        if self._content is not self.file:
            self.fields.append((self._name, self._content.getvalue().decode(errors="replace")))
        if len(self.fields) > MAX_PARTS:
            raise TooLarge(f"The form has more than {MAX_PARTS:,} fields; send the rows as one file.")


def _malformed() -> Invalid:
    return Invalid("The multipart body is malformed or cut short; let your client build it, as curl -F does.")


def typed_fields(schema: type[BaseModel], pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """The values that the same fields would have in JSON. A list is a repeated field, and an object is JSON text."""
    fields: dict[str, Any] = {}
    for name, text in pairs:
        if (kind := _kinds(schema).get(name, "text")) == "list":
            fields.setdefault(name, []).append(text)
        elif name in fields:
            raise given_twice(name)
        else:
            fields[name] = text if kind == "text" else _parsed(text)
    return fields


def given_twice(name: str) -> Invalid:
    shown = shorten(name)
    return Invalid(f"The field '{shown}' is given twice; give it once.", [Fault(shown, "given twice")])


def _parsed(text: str) -> Any:
    """Words such as `inf` and `cosine` stay text. Python's clients write `True`."""
    try:
        return from_json(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


@cache
def _kinds(schema: type[BaseModel]) -> dict[str, Literal["list", "text", "json"]]:
    types = {name: set(_members(field.annotation)) for name, field in schema.model_fields.items()}
    return {name: "list" if list in each else "text" if str in each else "json" for name, each in types.items()}


def _members(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _members(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield origin or annotation
