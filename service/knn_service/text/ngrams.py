"""Texts as hashed n-grams: runs of 3 to 5 characters, words and pairs of words, weighted by TF-IDF.

A text's terms depend on that text and on the stored rarities alone, so it gets the same bits in any batch.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numba import float32, int64, uint8, uint32

from knn_service import work
from knn_service.jit import given, inlined, kernel
from knn_service.text.terms import Terms, as_bytes
from knn_service.text.words import FIRST_IDEOGRAPH, nameable_words, words_of

WIDTH = 512
SHORTEST = 3
LONGEST = 5
TERMS_A_CHARACTER = 6  # at most
RARITY_STEPS = 16  # bytes to 1 of inverse document frequency
FEWEST_TEXTS = 2  # a rarer term counts as unseen, so that the rarities tell nothing of any one text
MOST_SLOTS = 1 << 19
WORD_SHARE = 0.3  # of a text's squared length
MOST_SHARED_WORDS = 10

_SPACE = 32
_IS_WORD = np.uint32(1 << 31)
_PRIME = np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_EQUALLY_RARE = np.ones(1, np.uint8)


def terms_of(texts: Sequence[str | None], rarities: np.ndarray = _EQUALLY_RARE) -> Terms:
    lines = [f" {' '.join(words_of(text))} " for text in texts]
    ends = np.fromiter(map(len, lines), np.int64, len(lines)).cumsum()
    characters = np.frombuffer("".join(lines).encode("utf-32-le"), np.uint32)
    return Terms(*_terms.unchecked(characters, ends, rarities))


def fit_rarities(pieces: Iterable[Sequence[str | None]]) -> np.ndarray:
    """The inverse document frequency of the terms in each slot, of which there are a few for each term."""
    counts = np.zeros(MOST_SLOTS, np.int64)
    n_texts = 0
    for texts in pieces:
        work.checkpoint()
        counts += np.bincount(terms_of(texts).hashes % MOST_SLOTS, minlength=MOST_SLOTS)
        n_texts += len(texts)
    counts[counts < FEWEST_TEXTS] = 0
    n_slots = min(MOST_SLOTS, 1 << (8 * int(np.count_nonzero(counts))).bit_length())
    counts = counts.reshape(-1, n_slots).max(axis=0).clip(FEWEST_TEXTS - 1)
    return np.rint(RARITY_STEPS * (1 + np.log((1 + n_texts) / (1 + counts)))).clip(1, 255).astype(np.uint8)


def coordinates_of(terms: Terms) -> np.ndarray:
    """(texts, WIDTH) bytes. Each term adds to one coordinate, with a sign, which keeps angles about as they are."""
    return as_bytes(_folded.unchecked(*terms))


def shared_words(query: str | None, others: Sequence[str | None], rarities: np.ndarray) -> list[list[str]]:
    """For each of the other texts, the words that the query has too, the rarest first."""
    words = nameable_words(query)
    terms = terms_of(words)
    if words:
        usual = np.add.reduceat(rarities[terms.hashes % len(rarities)], terms.starts[:-1], dtype=np.int64)
        words = [words[place] for place in np.argsort(-usual / np.diff(terms.starts), kind="stable")]
    found = (set(nameable_words(text)) for text in others)
    return [[word for word in words if word in own][:MOST_SHARED_WORDS] for own in found]


@inlined
def _extended(state: Any, character: Any) -> Any:
    return (state ^ np.uint64(character)) * _PRIME


@inlined
def _finished(state: Any) -> Any:
    """31 bits."""
    return np.uint32(((state ^ (state >> np.uint64(32))) * _MIXER) >> np.uint64(33))


@inlined
def _list_hashes(characters: Any, first: int, end: int, hashes: Any) -> int:
    """Of one text, which starts and ends with a space. Runs of characters stay within a word and its spaces."""
    count = 0
    word = earlier_word = np.uint64(0)
    for start in range(first, end - 1):
        state = _MIXER
        shortest = 1 if characters[start] >= FIRST_IDEOGRAPH else SHORTEST
        for length in range(1, min(LONGEST - SHORTEST + shortest, end - start) + 1):
            state = _extended(state, characters[start + length - 1])
            if length >= shortest:
                hashes[count] = _finished(state)
                count += 1
            if length > 1 and characters[start + length - 1] == _SPACE:
                break
        if characters[start] != _SPACE:
            word = _extended(word, characters[start])
            if characters[start + 1] == _SPACE:
                hashes[count] = _finished(word) | _IS_WORD
                hashes[count + 1] = _finished(earlier_word * _MIXER + word) | _IS_WORD
                count += 1 + (earlier_word != 0)
                earlier_word = word
                word = np.uint64(0)
    return count


@kernel(given(uint32), given(int64), given(uint8))
def _terms(characters: np.ndarray, ends: np.ndarray, rarities: np.ndarray) -> tuple[Any, Any, Any]:
    starts = np.zeros(len(ends) + 1, np.int64)
    hashes = np.empty(TERMS_A_CHARACTER * len(characters), np.uint32)
    weights = np.empty(len(hashes), np.float32)
    squares = np.empty(2)
    for text in range(len(ends)):
        first = starts[text]
        listed = hashes[first:]
        count = _list_hashes(characters, ends[text - 1] if text else 0, ends[text], listed)
        listed[:count].sort()
        squares[:] = 0
        end = first
        repeats = 0
        for place in range(count):
            repeats += 1
            if place + 1 == count or listed[place + 1] != listed[place]:
                hashes[end] = listed[place]
                weights[end] = np.sqrt(repeats) * rarities[hashes[end] & (len(rarities) - 1)]
                squares[hashes[end] >> 31] += weights[end] ** 2
                end += 1
                repeats = 0
        for place in range(first, end):
            is_word = hashes[place] >> 31
            weights[place] *= np.sqrt((WORD_SHARE if is_word else 1 - WORD_SHARE) / squares[is_word])
        starts[text + 1] = end
    return starts, hashes[: starts[-1]].copy(), weights[: starts[-1]].copy()


@kernel(given(int64), given(uint32), given(float32))
def _folded(starts: np.ndarray, hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    vectors = np.zeros((len(starts) - 1, WIDTH))
    for text in range(len(vectors)):
        for place in range(starts[text], starts[text + 1]):
            bits = hashes[place] >> 20
            vectors[text, (bits >> 1) % WIDTH] += weights[place] if bits & 1 else -weights[place]
        squares = 0.0
        for axis in range(WIDTH):
            squares += vectors[text, axis] ** 2
        if squares > 0:
            vectors[text] /= np.sqrt(squares)
    return vectors
