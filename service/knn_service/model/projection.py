"""Linear maps of the scaled numeric features."""

from typing import Annotated

import numpy as np
from numba import float64
from pydantic import Field

from knn_service import work
from knn_service.blas import one_blas_thread
from knn_service.errors import refusal
from knn_service.jit import given, kernel
from knn_service.matrices import row_pieces
from knn_service.model.hashing import id_hashes
from knn_service.model.nca import Examples, Scaled, learn_map
from knn_service.model.settings import Settings
from knn_service.tables import Table
from knn_service.validation import Frozen

CELLS_AT_ONCE = 1 << 21
MAX_MATRIX_CELLS = 1_000_000
HELD_OUT_SHARE = 0.2
FIRST_DIMENSIONS = 32


class Projection(Frozen):
    """A row becomes `(row - origin) @ matrix`, where `matrix` is (features, dimensions).

    A learned one was not shown the rows whose ids hash to at most `held_out`. That rule needs no list of rows,
    and stays true whatever is added or deleted later.
    """

    origin: list[float]
    matrix: list[list[float]]
    held_out: Annotated[float, Field(ge=0, le=1)] | None = None


def fit_projection(scaled: Scaled, table: Table, settings: Settings) -> Projection:
    assert settings.projection and table.ids is not None
    n_numeric = table.numbers.shape[1]
    dimensions = settings.projection.dimensions
    if n_numeric * dimensions > MAX_MATRIX_CELLS:
        most = MAX_MATRIX_CELLS // n_numeric
        raise refusal("projection", f"{n_numeric} features can be projected to at most {most} dimensions; lower it.")
    if settings.projection.method == "pca":
        origin, _, directions = principal_components(scaled, table.numbers.shape)
        return Projection(origin=origin.tolist(), matrix=_leading(directions, dimensions).tolist())
    if len(table) < 2:
        raise refusal("projection", "A metric cannot be learned from one row; add rows, or leave projection out.")
    hashes = id_hashes(table.ids)
    held_out = float(np.quantile(hashes, HELD_OUT_SHARE, method="lower"))
    shown = np.flatnonzero(hashes > held_out)
    if not len(shown):
        raise refusal("projection", "These row ids cannot be split to learn a metric; add rows or change the ids.")
    return learn_projection(scaled, table, settings, shown).model_copy(update={"held_out": held_out})


@one_blas_thread
def learn_projection(scaled: Scaled, table: Table, settings: Settings, rows: np.ndarray) -> Projection:
    """Neighborhood components analysis that sees these rows only."""
    assert settings.projection
    examples = Examples.of(scaled, table, rows, classify=settings.task == "classification")
    category_weights = np.array([settings.weight_of(feature.name) for feature in table.schema.textual])
    dimensions = settings.projection.dimensions
    n_numeric = len(examples.deviations)
    matrix = None
    # Straight from a few principal components, learning seldom finds the directions that they lack.
    for width in sorted({max(dimensions, min(n_numeric, FIRST_DIMENSIONS)), dimensions}, reverse=True):
        matrix = learn_map(examples, _narrowed(examples, matrix, width), category_weights)
    assert matrix is not None
    return Projection(origin=scaled(rows[:1000]).mean(axis=0).tolist(), matrix=matrix.tolist())


def _narrowed(examples: Examples, matrix: np.ndarray | None, dimensions: int) -> np.ndarray:
    """The map onto the principal components of the rows as `matrix` maps them; with `None`, as they are."""
    n_numeric = len(examples.deviations)
    if dimensions == n_numeric:
        return np.eye(dimensions)
    points = examples.cells[:, :n_numeric] * examples.deviations
    points = points if matrix is None else points @ matrix
    directions = _leading(principal_components(lambda rows: points[rows], points.shape)[2], dimensions)
    return directions if matrix is None else matrix @ directions


def _leading(directions: np.ndarray, dimensions: int) -> np.ndarray:
    """With columns of zeros where the rows span fewer dimensions than that."""
    return np.pad(directions[:, :dimensions], [(0, 0), (0, max(0, dimensions - directions.shape[1]))])


@one_blas_thread
def principal_components(scaled: Scaled, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the variances in descending order, and their directions as columns: `min(shape)` of each."""
    n_rows, n_features = shape
    work.reserve(48 * n_features * min(shape))
    pieces = row_pieces(shape, CELLS_AT_ONCE)
    mean = np.sum([scaled(piece).sum(axis=0) for piece in pieces], axis=0) / n_rows
    if n_rows < n_features:
        directions, lengths, _ = np.linalg.svd((scaled(slice(None)) - mean).T, full_matrices=False)
        squares = lengths**2
    else:
        squares, directions = np.linalg.eigh(_scatter(scaled, pieces, mean))
        squares = np.maximum(squares[::-1], 0)
        directions = directions[:, ::-1]
    directions *= np.sign(directions[abs(directions).argmax(axis=0), np.arange(len(squares))])
    return mean, squares / max(1, n_rows - 1), directions


def _scatter(scaled: Scaled, pieces: list[slice], mean: np.ndarray) -> np.ndarray:
    scatter = np.zeros((len(mean), len(mean)))
    for piece in pieces:
        work.checkpoint()
        centered = scaled(piece) - mean
        scatter += centered.T @ centered
    return scatter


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
