"""The outcome of a vote, and the ways of showing it."""

from typing import Any, NamedTuple

import numpy as np

from knn_service.model import vote
from knn_service.model.block import Block
from knn_service.model.filtering.where import Where
from knn_service.model.guide.space import MARK_WEIGHT
from knn_service.model.queries import Queries
from knn_service.model.rows import Rows
from knn_service.model.settings import Weights


class Neighbors(NamedTuple):
    """(queries, k), nearest first. Where fewer than k rows qualify, the rest are row -1 at an infinite distance."""

    distances: np.ndarray
    rows: np.ndarray
    beyond: np.ndarray | None = None  # for a tapered vote, the distance of the next row
    scores: np.ndarray | None = None  # in regression under a guide, each query's

    def first(self, k: int) -> "Neighbors":
        if k >= self.rows.shape[1]:
            return self
        distances = np.ascontiguousarray(self.distances[:, :k])
        return Neighbors(distances, np.ascontiguousarray(self.rows[:, :k]), self.distances[:, k].copy(), self.scores)

    def without(self, is_out: np.ndarray, k: int) -> "Neighbors":
        """The first k of each query's others."""
        order = is_out.argsort(axis=1, kind="stable")[:, :k] + np.arange(0, is_out.size, is_out.shape[1])[:, None]
        self.distances[is_out] = np.inf
        self.rows[is_out] = -1
        return Neighbors(self.distances.take(order), self.rows.take(order), None, self.scores)

    def take(self, queries: slice) -> "Neighbors":
        return Neighbors(*(None if part is None else part[queries] for part in self))  # type: ignore[arg-type]

    @property
    def farthest(self) -> float:
        if len(self.distances) == 1:  # a reduction costs as much as a small search
            return self.distances.item(-1)
        return self.distances[:, -1].max()

    @property
    def has_gaps(self) -> bool:
        """Whether any query has fewer than k neighbors."""
        return self.farthest == np.inf


class Asking(NamedTuple):
    """Which neighbors a caller wants. `shows_rows` says that more of them is needed than their votes and ids."""

    k: int
    weights: Weights
    where: Where | None = None
    max_distance: float | None = None
    shows_rows: bool = False

    def n_needed(self, queries: Queries) -> int:
        """A tapered vote needs the next row's distance, and a training row will be found as its own neighbor."""
        return self.k + 2 if queries.own_rows is not None else self.k + (self.weights == "tapered")


class Rules(NamedTuple):
    """What a model's settings say about any vote."""

    class_factors: np.ndarray | None
    threshold: tuple[int, float] | None  # a class's code, and the share from which it wins


