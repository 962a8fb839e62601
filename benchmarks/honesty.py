"""Whether the scores are true: `python -m benchmarks.honesty [--quick]`.

What `tune` claims, what `evaluate` says afterwards and what `coverage` promises, each beside rows that none of them
saw; and the suspects beside cleanlab's.
"""

from itertools import product

import numpy as np
import pandas as pd
from cleanlab import rank
from sklearn import ensemble, linear_model, metrics, neighbors, preprocessing
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from benchmarks.labeled_sets import BUSINESS_AMOUNTS, BUSINESS_CLASSES, CLASSIFICATION, LABEL
from benchmarks.quality import encoder
from benchmarks.splits import Holdout, parts, show, start

TRAINING_ROWS = 1500
SMALL_ROWS = 200
SPLITS = 4  # of each table, since one with few rows of a rare class can be 3 points off by luck alone
AMPLE_SECONDS = 300  # so that every search is completed, on any machine
RARE_SHARE = 0.2
COVERAGE = 0.9
PLANTED_SHARE = 0.05
NUMERIC = ("digits", "segment", "splice", "cells", "Satellite", "spam")


def holdout(name: str, frame: pd.DataFrame, n_training: int, seed: int) -> Holdout:
    """All the other rows are test rows, up to 10,000."""
    rows = min(len(frame), n_training + 10_000)
    return Holdout.of(name, frame, rows, seed, max(0.3, 1 - n_training / rows))


def tuned(split: Holdout, objective: str) -> list[float]:
    """The objective on new rows before and after tuning, what `tune` claimed, and what `evaluate` says after."""
    knn = split.fit()
    before = split.score(knn, objective)
    claimed = knn.tune(objective=objective, apply=True, time_budget_s=AMPLE_SECONDS)["score"]
    own = Holdout(split.name, split.train, None).score(knn, objective)
    after = split.score(knn, objective)
    return [100 * each for each in (before, after, claimed - after, own - after, *covered(split, knn))]


def covered(split: Holdout, knn) -> tuple[float, float]:
    """The share of new rows that 90% sets or intervals hold, and the same for the rarest class."""
    truth = split.test[LABEL]
    answer = knn.answer(split.test, coverage=COVERAGE)
    if not split.classify:
        low, high = np.transpose(answer["intervals"])
        return ((low <= truth) & (truth <= high)).mean(), np.nan
    holds = pd.Series(
        [label in each for label, each in zip(truth, answer["prediction_sets"], strict=True)], truth.index
    )
    return holds.mean(), holds[truth == truth.value_counts().idxmin()].mean()


def objectives_for(split: Holdout) -> list[str]:
    if not split.classify:
        return ["r2"]
    shares = split.train[LABEL].value_counts(normalize=True)
    return ["accuracy", *(["balanced_accuracy", "f1", "auc"] if len(shares) == 2 and shares.min() < RARE_SHARE else [])]


def compare_claims(title: str, frames: dict[str, pd.DataFrame], n_training: int) -> None:
    rows = []
    for (name, frame), seed in product(frames.items(), range(SPLITS)):
        split = holdout(name, frame, n_training, seed)
        objectives = objectives_for(split)[: 1 if n_training == SMALL_ROWS else None]
        rows += [[name, objective, *tuned(split, objective)] for objective in objectives]
    found = pd.DataFrame(rows)
    groups = [*found.groupby([0, 1], sort=False), *((("**mean**", name), own) for name, own in found.groupby(1))]
    groups.append((("**mean**", "all"), found))
    means = [[*names, len(own), *own.iloc[:, 2:].mean(), own[4].sem()] for names, own in groups]
    header = "before", "after", "claimed - after", "evaluate - after", "coverage", "of the rarest class"
    show(title, ("set", "objective", "tunings", *header, "standard error of the claim"), means)


def with_planted_errors(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Each wrong label is drawn from the other classes."""
    chance = np.random.default_rng(0)
    frame = frame.sample(min(len(frame), 2 * TRAINING_ROWS), random_state=0).reset_index(drop=True)
    codes, classes = pd.factorize(frame[LABEL])
    is_wrong = chance.random(len(frame)) < PLANTED_SHARE
    return frame.assign(
        **{LABEL: (codes + is_wrong * chance.integers(1, len(classes), len(frame))) % len(classes)}
    ), is_wrong


def suspicions(name: str, frame: pd.DataFrame) -> list[np.ndarray]:
    """Ours, and cleanlab's from ten neighbors, from logistic regression and from boosting."""
    ours = np.zeros(len(frame))
    for row in Holdout(name, frame, frame).fit().suspects(limit=1000):
        ours[row["id"]] = row["suspicion"]
    features, labels = parts(frame)
    features = make_pipeline(encoder(), preprocessing.StandardScaler()).fit_transform(features)
    found = [ours]
    for peer in (
        neighbors.KNeighborsClassifier(10),
        linear_model.LogisticRegression(max_iter=500),
        ensemble.HistGradientBoostingClassifier(random_state=0),
    ):
        probabilities = cross_val_predict(peer, features, labels, method="predict_proba")
        found.append(-rank.get_label_quality_scores(labels.to_numpy(), probabilities))
    return found


def compare_suspects(frames: dict[str, pd.DataFrame]) -> None:
    rows = []
    for name, frame in frames.items():
        noisy, is_wrong = with_planted_errors(frame)
        rows.append(
            [name, *(100 * metrics.average_precision_score(is_wrong, each) for each in suspicions(name, noisy))]
        )
    rows.append(["**mean**", *np.mean([row[1:] for row in rows], axis=0)])
    header = "set", "suspects", "cleanlab on neighbors", "on logistic regression", "on boosting"
    show(f"Average precision in finding {PLANTED_SHARE:.0%} planted errors", header, rows)


def main() -> None:
    step = 6 if start(__doc__) else 1
    loaders = BUSINESS_CLASSES | {name: CLASSIFICATION[name] for name in NUMERIC} | BUSINESS_AMOUNTS
    frames = {name: load() for name, load in list(loaders.items())[::step]}
    frames = {name: frame for name, frame in frames.items() if len(frame) > 1400}
    compare_claims(f"Tuning on {SMALL_ROWS} rows, %", frames, SMALL_ROWS)
    compare_claims(f"Tuning on {TRAINING_ROWS:,} rows, %", frames, TRAINING_ROWS)
    compare_suspects(
        {name: frame for name, frame in frames.items() if name not in BUSINESS_AMOUNTS and len(frame) < 7000}
    )


if __name__ == "__main__":
    main()
