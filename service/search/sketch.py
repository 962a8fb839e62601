"""Sketches: float32 stand-ins for rows, between which no distance is larger than between the rows themselves.

A plain sketch is the scaled numbers, and a few indicator columns for each category. For p=2 it may then be
turned onto its leading principal components.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, float64, int32, uint8

from service import work
from service.jit import given, inlined, inner, kernel
from service.search.exact import COSINE, Metric, cell, to_unit
from service.search.structs import Doubles, Floats, Int64s, Struct, aligned
from service.search.vectors import full, greater, lesser, load, multiply_add, offset, store

ROUNDING = float(np.finfo(np.float32).eps)
LARGEST_SKETCH = 1e15  # clipping brings no two points further apart, and keeps squares within float32
MOST_INDICATORS = 16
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
    basis: Floats  # (stride / 16, plain_width, 16)
    width: int  # of the finished sketch, a multiple of 4
    stride: int  # the width as a multiple of 16
    slack: float  # the most that rounding moves a sketch, as a share of its length


@inner
def plain_sketch(sketcher: Sketcher, metric: Metric, values: Any, sketch: Any) -> float:
    """Writes `plain_width` floats. Under cosine, also makes `values` a unit vector, and gives its former length."""
    norm = to_unit(metric, values) if metric.kind == COSINE else 1.0
    for axis in range(sketcher.numeric):
        scaled = (values[axis] - sketcher.origins[axis]) * sketcher.factors[axis] * sketcher.unit
        sketch[axis] = lesser(greater(scaled, -LARGEST_SKETCH), LARGEST_SKETCH)
    for column in range(sketcher.numeric, sketcher.plain_width):
        sketch[column] = 0
    column = sketcher.numeric
    for category in range(metric.dimensions - sketcher.numeric):
        code, count = np.int64(values[sketcher.numeric + category]), sketcher.indicators[category]
        if count > 1 or code & 1:
            sketch[column + code % count] = sketcher.heights[category]
        column += count
    return norm


@inlined
def rotate(sketcher: Sketcher, plain: Any, sketch: Any) -> None:
    for start in range(0, sketcher.stride, 16):
        basis = offset(sketcher.basis, start * sketcher.plain_width, np.float32)
        a = b = c = d = full(np.float32(0), 16)
        for axis in range(0, sketcher.plain_width, 4):
            a = multiply_add(load(basis, axis * 16, 16), plain[axis], a)
            b = multiply_add(load(basis, axis * 16 + 16, 16), plain[axis + 1], b)
            c = multiply_add(load(basis, axis * 16 + 32, 16), plain[axis + 2], c)
            d = multiply_add(load(basis, axis * 16 + 48, 16), plain[axis + 3], d)
        store(sketch, start, (a + b) + (c + d))


@kernel(Sketcher.type, Metric.type, given(uint8, 2), given(int32), float32[:, ::1], float64[::1])
def _sketch_rows(sketcher: Sketcher, metric: Metric, cells: Any, rows: Any, sketches: Any, norms: Any) -> None:
    values = np.empty(metric.dimensions)
    for place in range(len(rows)):
        row = offset(cells, rows[place] * cells.shape[1], np.uint8)
        for axis in range(metric.dimensions):
            values[axis] = cell(row, metric.itemsize, axis)
        sketch = offset(sketches, place * sketcher.plain_width, np.float32)
        norms[place] = plain_sketch(sketcher, metric, offset(values, 0, np.float64), sketch)


@dataclass(frozen=True)
class Source:
    """The distinct `rows` of `points`, as they are to be sketched."""

    metric: Metric
    points: np.ndarray
    rows: np.ndarray

    def plain(self, sketcher: Sketcher, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sketches, norms = np.empty((len(rows), sketcher.plain_width), np.float32), np.empty(len(rows))
        _sketch_rows.unchecked(sketcher.address, self.metric.address, self.points.view(np.uint8), rows, sketches, norms)
        return sketches, norms

    def sample(self, size: int) -> np.ndarray:
        return self.rows if len(self.rows) <= size else np.random.default_rng(0).choice(self.rows, size, replace=False)

    def sketch(self, sketcher: Sketcher) -> tuple[np.ndarray, np.ndarray]:
        """Every row's finished sketch, and its length under cosine."""
        sketches, norms = np.empty((len(self.rows), sketcher.width), np.float32), np.empty(len(self.rows))
        if sketcher.rotated:
            basis = np.hstack(list(sketcher.basis.reshape(-1, sketcher.plain_width, 16)))[:, : sketcher.width]

        def fill(piece: slice) -> None:
            plain, norms[piece] = self.plain(sketcher, self.rows[piece])
            sketches[piece] = plain @ basis if sketcher.rotated else plain

        work.in_parallel(fill, work.slices(len(self.rows), max(1, CELLS_AT_ONCE // sketcher.plain_width)))
        return sketches, norms


def plain_sketcher(source: Source) -> Sketcher:
    metric = source.metric
    numeric = int(np.isinf(metric.caps).sum())
    indicators = _indicators(source.points[:, numeric:], metric.dimensions)
    origins, unit = (np.zeros(numeric), 1.0) if metric.kind == COSINE else _origins_and_unit(source, numeric)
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
        slack=2 * ROUNDING,
    )


def rotated_sketcher(plain: Sketcher, directions: np.ndarray) -> Sketcher:
    """`directions` is (plain width, new width), with orthonormal columns."""
    width = directions.shape[1]
    panels = np.pad(directions, ((0, 0), (0, -width % 16))).reshape(plain.plain_width, -1, 16).transpose(1, 0, 2)
    basis = aligned(panels.size, np.float32)
    basis[:] = panels.ravel()
    slack = ROUNDING * (plain.plain_width + 4) * np.sqrt(width)
    changes = {"rotated": True, "basis": basis, "width": width, "stride": padded(width, 16), "slack": slack}
    return Sketcher(**{name: getattr(plain, name) for name in Sketcher.type.fields} | changes)


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _indicators(codes: np.ndarray, dimensions: int) -> np.ndarray:
    """Columns for each category. Codes share columns where there are too many, and two codes need only one."""
    most = np.clip((24 + 3 * dimensions) // max(1, codes.shape[1]), 2, MOST_INDICATORS)
    counts = np.clip(codes.max(axis=0).astype(np.int64) + 1, 1, most)
    return np.where((counts == 2) & (most > 2), 1, counts)


def _origins_and_unit(source: Source, numeric: int) -> tuple[np.ndarray, float]:
    """A middle row's values, so that float32 is finest where most rows are, and the commonest value becomes 0."""
    sample = source.points[source.sample(128), :numeric].astype(np.float64)
    origins = np.sort(sample, axis=0)[len(sample) // 2].copy()
    factors = source.metric.factors
    with np.errstate(over="ignore"):
        sizes = (abs(sample - origins) * factors[:numeric]).max(axis=1, initial=factors[numeric:].max(initial=0))
    sizes = np.sort(sizes[sizes > 0])
    return origins, 1 / float(np.clip(sizes[len(sizes) // 2], 1e-290, 1e290)) if len(sizes) else 1.0
