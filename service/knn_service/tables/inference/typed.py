"""What inference makes of one column."""

from dataclasses import dataclass, field

import polars as pl

from knn_service.tables.notices import about_column
from knn_service.tables.table import Feature, Markers, Notice


@dataclass(frozen=True)
class Typed:
    """One column for `infer_table` and the survey.

    With `feature` it is a feature. With only `values` it is metadata, and with neither it is left out.
    """

    values: pl.Series | None = None
    feature: Feature | None = None
    warnings: list[Notice] = field(default_factory=list)
    markers: Markers | None = None
    is_prose: bool = False  # that nobody listed under text


def no_value(name: str) -> list[Notice]:
    return [about_column(name, "has no value and was left out")]