class Prediction:
    """The vote of some queries' neighbors, which the predictor's columns and the scores are read from.

    `by_k[:, j]` is the class code, or the mean, that the nearest j + 1 neighbors give with these same votes.
    `targets` are what the neighbors vote for: class codes, or labels with their `adjustments`.
    """

    adjustments: np.ndarray | None = None

    def __init__(self, rows: Rows, neighbors: Neighbors, weights: Weights, rules: Rules) -> None:
        self._rows = rows
        self.neighbors = neighbors
        self.targets = rows.targets(neighbors.rows)
        self.votes = np.empty(self.targets.shape)
        self.by_k = np.empty_like(self.targets)
        if weights == "tapered":
            beyond = np.full(len(self.votes), np.inf) if neighbors.beyond is None else neighbors.beyond
            vote.taper.unchecked(neighbors.distances, beyond, self.votes)
        else:
            vote.weigh.unchecked(neighbors.distances, weights == "distance", self.votes)
        if rows.space.guide and len(rows.corrections) and not neighbors.distances[:, 0].all():
            self._heed_corrections()
        row_weights = rows.weights(neighbors.rows)
        if row_weights is not None:
            self.votes *= row_weights
        if rules.class_factors is not None:
            self.votes *= rules.class_factors[self.targets]
        if rows.space.guide and neighbors.scores is not None:
            self.adjustments = rows.space.guide.state.unit * (neighbors.scores[:, None] - rows.scores(neighbors.rows))
            self.targets = self.targets + self.adjustments
        if not rows.classes:
            vote.average.unchecked(self.votes, self.targets, self.by_k)
        elif rules.threshold:
            self._elect_with_threshold(len(rows.classes.values), *rules.threshold)
        else:
            vote.elect.unchecked(self.votes, self.targets, len(rows.classes.values), self.by_k)

    def _heed_corrections(self) -> None:
        """Where a correction equals the query, the rows that do so vote alike, and no other votes."""
        distances, rows, *_ = self.neighbors
        corrected = np.flatnonzero((distances[:, 0] == 0) & self._rows.gather(Block.are_corrections, rows[:, 0]))
        is_near = distances[corrected] <= 2 * MARK_WEIGHT
        hashes = np.zeros(is_near.shape, np.uint64)
        hashes[is_near] = self._rows.hashes(rows[corrected][is_near])
        self.votes[corrected] = is_near & (hashes == hashes[:, :1])

    def _elect_with_threshold(self, n_classes: int, code: int, least: float) -> None:
        is_own = self.targets == code
        vote.elect.unchecked(self.votes * ~is_own, self.targets, n_classes, self.by_k)
        self.by_k[reaches(self.running_shares(is_own), least)] = code

    def running_shares(self, counted: np.ndarray) -> np.ndarray:
        """(queries, k): the share of the vote that the `counted` neighbors have among the nearest 1, 2, ..., k."""
        totals = self.votes.cumsum(axis=1)
        return (self.votes * counted).cumsum(axis=1) / (totals + (totals == 0))

    @property
    def outcomes(self) -> np.ndarray:
        """Class codes or means; -1 or NaN where no row voted."""
        return self.by_k[:, -1]

    def labels(self) -> list[Any]:
        if self._rows.classes:
            values = self._rows.classes.values
            return [None if code < 0 else values[code] for code in self.outcomes.tolist()]
        return _with_nulls(self.outcomes)

    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes of the classes that got votes, padded with -1, and their probabilities."""
        assert self._rows.classes
        return vote.tally(self.votes, self.targets, len(self._rows.classes.values))

    def probabilities(self) -> list[list[dict[str, Any]]]:
        """The labels that got votes: the predicted one, then the rest by falling probability."""
        assert self._rows.classes
        values = self._rows.classes.values
        codes, shares = self.tally()
        order = np.argsort(np.where(codes == self.outcomes[:, None], -2, -shares), axis=1, kind="stable")
        order += np.arange(len(order))[:, None] * order.shape[1]
        return [
            [{"label": values[code], "probability": share} for code, share in zip(*row, strict=True) if code >= 0]
            for row in zip(codes.take(order).tolist(), shares.take(order).tolist(), strict=True)
        ]

    def probability_matrix(self) -> np.ndarray:
        """(queries, classes), with the classes in ascending order."""
        assert self._rows.classes
        codes, shares = self.tally()
        matrix = np.zeros((len(codes), len(self._rows.classes.codes)))
        voted = codes >= 0
        matrix[np.nonzero(voted)[0], self._rows.classes.ranks[codes[voted]]] = shares[voted]
        return matrix

    def shares(self) -> np.ndarray:
        """Each neighbor's share of the vote."""
        totals = self.votes.sum(axis=1, keepdims=True)
        return self.votes / (totals + (totals == 0))

    def deviations(self) -> np.ndarray:
        """The neighbors' weighted standard deviation, or NaN."""
        return np.sqrt((self.shares() * (self.targets - self.outcomes[:, None]) ** 2).sum(axis=1))

    def spread(self) -> list[float | None]:
        return _with_nulls(self.deviations())


def reaches(shares: np.ndarray, threshold: float) -> np.ndarray:
    """Allowing for rounding, as a tied vote does."""
    return shares >= threshold * (1 - vote.TIE)


def _with_nulls(numbers: np.ndarray) -> list[float | None]:
    return [number if number == number else None for number in numbers.tolist()]
