"""The one way from rows to an answer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knn_service import quality, work
from knn_service.errors import Fault, Invalid, refusal
from knn_service.model import Asking, Model, Neighbors, Queries, check_k, no_such_row
from knn_service.predict.columns import Explanations, Neighborhoods, ResultColumn, columns_for
from knn_service.predict.options import PredictOptions, SearchOptions
from knn_service.predict.tally import Tally
from knn_service.tables import JsonRows, Notice, Source, apply_schema

PLAIN_CELLS = 2**15  # past this, reading rows as a table is quicker than taking them one by one
SEARCH_BYTES = 48  # for each neighbor of each row, while it is found and votes
MICROSECONDS_A_BYTE = 0.02  # to build an answer
MOST_SHOWN = 10  # neighbors, where the fit chose a large k
TEXT_SHARE = 0.1  # of that time, for a byte that is only copied


class Result(NamedTuple):
    """What a `Predictor` found. Its columns are computed on demand, so an encoder can take a few rows at a time."""

    kinds: Sequence[type[ResultColumn]]
    found: Neighborhoods
    warnings: list[Notice]
    n_warnings: int

    @property
    def n_rows(self) -> int:
        return len(self.found.points)

    def columns(self, rows: slice | None = None) -> dict[str, ResultColumn]:
        found = self.found
        if rows is not None and rows.stop - rows.start < len(found.points):
            found = found.take(rows)
        return {kind.name: kind(found) for kind in self.kinds}


class Predictor:
    """One question to one model, with its defaults settled. Every interface predicts through it.

    The result has the columns that the options ask for, unless `columns` names others. A `discreet` one gives no
    warning that tells what the training rows hold. `tally` is of the last result.
    """

    tally: Tally

    def __init__(
        self,
        model: Model,
        options: SearchOptions,
        columns: Sequence[type[ResultColumn]] | None = None,
        *,
        discreet: bool = False,
    ) -> None:
        self.model = model
        self.options = options
        self._encoder = model.discreet_encoder if discreet else model.encoder
        self.columns = columns_for(model, options) if columns is None else columns
        self.k = options.k or model.settings.k
        self.weights = model.settings.weights
        self.coverage = 0.0
        self.n_shown = min(self.k, MOST_SHOWN) if model.state.chooses_k else self.k
        if isinstance(options, PredictOptions):
            self.weights = options.weights or self.weights
            self.coverage = options.coverage or 0.0
            self.n_shown = min(self.k, options.max_neighbors or self.n_shown)
        check_k(self.k, model.n_rows)
        self._asking = Asking(self.k, self.weights, options.where, options.max_distance, Explanations in self.columns)
        self.row_text_bytes = 0
        self._needs_calibration = False
        for column in self.columns:
            self.row_text_bytes += column.text_bytes(model, self.n_shown if column is Explanations else self.k)
            self._needs_calibration |= column.needs_calibration
        if self._needs_calibration and model.is_sharded:
            field = "coverage" if self.coverage else "novelty"
            raise refusal(field, f"A sharded model has no {field}, which is calibrated on all rows at once; remove it.")

    @property
    def row_array_bytes(self) -> int:
        return 8 * sum(column.width(self.model, self.k) for column in self.columns)

    def cost(self, n_rows: int) -> float:
        """Roughly the microseconds that so many rows take, from their points to their answer as text."""
        model = self.model
        if self._needs_calibration and not quality.is_calibrated(
            model, self.k, self.weights if self.coverage else None
        ):
            return math.inf
        longest = model.rows.longest_text if Explanations in self.columns else model.rows.longest_name
        size = self.row_text_bytes + self.n_shown * TEXT_SHARE * longest
        return model.cost(n_rows, self._asking) + n_rows * size * MICROSECONDS_A_BYTE

    def read(self, source: Source | None, model_id: str = "") -> Queries:
        """Rows, or else the training rows of `ids`, as points of the model's space. `model_id` is for errors."""
        if (source is None) == (self.options.ids is None):
            raise refusal("rows", "Give rows to ask about, or the ids of training rows, and not both.")
        if source is None:
            return self._read_own()
        queries = self.read_plain(source)
        if queries is not None:
            return queries
        keep = list(dict.fromkeys(self.options.keep or ()))
        skips = self.options.on_error == "null"
        table = apply_schema(source, self.model.schema, "predict", model_id=model_id, keep=keep, skip_bad_rows=skips)
        return self._encoder.of_table(table, skip_bad_rows=skips)

    def _read_own(self) -> Queries:
        ids = self.options.ids
        assert ids
        quality.check_rows_to_spare(self.model, self.k)
        queries, are_unknown = self.model.own_queries(ids)
        unknown = np.flatnonzero(are_unknown).tolist()
        if unknown and self.options.on_error != "null":
            raise no_such_row(ids[unknown[0]])
        return queries.skipping({row: no_such_row(ids[row]).detail for row in unknown})

    def is_plain(self, source: JsonRows) -> bool:
        """Whether these are a few parsed rows, which may be read one by one."""
        if type(source.rows) is not list or source.feature_names or source.conventions or self.options.keep:
            return False
        if self.options.ids:
            return False
        return len(source.rows) * len(self.model.schema.features) <= PLAIN_CELLS

    def read_plain(self, source: Source) -> Queries | None:
        """`read`, if the source is a few rows that need no typing rule. That takes microseconds."""
        if type(source) is JsonRows and self.is_plain(source):
            return self.read_parsed(source.rows)
        return None

    def read_parsed(self, rows: Sequence[Any]) -> Queries | None:
        """The rows of any number of plain sources, unless one of them needs a typing rule."""
        return self._encoder.of_plain(rows)

    def predict(self, queries: Queries) -> Result:
        work.reserve(SEARCH_BYTES * len(queries.points) * self.k)
        model, neighbors, warnings = self.model.nearest(queries, self._asking)
        if warnings:
            queries = queries.warning_of([*warnings])
        if not neighbors.farthest < math.inf:
            queries = queries.skipping(self._overflows(neighbors))
        if queries.skipped:
            neighbors.distances[list(queries.skipped)] = math.inf
            neighbors.rows[list(queries.skipped)] = -1
        self.tally = Tally(len(queries.points), queries.unusual)
        found = Neighborhoods(model, queries, neighbors, self.weights, self.coverage, self.n_shown, self.tally)
        return Result(self.columns, found, queries.warnings, queries.n_warnings)

    def _overflows(self, neighbors: Neighbors) -> dict[int, str]:
        """An infinite distance is an error, unless it stands for a neighbor that a filter left out."""
        overflowed = ~np.isfinite(neighbors.distances)
        if self.options.is_filtered:
            overflowed &= neighbors.rows >= 0
        reasons = {}
        for row in np.flatnonzero(overflowed.any(axis=1)).tolist():
            reasons[row] = (
                f"Row {row} is so far from the training rows that its distance passes 1e308; check its units."
            )
            if self.options.on_error != "null":
                raise Invalid(reasons[row], [Fault("rows", "distance overflows", row=row)])
        return reasons
