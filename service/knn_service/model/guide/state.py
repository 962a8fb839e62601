"""What the learned metric stores: plain arrays, whose shapes are checked because kernels check no bounds."""

from functools import cached_property
from operator import not_
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from knn_service.model.packed import Packed
from knn_service.validation import Frozen

Weight = Annotated[float, Field(ge=0, le=1e12)]
MOST_DEPTH = 8
LARGEST_SCORE = 1e12


class ReaderState(Frozen):
    """A linear model on hashed terms, for each fold."""

    weights: Packed  # (folds, slots, outputs) in steps; the slots are a power of 2
    intercepts: Packed  # (folds, outputs)
    step: Weight

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights.unpacked(), self.intercepts.unpacked()

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        weights, intercepts = self.arrays
        folds, slots, outputs = weights.shape
        fits = (weights.dtype.str, intercepts.dtype.str, intercepts.shape) == ("|i1", "<f4", (folds, outputs))
        if not (fits and slots.bit_count() == 1 and (abs(intercepts) <= LARGEST_SCORE).all()):
            raise ValueError("the reader's arrays do not fit each other")
        return self


class GuideState(Frozen):
    """Each feature has a run of *slots*: first one for a gap or an unseen category, and then one for each knot.

    A number lies between two knots, and takes from both. A category's knot is the hash of its text.
    """

    offsets: Packed  # (features + 1) where each feature's slots start
    knots: Packed  # (slots)
    ranks: Packed  # (slots) from 0 to 1
    bins: Packed  # (folds, slots) what the trees see
    effects: Packed  # (folds, slots, outputs) of the additive model
    intercepts: Packed  # (folds, outputs)
    splits: Packed  # (folds, trees, depth, 2) the feature and the bin that each level of a tree asks about
    leaves: Packed  # (folds, trees, 2 ** depth, outputs)
    fold_weights: list[list[Weight]]  # of each feature in the distance, as each fold's guide would have them
    weights: list[Weight]
    pull: Weight  # the score's own weight
    unit: Annotated[float, Field(ge=0, le=1e101)]  # in regression, the labels that a score of 1 stands for
    reader: ReaderState | None = None  # for a model with text
    repeated: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field([], exclude_if=not_)  # see `Guide.query_points`

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """In the order of the fields."""
        return tuple(packed.unpacked() for packed in self._packed())

    @property
    def n_folds(self) -> int:
        return self.intercepts.shape[0]

    @property
    def n_outputs(self) -> int:
        return self.intercepts.shape[1]

    @property
    def nbytes(self) -> int:
        """As text and as arrays."""
        packed = self._packed() + ([self.reader.weights] if self.reader else [])
        return 2 * sum(len(each.data) for each in packed) + 48 * len(self.repeated)

    def _packed(self) -> list[Packed]:
        values = (getattr(self, name) for name in GuideState.model_fields)
        return [value for value in values if isinstance(value, Packed)]

    def __eq__(self, other: object) -> bool:
        """pydantic would compare the unpacked arrays too."""
        return isinstance(other, GuideState) and self.model_dump() == other.model_dump()

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        offsets, knots, ranks, bins, effects, intercepts, splits, leaves = self.arrays
        types = [array.dtype.str for array in self.arrays]
        if types != ["<i4", "<f8", "<f4", "|u1", "<f4", "<f4", "<i4", "<f4"] or offsets.ndim != 1:
            raise ValueError("the guide's arrays have the wrong types")
        folds, outputs = intercepts.shape
        _, trees, depth, _ = splits.shape
        slots = int(offsets[-1])
        expected = [(slots,), (slots,), (folds, slots), (folds, slots, outputs), (folds, trees, depth, 2)]
        fits = [array.shape for array in (knots, ranks, bins, effects, splits)] == expected
        fits &= depth <= MOST_DEPTH and leaves.shape == (folds, trees, 2**depth, outputs) and folds * outputs > 0
        fits &= offsets[0] == 0 and bool((np.diff(offsets) >= 2).all()) and len(self.fold_weights) == folds
        fits &= all(len(weights) == len(offsets) - 1 for weights in (self.weights, *self.fold_weights))
        fits &= bool(((splits[..., 0] >= 0) & (splits[..., 0] < len(offsets) - 1)).all())
        fits &= bool(((splits[..., 1] >= 0) & (splits[..., 1] <= 255)).all())
        fits &= all((abs(array) <= LARGEST_SCORE).all() for array in (ranks, effects, intercepts, leaves))
        fits &= self.reader is None or self.reader.intercepts.shape == self.intercepts.shape
        if not (fits and np.isfinite(knots).all()):
            raise ValueError("the guide's arrays do not fit each other")
        return self
