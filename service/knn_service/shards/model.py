"""A sharded model as the predictor sees it: one that finds its neighbors elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from knn_service import work
from knn_service.matrices import NO_ROWS
from knn_service.model import Asking, Model, Neighbors, Queries
from knn_service.model.rows import Rows
from knn_service.shards.cluster import Shards
from knn_service.shards.found import Candidates, Found, best_of, joined
from knn_service.shards.plan import Plan
from knn_service.shards.shard import Shard, nearest
from knn_service.tables import Notice, Table, concatenate

QUERY_CELLS = 1 << 19  # that are sent at once
CANDIDATES = 1 << 22  # that come back at once, from all the workers
CANDIDATE_BYTES = 80


class ShardedModel(Model):
    """It is read-only, and `rows` holds just its `first` row, under the vocabularies and counts of all."""

    is_sharded = True
    worst_microseconds = math.inf

    def __init__(self, plan: Plan, first: Table, shards: Shards, total_bytes: int, totals: list[float] | None) -> None:
        whole = plan.no_rows
        rows = whole.adding(first)
        vocabularies = tuple(
            replace(own, counts=np.pad(each.counts, (0, len(own.values) - len(each.values))))
            for own, each in zip(rows.vocabularies, whole.vocabularies, strict=True)
        )
        super().__init__(
            plan.state, replace(rows, classes=whole.classes, vocabularies=vocabularies, missing=whole.missing)
        )
        self.n_rows = plan.census.n_rows
        self.plan = plan
        self.shards = shards
        self.totals = totals  # as from `class_totals`, if the vote needs them
        self._total_bytes = total_bytes

    @property
    def total_bytes(self) -> int:
        return self._total_bytes

    def check_ready(self) -> None:
        self.shards.ask(Shard.nbytes)

    def class_totals(self, earlier: np.ndarray | None = None) -> np.ndarray:
        return np.array(self.totals)

    def cost(self, n_queries: int, asking: Asking) -> float:
        """It waits for other machines, so it is never quick work."""
        return math.inf

    def own_queries(self, ids: Sequence[str | int]) -> tuple[Queries, np.ndarray]:
        """Its `own_rows` are arrivals."""
        own = self._of_rows([table for table in self.shards.ask(Shard.rows_of_ids, ids) if len(table)])
        queries, are_unknown = own.own_queries(ids)
        assert queries.own_rows is not None
        return queries._replace(own_rows=own.rows.arrivals(queries.own_rows)), are_unknown

    def nearest(self, queries: Queries, asking: Asking) -> tuple[Model, Neighbors, Sequence[Notice]]:
        count = asking.n_needed(queries)
        points = queries.points
        n_answers = self.shards.most_answers
        size = max(1, min(QUERY_CELLS // points.shape[1], CANDIDATES // (count * n_answers)))
        work.reserve(CANDIDATE_BYTES * count * (len(points) + min(size, len(points)) * n_answers))
        best = [
            best_of(self.shards.ask_workers(partial(nearest, points[some], count, asking)))
            for some in work.slices(len(points), size)
        ]
        distances = np.concatenate([each.distances for each in best])
        candidates = joined([each.candidates for each in best])
        rows = np.where(
            np.concatenate([each.is_row for each in best]), np.arange(distances.size).reshape(-1, count), -1
        )
        neighbors = self.as_neighbors(points, distances, rows)
        if queries.own_rows is not None:
            neighbors = neighbors.without(candidates.arrivals[rows] == queries.own_rows[:, None], asking.k + 1)
        neighbors = neighbors.first(asking.k)
        if asking.shows_rows:
            return *self._with_whole_rows(neighbors, candidates), _warnings(best[0])
        return self._around(_VotingRows(**_fields_of(self.rows), candidates=candidates)), neighbors, _warnings(best[0])

    def _with_whole_rows(self, neighbors: Neighbors, candidates: Candidates) -> tuple[Model, Neighbors]:
        """The neighbors are fetched, and become the rows of a small model of their own."""
        is_row = neighbors.rows >= 0
        arrivals, numbers = np.unique(candidates.arrivals[neighbors.rows[is_row]], return_inverse=True)
        work.reserve(2 * len(arrivals) * self.rows.row_bytes)
        by_shard = np.split(arrivals, arrivals.searchsorted(self.plan.starts[1:]))
        calls = {place: (own,) for place, own in enumerate(by_shard) if len(own)}
        neighbors.rows[is_row] = numbers
        return self._of_rows(self.shards.ask_each(Shard.rows_that_arrived_as, calls) if calls else []), neighbors

    def _of_rows(self, tables: list[Table]) -> Model:
        return self._around(self.plan.no_rows.adding(concatenate(tables)) if tables else self.rows)

    def _around(self, rows: Rows) -> Model:
        model = Model(self.state, rows)
        model.rules = self.rules
        return model


@dataclass(frozen=True)
class _VotingRows(Rows):
    """Of each row number, only what a vote and a list of neighbors read."""

    candidates: Candidates = field(kw_only=True)

    @cached_property
    def corrections(self) -> np.ndarray:
        return NO_ROWS

    def targets(self, rows: np.ndarray) -> np.ndarray:
        return self.candidates.targets[rows]

    def ids(self, rows: np.ndarray) -> np.ndarray:
        return self.candidates.ids[rows]

    def weights(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.candidates.weights is None else self.candidates.weights[rows]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        assert self.candidates.scores is not None
        return self.candidates.scores[rows]


def _fields_of(rows: Rows) -> dict[str, Any]:
    return {name: getattr(rows, name) for name in Rows.__dataclass_fields__}


def _warnings(found: Found) -> list[Notice]:
    """A value is absent only if no shard has it."""
    findings = found.findings
    if not findings:
        return []
    conditions = max((each for each, _ in findings), key=lambda each: len(each.warnings))
    return conditions.warnings_beside([present for _, present in findings])
