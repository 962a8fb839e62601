"""The reader of data frames, as Parquet and Arrow files hold them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import orjson
import polars as pl

from knn_service import work
from knn_service.errors import Invalid, ServiceError, shorten
from knn_service.matrices import row_slices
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

_FILE = Origin("typed")
_CELLS_AT_ONCE = 2**20
_FEWEST_ROWS_AT_ONCE = 4096  # polars spends time on each column of a piece, however short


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
        if file.data.startswith(b"ARROW1"):
            frame = pl.read_ipc(io.BytesIO(file.data))
        else:
            frame = pl.read_ipc_stream(io.BytesIO(file.data))
        return read_frame(frame, wanted, file.max_bytes)


def read_frame(frame: pl.DataFrame, wanted: Wanted, limit: int, origin: Origin = _FILE) -> UntypedTable:
    if not len(frame):
        raise no_rows()
    names: list[str] = []
    floats: dict[str, pl.Series] = {}
    others: dict[str, pl.Series] = {}
    for name, cells in zip(wanted.spelled(frame.columns), frame.get_columns(), strict=True):
        if not wanted.reads(name):
            names.append(name)
            continue
        parts = _flattened(name, cells.rename(""), wanted, origin)
        names.extend(parts)
        for part_name in filter(wanted.reads, parts):
            part = parts[part_name]
            if part.dtype.is_numeric() and wanted.may_be_float(part_name):
                floats[part_name] = part
            else:
                others[part_name] = part
    check_names([name for name in names if wanted.reads(name)])
    # Dictionary encoding stores a long text once for any number of rows.
    sizes.admit(sum(_text_bytes(cells) for cells in others.values()), limit)
    columns = {name: Column(name, simplified(name, cells, origin), origin) for name, cells in others.items()}
    return UntypedTable(names, origin, matrix_of(list(floats.values()), len(frame)), list(floats), columns)


def matrix_of(columns: list[pl.Series], length: int) -> np.ndarray:
    """Numeric columns side by side, with NaN for null."""
    dtype = _common_dtype(columns)
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)}).cast(dtype)
    number_type = pl.Series(dtype=dtype).to_numpy().dtype
    work.reserve(length * len(columns) * number_type.itemsize)
    matrix = np.empty((length, len(columns)), number_type)
    if columns:
        for rows in row_slices(matrix.shape, max(_CELLS_AT_ONCE, _FEWEST_ROWS_AT_ONCE * len(columns))):
            matrix[rows] = frame[rows].to_numpy()
    return matrix


def _common_dtype(columns: list[pl.Series]) -> pl.DataType:
    """Float64, unless all of the columns are bytes or all are Float32. Bytes cannot hold NaN."""
    dtypes = {column.dtype for column in columns}
    if dtypes == {pl.UInt8()} and not any(column.has_nulls() for column in columns):
        return pl.UInt8()
    if dtypes in ({pl.UInt8()}, {pl.Float32()}):
        return pl.Float32()
    return pl.Float64()


def simplified(name: str, cells: pl.Series, origin: Origin) -> pl.Series:
    """In one of the five types that typing rules know."""
    dtype = cells.dtype
    if dtype.is_integer():
        integers = cells.cast(pl.Int64, strict=False)
        too_long = integers.is_null() & cells.is_not_null()
        Column(name, cells, origin).refuse(too_long, "which is past a signed 64-bit integer", "Store it as text")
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


def _flattened(name: str, cells: pl.Series, wanted: Wanted, origin: Origin) -> dict[str, pl.Series]:
    """The column, or one for each item of its lists."""
    if cells.dtype == pl.Duration:
        return {name: cells.dt.total_microseconds() / 1e6}
    if (cells.dtype.is_nested() or cells.dtype == pl.Binary) and name in wanted.nested:
        return {name: pl.Series(list(map(_json_text, cells.to_list())), dtype=pl.String)}
    if cells.dtype not in (pl.List, pl.Array) or name in wanted.unmeasured:
        return {name: cells}
    length = _list_length(name, cells, wanted, origin)
    items = item_names(name, length)
    if not items:
        return {name: pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))}
    work.reserve(8 * len(cells) * length)
    if cells.dtype == pl.List:
        cells = cells.list.to_array(length)
    columns = cells.arr.to_struct(item_names("", length)).struct.unnest().get_columns()
    return dict(zip(items, columns, strict=True))


def _json_text(value: object) -> str | None:
    if value is None:
        return None
    return orjson.dumps(value, default=str).decode()


def _list_length(name: str, cells: pl.Series, wanted: Wanted, origin: Origin) -> int:
    """The length that all of the column's lists must have: the model's, or else that of the first."""
    lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
    length = wanted.lists.get(name) or next(iter(lengths.drop_nulls().head(1)), 0)
    wrong = (lengths != length).arg_true()
    if wrong.is_empty():
        return length
    row = wrong[0]
    problem = f"has a list of {lengths[row]} in '{shorten(name)}'; give every row a list of {length}"
    if not wanted.features:
        problem += ", or list it under metadata or ignore"
    raise UnusableColumn(name, f"{origin.place(row)} {problem}.", [origin.fault(row, name, "wrong length")])


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return 8 * len(cells)
    return int(cells.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
