"""The guide's *reader*: a linear model on the terms of a row's texts, whose score the rest of the guide starts from.

Like the rest, it is fitted once for each fold, without that fold's rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import boolean, float32, float64, int8, int64, uint32

from knn_service import work
from knn_service.jit import given, inlined, kernel
from knn_service.model.guide.additive import loss_of, start_of
from knn_service.model.guide.scoring import ALL_FOLDS
from knn_service.model.guide.state import ReaderState
from knn_service.model.packed import Packed
from knn_service.text import Terms

MOST_WEIGHTS = 1_300_000  # of one fold
MOST_SLOTS = 1 << 18
MOST_PASSES = 12
RATE = 0.5
DAMPING = 0.01
GAIN = 0.002  # of the held-out loss, for which another pass is worth it
TRUSTS = (0, 0.25, 0.5, 0.7, 0.85, 1, 1.2, 1.5)
_COLUMN_STEP = 1543  # between the slots of one term in two columns


def fit_reader(
    columns: Sequence[Terms], targets: np.ndarray, folds: np.ndarray, n_folds: int, *, classify: bool
) -> ReaderState:
    """From rows in random order, by passes of AdaGrad until the held-out rows gain no more."""
    n_outputs = targets.shape[1]
    n_terms = sum(_COLUMN_STEP + len(np.unique(each.hashes[: 1 << 20])) for each in columns)
    most = min(MOST_SLOTS, MOST_WEIGHTS // n_outputs, 2 * n_terms)
    n_slots = 2 ** (most.bit_length() - 1)
    work.reserve(20 * n_folds * n_slots * n_outputs + 32 * sum(len(each.hashes) for each in columns))
    terms = _joined(columns, n_slots)
    intercepts = np.array([start_of(targets[folds != fold], classify) for fold in range(n_folds)])
    weights = np.zeros((n_folds, n_slots, n_outputs), np.float32)
    energies = np.zeros((n_folds, n_slots), np.float32)
    held_out = np.zeros_like(targets)

    def learn(fold: int) -> None:
        _pass(*terms, targets, folds == fold, classify, RATE, intercepts[fold], weights[fold], energies[fold], held_out)

    best = np.inf
    kept = weights
    for done in range(1, MOST_PASSES + 1):
        work.in_parallel(learn, range(n_folds))
        loss, trust = min((loss_of(intercepts[folds] + each * held_out, targets, classify), each) for each in TRUSTS)
        work.report("the texts' terms", 0.05 + 0.3 * done / MOST_PASSES)
        if loss < best:
            kept = trust * weights
        if loss > (1 - GAIN) * best:
            break
        best = loss
    step = float(abs(kept).max()) / 127 or 1
    return ReaderState(
        weights=Packed.of(np.rint(kept / step), "|i1"), intercepts=Packed.of(intercepts, "<f4"), step=step
    )


def read(state: ReaderState, columns: Sequence[Terms], folds: np.ndarray) -> np.ndarray:
    """(rows, outputs): each row's score by the reader of its entry in `folds`, or by the mean of ALL_FOLDS."""
    weights, intercepts = state.arrays
    return _read.unchecked(*_joined(columns, weights.shape[1]), folds, weights, intercepts, state.step)


def only(columns: Sequence[Terms], are_read: np.ndarray) -> list[Terms]:
    """With no terms for the other columns."""
    return [
        each if is_read else Terms(np.zeros_like(each.starts), each.hashes[:0], each.weights[:0])
        for each, is_read in zip(columns, are_read, strict=True)
    ]


def _joined(columns: Sequence[Terms], n_slots: int) -> Terms:
    """The terms of all of each row's texts, with slots for hashes."""
    mask = np.uint32(n_slots - 1)
    if len(columns) == 1:
        return columns[0]._replace(hashes=columns[0].hashes & mask)
    slots = np.concatenate(
        [(each.hashes + np.uint32(_COLUMN_STEP * place)) & mask for place, each in enumerate(columns)]
    )
    rows = np.concatenate([np.repeat(np.arange(len(each.starts) - 1), np.diff(each.starts)) for each in columns])
    order = rows.argsort(kind="stable")
    starts = np.sum([each.starts for each in columns], axis=0)
    return Terms(starts, slots[order], np.concatenate([each.weights for each in columns])[order])


@inlined
def _add_terms(scores: Any, weights: Any, slots: Any, values: Any, first: int, end: int) -> None:
    for place in range(first, end):
        slot = slots[place]
        value = values[place]
        for output in range(len(scores)):
            scores[output] += value * np.float32(weights[slot, output])


@inlined
def _to_chances(scores: Any) -> None:
    if len(scores) == 1:
        scores[0] = 1 / (1 + np.exp(-scores[0]))
        return
    most = scores[0]
    for score in scores:
        most = max(most, score)
    total = np.float32(0)
    for output in range(len(scores)):
        scores[output] = np.exp(max(scores[output] - most, np.float32(-20)))
        total += scores[output]
    for output in range(len(scores)):
        scores[output] /= total


@kernel(
    given(int64),
    given(uint32),
    given(float32),
    given(float32, 2),
    given(boolean),
    boolean,
    float64,
    given(float32),
    float32[:, ::1],
    float32[::1],
    float32[:, ::1],
)
def _pass(
    starts: Any,
    slots: Any,
    values: Any,
    targets: Any,
    is_held_out: Any,
    classify: bool,
    rate: float,
    intercepts: Any,
    weights: Any,
    energies: Any,
    held_out: Any,
) -> None:
    """Learns from each of the other rows in turn, and then writes the held-out rows' scores, less the intercepts."""
    errors = np.empty(targets.shape[1], np.float32)
    for row in np.flatnonzero(~is_held_out):
        errors[:] = intercepts
        _add_terms(errors, weights, slots, values, starts[row], starts[row + 1])
        if classify:
            _to_chances(errors)
        size = np.float32(0)
        for output in range(len(errors)):
            errors[output] = targets[row, output] - errors[output]
            size += errors[output] ** 2
        for place in range(starts[row], starts[row + 1]):
            slot = slots[place]
            energies[slot] += values[place] ** 2 * size
            step = np.float32(rate * values[place] / np.sqrt(energies[slot] + DAMPING))
            for output in range(len(errors)):
                weights[slot, output] += step * errors[output]
    for row in np.flatnonzero(is_held_out):
        held_out[row] = 0
        _add_terms(held_out[row], weights, slots, values, starts[row], starts[row + 1])


@kernel(given(int64), given(uint32), given(float32), given(int64), given(int8, 3), given(float32, 2), float64)
def _read(starts: Any, slots: Any, values: Any, folds: Any, weights: Any, intercepts: Any, step: float) -> np.ndarray:
    scores = np.zeros((len(folds), intercepts.shape[1]))
    sums = np.empty(intercepts.shape[1], np.float32)
    for row in range(len(folds)):
        first = max(folds[row], 0)
        count = len(intercepts) if folds[row] == ALL_FOLDS else 1
        for fold in range(first, first + count):
            sums[:] = 0
            _add_terms(sums, weights[fold], slots, values, starts[row], starts[row + 1])
            for output in range(len(sums)):
                scores[row, output] += (intercepts[fold, output] + step * sums[output]) / count
    return scores
