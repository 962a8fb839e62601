"""Scores hold for new rows, on tables with rare events, copies, groups and time."""

import numpy as np
import pandas as pd
import pytest
from knn_service import KNN, quality
from knn_service.model import add_rows
from knn_service.quality.options import ScoreOptions
from sklearn import metrics

from tests.quality.support import coin_flips, fit, labeled, overlapping, ring, tune


def rare_events(count, seed=0):
    """About one row in twenty is bad, and none is likelier bad than good."""
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(count, 3))
    return rows, np.where(generator.random(count) < 0.3 / (1 + np.exp(3 - 2.5 * rows[:, 0])), "bad", "good")


def recall(evaluation, label):
    return next(each["recall"] for each in evaluation["per_class"] if each["label"] == label)


def stored(knn, tmp_path):
    knn.save(tmp_path / "model.parquet")
    return KNN.load(tmp_path / "model.parquet")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_metrics_are_scikit_learns(n_classes):
    knn = KNN(k=15, weights="distance").fit(*overlapping(400, n_classes))
    rows, labels = overlapping(300, n_classes, seed=1)
    found, shares = knn.evaluate(rows, labels), knn.predict_proba(rows)
    scores = shares[:, 1] if n_classes == 2 else shares
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, knn.predict(rows)))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, shares))


def test_the_curve_of_the_rarer_class_is_scikit_learns():
    knn = KNN(k=40).fit(*rare_events(1000))
    rows, labels = rare_events(1000, seed=1)
    found, shares = knn.evaluate(rows, labels), knn.predict_proba(rows)[:, 0].round(12)
    assert found["positive"] == "bad" and knn.evaluate(rows, labels, positive="good")["positive"] == "good"
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(labels == "bad", shares))
    precisions, recalls, thresholds = metrics.precision_recall_curve(labels == "bad", shares)
    ours = sorted((each["probability"], each["precision"], each["recall"]) for each in found["thresholds"])
    np.testing.assert_allclose(ours, np.column_stack([thresholds, precisions[:-1], recalls[:-1]]), atol=1e-9)


def test_under_class_weights_tuning_keeps_finding_the_rare_class():
    knn = KNN(k=100, class_weights="balanced").fit(*rare_events(3000))
    new = rare_events(5000, seed=1)
    before = knn.evaluate(*new)
    assert knn.tune(apply=True)["objective"] == "balanced_accuracy"
    after = knn.evaluate(*new)
    assert recall(after, "bad") > 0.7 and after["auc"] > before["auc"] - 0.02


def test_a_class_that_is_never_predicted_is_named_and_a_threshold_finds_it():
    knn = KNN(k=100).fit(*rare_events(3000))
    for answer in (knn.evaluate(), knn.tune()):
        assert any("No row was predicted as 'bad'" in each["msg"] for each in answer["warnings"])
    tuning = knn.tune(objective="f1", apply=True)
    assert tuning["best"]["threshold"]["label"] == "bad" and not tuning["warnings"]
    assert recall(knn.evaluate(*rare_events(5000, seed=1)), "bad") > 0.3


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_copies_of_random_labels_score_by_chance(metric):
    rows, labels = coin_flips(400, 4)
    knn = KNN(metric=metric).fit(np.repeat(rows, 4, axis=0), np.repeat(labels, 4))
    assert knn.evaluate()["accuracy"] < 0.58 and knn.tune()["score"] < 0.58
    rows, labels = coin_flips(1000, 4, seed=1)
    sets = knn.answer(rows, coverage=0.9)["prediction_sets"]
    assert np.mean([label in each for label, each in zip(labels, sets, strict=True)]) > 0.85


def test_copies_are_left_out_though_their_labels_differ_a_little():
    rows, _ = coin_flips(300, 4)
    amounts = np.random.default_rng(1).normal(size=300)
    knn = KNN(metric="learned").fit(np.vstack([rows, rows]), np.append(amounts, amounts.round(2)))
    assert knn.evaluate()["r2"] < 0.1


def test_rows_that_came_after_tuning_are_scored():
    rows, labels = overlapping(600, 2)
    rows = np.column_stack([rows + 3 * labels[:, None], np.arange(600)])
    labels[400:] = 1 - labels[400:]
    model = fit(rows[:400], labels[:400], k=300)
    model = model.refit(tune(model, time_column="x2").best)
    model = add_rows(model, labeled(model, rows[400:], labels[400:], "add")).model
    assert model.settings.tuned
    assert quality.evaluate(model, None, ScoreOptions(time_column="x2")).n_rows == 300


