"""The curse of dimensionality, measured on one model, and what to change about it."""

import numpy as np

from knn_service import work
from knn_service.model import Model
from knn_service.model.projection import principal_components
from knn_service.quality.advice import advice
from knn_service.quality.importance import importance
from knn_service.quality.results import Diagnostics

MAX_ROWS = 50_000
MAX_CELLS = 1 << 22
PROBES = 500
NEARBY = 20


def diagnose(model: Model) -> Diagnostics:
    """Duplicates are counted on all rows, and the rest is measured on a fixed sample."""
    limit = min(MAX_ROWS, MAX_CELLS // model.schema.width)
    work.reserve(32 * min(limit, model.n_rows) * model.schema.width + 48 * model.n_rows)
    space = model.rows.space
    distinct = _distinct_rows(model)
    points = model.rows.points(np.random.default_rng(0).permutation(distinct)[:limit])
    numbers = space.scaled(model.rows.values(model.rows.sample(limit))[:, : space.n_numeric])
    dimensions = max(1, int(np.count_nonzero(space.factors)))
    nearby = _distances(model, points, points[:PROBES], NEARBY + 1)
    found = Diagnostics(
        dimensions=dimensions,
        edge_length=(model.settings.k / model.n_rows) ** (1 / dimensions),
        relative_contrast=_contrast(nearby, _distances(model, points[-PROBES:], points[:PROBES], PROBES)),
        intrinsic_dimension=_intrinsic_dimension(np.sqrt(nearby) if space.cosine else nearby),
        explained_variance=_explained_variance(numbers),
        duplicate_rows=model.n_rows - len(distinct),
        importance=importance(model),
        advice=[],
    )
    found.advice = advice(model, found, numbers)
    return found


def _distinct_rows(model: Model) -> np.ndarray:
    rows = model.rows.all()
    return rows[np.sort(np.unique(model.rows.hashes(rows), return_index=True)[1])]


def _distances(model: Model, points: np.ndarray, probes: np.ndarray, k: int) -> np.ndarray:
    """From each probe to its k nearest points, with NaN for itself and whatever is at the same place."""
    distances = model.rows.space.index(points).query(probes, min(k, len(points)))[0]
    return np.where(distances > 0, distances, np.nan)[distances[:, -1] > 0]


def _contrast(nearby: np.ndarray, typical: np.ndarray) -> float | None:
    if not (nearby.size and typical.size):
        return None
    return float(np.nanmedian(typical) / np.median(np.nanmin(nearby, axis=1)))


def _intrinsic_dimension(nearby: np.ndarray) -> float | None:
    """Levina and Bickel's estimate: in d dimensions, the rows within a distance r grow as r^d."""
    gaps = np.log(nearby[:, -1:]) - np.log(nearby[:, :-1])
    total = float(np.nansum(gaps))
    return np.count_nonzero(~np.isnan(gaps)) / total if total > 1e-9 else None


def _explained_variance(numbers: np.ndarray) -> list[float]:
    if not numbers.size or (numbers == numbers[0]).all():
        return []
    numbers = numbers - numbers[0]
    numbers /= abs(numbers).max()
    variances = principal_components(lambda rows: numbers[rows], numbers.shape)[1]
    return (variances / variances.sum()).tolist()
