"""How good a model is: on its own rows, each left out in turn, or on labeled rows that it has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from knn_service import work
from knn_service.errors import listing, refusal
from knn_service.model import Model, Neighbors
from knn_service.model.vocabulary import Vocabulary
from knn_service.quality import scoring
from knn_service.quality.results import ClassScore, Confusion, Evaluation, ScoreAtK
from knn_service.tables import Notice, Table

CHART_K = 30
MAX_CONFUSION_LABELS = 500
LEAVE_ONE_OUT = "leave-one-out"
HELD_OUT = "held-out rows that the learned metric was not fitted on"
TEST_ROWS = "test rows"

Searches = Iterator[tuple[slice, Neighbors]]


def evaluate(model: Model, table: Table | None = None) -> Evaluation:
    """Score a labeled table or, without one, the training rows."""
    work.reserve(48 * (model.n_rows if table is None else len(table)))
    return _on_training_rows(model) if table is None else _on_test_rows(model, table)


def _on_training_rows(model: Model) -> Evaluation:
    rows = scoring.fair_rows(model)
    method = HELD_OUT if scoring.is_learned(model) else LEAVE_ONE_OUT
    searches = scoring.left_out(model, rows, max(model.settings.k, min(CHART_K, model.n_rows - 1)))
    return _evaluation(model, method, searches, model.rows.targets(rows), model.rows.classes, [])


def _on_test_rows(model: Model, table: Table) -> Evaluation:
    if table.labels is None or not len(table):
        raise refusal("rows", "There is no row with a label to score; send labeled rows, or {} for leave-one-out.")
    queries = model.encoder.of_table(table)
    points = queries.points
    warnings = queries.warnings
    k = max(model.settings.k, min(CHART_K, model.n_rows))
    searches = ((piece, model.neighbors(points[piece], k)) for piece in scoring.pieces(model, len(points), k))
    known = model.rows.classes
    if known is None:
        return _evaluation(model, TEST_ROWS, searches, table.labels.to_numpy().astype(np.float64), None, warnings)
    classes, truth = known.adding(model.spelled_as_classes(table.labels))
    strangers = classes.values[len(known.values) :]
    if strangers:
        message = f"No training row has these labels, so their rows count as wrong: {listing(strangers)}."
        warnings = [{"msg": message}, *warnings]
    return _evaluation(model, TEST_ROWS, searches, truth, classes, warnings)


def _evaluation(
    model: Model, method: str, searches: Searches, truth: np.ndarray, classes: Vocabulary | None, warnings: list[Notice]
) -> Evaluation:
    outcomes, scores = _vote(model, searches, truth)
    own_score = scores[model.settings.k - 1]
    if classes is None:
        facts = {"r2": own_score, **_errors(model, truth, outcomes)}
    else:
        facts = {"accuracy": float((outcomes == truth).mean()), **_hits(model, classes, truth, outcomes)}
        if facts["confusion"] is None:
            warnings = [*warnings, {"msg": f"Past {MAX_CONFUSION_LABELS} labels there is no confusion; see per_class."}]
    by_k = [ScoreAtK(k=k, score=score) for k, score in enumerate(scores, 1)]
    return Evaluation(method=method, n_rows=len(truth), scores_by_k=by_k, warnings=warnings, **facts)


def _vote(model: Model, searches: Searches, truth: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Each row's outcome at the model's k, and the score at every k that was searched."""
    outcomes = np.empty_like(truth)
    totals = np.zeros(1)
    for piece, neighbors in searches:
        by_k = model.vote(neighbors).by_k
        outcomes[piece] = by_k[:, model.settings.k - 1]
        totals = totals + scoring.losses(by_k, truth[piece]).sum(axis=0)
    return outcomes, scoring.score(totals / len(truth), scoring.loss_unit(model, truth)).tolist()


def _errors(model: Model, truth: np.ndarray, means: np.ndarray) -> dict[str, Any]:
    training_mean = model.rows.targets(model.rows.all()).mean()
    return {
        "rmse": np.sqrt(np.square(means - truth).mean()),
        "mae": abs(means - truth).mean(),
        "baseline_rmse": np.sqrt(np.square(training_mean - truth).mean()),
    }


def _hits(model: Model, classes: Vocabulary, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    known = model.rows.classes
    assert known
    commonest = known.codes[max(known.ascending, key=known.count)]
    labels = classes.ascending
    true_ranks = classes.ranks[truth]
    predicted_ranks = classes.ranks[predicted]
    return {
        "baseline_accuracy": (truth == commonest).mean(),
        "per_class": _per_class(labels, true_ranks, predicted_ranks),
        "confusion": _confusion(labels, true_ranks, predicted_ranks),
    }


def _per_class(labels: list[Any], truth: np.ndarray, predicted: np.ndarray) -> list[ClassScore]:
    work.reserve(1024 * len(labels))
    counts = (np.bincount(ranks, minlength=len(labels)) for ranks in (truth[truth == predicted], truth, predicted))
    return [
        ClassScore(
            label=label,
            precision=hits / max(1, guesses),
            recall=hits / max(1, support),
            f1=2 * hits / max(1, guesses + support),
            support=support,
        )
        for label, hits, support, guesses in zip(labels, *(each.tolist() for each in counts), strict=True)
    ]


def _confusion(labels: list[Any], truth: np.ndarray, predicted: np.ndarray) -> Confusion | None:
    count = len(labels)
    if count > MAX_CONFUSION_LABELS:
        return None
    matrix = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
    return Confusion(labels=labels, matrix=matrix.tolist())
