"""Which columns of a delimited file are parsed as numbers, and with which decimal mark."""

from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
import polars as pl

from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.csv.layout import Layout
from knn_service.tables.untyped import Mark, Wanted
from knn_service.tables.values import numbers


@dataclass(frozen=True)
class DecimalMarks:
    """What the reader knows of a file's decimal mark."""

    given: Mark | None  # by the caller
    default: Mark | None
    dots_may_group: bool
    proven: frozenset[Mark] = frozenset()  # some column of numbers cannot be read without each of these

    @classmethod
    def before_reading(cls, given: str | None, layout: Layout, wanted: Wanted) -> Self:
        if given not in (None, ".", ","):
            raise Invalid("The decimal mark must be '.' or ','.", [Fault("decimal", "expected '.' or ','")])
        default: Mark | None = "." if layout.separator == "," else wanted.decimal
        # Semicolons come from the regions that write a thousand as 1.000. A fitted model knows its own mark.
        dots_may_group = layout.separator == ";" and wanted.features is None
        return cls(cast(Mark | None, given), default, dots_may_group)

    @property
    def mark(self) -> Mark | None:
        """A dot, unless the caller or the file says otherwise; None where a comma could be either."""
        if self.given:
            return self.given
        if "." in self.proven:
            return "."
        if "," in self.proven:
            return ","
        return self.default

    @property
    def is_comma(self) -> bool:
        return self.mark == ","

    @property
    def has_both(self) -> bool:
        return len(self.proven) == 2 and not self.given


@dataclass(frozen=True)
class Plan:
    """How the reader makes one pass over the rows. Columns go by their places in a row."""

    columns: list[int]  # all that are read
    number_columns: list[int]  # those of them that are parsed into the matrix
    marks: DecimalMarks
    digits: dict[int, int] = field(default_factory=dict)  # of the columns whose sampled cells all have equally many

    @classmethod
    def from_sample(cls, sample: pl.DataFrame, names: list[str], wanted: Wanted, marks: DecimalMarks) -> Self:
        """Every column that may be numbers is taken for numbers, unless its decimal mark is in doubt."""
        columns = [place for place, name in enumerate(names) if wanted.reads(name)]
        candidates = [place for place in columns if wanted.may_be_float(names[place])]
        proven = numbers.proven_marks(sample.to_series(place) for place in columns)
        plan = cls(columns, candidates, marks)._with_proven(proven)
        if wanted.features is None:
            plan = plan._watching_for_codes(sample)
        if marks.dots_may_group and plan.marks.mark is None:
            dotted = {place for place in plan.number_columns if sample.to_series(place).str.contains(r"\.").any()}
            return plan.with_text_at(dotted)
        return plan

    @property
    def text_columns(self) -> list[int]:
        return sorted(set(self.columns).difference(self.number_columns))

    def with_text_at(self, places: set[int]) -> Self:
        return replace(self, number_columns=[place for place in self.number_columns if place not in places])

    def with_codes_of(self, matrix: np.ndarray) -> Self:
        """A number that is too small for its column's digits had leading zeros, which the sample did not show."""
        slots = {place: slot for slot, place in enumerate(self.number_columns)}
        watched = {place: digits for place, digits in self.digits.items() if place in slots}
        padded = {place for place, digits in watched.items() if (matrix[:, slots[place]] < 10 ** (digits - 1)).any()}
        return self.with_text_at(padded)

    def _watching_for_codes(self, sample: pl.DataFrame) -> Self:
        """Digits with a leading zero stay text, for the typing rules to tell codes from amounts."""
        places = self.number_columns
        if not places or not len(sample):
            return self
        text = pl.concat([sample.to_series(place) for place in places]).str.strip_chars()
        shape = (len(places), len(sample))
        is_padded = text.str.contains(r"^0\d+$").fill_null(False).to_numpy().reshape(shape).any(axis=1)
        lengths = text.str.extract(r"^[0-9]{3,18}$", 0).str.len_bytes().fill_null(0).to_numpy().reshape(shape)
        is_blank = numbers.without_markers(text).is_null().to_numpy().reshape(shape)
        longest = lengths.max(axis=1)
        is_even = (longest > 0) & ((lengths == longest[:, None]) | is_blank).all(axis=1)
        digits = {places[column]: int(longest[column]) for column in np.flatnonzero(is_even)}
        return replace(self, digits=digits).with_text_at({places[column] for column in np.flatnonzero(is_padded)})

    def with_marks_of(self, texts: list[pl.Series]) -> Self:
        """Whole columns of text may prove a decimal mark that the sample did not."""
        if self.marks.given or self.marks.proven:
            return self
        proven: set[Mark] = set()
        for column in texts:
            if numbers.may_be_numbers(column) and column.str.contains("[.,]").any():
                proven |= numbers.proven_marks([column])
        return self._with_proven(proven)

    def gives_same_numbers(self, other: Self) -> bool:
        if self.number_columns != other.number_columns:
            return False
        return not self.number_columns or self.marks.is_comma == other.marks.is_comma

    def _with_proven(self, proven: set[Mark]) -> Self:
        """In a file with both marks every column stays text, so that each is judged by its own cells."""
        marks = replace(self.marks, proven=frozenset(proven))
        if marks.has_both:
            return replace(self, marks=marks, number_columns=[])
        return replace(self, marks=marks)
