"""Scores from true labels and predictions, as scikit-learn defines them. Classes are numbered from 0."""

from typing import NamedTuple

import numpy as np
import polars as pl

EPSILON = float(np.finfo(np.float64).eps)
LOWEST_R2 = -1e100


class Shares(NamedTuple):
    """The probabilities that are not 0: one entry for each row and each class that got votes."""

    rows: np.ndarray
    classes: np.ndarray
    values: np.ndarray

    def of(self, classes: np.ndarray | int, n_rows: int) -> np.ndarray:
        """Each row's probability of one class, or of its own entry in `classes`."""
        is_asked = self.classes == (classes if isinstance(classes, int) else classes[self.rows])
        return np.bincount(self.rows[is_asked], self.values[is_asked], n_rows)


def r2(mean_squared_errors: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Where every label is the same, R² is 1 if they were all hit and otherwise 0."""
    variance = float((truth - truth[0]).var())
    if variance == 0:
        return (mean_squared_errors == 0).astype(np.float64)
    with np.errstate(over="ignore"):
        return np.maximum(1 - mean_squared_errors / variance, LOWEST_R2)


def balancing(truth: np.ndarray) -> np.ndarray:
    """Each row's weight, of 1 on average, that makes all the classes count the same."""
    counts = np.bincount(truth)
    return len(truth) / np.count_nonzero(counts) / counts[truth]


def log_losses(true_shares: np.ndarray) -> np.ndarray:
    return -np.log(true_shares.clip(EPSILON, 1 - EPSILON))


def auc(shares: Shares, truth: np.ndarray, only: int | None = None) -> float | None:
    """The chance that a row of a class has a higher probability of it than another row does.

    It is the mean over the true classes, or is for `only` one. None if all the rows are of one class.
    """
    n_classes = max(int(truth.max()), int(shares.classes.max(initial=0))) + 1
    positives = np.bincount(truth, minlength=n_classes)
    scored = (positives > 0) & (positives < len(truth))
    if only is not None:
        scored &= np.arange(n_classes) == only
    if not scored.any():
        return None
    entries = pl.DataFrame({"class": shares.classes, "share": shares.values})
    ranks = entries.select(pl.col("share").rank().over("class")).to_series().to_numpy()
    zeros = len(truth) - np.bincount(shares.classes, minlength=n_classes)
    is_true = shares.classes == truth[shares.rows]
    hit = shares.classes[is_true]
    without_votes = positives - np.bincount(hit, minlength=n_classes)
    rank_sums = np.bincount(hit, ranks[is_true] + zeros[hit], n_classes) + without_votes * (zeros + 1) / 2
    pairs = (positives * (len(truth) - positives))[scored]
    return float(((rank_sums - positives * (positives + 1) / 2)[scored] / pairs).mean())


class Curve(NamedTuple):
    """The precision and the recall of predicting the positive class from each probability up, in ascending order."""

    probabilities: np.ndarray
    precisions: np.ndarray
    recalls: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, is_positive: np.ndarray) -> "Curve":
        distinct, places = np.unique(probabilities, return_inverse=True)
        flagged = np.bincount(places)[::-1].cumsum()[::-1]
        hits = np.bincount(places, is_positive)[::-1].cumsum()[::-1]
        return cls(distinct, hits / flagged, hits / hits[0])

    @property
    def average_precision(self) -> float:
        return float(-(np.diff(self.recalls, append=0) * self.precisions).sum())
