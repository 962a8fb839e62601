"""The reader of arrays and frames that are in memory already."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.frames import column_of, read_frame
from knn_service.tables.source import NO_LIMIT, InMemory
from knn_service.tables.untyped import Column, Origin, UntypedTable, Wanted, no_rows

_MEMORY = Origin("typed", is_file=False)
_PLAIN_DTYPES = {"S": "U", "f": "float64", "M": "datetime64[us]", "m": "timedelta64[us]"}


def read_in_memory(source: InMemory, wanted: Wanted) -> UntypedTable:
    if isinstance(source.rows, np.ndarray):
        table = read_array(source.rows, source.feature_names, wanted, NO_LIMIT, _MEMORY)
    else:
        table = read_frame(source.rows, wanted, NO_LIMIT, _MEMORY)
    labels = _beside(source.labels, "labels", table)
    ids = _beside(source.row_ids, "row_ids", table)
    return replace(table, labels=labels, ids=ids)


def read_array(
    array: np.ndarray, feature_names: Sequence[str] | None, wanted: Wanted, limit: int, origin: Origin
) -> UntypedTable:
    """The table has its own copy of the values."""
    names = _column_names(array, feature_names, wanted)
    all_floats = all(wanted.reads(name) and wanted.may_be_float(name) for name in names)
    if array.dtype.kind not in "iuf" or not all_floats:
        work.reserve(2 * array.nbytes)
        frame = pl.DataFrame({name: series_of(array[:, place]) for place, name in enumerate(names)})
        return read_frame(frame, wanted, limit, origin)
    dtype = array.dtype if array.dtype in (np.uint8, np.float32) else np.dtype(np.float64)
    work.reserve(array.size * dtype.itemsize)
    with np.errstate(over="ignore", invalid="ignore"):
        return UntypedTable(names, wanted.applied_to(origin), np.array(array, dtype, order="C"), names, {})


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "biufUSM":
        held = "Python objects" if dtype.hasobject else f"values of type {dtype}"
        raise Invalid(f"The array holds {held}, which are not read; convert it with astype(float) or astype(str).")


def series_of(values: np.ndarray) -> pl.Series:
    """A copy, in a type that polars has."""
    dtype = _PLAIN_DTYPES.get(values.dtype.kind) or values.dtype.newbyteorder("=")
    return pl.Series(values.astype(dtype))


def _column_names(array: np.ndarray, given: Sequence[str] | None, wanted: Wanted) -> list[str]:
    if array.ndim != 2:
        raise Invalid(f"The array has shape {array.shape}; reshape it to (rows, features).")
    if not array.size:
        raise no_rows()
    width = array.shape[1]
    names = wanted.positions(given, width)
    if len(names) != width:
        detail = f"Each row has {width} values; {wanted.width_rule(given, names)}."
        raise Invalid(detail, [Fault("rows", f"expected {len(names)} values, got {width}", row=0)])
    return names


def _beside(values: pl.Series | None, field: str, table: UntypedTable) -> Column | None:
    if values is None:
        return None
    n_rows = len(table)
    if len(values) != n_rows:
        detail = f"There are {n_rows} rows and {len(values)} {field}; send one for each row."
        raise Invalid(detail, [Fault(field, f"expected {n_rows} values, got {len(values)}")])
    return column_of(field, values.rename(""), replace(table.origin, field=field))
