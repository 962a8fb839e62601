"""scikit-learn's own checks of an estimator. A listed failure that starts to pass is a failure too."""

import numpy as np
import pandas as pd
import pytest
from knn_service import KNN
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

OUR_WORDS = "It is refused with a ValueError, in the server's words and not in those that the check looks for."
EXPECTED_FAILURES = {
    "check_estimators_unfitted": "NotFittedError would need scikit-learn. Ours has the same two base classes.",
    "check_supervised_y_2d": "A single column of labels is taken as it is, without scikit-learn's warning.",
    "check_n_features_in_after_fitting": OUR_WORDS,
    "check_complex_data": OUR_WORDS,
    "check_estimators_empty_data_messages": OUR_WORDS,
    "check_fit2d_predict1d": OUR_WORDS,
    "check_requires_y_none": OUR_WORDS,
}
EXPECTED_OF_CLASSIFIERS = {
    "check_classifiers_train": "A tied vote goes to the nearer neighbors, and not to the first of classes_.",
    "check_classifiers_regression_target": "Fractions as labels make a regression model, unless task says otherwise.",
}


@pytest.mark.filterwarnings("ignore:Estimator KNN does not inherit from")
@pytest.mark.parametrize(
    ("knn", "expected"),
    [(KNN(), EXPECTED_FAILURES | EXPECTED_OF_CLASSIFIERS), (KNN(task="regression"), EXPECTED_FAILURES)],
    ids=["classifier", "regressor"],
)
def test_only_the_listed_checks_fail(knn, expected):
    results = check_estimator(knn, expected_failed_checks=expected, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(expected)
    assert sum(each["status"] == "passed" for each in results) > 35


def test_scorers_take_its_probabilities():
    rows = np.random.default_rng(0).random((100, 2))
    assert cross_val_score(KNN(k=5), rows, rows[:, 0] > 0.5, scoring="roc_auc", error_score="raise").min() > 0.9


@pytest.mark.parametrize("p", [1, 2])
def test_the_documented_settings_give_the_probabilities_of_a_one_hot_pipeline(p):
    chance = np.random.default_rng(0)
    frame = pd.DataFrame(chance.normal(size=(600, 2)), columns=["age", "income"])
    frame = frame.assign(region=chance.choice(list("abcd"), 600), plan=chance.choice(list("xy"), 600))
    labels = chance.integers(0, 3, 600)
    columns = make_column_transformer((StandardScaler(), ["age", "income"]), (OneHotEncoder(), ["region", "plan"]))
    theirs = make_pipeline(columns, KNeighborsClassifier(5, p=p)).fit(frame[:400], labels[:400])
    ours = KNN(k=5, p=p, feature_weights=dict.fromkeys(["region", "plan"], 2 ** (1 / p))).fit(frame[:400], labels[:400])
    shares = ours.predict_proba(frame[400:])
    np.testing.assert_allclose(shares, theirs.predict_proba(frame[400:]))
    assert (ours.classes_[shares.round(9).argmax(axis=1)] == theirs.predict(frame[400:])).all()
