"""Sketches: float32 stand-ins for rows, between which no distance is larger than between the rows themselves.

A plain sketch is the scaled numbers, and a few indicator columns for each category. For p=2 it may then be
turned onto its leading principal components.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int32, uint8

from knn_service import work
from knn_service.jit import given, inner, kernel
from knn_service.matrices import row_pieces, unit_vectors
from knn_service.search.bytewise import WRAPS
from knn_service.search.exact import COSINE, Distance, cell, to_unit
from knn_service.search.residuals import ResidualGrid, encode_residuals, place_on_grid, residual_grid
from knn_service.search.simd import full, greater, lesser, load, multiply_add, offset, store
from knn_service.search.structs import Doubles, Floats, Int64s, Struct, aligned

ROUNDING = float(np.finfo(np.float32).eps)
LARGEST_SKETCH = 1e15  # clipping brings no two points further apart, and keeps squares within float32
MOST_INDICATORS = 16
LONGEST_STAGE = 64  # over which the sums of `wrapping_dot4` seldom wrap
SAMPLE = 8192
CELLS_AT_ONCE = 1 << 19


class Sketcher(Struct):
    """Numbers become `(value - origins) * factors * unit`. Category `c` sets one of `indicators[c]` columns."""

    numeric: int
    origins: Doubles
    factors: Doubles
    unit: float  # brings a typical row near 1
    indicators: Int64s
    heights: Doubles
    plain_width: int
    rotated: int
    basis: Floats  # (length / 16, plain_width, 16)
    width: int  # of the finished sketch, a multiple of 4
    stride: int  # the width as a multiple of 16
    stage: int  # axes that are scanned before rows are ruled out: the width, or a multiple of 16
    residual: ResidualGrid
    length: int  # of a query's sketch: the stride, and then the residual
    slack: float  # the most that rounding moves a sketch, as a share of its length


@inner
def plain_sketch(sketcher: Sketcher, metric: Distance, values: Any, sketch: Any) -> float:
    """Writes `plain_width` floats. Under cosine, also makes `values` a unit vector, and gives its former length."""
    norm = to_unit(metric, values) if metric.kind == COSINE else 1.0
    for axis in range(sketcher.numeric):
        scaled = (values[axis] - sketcher.origins[axis]) * sketcher.factors[axis] * sketcher.unit
        sketch[axis] = lesser(greater(scaled, -LARGEST_SKETCH), LARGEST_SKETCH)
    for column in range(sketcher.numeric, sketcher.plain_width):
        sketch[column] = 0
    column = sketcher.numeric
    for category in range(metric.dimensions - sketcher.numeric):
        code = np.int64(values[sketcher.numeric + category])
        count = sketcher.indicators[category]
        if count > 1 or code & 1:
            sketch[column + code % count] = sketcher.heights[category]
        column += count
    return norm


@inner
def rotate(sketcher: Sketcher, plains: Any, sketches: Any, count: int) -> None:
    """So many plain sketches, each padded to a multiple of 16. Four at a time share each load of the basis."""
    apart = (sketcher.plain_width + 15) & -16
    length = sketcher.length
    for start in range(0, length, 16):
        basis = offset(sketcher.basis, start * sketcher.plain_width, np.float32)
        for query in range(0, count & -4, 4):
            plain = offset(plains, query * apart, np.float32)
            a = b = c = d = full(np.float32(0), 16)
            for axis in range(sketcher.plain_width):
                directions = load(basis, axis * 16, 16)
                a = multiply_add(directions, plain[axis], a)
                b = multiply_add(directions, plain[apart + axis], b)
                c = multiply_add(directions, plain[2 * apart + axis], c)
                d = multiply_add(directions, plain[3 * apart + axis], d)
            store(sketches, query * length + start, a)
            store(sketches, (query + 1) * length + start, b)
            store(sketches, (query + 2) * length + start, c)
            store(sketches, (query + 3) * length + start, d)
        for query in range(count & -4, count):
            plain = offset(plains, query * apart, np.float32)
            a = b = c = d = full(np.float32(0), 16)
            for axis in range(0, sketcher.plain_width, 4):
                a = multiply_add(load(basis, axis * 16, 16), plain[axis], a)
                b = multiply_add(load(basis, axis * 16 + 16, 16), plain[axis + 1], b)
                c = multiply_add(load(basis, axis * 16 + 32, 16), plain[axis + 2], c)
                d = multiply_add(load(basis, axis * 16 + 48, 16), plain[axis + 3], d)
            store(sketches, query * length + start, (a + b) + (c + d))
    for query in range(count):
        place_on_grid(sketcher.residual, offset(sketches, query * length + sketcher.stride, np.float32))


@kernel(Sketcher.type, Distance.type, given(uint8, 2), given(int32), float32[:, ::1], float64[::1])
def _sketch_rows(sketcher: Sketcher, metric: Distance, cells: Any, rows: Any, sketches: Any, norms: Any) -> None:
    values = np.empty(metric.dimensions)
    for place in range(len(rows)):
        row = offset(cells, rows[place] * cells.shape[1], np.uint8)
        for axis in range(metric.dimensions):
            values[axis] = cell(row, metric.itemsize, axis)
        sketch = offset(sketches, place * sketcher.plain_width, np.float32)
        norms[place] = plain_sketch(sketcher, metric, offset(values, 0, np.float64), sketch)


class Sketches(NamedTuple):
    """The sketches of all distinct rows, from which an index is built."""

    heads: np.ndarray  # (rows, width) float32
    residuals: np.ndarray  # (rows, residual width) bytes
    residual_error: float
    norms: np.ndarray  # the rows' lengths under cosine


@dataclass(frozen=True)
class DistinctRows:
    """The distinct `rows` of `points`, as they are to be sketched."""

    metric: Distance
    points: np.ndarray
    rows: np.ndarray

    def plain(self, sketcher: Sketcher, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sketches = np.empty((len(rows), sketcher.plain_width), np.float32)
        norms = np.empty(len(rows))
        _sketch_rows.unchecked(sketcher.address, self.metric.address, self.points.view(np.uint8), rows, sketches, norms)
        return sketches, norms

    def sample(self, size: int) -> np.ndarray:
        return self.rows if len(self.rows) <= size else np.random.default_rng(0).choice(self.rows, size, replace=False)

    def sketch(self, sketcher: Sketcher) -> Sketches:
        count = len(self.rows)
        heads = np.empty((count, sketcher.width), np.float32)
        residuals = np.empty((count, sketcher.residual.width), np.uint8)
        norms = np.empty(count)
        basis = (
            sketcher.basis.reshape(-1, sketcher.plain_width, 16).transpose(1, 0, 2).reshape(sketcher.plain_width, -1)
        )

        def fill(piece: slice) -> float:
            plain, norms[piece] = self.plain(sketcher, self.rows[piece])
            sketches = plain @ basis if sketcher.rotated else plain
            heads[piece] = sketches[:, : sketcher.width]
            return (
                encode_residuals(sketcher.residual, sketches[:, sketcher.stride :], residuals[piece])
                if residuals.size
                else 0
            )

        errors = work.in_parallel(fill, row_pieces((count, sketcher.plain_width), CELLS_AT_ONCE))
        return Sketches(heads, residuals, max(errors), norms)


def plain_sketcher(source: DistinctRows) -> Sketcher:
    metric = source.metric
    numeric = int(np.isinf(metric.caps).sum())
    indicators = _indicators(source.points[:, numeric:], metric.dimensions)
    origins, unit = _origins_and_unit(source, numeric)
    with np.errstate(over="ignore"):
        heights = metric.factors[numeric:] * unit * np.where(indicators > 1, 0.5 ** (1 / metric.p), 1)
    width = padded(numeric + int(indicators.sum()), 4)
    return Sketcher(
        numeric=numeric,
        origins=origins,
        factors=np.ones(numeric) if metric.kind == COSINE else metric.factors,
        unit=unit,
        indicators=indicators,
        heights=np.minimum(heights, LARGEST_SKETCH),
        plain_width=width,
        rotated=False,
        basis=np.zeros(0, np.float32),
        width=width,
        stride=padded(width, 16),
        stage=min(width, LONGEST_STAGE) if WRAPS and metric.p == 2 else width,
        residual=residual_grid(np.zeros((1, 0), np.float32)),
        length=padded(width, 16),
        slack=2 * ROUNDING,
    )


def rotated_sketcher(
    plain: Sketcher, head: np.ndarray, residual: np.ndarray, stage: int, sample: np.ndarray
) -> Sketcher:
    """The columns of `head` and `residual` are orthonormal directions. `sample` has some plain sketches."""
    width = head.shape[1]
    head, residual = (np.pad(directions, ((0, 0), (0, -directions.shape[1] % 16))) for directions in (head, residual))
    panels = np.hstack([head, residual]).reshape(plain.plain_width, -1, 16).transpose(1, 0, 2)
    basis = aligned(panels.size, np.float32)
    length = 16 * len(panels)
    basis[:] = panels.ravel()
    changes = {"rotated": True, "basis": basis, "width": width, "stride": head.shape[1], "length": length}
    changes |= {
        "stage": min(stage, width),
        "residual": residual_grid(sample @ residual),
        "slack": ROUNDING * (plain.plain_width + 4) * np.sqrt(length),
    }
    return Sketcher(**{name: getattr(plain, name) for name in Sketcher.type.fields} | changes)


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _indicators(codes: np.ndarray, dimensions: int) -> np.ndarray:
    """Columns for each category. Codes share columns where there are too many, and two codes need only one."""
    most = np.clip((24 + 3 * dimensions) // max(1, codes.shape[1]), 2, MOST_INDICATORS)
    counts = np.clip(codes.max(axis=0).astype(np.int64) + 1, 1, most)
    return np.where((counts == 2) & (most > 2), 1, counts)


def _origins_and_unit(source: DistinctRows, numeric: int) -> tuple[np.ndarray, float]:
    """A middle row's values, so that float32 is finest where most rows are, and the commonest value becomes 0."""
    sample = source.points[source.sample(128), :numeric].astype(np.float64)
    factors = source.metric.factors
    if source.metric.kind == COSINE:
        sample = unit_vectors((sample - source.metric.centers) * factors)
        factors = np.ones(numeric)
    origins = np.sort(sample, axis=0)[len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        sizes = (abs(sample - origins) * factors[:numeric]).max(axis=1, initial=factors[numeric:].max(initial=0))
    sizes = np.sort(sizes[sizes > 0])
    return origins, 1 / float(np.clip(sizes[len(sizes) // 2], 1e-290, 1e290)) if len(sizes) else 1.0
