"""Which equal rows are copies of one observation, and which are equal by chance.

A copy must not vote for its original: a new row will have none. But in a table of a few categories a new row does find
its equals, so there they should vote. The two differ in how full the grid of possible rows is around them. Where most
nearby cells are empty, a second row in the very same cell is a copy.
"""

import numpy as np

from knn_service import work
from knn_service.matrices import row_slices
from knn_service.model import Model
from knn_service.search import Index

NEARBY = 4  # distinct rows, whose bounding box is the neighborhood
FULL_ENOUGH = 0.25  # four rows that each differ in another feature fill 4 of 15 other cells
FEW_VALUES = 20
FEW_COPIES = 10  # more equal rows, with differing labels, are a case that new rows will meet too, such as all zeros
SATURATED = 0.5
MOST_CELLS = 1 << 22  # of the distinct rows that are compared
MOST_JUDGED = 20_000  # sets of equal rows; any others go by the majority


def find_copies(model: Model, hashes: np.ndarray) -> np.ndarray | None:
    """For each row a number that only its copies share, or None if there are no copies. `hashes` are the rows'."""
    work.reserve(64 * len(hashes))
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, firsts, sets, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    if len(firsts) <= NEARBY:
        return None
    labels = np.unique(model.rows.targets(model.rows.all()), return_inverse=True)[1]
    _, pairs, pair_sizes = np.unique(sets * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    grid = _Grid(model, firsts)
    was_repeated = np.gcd.reduce(pair_sizes) > 1 and not grid.is_saturated  # the whole table
    is_common_case = (sizes > FEW_COPIES) & (pair_sizes[pairs[firsts]] < sizes)
    repeated = np.flatnonzero((sizes > 1) & ~is_common_case)
    judged = grid.fullness(firsts[repeated[:MOST_JUDGED]]) < FULL_ENOUGH
    are_copies = np.zeros(len(firsts), bool)
    are_copies[repeated] = 2 * judged.sum() > len(judged)
    are_copies[repeated[:MOST_JUDGED]] = judged
    if not (was_repeated or are_copies.any()):
        return None
    others = np.unique(pairs, return_index=True)[1][pairs] if was_repeated else np.arange(len(hashes))
    return np.where(are_copies[sets], firsts[sets], others)


class _Grid:
    """The distinct rows, in coordinates in which two neighboring values of a number are 1 apart."""

    def __init__(self, model: Model, firsts: np.ndarray) -> None:
        self._rows = model.rows
        self._n_numeric = len(model.schema.numeric)
        self._share = min(1, MOST_CELLS / len(model.schema.features) / len(firsts))
        work.reserve(40 * int(self._share * len(firsts)) * len(model.schema.features))
        values = self._values(firsts[: max(NEARBY + 1, int(self._share * len(firsts)))])  # in the order of their hashes
        self._levels = [np.unique(column) for column in values.T]
        self._steps = np.array([_step(levels, len(values)) for levels in self._levels[: self._n_numeric]])
        self._cells = self._coordinates(values)
        spreads = self._cells[:, : self._n_numeric].std(axis=0)
        factors = np.append(1 / np.where(spreads > 0, spreads, 1), np.ones(values.shape[1] - self._n_numeric))
        self._index = Index(self._cells, factors=factors, categorical=values.shape[1] - self._n_numeric)
        counts = np.append(
            np.ptp(self._cells[:, : self._n_numeric], axis=0) + 1, list(map(len, self._levels[self._n_numeric :]))
        )
        self._is_endless = bool(model.schema.prose)  # since any text is possible
        self.is_saturated = not self._is_endless and np.log(len(firsts) / SATURATED) >= np.log(counts).sum()

    def _values(self, places: np.ndarray) -> np.ndarray:
        return self._rows.values(self._rows.at(places)).astype(np.float64)

    def _coordinates(self, values: np.ndarray) -> np.ndarray:
        cells = values.copy()
        for place, step in enumerate(self._steps):
            levels = self._levels[place]
            cells[:, place] = (values[:, place] - levels[0]) / step if step else levels.searchsorted(values[:, place])
        return cells

    def fullness(self, places: np.ndarray) -> np.ndarray:
        """For each of these rows, the share of the cells around it that other rows fill."""
        if self._is_endless:
            return np.zeros(len(places))
        found = [np.zeros(0)]
        for piece in row_slices((len(places), NEARBY * len(self._levels))):
            own = self._coordinates(self._values(places[piece]))
            box = np.concatenate([own[:, None], self._cells[self._index.query(own, NEARBY + 1)[1]]], axis=1)
            numbers = np.ptp(box[..., : self._n_numeric], axis=1) + 1
            categories = 1 + np.count_nonzero(np.diff(np.sort(box[..., self._n_numeric :], axis=1), axis=1), axis=1)
            log_cells = np.log(numbers).sum(axis=1) + np.log(categories).sum(axis=1)
            found.append(NEARBY / self._share / np.maximum(np.expm1(np.minimum(log_cells, 100)), 1))
        return np.concatenate(found)


def _step(levels: np.ndarray, n_rows: int) -> float:
    """The resolution of a measurement. It is 0 for a number that takes a few values, which then count by their rank."""
    if len(levels) == 1 or len(levels) <= min(FEW_VALUES, n_rows / 2):
        return 0
    return max(float(np.diff(levels).min()), float(np.ptp(levels)) * 1e-12)
