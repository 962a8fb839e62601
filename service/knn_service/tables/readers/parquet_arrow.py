"""Parsing Parquet and Arrow files.

polars parses the values, since it keeps a repeated text once. pyarrow tells what polars does not: which columns have
types that polars fails on, and the order of an ordered category.
"""

import io
import os
from collections.abc import Callable

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from knn_service.tables.names import check_distinct
from knn_service.tables.readers import sizes
from knn_service.tables.readers.damage import reading
from knn_service.tables.source import ColumnarFile, File

_FOREIGN_TYPES = (
    pa.types.is_interval,
    pa.types.is_union,
    pa.types.is_run_end_encoded,
    pa.types.is_list_view,
    pa.types.is_large_list_view,
    pa.types.is_decimal256,
)

# polars has no name for an offset such as +05:30, and panics on one. Only the instants are used here.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def open_parquet(file: File) -> ColumnarFile:
    with reading("Parquet"):
        sizes.admit(sizes.of_parquet(file.data), file.max_bytes)
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        schema = parquet.schema_arrow
        readable = _readable(schema)
        frame = pl.read_parquet(io.BytesIO(file.data), columns=readable if len(readable) < len(schema) else None)
        return _parsed(file, frame, schema, parquet.metadata.metadata, lambda name: parquet.read([name], False)[name])


def open_arrow(file: File) -> ColumnarFile:
    with reading("Arrow IPC"):
        sizes.admit(sizes.of_arrow(file.data), file.max_bytes)
        open_ipc = pa.ipc.open_file if file.data.startswith(b"ARROW1") else pa.ipc.open_stream
        table = open_ipc(file.data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
        table.validate(full=True)
        frame = pl.DataFrame(
            {name: _series(table[name]) for name in table.select(_readable(table.schema)).column_names}
        )
        return _parsed(file, frame, table.schema, table.schema.metadata, table.column)


def _series(column: pa.ChunkedArray) -> pl.Series:
    return pl.Series(pl.from_arrow(column, rechunk=False))


def _parsed(
    file: File,
    frame: pl.DataFrame,
    schema: pa.Schema,
    metadata: dict[bytes, bytes] | None,
    column_of: Callable[[str], pa.ChunkedArray],
) -> ColumnarFile:
    columns = frame.to_dict()
    unreadable = {}
    for field in schema:
        if field.name not in columns:
            unreadable[field.name] = str(field.type)
            columns[field.name] = pl.Series(dtype=pl.Null).extend_constant(None, len(frame))
        elif columns[field.name].dtype == pl.Categorical and getattr(field.type, "ordered", False):
            columns[field.name] = columns[field.name].cast(pl.String).cast(pl.Enum(_order(column_of(field.name))))
    notes = {key.decode(errors="replace"): value.decode(errors="replace") for key, value in (metadata or {}).items()}
    frame = pl.DataFrame({name: columns[name] for name in schema.names})
    return ColumnarFile(frame, notes, unreadable, file.max_bytes, file.conventions)


def _order(column: pa.ChunkedArray) -> list[str]:
    categories = (category for chunk in column.chunks for category in chunk.dictionary.to_pylist())
    return [category for category in dict.fromkeys(categories) if category is not None]


def _readable(schema: pa.Schema) -> list[int]:
    check_distinct(schema.names)
    return [place for place, field in enumerate(schema) if _is_readable(field.type)]


def _is_readable(dtype: pa.DataType) -> bool:
    dtype = getattr(dtype, "storage_type", dtype)
    if pa.types.is_dictionary(dtype):
        return _is_readable(dtype.value_type)
    if any(is_foreign(dtype) for is_foreign in _FOREIGN_TYPES):
        return False
    return all(_is_readable(dtype.field(place).type) for place in range(dtype.num_fields))
