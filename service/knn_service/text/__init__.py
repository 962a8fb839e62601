"""Texts in, vectors out: by hashed n-grams (`ngrams`), or by a pretrained sentence model (`pretrained`)."""

from knn_service.text.encoders import Encoder, NGrams, StoredVectors
from knn_service.text.ngrams import WIDTH, fit_rarities
from knn_service.text.pieces import PIECE_BYTES, pieces_of
from knn_service.text.pretrained import EncoderId, Pretrained, loaded
from knn_service.text.terms import MAX_CHARACTERS, STEPS, ZERO, Terms

__all__ = [
    "MAX_CHARACTERS",
    "PIECE_BYTES",
    "STEPS",
    "WIDTH",
    "ZERO",
    "Encoder",
    "EncoderId",
    "NGrams",
    "Pretrained",
    "StoredVectors",
    "Terms",
    "fit_rarities",
    "loaded",
    "pieces_of",
]
