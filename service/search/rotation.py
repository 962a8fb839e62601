"""Whether to turn sketches onto principal components, and how many to keep. This affects speed only."""

import numpy as np

from service.search.sketch import SAMPLE, Sketcher, Source, rotated_sketcher

PROBES = 48
NEIGHBORS = 16
LEADING = 6  # about as many axes as a tree can split on
SCAN_NS = 0.004  # per code byte
MEASURE_NS, MEASURE_BYTE_NS = 40, 0.1


def best_sketcher(source: Source, plain: Sketcher) -> Sketcher:
    count, width = len(source.rows), plain.plain_width
    if source.metric.p != 2 or not 8 < width <= 2048 or count < max(SAMPLE, 4 * width):
        return plain
    sample = source.plain(plain, source.sample(SAMPLE))[0]
    sample -= sample.mean(axis=0)
    scatter = (sample.T @ sample).astype(np.float64)
    variances, directions = np.linalg.eigh(scatter)
    directions = directions[:, ::-1].astype(np.float32)
    kept = _cheapest_width(sample @ directions, count, source.points.shape[1] * source.points.itemsize)
    rest_as_is, rest_rotated = np.sort(np.diag(scatter))[:-LEADING].sum(), variances[:-LEADING].sum()
    if kept > 0.75 * width and rest_rotated > 0.5 * rest_as_is:
        return plain
    return rotated_sketcher(plain, directions[:, :kept])


def _cheapest_width(components: np.ndarray, count: int, row_bytes: int) -> int:
    """Each further component costs a byte of scanning per row, and spares the measuring of some rows."""
    probes, others = components[:PROBES], components[PROBES:]
    rank = max(1, round(NEIGHBORS * len(others) / count))
    radii = np.partition(_squares(probes, others), rank - 1, axis=1)[:, rank - 1 : rank]
    step = 4 if components.shape[1] <= 64 else 16
    partial, costs = np.zeros((len(probes), len(others)), np.float32), {}
    for start in range(0, components.shape[1], step):
        partial += _squares(probes[:, start : start + step], others[:, start : start + step])
        survivors = NEIGHBORS * np.count_nonzero(partial <= radii) / (rank * len(probes))
        width = min(start + step, components.shape[1])
        costs[width] = count * width * SCAN_NS + survivors * (MEASURE_NS + row_bytes * MEASURE_BYTE_NS)
    return min(costs, key=costs.__getitem__)


def _squares(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, left)[:, None] - 2 * left @ right.T + np.einsum("ij,ij->i", right, right)
