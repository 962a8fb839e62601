"""Integer codes for the classes of a model, or for the categories or texts of one feature."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from knn_service.model.hashing import text_hashes
from knn_service.tables import Feature

UNSEEN = -1
FEW = 4096  # below this many cells, Python is quicker than a call to polars
ENTRY_BYTES = 100  # beside the value itself


@dataclass(frozen=True)
class Vocabulary:
    """A code is a place in `values`. `codes` has only the values that some row holds now, `None` included."""

    values: list[Any] = field(default_factory=list)
    codes: dict[Any, int] = field(default_factory=dict)
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    nbytes: int = 0
    is_of_prose: bool = False
    hashed: list[np.ndarray] = field(default_factory=lambda: [np.zeros(0)])  # the first values' hashes, once needed

    @classmethod
    def counted(cls, counts: Sequence[tuple[Any, int]], feature: Feature | None = None) -> "Vocabulary":
        values = [value for value, _ in counts]
        codes = {value: code for code, value in enumerate(values)}
        return cls(
            values,
            codes,
            np.array([count for _, count in counts], np.int64),
            _bytes_of(values),
            bool(feature and feature.type == "text"),
        )

    def encode(self, column: pl.Series) -> np.ndarray:
        if len(column) <= FEW:
            return self._codes_of(column)
        distinct = column.unique()
        return column.replace_strict(distinct, self._codes_of(distinct), return_dtype=pl.Int32).to_numpy()

    def _codes_of(self, column: pl.Series) -> np.ndarray:
        return np.array([self.codes.get(value, UNSEEN) for value in column.to_list()], np.int32)

    def decode(self, codes: np.ndarray, dtype: pl.DataType) -> pl.Series:
        if len(codes) < len(self.values):
            return pl.Series([self.values[code] for code in codes.tolist()], dtype=dtype)
        return pl.Series(self.values, dtype=dtype)[codes]

    def adding(self, column: pl.Series) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary once these cells are in the model, and their codes."""
        cells = column if len(column) <= FEW else column.unique(maintain_order=True)
        grown = self
        new = [value for value in dict.fromkeys(cells.to_list()) if value not in self.codes]
        if new:
            places = {value: len(self.values) + place for place, value in enumerate(new)}
            nbytes = self.nbytes + _bytes_of(new)
            grown = Vocabulary(
                self.values + new,
                self.codes | places,
                np.pad(self.counts, (0, len(new))),
                nbytes,
                self.is_of_prose,
                self.hashed.copy(),
            )
        codes = grown.encode(column)
        return replace(grown, counts=grown.counts + np.bincount(codes, minlength=len(grown.values))), codes

    def removing(self, codes: np.ndarray) -> "Vocabulary":
        counts = self.counts - np.bincount(codes, minlength=len(self.values))
        gone = set(codes[counts[codes] == 0].tolist())
        kept = self.codes.copy() if gone else self.codes
        for code in gone:
            del kept[self.values[code]]
        return replace(self, codes=kept, counts=counts)

    def count(self, value: Any) -> int:
        return int(self.counts[self.codes[value]]) if value in self.codes else 0

    @cached_property
    def hashes(self) -> np.ndarray:
        """Of each code's text, and last one that no text has, for UNSEEN."""
        known = self.hashed[0]
        self.hashed[0] = known = np.append(known, text_hashes(self.values[len(known) :], by_words=self.is_of_prose))
        return np.append(known, -1.0)

    @cached_property
    def ascending(self) -> list[Any]:
        return sorted(self.codes)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each code's place in `ascending`."""
        ranks = np.full(len(self.values), UNSEEN, np.int32)
        ranks[[self.codes[value] for value in self.ascending]] = np.arange(len(self.codes))
        return ranks


def _bytes_of(values: list[Any]) -> int:
    return ENTRY_BYTES * len(values) + sum(map(sys.getsizeof, values))


class Keys:
    """Turns a row's values into its keys, which do not depend on the order in which a model met its categories."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        tables = [np.roll(vocabulary.hashes, -UNSEEN) for vocabulary in vocabularies]
        self._hashes = np.concatenate([np.zeros(0), *tables])
        self._starts = np.cumsum([-UNSEEN, *map(len, tables)])[:-1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`values` have NaN for a gap."""
        keys = values.astype(np.float64)
        if len(self._starts):
            codes = keys[:, -len(self._starts) :]
            codes[:] = self._hashes[codes.astype(np.int64) + self._starts]
        return keys
