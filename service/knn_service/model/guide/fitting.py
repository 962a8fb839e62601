"""Fitting the guide: for each fold, an additive model and boosted trees on the other rows, and then their blend.

With text, both start from the scores of the reader.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.blas import one_blas_thread
from knn_service.model.guide.additive import INTERCEPT, fit_additive, loss_of, start_of
from knn_service.model.guide.reader import fit_reader, only, read
from knn_service.model.guide.scoring import ROWS_ABREAST
from knn_service.model.guide.slots import Slots, between, find_slots
from knn_service.model.guide.state import GuideState
from knn_service.model.guide.trees import boost
from knn_service.model.hashing import row_hashes
from knn_service.model.packed import Packed
from knn_service.text import Terms

FOLDS = 5
DEPTH = 6
RATE = 0.1
MOST_TREES = 600
MOST_LEAF_VALUES = 400_000  # of one fold, which bounds the time and the size for many classes
ROUND = 20  # trees, after which the folds stop together if none of them helped
MOST_ADDITIVE_WORK = 4e9  # rows times columns squared
BLENDS = (0, 0.25, 0.5, 0.75, 1)
MOST_REPEATED = 4096
LEAST_IMPORTANCE = 0.0016


def fold_of(hashes: np.ndarray, n_folds: int) -> np.ndarray:
    """Equal rows are in one fold, so that no row's copy has taught its guide."""
    return (hashes >> np.uint64(40)).astype(np.int64) % n_folds


class _TrainingSet(NamedTuple):
    """The rows that all the folds learn from. `slots` and `shares` are (features, rows)."""

    layout: Slots
    slots: np.ndarray
    shares: np.ndarray
    design: np.ndarray  # of the first rows, if there are many
    targets: np.ndarray
    classify: bool
    used: np.ndarray  # the places of the numbers and categories that may be learned from
    read: np.ndarray  # and of the texts
    head_starts: np.ndarray  # each row's score by the reader that did not see it, or 0


@one_blas_thread
def fit_guide(
    keys: np.ndarray, n_numeric: int, terms: Sequence[Terms], targets: np.ndarray, used: np.ndarray, *, classify: bool
) -> GuideState:
    """From rows in random order. `targets` are one column of 0 and 1, one for each class, or standardized labels.

    The result's `pull` and `unit` are still to be set.
    """
    targets = targets.astype(np.float32)
    hashes = row_hashes(keys)
    own_folds = fold_of(hashes, FOLDS)
    texts = np.arange(n_numeric, n_numeric + len(terms))
    are_read = used[texts]
    reader = None
    head_starts = np.zeros_like(targets)
    if are_read.any():
        reader = fit_reader(only(terms, are_read), targets, own_folds, FOLDS, classify=classify)
        head_starts[:] = read(reader, only(terms, are_read), own_folds)
    used = used & ~np.isin(np.arange(len(used)), texts)
    layout = find_slots(keys, n_numeric, used)
    width = 1 + sum(basis.shape[1] for basis in layout.bases)
    n_design = min(len(keys), int(max(5 * width, MOST_ADDITIVE_WORK / width**2)), 50_000)
    work.reserve(
        12 * keys.size + 28 * n_design * width + 64 * width**2 + 48 * targets.size + 16 * MOST_LEAF_VALUES * FOLDS
    )
    slots, shares = layout.locate(keys)
    design = layout.design(slots[:, :n_design], shares[:, :n_design])
    training = _TrainingSet(
        layout, slots, shares, design, targets, classify, np.flatnonzero(used), texts[are_read], head_starts
    )
    folds = work.in_parallel(lambda fold: _Fold(training, own_folds == fold, seed=fold << 32), range(FOLDS))
    work.report("the additive model", 0.1)
    n_trees = _boost_together(folds) if used.any() else 0
    work.in_parallel(lambda fold: fold.keep_trees(n_trees), folds)
    blend = min(BLENDS, key=lambda share: sum(fold.loss(share) for fold in folds))
    importances = np.array([fold.importances() for fold in folds])
    return GuideState(
        offsets=Packed.of(layout.offsets, "<i4"),
        knots=Packed.of(layout.knots, "<f8"),
        ranks=Packed.of(layout.ranks, "<f4"),
        bins=Packed.of(np.array([fold.slot_bins for fold in folds]), "|u1"),
        effects=Packed.of(blend * np.array([fold.effects for fold in folds]), "<f4"),
        intercepts=Packed.of(np.array([blend * fold.intercept + (1 - blend) * fold.start for fold in folds]), "<f4"),
        splits=Packed.of(np.array([fold.splits[: n_trees * (blend < 1)] for fold in folds]), "<i4"),
        leaves=Packed.of((1 - blend) * np.array([fold.leaves[: n_trees * (blend < 1)] for fold in folds]), "<f4"),
        fold_weights=[_weights(importance, layout) for importance in importances],
        weights=_weights(importances.mean(axis=0), layout),
        pull=1,
        unit=1,
        reader=reader,
        repeated=_repeated(hashes),
    )


