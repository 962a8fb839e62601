"""The learned metric beside LightGBM and CatBoost: `python -m benchmarks.learned [--quick]`.

LightGBM has its defaults, and CatBoost its defaults but 500 trees. Scores are on the 30% of each table that none saw.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
from knn_service import KNN
from sklearn import metrics

from benchmarks import load
from benchmarks.labeled_sets import BUSINESS_AMOUNTS, BUSINESS_CLASSES, CLASSIFICATION, LABEL
from benchmarks.splits import Holdout, parts, show, start
from tests.servers import free_port

MOST_ROWS = 15_000


def for_boosters(split: Holdout) -> Holdout:
    """Text as categories, with a gap as one more."""
    whole = pd.concat([split.train, split.test])
    texts = [name for name in whole.select_dtypes(exclude=["number", "bool"]) if name != LABEL]
    whole = whole.fillna(dict.fromkeys(texts, "?")).astype(dict.fromkeys(texts, "category"))
    return Holdout(split.name, whole[: len(split.train)], whole[len(split.train) :])


def fit_catboost(split: Holdout):
    kind = catboost.CatBoostClassifier if split.classify else catboost.CatBoostRegressor
    categories = list(split.train.select_dtypes("category"))
    return kind(500, cat_features=categories, verbose=0, allow_writing_files=False).fit(*parts(split.train))


def fit_lightgbm(split: Holdout):
    return (lightgbm.LGBMClassifier if split.classify else lightgbm.LGBMRegressor)(verbose=-1).fit(*parts(split.train))


def measured(split: Holdout, fit) -> tuple[float, float]:
    """AUC, as the mean over the classes, or R², in percent; and the seconds that fitting took."""
    started = time.perf_counter()
    model = fit(split)
    seconds = time.perf_counter() - started
    features, truth = parts(split.test)
    if not split.classify:
        return 100 * metrics.r2_score(truth, model.predict(features)), seconds
    shares = zip(model.classes_, model.predict_proba(features).T, strict=True)
    return 100 * np.mean([metrics.roc_auc_score(truth == label, own) for label, own in shares]), seconds


def compare(title: str, loaders: dict) -> None:
    rows = []
    for name, read in loaders.items():
        split = Holdout.of(name, read(), MOST_ROWS)
        ours, our_seconds = measured(split, lambda split: split.fit(metric="learned"))
        light, _ = measured(for_boosters(split), fit_lightgbm)
        cat, cat_seconds = measured(for_boosters(split), fit_catboost)
        rows.append([name, ours, light, cat, ours - max(light, cat), our_seconds, our_seconds / cat_seconds])
    rows.append(["**mean**", *np.mean([row[1:] for row in rows], axis=0)])
    header = "set", "ours", "LightGBM", "CatBoost", "ahead of the better", "fit, s", "of CatBoost's time"
    show(title, header, rows, digits=2)


def time_a_million() -> None:
    chance = np.random.default_rng(0)
    rows = chance.normal(size=(1_000_000, 16))
    labels = np.sin(2 * rows[:, 0]) + rows[:, 1] * rows[:, 2] + chance.normal(size=len(rows)) > 0
    started = time.perf_counter()
    KNN(metric="learned").fit(rows, labels)
    show("A million rows", ("features", "fit, s"), [[16, time.perf_counter() - started]])


def compare_serving(names: list[str]) -> None:
    rows = []
    for name in names:
        split = Holdout.of(name, (BUSINESS_CLASSES | BUSINESS_AMOUNTS)[name]().dropna(), MOST_ROWS)
        bodies = [json.dumps({"rows": [row]}).encode() for row in parts(split.test)[0][:200].to_dict("records")]
        with tempfile.TemporaryDirectory() as folder:
            split.fit(metric="learned").save(Path(folder, "ours.parquet"))
            with load.service() as server:
                load.send(
                    server, "PUT", "/models/m", Path(folder, "ours.parquet").read_bytes(), "application/octet-stream"
                )
                ours = load.wrk(f"{server.url}/models/m/predict", bodies)[0]
            fit_catboost(for_boosters(split)).save_model(str(Path(folder, "peer.cbm")))
            port = free_port()
            command = [sys.executable, "-m", "uvicorn", "benchmarks.catboost_wrapper:app", f"--port={port}"]
            command.append("--no-access-log")
            with load.peer(command, f"http://127.0.0.1:{port}/health", MODEL=str(Path(folder, "peer.cbm"))):
                theirs = load.wrk(f"http://127.0.0.1:{port}/predict", bodies)[0]
        rows.append([name, round(ours), round(theirs), ours / theirs])
    show("Single rows over HTTP", ("set", "requests/s", "FastAPI and CatBoost", "ratio"), rows)


def main() -> None:
    step = 6 if start(__doc__) else 1
    compare("AUC, %", dict(list(BUSINESS_CLASSES.items())[::step]))
    compare("R², %", dict(list(BUSINESS_AMOUNTS.items())[::step]))
    compare("AUC on 26 classes, %", {"letter": CLASSIFICATION["LetterRecognition"]})
    time_a_million()
    compare_serving(["credit_data", "mlc_churn", "diamonds"][::step])


if __name__ == "__main__":
    main()
