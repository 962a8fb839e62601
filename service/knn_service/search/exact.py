"""The true distance, in float64.

Terms are summed in one order on every CPU: eight running sums, added pairwise, and then the rest one by one.
"""

from typing import Any

import numpy as np
from numba import int64

from knn_service.jit import inlined, inner
from knn_service.search.simd import (
    absolute,
    convert,
    full,
    greater,
    greatest,
    lesser,
    load,
    offset,
    prefetch,
    raised,
    total,
)
from knn_service.search.structs import Bytes, Doubles, Struct

SQUARES, SUM, LARGEST, POWERS, COSINE = range(5)
LARGEST_PRODUCT = 8  # a whole p up to this is multiplied out, which is quicker than pow and rounds alike everywhere
SMALLEST_COSINE = 1e-14
FIRST_BYTES = 512  # of a row, which whoever picks it for measuring has already asked the cache for


class Distance(Struct):
    """`caps` is 1 for a category, whose codes differ by at least that, and infinite for a number."""

    kind: int
    p: float
    factor_count: int  # p where it is multiplied out, otherwise 0
    dimensions: int
    itemsize: int  # of the rows: 1 for uint8, 4 for float32, 8 for float64
    factors: Doubles
    caps: Doubles
    centers: Doubles


class Points(Struct):
    """Distinct rows by their position in the tree. `norms` is there under cosine only."""

    cells: Bytes
    norms: Doubles


def distance_of(
    points: np.ndarray, p: float, factors: np.ndarray | None, categorical: int, cosine: bool, centers: np.ndarray | None
) -> Distance:
    dimensions = points.shape[1]
    return Distance(
        kind=COSINE if cosine else {2.0: SQUARES, 1.0: SUM, np.inf: LARGEST}.get(p, POWERS),
        p=2.0 if cosine else p,
        factor_count=p if p <= LARGEST_PRODUCT and p % 1 == 0 else 0,
        dimensions=dimensions,
        itemsize=points.itemsize,
        factors=np.ones(dimensions) if factors is None else np.array(factors, np.float64).reshape(dimensions),
        caps=np.where(np.arange(dimensions) < dimensions - categorical, np.inf, 1),
        centers=np.array(centers, np.float64).reshape(dimensions)
        if cosine and centers is not None
        else np.zeros(dimensions),
    )


@inlined
def cell(row: Any, itemsize: int, axis: int) -> Any:
    if itemsize == 8:
        return offset(row, 0, np.float64)[axis]
    return np.float64(offset(row, 0, np.float32)[axis]) if itemsize == 4 else np.float64(row[axis])


@inlined
def _cells(row: Any, itemsize: int, axis: int) -> Any:
    if itemsize == 8:
        return load(offset(row, 0, np.float64), axis, 8)
    if itemsize == 4:
        return convert(load(offset(row, 0, np.float32), axis, 8), np.float64)
    return convert(load(row, axis, 8), np.float64)


@inlined
def _fold(metric: Distance, kind: int, so_far: Any, gap: Any) -> Any:
    if kind == SQUARES:
        return so_far + gap * gap
    if kind == SUM:
        return so_far + gap
    if kind == LARGEST:
        return greater(so_far, gap)
    if not metric.factor_count:
        return so_far + raised(gap, metric.p)
    term = gap
    for _ in range(metric.factor_count - 1):
        term = term * gap
    return so_far + term


@inlined
def _folded(metric: Distance, kind: int, row: Any, itemsize: int, query: Any, unit: float) -> float:
    """The sum of the gaps' powers, or the largest gap, with gaps counted in `unit`."""
    whole = metric.dimensions & -8
    result = 0.0
    if whole:
        lanes = full(0.0, 8)
        for axis in range(0, whole, 8):
            gaps = lesser(absolute(_cells(row, itemsize, axis) - load(query, axis, 8)), load(metric.caps, axis, 8))
            lanes = _fold(metric, kind, lanes, gaps * load(metric.factors, axis, 8) / unit)
        result = greatest(lanes) if kind == LARGEST else total(lanes)
    for axis in range(whole, metric.dimensions):
        gap = lesser(absolute(cell(row, itemsize, axis) - query[axis]), metric.caps[axis])
        result = _fold(metric, kind, result, gap * metric.factors[axis] / unit)
    return result


@inlined
def _root(metric: Distance, kind: int, powers: float) -> float:
    return np.sqrt(powers) if kind == SQUARES else raised(powers, 1 / metric.p)


@inner
def _rescaled(metric: Distance, kind: int, row: Any, itemsize: int, query: Any) -> float:
    """The distance in units of the largest gap, in which no power overflows or vanishes."""
    largest = _folded(metric, LARGEST, row, itemsize, query, 1.0)
    if largest == 0 or largest == np.inf:
        return largest
    return largest * _root(metric, kind, _folded(metric, kind, row, itemsize, query, largest))


@inlined
def minkowski(metric: Distance, kind: int, row: Any, itemsize: int, query: Any) -> float:
    folded = _folded(metric, kind, row, itemsize, query, 1.0)
    if kind == SUM or kind == LARGEST:
        return folded
    if 1e-280 < folded < 1e300:
        return _root(metric, kind, folded)
    return _rescaled(metric, int64(kind), row, itemsize, query)


@inlined
def _cosine(metric: Distance, row: Any, norm: float, unit_query: Any) -> float:
    whole = metric.dimensions & -8
    lanes = full(0.0, 8)
    for axis in range(0, whole, 8):
        scaled = (_cells(row, metric.itemsize, axis) - load(metric.centers, axis, 8)) * load(metric.factors, axis, 8)
        gaps = scaled / norm - load(unit_query, axis, 8)
        lanes = lanes + gaps * gaps
    squares = total(lanes)
    for axis in range(whole, metric.dimensions):
        gap = (cell(row, metric.itemsize, axis) - metric.centers[axis]) * metric.factors[axis] / norm - unit_query[axis]
        squares += gap * gap
    return 0.0 if squares / 2 < SMALLEST_COSINE else squares / 2


@inlined
def to_unit(metric: Distance, values: Any) -> float:
    """Scales a row's values in place to length 1, and gives the length that they had."""
    norm = minkowski(metric, int64(SQUARES), offset(values, 0, np.uint8), int64(8), metric.centers)
    for axis in range(metric.dimensions):
        values[axis] = (values[axis] - metric.centers[axis]) * metric.factors[axis] / norm
    return norm


@inner
def measure(metric: Distance, points: Points, query: Any, positions: Any, count: int, distances: Any) -> None:
    size = metric.dimensions * metric.itemsize
    for place in range(count):
        row = offset(points.cells, positions[place] * size, np.uint8)
        if place + 1 < count:
            for line in range(FIRST_BYTES, min(size, 4 * FIRST_BYTES), 64):
                prefetch(points.cells, positions[place + 1] * size + line)
        if metric.kind == SQUARES:
            distances[place] = minkowski(metric, int64(SQUARES), row, metric.itemsize, query)
        elif metric.kind == COSINE:
            distances[place] = _cosine(metric, row, points.norms[positions[place]], query)
        else:
            distances[place] = minkowski(metric, metric.kind, row, metric.itemsize, query)
