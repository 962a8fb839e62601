"""Learning a distance from the labels: neighborhood components analysis (Goldberger et al., 2004).

Each row takes a soft vote of the others, with shares that fall off with distance, and the distance is moved so that
the vote comes out right. Every step looks at a fixed number of randomly drawn rows, and the number of steps is fixed,
so neither time nor memory grows with the table.

The original overfits small and noisy tables. Here shares fall off as a power and not exponentially, and two penalties
that fade as rows are added keep the vote soft and the map near its start.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numba import boolean, float32, int64

from knn_service import work
from knn_service.jit import given, kernel, loose
from knn_service.tables import Table

MAX_EXAMPLES = 50_000
MAX_CELLS = 1 << 23
STEPS = 100
VOTERS = 3000
QUERIES = 128
RATE = 0.05
FALLOFF = 5  # a share is (1 + distance / FALLOFF) ** -FALLOFF
DOUBT = 0.02  # added to the right class's share, so that a mislabeled row cannot pull without limit
FAINTEST = 1e-4  # of the greatest nearness; less would underflow, which is slow
ANCHOR = 2.0
SOFTENING = 0.25
FARTHEST = 8  # deviations; one wild value would otherwise decide every step

Scaled = Callable[[np.ndarray | slice], np.ndarray]
"""Gives some of a table's rows filled, scaled and weighted, as float64."""


