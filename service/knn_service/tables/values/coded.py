"""Features that are measured as numbers but sent and shown as something else: dates and ordered categories."""

from typing import Any

from knn_service.tables.table import Feature
from knn_service.tables.values.scalars import datetime_seconds, shown_category, shown_datetime


def coded_number(feature: Feature, cell: Any) -> float | None:
    """The number for a plainly written cell; None for one that needs the typing rules."""
    if type(cell) is not str:
        return None
    if feature.type == "datetime":
        return datetime_seconds(cell)
    return feature.order.index(cell) if cell in feature.order else None


def shown_coded(feature: Feature, number: float) -> Any:
    if feature.type == "datetime":
        return shown_datetime(number)
    return shown_category(feature.order[round(number)], feature.kind)
