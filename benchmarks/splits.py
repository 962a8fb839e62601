"""A real table cut into training rows and test rows, and the ways in which the quality benchmarks use it."""

import argparse
import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from knn_service import KNN
from sklearn.model_selection import train_test_split

from benchmarks import report
from benchmarks.labeled_sets import AMOUNTS, LABEL
from benchmarks.load import load_kernels


@dataclass
class Holdout:
    name: str
    train: pd.DataFrame
    test: pd.DataFrame

    @classmethod
    def of(cls, name: str, frame: pd.DataFrame, rows: int, seed: int = 0, test_share: float = 0.3) -> "Holdout":
        """At most `rows` of the frame. Classes are stratified."""
        frame = frame.sample(rows, random_state=seed) if len(frame) > rows else frame
        strata = None if name in AMOUNTS or frame[LABEL].value_counts().min() < 2 else frame[LABEL]
        return cls(name, *train_test_split(frame, test_size=test_share, random_state=seed, stratify=strata))

    @property
    def classify(self) -> bool:
        return self.name not in AMOUNTS

    def fit(self, **settings) -> KNN:
        task = "classification" if self.classify else "regression"
        return KNN(label_column=LABEL, task=task, **settings).fit(self.train)

    def score(self, knn: KNN, name: str | None = None) -> float:
        """On the test rows: accuracy or R², unless another is named."""
        found = knn.evaluate(self.test)
        if name == "f1":
            return next(each["f1"] for each in found["per_class"] if each["label"] == found["positive"])
        return found[name or ("accuracy" if self.classify else "r2")]

    def peer_score(self, estimator) -> float:
        return estimator.fit(*parts(self.train)).score(*parts(self.test))


def parts(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    return frame.drop(columns=LABEL), frame[LABEL]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence], digits: int = 1) -> None:
    print(f"\n### {title}")
    report.header(*header)
    for row in rows:
        report.row(*(f"{cell:.{digits}f}" if isinstance(cell, float) else cell for cell in row))


def start(description: str) -> bool:
    """Quiet the libraries, load the kernels, and say whether `--quick` was given."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a few sets")
    quick = parser.parse_args().quick
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    load_kernels()
    return quick
