"""Which reader a source needs."""

import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from zlib_ng import gzip_ng, zlib_ng

from knn_service import work
from knn_service.errors import Invalid, UnsupportedFormat, shorten
from knn_service.tables.readers import sizes
from knn_service.tables.readers.csv.reader import read_delimited
from knn_service.tables.readers.json.lines import read_json_file
from knn_service.tables.readers.json.reader import read_json
from knn_service.tables.readers.npy import read_npy, read_npz
from knn_service.tables.readers.parquet_arrow import read_arrow, read_parquet
from knn_service.tables.readers.xlsx import read_xlsx
from knn_service.tables.source import File, JsonRows, Source
from knn_service.tables.untyped import UntypedTable, Wanted

Reader = Callable[[File, Wanted], UntypedTable]

_GZIP_PIECE = 2**22
_GZIP_KEPT = 2**25
_FORMATS: list[tuple[Reader, str, str]] = [
    (read_delimited, ".csv .tsv .tab", "text/csv application/csv text/x-csv text/tab-separated-values text/tsv"),
    (read_parquet, ".parquet .pq", "application/vnd.apache.parquet application/x-parquet application/parquet"),
    (
        read_arrow,
        ".arrow .arrows .feather .ipc",
        "application/vnd.apache.arrow.file application/vnd.apache.arrow.stream",
    ),
    (
        read_json_file,
        ".jsonl .ndjson .json",
        "application/jsonl application/x-ndjson application/ndjson application/x-jsonlines application/jsonlines",
    ),
    (read_xlsx, ".xlsx .xlsm", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    (read_npy, ".npy", "application/x-npy"),
    (read_npz, ".npz", "application/x-npz"),
]
_BY_EXTENSION = {extension: reader for reader, extensions, _ in _FORMATS for extension in extensions.split()}
_BY_TYPE = {media_type: reader for reader, _, media_types in _FORMATS for media_type in media_types.split()}
_VAGUE_TYPES = {"", "text/plain", "application/octet-stream", "application/gzip", "application/x-gzip"}
_UNREAD_EXTENSIONS = {".xls", ".ods", ".zip", ".pkl", ".pickle"}


def is_file_type(media_type: str | None) -> bool:
    """Whether an upload of this type is a file of rows."""
    return _essence(media_type) in _BY_TYPE or _essence(media_type) == "text/plain"


def read_untyped(source: Source, wanted: Wanted) -> UntypedTable:
    if isinstance(source, JsonRows):
        return read_json(source, wanted)
    file = unpacked(source)
    return reader_for(file)(file, wanted)


def unpacked(file: File) -> File:
    return replace(file, data=gunzip(file.data, file.max_bytes)) if file.data.startswith(b"\x1f\x8b") else file


def reader_for(file: File) -> Reader:
    """By the type if that is specific, then by the extension, and otherwise delimited text."""
    media_type = _essence(file.media_type)
    extension = PurePosixPath((file.filename or "").lower().removesuffix(".gz")).suffix
    if reader := _BY_TYPE.get(media_type) or _BY_EXTENSION.get(extension):
        return reader
    if media_type == "application/json":
        return read_json_file
    if extension in _UNREAD_EXTENSIONS or (file.filename is None and media_type not in _VAGUE_TYPES):
        formats = "JSON, CSV, Parquet, Arrow, JSON Lines, xlsx, npy or npz"
        raise UnsupportedFormat(f"Files of type '{shorten(extension or media_type)}' are not read; send {formats}.")
    return read_delimited


def gunzip(data: bytes, limit: int) -> bytes:
    """A large result is first only measured, so that a bomb costs no memory."""
    try:
        with gzip_ng.GzipNGFile(fileobj=io.BytesIO(data)) as stream:
            head = stream.read(min(limit, _GZIP_KEPT) + 1)
            size = len(head)
            while size <= limit and (piece := stream.read(_GZIP_PIECE)):
                work.checkpoint()
                size += len(piece)
            sizes.admit(size, limit)
            if size == len(head):
                return head
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib_ng.error):  # type: ignore[misc]  # its stub declares an instance
        raise Invalid("The gzip data is damaged or cut short; compress it again, or send it uncompressed.") from None


def _essence(media_type: str | None) -> str:
    return (media_type or "").partition(";")[0].strip().lower()
