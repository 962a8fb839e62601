"""Which reader a source needs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from knn_service import media_types, work
from knn_service.errors import UnsupportedFormat, shorten
from knn_service.matrices import row_slices
from knn_service.tables.readers.compressed import gunzip
from knn_service.tables.readers.csv.reader import read_delimited
from knn_service.tables.readers.frames import read_columnar
from knn_service.tables.readers.in_memory import read_in_memory
from knn_service.tables.readers.json.lines import read_json_file
from knn_service.tables.readers.json.reader import read_json
from knn_service.tables.readers.npy import read_npy, read_npz
from knn_service.tables.readers.parquet_arrow import open_arrow, open_parquet
from knn_service.tables.readers.vectors import with_vectors_spread
from knn_service.tables.readers.xlsx.reader import read_xlsx
from knn_service.tables.source import ColumnarFile, File, InMemory, JsonRows, Source
from knn_service.tables.untyped import UntypedTable, Wanted

Reader = Callable[[File, Wanted], UntypedTable]

_UNREAD_EXTENSIONS = {".xls", ".ods", ".zip", ".pkl", ".pickle"}
_VAGUE_TYPES = {"", media_types.TEXT, media_types.BINARY, "application/gzip", "application/x-gzip"}


class Format(NamedTuple):
    """A kind of file: its reader, its usual media type, and the other types and the extensions that it goes by."""

    reader: Reader
    media_type: str
    extensions: str
    other_types: str = ""


def _read_parquet(file: File, wanted: Wanted) -> UntypedTable:
    return read_columnar(open_parquet(file), wanted)


def _read_arrow(file: File, wanted: Wanted) -> UntypedTable:
    return read_columnar(open_arrow(file), wanted)


FORMATS = [
    Format(read_delimited, media_types.CSV, ".csv", "application/csv text/x-csv"),
    Format(read_delimited, media_types.TSV, ".tsv .tab", "text/tsv"),
    Format(_read_parquet, media_types.PARQUET, ".parquet .pq", "application/x-parquet application/parquet"),
    Format(_read_arrow, media_types.ARROW, ".arrow .arrows .feather .ipc", "application/vnd.apache.arrow.stream"),
    Format(
        read_json_file,
        media_types.JSON_LINES,
        ".jsonl .ndjson .json",
        "application/x-ndjson application/ndjson application/x-jsonlines application/jsonlines",
    ),
    Format(read_xlsx, media_types.XLSX, ".xlsx .xlsm"),
    Format(read_npy, media_types.NPY, ".npy"),
    Format(read_npz, media_types.NPZ, ".npz"),
]
# A text file may start with the letters alone.
_BY_SIGNATURE: dict[bytes, Reader] = {b"PAR1\x15": _read_parquet, b"ARROW1\0\0": _read_arrow, b"\x93NUMPY": read_npy}
_SIGNATURES = tuple(_BY_SIGNATURE)
_BY_EXTENSION = {extension: each.reader for each in FORMATS for extension in each.extensions.split()}
_BY_TYPE = {name: each.reader for each in FORMATS for name in (each.media_type, *each.other_types.split())}


def is_file_type(media_type: str | None) -> bool:
    """Whether an upload of this type is a file of rows."""
    essence = media_types.essence(media_type)
    return essence in _BY_TYPE or essence == media_types.TEXT


def read_untyped(source: Source, wanted: Wanted) -> UntypedTable:
    if source.conventions:
        wanted = replace(wanted, conventions=wanted.conventions.adding(source.conventions))
    return _without_sentinels(with_vectors_spread(_read(source, wanted), wanted))


def _read(source: Source, wanted: Wanted) -> UntypedTable:
    if isinstance(source, JsonRows):
        return read_json(source, wanted)
    if isinstance(source, InMemory):
        return read_in_memory(source, wanted)
    if isinstance(source, ColumnarFile):
        return read_columnar(source, wanted)
    file = _unpacked(source)
    return _reader_for(file)(file, wanted)


def _without_sentinels(untyped: UntypedTable) -> UntypedTable:
    """With NaN in the matrix for each number that the caller lists under `missing`."""
    sentinels = untyped.origin.conventions.sentinels
    matrix = untyped.matrix
    if not sentinels or not matrix.size:
        return untyped
    if matrix.dtype == np.uint8:
        work.reserve(4 * matrix.size)
        matrix = matrix.astype(np.float32)
    with np.errstate(over="ignore"):
        rounded = np.array(sentinels, matrix.dtype)
    for rows in row_slices(matrix.shape):
        matrix[rows][np.isin(matrix[rows], rounded)] = np.nan
    return replace(untyped, matrix=matrix)


def opened(source: Source) -> Source:
    """The source with the work done that any look at it needs: gzip undone, and Parquet parsed."""
    if not isinstance(source, File):
        return source
    file = _unpacked(source)
    return open_parquet(file) if _reader_for(file) is _read_parquet else file


def is_known_by_its_bytes(data: bytes) -> bool:
    return data.startswith(_SIGNATURES)


def _unpacked(file: File) -> File:
    if not file.data.startswith(b"\x1f\x8b"):
        return file
    return replace(file, data=gunzip(file.data, file.max_bytes))


def _reader_for(file: File) -> Reader:
    """By the first bytes, by the type if that is specific, then by the extension, and otherwise delimited text."""
    for signature, known in _BY_SIGNATURE.items():
        if file.data.startswith(signature):
            return known
    media_type = media_types.essence(file.media_type)
    extension = PurePosixPath((file.filename or "").lower().removesuffix(".gz")).suffix
    reader = _BY_TYPE.get(media_type) or _BY_EXTENSION.get(extension)
    if reader:
        return reader
    if media_type == media_types.JSON:
        return read_json_file
    if extension in _UNREAD_EXTENSIONS or (file.filename is None and media_type not in _VAGUE_TYPES):
        formats = "JSON, CSV, Parquet, Arrow, JSON Lines, xlsx, npy or npz"
        raise UnsupportedFormat(f"Files of type '{shorten(extension or media_type)}' are not read; send {formats}.")
    return read_delimited
