"""A predictor's result as a file, for callers with many rows."""

import io

import numpy as np
import polars as pl

from knn_service.api.output.encoding import admit
from knn_service.errors import refusal, shorten
from knn_service.media_types import CSV, NPY, NPZ
from knn_service.model import Queries
from knn_service.predict import Predictor, Result
from knn_service.tables import write_csv, write_parquet


def file_answer(predictor: Predictor, queries: Queries, media_type: str, limit: int) -> tuple[bytes, int]:
    """The file, and the number of warnings that it has no room for."""
    _check_columns_fit(predictor, media_type)
    admit(len(queries.points) * predictor.row_array_bytes, limit)
    result = predictor.predict(queries)
    return _written(result, media_type, limit), result.n_warnings


def _written(result: Result, media_type: str, limit: int) -> bytes:
    if media_type == NPZ:
        return _npz(result, limit)
    if media_type == NPY:
        return _npy(result, limit)
    frame = _table(result)
    admit(frame.estimated_size(), limit)
    return write_csv(frame) if media_type == CSV else write_parquet(frame)


def _check_columns_fit(predictor: Predictor, media_type: str) -> None:
    """An npy file holds the predictions alone, an npz the neighbors, and a table whatever can be laid flat."""
    asked = [column for column in predictor.columns if column.option]
    unfit = [column for column in asked if media_type in (NPY, NPZ) or not column.is_tabular]
    if unfit:
        option = unfit[0].option
        raise refusal(option, f"{media_type} cannot hold what '{option}' asks for; accept application/json instead.")


def _table(result: Result) -> pl.DataFrame:
    series: dict[str, pl.Series] = {}
    for column in result.columns().values():
        parts = column.to_series()
        for name in parts.keys() & series.keys():
            raise refusal("keep", f"The answer has a column '{shorten(name)}' of its own; rename that of the rows.")
        series |= parts
    return pl.DataFrame(series)


def _npy(result: Result, limit: int) -> bytes:
    (labels,) = result.columns()["predictions"].to_series().values()
    if result.found.model.rows.classes and labels.has_nulls():
        row = labels.is_null().arg_max()
        raise refusal("rows", f"No row voted for row {row}, and npy has no null; accept Parquet or JSON instead.")
    written = io.BytesIO()
    np.save(written, _without_objects(labels.to_numpy(), limit), allow_pickle=False)
    return written.getvalue()


def _npz(result: Result, limit: int) -> bytes:
    arrays = {name: _without_objects(column.to_array(), limit) for name, column in result.columns().items()}
    written = io.BytesIO()
    np.savez(written, allow_pickle=False, **arrays)
    return written.getvalue()


def _without_objects(values: np.ndarray, limit: int) -> np.ndarray:
    """NumPy stores text without a pickle only at the width of the longest."""
    if values.dtype != object:
        return values
    admit(values.size * 4 * max(map(len, values.flat)), limit)
    return values.astype(str)
