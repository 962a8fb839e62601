"""The two ways in which a fitted model encodes a column of text."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from knn_service.text import ngrams
from knn_service.text.terms import Terms, dense_terms


class Encoder(Protocol):
    """`vectors` are these texts' coordinates as a pretrained model gave them, and have no columns without one."""

    def encode(self, texts: Sequence[str | None], vectors: np.ndarray) -> tuple[np.ndarray, Terms]:
        """(texts, width) bytes to measure by, and the terms to learn from."""

    def shared_words(self, query: str | None, others: Sequence[str | None]) -> list[list[str]] | None:
        """For each of the others, or None if words are not what it measures."""


class NGrams:
    """Hashed n-grams, under the rarities of one fit."""

    def __init__(self, rarities: np.ndarray) -> None:
        self._rarities = rarities

    def encode(self, texts: Sequence[str | None], vectors: np.ndarray) -> tuple[np.ndarray, Terms]:
        terms = ngrams.terms_of(texts, self._rarities)
        return ngrams.coordinates_of(terms), terms

    def shared_words(self, query: str | None, others: Sequence[str | None]) -> list[list[str]]:
        return ngrams.shared_words(query, others, self._rarities)


class StoredVectors:
    """A pretrained model's vectors, which were made when the rows were read and are stored with them."""

    def encode(self, texts: Sequence[str | None], vectors: np.ndarray) -> tuple[np.ndarray, Terms]:
        return vectors, dense_terms(vectors)

    def shared_words(self, query: str | None, others: Sequence[str | None]) -> None:
        return None
