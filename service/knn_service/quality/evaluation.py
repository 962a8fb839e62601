"""How good a model is: on its own rows, each held out in turn, or on labeled rows that it has not seen."""

from typing import Any

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import refusal
from knn_service.model import Model
from knn_service.quality import metrics
from knn_service.quality.advice import never_predicted
from knn_service.quality.options import ScoreOptions
from knn_service.quality.results import ClassScore, Confusion, Evaluation, ScoreAtK, ScoreAtThreshold
from knn_service.quality.scored import Scored, affordable, score_own_rows, score_test_rows
from knn_service.quality.split import Split, check_rows_to_spare
from knn_service.quality.tuning.objectives import positive_class
from knn_service.tables import DTYPES, Notice, Table

MAX_CONFUSION_LABELS = 500
MAX_THRESHOLDS = 1000
DEFAULTS = ScoreOptions()


def evaluate(model: Model, table: Table | None = None, options: ScoreOptions = DEFAULTS) -> Evaluation:
    """Score a labeled table or, without one, the training rows."""
    positive = positive_class(model, options.positive)
    method, scored = _scored(model, table, options, may_sample=True)
    losses = scored.losses_by_k
    if model.rows.classes:
        facts = _of_classes(model, scored, positive)
        scores = (1 - np.array(list(losses.values()))).tolist()
        own_score = facts["accuracy"]
    else:
        facts = _of_amounts(model, scored)
        scores = metrics.r2(np.array(list(losses.values())), scored.truth).tolist()
        own_score = facts["r2"]
    by_k = dict(zip(losses, scores, strict=True)) | {model.settings.k: own_score}
    return Evaluation(
        method=method,
        n_rows=len(scored.truth),
        scores_by_k=[ScoreAtK(k=k, score=score) for k, score in by_k.items()],
        warnings=scored.warnings + _warnings(model, scored),
        **facts,
    )


def evaluate_each(model: Model, table: Table | None = None, options: ScoreOptions = DEFAULTS) -> pl.DataFrame:
    """A line for each scored row: its id or its number from 0, its label, and what was predicted."""
    _, scored = _scored(model, table, options, may_sample=False)
    if table is None:
        columns = {"id": pl.Series(model.rows.ids(model.rows.at(scored.places)))}
    else:
        columns = {"row": pl.Series(scored.places if table.sent_rows is None else table.sent_rows[scored.places])}
    if not scored.labels:
        errors = scored.outcomes - scored.truth
        return pl.DataFrame(columns | {"label": scored.truth, "prediction": scored.outcomes, "error": errors})
    labels = pl.Series([*scored.labels, None], dtype=DTYPES[model.schema.label_kind], strict=False)
    return pl.DataFrame(
        columns
        | {
            "label": labels.gather(scored.truth),
            "prediction": labels.gather(scored.outcomes),
            "correct": scored.outcomes == scored.truth,
            "probability_of_label": scored.shares.of(scored.truth, len(scored.truth)),
        }
    )


def _scored(model: Model, table: Table | None, options: ScoreOptions, *, may_sample: bool) -> tuple[str, Scored]:
    if table is None:
        check_rows_to_spare(model, model.settings.k)
        split = Split.of(model, options)
        scorable = split.scorable()
        places = affordable(model, scorable) if may_sample else scorable
        scope = f", on a sample of {len(places):,} rows" if len(places) < len(scorable) else ""
        return _method(model, split) + scope, score_own_rows(model, split, places)._replace(warnings=_on_copies(split))
    for name in ("group_column", "time_column"):
        if getattr(options, name) is not None:
            raise refusal(name, f"{name} is for scoring the training rows; leave it out, or send no rows.")
    if table.labels is None or not len(table):
        raise refusal("rows", "There is no row with a label to score; send labeled rows, or {} for leave-one-out.")
    return "test rows", score_test_rows(model, table)


def _method(model: Model, split: Split) -> str:
    method = "leave-one-out"
    if split.columns.group_column is not None:
        method = "each group left out"
    if split.times is not None:
        method = "the later half of the rows, each by earlier periods" + (
            "" if method == "leave-one-out" else " and other groups"
        )
    if model.settings.tuned:
        return f"{method}, under settings that were tuned without the row"
    if model.settings.learns:
        return f"{method}, on held-out rows that the learned metric was not fitted on"
    return method


