"""What a model learns about each numeric feature: its median, center, scale and usual range."""

import numpy as np

from knn_service import work
from knn_service.matrices import row_pieces
from knn_service.model.settings import Scaler
from knn_service.validation import Frozen

EPSILON = float(np.finfo(np.float64).eps)
SMALLEST_SCALE = 1e-300  # the reciprocal of anything much smaller overflows
USUAL_DEVIATIONS = 4
CELLS_AT_ONCE = 1 << 20


class Scaling(Frozen):
    """One entry per numeric feature. A query's number outside `low` to `high` gets a warning."""

    medians: list[float]
    centers: list[float]
    scales: list[float]
    low: list[float]
    high: list[float]

    def covering(self, numbers: np.ndarray) -> "Scaling":
        """With the usual range widened to hold these added rows."""
        low = np.fmin(self.low, np.fmin.reduce(numbers))
        high = np.fmax(self.high, np.fmax.reduce(numbers))
        return self.model_copy(update={"low": low.tolist(), "high": high.tolist()})

    def narrowed(self, place: int, column: np.ndarray) -> "Scaling":
        """With one feature's usual range no wider than these values make it."""
        anew = fit_scaling(column[:, None], "none")
        low = self.low.copy()
        high = self.high.copy()
        low[place] = max(low[place], anew.low[0])
        high[place] = min(high[place], anew.high[0])
        return self.model_copy(update={"low": low, "high": high})


def fit_scaling(numbers: np.ndarray, scaler: Scaler) -> Scaling:
    """`numbers` is (rows, features), with NaN for a gap. Gaps count as the median."""
    pieces = row_pieces(numbers.T.shape, CELLS_AT_ONCE)
    facts = work.in_parallel(lambda piece: _facts(numbers[:, piece].T.astype(np.float64, order="C"), scaler), pieces)
    return Scaling(**dict(zip(Scaling.model_fields, np.hstack([np.empty((5, 0)), *facts]).tolist(), strict=True)))


def _facts(columns: np.ndarray, scaler: Scaler) -> np.ndarray:
    """Scaling's five fields, as (5, features), from a scratch copy that is (features, rows)."""
    medians = _fill_and_sort(columns)
    least = columns[:, 0].copy()
    most = columns[:, -1].copy()
    first = _quantile(columns, 0.25)
    third = _quantile(columns, 0.75)
    means, deviations = _moments(columns, least, most)
    match scaler:
        case "standard":
            centers = means
            scales = np.where(_apart(least, most), deviations, 1)
        case "minmax":
            centers = least
            scales = np.where(_apart(least, most), most - least, 1)
        case "robust":
            centers = medians
            scales = np.where(_apart(first, third), third - first, 1)
        case "none":
            centers = np.zeros_like(means)
            scales = np.ones_like(means)
    reach = USUAL_DEVIATIONS * deviations
    return np.array([medians, centers, scales, np.minimum(least, means - reach), np.maximum(most, means + reach)])


def _fill_and_sort(columns: np.ndarray) -> np.ndarray:
    """Sorting costs little more than selecting, and makes every figure independent of the rows' order."""
    columns.sort()
    medians = _quantile(columns, 0.5)
    for feature in np.flatnonzero(np.isnan(columns[:, -1])):
        column = columns[feature]
        present = int(np.searchsorted(column, np.nan))
        column[present:] = medians[feature] = _quantile(column[:present], 0.5) if present else 0
        column.sort()
    return medians


def _quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    place = share * (ordered.shape[-1] - 1)
    below = ordered[..., int(place)]
    above = ordered[..., int(np.ceil(place))]
    return (below + above) / 2 if place % 1 == 0.5 else below + (above - below) * (place % 1)


def _moments(columns: np.ndarray, least: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations. Squares are taken in units of the range, where they cannot vanish."""
    means = np.clip(columns.mean(axis=1), least, most)
    units = np.ldexp(1.0, np.frexp(most - least)[1])
    columns -= means[:, None]
    columns /= units[:, None]
    drift = columns.mean(axis=1)  # what rounding the mean left over, which matters beside a large offset
    return means, np.sqrt(np.maximum(np.square(columns, out=columns).mean(axis=1) - drift**2, 0)) * units


def _apart(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether two values differ by more than the rounding at their own magnitude."""
    return high - low > np.maximum(2 * EPSILON * np.maximum(abs(low), abs(high)), SMALLEST_SCALE)
