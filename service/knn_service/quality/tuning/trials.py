"""Scoring one distance under many votes from one search, and choosing among the scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knn_service import work
from knn_service.blas import one_blas_thread
from knn_service.model import Choices, Model, Neighbors, Prediction, Threshold, Weights
from knn_service.model.prediction import reaches
from knn_service.quality.split import Split
from knn_service.quality.tuning.objectives import Ballots, Objective

RESAMPLES = 200
STANDARD_ERRORS = 0.5  # by which other settings must beat the current ones
TIE_BREAK_ERRORS = 2  # or, with no worse a score, by which their tie-breaker must
MOST_WATCHED_CLASSES = 1000


class Vote(NamedTuple):
    """The settings that need no new search."""

    weights: Weights
    k: int
    threshold: Threshold | None = None


def true_targets(model: Model, places: np.ndarray) -> np.ndarray:
    """Labels, or classes by their ascending order, which every model of the same rows agrees on."""
    targets = model.rows.targets(model.rows.at(places))
    return model.rows.classes.ranks[targets] if model.rows.classes else targets


def predict_held_out(
    model: Model, split: Split, places: np.ndarray, votes: Sequence[Vote], watched: Sequence[int]
) -> Ballots:
    """What each of these rows gets, when it is left out, under each vote. The model's own threshold holds."""
    truth = true_targets(model, places)
    shape = (len(places), len(votes))
    ballots = Ballots(np.empty(shape, truth.dtype), np.zeros(shape), np.empty((*shape, len(watched))))
    classes = model.rows.classes
    for own, neighbors in split.neighbors(model, places, max(vote.k for vote in votes)):
        for prediction, columns, ks in _predictions(model, neighbors, votes):
            cells = (own[:, None], np.array(columns))
            ballots.outcomes[cells] = outcomes_of(model, prediction.by_k[:, ks - 1])
            if classes:
                voted = classes.ranks[prediction.targets]
                ballots.true_shares[cells] = prediction.running_shares(voted == truth[own, None])[:, ks - 1]
                for place, each in enumerate(watched):
                    ballots.shares[(*cells, place)] = prediction.running_shares(voted == each)[:, ks - 1]
    return ballots


def outcomes_of(model: Model, outcomes: np.ndarray) -> np.ndarray:
    """As `true_targets` has them. A row for which none may vote gets no class, or the mean label."""
    classes = model.rows.classes
    if classes:
        return np.append(classes.ranks, -1)[outcomes]
    gaps = np.isnan(outcomes)
    return np.where(gaps, model.rows.targets(model.rows.all()).mean(), outcomes) if gaps.any() else outcomes


def _predictions(
    model: Model, neighbors: Neighbors, votes: Sequence[Vote]
) -> Iterable[tuple[Prediction, list[int], np.ndarray]]:
    """One prediction serves every k, except in a tapered vote, whose weights depend on k."""
    shared: dict[tuple[Weights, int], list[int]] = {}
    for column, vote in enumerate(votes):
        shared.setdefault((vote.weights, vote.k if vote.weights == "tapered" else 0), []).append(column)
    for (weights, _), columns in shared.items():
        ks = np.array([votes[column].k for column in columns])
        yield model.vote(neighbors.first(int(ks.max())), weights), columns, ks


def gathered(parts: Iterable[tuple[np.ndarray, Ballots]]) -> Ballots:
    """The ballots of several folds, each with its rows' indexes, in the order of those."""
    indexes, ballots = zip(*parts, strict=True)
    order = np.concatenate(indexes).argsort()
    return Ballots(*(np.concatenate(arrays)[order] for arrays in zip(*ballots, strict=True)))


@dataclass(frozen=True)
class Trial:
    """One distance under many votes. `losses` and `tie_breakers` are (bins of queries, votes) sums."""

    settings: Choices
    fold_settings: Sequence[Choices]  # with what was learned without each fold
    votes: Sequence[Vote]
    losses: np.ndarray
    tie_breakers: np.ndarray
    predicts: np.ndarray  # (votes, classes): whether any query got the class

    def option(self, place: int, fold: int | None = None) -> Choices:
        settings = self.settings if fold is None else self.fold_settings[fold]
        return settings.model_copy(update=self.votes[place]._asdict())