def _repeated(hashes: np.ndarray) -> list[int]:
    """The low halves of the hashes that the most rows share, in ascending order."""
    distinct, counts = np.unique(hashes, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_REPEATED]
    return np.unique(distinct[commonest[counts[commonest] > 1]].astype(np.uint32)).tolist()


def _boost_together(folds: Sequence["_Fold"]) -> int:
    """The number of trees at which the held-out rows fare best."""
    most = len(folds[0].losses)
    best = 0
    for grown in range(0, most, ROUND):
        if grown - best > max(ROUND, best // 8):
            break
        work.in_parallel(lambda fold, first=grown: fold.grow(slice(first, first + ROUND)), folds)  # type: ignore[misc]
        best = 1 + int(sum(fold.losses[: grown + ROUND] for fold in folds).argmin())  # type: ignore[union-attr]
        work.report("boosted trees", 0.1 + 0.7 * (grown + ROUND) / most)
    return best


def _weights(importance: np.ndarray, layout: Slots) -> list[float]:
    """Each feature spreads the points as much as it is important."""
    counts = importance > min(LEAST_IMPORTANCE, importance.max() / 10)
    return (np.sqrt(importance / (layout.spreads + 1e-3)) * counts).tolist()


class _Fold:
    """The guide that has not seen one fold's rows. Its arrays have the rows that it learns from first."""

    def __init__(self, training: _TrainingSet, is_held_out: np.ndarray, seed: int) -> None:
        self._training = training
        self._seed = seed
        order = np.argsort(is_held_out, kind="stable")
        self._n_seen = len(order) - int(is_held_out.sum())
        self._held_out = order[self._n_seen :]
        targets = training.targets[order]
        self._targets = np.ascontiguousarray(targets.T)
        self.start = start_of(targets[: self._n_seen], training.classify) * (not len(training.read))
        self._fit_additive(~is_held_out[: len(training.design)])
        features = range(len(training.slots))
        by_feature = [self._bins_of(feature) for feature in features]
        self.slot_bins = np.concatenate(by_feature).astype(np.uint8)
        self._n_bins = np.array([bins.max() + 1 for bins in by_feature], np.int64)
        self._bins = np.ascontiguousarray(np.pad(self.slot_bins[training.slots][:, order], [(0, 0), (0, ROWS_ABREAST)]))
        self._scores = np.ascontiguousarray((self.start + training.head_starts[order]).T)
        n_outputs = len(self.start)
        depth = DEPTH if len(order) > 2000 else DEPTH - 2 + (len(order) > 500)
        n_trees = max(ROUND, min(MOST_TREES, MOST_LEAF_VALUES // (n_outputs << depth)) // ROUND * ROUND)
        self._rate = RATE * (MOST_TREES / n_trees) ** 0.5 * (1 + (len(order) > 50_000))
        self.splits = np.zeros((n_trees, depth, 2), np.int32)
        self.leaves = np.zeros((n_trees, 1 << depth, n_outputs), np.float32)
        self.losses = np.zeros(n_trees)
        self._gains = np.zeros((n_trees, len(features)))

    def _fit_additive(self, is_seen: np.ndarray) -> None:
        training = self._training
        targets = training.targets[: len(is_seen)][is_seen]
        coefficients = np.zeros((training.design.shape[1], training.targets.shape[1]))
        if len(targets):
            head_starts = training.head_starts[: len(is_seen)][is_seen]
            coefficients = fit_additive(training.design[is_seen], targets, head_starts, classify=training.classify)
        bases = training.layout.bases
        blocks = np.split(coefficients, np.cumsum([basis.shape[1] for basis in bases]))
        self.effects = np.vstack([basis @ block for basis, block in zip(bases, blocks, strict=False)]).astype(
            np.float32
        )
        self.intercept = INTERCEPT * coefficients[-1]

    def _bins_of(self, feature: int) -> np.ndarray:
        """A number's slots are in order already. Categories are put in the order of their effects."""
        effects = self.effects[self._training.layout.of(feature)]
        if feature < self._training.layout.n_numeric:
            return np.arange(len(effects))
        main_effects = effects @ np.linalg.eigh(effects.T @ effects)[1][:, -1]
        return main_effects.argsort(kind="stable").argsort()

    def grow(self, trees: slice) -> None:
        training = self._training
        data = (self._bins, self._n_bins, training.used, self._targets, self._n_seen, training.classify)
        results = (self.splits[trees], self.leaves[trees], self._gains[trees], self.losses[trees])
        if self._n_seen:
            boost(*data, self._rate, self._seed + trees.start, self._scores, *results)

    def keep_trees(self, count: int) -> None:
        """Scores the held-out rows by each half of the guide, without the trees after the first `count`."""
        training = self._training
        self._boosted = self._scores.T[self._n_seen :]
        bins = self._bins[:, self._n_seen : -ROWS_ABREAST]
        for tree in np.flatnonzero(self._gains.any(axis=1) | self.leaves.any(axis=(1, 2))):
            if tree >= count:
                sides = bins[self.splits[tree, :, 0]] > self.splits[tree, :, 1:]
                self._boosted -= self.leaves[tree, (1 << np.arange(len(sides)))[::-1] @ sides]
        self._gains = self._gains[:count].clip(0).sum(axis=0)
        self._additive = self.intercept + training.head_starts[self._held_out]
        self._spreads = np.zeros(len(training.slots))
        rows = self._held_out
        for feature in training.used if len(rows) else ():
            effects = between(self.effects, training.slots[feature, rows], training.shares[feature, rows])
            self._additive += effects
            self._spreads[feature] = effects.var(axis=0).sum()

    def loss(self, blend: float) -> float:
        scores = blend * self._additive + (1 - blend) * self._boosted
        return loss_of(scores, self._targets.T[self._n_seen :], self._training.classify)

    def importances(self) -> np.ndarray:
        """Shares that add up to 1, half by the trees' gains and half by the spread of the additive effects."""
        importance = self._gains / (self._gains.sum() or 1) + self._spreads / (self._spreads.sum() or 1)
        importance[self._training.used] += 1e-9
        importance /= importance.sum() or 1
        texts = self._training.read
        if len(texts):
            share = self._share_of_texts() if len(self._training.used) else 1
            importance *= 1 - share
            importance[texts] = (share + 1e-9) / len(texts)
        return importance

    def _share_of_texts(self) -> float:
        """Of the spread of the held-out rows' scores."""
        if not len(self._held_out):
            return 0.5
        by_texts = self._training.head_starts[self._held_out]
        by_others = (self._additive + self._boosted) / 2 - by_texts
        spreads = [float(each.var(axis=0).sum()) for each in (by_texts, by_others)]
        return spreads[0] / (sum(spreads) or 1)
