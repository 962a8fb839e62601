"""What a model predicted for labeled rows: for its own, each held out, or for test rows."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from knn_service import work
from knn_service.errors import listing
from knn_service.model import Model, Neighbors
from knn_service.quality.held_out import scorers
from knn_service.quality.metrics import Shares
from knn_service.quality.split import Split, pieces
from knn_service.quality.tuning.cross_validation import SOME_KS
from knn_service.quality.tuning.trials import outcomes_of, true_targets
from knn_service.tables import Notice, Table

CHART_K = 30
MOST_COMPARED = 2 * 10**12  # scored rows, times training rows, times dimensions
LEAST_SAMPLE = 20_000
Searches = Iterable[tuple[Model, np.ndarray, Neighbors]]


class Scored(NamedTuple):
    """Classes go by their places in `labels`, which are in ascending order. For regression that list is empty."""

    places: np.ndarray  # among the training rows, or the test rows
    labels: list[Any]
    truth: np.ndarray
    outcomes: np.ndarray
    shares: Shares
    losses_by_k: dict[int, float]  # the mean error rate, or squared error
    warnings: list[Notice]


def affordable(model: Model, places: np.ndarray) -> np.ndarray:
    """These places or, where scoring them would take too long, a fixed sample. Every row still votes."""
    most = max(LEAST_SAMPLE, MOST_COMPARED // (model.n_rows * len(model.rows.space.factors)))
    return places if len(places) <= most else np.sort(np.random.default_rng(0).choice(places, most, replace=False))


def score_own_rows(model: Model, split: Split, places: np.ndarray) -> Scored:
    ks = _chart_ks(model, model.n_rows - 1)

    def searches() -> Iterator[tuple[Model, np.ndarray, Neighbors]]:
        for scorer, own in scorers(model, split, places):
            for some, neighbors in split.neighbors(scorer, places[own], max(ks[-1], scorer.settings.k)):
                yield scorer, own[some], neighbors

    labels = model.rows.classes.ascending if model.rows.classes else []
    scored = _collected(searches(), true_targets(model, places), ks, np.arange(len(labels)))
    return scored._replace(places=places[scored.places], labels=labels)


def score_test_rows(model: Model, table: Table) -> Scored:
    assert table.labels is not None
    queries = model.encoder.of_table(table)
    ks = _chart_ks(model, model.n_rows)
    numbers = np.arange(len(table))
    searches = (
        (model, numbers[piece], model.search(queries.points[piece], ks[-1] + 1).first(ks[-1]))
        for piece in pieces(model, len(table), ks[-1])
    )
    known = model.rows.classes
    if known is None:
        truth = table.labels.to_numpy().astype(np.float64)
        return _collected(searches, truth, ks, numbers[:0])._replace(warnings=queries.warnings)
    classes, codes = known.adding(model.spelled_as_classes(table.labels))
    places = classes.ranks[[known.codes[label] for label in known.ascending]]
    scored = _collected(searches, classes.ranks[codes], ks, places)
    warnings = queries.warnings
    strangers = classes.values[len(known.values) :]
    if strangers:
        message = f"No training row has these labels, so their rows count as wrong: {listing(strangers)}."
        warnings = [{"msg": message}, *warnings]
    return scored._replace(labels=classes.ascending, warnings=warnings)


def _chart_ks(model: Model, most: int) -> list[int]:
    """Each k of a tapered vote is a vote of its own, so there are fewer of those."""
    k = model.settings.k
    top = max(k, min(CHART_K, most))
    if model.settings.weights == "tapered":
        return sorted({k, *(each for each in SOME_KS if each <= top)})
    return list(range(1, top + 1))


def _collected(searches: Searches, truth: np.ndarray, ks: list[int], class_places: np.ndarray) -> Scored:
    """`class_places` has each of the model's classes' place among the labels."""
    work.reserve(48 * len(truth))
    class_places = np.append(class_places, -1)
    outcomes = np.empty_like(truth)
    is_scored = np.zeros(len(truth), bool)
    losses = np.zeros(len(ks))
    entries = [Shares(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for model, own, neighbors in searches:
        classes = model.rows.classes
        prediction = model.vote(neighbors.first(model.settings.k))
        found = outcomes_of(model, np.column_stack([prediction.outcomes, _by_k(model, neighbors, ks)]))
        is_scored[own] = True
        if classes is None:
            outcomes[own] = found[:, 0]
            losses += np.square(found[:, 1:] - truth[own, None]).sum(axis=0)
            continue
        found = class_places[found]
        outcomes[own] = found[:, 0]
        losses += (found[:, 1:] != truth[own, None]).sum(axis=0)
        codes, shares = prediction.tally()
        voted = codes >= 0
        work.reserve(80 * int(voted.sum()))
        entries.append(Shares(own[voted.nonzero()[0]], class_places[classes.ranks[codes[voted]]], shares[voted]))
    rows, voted_classes, values = map(np.concatenate, zip(*entries, strict=True))
    places = np.flatnonzero(is_scored)
    by_k = dict(zip(ks, (losses / len(places)).tolist(), strict=True))
    return Scored(
        places, [], truth[places], outcomes[places], Shares(places.searchsorted(rows), voted_classes, values), by_k, []
    )


def _by_k(model: Model, neighbors: Neighbors, ks: list[int]) -> np.ndarray:
    if model.settings.weights == "tapered":
        return np.column_stack([model.vote(neighbors.first(k)).outcomes for k in ks])
    return model.vote(neighbors).by_k[:, np.array(ks) - 1]
