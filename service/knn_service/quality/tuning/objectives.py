"""What tuning aims at. Each objective is a mean of losses, one for each row, so that rows can be resampled.

AUC and F1 are no such means. For them a row's loss is its influence on the score, and the mean is still exact.
"""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.model import Model
from knn_service.quality import metrics

Name = Literal["accuracy", "balanced_accuracy", "auc", "f1", "log_loss", "r2", "mae"]
LEAST_SHARE = 0.003  # in the log loss that breaks ties, so that a few rows with no vote do not decide
THRESHOLDS = 12


class Ballots(NamedTuple):
    """What some rows got under each of several votes, as (rows, votes). Classes go by their ascending order."""

    outcomes: np.ndarray
    true_shares: np.ndarray
    shares: np.ndarray  # (rows, votes, the objective's `watched` classes)


class Objective(NamedTuple):
    """A score, with what it needs to know of the model's classes."""

    name: Name
    n_classes: int
    positive: int | None  # for two classes
    is_balanced: bool  # whether the model has class weights
    prior: float  # the positive class's share of the rows

    def positive_label(self, model: Model) -> Any:
        classes = model.rows.classes
        return classes.ascending[self.positive] if classes and self.positive is not None else None

    @classmethod
    def of(cls, model: Model, name: Name | None = None, positive: object = None) -> Self:
        classes = model.rows.classes
        is_balanced = model.settings.class_weights is not None
        if name is None:
            name = ("balanced_accuracy" if is_balanced else "accuracy") if classes else "r2"
        if (name in ("r2", "mae")) == bool(classes):
            names = "accuracy, balanced_accuracy, auc, f1 or log_loss" if classes else "r2 or mae"
            raise refusal("objective", f"{name} does not score {model.settings.task}; choose {names}.")
        code = positive_class(model, positive)
        if code is None or classes is None:
            return cls(name, model.n_classes, None, is_balanced, 0)
        return cls(name, 2, int(classes.ranks[code]), is_balanced, classes.counts[code] / model.n_rows)

    @property
    def lower_is_better(self) -> bool:
        return self.name in ("log_loss", "mae")

    @property
    def thresholds(self) -> list[float]:
        """Those worth trying: from below where recalls balance to above where errors are fewest."""
        moves = self.name in ("balanced_accuracy", "f1") or (self.name == "accuracy" and self.is_balanced)
        if self.positive is None or not moves:
            return []
        odds = np.log(self.prior / (1 - self.prior))
        ends = sorted([0, -odds if self.is_balanced else odds])
        chances = 1 / (1 + np.exp(-np.linspace(ends[0] - 0.5, ends[1] + 0.5, THRESHOLDS)))
        return sorted({float(f"{chance:.2g}") for chance in chances})

    @property
    def watched(self) -> list[int]:
        """The classes whose probabilities it needs, beside the true one's."""
        if self.positive is not None:
            return [self.positive] if self.name == "auc" or self.thresholds else []
        return list(range(self.n_classes)) if self.name == "auc" else []

    def losses(self, ballots: Ballots, truth: np.ndarray) -> np.ndarray:
        errors = ballots.outcomes != truth[:, None]
        match self.name:
            case "accuracy":
                return errors.astype(np.float64)
            case "balanced_accuracy":
                return errors * metrics.balancing(truth)[:, None]
            case "log_loss":
                return metrics.log_losses(ballots.true_shares)
            case "r2":
                return np.square(ballots.outcomes - truth[:, None])
            case "mae":
                return abs(ballots.outcomes - truth[:, None])
            case "f1":
                classes = np.unique(truth).tolist() if self.positive is None else [self.positive]
                each_class = (_f1_losses(ballots.outcomes == each, truth == each) for each in classes)
                return sum(each_class, np.zeros(errors.shape)) / len(classes)
        scored = [(place, truth == each) for place, each in enumerate(self.watched) if 0 < (truth == each).mean() < 1]
        total = sum((_auc_losses(ballots.shares[..., place], own) for place, own in scored), np.zeros(errors.shape))
        return total / len(scored) if scored else total + 0.5

    def tie_breakers(self, ballots: Ballots, truth: np.ndarray) -> np.ndarray:
        """A smoother loss, which decides among the votes that the objective cannot tell apart."""
        if not self.n_classes:
            return self.losses(ballots, truth)
        losses = -np.log(ballots.true_shares + LEAST_SHARE)
        return losses * metrics.balancing(truth)[:, None] if self.is_balanced else losses

    def score(self, mean_losses: np.ndarray, truth: np.ndarray) -> np.ndarray:
        if self.name == "r2":
            return metrics.r2(mean_losses, truth)
        return mean_losses if self.lower_is_better else (1 - mean_losses).clip(0, 1)


def positive_class(model: Model, label: object) -> int | None:
    """Of two classes, the code of the one that the caller names, or else of the threshold's, or else of the rarer."""
    classes = model.rows.classes
    if classes is None or len(classes.codes) != 2:
        if label is not None:
            raise refusal("positive", "Only a model of two classes has a positive one; leave positive out.")
        return None
    if label is not None:
        code = model.class_named(label)
        if code is None:
            raise refusal(
                "positive", f"There is no class '{shorten(label)}'; the classes are {listing(classes.ascending)}."
            )
        return code
    code = model.class_named(model.settings.threshold.label) if model.settings.threshold else None
    return classes.codes[min(reversed(classes.ascending), key=classes.count)] if code is None else code


def _f1_losses(flagged: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    hits = 2.0 * (flagged & is_own[:, None])
    counted = flagged + is_own[:, None].astype(np.float64)
    mean_count = np.maximum(counted.mean(axis=0), 1e-12)
    f1 = hits.mean(axis=0) / mean_count
    return 1 - f1 - (hits - f1 * counted) / mean_count


def _auc_losses(shares: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """From each row's share of the other side's rows that it is misordered with, as in DeLong's test."""
    misordered = np.empty(shares.shape)
    below = _ranks(shares)
    for side in (is_own, ~is_own):
        misordered[side] = (below[side] - _ranks(shares[side])) / np.count_nonzero(~side)
    misordered[is_own] = 1 - misordered[is_own]
    return 2 * misordered * metrics.balancing(is_own.astype(np.int64))[:, None] - misordered[is_own].mean(axis=0)


def _ranks(values: np.ndarray) -> np.ndarray:
    return pl.DataFrame(values, orient="row").select(pl.all().rank()).to_numpy()
