"""Where a model measures: the steps from a row's values to the point that the search sees.

A row's *values* are its numeric features, gaps filled, and then the codes of its categories. Without a projection
these are also its *point*, and the search scales each difference. With one, the point is the projected numbers
and then the codes. Under the learned metric the guide places the row, by its *keys*: its numbers with their gaps, and
the hashes of its categories.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numba import float64, int64

from knn_service import work
from knn_service.errors import Fault, Invalid, refusal, shorten
from knn_service.jit import given, kernel
from knn_service.matrices import row_pieces, row_slices, unit_vectors
from knn_service.model.guide.space import Guide
from knn_service.model.guide.state import GuideState
from knn_service.model.nca import Scaled
from knn_service.model.projection import CELLS_AT_ONCE, Projection, project
from knn_service.model.scaling import Scaling
from knn_service.model.settings import Settings
from knn_service.search import Index
from knn_service.tables import Schema, Table

GUIDE = "(guide)"  # the score's name among the contributions
LARGEST_SCALED = 1e140  # sums of squares of such values still fit float64
LARGEST_SCALED_QUERY = 1e300  # and so does a distance from such a value


class Space:
    """One fit's way from values to points. Blocks index their rows in it, and the encoder places queries in it."""

    def __init__(
        self,
        schema: Schema,
        settings: Settings,
        scaling: Scaling,
        projection: Projection | None,
        guide: GuideState | None = None,
    ) -> None:
        self.p = settings.order
        self.cosine = settings.metric == "cosine"
        self.n_numeric = len(schema.numeric)
        self.n_categorical = len(schema.categorical)
        self.medians = np.array(scaling.medians)
        self._centers = np.array(scaling.centers)
        with np.errstate(over="ignore", invalid="ignore"):
            self._factors = np.array([settings.weight_of(feature.name) for feature in schema.numeric]) / scaling.scales
            self.check_extent(scaling)
        self.projected = projection is not None
        self.magnifies = self.projected or bool((self._factors > LARGEST_SCALED).any())  # may put a query out of reach
        names = [feature.name for feature in schema.numeric]
        centers = self._centers
        factors = self._factors
        if projection:
            self._origin = np.array(projection.origin)
            self._matrix = np.array(projection.matrix)
            names = [f"component[{place}]" for place in range(self._matrix.shape[1])]
            centers = np.zeros(len(names))
            factors = np.ones(len(names))
        self.axes = names + [feature.name for feature in schema.categorical]
        self.centers = centers
        self.factors = np.append(factors, [settings.weight_of(feature.name) for feature in schema.categorical])
        self._n_coded_axes = self.n_categorical
        self.guide = self._guided_by(guide, schema, settings) if guide else None

    def _guided_by(self, state: GuideState, schema: Schema, settings: Settings) -> Guide:
        names = [feature.name for feature in (*schema.numeric, *schema.categorical)]
        guide = Guide(state, self.n_numeric, np.array(list(map(settings.weight_of, names))))
        self.axes = [*names, GUIDE]
        self.factors = guide.factors
        self._n_coded_axes = len(guide.coded)
        self.projected = True
        self.magnifies = False
        return guide

    def check_extent(self, scaling: Scaling) -> None:
        extent = np.maximum(scaling.high - self._centers, self._centers - scaling.low)
        if not (extent <= LARGEST_SCALED / np.maximum(self._factors, 1e-100)).all() or np.isinf(self._factors).any():
            raise refusal(
                "scaler", "Scaled and weighted, some values pass 1e140; lower feature_weights or change the scaler."
            )

    def filled(self, numbers: np.ndarray) -> np.ndarray:
        gaps = np.isnan(numbers)
        return np.where(gaps, self.medians, numbers) if gaps.any() else numbers

    def scaled(self, numbers: np.ndarray) -> np.ndarray:
        """Filled numeric features after the scaler and the feature weights."""
        return (numbers - self._centers) * self._factors

    def scaler_of(self, table: Table) -> Scaled:
        return lambda rows: self.scaled(self.filled(table.numbers[rows]))

    def points(self, values: np.ndarray) -> np.ndarray:
        if not self.projected:
            return values
        pieces = row_pieces(values.shape, CELLS_AT_ONCE)
        return np.concatenate(
            [np.empty((0, len(self.axes))), *work.in_parallel(lambda rows: self._project(values[rows]), pieces)]
        )

    def _project(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = np.ascontiguousarray(self.scaled(values[:, : self.n_numeric]))
        return np.hstack([project(scaled, self._origin, self._matrix), values[:, self.n_numeric :]])

    def index(self, points: np.ndarray) -> Index:
        return Index(
            points,
            self.p,
            factors=self.factors,
            categorical=self._n_coded_axes,
            cosine=self.cosine,
            centers=self.centers,
        )

    def check_directions(self, points: np.ndarray, ids: pl.Series) -> None:
        """Under cosine, refuse a training row that has no direction. It may be in no request, so it goes by id."""
        for row in self._undirected(points):
            raise _no_direction(f"The row with id '{shorten(ids[row])}'", row)

    def misfits(self, points: np.ndarray, *, are_unusual: bool) -> Iterator[Invalid]:
        """An error for each query whose distances float64 cannot hold, or that has no direction."""
        if are_unusual and self.magnifies:
            for row in self._out_of_reach(points):
                detail = f"Scaled and weighted, a value of row {row} passes 1e300; check its unit."
                yield Invalid(detail, [Fault("rows", "too far from the training rows", row=row)])
        for row in self._undirected(points):
            yield _no_direction(f"Row {row}", row)

    def _undirected(self, points: np.ndarray) -> list[int]:
        if not self.cosine:
            return []
        return np.flatnonzero(~((points != self.centers) & (self.factors != 0)).any(axis=1)).tolist()

    def _out_of_reach(self, points: np.ndarray) -> Iterator[int]:
        for rows in row_slices(points.shape):
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = (points[rows, : len(self.centers)] - self.centers) * self.factors[: len(self.centers)]
            yield from (rows.start + np.flatnonzero(~(abs(scaled) <= LARGEST_SCALED_QUERY).all(axis=1))).tolist()

    def shares(self, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """Each axis's share of the distance to the power p, for points (m, axes) and (m, k, axes)."""
        if self.cosine:
            return _shares(self._unit(queries), self._unit(neighbors), np.ones_like(self.factors), 0, self.p)
        neighbors = neighbors.astype(np.float64, copy=False)
        shares = _shares.unchecked(queries, neighbors, self.factors, self._n_coded_axes, self.p)
        return self._by_feature(shares, self.guide) if self.guide else shares

    def _by_feature(self, shares: np.ndarray, guide: Guide) -> np.ndarray:
        by_feature = np.zeros((*shares.shape[:2], len(self.axes)))
        by_feature[..., guide.ranked] = shares[..., : guide.scores.start]
        by_feature[..., guide.coded] = shares[..., guide.mark + 1 :]
        by_feature[..., -1] = shares[..., guide.scores.start : guide.mark + 1].sum(axis=-1)
        return by_feature

    def _unit(self, points: np.ndarray) -> np.ndarray:
        return unit_vectors((points - self.centers) * self.factors)


def _no_direction(name: str, row: int) -> Invalid:
    detail = f"{name} is a zero vector once scaled, so it has no cosine distance; remove it or use minkowski."
    return Invalid(detail, [Fault("rows", "zero vector", row=row)])


@kernel(given(float64, 2), given(float64, 3), given(float64), int64, float64)
def _shares(queries: np.ndarray, neighbors: np.ndarray, factors: np.ndarray, categorical: int, p: float) -> np.ndarray:
    shares = np.zeros(neighbors.shape)
    axes = len(factors)
    for query in range(len(queries)):
        for rank in range(neighbors.shape[1]):
            own = shares[query, rank]
            largest = 0.0
            total = 0.0
            for axis in range(axes):
                gap = abs(neighbors[query, rank, axis] - queries[query, axis])
                own[axis] = (gap if axis < axes - categorical else min(gap, 1.0)) * factors[axis]
                largest = max(largest, own[axis])
            for axis in range(axes if largest > 0 else 0):
                ratio = own[axis] / largest
                own[axis] = ratio * ratio if p == 2 else ratio**p
                total += own[axis]
            for axis in range(axes if largest > 0 else 0):
                own[axis] /= total
    return shares
