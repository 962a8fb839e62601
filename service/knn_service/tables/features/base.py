"""What every type of feature has to say about itself."""

from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from knn_service.tables.table import Feature, Kind, Schema
from knn_service.tables.untyped import Column


class Type(ABC):
    """One feature's way between what callers send and see, and what a model holds: a Float64 or a String."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature

    @property
    def shown_kind(self) -> Kind:
        return self.feature.kind

    @abstractmethod
    def read(self, sent: Column, schema: Schema, model: str) -> pl.Series:
        """The cells as they are held, with null for a gap. `model` is its name in an error."""

    @abstractmethod
    def plain(self, cell: Any) -> Any:
        """`read`, in a microsecond, for a JSON value that is plainly written. None for one that needs the rules."""

    @abstractmethod
    def shown(self, held: Any) -> Any:
        """As it was uploaded."""

    def compared(self, sent: Column) -> pl.Series:
        """`read` for the values of a filter, with null for any that the feature cannot have."""
        return sent.cells

    def exported(self, held: pl.Series) -> pl.Series:
        return held

    def imported(self, exported: pl.Series) -> pl.Series:
        return exported


def or_gap(sent: Column) -> str:
    """The end of an error's advice."""
    return f"or {'send null' if sent.origin.syntax == 'json' else 'leave the cell empty'} if it is missing"
