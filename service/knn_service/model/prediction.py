"""The outcome of a vote, and the ways of showing it."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from knn_service.model import vote
from knn_service.model.records import keyed, records
from knn_service.model.rows import Rows


class Neighbors(NamedTuple):
    """(queries, k), nearest first. Where fewer than k rows qualify, the rest are row -1 at an infinite distance."""

    distances: np.ndarray
    rows: np.ndarray

    @property
    def farthest(self) -> float:
        if len(self.distances) == 1:  # a reduction costs as much as a small search
            return self.distances.item(-1)
        return self.distances[:, -1].max()

    @property
    def has_gaps(self) -> bool:
        """Whether any query has fewer than k neighbors."""
        return self.farthest == np.inf


class Prediction:
    """The vote of some queries' neighbors, which the predictor's columns and the scores are read from.

    `by_k[:, j]` is the class code, or the mean, that the nearest j + 1 neighbors give.
    """

    def __init__(self, rows: Rows, neighbors: Neighbors, by_distance: bool, class_factors: np.ndarray | None) -> None:
        self._rows = rows
        self.neighbors = neighbors
        self.targets = rows.targets(neighbors.rows)
        self.votes = np.empty(self.targets.shape)
        self.by_k = np.empty_like(self.targets)
        vote.weigh.unchecked(neighbors.distances, by_distance, self.votes)
        weights = rows.weights(neighbors.rows)
        if weights is not None:
            self.votes *= weights
        if class_factors is not None:
            self.votes *= class_factors[self.targets]
        if rows.classes:
            vote.elect.unchecked(self.votes, self.targets, len(rows.classes.values), self.by_k)
        else:
            vote.average.unchecked(self.votes, self.targets, self.by_k)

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

    def explanations(self, points: np.ndarray) -> list[dict[str, Any]]:
        """The neighbors of the queries at these points, each with what made it near."""
        distances, numbers = self.neighbors
        space = self._rows.space
        shares = space.shares(np.ascontiguousarray(points), self._rows.points(numbers))
        if space.cosine:
            shares[distances == 0] = 0
        found = numbers >= 0
        shown = records(self._rows, numbers[found])
        facts = distances[found].tolist(), self.shares()[found].tolist(), keyed(space.axes, shares[found])
        for record, distance, weight, contributions in zip(shown, *facts, strict=True):
            record["distance"] = distance
            record["weight"] = weight
            record["contributions"] = contributions
            if not record["metadata"]:
                del record["metadata"]
        ends = accumulate((row.count(True) for row in found.tolist()), initial=0)
        return [{"neighbors": shown[start:end]} for start, end in pairwise(ends)]


def _with_nulls(numbers: np.ndarray) -> list[float | None]:
    return [number if number == number else None for number in numbers.tolist()]
