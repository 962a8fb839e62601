"""Training rows as callers see them: the values as they were uploaded."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from knn_service import work
from knn_service.model.block import Block
from knn_service.model.rows import Rows
from knn_service.tables import type_of

LARGEST_WHOLE = 2.0**53
TEXT_COPIES = 4  # as a Python object, and while it is encoded


def records(rows: Rows, numbers: np.ndarray) -> list[dict[str, Any]]:
    """`{id, label, features, metadata}` for each row number, and the row's weight under its column's name."""
    if rows.longest_text:
        work.reserve(TEXT_COPIES * int(rows.gather(Block.text_bytes, numbers).sum()))
    columns = dict(zip(rows.schema.metadata, (column.to_list() for column in rows.metadata(numbers)), strict=True))
    weights = rows.weights(numbers)
    if rows.schema.weight_column and weights is not None:
        columns[rows.schema.weight_column] = weights.tolist()
    return [
        {
            "id": id_,
            "label": label,
            "features": shown,
            "metadata": {name: cells[place] for name, cells in columns.items()} if columns else {},
        }
        for place, (id_, label, shown) in enumerate(
            zip(rows.ids(numbers).tolist(), _labels(rows, numbers), _features(rows, numbers), strict=True)
        )
    ]


def _labels(rows: Rows, numbers: np.ndarray) -> list[Any]:
    if rows.classes:
        return [rows.classes.values[code] for code in rows.targets(numbers).tolist()]
    return rows.labels(numbers).to_list()


def _features(rows: Rows, numbers: np.ndarray) -> list[dict[str, Any]]:
    schema = rows.schema
    values = rows.values(numbers)
    cells = _plain_numbers(values)
    if schema.textual or schema.coded or np.count_nonzero(rows.missing):
        cells = cells.astype(object)
        for place, feature in schema.coded.items():
            cells[:, place] = list(map(type_of(feature).shown, values[:, place].tolist()))
        for place, (feature, vocabulary) in enumerate(
            zip(schema.textual, rows.vocabularies, strict=True), len(schema.numeric)
        ):
            texts = [vocabulary.values[code] for code in cells[:, place]]
            cells[:, place] = texts if feature.kind == "text" else list(map(type_of(feature).shown, texts))
        cells[:, : len(schema.numeric)][rows.gather(Block.missing, numbers)] = None
        cells = cells[:, schema.places]
    return list(keyed(schema.names, cells))


def keyed(names: list[str], cells: np.ndarray) -> Iterator[dict[str, Any]]:
    return map(dict, map(zip, repeat(names), cells.tolist()))


def _plain_numbers(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, so that 150 does not come back as 150.0."""
    if values.dtype == np.uint8:
        return values
    whole = values == np.rint(values)
    if not np.count_nonzero(whole):
        return values
    whole &= abs(values) <= LARGEST_WHOLE
    cells = values.astype(object)
    cells[whole] = values[whole].astype(np.int64)
    return cells
