"""The typed table that every format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import not_
from typing import Any, Literal, NotRequired, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from knn_service.tables.conventions import RULES, Conventions
from knn_service.text import WIDTH, EncoderId

Kind = Literal["text", "integer", "number", "boolean"]
"""What a column's values were when they were sent, and so how they are given back."""

DTYPES: dict[Kind, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
}
MAX_MAGNITUDE = 1e100
MAX_FEATURES = 10_000
MAX_TEXTS = 16  # features of that type
FeatureType = Literal["number", "category", "datetime", "ordered", "text"]


class Notice(TypedDict):
    """Something that the caller should know, and that did not stop the request."""

    msg: str
    feature: NotRequired[str]
    row: NotRequired[int]


class Feature(BaseModel):
    """A column that a model measures distance by, as its schema lists it."""

    model_config = ConfigDict(frozen=True)

    name: str
    type: FeatureType
    kind: Kind = "number"
    day_first: bool | None = None  # whether 01/02/2024 is in February, if the training file settled it
    last_year: int | None = Field(None, ge=100, le=9999, exclude_if=not_)  # that two digits can stand for
    decimal: Literal[".", ","] | None = Field(None, exclude_if=not_)  # its own mark, where the table had the other
    is_duration: bool = Field(False, exclude_if=not_)  # a number of seconds, which may be written as 35:02
    short_is_hours: bool = Field(False, exclude_if=not_)  # whether that is hours and minutes
    digits: int = Field(0, ge=0, le=64, exclude_if=not_)  # of a code, whose leading zeros a number has lost
    order: tuple[str, ...] = Field((), exclude_if=not_)  # the categories that are measured as 0, 1, 2, ...


class Markers(BaseModel):
    """What texts such as NA meant in one column of the training rows, and so mean there in every format."""

    model_config = ConfigDict(frozen=True)

    blank: tuple[str, ...] = ()  # no value
    literal: tuple[str, ...] = ()  # themselves


class Schema(BaseModel):
    """What a model's columns are. It is inferred once, and later rows are read by it."""

    model_config = ConfigDict(frozen=True)

    features: tuple[Feature, ...]  # in the order of array rows
    metadata: dict[str, Kind] = {}
    ignored: tuple[str, ...] = ()
    label_column: str | None = None
    label_kind: Kind
    id_column: str | None = None
    id_kind: Literal["text", "integer"] | None = (
        None  # None where ids are generated, even if they started as row numbers
    )
    weight_column: str | None = None
    decimal: Literal[".", ","] | None = None  # the training file's mark, for later files that do not prove theirs
    rules: Literal[1, 2] = RULES  # see `Conventions`
    had_written_numbers: bool = False  # as text in the training rows, so that a JSON body may have them too
    missing: tuple[str, ...] = ()  # the caller's own markers
    day_first: bool | None = None  # as the caller said, for dates that are stored as text
    markers: dict[str, Markers] = {}  # by column
    label_markers: Markers | None = None
    encoder: EncoderId | None = None  # of the text features, unless they go by n-grams

    @cached_property
    def numeric(self) -> tuple[Feature, ...]:
        """The features that are held as numbers, which dates and ordered categories are too."""
        return tuple(feature for feature in self.features if feature.type not in ("category", "text"))

    @cached_property
    def textual(self) -> tuple[Feature, ...]:
        """The features that are held as text, for which a model keeps a vocabulary."""
        return (*self.prose, *self.categorical)

    @cached_property
    def as_held(self) -> tuple[Feature, ...]:
        """The features in the order of every array of values: the numeric ones, and then the textual."""
        return (*self.numeric, *self.textual)

    @cached_property
    def prose(self) -> tuple[Feature, ...]:
        return tuple(feature for feature in self.features if feature.type == "text")

    @cached_property
    def categorical(self) -> tuple[Feature, ...]:
        return tuple(feature for feature in self.features if feature.type == "category")

    @property
    def text_width(self) -> int:
        """The coordinates of one text."""
        return self.encoder.width if self.encoder else WIDTH

    @property
    def width(self) -> int:
        """The coordinates of one row."""
        return len(self.features) + len(self.prose) * (self.text_width - 1)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def places(self) -> list[int]:
        """Each feature's place in `as_held`."""
        places = {feature.name: place for place, feature in enumerate(self.as_held)}
        return [places[name] for name in self.names]

    @cached_property
    def by_name(self) -> dict[str, tuple[int, Feature]]:
        """Each feature, after its entry in `places`."""
        return {feature.name: (place, feature) for place, feature in zip(self.places, self.features, strict=True)}

    @cached_property
    def coded(self) -> dict[int, Feature]:
        """The numeric features whose values are not sent or shown as numbers, by their places among the numeric."""
        return {place: feature for place, feature in enumerate(self.numeric) if feature.type != "number"}

    @cached_property
    def conventions(self) -> Conventions:
        return Conventions(missing=self.missing, rules=self.rules)


