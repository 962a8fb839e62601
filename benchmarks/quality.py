"""How good tuned models are beside scikit-learn's: `python -m benchmarks.quality [--quick]`.

Every score is on test rows, 30% of each table, that no method saw while fitting or tuning.
"""

import argparse
import tracemalloc
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from knn_service import jit, quality, work
from knn_service.model import Choices, Model, ProjectionChoice
from knn_service.quality.cross_validation import CrossValidation
from knn_service.quality.recipes import grid_recipes
from knn_service.tables import File, Roles, apply_schema, infer_table
from sklearn import ensemble, neighbors, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline

from benchmarks import report
from benchmarks.labeled_sets import CLASSIFICATION, LABEL, REGRESSION

MAX_ROWS = 3000
PEER_KS = (1, 3, 5, 9, 15, 25, 41)
COVERAGES = (0.8, 0.9, 0.95)
COVERAGE_SPLITS = 10
MOST_SPLITS = 6
QUICK = ("wine", "ionosphere", "orange juice", "concrete")


@dataclass
class Split:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def classify(self) -> bool:
        return self.name not in REGRESSION

    def fit(self, **choices) -> Model:
        task = "classification" if self.classify else "regression"
        return Model.fit(infer_table(_file(self.train), Roles(label_column=LABEL)), Choices(task=task, **choices))

    def test_table(self, model: Model):
        return apply_schema(_file(self.test), model.schema, "evaluate")

    def score(self, model: Model) -> float:
        evaluation = quality.evaluate(model, self.test_table(model))
        return evaluation.accuracy if self.classify else evaluation.r2

    def peer_score(self, estimator) -> float:
        return estimator.fit(*_parts(self.train)).score(*_parts(self.test))


def split_of(name: str, frame: pd.DataFrame, rows: int = MAX_ROWS, seed: int = 0) -> Split:
    frame = frame.sample(min(rows, len(frame)), random_state=seed)
    return Split(name, *train_test_split(frame, test_size=0.3, random_state=seed))


def _file(frame: pd.DataFrame) -> File:
    return File(frame.to_parquet(index=False), "application/vnd.apache.parquet")


