"""`where`: the rows whose categories and metadata hold given values."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import listing, refusal, shorten
from knn_service.model.block import Block
from knn_service.model.rows import Part, Rows
from knn_service.search import Selection
from knn_service.tables import DTYPES, Kind, category_text, shown_category

Where = Mapping[str, Any]
"""A column's name to the value, or the list of values, that a row may have there."""

Conditions = tuple[tuple[str, frozenset[str | None]], ...]
REMEMBERED = 16  # selections per part
REMEMBERED_CHARACTERS = 4096  # of one selection's values, which are kept as its key
FEW_VALUES = 100
VALUE_BYTES = 250
MICROSECONDS_A_VALUE = 2
MICROSECONDS_TO_SORT = 0.3
MICROSECONDS_TO_SELECT = 0.005  # a row


def selections(rows: Rows, where: Where) -> list[Selection]:
    """The matching rows of each part."""
    work.reserve(VALUE_BYTES * count_values(where))
    conditions = _conditions(where)
    return [part.filters.get(conditions) or _select(rows, part, conditions) for part in rows.parts]


def selection_cost(rows: Rows, where: Where) -> float:
    """Roughly the microseconds that `selections` takes. The first filter on a column sorts it."""
    n_values = count_values(where)
    conditions = _conditions(where) if n_values <= FEW_VALUES else None
    reading = 0 if conditions else MICROSECONDS_A_VALUE * n_values * len(rows.parts)
    return reading + sum(
        len(part.block) * (MICROSECONDS_TO_SELECT if name in part.block.lookups else MICROSECONDS_TO_SORT)
        for part in rows.parts
        if conditions not in part.filters
        for name in where
    )


def count_values(where: Where) -> int:
    return sum(len(wanted) if isinstance(wanted, list) else 1 for wanted in where.values())


def _conditions(where: Where) -> Conditions:
    return tuple((name, _texts(wanted)) for name, wanted in where.items())


def _texts(wanted: Any) -> frozenset[str | None]:
    values = wanted if isinstance(wanted, list) else [wanted]
    texts = [None if value is None else category_text(value) for value in values]
    return frozenset([*texts, *(category_text(text.strip()) for text in texts if text)])


def _select(rows: Rows, part: Part, conditions: Conditions) -> Selection:
    matches = (_matches(rows, part.block, name, texts) for name, texts in conditions)
    found = reduce(lambda left, right: left[np.isin(left, right, kind="table")], matches)
    selection = part.block.index.select(found[part.alive(found)])
    if len(part.filters) >= REMEMBERED:
        part.filters.clear()
    if sum(len(text or "") for _, texts in conditions for text in texts) <= REMEMBERED_CHARACTERS:
        part.filters[conditions] = selection
    return selection


def _matches(rows: Rows, block: Block, name: str, texts: frozenset[str | None]) -> np.ndarray:
    categories = [feature.name for feature in rows.schema.categorical]
    metadata = rows.schema.metadata
    if name in categories:
        place = categories.index(name)
        codes = rows.categories[place].codes
        wanted = pl.Series([codes[text] for text in texts if text in codes], dtype=pl.Int32)
        return block.find(name, partial(_codes, block, rows.space.n_numeric + place), wanted)[0]
    for place, feature in rows.schema.coded.items():
        if feature.name == name and feature.order:
            ranks = pl.Series([rank for rank, text in enumerate(feature.order) if text in texts], dtype=pl.Int32)
            wanted = ranks.extend_constant(None, int(None in texts))
            return block.find(name, partial(_ranks, block, place), wanted)[0]
    if name in metadata:
        return block.find(name, lambda: block.metadata[list(metadata).index(name)], _cells(texts, metadata[name]))[0]
    known = listing([*categories, *metadata]) or "this model has none"
    raise refusal("where", f"'{shorten(name)}' cannot be filtered on; where takes categories and metadata ({known}).")


def _codes(block: Block, place: int) -> pl.Series:
    return pl.Series(block.feature(place).astype(np.int32))


def _ranks(block: Block, place: int) -> pl.Series:
    return _codes(block, place).scatter(np.flatnonzero(block.missing_in(place, np.arange(len(block)))), None)


def _cells(texts: frozenset[str | None], kind: Kind) -> pl.Series:
    """The values that a column of this kind can hold at all."""
    values = (None if text is None else shown_category(text, kind) for text in texts)
    types = {"text": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}[kind]
    cells = pl.Series(
        [value for value in values if type(value) in types], dtype=DTYPES[kind], strict=False
    ).drop_nulls()
    return cells.unique().extend_constant(None, int(None in texts))
