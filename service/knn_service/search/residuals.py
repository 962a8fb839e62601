"""A second bound, for sketches that were turned onto principal components.

Leaves hold only the leading components. The next ones, a row's *residual*, are kept as bytes on one grid for all rows,
and are read only for the rows that pass the scan. That is several times cheaper than measuring them.
"""

from typing import Any

import numpy as np

from knn_service.jit import inlined
from knn_service.search.simd import convert, full, greater, lesser, load, multiply_add, store, total
from knn_service.search.structs import Floats, Struct

LAST_CODE = 255
DEVIATIONS = 4.5  # the grid's half width; clipping to it brings no two points further apart


class ResidualGrid(Struct):
    """The grid on which every row's residual is kept as bytes."""

    width: int  # a multiple of 16
    origins: Floats
    step: float


def residual_grid(sample: np.ndarray) -> ResidualGrid:
    """The grid for residuals like these."""
    step = np.float32(max(2 * DEVIATIONS * sample.std(axis=0).max(initial=0) / LAST_CODE, 1e-18))
    return ResidualGrid(width=sample.shape[1], origins=sample.mean(axis=0) - step * (LAST_CODE // 2), step=step)


def encode_residuals(grid: ResidualGrid, residuals: np.ndarray, codes: np.ndarray) -> float:
    """Fills `codes`, and gives the largest rounding error of a row, in steps."""
    places = np.clip((residuals - grid.origins) / np.float32(grid.step), 0, LAST_CODE)
    codes[:] = np.rint(places)
    places -= codes
    return float(np.sqrt(np.einsum("ij,ij->i", places, places).max())) * 1.001 + 1e-4 * grid.width


@inlined
def place_on_grid(grid: ResidualGrid, residual: Any) -> None:
    for axis in range(0, grid.width, 16):
        places = (load(residual, axis, 16) - load(grid.origins, axis, 16)) / grid.step
        store(residual, axis, lesser(greater(places, 0), LAST_CODE))


@inlined
def residual_steps(grid: ResidualGrid, codes: Any, placed: Any) -> float:
    """The distance on the grid between a row's residual and a query's."""
    even = odd = full(np.float32(0), 16)
    for axis in range(0, grid.width, 16):
        gaps = convert(load(codes, axis, 16), np.float32) - load(placed, axis, 16)
        even, odd = odd, multiply_add(gaps, gaps, even)
    return np.sqrt(total(even + odd))
