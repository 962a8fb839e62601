"""Whether to turn sketches onto principal components, and how many to keep. This affects speed only."""

import numpy as np

from knn_service.search.sketch import LONGEST_STAGE, SAMPLE, DistinctRows, Sketcher, rotated_sketcher

PROBES = 48
NEIGHBORS = 16
REVISITS = 6  # a search starts with a loose bound, so more rows pass than would at the end
LEADING = 6  # about as many axes as a tree can split on
NARROW = 8  # axes, which are all kept
LEAST_CORRELATION = 0.1
SHORT_STAGE = 32  # axes, if so few rule out most rows
# Nanoseconds, measured on Zen 5 and weighing batches above single queries.
SCAN_BYTE = 0.005
ROTATE_CELL = 0.02
RESIDUAL = 35
RESIDUAL_BYTE = 0.08
MEASURE = 35
MEASURE_BYTE = 0.15


def best_sketcher(source: DistinctRows, plain: Sketcher) -> Sketcher:
    count = len(source.rows)
    width = plain.plain_width
    if source.metric.p != 2 or width > 2048 or count < max(SAMPLE // 4, 8 * width):
        return plain
    sample = source.plain(plain, source.sample(SAMPLE))[0]
    centered = sample - sample.mean(axis=0)
    scatter = (centered.T @ centered).astype(np.float64)
    variances, directions = np.linalg.eigh(scatter)
    directions = directions[:, ::-1].astype(np.float32)
    if width <= NARROW:
        is_worth_it = not len(plain.indicators) and _are_correlated(scatter)
        return rotated_sketcher(plain, directions, directions[:, :0], width, sample) if is_worth_it else plain
    survivors = _survivors(centered @ directions, count)
    head, whole = _cheapest_widths(survivors, count, source.points.shape[1] * source.points.itemsize)
    rest_as_is = np.sort(np.diag(scatter))[:-LEADING].sum()
    rest_rotated = variances[:-LEADING].sum()
    if head > 0.75 * width and rest_rotated > 0.93 * rest_as_is:
        return plain
    stage = SHORT_STAGE if survivors.get(SHORT_STAGE, count) < count else LONGEST_STAGE
    return rotated_sketcher(plain, directions[:, :head], directions[:, head:whole], stage, sample)


def _are_correlated(scatter: np.ndarray) -> bool:
    """Then boxes fit the rows better once they are turned. Around independent features they fit worse."""
    variances = np.diag(scatter)
    return bool((np.triu(scatter, 1) ** 2 > LEAST_CORRELATION**2 * np.outer(variances, variances)).any())


def _survivors(components: np.ndarray, count: int) -> dict[int, float]:
    """For a number of leading components, about how many rows a query cannot rule out by them."""
    probes = components[:PROBES]
    others = components[PROBES:]
    rank = max(1, round(NEIGHBORS * len(others) / count))
    radii = np.partition(_squares(probes, others), rank - 1, axis=1)[:, rank - 1 : rank]
    step = 4 if components.shape[1] <= 64 else 16
    partial = np.zeros((len(probes), len(others)), np.float32)
    survivors = {}
    for start in range(0, components.shape[1], step):
        partial += _squares(probes[:, start : start + step], others[:, start : start + step])
        per_neighbor = max(1, np.count_nonzero(partial <= radii) / (rank * len(probes)))
        survivors[min(start + step, components.shape[1])] = REVISITS * NEIGHBORS * per_neighbor
    return survivors


def _cheapest_widths(survivors: dict[int, float], count: int, row_bytes: int) -> tuple[int, int]:
    """How many components to scan, and how many to keep in all."""
    features = max(survivors)
    scanned = min(count, 4096 + 8 * survivors[min(width for width in survivors if width >= LEADING)])

    def cost(widths: tuple[int, int]) -> float:
        head, whole = widths
        residuals = survivors[head] * (RESIDUAL + RESIDUAL_BYTE * (whole - head)) if whole > head else 0
        measuring = survivors[whole] * (MEASURE + MEASURE_BYTE * row_bytes)
        return scanned * head * SCAN_BYTE + features * whole * ROTATE_CELL + residuals + measuring

    return min(((head, whole) for head in survivors for whole in survivors if head <= whole), key=cost)


def _squares(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, left)[:, None] - 2 * left @ right.T + np.einsum("ij,ij->i", right, right)
