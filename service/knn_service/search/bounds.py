"""How each p is bounded from below with byte arithmetic.

p = 1, 2 and infinity have instructions of their own, and a large p is bounded as infinity is. For any other,
`gap ** p` is convex, so it lies above its tangents, and their maximum is a sum of hinges `slope * max(gap - knot, 0)`.
"""

from functools import lru_cache

import numpy as np

from knn_service.search.bytewise import SIGNED_STEP
from knn_service.search.exact import COSINE, LARGEST, POWERS, SQUARES, Distance
from knn_service.search.sketch import ROUNDING, Sketcher
from knn_service.search.structs import Doubles, Int32s, Struct

HINGES = 6
LEVELS = 18  # level l has hinges for a typical gap of 2 ** (l / 2) grid steps
LARGEST_HINGED_P = 16
_BYTES = 0x01010101


class Bound(Struct):
    """How a leaf's scan scores a sketch, such that no score overstates the distance."""

    kind: int
    p: float
    margin: float  # covers the float32 rounding of a sum over the sketch
    stretch: float  # boxes are measured at p=2 for hinged p, which is at most this many times the distance
    diagonal: float  # the length of a gap of 1 on every axis
    knots: Int32s  # (LEVELS, HINGES), in each of a word's four bytes
    slopes: Int32s
    units: Doubles  # what 1 in a level's score stands for


def bound_of(metric: Distance, sketcher: Sketcher) -> Bound:
    width = sketcher.width
    kind = SQUARES if metric.kind == COSINE else LARGEST if metric.p > LARGEST_HINGED_P else metric.kind
    p = metric.p if kind == POWERS else 2.0
    knots, slopes, units = _hinges(p, width)
    return Bound(
        kind=kind,
        p=p,
        margin=1 + ROUNDING * (sketcher.length + 32),
        stretch=width ** max(0.0, 0.5 - 1 / p),
        diagonal=width ** (1 / p),
        knots=knots,
        slopes=slopes,
        units=units,
    )


@lru_cache(64)
def _hinges(p: float, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    typical = 2 ** (np.arange(LEVELS)[:, None] / 2)
    top = np.minimum(typical * min(1.2 * width ** (1 / p), 1 + 8 / p), 230)
    touching = top * np.linspace(0, 1, HINGES + 1) ** (3 / (1 + p))
    rises = np.diff(p * touching ** (p - 1))
    rises = np.maximum(rises, 1e-300)
    knots = np.clip(np.ceil((p - 1) * np.diff(touching**p) / rises), 0, 255).astype(np.int64)
    slopes = np.rint(rises / rises.max(axis=1, keepdims=True) * (127 // SIGNED_STEP)).astype(np.int64)
    # Rounding may lift a hinge above the curve, so the unit is the worst ratio over every gap that can occur.
    gaps = np.arange(256.0)
    scores = (slopes[..., None] * np.maximum(gaps - knots[..., None], 0)).sum(axis=1)
    units = np.where(scores > 0, gaps**p / np.maximum(scores, 1), 1e100).min(axis=1)
    return (knots * _BYTES).astype(np.uint32).view(np.int32), (slopes * _BYTES).astype(np.int32), units
