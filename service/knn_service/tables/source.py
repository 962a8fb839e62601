"""Rows as they were sent, and what the caller said about how to read them and about their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field, StrictBool

from knn_service.tables.conventions import Conventions
from knn_service.tables.values.scalars import scalar_text
from knn_service.validation import Cell, Frozen, Names

NO_LIMIT = 2**62


class JsonRows(NamedTuple):
    """Rows as lists or dicts of plain values: parsed already, or unparsed arrays that the scanner found."""

    rows: Sequence[Any]
    labels: Sequence[Any] | None = None
    row_ids: Sequence[Any] | None = None
    feature_names: Sequence[str] | None = None
    conventions: Conventions | None = None


@dataclass(frozen=True)
class File:
    """A file's bytes, without any content encoding. `encoding` is the field of that name or the declared charset."""

    data: bytes
    media_type: str | None = None
    filename: str | None = None
    feature_names: Sequence[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    max_bytes: int = NO_LIMIT  # the most that a compressed file may expand to
    sheet: str | None = None
    conventions: Conventions | None = None


@dataclass(frozen=True)
class ColumnarFile:
    """A Parquet or Arrow file that has been parsed, to tell an export from a plain table without reading it twice."""

    frame: pl.DataFrame
    metadata: Mapping[str, str]
    unreadable: Mapping[str, str]  # the type of each column that stands in the frame as nulls
    max_bytes: int
    conventions: Conventions | None = None


class InMemory(NamedTuple):
    """An array or a frame, from Python or from a /v2 tensor. The columns of an array go by position."""

    rows: np.ndarray | pl.DataFrame
    labels: pl.Series | None = None
    row_ids: pl.Series | None = None
    feature_names: Sequence[str] | None = None
    conventions: Conventions | None = None


Source = JsonRows | File | ColumnarFile | InMemory


class ReadOptions(Frozen):
    """How to read the rows."""

    feature_names: Names | None = Field(None, description="Names for array rows, or for a file with no header.")
    separator: str | None = Field(None, description="The character between the cells of a text file.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of a text file.")
    encoding: str | None = Field(None, description="The encoding of a text file, such as windows-1252.")
    sheet: str | None = Field(None, description="The name of the workbook's sheet that holds the table.")
    missing: Annotated[list[Cell], Field(max_length=100)] | None = Field(
        None, description="Further markers of a missing value, such as -9999, in any column."
    )
    day_first: StrictBool | None = Field(None, description="Whether 01/02/2024 is in February.")

    @cached_property
    def conventions(self) -> Conventions | None:
        if not self.missing and self.day_first is None:
            return None
        return Conventions(tuple(scalar_text(marker).strip() for marker in self.missing or ()), self.day_first)

    def file(
        self, data: bytes, media_type: str | None, filename: str | None, *, charset: str = "", max_bytes: int = NO_LIMIT
    ) -> File:
        """A file that is to be read with these options."""
        return File(
            data,
            media_type,
            filename,
            feature_names=self.feature_names,
            separator=self.separator,
            decimal=self.decimal,
            encoding=self.encoding or charset or None,
            max_bytes=max_bytes,
            sheet=self.sheet,
            conventions=self.conventions,
        )


@dataclass(frozen=True)
class Roles:
    """The columns whose part the caller named at fitting. The rest are inferred."""

    label_column: str | None = None
    id_column: str | None = None
    weight_column: str | None = None
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    metadata: Sequence[str] = ()
    ignore: Sequence[str] = ()
    ordered: Mapping[str, Sequence[Cell]] = field(default_factory=dict)
    labels_are_classes: bool = False  # so that $5 and $10 stay text
