"""What every encoder makes of texts: weighted terms for learning, and a vector of bytes for measuring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_CHARACTERS = 10_000  # of a text; any more are stored and shown, and not measured
ZERO = 128  # the byte of a coordinate that is 0
STEPS = 254  # bytes to a coordinate of 1, so that those past a half are clipped


class Terms(NamedTuple):
    """A sparse vector of length 1 for each text: those of text i are from `starts[i]` up to `starts[i + 1]`."""

    starts: np.ndarray  # int64
    hashes: np.ndarray  # uint32
    weights: np.ndarray  # float32

    @classmethod
    def joined(cls, pieces: Sequence["Terms"]) -> "Terms":
        counts = np.concatenate([[0], *(np.diff(each.starts) for each in pieces)])
        hashes = np.concatenate([each.hashes for each in pieces])
        return cls(counts.cumsum(), hashes, np.concatenate([each.weights for each in pieces]))


def as_bytes(vectors: np.ndarray) -> np.ndarray:
    """Vectors of length 1. One of length 0 stands for no text, which is like no other text."""
    rounded = np.rint(vectors * STEPS).clip(1 - ZERO, ZERO - 1)
    is_empty = ~rounded.any(axis=1)
    if is_empty.any():
        width = vectors.shape[1]
        signs = np.bitwise_count(np.arange(width)) % 2 * 2.0 - 1
        rounded[is_empty] = signs * round(STEPS / width**0.5)
    return (rounded + ZERO).astype(np.uint8)


def dense_terms(vectors: np.ndarray) -> Terms:
    """A term for each of the coordinates that `as_bytes` gave."""
    count, width = vectors.shape
    weights = (vectors.astype(np.float32) - ZERO) / STEPS
    return Terms(np.arange(count + 1) * width, np.tile(np.arange(width, dtype=np.uint32), count), weights.ravel())
