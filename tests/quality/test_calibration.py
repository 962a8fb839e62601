import gc
import weakref

import numpy as np
import pytest
from knn_service.errors import Invalid
from knn_service.model import Model, RowChoice, delete_rows
from knn_service.quality import intervals, is_calibrated, novelty, prediction_sets

from tests.quality.support import fit, overlapping, vote, wave

COVERAGES = (0.8, 0.9, 0.95)


def share_within(sets, labels):
    return np.mean([label in each for label, each in zip(labels.tolist(), sets, strict=True)])


@pytest.mark.parametrize(("k", "weights"), [(1, "uniform"), (3, "uniform"), (15, "distance")])
@pytest.mark.parametrize("classes", [2, 8])
@pytest.mark.parametrize("decimals", [9, 1])
def test_sets_hold_the_truth_as_often_as_asked_despite_tied_votes(k, weights, classes, decimals):
    (rows, labels), (queries, truth) = overlapping(5000, classes), overlapping(5000, classes, seed=1)
    model = fit(rows.round(decimals), labels)
    prediction = vote(model, queries.round(decimals), k, weights)
    for coverage in COVERAGES:
        sets = prediction_sets(model, prediction, coverage, weights)
        assert share_within(sets, truth) == pytest.approx(coverage, abs=0.025)
        assert all(len(set(each)) == len(each) for each in sets)


def test_a_set_is_never_empty_and_starts_with_the_prediction():
    model = fit(*overlapping(300, 3))
    prediction = vote(model, overlapping(100, 3, seed=1)[0])
    assert prediction_sets(model, prediction, 0.01, None) == [[label] for label in prediction.labels()]
    assert [each[0] for each in prediction_sets(model, prediction, 0.95, None)] == prediction.labels()


def test_too_few_rows_for_a_coverage_give_every_class_that_is_left():
    rows, labels = overlapping(40, 3)
    model = delete_rows(fit(np.vstack([[[0, 0]], rows]), [9, *labels.tolist()]), RowChoice(ids=[0])).model
    assert sorted(prediction_sets(model, vote(model, [[0, 0]]), 0.99, None)[0]) == [0, 1, 2]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("projection", [None, {"method": "nca", "dimensions": 2}])
def test_intervals_hold_the_truth_as_often_as_asked(whole, projection):
    (rows, labels), (queries, truth) = wave(10_000, 2), wave(5000, 2, seed=1)
    labels, truth = (labels.round(), truth.round()) if whole else (labels, truth)
    model = fit(rows, labels, task="regression", projection=projection)
    for coverage in COVERAGES:
        lows, highs = np.transpose(intervals(model, vote(model, queries), coverage, None))
        assert np.mean((lows <= truth) & (truth <= highs)) == pytest.approx(coverage, abs=0.02)


def test_an_interval_that_the_rows_cannot_vouch_for_is_refused():
    model = fit(*wave(9, 0))
    assert len(intervals(model, vote(model, [[0, 0]]), 0.9, None)) == 1
    with pytest.raises(Invalid, match=r"9 rows vouch for a coverage of at most 0\.9;"):
        intervals(model, vote(model, [[0, 0]]), 0.95, None)


def test_novelty_is_the_share_of_rows_that_lie_closer_to_their_neighbors():
    model = fit([[0], [1], [3], [7]], list("abab"), k=1, scaler="none")
    assert novelty(model, vote(model, [[0], [8.5], [10], [100]]).neighbors) == [0, 0.5, 0.75, 1]


def test_a_replica_that_loaded_the_rows_anew_gives_the_same_sets():
    model = delete_rows(fit(*overlapping(400, 5)), RowChoice(ids=[3, 50])).model
    replica, queries = Model.restore(model.state, model.rows.table()), overlapping(300, 5, seed=1)[0]
    answers = [prediction_sets(each, vote(each, queries), 0.9, None) for each in (model, replica)]
    assert answers[0] == answers[1]


def test_only_the_latest_calibrations_are_kept():
    model = fit(*overlapping(50, 2))
    assert not is_calibrated(model, 1, "uniform")
    for k in range(1, 12):
        prediction_sets(model, vote(model, [[0, 0]], k), 0.8, None)
    assert is_calibrated(model, 11, "uniform")
    assert not is_calibrated(model, 11, "distance")
    assert not is_calibrated(model, 1, "uniform")


def test_a_calibration_does_not_keep_its_model_in_memory():
    model = fit(*overlapping(50, 2))
    novelty(model, vote(model, [[0, 0]]).neighbors)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
