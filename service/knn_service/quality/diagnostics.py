"""The curse of dimensionality, measured on one model, and what to change about it."""

from collections.abc import Iterator

import numpy as np

from knn_service import work
from knn_service.errors import shorten
from knn_service.model import Model
from knn_service.model.projection import principal_components, scrambled
from knn_service.quality import scoring
from knn_service.quality.results import Diagnostics

MAX_ROWS = 50_000
MAX_CELLS = 1 << 22
PROBES = 500
NEARBY = 20
LOW_CONTRAST = 2
HIGH_DIMENSION = 10
MOST_VARIANCE = 0.95


def diagnose(model: Model) -> Diagnostics:
    """Duplicates are counted on all rows, and the rest is measured on a fixed sample."""
    limit = min(MAX_ROWS, MAX_CELLS // len(model.schema.features))
    work.reserve(32 * min(limit, model.n_rows) * len(model.schema.features) + 48 * model.n_rows)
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
        advice=[],
    )
    advice = [*_on_scale(model, numbers), *_on_dimensions(model, found), *_on_votes(model, found)]
    found.advice = advice or ["Nothing stands out. Run tune to see whether another k or feature_weights do better."]
    return found


def _distinct_rows(model: Model) -> np.ndarray:
    """Rows are compared by 64-bit digests, so that a wide table is never copied whole."""
    rows = model.rows.all()
    salts = scrambled(np.arange(len(model.schema.features), dtype=np.uint64))
    digests = [
        scrambled((model.rows.values(rows[piece]).astype(np.float64) + 0.0).view(np.uint64) ^ salts).sum(axis=1)
        for piece in scoring.pieces(model, len(rows), 0)
    ]
    return rows[np.sort(np.unique(np.concatenate(digests), return_index=True)[1])]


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


def _on_scale(model: Model, numbers: np.ndarray) -> Iterator[str]:
    settings = model.settings
    variances = numbers.var(axis=0)
    if len(variances) < 2 or settings.scaler == "standard" or settings.feature_weights or not variances.any():
        return
    share = variances.max() / variances.sum()
    if share > min(0.9, max(0.3, 3 / len(variances))):
        name = shorten(model.schema.numeric[int(variances.argmax())].name)
        yield (
            f"'{name}' holds {share:.0%} of the variance, so the other features hardly count. "
            'Set scaler to "standard".'
        )


def _on_dimensions(model: Model, found: Diagnostics) -> Iterator[str]:
    remedy = 'Run tune to learn feature_weights, or set projection to "nca" with fewer dimensions.'
    if found.dimensions > 3 and found.relative_contrast and found.relative_contrast < LOW_CONTRAST:
        yield (
            f"A typical row is only {found.relative_contrast:.2f} times as far as the nearest, "
            f"so being a neighbor says little. {remedy}"
        )
    elif found.intrinsic_dimension and min(found.intrinsic_dimension, found.dimensions) > HIGH_DIMENSION:
        yield (
            f"The rows spread in about {found.intrinsic_dimension:.0f} dimensions, "
            f"which {model.n_rows} rows fill thinly. {remedy}"
        )
    needed = int(np.searchsorted(np.cumsum(found.explained_variance), MOST_VARIANCE)) + 1
    if not model.settings.projection and len(found.explained_variance) >= max(HIGH_DIMENSION, 2 * needed):
        yield (
            f"{needed} of {len(model.schema.numeric)} dimensions hold {MOST_VARIANCE:.0%} of the variance. "
            f'Try projection {{"method": "pca", "dimensions": {needed}}}.'
        )


def _on_votes(model: Model, found: Diagnostics) -> Iterator[str]:
    settings = model.settings
    classes = model.rows.classes
    if found.duplicate_rows > model.n_rows / 10:
        yield (
            f"{found.duplicate_rows} rows repeat an earlier row's features, and among equals the earliest vote. "
            "Raise k, or merge them and give their counts as weight_column."
        )
    if settings.k == 1 and model.n_rows > 10:
        yield "With k = 1, every mislabeled row decides the answers around it. Raise k, or let tune choose it."
    if classes is None:
        return
    counts = classes.counts[classes.counts > 0]
    if counts.max() >= 10 * counts.min() and not settings.class_weights:
        yield (
            f"The commonest class has {counts.max()} rows and the rarest {counts.min()}, so rare ones get outvoted. "
            'If they matter as much, set class_weights to "balanced".'
        )
    if settings.k > 2 * counts.min() and settings.weights == "uniform":
        yield f'k is over twice the {counts.min()} rows of the rarest class. Lower k, or set weights to "distance".'
