"""A training column by its name, whatever its part: a feature, metadata, the label, the id or the weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.model.block import Block
from knn_service.model.rows import Rows
from knn_service.tables import (
    DTYPES,
    TRUTH_VALUES,
    Feature,
    Kind,
    Schema,
    amounts_by,
    as_amounts,
    category_text,
    forms_of,
    last_year_in,
    shown_category,
    starts_in_either_order,
    type_of,
)
from knn_service.tables.inference.amounts import Form

_ANY_NUMBER = Feature(name="", type="number")


@dataclass(frozen=True)
class StoredColumn:
    """How to get one column from a block, and how to read what a caller compares it with. Filters and splits use it.

    With a `feature`, the cells are its amounts: numbers, seconds or ranks. Otherwise they are of their `kind`.
    """

    rows: Rows
    name: str
    kind: Kind
    cells: Callable[[Block], pl.Series]
    feature: Feature | None = None
    digits: int = 0  # of a code, whose leading zeros a number has lost

    @property
    def key(self) -> tuple[Any, ...]:
        """Under which a block keeps what it has made of these cells."""
        feature = self.feature
        return (self.name, self.kind, feature and (feature.type, feature.day_first, feature.last_year))

    def of_all_rows(self) -> pl.Series:
        """In order of arrival."""
        return self.rows.column(self.cells, self.rows.all(), DTYPES[self.kind])

    def spellings(self, value: Any) -> list[Any]:
        """The cells that equal a caller's value, which may be none."""
        if value is None:
            return [None]
        text = category_text(value)
        if self.kind == "text":
            bare = category_text(text.strip())
            padded = bare.zfill(self.digits) if bare.isdigit() else bare
            truths = [each for each in TRUTH_VALUES if each.lower() == bare] if bare in TRUTH_VALUES else []
            return list({text, bare, padded, *truths})
        cell = shown_category(category_text(text.strip()), self.kind)
        types = {"integer": (int,), "number": (int, float), "boolean": (bool,)}[self.kind]
        return [cell] if type(cell) in types else []

    def amounts_of(self, values: Sequence[Any]) -> list[float | None]:
        """A caller's values as this column's amounts, with None for one that is none."""
        feature = self.feature or _ANY_NUMBER
        if self.kind == "integer":  # a float64 may not hold it
            values = [shown_category(each, "integer") if isinstance(each, str) else each for each in values]
        amounts = list(map(type_of(feature).plain, values))
        odd = [place for place, amount in enumerate(amounts) if amount is None and values[place] is not None]
        if odd:
            texts = pl.Series([category_text(values[place]).strip() for place in odd], dtype=pl.String)
            for place, amount in zip(odd, as_amounts(texts, feature, self.rows.schema), strict=True):
                amounts[place] = amount
        return amounts

    @cached_property
    def measured(self) -> "StoredColumn | None":
        """The column as amounts, if it holds any, however its file spelled them."""
        if self.kind != "text":
            return None if self.kind == "boolean" else self
        feature = self._feature_of_text()
        if feature is None:
            return None
        return replace(
            self,
            kind="number",
            feature=feature,
            cells=lambda block: as_amounts(self.cells(block), feature, self.rows.schema),
        )

    def unread_text(self, field: str) -> str | None:
        """A row's text that `measured` has no amount for. A date that could be read in two ways is refused."""
        measured = self.measured
        assert measured
        stray = None
        for part in self.rows.parts if measured is not self else ():
            rows, texts = _reading(part.block, measured.key, self._unread)
            alive = part.alive(rows[: len(part.deleted) + 1])
            if alive.any():
                stray = texts[int(alive.argmax())]
            if stray and starts_in_either_order(stray):
                raise refusal(
                    field,
                    f"Column '{shorten(self.name)}' has \"{shorten(stray)}\", and its dates show no one order of day "
                    "and month; fit the model with day_first, or write the dates as 2024-01-31.",
                )
        return stray

    def _unread(self, block: Block) -> tuple[np.ndarray, pl.Series]:
        """The rows, and their texts: first those that start as a date does."""
        assert self.measured
        texts = self.cells(block)
        rows = (texts.is_not_null() & self.measured.cells(block).is_null()).arg_true()
        distinct = texts.gather(rows).unique()
        dated = distinct.filter(pl.Series(list(map(starts_in_either_order, distinct)), dtype=pl.Boolean))
        rows = rows.gather(texts.gather(rows).is_in(dated.implode()).arg_sort(descending=True))
        return rows.to_numpy(), texts.gather(rows)

    def _feature_of_text(self) -> Feature | None:
        """By the rows that are alive, so that a correction counts at once and replicas agree."""
        counts = []
        for part in self.rows.parts:
            forms, totals = _reading(part.block, ("forms", self.name), self._forms)
            counts.append(totals - np.bincount(forms[part.deleted], minlength=len(totals)))
        feature = amounts_by(np.sum(counts, axis=0), self.name, self.rows.schema)
        if feature is None or feature.type != "datetime":
            return feature
        fullest = self.rows.parts[int(np.argmax([each[Form.CLEAR :].sum() for each in counts]))].block
        last_year = _reading(fullest, ("last year", self.name), lambda block: last_year_in(self.cells(block)))
        return feature.model_copy(update={"last_year": last_year})

    def _forms(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        forms = forms_of(self.cells(block))
        return forms, np.bincount(forms, minlength=len(Form))

    @property
    def holds_dates(self) -> bool:
        return bool(self.measured and self.measured.feature and self.measured.feature.type == "datetime")


def _reading(block: Block, key: Any, read: Callable[[Block], Any]) -> Any:
    if key not in block.readings:
        block.readings[key] = read(block)
    return block.readings[key]


def column_named(rows: Rows, name: str, field: str) -> StoredColumn:
    """The label and the id go by their columns' names and, unless another column does, by `label` and `id`."""
    schema = rows.schema
    if name in schema.metadata:
        place = list(schema.metadata).index(name)
        return StoredColumn(rows, name, schema.metadata[name], lambda block: block.metadata[place])
    if name in schema.by_name:
        return _feature_column(rows, *schema.by_name[name])
    if name == schema.weight_column:
        return StoredColumn(rows, name, "number", lambda block: pl.Series(block.weights))
    if is_label(schema, name):
        return StoredColumn(rows, name, schema.label_kind, lambda block: _labels(rows, block))
    if name in (schema.id_column, "id"):
        return StoredColumn(rows, name, schema.id_kind or "integer", lambda block: block.ids)
    known = listing([schema.label_column or "label", *schema.metadata, *schema.names], 30)
    raise refusal(field, f"There is no column '{shorten(name)}'; the model has {known}.")


def is_label(schema: Schema, name: str) -> bool:
    """Of a name that no feature or metadata has."""
    return name == schema.label_column or (name == "label" and name != schema.id_column)


def _feature_column(rows: Rows, place: int, feature: Feature) -> StoredColumn:
    if place < rows.space.n_numeric:
        return StoredColumn(rows, feature.name, "number", lambda block: block.number_column(place), feature)
    vocabulary = rows.vocabularies[place - rows.space.n_numeric]

    def texts(block: Block) -> pl.Series:
        return vocabulary.decode(block.feature(place).astype(np.int64), pl.String())

    return StoredColumn(rows, feature.name, "text", texts, digits=feature.digits)


def _labels(rows: Rows, block: Block) -> pl.Series:
    dtype = DTYPES[rows.schema.label_kind]
    if rows.classes:
        return rows.classes.decode(block.targets, dtype)
    assert block.labels is not None
    return block.labels.cast(dtype)


def instants_named(rows: Rows, name: str, field: str) -> np.ndarray:
    """The column as numbers that are in the order of time, with NaN for a gap."""
    column = column_named(rows, name, field)
    if column.measured is None or column.unread_text(field):
        raise refusal(
            field, f"Column '{shorten(name)}' holds neither numbers nor dates in one clear order; name another."
        )
    return column.measured.of_all_rows().cast(pl.Float64).to_numpy()
