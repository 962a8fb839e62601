"""The space that a guide spans: from a row's keys to its point."""

import numpy as np

from knn_service import work
from knn_service.matrices import row_pieces
from knn_service.model.guide.fitting import fold_of
from knn_service.model.guide.scoring import ALL_FOLDS, locate, place
from knn_service.model.guide.slots import between
from knn_service.model.guide.state import GuideState
from knn_service.model.hashing import row_hashes

ROWS_AT_ONCE = 2048
MARK_WEIGHT = 1e-9


class Guide:
    """A point has the ranks of the numbers that count, the score, a mark, and the codes of the categories that count.

    The *mark* is 0, except for a correction and the queries that equal it. It puts the correction ahead of rows that
    the guide cannot tell from it.

    `Space` places rows through it. `weights` are the caller's own, on top of the guide's.
    """

    def __init__(self, state: GuideState, n_numeric: int, weights: np.ndarray) -> None:
        self.state = state
        self._n_numeric = n_numeric
        weights = weights * state.weights
        self.ranked = np.flatnonzero(weights[:n_numeric])
        self.coded = n_numeric + np.flatnonzero(weights[n_numeric:])
        self.scores = slice(len(self.ranked), len(self.ranked) + state.n_outputs)
        self.mark = self.scores.stop
        own = [*[state.pull] * state.n_outputs, MARK_WEIGHT]
        self.factors = np.concatenate([weights[self.ranked], own, weights[self.coded]])

    def training_points(
        self, keys: np.ndarray, values: np.ndarray, hashes: np.ndarray | None, are_corrections: np.ndarray
    ) -> np.ndarray:
        """Each row is scored by the guide that did not see it."""
        hashes = row_hashes(keys) if hashes is None else hashes
        points = self._points(keys, values, fold_of(hashes, self.state.n_folds))
        points[are_corrections, self.mark] = _marks(hashes[are_corrections])
        return points

    def query_points(self, keys: np.ndarray, values: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        """A query that equals one of the `corrections`, which are sorted row hashes, gets that row's very point."""
        folds = np.full(len(keys), ALL_FOLDS)
        if not len(corrections):
            return self._points(keys, values, folds)
        hashes = row_hashes(keys)
        is_corrected = corrections.take(corrections.searchsorted(hashes), mode="clip") == hashes
        folds[is_corrected] = fold_of(hashes[is_corrected], self.state.n_folds)
        points = self._points(keys, values, folds)
        points[is_corrected, self.mark] = _marks(hashes[is_corrected])
        return points

    def _points(self, keys: np.ndarray, values: np.ndarray, folds: np.ndarray) -> np.ndarray:
        points = np.zeros((len(keys), len(self.factors)))
        points[:, self.mark + 1 :] = values[:, self.coded]

        def fill(rows: slice) -> None:
            place.unchecked(keys[rows], self._n_numeric, folds[rows], self.ranked, *self.state.arrays, points[rows])

        if len(keys) <= ROWS_AT_ONCE // 16:
            fill(slice(None))
        else:
            work.in_parallel(fill, row_pieces((len(keys), 1), min(ROWS_AT_ONCE, -(-len(keys) // work.THREADS))))
        return points

    def are_knots(self, keys: np.ndarray) -> np.ndarray:
        """Whether the guide stores each of these very values."""
        offsets, knots, *_ = self.state.arrays
        slots = locate(np.ascontiguousarray(keys), self._n_numeric, offsets, knots)[0].T
        return (knots[slots] == keys) & (slots > offsets[:-1])

    def effects(self, keys: np.ndarray) -> np.ndarray:
        """In regression, (rows, features): what the additive half of the guide owes to each feature, in labels."""
        offsets, knots, _, _, effects, *_ = self.state.arrays
        slots, shares = locate(np.ascontiguousarray(keys), self._n_numeric, offsets, knots)
        found = between(effects.mean(axis=0, dtype=np.float64), slots.T.ravel(), shares.T.ravel())
        return self.state.unit * found.reshape(keys.shape)


def _marks(hashes: np.ndarray) -> np.ndarray:
    """Above 0 and at most 1, with no more bits than float32 holds."""
    return (1 + hashes % 2**23) / 2**23
