"""The reader of data frames, as Parquet and Arrow files hold them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import orjson
import polars as pl

from knn_service import work
from knn_service.errors import Invalid, ServiceError, shorten
from knn_service.matrices import PIECE_CELLS
from knn_service.tables.readers import sizes
from knn_service.tables.source import File
from knn_service.tables.untyped import (
    Column,
    Origin,
    UntypedTable,
    UnusableColumn,
    Wanted,
    check_names,
    item_names,
    list_name,
    no_rows,
)

_ORIGIN = Origin("typed")
_NARROW = (pl.UInt8, pl.Float32)


@contextmanager
def reading(format_name: str) -> Iterator[None]:
    """Readers fail on damaged files in every way there is, and Rust's panics are not even `Exception`s."""
    try:
        yield
    except (ServiceError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        detail = f"The file is damaged, cut short or not {format_name}; save it again, or correct its Content-Type."
        raise Invalid(detail) from error


def parquet_frame(data: bytes, limit: int) -> pl.DataFrame:
    with reading("Parquet"):
        sizes.admit(sizes.of_parquet(data), limit)
        return pl.read_parquet(io.BytesIO(data))


def read_parquet(file: File, wanted: Wanted) -> UntypedTable:
    with reading("Parquet"):
        return read_frame(parquet_frame(file.data, file.max_bytes), wanted, file.max_bytes)


def read_arrow(file: File, wanted: Wanted) -> UntypedTable:
    with reading("Arrow IPC"):
        sizes.admit(sizes.of_arrow(file.data), file.max_bytes)
        read = pl.read_ipc if file.data.startswith(b"ARROW1") else pl.read_ipc_stream
        return read_frame(read(io.BytesIO(file.data)), wanted, file.max_bytes)


def read_frame(frame: pl.DataFrame, wanted: Wanted, limit: int) -> UntypedTable:
    if not len(frame):
        raise no_rows()
    names: list[str] = []
    floats: dict[str, pl.Series] = {}
    others: dict[str, pl.Series] = {}
    for name, cells in zip(wanted.spelled(frame.columns), frame.get_columns(), strict=True):
        parts = _flattened(name, cells.rename(""), wanted) if wanted.reads(name) else {}
        names += parts or [name]
        for part_name, part in parts.items():
            if wanted.reads(part_name):
                is_float = part.dtype.is_numeric() and wanted.may_be_float(part_name)
                (floats if is_float else others)[part_name] = part
    check_names([name for name in names if wanted.reads(name)])
    # Dictionary encoding stores a long text once for any number of rows.
    sizes.admit(sum(_text_bytes(cells) for cells in others.values()), limit)
    columns = {name: Column(name, simplified(name, cells), _ORIGIN) for name, cells in others.items()}
    return UntypedTable(names, _ORIGIN, matrix_of(list(floats.values()), len(frame)), list(floats), columns)


def matrix_of(columns: list[pl.Series], length: int) -> np.ndarray:
    """Numeric columns side by side, with NaN for null."""
    dtypes = {column.dtype for column in columns}
    dtype = dtypes.pop() if len(dtypes) == 1 and next(iter(dtypes)) in _NARROW else pl.Float64()
    if dtype == pl.UInt8 and any(column.has_nulls() for column in columns):
        dtype = pl.Float32()
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)}).cast(dtype)
    number_type = pl.Series(dtype=dtype).to_numpy().dtype
    work.reserve(length * len(columns) * number_type.itemsize)
    matrix = np.empty((length, len(columns)), number_type)
    for rows in work.slices(length if columns else 0, max(4096, 8 * PIECE_CELLS // max(1, len(columns)))):
        work.checkpoint()
        matrix[rows] = frame[rows].to_numpy()
    return matrix


def simplified(name: str, cells: pl.Series) -> pl.Series:
    """In one of the five types that typing rules know."""
    dtype = cells.dtype
    if dtype.is_integer():
        integers = cells.cast(pl.Int64, strict=False)
        too_long = integers.is_null() & cells.is_not_null()
        Column(name, cells, _ORIGIN).refuse(too_long, "which is past a signed 64-bit integer", "Store it as text")
        return integers
    if dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None)
    if dtype == pl.Time:
        return (cells.cast(pl.Int64) // 1000).cast(pl.Datetime("us"))
    if dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us").cast(pl.Datetime("us"))
    if dtype in (pl.String, pl.Boolean):
        return cells
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return cells.cast(pl.String)
    problem = f"holds {dtype.base_type()} values, which cannot be used here"
    advice = f"list '{shorten(list_name(name))}' under metadata or ignore"
    raise UnusableColumn(name, f"Column '{shorten(name)}' {problem}; {advice}.")


def _flattened(name: str, cells: pl.Series, wanted: Wanted) -> dict[str, pl.Series]:
    """The column, or one for each item of its lists."""
    if cells.dtype == pl.Duration:
        return {name: cells.dt.total_microseconds() / 1e6}
    if (cells.dtype.is_nested() or cells.dtype == pl.Binary) and name in wanted.nested:
        texts = [None if value is None else orjson.dumps(value, default=str).decode() for value in cells.to_list()]
        return {name: pl.Series(texts, dtype=pl.String)}
    if cells.dtype not in (pl.List, pl.Array) or name in wanted.unmeasured:
        return {name: cells}
    lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
    length = wanted.lists.get(name) or next(iter(lengths.drop_nulls().head(1)), 0)
    if (wrong := (lengths != length).arg_true()).len():
        advice = "" if wanted.features else ", or list it under metadata or ignore"
        problem = f"has a list of {lengths[wrong[0]]} in '{shorten(name)}'; give every row a list of {length}{advice}"
        faults = [_ORIGIN.fault(wrong[0], name, "wrong length")]
        raise UnusableColumn(name, f"{_ORIGIN.place(wrong[0])} {problem}.", faults)
    items = item_names(name, length)
    if not items:
        return {name: pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))}
    work.reserve(8 * len(cells) * len(items))
    arrays = cells.list.to_array(len(items)) if cells.dtype == pl.List else cells
    return dict(zip(items, arrays.arr.to_struct(item_names("", length)).struct.unnest().get_columns(), strict=True))


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return 8 * len(cells)
    return int(cells.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
