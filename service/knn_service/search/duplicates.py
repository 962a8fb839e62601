"""Identical rows, which are stored and measured once."""

import secrets
from typing import Any

import numpy as np
from numba import int32, uint8, uint64

from knn_service.jit import given, inlined, kernel
from knn_service.search.simd import offset, prefetch

NO_ROW = -1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SEED = np.uint64(secrets.randbits(64))  # so that no table can be made to collide


def find_duplicates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first row that is identical to it, and the next one or NO_ROW."""
    firsts = np.empty(len(points), np.int32)
    following = np.full(len(points), NO_ROW, np.int32)
    latest = np.full(1 << (2 * len(points)).bit_length(), NO_ROW, np.int32)
    _link(points.view(np.uint8), _SEED, np.empty(len(points), np.uint64), latest, firsts, following)
    return firsts, following


@inlined
def _mixed(state: Any, word: Any) -> Any:
    product = (state ^ np.uint64(word)) * _MIXER
    return product ^ (product >> np.uint64(29))


@inlined
def _identical(left: Any, right: Any, size: int) -> bool:
    difference = 0
    for place in range(size):
        difference |= left[place] ^ right[place]
    return difference == 0


@kernel(given(uint8, 2), uint64, uint64[::1], int32[::1], int32[::1], int32[::1])
def _link(cells: Any, seed: Any, hashes: Any, latest: Any, firsts: Any, following: Any) -> None:
    count, size = cells.shape
    last_slot = len(latest) - 1
    for row in range(count):
        state = seed
        words = offset(cells, row * size, np.uint64)
        for place in range(size // 8):
            state = _mixed(state, words[place])
        for place in range(size & -8, size):
            state = _mixed(state, cells[row, place])
        hashes[row] = _mixed(state, seed)
    for row in range(count):
        prefetch(offset(latest, 0, np.int32), np.int64(hashes[min(row + 16, count - 1)]) & last_slot)
        slot = np.int64(hashes[row]) & last_slot
        own = offset(cells, row * size, np.uint8)
        firsts[row] = row
        while latest[slot] != NO_ROW:
            other = latest[slot]
            if hashes[other] == hashes[row] and _identical(own, offset(cells, other * size, np.uint8), size):
                firsts[row] = firsts[other]
                following[other] = row
                break
            slot = (slot + 1) & last_slot
        latest[slot] = row
