"""The columns that a result can have. Each has an entry for every row, and knows its own forms and size."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import orjson
import polars as pl

from knn_service import quality, work
from knn_service.model import Model, Neighbors, Prediction, Queries, Weights, explain
from knn_service.predict.options import PredictOptions, SearchOptions
from knn_service.predict.tally import Tally
from knn_service.tables import DTYPES, category_text, plain_cells

VALUE_BYTES = 20  # a number, id or label as text
TEXT_BYTES = 300
COLUMN_BYTES = 10_000  # what a column of a file takes to write, whatever its rows
SET_BYTES = 8 * VALUE_BYTES  # a prediction set or an interval as Python objects


class Neighborhoods:
    """Some queries with their neighbors: what all the columns of a result are computed from."""

    __slots__ = (
        "_prediction",
        "coverage",
        "model",
        "n_shown",
        "neighbors",
        "points",
        "queries",
        "start",
        "tally",
        "weights",
    )

    def __init__(
        self,
        model: Model,
        queries: Queries,
        neighbors: Neighbors,
        weights: Weights,
        coverage: float,
        n_shown: int,
        tally: Tally,
    ) -> None:
        self.model = model
        self.queries = queries
        self.start = 0  # among the queries
        self.points = queries.points
        self.neighbors = neighbors
        self.weights = weights
        self.coverage = coverage
        self.n_shown = n_shown
        self.tally = tally
        self._prediction: Prediction | None = None

    @property
    def prediction(self) -> Prediction:
        """The vote, which is taken once and only if a column needs it."""
        if self._prediction is None:
            self._prediction = self.model.vote(self.neighbors, self.weights)
            self.tally.outcomes.append(self._prediction.outcomes.copy())
        return self._prediction

    def take(self, rows: slice) -> "Neighborhoods":
        part = Neighborhoods(
            self.model, self.queries, self.neighbors.take(rows), self.weights, self.coverage, self.n_shown, self.tally
        )
        part.start = self.start + rows.start
        part.points = self.points[rows]
        return part

    def reasons(self) -> list[str | None]:
        """Why each row was skipped, if it was."""
        return list(map(self.queries.skipped.get, range(self.start, self.start + len(self.points))))

    def unless_skipped(self, values: list[Any], instead: Any) -> list[Any]:
        if not self.queries.skipped:
            return values
        return [instead if reason else value for value, reason in zip(values, self.reasons(), strict=True)]


class ResultColumn(ABC):
    """One thing that is said about each row. Encoders ask for the form that suits their format."""

    name: ClassVar[str]
    option: ClassVar[str] = ""  # that asks for it
    is_tabular: ClassVar[bool] = True
    needs_calibration: ClassVar[bool] = False

    def __init__(self, found: Neighborhoods) -> None:
        self.found = found

    @abstractmethod
    def to_list(self) -> list[Any]:
        """Plain Python values, with None where there is no answer."""

    def to_json(self) -> Any:
        """`to_list`, or an array that encodes as the same JSON in less time."""
        return self.to_list()

    def to_array(self) -> np.ndarray:
        return np.array(self.to_list(), np.float64)

    def to_series(self) -> dict[str, pl.Series]:
        """As one or more columns of a flat table."""
        return {self.name: pl.Series(self.to_array(), nan_to_null=True)}

    @staticmethod
    def width(model: Model, k: int) -> int:
        """The values of one row in an array."""
        return 1

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        """About how long one row is as text."""
        return VALUE_BYTES // 2


class PredictedLabels(ResultColumn):
    """The winning label, or the neighbors' mean."""

    name = "predictions"

    def to_list(self) -> list[Any]:
        return self.found.prediction.labels()

    def to_array(self) -> np.ndarray:
        return self._labels().to_numpy(writable=True)

    def to_series(self) -> dict[str, pl.Series]:
        return {"prediction": self._labels()}

    def _labels(self) -> pl.Series:
        model = self.found.model
        outcomes = pl.Series(self.found.prediction.outcomes, nan_to_null=True)
        if not model.rows.classes:
            return outcomes
        labels = pl.Series(model.rows.classes.values, dtype=DTYPES[model.schema.label_kind])
        return labels.gather(outcomes.set(outcomes < 0, None))


class Probabilities(ResultColumn):
    """Each class's share of the vote. A list has the classes that got votes, and an array all, in ascending order."""

    name = "probabilities"
    option = "probabilities"

    def to_list(self) -> list[Any]:
        return self.found.prediction.probabilities()

    def to_array(self) -> np.ndarray:
        matrix = self.found.prediction.probability_matrix()
        if self.found.queries.skipped:
            matrix[[reason is not None for reason in self.found.reasons()]] = np.nan
        return matrix

    def to_series(self) -> dict[str, pl.Series]:
        classes = self.found.model.rows.classes
        assert classes
        work.reserve(COLUMN_BYTES * len(classes.codes))
        shares = zip(classes.ascending, self.to_array().T, strict=True)
        return {f"probability_{category_text(label)}": pl.Series(share, nan_to_null=True) for label, share in shares}

    @staticmethod
    def width(model: Model, k: int) -> int:
        return model.n_classes

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return 2 * VALUE_BYTES * min(k, model.n_classes)


class Spread(ResultColumn):
    """In regression, the weighted standard deviation of the neighbors' labels."""

    name = "spread"
    option = "probabilities"

    def to_list(self) -> list[Any]:
        return self.found.prediction.spread()

    def to_array(self) -> np.ndarray:
        return self.found.prediction.deviations()