def _on_copies(split: Split) -> list[Notice]:
    if not split.n_copies:
        return []
    return [{"msg": f"{split.n_copies:,} rows are copies of others, and were left out together with them."}]


def _warnings(model: Model, scored: Scored) -> list[Notice]:
    classes = model.rows.classes
    if not classes:
        return []
    is_known = np.array([label in classes.codes for label in scored.labels])
    is_predicted = np.bincount(scored.outcomes + 1, minlength=len(is_known) + 1)[1:] > 0
    truth = (is_known.cumsum() - 1)[scored.truth[is_known[scored.truth]]]
    warnings = never_predicted(model, truth, is_predicted[is_known])
    if len(scored.labels) > MAX_CONFUSION_LABELS:
        warnings.insert(0, {"msg": f"Past {MAX_CONFUSION_LABELS} labels there is no confusion; see per_class."})
    return warnings


def _of_amounts(model: Model, scored: Scored) -> dict[str, Any]:
    errors = scored.outcomes - scored.truth
    training_mean = model.rows.targets(model.rows.all()).mean()
    return {
        "r2": float(metrics.r2(np.square(errors).mean(), scored.truth)),
        "rmse": np.sqrt(np.square(errors).mean()),
        "mae": abs(errors).mean(),
        "baseline_rmse": np.sqrt(np.square(training_mean - scored.truth).mean()),
    }


def _of_classes(model: Model, scored: Scored, positive: int | None) -> dict[str, Any]:
    known = model.rows.classes
    assert known
    truth = scored.truth
    is_right = scored.outcomes == truth
    facts = {
        "accuracy": float(is_right.mean()),
        "baseline_accuracy": (truth == scored.labels.index(max(known.ascending, key=known.count))).mean(),
        "balanced_accuracy": (is_right * metrics.balancing(truth)).mean(),
        "auc": metrics.auc(scored.shares, truth),
        "log_loss": metrics.log_losses(scored.shares.of(truth, len(truth))).mean(),
        "per_class": _per_class(scored),
        "confusion": _confusion(scored),
    }
    return facts if positive is None else facts | _of_positive(scored, known.values[positive])


def _of_positive(scored: Scored, label: Any) -> dict[str, Any]:
    place = scored.labels.index(label)
    is_positive = scored.truth == place
    if not is_positive.any():
        return {"positive": label}
    probabilities = scored.shares.of(place, len(is_positive))
    curve = metrics.Curve.of(probabilities, is_positive)
    shown = np.unique(np.linspace(0, len(curve.probabilities) - 1, MAX_THRESHOLDS).round().astype(np.int64))
    points = zip(*(each[shown].tolist() for each in curve), strict=True)
    every_row = np.arange(len(is_positive))
    return {
        "positive": label,
        "auc": metrics.auc(metrics.Shares(every_row, np.ones_like(every_row), probabilities), is_positive * 1, only=1),
        "average_precision": curve.average_precision,
        "thresholds": [ScoreAtThreshold(probability=each[0], precision=each[1], recall=each[2]) for each in points],
    }


def _per_class(scored: Scored) -> list[ClassScore]:
    labels = scored.labels
    work.reserve(1024 * len(labels))
    counted = (scored.truth[scored.truth == scored.outcomes], scored.truth, scored.outcomes[scored.outcomes >= 0])
    counts = (np.bincount(places, minlength=len(labels)).tolist() for places in counted)
    return [
        ClassScore(
            label=label,
            precision=hits / max(1, guesses),
            recall=hits / max(1, support),
            f1=2 * hits / max(1, guesses + support),
            support=support,
        )
        for label, hits, support, guesses in zip(labels, *counts, strict=True)
    ]


def _confusion(scored: Scored) -> Confusion | None:
    count = len(scored.labels)
    if count > MAX_CONFUSION_LABELS:
        return None
    cells = (scored.truth * count + scored.outcomes)[scored.outcomes >= 0]
    return Confusion(labels=scored.labels, matrix=np.bincount(cells, minlength=count**2).reshape(count, count).tolist())
