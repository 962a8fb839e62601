"""Rows as they were sent, and what the caller said about their columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class JsonRows:
    """The arrays of a JSON body: parsed lists, or the unparsed arrays that `split_body` cuts out of a large one."""

    rows: Sequence[Any]
    labels: Sequence[Any] | None = None
    row_ids: Sequence[Any] | None = None
    feature_names: Sequence[str] | None = None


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
    max_bytes: int = 2**30  # the most that a compressed file may expand to


Source = JsonRows | File


@dataclass(frozen=True)
class Roles:
    """The columns whose part the caller named at fitting. The rest are inferred."""

    label_column: str | None = None
    id_column: str | None = None
    weight_column: str | None = None
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    metadata: Sequence[str] = ()
    ignore: Sequence[str] = ()
