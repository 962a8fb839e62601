"""Prose. It is held, compared and shown as a category is, but measured by a vector of length 1.

Two unrelated texts are about `UNRELATED` apart. That is far, since even similar texts differ in much of their vectors.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from knn_service import text
from knn_service.tables.features.category import Category
from knn_service.tables.table import Table
from knn_service.tables.values.markers import AMONG_NUMBERS
from knn_service.tables.values.scalars import category_text

UNRELATED = 5
BYTE_STEP = 1 / (text.STEPS * math.sqrt(2))  # the factor on a coordinate by which unrelated texts are 1 apart
_MARKERS = frozenset(AMONG_NUMBERS)


class Text(Category):
    """Held as the text itself. A model makes its vector, unless a pretrained encoder has: see `with_vectors`."""

    def plain(self, cell: Any) -> str | None:
        if type(cell) is not str or len(cell) > text.MAX_CHARACTERS:
            return None
        bare = cell.strip()
        return category_text(bare) if bare not in _MARKERS and any(map(str.isalnum, bare)) else None


def encoded_by(table: Table, encoder: text.Pretrained | None) -> Table:
    """The rows of a new model, with this encoder for any texts that they have."""
    if encoder is None or not table.schema.prose:
        return table
    return with_vectors(replace(table, schema=table.schema.model_copy(update={"encoder": encoder.id})))


def with_vectors(table: Table) -> Table:
    """With the vectors of the schema's pretrained encoder, if it has one."""
    schema = table.schema
    if schema.encoder is None or table.vectors is not None:
        return table
    columns = table.prose
    vectors = text.loaded(schema.encoder).encode([each for column in columns for each in column.to_list()])
    return replace(table, vectors=np.hstack(np.split(vectors, len(columns))))
