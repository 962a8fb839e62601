"""Linear maps of the scaled numeric features."""

from collections.abc import Callable

import numpy as np
from numba import float64

from service import work
from service.jit import given, kernel
from service.model.settings import Frozen, Settings
from service.tables import Table

CELLS_AT_ONCE = 1 << 21

Scaled = Callable[[np.ndarray | slice], np.ndarray]
"""Gives some of a table's rows filled, scaled and weighted, as float64."""


class Projection(Frozen):
    """A row becomes `(row - origin) @ matrix`, where `matrix` is (features, dimensions)."""

    origin: list[float]
    matrix: list[list[float]]


def fit_projection(scaled: Scaled, table: Table, settings: Settings) -> Projection:
    assert settings.projection
    origin, _, directions = principal_components(scaled, table.numbers.shape)
    return Projection(origin=origin.tolist(), matrix=directions[:, : settings.projection.dimensions].tolist())


def principal_components(scaled: Scaled, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the variances in descending order, and their directions as columns."""
    n_rows, n_features = shape
    work.reserve(32 * n_features**2)
    pieces = work.slices(n_rows, max(1, CELLS_AT_ONCE // n_features))
    mean = np.sum([scaled(piece).sum(axis=0) for piece in pieces], axis=0) / n_rows
    scatter = np.zeros((n_features, n_features))
    for piece in pieces:
        work.checkpoint()
        centered = scaled(piece) - mean
        scatter += centered.T @ centered
    variances, directions = np.linalg.eigh(scatter / max(1, n_rows - 1))
    directions *= np.sign(directions[abs(directions).argmax(axis=0), np.arange(n_features)])
    return mean, np.maximum(variances[::-1], 0), directions[:, ::-1]


@kernel(given(float64, 2), given(float64), given(float64, 2))
def project(rows: np.ndarray, origin: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Sums in a fixed order: BLAS rounds a row differently alone and in a batch."""
    projected = np.zeros((len(rows), matrix.shape[1]))
    for row in range(len(rows)):
        for feature in range(len(origin)):
            value = rows[row, feature] - origin[feature]
            for dimension in range(matrix.shape[1]):
                projected[row, dimension] += value * matrix[feature, dimension]
    return projected
