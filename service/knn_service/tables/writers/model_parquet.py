"""A model's rows as Parquet: compact chunks for storage, and exports that open as an ordinary table."""

import io
import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import parquet

from knn_service.errors import Invalid, shorten
from knn_service.matrices import holds
from knn_service.tables.features import type_of
from knn_service.tables.inference import matrix
from knn_service.tables.readers import sizes
from knn_service.tables.readers.damage import reading
from knn_service.tables.readers.frames import matrix_of
from knn_service.tables.source import NO_LIMIT, ColumnarFile, Source
from knn_service.tables.table import DTYPES, MAX_MAGNITUDE, Schema, Table

NOTE_KEY = "knn-service"
_DTYPE_KEY = "knn-service.dtype"
_DTYPES: dict[str, type[np.generic]] = {"uint8": np.uint8, "float32": np.float32, "float64": np.float64}


def to_parquet(table: Table, note: str | None = None) -> bytes:
    """With a note, an export with a column per feature. Without, a chunk whose numbers are one column."""
    written = io.BytesIO()
    if note is None:
        _frame(table, exported=False).write_parquet(written, compression="uncompressed", statistics=False)
    else:
        _frame(table, exported=True).write_parquet(written, metadata=_metadata(table, note))
    return written.getvalue()


def export_in_groups(tables: Callable[[], Iterator[Table]], note: str) -> Iterator[bytes]:
    """The bytes of one export, with a row group for each table."""
    rest = tables()
    first = next(rest)
    as_seconds: set[str] = set()
    if any(feature.type == "datetime" for feature in first.schema.numeric):
        as_seconds = {name for each in tables() for name in _inexact_moments(each)}
    frames = (_frame(table, exported=True, as_seconds=as_seconds) for table in chain([first], rest))
    yield from _in_groups(frames, _metadata(first, note), compression="zstd")


def chunk_in_groups(tables: Iterator[Table]) -> Iterator[bytes]:
    """The bytes of one chunk, with a row group for each table."""
    frames = (_frame(table, exported=False) for table in tables)
    return _in_groups(frames, {}, compression="none", use_dictionary=False, write_statistics=False)


def _in_groups(frames: Iterator[pl.DataFrame], metadata: dict[str, str], **options: Any) -> Iterator[bytes]:
    """polars can only write a frame that is whole."""
    written = io.BytesIO()
    writer = None
    for frame in frames:
        group = frame.to_arrow()
        writer = writer or parquet.ParquetWriter(written, group.schema.with_metadata(metadata), **options)
        writer.write_table(group)
        yield written.getvalue()
        written.seek(0)
        written.truncate()
    assert writer
    writer.close()
    yield written.getvalue()


def _metadata(table: Table, note: str) -> dict[str, str]:
    return {NOTE_KEY: note, _DTYPE_KEY: table.numbers.dtype.name}


def _inexact_moments(table: Table) -> list[str]:
    columns = _number_columns(table, ())
    dated = [feature.name for feature in table.schema.numeric if feature.type == "datetime"]
    return [name for name in dated if columns[name].dtype != pl.Datetime]


def _frame(table: Table, *, exported: bool, as_seconds: Container[str] = ()) -> pl.DataFrame:
    schema = table.schema
    names = _own_names(schema)
    columns = dict(zip((feature.name for feature in schema.textual), table.texts, strict=True))
    if exported:
        columns |= _number_columns(table, as_seconds)
        columns = {feature.name: columns[feature.name] for feature in schema.features}
    elif schema.numeric:
        columns[names["numbers"]] = pl.Series(table.numbers)
    columns |= zip(schema.metadata, table.metadata, strict=True)
    described = {"id": table.ids, "label": table.labels, "weight": table.weights, "correction": table.corrections}
    if table.vectors is not None:
        described["vectors"] = _as_binary(table)
    if not exported:
        described |= {"arrival": table.arrivals, "move": table.moves}
    return pl.DataFrame({names[part]: values for part, values in described.items() if values is not None} | columns)


def export_note(source: Source) -> str | None:
    """The note, if an `opened` source is an export."""
    return source.metadata.get(NOTE_KEY) if isinstance(source, ColumnarFile) else None


def from_export(file: ColumnarFile, schema: Schema) -> Table:
    """An export may have been changed since it was written, so nothing is taken on trust."""
    return _table(file.frame, schema, _DTYPES.get(file.metadata.get(_DTYPE_KEY, ""), np.uint8))


def from_parquet(data: bytes, schema: Schema) -> Table:
    """The rows of a chunk that `to_parquet` wrote."""
    with reading("Parquet"):
        sizes.admit(sizes.of_parquet(data), NO_LIMIT)
        frame = pl.read_parquet(io.BytesIO(data))
    return _of_chunk(frame, schema)


def groups_of_chunk(path: Path, schema: Schema) -> Iterator[Table]:
    with parquet.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield _of_chunk(pl.DataFrame(file.read_row_group(group)), schema)


def _of_chunk(frame: pl.DataFrame, schema: Schema) -> Table:
    names = _own_names(schema)
    columns = frame.to_dict()
    arrivals, moves = (
        columns[name].to_numpy() if name in columns else None for name in (names["arrival"], names["move"])
    )
    return replace(_table(frame, schema, np.uint8), arrivals=arrivals, moves=moves)


