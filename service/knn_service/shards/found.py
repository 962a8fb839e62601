"""What shards tell of their nearest rows, and the best of several such answers."""

from typing import Any, NamedTuple

import numpy as np

from knn_service.model.filtering.conditions import Conditions
from knn_service.search import merge


class Candidates(NamedTuple):
    """What a vote and a list of neighbors need to know of some rows, as flat arrays."""

    arrivals: np.ndarray
    targets: np.ndarray
    ids: np.ndarray
    weights: np.ndarray | None
    scores: np.ndarray | None


class Found(NamedTuple):
    """Some shards' nearest rows for some queries. `candidates` has an entry for each cell of `distances`."""

    distances: np.ndarray
    is_row: np.ndarray
    candidates: Candidates
    findings: list[tuple[Conditions, set[Any]]]  # of `where`, in each shard


def best_of(found: list[Found]) -> Found:
    """By distance and then by arrival, as one machine has it."""
    shape = found[0].distances.shape
    distances = np.full(shape, np.inf)
    rows = np.full(shape, -1)
    arrivals = np.full(shape, np.iinfo(np.int64).max)
    cells = np.arange(distances.size).reshape(shape)
    for place, each in enumerate(found):
        own = np.where(each.is_row, cells, -1)
        merge(distances, rows, arrivals, each.distances, own, each.candidates.arrivals, place * cells.size)
    candidates = joined([each.candidates for each in found])
    kept = (None if column is None else column[rows.ravel()] for column in candidates)
    findings = [finding for each in found for finding in each.findings]
    return Found(distances, rows >= 0, Candidates(*kept), findings)  # type: ignore[arg-type]


def joined(parts: list[Candidates]) -> Candidates:
    columns = (None if column[0] is None else np.concatenate(column) for column in zip(*parts, strict=True))
    return Candidates(*columns)  # type: ignore[arg-type]
