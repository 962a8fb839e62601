"""Scoring one distance at every k and under both vote weights from one search, and choosing among the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import float64, int32, int64

from knn_service import work
from knn_service.jit import given, kernel
from knn_service.model import Choices, Model, Prediction, Weights
from knn_service.model.nca import one_blas_thread
from knn_service.quality import scoring

WEIGHTS: tuple[Weights, ...] = ("uniform", "distance")
GROUPS = 256
RESAMPLES = 200
STANDARD_ERRORS = 0.5  # by which other settings must beat the current ones


@dataclass(frozen=True)
class Trial:
    """`losses` and `risks` are (groups of queries, options): sums over each group, for each weights and then each k.

    A loss is what the score counts. A risk also counts how narrow a vote was, which tells settings apart on fewer rows.
    """

    settings: Choices
    ks: np.ndarray
    losses: np.ndarray
    risks: np.ndarray

    def option(self, place: int) -> Choices:
        weights, k = divmod(place, len(self.ks))
        return self.settings.model_copy(update={"k": int(self.ks[k]), "weights": WEIGHTS[weights]})

    def place_of(self, k: int, weights: Weights) -> int:
        return WEIGHTS.index(weights) * len(self.ks) + int(np.searchsorted(self.ks, k))


def measure(model: Model, rows: np.ndarray, ks: np.ndarray) -> np.ndarray:
    """The loss and the risk of each row when it is left out, as (rows, 2, options)."""
    work.reserve(96 * len(rows) * len(ks))
    measured = np.empty((len(rows), 2, len(WEIGHTS), len(ks)))
    for piece, neighbors in scoring.left_out(model, rows, int(ks[-1])):
        truth = model.rows.targets(rows[piece])
        for place, weights in enumerate(WEIGHTS):
            prediction = model.vote(neighbors, weights)
            losses = scoring.losses(prediction.by_k, truth)
            measured[piece, 0, place] = losses[:, ks - 1]
            measured[piece, 1, place] = _risks(model, prediction, truth, losses)[:, ks - 1]
    return measured.reshape(len(rows), 2, -1)


def _risks(model: Model, prediction: Prediction, truth: np.ndarray, losses: np.ndarray) -> np.ndarray:
    classes = model.rows.classes
    if not classes:
        return losses
    return losses + _brier_scores(prediction.votes, prediction.targets, truth, len(classes.values))


@kernel(given(float64, 2), given(int32, 2), given(int32), int64)
def _brier_scores(votes: np.ndarray, classes: np.ndarray, truth: np.ndarray, n_classes: int) -> np.ndarray:
    """The squared error of the probabilities that the nearest 1, 2, ..., k neighbors give."""
    scores = np.empty(votes.shape)
    totals = np.zeros(n_classes)
    for query in range(len(votes)):
        weight = 0.0
        squares = 0.0
        for rank in range(votes.shape[1]):
            vote = votes[query, rank]
            voted = classes[query, rank]
            weight = weight + vote
            squares = squares + vote * (2 * totals[voted] + vote)
            totals[voted] += vote
            score = squares / weight / weight - 2 * totals[truth[query]] / weight + 1
            scores[query, rank] = score if score <= 2 else 2.0
        for rank in range(votes.shape[1]):
            totals[classes[query, rank]] = 0.0
    return scores


def trial_of(settings: Choices, ks: np.ndarray, measured: np.ndarray) -> Trial:
    sums = _grouped(measured)
    return Trial(settings, ks, sums[:, 0], sums[:, 1])


def _grouped(values: np.ndarray) -> np.ndarray:
    """Sums over groups of rows, so that what is kept of a trial does not grow with the rows."""
    sums = np.zeros((min(GROUPS, len(values)), *values.shape[1:]))
    for piece in work.slices(len(values), GROUPS):
        sums[: piece.stop - piece.start] += values[piece]
    return sums


class Verdict(NamedTuple):
    """The best option and its trial, the mean loss to expect of it, and whether it really beats the current one."""

    trial: Trial
    place: int
    loss: float
    is_better: bool


@one_blas_thread
def choose(trials: Sequence[Trial], current_losses: np.ndarray, n_queries: int) -> Verdict:
    """The option of least risk.

    The best of thousands of scores is partly luck. So the choice is repeated on resamples of the queries, and scored
    each time on the queries that the resample lacks (Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    losses = np.hstack([each.losses for each in trials])
    risks = np.hstack([each.risks for each in trials])
    groups = len(losses)
    best = int(risks.sum(axis=0).argmin())
    counts = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)
    chosen = (counts @ risks).argmin(axis=1)
    lacking = counts.T == 0
    fair = (losses[:, chosen] * lacking).sum(axis=1) / np.maximum(lacking.sum(axis=1), 1)
    gains = (current_losses - fair) / (current_losses.max() or 1)
    is_better = groups > 1 and gains.mean() > max(1e-9, STANDARD_ERRORS * gains.std() / groups**0.5)
    ends = np.cumsum([each.losses.shape[1] for each in trials])
    number = int(np.searchsorted(ends, best, "right"))
    trial = trials[number]
    loss = max(fair.sum(), losses[:, best].sum())
    place = best - int(ends[number]) + trial.losses.shape[1]
    return Verdict(trial, place, float(loss) / n_queries, bool(is_better and loss < current_losses.sum()))
