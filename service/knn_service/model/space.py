"""Where a model measures: the steps from a row's values to the point that the search sees.

A row's *values* are its numeric features, gaps filled, and then the codes of its texts and categories. Its *point* has
the numbers, or their projection; then each text's vector; and then the codes of the categories. In the plain case the
values are the point, and the search scales each difference. Under the learned metric the guide places the row, by its
*keys*: its numbers with their gaps, and the hashes of its texts and categories.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import float64, int64

from knn_service import text, work
from knn_service.errors import Fault, Invalid, refusal, shorten
from knn_service.jit import given, kernel
from knn_service.matrices import row_slices, unit_vectors
from knn_service.model.guide.space import Guide, Placing
from knn_service.model.guide.state import GuideState
from knn_service.model.nca import Scaled
from knn_service.model.packed import Packed
from knn_service.model.projection import CELLS_AT_ONCE, Projection, project
from knn_service.model.prose import Prose, Texts
from knn_service.model.scaling import Scaling
from knn_service.model.settings import Settings
from knn_service.search import Index
from knn_service.tables import Schema, Table
from knn_service.tables.features.text import BYTE_STEP, UNRELATED
from knn_service.tables.table import rows_of

GUIDE = "(guide)"  # the score's name among the contributions
LARGEST_SCALED = 1e140  # sums of squares of such values still fit float64
LARGEST_SCALED_QUERY = 1e300  # and so does a distance from such a value
FEW_ROWS = 128  # that are not worth sharing among threads
ROWS_AT_ONCE = 2048


class _Axes(NamedTuple):
    """A run of a point's coordinates: the place in `Space.axes` that each counts toward, and its factor."""

    owners: np.ndarray
    factors: np.ndarray