def test_rows_that_are_equal_by_chance_vote_for_each_other():
    cells = np.random.default_rng(0).integers(3, size=(900, 2))
    frame = pd.DataFrame(np.array(list("abc"))[cells], columns=["first", "second"])
    assert KNN().fit(frame, cells.sum(axis=1) % 2).evaluate()["accuracy"] == 1


def test_settings_tuned_on_noise_do_not_flatter_later_scores(tmp_path):
    """The best of a thousand settings scores about 0.6 on such rows."""
    claimed, evaluated = [], []
    for seed in range(6):
        knn = KNN().fit(*coin_flips(200, 12, seed))
        claimed.append(knn.tune(apply=True)["score"])
        evaluated.append(stored(knn, tmp_path).evaluate()["accuracy"])
        assert evaluated[-1] == knn.evaluate()["accuracy"]
    assert np.mean(claimed) < 0.535 and np.mean(evaluated) < 0.535


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_coverage_holds_for_the_rare_class(metric):
    knn = KNN(k=25, metric=metric).fit(*rare_events(4000))
    rows, labels = rare_events(8000, seed=1)
    sets = knn.answer(rows, coverage=0.9)["prediction_sets"]
    holds = np.array([label in each for label, each in zip(labels, sets, strict=True)])
    assert holds[labels == "bad"].mean() > 0.85 and holds[labels == "good"].mean() > 0.88


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_a_group_is_scored_by_other_groups_only(metric):
    rows, labels = coin_flips(150, 3)
    visits = np.repeat(rows, 6, axis=0) + np.random.default_rng(1).normal(0, 0.01, (900, 3))
    frame = pd.DataFrame(visits, columns=list("abc")).assign(patient_id=np.repeat(np.arange(150), 6))
    knn = KNN(metric=metric, metadata=["patient_id"]).fit(frame, np.repeat(labels, 6))
    assert knn.evaluate()["accuracy"] > 0.7
    assert knn.evaluate(group_column="patient_id")["accuracy"] < 0.6
    assert knn.tune(group_column="patient_id", apply=True)["score"] < 0.6
    sets = knn.answer(coin_flips(200, 3, seed=2)[0], coverage=0.9)["prediction_sets"]
    assert np.mean([len(each) for each in sets]) > 1.5
    assert any("'patient_id'" in each and "group_column" in each for each in diagnosed(knn).advice)


def test_in_time_a_row_is_scored_by_earlier_rows_only():
    """Each week has a level of its own, which says nothing about the next."""
    generator = np.random.default_rng(0)
    weeks = np.repeat(np.arange(100), 15)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * weeks + generator.random(1500), "D")
    delays = generator.normal(size=100)[weeks] + generator.normal(0, 0.3, 1500)
    knn = KNN().fit(pd.DataFrame({"day": days}), delays)
    assert knn.evaluate()["r2"] > 0.7
    assert knn.evaluate(time_column="day")["r2"] < 0.05 and knn.tune(time_column="day")["score"] < 0.05
    assert any("'day'" in each and "time_column" in each for each in diagnosed(knn).advice)


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_importance_and_suspects_find_what_was_planted(metric):
    rows, labels = ring(1000, 1)
    planted = np.argsort(np.hypot(rows[:, 0], rows[:, 1]))[:100:20]
    labels[planted] = "outside"
    knn = KNN(k=9, metric=metric).fit(rows, labels)
    assert {row["id"] for row in knn.suspects(limit=10)} >= set(planted)
    importance = diagnosed(knn).importance
    assert min(importance["x0"], importance["x1"]) > 0.1 > 0.02 > importance["x2"]


def diagnosed(knn):
    return quality.diagnose(knn.model_)


def test_leave_one_out_on_a_very_large_model_scores_a_stated_sample(monkeypatch):
    monkeypatch.setattr("knn_service.quality.scored.LEAST_SAMPLE", 10)
    monkeypatch.setattr("knn_service.quality.scored.MOST_COMPARED", 50 * 400)
    rows = np.arange(400)[:, None] + 0.5
    model = KNN(k=1).fit(rows, np.arange(400) // 2 % 2).model_
    found = quality.evaluate(model)
    assert (found.n_rows, found.method) == (50, "leave-one-out, on a sample of 50 rows")
    every = quality.evaluate_each(model)
    assert len(every) == 400 and abs(found.accuracy - every["correct"].mean()) < 0.2
