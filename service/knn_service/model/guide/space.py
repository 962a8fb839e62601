"""The space that a guide spans: from a row's keys to its point."""

from collections.abc import Callable, Sequence

import numpy as np

from knn_service.matrices import are_among
from knn_service.model.guide.fitting import fold_of
from knn_service.model.guide.reader import only, read
from knn_service.model.guide.scoring import ALL_FOLDS, locate, place
from knn_service.model.guide.slots import between
from knn_service.model.guide.state import GuideState
from knn_service.model.hashing import row_hashes
from knn_service.text import Terms

MARK_WEIGHT = 1e-9

Placing = Callable[[slice, Sequence[Terms]], np.ndarray]
"""Gives the guide's points for a run of some rows, from the terms of that run's texts."""


class Guide:
    """A point has the ranks of the numbers that count, the score, a mark, and the codes of the categories that count.

    The *mark* is 0, except for a correction and the queries that equal it. It puts the correction ahead of rows that
    the guide cannot tell from it.

    `Space` places rows through it, and puts any texts' vectors after the mark.
    `weights` are the caller's own, on top of the guide's.
    """

    def __init__(self, state: GuideState, n_numeric: int, first_category: int, weights: np.ndarray) -> None:
        self.state = state
        self._n_numeric = n_numeric
        self._repeated = np.array(state.repeated, np.uint32)
        self.weights = weights * state.weights
        self.ranked = np.flatnonzero(self.weights[:n_numeric])
        self.coded = first_category + np.flatnonzero(self.weights[first_category:])
        self._are_read = weights[n_numeric:first_category] > 0
        self.scores = slice(len(self.ranked), len(self.ranked) + state.n_outputs)
        self.mark = self.scores.stop
        own = [*[state.pull] * state.n_outputs, MARK_WEIGHT]
        self.factors = np.concatenate([self.weights[self.ranked], own, self.weights[self.coded]])

    def training_points(
        self,
        keys: np.ndarray,
        values: np.ndarray,
        terms: Sequence[Terms],
        hashes: np.ndarray | None,
        are_corrections: np.ndarray,
    ) -> np.ndarray:
        """Each row is scored by the guide that did not see it."""
        hashes = row_hashes(keys) if hashes is None else hashes
        points = self._points(keys, values, terms, fold_of(hashes, self.state.n_folds))
        points[are_corrections, self.mark] = _marks(hashes[are_corrections])
        return points

    def query_points(
        self, keys: np.ndarray, values: np.ndarray, terms: Sequence[Terms], corrections: np.ndarray
    ) -> np.ndarray:
        """A query that equals one of the `corrections`, which are sorted row hashes, gets that row's very point.

        So does one that equals many rows. They are all in one fold, so the other guides score them quite differently.
        """
        folds = np.full(len(keys), ALL_FOLDS)
        if not (len(corrections) or len(self._repeated)):
            return self._points(keys, values, terms, folds)
        hashes = row_hashes(keys)
        is_corrected = are_among(hashes, corrections)
        is_known = is_corrected | self.are_repeated(hashes)
        folds[is_known] = fold_of(hashes[is_known], self.state.n_folds)
        points = self._points(keys, values, terms, folds)
        points[is_corrected, self.mark] = _marks(hashes[is_corrected])
        return points

    def _points(self, keys: np.ndarray, values: np.ndarray, terms: Sequence[Terms], folds: np.ndarray) -> np.ndarray:
        points = np.zeros((len(keys), len(self.factors)))
        points[:, self.mark + 1 :] = values[:, self.coded]
        if self.state.reader:
            points[:, self.scores] = read(self.state.reader, only(terms, self._are_read), folds)
        place.unchecked(keys, self._n_numeric, folds, self.ranked, *self.state.arrays, points)
        return points

    def text_effects(self, terms: Sequence[Terms]) -> np.ndarray:
        """In regression, (rows, text features): the reader's score for each text alone, in labels."""
        folds = np.full(len(terms[0].starts) - 1, ALL_FOLDS)
        reader = self.state.reader
        if reader is None:
            return np.zeros((len(folds), len(terms)))
        each_alone = np.diag(self._are_read)
        return self.state.unit * np.hstack([read(reader, only(terms, alone), folds) for alone in each_alone])

    def are_repeated(self, hashes: np.ndarray) -> np.ndarray:
        """Whether the guide stores each of these row hashes."""
        return are_among(hashes.astype(np.uint32), self._repeated)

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
