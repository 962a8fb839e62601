"""What Python callers hold, as sources: NumPy arrays, pandas and polars frames, lists, and the paths of files.

pandas is recognized by its shape and never imported. polars would need pyarrow to convert it.
"""

import datetime
import decimal
import os
import uuid
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from knn_service.errors import Invalid, refusal, shorten
from knn_service.tables.names import check_names
from knn_service.tables.readers.in_memory import check_dtype, series_of
from knn_service.tables.source import InMemory, JsonRows, ReadOptions, Source
from knn_service.tables.table import Schema


def source_of(rows: Any, options: ReadOptions, labels: Any = None, row_ids: Any = None) -> Source:
    if isinstance(rows, str | os.PathLike):
        if labels is not None or row_ids is not None:
            raise refusal("labels", "A file brings its own labels and ids; name a label_column or id_column instead.")
        return options.file(Path(rows).read_bytes(), None, Path(rows).name)
    table = _table_of(rows)
    label_values = None if labels is None else _column_of(labels, "labels")
    id_values = None if row_ids is None else _column_of(row_ids, "row_ids")
    if isinstance(table, list):
        return JsonRows(table, plain(label_values), plain(id_values), options.feature_names, options.conventions)
    return InMemory(table, label_values, id_values, options.feature_names, options.conventions)


def later_source_of(rows: Any, options: ReadOptions, schema: Schema, labels: Any = None, row_ids: Any = None) -> Source:
    """Rows for a fitted model. An array has the model's features, or all the columns that the training array had."""
    source = source_of(rows, options, labels, row_ids)
    if not isinstance(source, JsonRows | InMemory):
        return source
    names = options.feature_names or _numbered_columns(schema)
    has_all_columns = _width(source.rows) == len(names) != len(schema.features) and set(schema.names) <= set(names)
    return source._replace(feature_names=names if has_all_columns else None)


def _numbered_columns(schema: Schema) -> list[str]:
    with_roles = {schema.label_column, schema.id_column, schema.weight_column} - {None}
    count = len(schema.features) + len(schema.metadata) + len(schema.ignored) + len(with_roles)
    return [f"x{place}" for place in range(count)]


def _width(rows: Any) -> int | None:
    """Of rows that go by position."""
    if isinstance(rows, np.ndarray):
        return rows.shape[-1] if rows.ndim else None
    return len(rows[0]) if isinstance(rows, list) and rows and isinstance(rows[0], list) else None


def plain(value: Any) -> Any:
    """The value as it would be in JSON, through any lists and dicts. NaN is how Python writes a missing value."""
    if type(value) in (str, int, bool, NoneType):
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal):
        return plain(float(value))
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, np.datetime64):
        return plain(value.astype("datetime64[us]").item())
    if isinstance(value, np.generic):
        return plain(value.item())
    if hasattr(value, "__array__"):
        return plain(value.to_list() if isinstance(value, pl.Series) else np.asarray(value).tolist())
    raise Invalid(f"A value of type {type(value).__name__} cannot be used; give numbers, text, booleans or dates.")


def _table_of(rows: Any) -> np.ndarray | pl.DataFrame | list[Any]:
    if isinstance(rows, pl.DataFrame):
        return rows
    if _is_one_column_of_text(rows):
        return [[text] for text in plain(rows)]
    if isinstance(rows, list | tuple):
        return plain(rows)
    if hasattr(rows, "iloc") and hasattr(rows, "columns") and list(rows.columns) != list(range(len(rows.columns))):
        return _frame_of(rows)
    if hasattr(rows, "toarray"):
        raise refusal("rows", "The rows are a sparse matrix, which is not read; convert it with toarray().")
    if not hasattr(rows, "__array__"):
        raise refusal("rows", f"The rows are a {type(rows).__name__}; give an array, a frame, a list or a file's path.")
    array = _array_of(rows)
    if array.dtype == object and array.ndim:
        return plain(array)
    check_dtype(array.dtype)
    return array


def _is_one_column_of_text(rows: Any) -> bool:
    """A list or a series of texts, as scikit-learn's vectorizers take them."""
    is_flat = isinstance(rows, list | tuple | pl.Series) or getattr(rows, "ndim", None) == 1
    cells = iter(rows) if is_flat else iter(())
    return isinstance(next(cells, None), str) and all(isinstance(plain(cell), str | NoneType) for cell in cells)


def _array_of(values: Any) -> np.ndarray:
    """Masked entries become missing, where `asarray` would show what lies under them."""
    if np.ma.is_masked(values):
        return np.array(values.tolist(), object)
    return np.asarray(values)


def _frame_of(frame: Any) -> pl.DataFrame:
    """pandas numbers the columns of a frame that was an array, and those go by the names that the array's do."""
    names = [f"x{name}" if isinstance(name, int | np.integer) else str(name) for name in frame.columns]
    check_names(names)
    is_float = np.array([dtype == np.float64 for dtype in frame.dtypes], bool)
    floats = iter(np.array(frame.loc[:, is_float].to_numpy(np.float64).T, order="C"))  # at once, since they may be many
    return pl.DataFrame(
        {
            name: pl.Series(name, next(floats)) if is_float[place] else _column_of(frame.iloc[:, place], name)
            for place, name in enumerate(names)
        }
    )


def _column_of(values: Any, name: str) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, list | tuple):
        return _of_objects(list(values), name)
    if hasattr(values, "iloc") and values.ndim == 1:
        if str(values.dtype) == "category" and values.cat.categories.dtype.kind == "O":
            return _of_categories(values)
        values = _pandas_values(values)
    array = _array_of(values)
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise refusal(name, f"'{shorten(name)}' has shape {array.shape}; give one value for each row.")
    if array.dtype == object:
        return _of_objects(array.ravel().tolist(), name)
    if array.dtype.kind != "m":
        check_dtype(array.dtype)
    return series_of(array.ravel())


def _of_categories(column: Any) -> pl.Series:
    """An ordered category keeps its order as an Enum."""
    names = pl.Series(list(map(str, column.cat.categories)), dtype=pl.String)
    codes = pl.Series(column.cat.codes.to_numpy())
    text = names.gather(codes.set(codes < 0, None))
    return text.cast(pl.Enum(names.unique(maintain_order=True))) if column.cat.ordered else text


def _pandas_values(column: Any) -> np.ndarray:
    if str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    return column.to_numpy(object, na_value=None)


def _of_objects(values: list[Any], name: str) -> pl.Series:
    """polars would turn a mixture into text, or refuse it without naming the column."""
    kinds = set(map(type, values)) - {NoneType}
    if kinds & {np.ndarray, list}:
        return pl.Series([plain(value) for value in values], strict=False)
    if len(kinds) > 1 or any(issubclass(kind, np.generic | uuid.UUID) for kind in kinds):
        values = plain(values)
        kinds = set(map(type, values)) - {NoneType}
    if kinds == {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    if len(kinds) > 1:
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise refusal(name, f"'{shorten(name)}' mixes values of type {found}; give values of one kind.")
    return pl.Series(values)
