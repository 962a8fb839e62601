"""From rows to their neighbors, and from those to the JSON of a prediction."""

import math
from typing import Any

import numpy as np

from knn_service import quality, work
from knn_service.api.output.encoding import check_size, encode, encode_in_slices
from knn_service.api.schemas.requests import NeighborsRequest, PredictRequest
from knn_service.errors import Fault, Invalid
from knn_service.model import Model, Neighbors, Queries
from knn_service.model.settings import check_k
from knn_service.registry import Entry
from knn_service.tables import JsonRows, Source, apply_schema

PLAIN_CELLS = 4096
VALUE_BYTES = 20  # a number, id or label in JSON
SEARCH_BYTES = 48  # for each neighbor of each row, while it is found and votes
MICROSECONDS_A_BYTE = 0.02  # to build an answer
CELL_MICROSECONDS, POWER_MICROSECONDS = 0.001, 0.02  # to measure one feature of a row, without and with a power
TEXT_SHARE = 0.1  # of that time, for a byte that is only copied


def queries_of(model: Model, source: Source, model_id: str) -> Queries:
    if isinstance(source, JsonRows) and not source.feature_names and _is_little(model, source):
        return model.encoder.of_plain(list(source.rows)) or _read(model, source, model_id)
    return _read(model, source, model_id)


def _is_little(model: Model, source: JsonRows) -> bool:
    return len(source.rows) * len(model.schema.features) <= PLAIN_CELLS


def _read(model: Model, source: Source, model_id: str) -> Queries:
    return model.encoder.of_table(apply_schema(source, model.schema, "predict", model_id=model_id))


def record_bytes(model: Model) -> int:
    """About how long one training row is in JSON."""
    return 2 * VALUE_BYTES + VALUE_BYTES * (len(model.schema.features) + len(model.schema.metadata))


def row_bytes(model: Model, request: NeighborsRequest) -> int:
    """About how long the JSON answer about one row is."""
    k = request.k or model.settings.k
    if not isinstance(request, PredictRequest):
        return k * 3 * VALUE_BYTES // 2
    size = VALUE_BYTES // 2
    if request.explain:
        size += k * 2 * record_bytes(model)
    if request.probabilities or request.coverage:
        size += 2 * VALUE_BYTES * (min(k, len(model.rows.classes.values)) if model.rows.classes else 1)
    return size


def cost(model: Model, request: NeighborsRequest, n_rows: int) -> float:
    """Estimated microseconds."""
    k = request.k or model.settings.k
    if (
        isinstance(request, PredictRequest)
        and request.needs_calibration
        and not quality.is_calibrated(model, k, request.weights or model.settings.weights)
    ):
        return math.inf
    size: float = row_bytes(model, request)
    if isinstance(request, PredictRequest) and request.explain:  # a row's text may be of any length
        size += k * TEXT_SHARE * model.nbytes / model.n_rows
    return model.cost(n_rows, k, request.where) + n_rows * size * MICROSECONDS_A_BYTE


def worst_cost(model: Model, n_rows: int) -> float:
    """Microseconds if the index rules no row out, as for a query that is about equally far from all of them."""
    each = CELL_MICROSECONDS if model.settings.p in (2, 1, "inf") else POWER_MICROSECONDS
    return n_rows * model.n_rows * (len(model.schema.features) + 4) * each


def admit_search(model: Model, request: NeighborsRequest, queries: Queries, json_limit: int | None) -> None:
    """Refuse before searching if the answer or the memory would pass its limit."""
    check_k(k := request.k or model.settings.k, model.n_rows)
    if json_limit is not None:
        check_size(len(queries.points) * row_bytes(model, request), json_limit)
    work.reserve(SEARCH_BYTES * len(queries.points) * k)


def search(model: Model, request: NeighborsRequest, queries: Queries) -> Neighbors:
    neighbors = model.neighbors(queries.points, request.k, where=request.where, max_distance=request.max_distance)
    distances = neighbors.distances
    if (distances.item(-1) if len(distances) == 1 else distances[:, -1].max()) < math.inf:
        return neighbors
    filtered = request.where or request.max_distance is not None
    if (overflowed := ~np.isfinite(distances) & (neighbors.rows >= 0 if filtered else True)).any():
        row = int(overflowed.any(axis=1).argmax())
        detail = f"Row {row} is so far from the training rows that its distance passes 1e308; check its units."
        raise Invalid(detail, [Fault("rows", "distance overflows", row=row)])
    return neighbors


def lists_of(model: Model, request: NeighborsRequest, points: np.ndarray, neighbors: Neighbors) -> dict[str, Any]:
    """The lists of an answer, with an entry for each point."""
    if not isinstance(request, PredictRequest):
        return _neighbor_lists(model, neighbors)
    prediction = model.vote(neighbors, request.weights)
    lists: dict[str, Any] = {"predictions": prediction.labels()}
    if request.probabilities and model.rows.classes:
        lists["probabilities"] = prediction.probabilities()
    elif request.probabilities:
        lists["spread"] = prediction.spread()
    if request.explain:
        lists["explanations"] = prediction.explanations(points)
    if request.coverage:
        name, cover = (
            ("prediction_sets", quality.prediction_sets) if model.rows.classes else ("intervals", quality.intervals)
        )
        lists[name] = cover(model, prediction, request.coverage, request.weights or model.settings.weights)
    if request.novelty:
        lists["novelty"] = quality.novelty(model, neighbors)
    return lists


def _neighbor_lists(model: Model, neighbors: Neighbors) -> dict[str, Any]:
    ids, distances = model.rows.ids(neighbors.rows), np.ascontiguousarray(neighbors.distances)
    if neighbors.rows[:, -1].min() >= 0:
        return {"ids": ids.tolist() if ids.dtype == object else np.ascontiguousarray(ids), "distances": distances}
    counts = (neighbors.rows >= 0).sum(axis=1).tolist()
    return {
        name: [row[:count] for row, count in zip(values.tolist(), counts, strict=True)]
        for name, values in (("ids", ids), ("distances", distances))
    }


def small_answer(entry: Entry, request: NeighborsRequest, queries: Queries) -> bytes:
    lists = lists_of(entry.model, request, queries.points, search(entry.model, request, queries))
    return encode(_head(entry, queries) | lists)


def _head(entry: Entry, queries: Queries) -> dict[str, Any]:
    head = {"model": entry.id, "version": entry.version}
    return {**head, "warnings": queries.warnings} if queries.warnings else head


def json_answer(entry: Entry, request: NeighborsRequest, queries: Queries, limit: int) -> list[bytes]:
    model, (distances, rows) = entry.model, search(entry.model, request, queries)

    def of_slice(part: slice) -> dict[str, Any]:
        return lists_of(model, request, queries.points[part], Neighbors(distances[part], rows[part]))

    return encode_in_slices(_head(entry, queries), of_slice, len(rows), row_bytes(model, request), limit)