@dataclass(frozen=True)
class Examples:
    """Rows to learn from.

    `cells` is (rows, features) float32: the numeric features, centered and divided by their `deviations`, and then
    the codes of the categories. `targets` are class codes, or standardized labels, as float32.
    """

    cells: np.ndarray
    deviations: np.ndarray
    targets: np.ndarray
    classify: bool

    @classmethod
    def of(cls, scaled: Scaled, table: Table, rows: np.ndarray, *, classify: bool) -> Self:
        """From these rows of a table, or a fixed sample of them."""
        assert table.labels is not None
        limit = min(MAX_EXAMPLES, MAX_CELLS // len(table.schema.features))
        rows = np.random.default_rng(0).permutation(rows)[:limit]
        work.reserve(32 * len(rows) * len(table.schema.features) + 32 * min(VOTERS, len(rows)) * QUERIES)
        numbers, deviations = _standardized(scaled(rows))
        codes = [column[rows].rank("dense").fill_null(0).to_numpy() for column in table.texts]
        cells = np.column_stack([numbers.clip(-FARTHEST, FARTHEST), *codes]).astype(np.float32)
        labels = table.labels[rows]
        targets = labels.rank("dense").to_numpy() if classify else _standardized(labels.to_numpy().astype(float))[0]
        return cls(cells, deviations, targets.astype(np.float32), classify)

    def batches(self, steps: int, voters: int) -> Iterator[tuple[float, Self]]:
        """Each step's share of the full stride, and its voters. The first `QUERIES` of them are voted on."""
        generator = np.random.default_rng(0)
        count = len(self.cells)
        for step in range(steps if count > 1 else 0):
            work.checkpoint()
            rows = generator.choice(count, min(count, voters), replace=False)
            yield 1 - step / steps, replace(self, cells=self.cells[rows], targets=self.targets[rows])

    @property
    def scarcity(self) -> float:
        """Features per row: how much the penalties count."""
        return self.cells.shape[1] / len(self.cells)

    def pulls(self, distances: np.ndarray) -> np.ndarray:
        """The slope of the soft vote's mean loss in each of the (queries, voters) distances."""
        nearness = FALLOFF / (FALLOFF + distances)
        np.fill_diagonal(nearness, 0)
        return _pulls(nearness, nearness.max(axis=1), self.targets, self.classify)


class Momentum:
    """Turns noisy slopes into steps whose length is about 1, whatever the slopes' own scale."""

    def __init__(self) -> None:
        self._direction: np.ndarray | float = 0.0
        self._power = 0.0
        self._steps = 0

    def step(self, slope: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._direction = 0.8 * self._direction + 0.2 * slope
        self._power += (float(np.square(slope, dtype=np.float64).sum()) - self._power) / min(self._steps, 20)
        return self._direction / (self._power**0.5 + 1e-12)


class Sharpness:
    """The factor on all distances. It sets how many rows have a say, and is learned beside their shape."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._momentum = Momentum()

    def descend(self, slope: float, stride: float) -> None:
        """`slope` is in the factor's logarithm."""
        self.value *= float(np.exp(-0.25 * stride * self._momentum.step(np.array(slope))))


def learn_map(examples: Examples, start: np.ndarray, category_weights: np.ndarray) -> np.ndarray:
    """Improve `start`, a (numeric features, dimensions) map of the scaled features, beside the weighted categories."""
    n_numeric = len(start)
    deviations = examples.deviations[:, None]
    size = np.hypot.reduce(np.append(start * deviations, category_weights)) or 1.0
    matrix = anchor = (start * deviations / size).astype(np.float32)
    terms = np.square(category_weights / size).astype(np.float32)
    sharpness = Sharpness(4)
    momentum = Momentum()
    for stride, batch in examples.batches(STEPS, VOTERS):
        numbers = batch.cells[:, :n_numeric]
        codes = np.ascontiguousarray(batch.cells[:, n_numeric:].T)
        points = numbers @ matrix
        distances = (_squared_distances(points) + weighted_gaps(codes, terms, 0, True)) * sharpness.value
        pulls = batch.pulls(distances)
        softening = SOFTENING * examples.scarcity * sharpness.value * matrix
        slope = numbers.T @ _point_slopes(points, pulls) * sharpness.value + softening
        slope += ANCHOR * 4 * examples.scarcity * (matrix - anchor)
        sharpness.descend(np.einsum("ij,ij->", pulls, distances) + (softening * matrix).sum() / 2, stride)
        matrix = matrix - RATE * stride * np.linalg.norm(matrix) * momentum.step(slope)
    return matrix.astype(np.float64) * size / np.where(deviations > 0, deviations, np.inf)


def _squared_distances(points: np.ndarray) -> np.ndarray:
    lengths = np.square(points).sum(axis=1)
    distances = (-2 * points[:QUERIES]) @ points.T
    distances += lengths
    distances += lengths[:QUERIES, None]
    return np.maximum(distances, 0, out=distances)


def _point_slopes(points: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """The loss's slope in each point, from its slopes in the squared distances."""
    slopes = pulls.sum(axis=0)[:, None] * points - pulls.T @ points[:QUERIES]
    slopes[:QUERIES] += pulls.sum(axis=1)[:, None] * points[:QUERIES] - pulls @ points
    return 2 * slopes


def _standardized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns with mean 0 and deviation 1, and their deviations. A constant column has deviation 0."""
    values = values - values[0]
    deviations = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(deviations > 0, deviations, np.inf), deviations


@loose
def _vote(nearness: np.ndarray, greatest: float, values: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Fills in the voters' shares. Gives their sum, and the mean of the `values` by them."""
    total: Any = np.float32(0)
    weighted: Any = np.float32(0)
    for voter in range(len(shares)):
        shares[voter] = max(nearness[voter] / greatest, np.float32(FAINTEST)) ** FALLOFF
        total += shares[voter]
        weighted += shares[voter] * values[voter]
    return total, weighted / total


@kernel(given(float32, 2), given(float32), given(float32), boolean)
def _pulls(nearness: np.ndarray, greatest: np.ndarray, targets: np.ndarray, classify: bool) -> np.ndarray:
    """Among classes, the vote is on whether a voter has the query's."""
    pulls = np.empty(nearness.shape, np.float32)
    values = targets.copy()
    for query in range(len(pulls)):
        own = pulls[query]
        if classify:
            for voter in range(len(own)):
                values[voter] = targets[voter] == targets[query]
        total, mean = _vote(nearness[query], greatest[query], values, own)
        gain = 1 / (mean + DOUBT) if classify else 2 * (targets[query] - mean)
        factor = np.float32(gain / total / len(pulls))
        for voter in range(len(own)):
            own[voter] *= (values[voter] - mean) * nearness[query, voter] * factor
    return pulls


@loose
def _term(gap: float, is_category: bool, squared: bool) -> float:
    size: Any = min(abs(gap), np.float32(1)) if is_category else abs(gap)
    return size * size if squared else size


@loose
def _pulled(column: np.ndarray, query: int, pulls: np.ndarray, is_category: bool, squared: bool) -> float:
    total = np.float32(0)
    own = column[query]
    for voter in range(len(column)):
        total += pulls[voter] * _term(column[voter] - own, is_category, squared)
    return total  # type: ignore[return-value]


@kernel(given(float32, 2), given(float32), int64, boolean)
def weighted_gaps(columns: np.ndarray, terms: np.ndarray, n_numeric: int, squared: bool) -> np.ndarray:
    """(queries, voters) sums of each feature's gap, or its square, times its term. `columns` is (features, voters)."""
    sums = np.zeros((min(QUERIES, columns.shape[1]), columns.shape[1]), np.float32)
    for query in range(len(sums)):
        for feature in range(len(columns)):
            column = columns[feature]
            row = sums[query]
            term = terms[feature]
            own = columns[feature, query]
            for voter in range(len(column)):
                row[voter] += term * _term(column[voter] - own, feature >= n_numeric, squared)
    return sums


@kernel(given(float32, 2), given(float32, 2), int64, boolean)
def term_slopes(columns: np.ndarray, pulls: np.ndarray, n_numeric: int, squared: bool) -> np.ndarray:
    """The loss's slope in each term of `weighted_gaps`."""
    slopes = np.zeros(len(columns))
    for query in range(len(pulls)):
        for feature in range(len(columns)):
            slopes[feature] += _pulled(columns[feature], query, pulls[query], feature >= n_numeric, squared)
    return slopes
