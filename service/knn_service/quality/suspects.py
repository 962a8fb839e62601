"""The training rows that are most likely to be mislabeled: those that their neighbors disagree with most.

Two sets of neighbors are asked, since they err in different places: the nearest under the model's own distance, and
the nearest under a learned metric.
"""

from typing import Any, NamedTuple

import numpy as np

from knn_service import work
from knn_service.errors import refusal
from knn_service.model import Choices, Model, Neighbors, records
from knn_service.quality.results import Suspect, Suspects
from knn_service.quality.split import Split
from knn_service.quality.tuning.recipes import PLAIN, can_be_guided
from knn_service.quality.tuning.trials import outcomes_of, true_targets

KS = (5, 10, 20, 50, 100)
TRIAL_ROWS = 2000
SHOWN_NEIGHBORS = 5
BLENDS = np.linspace(0, 1, 5)
NOISE = 0.02  # the share of wrong labels that choosing k allows for
UNWEIGHTED = Choices(class_weights=None, threshold=None, tuned=None)


class _Scorer(NamedTuple):
    model: Model
    k: int
    support: np.ndarray  # for each row: its label's share of the vote or, in regression, the vote's error


def suspects(model: Model, limit: int) -> Suspects:
    if model.n_rows < 2:
        raise refusal("limit", "A row has no neighbors to disagree with it; add rows.")
    split = Split.of(model)
    scorers = [_scorer(each, split) for each in _models(model)]
    classify = model.rows.classes is not None
    blends = [blend * scorers[0].support + (1 - blend) * scorers[-1].support for blend in BLENDS]
    best = min(range(len(blends)), key=lambda each: _loss(blends[each], classify))
    suspicion = 1 - blends[best] if classify else abs(blends[best])
    places = np.argsort(-suspicion, kind="stable")[:limit]
    places = places[suspicion[places] > 1e-9]
    scorer = scorers[0] if BLENDS[best] >= 0.5 else scorers[-1]
    verdicts: dict[int, dict[str, Any]] = {}
    for own, neighbors in split.neighbors(scorer.model, places, scorer.k):
        verdicts.update(zip(own.tolist(), _verdicts(scorer.model, neighbors), strict=True))
    shown = records(model.rows, model.rows.at(places))
    return Suspects(
        rows=[
            Suspect(**record, suspicion=suspicion[places[number]], **verdicts[number])
            for number, record in enumerate(shown)
        ]
    )


def _models(model: Model) -> list[Model]:
    """Without class weights or a threshold, which would tilt the evidence."""
    own = model.voting_by(UNWEIGHTED.over(model.state.choices).model_copy(update={"k": 1}))
    if model.state.guide:
        return [own, own.refit(PLAIN)]
    if not can_be_guided(model):
        return [own]
    return [own, own.refit(Choices(metric="learned", projection=None, k=None, weights=None))]


def _scorer(model: Model, split: Split) -> _Scorer:
    ks = sorted({min(k, model.n_rows - 1) for k in KS})
    trial = _supports(model, split, np.sort(np.argsort(split.hashes, kind="stable")[:TRIAL_ROWS]), ks)
    k = ks[int(np.argmin([_loss(support, model.rows.classes is not None) for support in trial]))]
    return _Scorer(model, k, _supports(model, split, np.arange(model.n_rows), [k])[0])


def _supports(model: Model, split: Split, places: np.ndarray, ks: list[int]) -> np.ndarray:
    work.reserve(64 * len(places) * len(ks))
    truth = true_targets(model, places)
    classes = model.rows.classes
    supports = np.empty((len(ks), len(places)))
    for own, neighbors in split.neighbors(model, places, ks[-1]):
        for number, k in enumerate(ks):
            prediction = model.vote(neighbors.first(k), "tapered")
            if classes:
                is_true = classes.ranks[prediction.targets] == truth[own, None]
                supports[number, own] = (prediction.shares() * is_true).sum(axis=1)
            else:
                supports[number, own] = truth[own] - outcomes_of(model, prediction.outcomes)
    return supports


def _loss(support: np.ndarray, classify: bool) -> float:
    return float((-np.log(support + NOISE) if classify else abs(support)).sum())


def _verdicts(model: Model, neighbors: Neighbors) -> list[dict[str, Any]]:
    prediction = model.vote(neighbors, "tapered")
    nearest = neighbors.rows[:, :SHOWN_NEIGHBORS]
    shown = iter(records(model.rows, nearest[nearest >= 0]))
    verdicts = []
    for label, distances in zip(prediction.labels(), neighbors.distances[:, :SHOWN_NEIGHBORS].tolist(), strict=True):
        near = [(next(shown), distance) for distance in distances if distance < np.inf]
        voters = [{"id": row["id"], "label": row["label"], "distance": distance} for row, distance in near]
        verdicts.append({"prediction": label, "neighbors": voters})
    for verdict, shares in zip(verdicts, prediction.probabilities() if model.rows.classes else (), strict=False):
        verdict["probabilities"] = shares
    return verdicts
