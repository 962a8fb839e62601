"""How good tuned models are beside scikit-learn's: `python -m benchmarks.quality [--quick]`.

Every score is on test rows, 30% of each table, that no method saw while fitting or tuning.
"""

import tracemalloc
from collections.abc import Sequence

import numpy as np
import pandas as pd
from knn_service import KNN, work
from knn_service.quality.split import Split
from knn_service.quality.tuning.cross_validation import CrossValidation
from knn_service.quality.tuning.objectives import Objective
from knn_service.quality.tuning.recipes import grid_recipes
from sklearn import ensemble, neighbors, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks import report
from benchmarks.labeled_sets import CLASSIFICATION, REGRESSION
from benchmarks.splits import Holdout, parts, show, start

MAX_ROWS = 3000
PEER_KS = (1, 3, 5, 9, 15, 25, 41)
MOST_SPLITS = 6
QUICK = ("wine", "ionosphere", "orange juice", "concrete")


def encoder():
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def grid_search(split: Holdout, ks: Sequence[int]) -> Pipeline:
    """Gaps are filled and categories encoded once, outside the search, which only makes it faster."""
    voter = neighbors.KNeighborsClassifier() if split.classify else neighbors.KNeighborsRegressor()
    scalers = [preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.RobustScaler(), None]
    options = {"scaler": scalers, "knn__n_neighbors": ks, "knn__p": [1, 2], "knn__weights": ["uniform", "distance"]}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(Pipeline([("scaler", None), ("knn", voter)]), options, cv=folds, n_jobs=work.THREADS)
    return make_pipeline(encoder(), search)


def peer_scores(split: Holdout) -> list[float]:
    boosting = ensemble.HistGradientBoostingClassifier if split.classify else ensemble.HistGradientBoostingRegressor
    peers = grid_search(split, PEER_KS), make_pipeline(encoder(), boosting(random_state=0))
    return [split.peer_score(peer) for peer in peers]


def scores_on(split: Holdout) -> list[float]:
    knn = split.fit()
    default = split.score(knn)
    tuning = knn.tune(apply=True)
    searched, boosted = peer_scores(split)
    scores = default, searched, split.score(knn), boosted, tuning["score"]
    return [*(100 * score for score in scores), tuning["elapsed_s"]]


def compare_scores(title: str, frames: dict[str, pd.DataFrame]) -> None:
    """A small table's test rows are too few to tell methods apart, so it is split several times."""
    rows = []
    for name, frame in frames.items():
        splits = [Holdout.of(name, frame, MAX_ROWS, seed) for seed in range(min(MOST_SPLITS, -(-1500 // len(frame))))]
        rows.append([name, f"{len(splits[0].train)} x {len(splits)}", *np.mean(list(map(scores_on, splits)), axis=0)])
    means = ["**mean**", "", *np.mean([row[2:] for row in rows], axis=0)]
    header = "set", "rows x splits", "default", "GridSearchCV", "tune", "boosting", "score that tune claimed", "tune, s"
    show(title, header, [*rows, means])


def grid(split: Holdout) -> None:
    """The part of tuning that GridSearchCV does too."""
    model = split.fit().model_
    validation = CrossValidation(model, Split.of(model), Objective.of(model), np.arange(model.n_rows))
    for recipe in grid_recipes(model):
        validation.run(recipe)


def compare_grid_times(splits: list[Holdout], max_k: int) -> None:
    rows = []
    for split in splits:
        ours, _ = report.timed(lambda split=split: grid(split))
        theirs, _ = report.timed(lambda split=split: grid_search(split, range(1, max_k + 1)).fit(*parts(split.train)))
        rows.append([split.name, 1000 * ours, 1000 * theirs, theirs / ours])
    show(f"4 scalers, 2 p, 2 weights and {max_k} k", ("set", "ours, ms", "GridSearchCV, ms", "ratio"), rows)


def _with_nca(split: Holdout) -> tuple[KNN, float, float]:
    """The model, the seconds that fitting took and, from a second fit, the most megabytes that it held."""
    projection = {"method": "nca", "dimensions": split.train.shape[1] - 1}
    seconds, knn = report.timed(lambda: split.fit(projection=projection))
    tracemalloc.start()
    split.fit(projection=projection)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return knn, seconds, peak / 1e6


def compare_nca(name: str, frame: pd.DataFrame, rows: int) -> None:
    frame = frame.sample(frac=1, random_state=0)
    some = Holdout(name, frame[:rows], frame[rows:])
    analysis = neighbors.NeighborhoodComponentsAnalysis(random_state=0)
    peer = make_pipeline(preprocessing.StandardScaler(), analysis, neighbors.KNeighborsClassifier(3))
    seconds, _ = report.timed(lambda: peer.fit(*parts(some.train)))
    model, *costs = _with_nca(some)
    results = [
        ["no projection", rows, 100 * some.score(some.fit()), "", ""],
        ["scikit-learn", rows, 100 * peer.score(*parts(some.test)), seconds, ""],
        ["ours", rows, 100 * some.score(model), *costs],
        ["ours", len(frame), "", *_with_nca(Holdout(name, frame, frame))[1:]],
    ]
    show(f"NCA on {name}, k=3", ("method", "rows", "accuracy", "fit, s", "peak allocated, MB"), results)


def main() -> None:
    quick = start(__doc__)
    frames = {name: load() for name, load in (CLASSIFICATION | REGRESSION).items() if name in QUICK or not quick}
    compare_scores("Accuracy, %", {name: frame for name, frame in frames.items() if name in CLASSIFICATION})
    compare_scores("R², %", {name: frame for name, frame in frames.items() if name in REGRESSION})
    timed = [Holdout.of(name, frames[name], MAX_ROWS) for name in ("orange juice", "segment") if name in frames]
    compare_grid_times(timed, 10 if quick else 30)
    compare_nca("letter", CLASSIFICATION["LetterRecognition"](), 1000 if quick else 4000)


if __name__ == "__main__":
    main()
