"""A model's text features as axes of its space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knn_service import text, work
from knn_service.model.packed import Packed
from knn_service.tables import Schema, Table

Texts = Sequence[Sequence[str | None]]
"""For each text feature, the texts of some rows."""

RARITY_PIECES = 200  # that the rarities are counted on


class Encoded(NamedTuple):
    """Some rows' texts: the bytes of their vectors side by side, and each feature's terms."""

    coordinates: np.ndarray
    terms: list[text.Terms]


def texts_in(table: Table) -> Texts:
    columns = table.prose
    work.reserve(sum(2 * int(column.estimated_size()) + 64 * len(column) for column in columns))
    return [column.to_list() for column in columns]


def fit_rarities(table: Table) -> list[Packed]:
    """For each text feature that goes by n-grams, from pieces that are spread over the rows."""
    if table.schema.encoder:
        return []
    found = []
    with work.temporarily():
        for texts in texts_in(table):
            pieces = text.pieces_of(texts)
            with work.holding(text.PIECE_BYTES):
                rarities = text.fit_rarities(texts[rows] for rows in pieces[:: 1 + len(pieces) // RARITY_PIECES])
            found.append(Packed.of(rarities, "|u1"))
            work.report("counting n-grams", 0.05)
    return found


class Prose:
    """The encoders of one fit's text features. A space makes coordinates with them, and explanations name words."""

    def __init__(self, schema: Schema, rarities: Sequence[Packed]) -> None:
        self.names = [feature.name for feature in schema.prose]
        self.width = schema.text_width
        self.encoders: list[text.Encoder] = [text.NGrams(each.unpacked()) for each in rarities]
        if schema.encoder:
            self.encoders = [text.StoredVectors() for _ in self.names]

    def encode(self, texts: Texts, vectors: np.ndarray | None) -> Encoded:
        """`vectors` are those of a pretrained encoder, if the model has one."""
        if vectors is None:
            vectors = np.empty((len(texts[0]), 0), np.uint8)
        found = [
            encoder.encode(own, vectors[:, place * self.width : (place + 1) * self.width])
            for place, (encoder, own) in enumerate(zip(self.encoders, texts, strict=True))
        ]
        coordinates = found[0][0] if len(found) == 1 else np.hstack([each for each, _ in found])
        return Encoded(coordinates, [terms for _, terms in found])