class Explanations(ResultColumn):
    """The neighbors as they were uploaded, each with its share of the vote and what made it near."""

    name = "explanations"
    option = "explain"
    is_tabular = False

    def to_list(self) -> list[Any]:
        found = self.found
        queries = found.queries
        if len(found.points) < len(queries.points):
            queries = queries.take(slice(found.start, found.start + len(found.points)))
        return explain(found.model.rows, found.prediction, queries, found.n_shown)

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return (3 if model.state.guide else 2) * k * record_bytes(model)


class PredictionSets(ResultColumn):
    """Labels among which the true one is as often as `coverage` says."""

    name = "prediction_sets"
    option = "coverage"
    needs_calibration = True

    def to_list(self) -> list[Any]:
        found = self.found
        return found.unless_skipped(
            quality.prediction_sets(found.model, found.prediction, found.coverage, found.weights), []
        )

    def to_series(self) -> dict[str, pl.Series]:
        work.reserve(len(self.found.points) * SET_BYTES)
        return {"prediction_set": pl.Series([orjson.dumps(labels).decode() for labels in self.to_list()])}

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return VALUE_BYTES * min(k, model.n_classes)


class Intervals(ResultColumn):
    """In regression, a range that holds the truth as often as `coverage` says."""

    name = "intervals"
    option = "coverage"
    needs_calibration = True

    def to_list(self) -> list[Any]:
        found = self.found
        return found.unless_skipped(
            quality.intervals(found.model, found.prediction, found.coverage, found.weights), [None, None]
        )

    def to_series(self) -> dict[str, pl.Series]:
        work.reserve(len(self.found.points) * SET_BYTES)
        low, high = self.to_array().T
        return {"interval_low": pl.Series(low, nan_to_null=True), "interval_high": pl.Series(high, nan_to_null=True)}

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return 2 * VALUE_BYTES


class Novelty(ResultColumn):
    """The share of training rows that lie closer to their neighbors."""

    name = "novelty"
    option = "novelty"
    needs_calibration = True

    def to_list(self) -> list[Any]:
        return self.found.unless_skipped(quality.novelty(self.found.model, self.found.neighbors), None)


class Kept(ResultColumn):
    """The columns of the rows that the caller asked to have back, to join the answer by."""

    name = "kept"
    option = "keep"

    def to_list(self) -> list[Any]:
        columns = self.to_series()
        return [dict(zip(columns, row, strict=True)) for row in zip(*map(plain_cells, columns.values()), strict=True)]

    def to_series(self) -> dict[str, pl.Series]:
        found = self.found
        return {name: cells.slice(found.start, len(found.points)) for name, cells in found.queries.kept.items()}

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return 2 * VALUE_BYTES


class Reasons(ResultColumn):
    """Why a row got no answer, and null for the others."""

    name = "reasons"
    option = "on_error"

    def to_list(self) -> list[Any]:
        return self.found.reasons()

    def to_series(self) -> dict[str, pl.Series]:
        return {"warning": pl.Series(self.to_list(), dtype=pl.String)}


class _OfEachNeighbor(ResultColumn):
    """An array has k entries a row. A list ends where a filter left no more neighbors."""

    is_tabular = False

    def to_list(self) -> list[Any]:
        counts = np.count_nonzero(self.found.neighbors.rows >= 0, axis=1).tolist()
        return [row[:count] for row, count in zip(self.to_array().tolist(), counts, strict=True)]

    def to_json(self) -> Any:
        if self.found.neighbors.has_gaps:
            return self.to_list()
        values = self.to_array()
        return values.tolist() if values.dtype == object else np.ascontiguousarray(values)

    @staticmethod
    def width(model: Model, k: int) -> int:
        return k

    @staticmethod
    def text_bytes(model: Model, k: int) -> int:
        return k * VALUE_BYTES * 3 // 4


class NeighborIds(_OfEachNeighbor):
    """Nearest first. In an array, an absent neighbor is -1 or, among text ids, empty."""

    name = "ids"

    def to_array(self) -> np.ndarray:
        neighbors = self.found.neighbors
        ids = self.found.model.rows.ids(neighbors.rows)
        if not neighbors.has_gaps:
            return ids
        return np.where(neighbors.rows < 0, "" if ids.dtype == object else -1, ids)


class Distances(_OfEachNeighbor):
    """Measured after scaling. In an array, an absent neighbor is infinitely far."""

    name = "distances"

    def to_array(self) -> np.ndarray:
        return self.found.neighbors.distances


def columns_for(model: Model, options: SearchOptions) -> list[type[ResultColumn]]:
    """The columns that these options ask for, in the order in which they are given."""
    columns: list[type[ResultColumn]] = [NeighborIds, Distances]
    if isinstance(options, PredictOptions):
        columns = _of_prediction(model, options)
    if options.keep:
        columns.insert(0, Kept)
    if options.on_error == "null":
        columns.append(Reasons)
    return columns


def _of_prediction(model: Model, options: PredictOptions) -> list[type[ResultColumn]]:
    classifies = model.rows.classes is not None
    columns: list[type[ResultColumn]] = [PredictedLabels]
    if options.probabilities:
        columns.append(Probabilities if classifies else Spread)
    if options.explain:
        columns.append(Explanations)
    if options.coverage:
        columns.append(PredictionSets if classifies else Intervals)
    if options.novelty:
        columns.append(Novelty)
    return columns


def record_bytes(model: Model) -> int:
    """About how long one training row is as text."""
    schema = model.schema
    return VALUE_BYTES * (2 + len(schema.features) + len(schema.metadata)) + TEXT_BYTES * len(schema.prose)