def _table(frame: pl.DataFrame, schema: Schema, number_type: type[np.generic]) -> Table:
    names = _own_names(schema)
    with reading("Parquet"):
        columns = frame.to_dict()
        if names["numbers"] in columns:
            numbers = _chunk_numbers(columns[names["numbers"]])
        else:
            numbers = _exported_numbers(frame, schema, number_type)
    table = Table(
        schema,
        numbers,
        tuple(_column(columns, feature.name, pl.String()) for feature in schema.textual),
        tuple(_column(columns, name, DTYPES[kind]) for name, kind in schema.metadata.items()),
        _labels(columns, names["label"], schema),
        _column(columns, names["id"], DTYPES[schema.id_kind or "integer"]),
        _column(columns, names["weight"], pl.Float64()).to_numpy(writable=True) if schema.weight_column else None,
    )
    if names["correction"] in columns:
        table = replace(
            table, corrections=_column(columns, names["correction"], pl.Boolean()).fill_null(False).to_numpy()
        )
    if schema.encoder:
        table = replace(table, vectors=_vectors(_column(columns, names["vectors"], pl.Binary()), table))
    for problem in _problems(table):
        raise _altered(problem)
    return table


def _own_names(schema: Schema) -> dict[str, str]:
    """Names for the columns that are neither features nor metadata, and that differ from all of those."""
    taken = {feature.name for feature in schema.features} | schema.metadata.keys()
    wishes = {
        "label": schema.label_column,
        "id": schema.id_column,
        "weight": schema.weight_column,
        "numbers": None,
        "correction": None,
        "arrival": None,
        "move": None,
        "vectors": None,
    }
    names = {}
    for part, wish in wishes.items():
        name = wish or part
        while name in taken:
            name = f"_{name}"
        names[part] = name
        taken.add(name)
    return names


def _number_columns(table: Table, as_seconds: Container[str]) -> dict[str, pl.Series]:
    columns = {}
    for feature, values in zip(table.schema.numeric, table.numbers.T, strict=True):
        column = pl.Series(np.ascontiguousarray(values), nan_to_null=True)
        columns[feature.name] = column if feature.name in as_seconds else type_of(feature).exported(column)
    return columns


def _as_binary(table: Table) -> pl.Series:
    """One opaque cell for each row, so that an export still reads as a table: its vectors, and its texts' checksum."""
    assert table.vectors is not None
    cells = np.hstack([table.vectors, _checksums(table)])
    return pl.Series(
        pa.FixedSizeBinaryArray.from_buffers(pa.binary(cells.shape[1]), len(cells), [None, pa.py_buffer(cells)])
    )


def _vectors(column: pl.Series, table: Table) -> np.ndarray:
    width = len(table.prose) * table.schema.text_width
    if column.has_nulls() or (column.bin.size() != width + 4).any():
        raise _altered("a text's vector is missing or cut")
    cells = column.bin.reinterpret(dtype=pl.Array(pl.UInt8, width + 4)).to_numpy()
    if (cells[:, width:] != _checksums(table)).any():
        raise _altered("a text is not the one that its vector was made from")
    return cells[:, :width]


def _checksums(table: Table) -> np.ndarray:
    rows = zip(*(column.fill_null("").to_list() for column in table.prose), strict=True)
    return np.array([zlib.crc32("\0".join(row).encode()) for row in rows], "<u4").view(np.uint8).reshape(-1, 4)


def _chunk_numbers(column: pl.Series) -> np.ndarray:
    return np.require(column.to_numpy(), requirements=["C", "A", "W"])


def _exported_numbers(frame: pl.DataFrame, schema: Schema, dtype: type[np.generic]) -> np.ndarray:
    sent = frame.to_dict()
    columns = []
    for feature in schema.numeric:
        column = type_of(feature).imported(sent[feature.name]) if feature.name in sent else None
        if column is None or not column.dtype.is_numeric():
            raise _altered(f"column '{shorten(feature.name)}' is absent or holds no numbers")
        columns.append(column)
    numbers = matrix_of(columns, len(frame))
    return numbers.astype(dtype, copy=False) if holds(dtype, numbers) else numbers


def _labels(columns: dict[str, pl.Series], name: str, schema: Schema) -> pl.Series:
    """Integers that were stored before the first fraction arrived are numbers now."""
    if schema.label_kind == "number" and name in columns and columns[name].dtype == pl.Int64:
        return _column(columns, name, pl.Int64()).cast(pl.Float64)
    return _column(columns, name, DTYPES[schema.label_kind])


def _column(columns: dict[str, pl.Series], name: str, dtype: pl.DataType) -> pl.Series:
    if name not in columns or columns[name].dtype != dtype:
        raise _altered(f"column '{shorten(name)}' is absent or not of type {dtype}")
    return columns[name].rename("")


def _problems(table: Table) -> Iterator[str]:
    labels = table.labels
    ids = table.ids
    numbers = table.numbers
    if numbers.shape[1:] != (len(table.schema.numeric),) or numbers.dtype.name not in _DTYPES:
        yield "its numbers do not fit its features"
    if matrix.first_too_large(numbers):
        yield "a value is infinite or past 1e100 in magnitude"
    for place, feature in table.schema.coded.items():
        if feature.order and ((numbers[:, place] < 0) | (numbers[:, place] >= len(feature.order) - 0.5)).any():
            yield "a category is outside its order"
    if labels is None or labels.has_nulls() or (labels.dtype.is_float() and not (labels.abs() <= MAX_MAGNITUDE).all()):
        yield "a label is missing or not finite"
    if ids is None or ids.has_nulls() or ids.n_unique() < len(ids):
        yield "a row id is missing or repeated"
    if (
        table.weights is not None
        and not ((table.weights >= 1 / MAX_MAGNITUDE) & (table.weights <= MAX_MAGNITUDE)).all()
    ):
        yield "a weight is not a positive number"


def _altered(problem: str) -> Invalid:
    return Invalid(f"The file is not as it was exported: {problem}. Export the model again.")
