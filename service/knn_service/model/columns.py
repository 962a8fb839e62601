"""A training column by its name, whatever its part: a feature, metadata, the label, the id or the weight."""

import numpy as np
import polars as pl

from knn_service.errors import listing, refusal, shorten
from knn_service.model.rows import Rows
from knn_service.tables import DTYPES, as_instants


def column_named(rows: Rows, name: str, field: str) -> pl.Series:
    """Of every row, in order of arrival: numbers, seconds or ranks for a numeric feature, and text for a category."""
    schema = rows.schema
    everyone = rows.all()
    if name in schema.metadata:
        place = list(schema.metadata).index(name)
        return rows.column(lambda block: block.metadata[place], everyone, DTYPES[schema.metadata[name]])
    if name not in schema.names:
        known = listing([*schema.names, *schema.metadata], 30)
        raise refusal(field, f"There is no feature or metadata column '{shorten(name)}'; the model has {known}.")
    place = schema.places[schema.names.index(name)]
    values = rows.feature(place)
    if place >= len(schema.numeric):
        return rows.categories[place - len(schema.numeric)].decode(values.astype(np.int64), pl.String())
    column = pl.Series(values, dtype=pl.Float64)
    if not rows.missing[place]:
        return column
    return column.set(pl.Series(rows.gather(lambda block, own: block.missing_in(place, own), everyone)), None)


def instants_named(rows: Rows, name: str, field: str) -> np.ndarray:
    """The column as numbers that are in the order of time, with NaN for a gap."""
    column = column_named(rows, name, field)
    instants = as_instants(name, column)
    if instants is None:
        raise refusal(
            field, f"Column '{shorten(name)}' holds neither numbers nor dates in one clear order; name another."
        )
    return instants.to_numpy()
