"""One partition's rows on a worker, and what it tells of those that are nearest."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from knn_service.model import Asking, Filter, Model, find_ids
from knn_service.shards.found import Candidates, Found, best_of
from knn_service.shards.plan import Plan
from knn_service.tables import Table, from_parquet, to_parquet


class Shard:
    """An ordinary model of some of the rows. Dask moves or spills it as those rows, since an index holds addresses."""

    def __init__(self, plan: Plan, table: Table) -> None:
        self._plan = plan
        self.model = Model(plan.state, plan.no_rows.adding(table))

    @classmethod
    def from_bytes(cls, plan: Plan, data: bytes) -> "Shard":
        return cls(plan, from_parquet(data, plan.state.columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard.from_bytes, (self._plan, to_parquet(self.model.rows.table()))

    def nbytes(self) -> int:
        return self.model.rows.parts[0].block.nbytes

    def nearest(self, points: np.ndarray, count: int, asking: Asking, within: np.ndarray) -> Found:
        rows = self.model.rows
        where = Filter(rows, asking.where) if asking.where else None
        found = self.model.search(points, count, where.selections()[0] if where else None, within)
        numbers = found.rows.ravel()
        scores = None if found.scores is None else rows.scores(numbers)
        candidates = Candidates(
            rows.arrivals(numbers), rows.targets(numbers), rows.ids(numbers), rows.weights(numbers), scores
        )
        return Found(found.distances, found.rows >= 0, candidates, [where.findings()] if where else [])

    def rows_that_arrived_as(self, arrivals: np.ndarray) -> Table:
        return self.model.rows.table(self.model.rows.arrived_as(arrivals))

    def rows_of_ids(self, ids: Sequence[str | int]) -> Table:
        numbers = find_ids(self.model.rows, ids)
        return self.model.rows.table(np.unique(numbers[numbers >= 0]))

    def class_totals(self, earlier: np.ndarray | None) -> np.ndarray:
        return self.model.class_totals(earlier)


def nearest(points: np.ndarray, count: int, asking: Asking, shards: Iterable[tuple[int, Shard]]) -> Found:
    """Among a worker's shards. Each is searched only as far as the best rows so far."""
    within = np.full(len(points), np.inf if asking.max_distance is None else asking.max_distance)
    best: Found | None = None
    for _, shard in shards:
        found = shard.nearest(points, count, asking, within)
        best = found if best is None else best_of([best, found])
        within = np.minimum(within, best.distances[:, -1])
    assert best is not None
    return best


sizeof.register(Shard)(Shard.nbytes)
