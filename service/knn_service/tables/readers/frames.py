"""The reader of data frames: those of Parquet and Arrow files, and those from Python."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import orjson
import polars as pl

from knn_service import work
from knn_service.errors import shorten
from knn_service.matrices import row_slices
from knn_service.tables.names import check_names, item_names, list_name
from knn_service.tables.readers import sizes
from knn_service.tables.readers.damage import reading
from knn_service.tables.source import ColumnarFile
from knn_service.tables.untyped import Column, Origin, UntypedTable, UnusableColumn, Wanted, no_rows

_CELLS_AT_ONCE = 2**20
_FEWEST_ROWS_AT_ONCE = 4096  # polars spends time on each column of a piece, however short
_UUID_BYTES = 16
_PERIOD_MONTHS = {"M": 1, "Q-DEC": 3, "Y-DEC": 12}


def read_columnar(file: ColumnarFile, wanted: Wanted) -> UntypedTable:
    for name, spelled in zip(file.frame.columns, wanted.spelled(file.frame.columns), strict=True):
        if name in file.unreadable and wanted.reads(spelled):
            problem = f"holds {shorten(file.unreadable[name])} values, which cannot be read"
            raise UnusableColumn(spelled, f"Column '{shorten(name)}' {problem}; list it under ignore.")
    with reading("Parquet or Arrow"):
        untyped = read_frame(file.frame, wanted, file.max_bytes, Origin("typed"))
    return replace(untyped, index_names=_index_names(file))


def _index_names(file: ColumnarFile) -> list[str]:
    with suppress(KeyError, TypeError, ValueError):
        return [name for name in orjson.loads(file.metadata["pandas"])["index_columns"] if isinstance(name, str)]
    return []


def read_frame(frame: pl.DataFrame, wanted: Wanted, limit: int, origin: Origin) -> UntypedTable:
    if not len(frame):
        raise no_rows()
    origin = wanted.applied_to(origin)
    names: list[str] = []
    floats: dict[str, pl.Series] = {}
    others: dict[str, pl.Series] = {}
    for name, cells in zip(wanted.spelled(frame.columns), frame.get_columns(), strict=True):
        if not wanted.reads(name):
            names.append(name)
            continue
        if cells.dtype == pl.Float64 and wanted.may_be_float(name):
            names.append(name)
            floats[name] = cells
            continue
        parts = flattened(name, _unwrapped(cells.rename("")), wanted, origin)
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
    columns = {name: column_of(name, cells, origin) for name, cells in others.items()}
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


def column_of(name: str, cells: pl.Series, origin: Origin) -> Column:
    return Column(name, _simplified(name, cells, origin), origin, sent=cells)


def _simplified(name: str, cells: pl.Series, origin: Origin) -> pl.Series:
    """In one of the five types that typing rules know."""
    dtype = cells.dtype
    if dtype.is_integer():
        integers = cells.cast(pl.Int64, strict=False)
        too_long = integers.is_null() & cells.is_not_null()
        Column(name, cells, origin).refuse(too_long, "which is past a signed 64-bit integer", "Store it as text")
        return integers
    if dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None)
    if dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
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


def _unwrapped(cells: pl.Series) -> pl.Series:
    """Arrow's extension types in plain ones: a tensor is a vector, a UUID text, and a pandas period its first day."""
    dtype = cells.dtype
    if isinstance(dtype, pl.Extension):
        cells = cells.ext.storage()
        if dtype.ext_name() == "pandas.period":
            return _first_days(cells, orjson.loads(dtype.ext_metadata() or "{}").get("freq"))
    if cells.dtype == pl.Binary and cells.count() and (cells.bin.size() == _UUID_BYTES).all():
        return cells.bin.encode("hex").str.replace(r"(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if isinstance(cells.dtype, pl.Array) and len(cells.dtype.shape) > 1:
        return cells.reshape((len(cells), -1))
    return cells


def _first_days(ordinals: pl.Series, frequency: str) -> pl.Series:
    """A period is counted from 1970. One of another length stays that count, which keeps its order."""
    if frequency == "D":
        return ordinals.cast(pl.Date)
    if frequency not in _PERIOD_MONTHS:
        return ordinals
    months = pl.lit(ordinals) * _PERIOD_MONTHS[frequency]
    return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series().rename("")


def flattened(name: str, cells: pl.Series, wanted: Wanted, origin: Origin) -> dict[str, pl.Series]:
    """The column, or one for each item of its lists."""
    if (cells.dtype.is_nested() or cells.dtype == pl.Binary) and name in wanted.nested:
        return {name: pl.Series(list(map(_json_text, cells.to_list())), dtype=pl.String)}
    if cells.dtype not in (pl.List, pl.Array) or (name in wanted.unmeasured and name not in wanted.lists):
        return {name: cells}
    lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
    length = wanted.lists.get(name) or next(iter(lengths.drop_nulls().head(1)), 0)
    items = item_names(name, length)
    is_wrong = (lengths != length).fill_null(False)
    for row in is_wrong.arg_true():
        origin.reject(row, _wrong_length(name, row, lengths[row], length, wanted, origin))
    if not items:
        return {name: pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))}
    work.reserve(8 * len(cells) * length)
    if is_wrong.any():
        cells = pl.select(pl.when(~is_wrong).then(cells.cast(pl.List(cells.dtype.inner)))).to_series()  # type: ignore[attr-defined]
    if cells.dtype == pl.List:
        cells = cells.list.to_array(length)
    columns = cells.arr.to_struct(item_names("", length)).struct.unnest().get_columns()
    return dict(zip(items, columns, strict=True))


def _wrong_length(name: str, row: int, found: int, length: int, wanted: Wanted, origin: Origin) -> UnusableColumn:
    problem = f"has a list of {found} in '{shorten(name)}'; give every row a list of {length}"
    if not wanted.features:
        problem += ", or list it under metadata or ignore"
    return UnusableColumn(name, f"{origin.place(row)} {problem}.", [origin.fault(row, name, "wrong length")])


def _json_text(value: object) -> str | None:
    if value is None:
        return None
    return orjson.dumps(value, default=str).decode()


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return 8 * len(cells)
    return int(cells.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
