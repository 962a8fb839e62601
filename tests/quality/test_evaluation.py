import numpy as np
import pytest
from knn_service import work
from knn_service.errors import Cancelled, Invalid
from knn_service.model import Choices, RowChoice, delete_rows
from knn_service.quality import evaluate, split
from sklearn import metrics

from tests.quality.support import coin_flips, fit, labeled, overlapping, vote, wave
from tests.reference import scan


@pytest.mark.parametrize("p", [1, 2, 3])
def test_leave_one_out_equals_a_separate_scan_for_each_row(p, monkeypatch):
    monkeypatch.setattr(split, "CELLS_AT_ONCE", 500)
    generator = np.random.default_rng(p)
    rows, labels = generator.integers(3, size=(90, 2)).astype(float), generator.normal(size=90)
    nearest = [scan(rows, rows[[row]], 30, p, among=np.delete(np.arange(90), row))[1][0] for row in range(90)]
    means = labels[nearest].cumsum(axis=1) / np.arange(1, 31)

    result = evaluate(fit(rows, labels, k=4, p=p, scaler="none"), None)

    assert (result.method, result.n_rows) == ("leave-one-out", 90)
    assert result.rmse == pytest.approx(metrics.root_mean_squared_error(labels, means[:, 3]))
    assert result.mae == pytest.approx(metrics.mean_absolute_error(labels, means[:, 3]))
    assert result.baseline_rmse == pytest.approx(labels.std())
    assert [each.score for each in result.scores_by_k] == pytest.approx([metrics.r2_score(labels, m) for m in means.T])
    assert result.r2 == result.scores_by_k[3].score


def test_a_left_out_rows_duplicate_still_votes():
    assert evaluate(fit([[0], [0], [1], [1]], ["a", "a", "b", "b"], k=1), None).accuracy == 1


def test_a_row_does_not_vote_for_itself():
    assert evaluate(fit([[0], [0], [1], [1]], ["a", "b", "a", "b"], k=1), None).accuracy == 0


def test_scores_of_test_rows_equal_scikit_learns():
    model, (rows, labels) = fit(*overlapping(200, 4)), overlapping(150, 4, seed=1)
    predicted = vote(model, rows).labels()

    result = evaluate(model, labeled(model, rows, labels))

    assert result.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert result.baseline_accuracy == (labels == np.bincount(overlapping(200, 4)[1]).argmax()).mean()
    assert result.confusion.labels == [0, 1, 2, 3]
    assert result.confusion.matrix == metrics.confusion_matrix(labels, predicted).tolist()
    found = [[each.precision, each.recall, each.f1, each.support] for each in result.per_class]
    assert np.transpose(found) == pytest.approx(
        np.array(metrics.precision_recall_fscore_support(labels, predicted, average=None))
    )
    assert "rmse" not in result.model_dump()


def test_a_label_that_the_model_never_saw_counts_as_wrong_and_is_named():
    model = fit([[0], [1]], ["b", "c"], k=1)
    result = evaluate(model, labeled(model, [[0], [0]], ["a", "b"]))
    assert result.accuracy == 0.5
    assert (result.confusion.labels, result.confusion.matrix) == (["a", "b", "c"], [[0, 1, 0], [0, 1, 0], [0, 0, 0]])
    assert result.warnings[0]["msg"].endswith("wrong: a.")


def test_deleted_rows_and_their_classes_are_not_scored():
    rows, labels = overlapping(50, 2)
    model = delete_rows(
        fit(np.vstack([[[9, 9]], rows]), [7, *labels.tolist()], scaler="none"), RowChoice(ids=[0])
    ).model
    assert evaluate(model, None) == evaluate(fit(rows, labels, scaler="none"), None)


def test_many_classes_get_scores_and_no_confusion_matrix():
    result = evaluate(fit([[row // 2] for row in range(1200)], [f"c{row // 2}" for row in range(1200)], k=1), None)
    assert (result.accuracy, len(result.per_class), result.confusion) == (1, 600, None)
    assert "500" in result.warnings[0]["msg"]


def test_a_learned_metric_is_scored_only_on_rows_that_it_did_not_see():
    result = evaluate(fit(*coin_flips(500, 30), projection={"method": "nca", "dimensions": 30}), None)
    assert "held-out" in result.method
    assert result.n_rows == 100
    assert result.accuracy < 0.62


def test_equal_labels_give_a_finite_r2():
    model = fit([[0], [1], [2]], [0.7] * 3, k=2)
    assert evaluate(model, None).r2 == 1
    assert evaluate(model, labeled(model, [[0], [1]], [0.5, 0.5])).r2 == 0


def test_leaving_one_out_needs_more_rows_than_k():
    model = fit([[0], [1], [2]], ["a", "b", "a"])
    with pytest.raises(Invalid, match="lower k"):
        evaluate(model, None)
    assert evaluate(model.refit(Choices(k=2)), None).n_rows == 3


def test_evaluation_stops_when_its_caller_has_gone():
    model, job = fit(*wave(50, 0)), work.Job()
    job.stopped.set()
    with work.running(job), pytest.raises(Cancelled):
        evaluate(model, None)
