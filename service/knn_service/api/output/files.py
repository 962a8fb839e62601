"""Predictions and neighbors as files, for callers with many rows."""

import io
from typing import Any

import numpy as np
import polars as pl

from knn_service import quality, work
from knn_service.api.output.encoding import CSV, NPY, admit, encode
from knn_service.api.output.json import VALUE_BYTES, search
from knn_service.api.schemas.requests import NeighborsRequest, PredictRequest
from knn_service.errors import refusal
from knn_service.model import Model, Prediction, Queries
from knn_service.tables import DTYPES, category_text, write_csv, write_parquet


def file_answer(model: Model, request: NeighborsRequest, queries: Queries, media: bytes, limit: int) -> bytes:
    if not isinstance(request, PredictRequest):
        return _neighbor_arrays(model, request, queries, limit)
    extras = ("explain", "probabilities", "coverage", "novelty") if media == NPY else ("explain",)
    if extra := next((name for name in extras if getattr(request, name)), None):
        raise refusal(extra, f"{media.decode()} cannot hold what '{extra}' asks for; accept application/json instead.")
    n_columns = 1 + (len(model.rows.classes.codes) if request.probabilities and model.rows.classes else 0)
    admit(len(queries.points) * n_columns * 8, limit)
    prediction = model.vote(search(model, request, queries), request.weights)
    if media == NPY:
        return _prediction_array(model, prediction, limit)
    frame = _prediction_table(model, request, prediction)
    admit(frame.estimated_size(), limit)
    return write_csv(frame) if media == CSV else write_parquet(frame)


def predicted_labels(model: Model, prediction: Prediction) -> pl.Series:
    if not model.rows.classes:
        return pl.Series(prediction.outcomes, nan_to_null=True)
    codes = pl.Series(prediction.outcomes)
    return pl.Series(model.rows.classes.values, dtype=DTYPES[model.schema.label_kind]).gather(
        codes.set(codes < 0, None)
    )


def _prediction_table(model: Model, request: PredictRequest, prediction: Prediction) -> pl.DataFrame:
    columns, classes = {"prediction": predicted_labels(model, prediction)}, model.rows.classes
    if request.probabilities and classes:
        shares = zip(classes.ascending, prediction.probability_matrix().T, strict=True)
        columns |= {f"probability_{category_text(label)}": pl.Series(share) for label, share in shares}
    elif request.probabilities:
        columns["spread"] = pl.Series(prediction.deviations(), nan_to_null=True)
    if request.coverage:
        columns |= _coverage_columns(model, prediction, request.coverage, request.weights or model.settings.weights)
    if request.novelty:
        columns["novelty"] = pl.Series(quality.novelty(model, prediction.neighbors), dtype=pl.Float64)
    return pl.DataFrame(columns)


def _coverage_columns(model: Model, prediction: Prediction, coverage: float, weights: Any) -> dict[str, pl.Series]:
    work.reserve(len(prediction.outcomes) * 8 * VALUE_BYTES)
    if model.rows.classes:
        sets = quality.prediction_sets(model, prediction, coverage, weights)
        return {"prediction_set": pl.Series([encode(labels).decode() for labels in sets])}
    low, high = np.array(quality.intervals(model, prediction, coverage, weights), np.float64).T
    return {"interval_low": pl.Series(low, nan_to_null=True), "interval_high": pl.Series(high, nan_to_null=True)}


def _prediction_array(model: Model, prediction: Prediction, limit: int) -> bytes:
    outcomes = prediction.outcomes
    if classes := model.rows.classes:
        if outcomes.min() < 0:
            detail = f"No row voted for row {outcomes.argmin()}, and npy has no null; accept Parquet or JSON instead."
            raise refusal("rows", detail)
        labels = _without_objects(
            np.array(classes.values, object if model.schema.label_kind == "text" else None), limit
        )
        admit(len(outcomes) * labels.itemsize, limit)
        outcomes = labels[outcomes]
    written = io.BytesIO()
    np.save(written, np.ascontiguousarray(outcomes), allow_pickle=False)
    return written.getvalue()


def _neighbor_arrays(model: Model, request: NeighborsRequest, queries: Queries, limit: int) -> bytes:
    admit(len(queries.points) * (request.k or model.settings.k) * 16, limit)
    distances, rows = search(model, request, queries)
    ids = model.rows.ids(rows)
    ids = _without_objects(np.where(rows < 0, "" if ids.dtype == object else -1, ids), limit)
    written = io.BytesIO()
    np.savez(written, ids=ids, distances=distances, allow_pickle=False)
    return written.getvalue()


def _without_objects(values: np.ndarray, limit: int) -> np.ndarray:
    """NumPy stores text without a pickle only at the width of the longest."""
    if values.dtype != object:
        return values
    admit(values.size * 4 * max(map(len, values.flat)), limit)
    return values.astype(str)