class Panel(NamedTuple):
    """The rows on which trials are compared. Rows that are not independent share a bin, and a bin lies in one fold."""

    places: np.ndarray
    truth: np.ndarray
    bins: np.ndarray
    fold_of_bin: np.ndarray
    objective: Objective
    positive: Any  # the label

    def trial(
        self, settings: Sequence[Choices], votes: Sequence[Vote], ballots: Ballots, thresholds: Sequence[float]
    ) -> Trial:
        """`settings` are each fold's, and last those from all rows. Each vote is also tried at each threshold."""
        objective = self.objective
        variants = [ballots]
        all_votes = list(votes)
        for probability in thresholds:
            assert objective.positive is not None
            is_positive = reaches(ballots.shares[..., 0], probability)
            variants.append(
                ballots._replace(outcomes=np.where(is_positive, objective.positive, 1 - objective.positive))
            )
            threshold = Threshold(label=self.positive, probability=probability)
            all_votes += [vote._replace(threshold=threshold) for vote in votes]
        work.checkpoint()
        losses = np.hstack([self._binned(objective.losses(each, self.truth)) for each in variants])
        tie_breakers = np.tile(self._binned(objective.tie_breakers(ballots, self.truth)), len(variants))
        predicts = np.vstack([self._predicts(each.outcomes) for each in variants])
        return Trial(settings[-1], settings[:-1], all_votes, losses, tie_breakers, predicts)

    def scores(self, losses: np.ndarray) -> np.ndarray:
        """From sums over the bins."""
        return self.objective.score(losses.sum(axis=0) / len(self.truth), self.truth)

    def _binned(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.searchsorted(self.bins, np.arange(len(self.fold_of_bin))))

    def _predicts(self, outcomes: np.ndarray) -> np.ndarray:
        n_classes = self.objective.n_classes if self.objective.n_classes <= MOST_WATCHED_CLASSES else 0
        found = np.zeros((outcomes.shape[1], n_classes + 1), bool)
        if n_classes:
            found[np.arange(outcomes.shape[1]), outcomes] = True
        return found[:, :-1]


class Choice(NamedTuple):
    """One vote of one trial."""

    trial: Trial
    place: int


class Verdict(NamedTuple):
    """The best choice, the losses to expect of it by bin, and whether it really beats the current settings."""

    best: Choice
    losses: np.ndarray
    is_better: bool
    by_fold: list[Choice]  # the best without each fold's rows


@one_blas_thread
def choose(trials: Sequence[Trial], current: Trial, fold_of_bin: np.ndarray) -> Verdict:
    """Among the votes that are within a standard error of the least loss, the one with the least tie-breaker.

    The best of thousands of scores is partly luck. So the choice is repeated on resamples of the queries, and scored
    each time on the queries that the resample lacks (Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    losses = np.hstack([each.losses for each in trials])
    tie_breakers = np.hstack([each.tie_breakers for each in trials])
    n_bins = len(losses)
    resamples = np.random.default_rng(0).multinomial(n_bins, np.full(n_bins, 1 / n_bins), RESAMPLES)
    without_folds = fold_of_bin != np.arange(fold_of_bin.max() + 1)[:, None]
    chosen = _best(np.vstack([np.ones(n_bins), resamples, without_folds]), losses, tie_breakers)
    lacking = resamples.T == 0
    fair_losses, fair_tie_breakers = (
        (each[:, chosen[1 : 1 + RESAMPLES]] * lacking).sum(axis=1) / np.maximum(lacking.sum(axis=1), 1)
        for each in (losses, tie_breakers)
    )
    expected = max(fair_losses, losses[:, chosen[0]], key=np.sum)
    gains = current.losses[:, 0] - expected
    is_clear = _exceeds(gains, STANDARD_ERRORS) or _exceeds(
        current.tie_breakers[:, 0] - fair_tie_breakers, TIE_BREAK_ERRORS
    )
    starts = np.cumsum([0, *(len(each.votes) for each in trials)])
    numbers = np.searchsorted(starts, chosen, "right") - 1
    choices = [
        Choice(trials[number], int(option - starts[number])) for number, option in zip(numbers, chosen, strict=True)
    ]
    return Verdict(choices[0], expected, bool(is_clear and gains.sum() >= 0), choices[1 + RESAMPLES :])


def _best(counts: np.ndarray, losses: np.ndarray, tie_breakers: np.ndarray) -> np.ndarray:
    """For each row of `counts`, which says how often each bin counts."""
    losses = losses / (abs(losses).max() or 1)
    sums = counts @ losses
    least = sums.argmin(axis=1)
    leaders = counts * losses[:, least].T
    gaps = sums - sums.min(axis=1, keepdims=True)
    squares = (
        counts @ np.square(losses) - 2 * leaders @ losses + (leaders * losses[:, least].T).sum(axis=1, keepdims=True)
    )
    variances = squares - np.square(gaps) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ties = np.where(gaps <= np.sqrt(variances.clip(0)) + 1e-9, counts @ tie_breakers, np.inf)
    lowest = ties.min(axis=1, keepdims=True)
    return np.where(ties <= lowest + 1e-9 * abs(lowest), gaps, np.inf).argmin(axis=1)  # thresholds share a tie-breaker


def _exceeds(gains: np.ndarray, standard_errors: float) -> bool:
    gains = gains / (abs(gains).max() or 1)
    return len(gains) > 1 and gains.mean() > max(1e-9, standard_errors * gains.std() / len(gains) ** 0.5)