def _parts(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return frame.drop(columns=LABEL), frame[LABEL]


def _encoder():
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def grid_search(split: Split, ks: Sequence[int]) -> Pipeline:
    """Gaps are filled and categories encoded once, outside the search, which only makes it faster."""
    voter = neighbors.KNeighborsClassifier() if split.classify else neighbors.KNeighborsRegressor()
    scalers = [preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.RobustScaler(), None]
    options = {"scaler": scalers, "knn__n_neighbors": ks, "knn__p": [1, 2], "knn__weights": ["uniform", "distance"]}
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(Pipeline([("scaler", None), ("knn", voter)]), options, cv=folds, n_jobs=work.THREADS)
    return make_pipeline(_encoder(), search)


def peer_scores(split: Split) -> list[float]:
    boosting = ensemble.HistGradientBoostingClassifier if split.classify else ensemble.HistGradientBoostingRegressor
    peers = grid_search(split, PEER_KS), make_pipeline(_encoder(), boosting(random_state=0))
    return [split.peer_score(peer) for peer in peers]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    print(f"\n### {title}")
    report.header(*header)
    for row in rows:
        report.row(*(f"{cell:.1f}" if isinstance(cell, float) else cell for cell in row))


def scores_on(split: Split) -> list[float]:
    model, (searched, boosted) = split.fit(), peer_scores(split)
    tuning = quality.tune(model, 30)
    scores = split.score(model), searched, split.score(model.refit(tuning.best)), boosted, tuning.score
    return [*(100 * score for score in scores), tuning.elapsed_s]


def compare_scores(title: str, frames: dict[str, pd.DataFrame]) -> None:
    """A small table's test rows are too few to tell methods apart, so it is split several times."""
    rows = []
    for name, frame in frames.items():
        splits = [split_of(name, frame, seed=seed) for seed in range(min(MOST_SPLITS, -(-1500 // len(frame))))]
        rows.append([name, f"{len(splits[0].train)} x {len(splits)}", *np.mean(list(map(scores_on, splits)), axis=0)])
    means = ["**mean**", "", *np.mean([row[2:] for row in rows], axis=0)]
    header = "set", "rows x splits", "default", "GridSearchCV", "tune", "boosting", "score that tune claimed", "tune, s"
    show(title, header, [*rows, means])


def grid(model: Model, max_k: int) -> None:
    """The part of tuning that GridSearchCV does too."""
    validation = CrossValidation(model, model.rows.all(), model.n_rows, max_k)
    for recipe in grid_recipes(model):
        validation.run(recipe)


def compare_grid_times(splits: list[Split], max_k: int) -> None:
    rows = []
    for split in splits:
        ours, _ = report.timed(lambda split=split: grid(split.fit(), max_k))
        theirs, _ = report.timed(lambda split=split: grid_search(split, range(1, max_k + 1)).fit(*_parts(split.train)))
        rows.append([split.name, 1000 * ours, 1000 * theirs, theirs / ours])
    show(f"4 scalers, 2 p, 2 weights and {max_k} k", ("set", "ours, ms", "GridSearchCV, ms", "ratio"), rows)


def _with_nca(split: Split) -> tuple[Model, float, float]:
    """The model, the seconds that fitting took and, from a second fit, the most megabytes that it held."""
    plain = split.fit()
    choices = Choices(projection=ProjectionChoice(method="nca", dimensions=len(plain.schema.numeric)))
    seconds, model = report.timed(lambda: plain.refit(choices))
    tracemalloc.start()
    plain.refit(choices)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return model, seconds, peak / 1e6


def compare_nca(name: str, frame: pd.DataFrame, rows: int) -> None:
    frame = frame.sample(frac=1, random_state=0)
    some = Split(name, frame[:rows], frame[rows:])
    analysis = neighbors.NeighborhoodComponentsAnalysis(random_state=0)
    peer = make_pipeline(preprocessing.StandardScaler(), analysis, neighbors.KNeighborsClassifier(3))
    seconds, _ = report.timed(lambda: peer.fit(*_parts(some.train)))
    model, *costs = _with_nca(some)
    results = [
        ["no projection", rows, 100 * some.score(some.fit()), "", ""],
        ["scikit-learn", rows, 100 * peer.score(*_parts(some.test)), seconds, ""],
        ["ours", rows, 100 * some.score(model), *costs],
        ["ours", len(frame), "", *_with_nca(Split(name, frame, frame))[1:]],
    ]
    show(f"NCA on {name}, k=3", ("method", "rows", "accuracy", "fit, s", "peak allocated, MB"), results)


def covered(split: Split, model: Model, coverage: float) -> float:
    table = split.test_table(model)
    prediction, truth = model.vote(model.neighbors(model.encoder.of_table(table).points)), table.labels.to_list()
    if split.classify:
        answers = quality.prediction_sets(model, prediction, coverage, None)
        return 100 * np.mean([label in answer for label, answer in zip(truth, answers, strict=True)])
    lows, highs = np.transpose(quality.intervals(model, prediction, coverage, None))
    return 100 * np.mean((lows <= truth) & (truth <= highs))


def _coverages(split: Split) -> list[float]:
    """At a coverage near 0, a set holds the prediction alone."""
    model = split.fit()
    return [covered(split, model, each) for each in (1e-9, *COVERAGES)]


def show_coverage(frames: dict[str, pd.DataFrame]) -> None:
    rows = []
    for name, frame in frames.items():
        splits = [split_of(name, frame, len(frame), seed) for seed in range(COVERAGE_SPLITS)]
        least, *measured = np.mean([_coverages(split) for split in splits], axis=0)
        rows.append([name, len(splits[0].test), least if splits[0].classify else "", *measured])
    header = "set", "test rows", "sets of one label", *(f"at {each:.0%}" for each in COVERAGES)
    show(f"Coverage, k=3, mean of {COVERAGE_SPLITS} splits", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few small sets")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore", UserWarning)
    jit.warm_up()
    frames = {name: load() for name, load in (CLASSIFICATION | REGRESSION).items() if name in QUICK or not quick}
    compare_scores("Accuracy, %", {name: frame for name, frame in frames.items() if name in CLASSIFICATION})
    compare_scores("R², %", {name: frame for name, frame in frames.items() if name in REGRESSION})
    timed = [split_of(name, frames[name]) for name in ("orange juice", "segment") if name in frames]
    compare_grid_times(timed, 10 if quick else 30)
    compare_nca("letter", CLASSIFICATION["LetterRecognition"](), 1000 if quick else 4000)
    show_coverage({name: frame for name, frame in frames.items() if len(frame) > 1000})


if __name__ == "__main__":
    main()