@dataclass(frozen=True)
class Table:
    """Rows that have passed every typing rule.

    `numbers` is (rows, `schema.numeric`), C-contiguous uint8, float32 or float64, with NaN for a missing value
    and dates as seconds since 1970. `texts` has a String series per `schema.textual` and `metadata` a
    series per `schema.metadata`, with null for a missing value. Rows to predict have features only, and
    beside them the columns that are `kept` for the answer and the reason why any row is `skipped`.
    Names are in the schema and not on the series, because polars takes `*` and `^a$` for patterns.
    """

    schema: Schema
    numbers: np.ndarray
    texts: tuple[pl.Series, ...] = ()
    metadata: tuple[pl.Series, ...] = ()
    labels: pl.Series | None = None
    ids: pl.Series | None = None
    weights: np.ndarray | None = None
    warnings: list[Notice] = field(default_factory=list)
    vectors: np.ndarray | None = None  # bytes: a pretrained encoder's for each text feature, side by side
    corrections: np.ndarray | None = None  # whether each row was added to a model with the learned metric
    arrivals: np.ndarray | None = None  # of a model's rows: numbers that give their order, and are never used again
    moves: np.ndarray | None = None  # how much earlier the row that each one replaced had arrived, or 0
    left_out: dict[str, np.ndarray] = field(default_factory=dict)  # of rows to add: which did not send a column
    hashes: np.ndarray | None = None  # of the rows before their values were altered, to judge a feature by
    sent_rows: np.ndarray | None = None  # the sender's number for each row, if some had no label
    kept: dict[str, pl.Series] = field(default_factory=dict)
    skipped: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def prose(self) -> tuple[pl.Series, ...]:
        """Those of `texts` that are text features."""
        return self.texts[: len(self.schema.prose)]

    def text_bytes(self) -> np.ndarray | None:
        """The length of each row's texts together, or None if there is no column of text."""
        columns = (*self.texts, *self.metadata, self.labels, self.ids)
        texts = [column for column in columns if column is not None and column.dtype == pl.String]
        if not texts:
            return None
        lengths = pl.sum_horizontal(pl.all().str.len_bytes().cast(pl.Int64))
        return side_by_side(texts).select(lengths).to_series().to_numpy()

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            texts=tuple(column[rows] for column in self.texts),
            metadata=tuple(column[rows] for column in self.metadata),
            labels=rows_of(self.labels, rows),
            ids=rows_of(self.ids, rows),
            weights=rows_of(self.weights, rows),
            corrections=rows_of(self.corrections, rows),
            vectors=rows_of(self.vectors, rows),
            arrivals=rows_of(self.arrivals, rows),
            moves=rows_of(self.moves, rows),
        )

    def in_order_of_arrival(self) -> Self:
        assert self.arrivals is not None
        if (self.arrivals[1:] > self.arrivals[:-1]).all():
            return self
        return self.take(self.arrivals.argsort(kind="stable"))


def rows_of(column: Any, rows: np.ndarray | slice) -> Any:
    """Some rows of a series or an array that may be absent."""
    if column is None:
        return None
    return column[rows]


def concatenate(tables: list[Table]) -> Table:
    """Stored rows of one schema, in order."""
    first = tables[0]
    if len(tables) == 1:
        return first
    return Table(
        first.schema,
        np.concatenate([table.numbers for table in tables]),
        tuple(map(pl.concat, zip(*(table.texts for table in tables), strict=True))),
        tuple(map(pl.concat, zip(*(table.metadata for table in tables), strict=True))),
        pl.concat([table.labels for table in tables if table.labels is not None]),
        pl.concat([table.ids for table in tables if table.ids is not None]),
        **{name: _joined(tables, name) for name in ("weights", "vectors", "corrections", "arrivals", "moves")},
    )


def _joined(tables: list[Table], name: str) -> Any:
    """An array that is 0 for the rows of a table that lacks it."""
    arrays = [getattr(table, name) for table in tables]
    if all(array is None for array in arrays):
        return None
    return np.concatenate(
        [np.zeros(len(table), bool) if array is None else array for table, array in zip(tables, arrays, strict=True)]
    )


def side_by_side(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """So that one call to polars serves them all. Each call has a fixed cost of about 0.1 ms."""
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})
