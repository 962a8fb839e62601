"""Hashes of ids, texts and rows that are the same on every machine and in every release, unlike polars' own."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numba import float64, uint64

from knn_service.jit import given, inlined, kernel
from knn_service.text.words import words_of

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)


def scrambled(numbers: Any) -> Any:
    """SplitMix64's mixing of each uint64."""
    numbers = numbers + _GOLDEN
    numbers = (numbers ^ (numbers >> np.uint64(30))) * _FIRST_FACTOR
    numbers = (numbers ^ (numbers >> np.uint64(27))) * _SECOND_FACTOR
    return numbers ^ (numbers >> np.uint64(31))


scrambled_in_kernel = inlined(scrambled)


def id_hashes(ids: pl.Series) -> np.ndarray:
    """A number from 0 to 1 for each id."""
    if ids.dtype == pl.String:
        numbers = np.fromiter((zlib.crc32(text.encode()) for text in ids), np.uint64, len(ids))
    else:
        numbers = ids.to_numpy().astype(np.uint64)
    return scrambled(numbers) / 2.0**64


def text_hashes(texts: Iterable[str | None], *, by_words: bool = False) -> np.ndarray:
    """A whole number of 48 bits, as a float64, for each text. A missing one has 0.

    `by_words`, texts that differ only in case and punctuation are the same.
    """
    if by_words:
        texts = (" ".join(words_of(text)) or None for text in texts)
    digests = (b"" if text is None else hashlib.blake2s(text.encode(), digest_size=6).digest() for text in texts)
    return np.array([int.from_bytes(digest) for digest in digests], np.float64)


def row_hashes(keys: np.ndarray) -> np.ndarray:
    """64 bits for each row of `keys`: its numbers with NaN for a gap, and then the `text_hashes` of its categories."""
    hashes = np.empty(len(keys), np.uint64)
    _hash_rows(np.ascontiguousarray(keys, np.float64), hashes)
    return hashes


@kernel(given(float64, 2), uint64[::1])
def _hash_rows(keys: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(keys)):
        state = np.uint64(0)
        for value in keys[row]:
            bits = np.float64(value + 0.0).view(np.uint64) if value == value else _GOLDEN  # -0.0 is 0.0
            state = scrambled_in_kernel(state ^ bits)
        hashes[row] = state
