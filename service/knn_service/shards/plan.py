"""What is true of all the rows of a sharded model, and is small enough for every process to hold."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import polars as pl

from knn_service.errors import refusal, shorten
from knn_service.model import State
from knn_service.model.model import space_of
from knn_service.model.rows import Rows
from knn_service.model.vocabulary import Vocabulary
from knn_service.tables import Schema, Table
from knn_service.validation import Cell, Frozen

MOST_VALUES = 1_000_000  # categories of one feature, or classes

Counts = list[tuple[Cell | None, int]]
"""Each value and its number of rows, in the order in which the rows first show them."""


class Census(Frozen):
    """Counts of some rows. Of a text feature, only the missing texts are counted."""

    n_rows: int
    classes: Counts
    values: list[Counts]  # for each textual feature
    missing: list[int]  # for each numeric feature

    @classmethod
    def of(cls, table: Table, *, classify: bool) -> Self:
        assert table.labels is not None
        texts = [each.filter(each.is_null()) for each in table.prose] + list(table.texts[len(table.prose) :])
        return cls(
            n_rows=len(table),
            classes=_counts(table.labels) if classify else [],
            values=list(map(_counts, texts)),
            missing=np.isnan(table.numbers).sum(axis=0).tolist(),
        )

    @classmethod
    def total(cls, parts: Sequence[Self], schema: Schema) -> Self:
        return cls(
            n_rows=sum(part.n_rows for part in parts),
            classes=_summed([part.classes for part in parts], schema.label_column or "label"),
            values=[
                _summed([part.values[place] for part in parts], feature.name)
                for place, feature in enumerate(schema.textual)
            ],
            missing=np.sum([part.missing for part in parts], axis=0, dtype=np.int64).tolist(),
        )


class Plan(Frozen):
    """The fitted state, and the vocabularies by which every shard gives a class or a category the same code."""

    state: State
    census: Census
    sizes: list[int]  # the rows of each shard

    @cached_property
    def no_rows(self) -> Rows:
        """With the counts of all the rows, and none of them."""
        census = self.census
        classes = Vocabulary.counted(census.classes) if self.state.settings.task == "classification" else None
        vocabularies = tuple(map(Vocabulary.counted, census.values, self.state.columns.textual))
        missing = np.array(census.missing, np.int64)
        return Rows(self.state.columns, space_of(self.state), classes, vocabularies, missing)

    @cached_property
    def starts(self) -> np.ndarray:
        """The arrival of each shard's first row."""
        return np.cumsum([0, *self.sizes[:-1]])

    def __reduce__(self) -> tuple[Any, ...]:
        return _plan_of, (self._json,)

    @cached_property
    def _json(self) -> str:
        return self.model_dump_json()


@lru_cache(4)
def _plan_of(text: str) -> Plan:
    """A worker's shards share one."""
    return Plan.model_validate_json(text)


def _counts(column: pl.Series) -> Counts:
    return list(zip(column.unique(maintain_order=True).to_list(), column.unique_counts().to_list(), strict=True))


def _summed(parts: Sequence[Counts], name: str) -> Counts:
    total: Counter[Any] = Counter()
    for counts in parts:
        total.update(dict(counts))
        if len(total) > MOST_VALUES:
            raise refusal("rows", f"Column '{shorten(name)}' has over {MOST_VALUES:,} values; list it under metadata.")
    return list(total.items())
