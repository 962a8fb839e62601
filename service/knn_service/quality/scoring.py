"""What every way of judging shares: which rows are fair to score, voting on them in slices, and the score."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Invalid
from knn_service.matrices import row_slices
from knn_service.model import Model, Neighbors
from knn_service.model.projection import id_hashes

CELLS_AT_ONCE = 1 << 18
IDS_AT_ONCE = 1 << 14  # text ids become Python objects, which holds the GIL
LOWEST_R2 = -1e100


def is_learned(model: Model) -> bool:
    return model.state.projection is not None and model.state.projection.held_out is not None


def unseen(model: Model, rows: np.ndarray) -> np.ndarray:
    """Those of these rows whose labels no learned metric was fitted on."""
    projection = model.state.projection
    if projection is None or projection.held_out is None:
        return rows
    hashes = [id_hashes(pl.Series(model.rows.ids(rows[piece]))) for piece in work.slices(len(rows), IDS_AT_ONCE)]
    return rows[np.concatenate([np.zeros(0), *hashes]) <= projection.held_out]


def fair_rows(model: Model, limit: int | None = None) -> np.ndarray:
    """The training rows on which leave-one-out is honest, or a sample of them that is the same on every replica."""
    if limit is None:
        rows = unseen(model, model.rows.all())
    else:
        rows = unseen(model, model.rows.sample(limit * 8 if is_learned(model) else limit))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:limit])
    if not len(rows):
        raise Invalid("The learned metric has seen every row that is left; refit the model with PATCH {} first.")
    return rows


def pieces(model: Model, count: int, k: int) -> Iterator[slice]:
    """Slices of `count` queries, each small enough to search and vote on at once."""
    width = k + len(model.schema.features)
    work.reserve(64 * min(count * width, CELLS_AT_ONCE))
    return row_slices((count, width), CELLS_AT_ONCE)


def left_out(model: Model, rows: np.ndarray, k: int) -> Iterator[tuple[slice, Neighbors]]:
    return ((piece, model.leave_one_out(rows[piece], k)) for piece in pieces(model, len(rows), k))


def losses(by_k: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(queries, k): whether the class is wrong, or the squared error."""
    return np.square(by_k - truth[:, None]) if by_k.dtype.kind == "f" else by_k != truth[:, None]


def loss_unit(model: Model, truth: np.ndarray) -> float:
    """The mean loss at which the score is 0."""
    return 1.0 if model.rows.classes else float((truth - truth[0]).var())


def score(mean_losses: np.ndarray, unit: float) -> np.ndarray:
    """Accuracy or R². Where every label is the same, R² is 1 if they were all hit and otherwise 0."""
    if unit == 0:
        return (mean_losses == 0).astype(np.float64)
    with np.errstate(over="ignore"):
        return np.maximum(1 - mean_losses / unit, LOWEST_R2)