class Space:
    """One fit's way from values to points. Blocks index their rows in it, and the encoder places queries in it.

    `axes` are what a distance is explained by. `factors` has an entry for each coordinate of a point.
    """

    def __init__(
        self,
        schema: Schema,
        settings: Settings,
        scaling: Scaling,
        projection: Projection | None,
        guide: GuideState | None = None,
        rarities: Sequence[Packed] = (),
    ) -> None:
        self.p = settings.order
        self.cosine = settings.metric == "cosine"
        self.n_numeric = len(schema.numeric)
        self.prose = Prose(schema, rarities) if schema.prose else None
        self.medians = np.array(scaling.medians)
        self._centers = np.array(scaling.centers)
        names = [feature.name for feature in schema.as_held]
        weights = np.array(list(map(settings.weight_of, names)))
        with np.errstate(over="ignore", invalid="ignore"):
            self._factors = weights[: self.n_numeric] / scaling.scales
            self.check_extent(scaling)
        self._first_category = self.n_numeric + len(schema.prose)
        self._matrix = np.array(projection.matrix) if projection else None
        self._origin = np.array(projection.origin if projection else ())
        self.guide = Guide(guide, self.n_numeric, self._first_category, weights) if guide else None
        self.points_are_values = not (projection or guide or self.prose)
        # Whether it may put a query out of reach.
        self.magnifies = not guide and (projection is not None or bool((self._factors > LARGEST_SCALED).any()))
        if self.guide:
            self.axes = [*names, GUIDE]
            self._lay_out(self._guided_groups(self.guide), schema.text_width)
        else:
            leading = names[: self.n_numeric]
            if self._matrix is not None:
                leading = [f"component[{place}]" for place in range(self._matrix.shape[1])]
            self.axes = leading + names[self.n_numeric :]
            self._lay_out(self._plain_groups(len(leading), weights), schema.text_width)

    def _plain_groups(self, n_leading: int, weights: np.ndarray) -> tuple[_Axes, _Axes, _Axes]:
        places = np.arange(len(self.axes))
        texts, categories = np.split(places[n_leading:], [self._first_category - self.n_numeric])
        return (
            _Axes(places[:n_leading], self._factors if self._matrix is None else np.ones(n_leading)),
            _Axes(texts, UNRELATED * weights[self.n_numeric : self._first_category]),
            _Axes(categories, weights[self._first_category :]),
        )

    def _guided_groups(self, guide: Guide) -> tuple[_Axes, _Axes, _Axes]:
        owners = np.append(guide.ranked, np.full(guide.state.n_outputs + 1, len(self.axes) - 1))
        texts = np.arange(self.n_numeric, self._first_category)
        return (
            _Axes(owners, guide.factors[: len(owners)]),
            _Axes(texts, guide.weights[texts]),
            _Axes(guide.coded, guide.factors[len(owners) :]),
        )

    def _lay_out(self, groups: tuple[_Axes, _Axes, _Axes], text_width: int) -> None:
        leading, texts, categories = groups
        texts = _Axes(texts.owners.repeat(text_width), BYTE_STEP * texts.factors.repeat(text_width))
        self._owners, self.factors = map(np.concatenate, zip(leading, texts, categories, strict=True))
        self.text_axes = slice(len(leading.owners), len(leading.owners) + len(texts.owners))
        self._n_coded_axes = len(categories.owners)
        are_scaled = self._matrix is None and not self.guide
        centers = self._centers if are_scaled else np.zeros(len(leading.owners))
        self.centers = np.append(centers, np.full(len(texts.owners), text.ZERO))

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

    def points(
        self, values: np.ndarray, texts: Texts = (), vectors: np.ndarray | None = None, place: Placing | None = None
    ) -> np.ndarray:
        """`vectors` are those of a pretrained encoder. Under a guide, `place` says how it places these rows."""
        if self.points_are_values:
            return values

        def points_of(rows: slice) -> np.ndarray:
            encoded = self.prose and self.prose.encode([each[rows] for each in texts], rows_of(vectors, rows))
            others = place(rows, encoded.terms if encoded else ()) if place else self._unguided(values[rows])
            if not encoded:
                return others
            if not others.shape[1]:
                return encoded.coordinates
            first = self.text_axes.start
            return np.hstack([others[:, :first], encoded.coordinates, others[:, first:]])

        if len(values) <= FEW_ROWS:
            return points_of(slice(0, len(values)))
        share = min(CELLS_AT_ONCE // values.shape[1], ROWS_AT_ONCE, -(-len(values) // work.THREADS))
        pieces = text.pieces_of(*texts) if self.prose else work.slices(len(values), max(1, share))
        first = points_of(slice(0, 1))
        work.reserve(len(values) * first[:1].nbytes)
        points = np.empty((len(values), first.shape[1]), first.dtype)
        with work.holding(work.THREADS * text.PIECE_BYTES if self.prose else 0):
            work.in_parallel(lambda rows: np.copyto(points[rows], points_of(rows)), pieces)
        return points

    def _unguided(self, values: np.ndarray) -> np.ndarray:
        """Without the texts."""
        numbers = values[:, : self.n_numeric]
        if self._matrix is not None:
            with np.errstate(over="ignore"):
                numbers = project(np.ascontiguousarray(self.scaled(numbers)), self._origin, self._matrix)
        return np.hstack([numbers, values[:, self._first_category :]])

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
        shape = (self._owners, len(self.axes), self.p)
        if self.cosine:
            return _shares(self._unit(queries), self._unit(neighbors), np.ones_like(self.factors), 0, *shape)
        return _shares.unchecked(
            queries, neighbors.astype(np.float64, copy=False), self.factors, self._n_coded_axes, *shape
        )

    def _unit(self, points: np.ndarray) -> np.ndarray:
        return unit_vectors((points - self.centers) * self.factors)


def _no_direction(name: str, row: int) -> Invalid:
    detail = f"{name} is a zero vector once scaled, so it has no cosine distance; remove it or use minkowski."
    return Invalid(detail, [Fault("rows", "zero vector", row=row)])


@kernel(given(float64, 2), given(float64, 3), given(float64), int64, given(int64), int64, float64)
def _shares(
    queries: Any, neighbors: Any, factors: Any, categorical: int, owners: Any, n_owners: int, p: float
) -> np.ndarray:
    shares = np.zeros((len(neighbors), neighbors.shape[1], n_owners))
    gaps = np.empty(len(factors))
    for query in range(len(queries)):
        for rank in range(neighbors.shape[1]):
            own = shares[query, rank]
            largest = 0.0
            total = 0.0
            for axis in range(len(gaps)):
                gap = abs(neighbors[query, rank, axis] - queries[query, axis])
                gaps[axis] = (gap if axis < len(gaps) - categorical else min(gap, 1.0)) * factors[axis]
                largest = max(largest, gaps[axis])
            for axis in range(len(gaps) if largest > 0 else 0):
                ratio = gaps[axis] / largest
                term = ratio * ratio if p == 2 else ratio**p
                own[owners[axis]] += term
                total += term
            for owner in range(n_owners if largest > 0 else 0):
                own[owner] /= total
    return shares
