"""A multipart form: one file, which stays in memory, and fields beside it."""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any, NamedTuple

from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from knn_service.errors import Fault, Invalid, TooLarge

MAX_PARTS = 25_000
MAX_FIELD_BYTES = 2**23
_NO_FILENAME = b'; filename=""'


class Form(NamedTuple):
    """The file, with an empty `filename` if it was sent as a plain field, and the other fields as text."""

    data: bytes
    content_type: str
    filename: str
    fields: list[tuple[str, str]]


class _Parser(MultiPartParser):
    """Starlette's, which by itself would take a form that is cut short, and decode a `file` that has no name."""

    spool_max_size = 0  # never spill to disk: the body's memory has been claimed
    is_complete = False
    _header = b""

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]
        super().on_header_value(data, start, end)

    def on_header_end(self) -> None:
        options = parse_options_header(self._header)[1]
        if options.get(b"name") == b"file" and b"filename" not in options:
            super().on_header_value(_NO_FILENAME, 0, len(_NO_FILENAME))
        self._header = b""
        super().on_header_end()

    def on_end(self) -> None:
        self.is_complete = True


async def read_form(content_type: str, body: AsyncIterable[bytes]) -> Form:
    async def whole_body() -> AsyncGenerator[bytes, None]:
        async for piece in body:
            yield piece
        if not parser.is_complete:
            raise _malformed()

    headers = Headers({"content-type": content_type})
    parser = _Parser(headers, whole_body(), max_files=MAX_PARTS, max_fields=MAX_PARTS, max_part_size=MAX_FIELD_BYTES)
    try:
        parts = await parser.parse()
    except MultiPartException as error:
        raise _refusal(error.message) from None
    try:
        return _form_of(parts)
    finally:
        await parts.close()


def _form_of(parts: FormData) -> Form:
    fields = [(name, _text_of(value)) for name, value in parts.multi_items() if name != "file"]
    if sum(len(text) for _, text in fields) > MAX_FIELD_BYTES:
        raise _fields_too_large()
    files = parts.getlist("file")
    if not files:
        raise Invalid("The form has no field 'file'; send the rows in it.", [Fault("file", "required")])
    if len(files) > 1:
        raise Invalid("The form has the field 'file' twice; send one file.", [Fault("file", "twice")])
    file = files[0]
    assert isinstance(file, UploadFile)
    return Form(_bytes_of(file), file.content_type or "", file.filename or "", fields)


def _text_of(value: str | UploadFile) -> str:
    return value if isinstance(value, str) else _bytes_of(value).decode(errors="replace")


def _bytes_of(upload: UploadFile) -> bytes:
    """`read` would copy them. `_file` is where the standard library documents a spooled file's buffer to be."""
    spooled: Any = upload.file
    return spooled._file.getvalue()


def _refusal(message: str) -> Exception:
    if message.startswith("Too many"):
        return TooLarge(f"The form has more than {MAX_PARTS:,} fields; send the rows as one file.")
    return _fields_too_large() if message.startswith("Part exceeded") else _malformed()


def _fields_too_large() -> TooLarge:
    return TooLarge(f"Beside its file the form is over {MAX_FIELD_BYTES >> 20} MB; send the rows as 'file'.")


def _malformed() -> Invalid:
    return Invalid("The multipart body is malformed or cut short; let your client build it, as curl -F does.")
