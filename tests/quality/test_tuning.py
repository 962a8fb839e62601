import numpy as np
import pytest
from knn_service import work
from knn_service.errors import Cancelled, OutOfSpace
from knn_service.model import Choices, RowChoice, delete_rows
from knn_service.quality import evaluate
from knn_service.quality.tuning import tuner

from tests.quality.support import coin_flips, fit, labeled, overlapping, ring, tune, wave

AMPLE = 600


def score_on(model, rows, labels):
    result = evaluate(model, labeled(model, rows, labels))
    return result.r2 if result.accuracy is None else result.accuracy


@pytest.fixture(scope="module")
def noisy():
    model, progress = fit(*ring(400, 10)), []
    return model, tune(model, AMPLE, progress.append), progress


def test_noise_features_lose_their_weight(noisy):
    model, result, _ = noisy
    weights = list(result.best.feature_weights.values())
    assert min(weights[:2]) > 3 * max(weights[2:])
    assert score_on(model.refit(result.best), *ring(2000, 10, seed=1)) > 0.92 > 0.75 > result.current_score


def test_the_score_is_what_new_rows_get(noisy):
    model, result, _ = noisy
    assert result.score == pytest.approx(score_on(model.refit(result.best), *ring(2000, 10, seed=1)), abs=0.03)
    assert result.current_score == pytest.approx(evaluate(model, None).accuracy)


def test_a_plain_candidates_score_is_its_leave_one_out_score_at_every_k(noisy):
    model, result, _ = noisy
    wanted = {"scaler": "minmax", "p": 1, "weights": "distance"}
    scores = {
        each.settings.k: each.score for each in result.candidates if wanted.items() <= dict(each.settings).items()
    }
    expected = evaluate(model.refit(Choices(**wanted)), None).scores_by_k
    assert [scores[each.k] for each in expected] == pytest.approx([each.score for each in expected])


def test_progress_rises_to_the_end(noisy):
    _, result, progress = noisy
    fractions = [each.fraction for each in progress]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert result.complete


def test_tuning_again_changes_nothing_and_claims_no_more(noisy):
    model, result, _ = noisy
    again = tune(model.refit(result.best), AMPLE)
    assert (again.best, again.improved) == (result.best, False)
    assert again.score == pytest.approx(result.score, abs=0.01)


def test_luck_is_not_reported_as_skill():
    results = [tune(fit(*coin_flips(120, 6, seed)), AMPLE) for seed in range(5)]
    assert np.mean([result.score for result in results]) < 0.56
    assert np.mean([result.candidates[0].score for result in results]) > 0.58


def test_settings_that_cannot_be_bettered_stay():
    rows, labels = overlapping(60, 2)
    model = fit(rows + 50 * labels[:, None], labels, k=5, p=1.5, class_weights="balanced")
    result = tune(model, AMPLE)
    assert (result.score, result.improved) == (1, False)
    assert model.refit(Choices.model_validate(result.best.model_dump())).settings == model.settings


def test_regression_is_tuned_on_a_mixed_table_with_gaps():
    def table(count, seed):
        rows, labels = wave(count, 4, seed)
        kinds = np.random.default_rng(seed + 9).integers(4, size=(count, 2))
        cells = [
            [*row, f"kind {kind}", f"noise {noise}"] for row, (kind, noise) in zip(rows.tolist(), kinds, strict=True)
        ]
        cells[0][0] = cells[1][-1] = None
        return cells, labels + 2 * kinds[:, 0]

    model = fit(*table(400, 0))
    result = tune(model, AMPLE)
    assert result.score == pytest.approx(score_on(model.refit(result.best), *table(2000, 1)), abs=0.03)
    assert result.score > result.current_score + 0.2


def test_a_slanted_boundary_gets_a_learned_projection():
    rows = coin_flips(400, 8)[0]
    assert tune(fit(rows, rows.sum(axis=1) > 0), AMPLE).best.projection.method == "nca"


def test_a_table_too_large_for_the_budget_is_sampled_and_the_winner_tried_on_all_rows(monkeypatch):
    monkeypatch.setattr(tuner, "MAX_ROWS", 1000)
    model = delete_rows(fit(*ring(3000, 4)), RowChoice(ids=[0, 7])).model
    result = tune(model, AMPLE)
    assert {each.n_training_rows for each in result.candidates} == {1000, 2998}
    assert result.n_training_rows == 2998
    assert result.score == pytest.approx(score_on(model.refit(result.best), *ring(3000, 4, seed=1)), abs=0.02)
    assert result.score > result.current_score + 0.05


def test_a_spent_budget_still_gives_an_answer():
    model = fit(*ring(300, 3))
    result = tune(model, 1e-9)
    assert not result.complete
    assert result.score >= result.current_score > 0.7


@pytest.mark.parametrize(
    ("rows", "labels", "settings"),
    [
        ([[0], [1]], ["a", "b"], {"k": 1}),
        ([[1, 1]] * 40, [0.5] * 40, {}),
        ([[1, 1]] * 40, ["a", "b"] * 20, {"k": 39}),
        ([["x", "y"], ["y", "y"]] * 20, ["a", "b"] * 20, {}),
        (coin_flips(40, 3)[0] * [1e99, 1e-99, 1], coin_flips(40, 1)[0][:, 0] * 1e99, {"task": "regression"}),
        (*coin_flips(40, 60), {"metric": "cosine"}),
        (*coin_flips(40, 3), {"projection": {"method": "nca", "dimensions": 2}}),
        (*coin_flips(4, 3), {"projection": {"method": "nca", "dimensions": 2}, "k": 1}),
    ],
)
def test_odd_tables_get_settings_that_fit(rows, labels, settings):
    model = fit(rows, labels, **settings)
    result = tune(model, AMPLE)
    assert model.refit(result.best).settings.k == result.best.k
    assert 1 >= result.score >= result.current_score > -np.inf


def test_tuning_stops_when_its_caller_goes():
    model, job, stages = fit(*ring(100, 2)), work.Job(), []
    with work.running(job), pytest.raises(Cancelled):
        tune(model, AMPLE, lambda progress: (stages.append(progress.stage), job.stopped.set()))
    assert len(stages) == 1


def test_memory_is_claimed_for_the_largest_trial_and_a_refusal_ends_the_search():
    model, claims = fit(*ring(100, 2)), []
    with work.running(work.Job(claims.append)):
        tune(model, AMPLE)
    assert 0 < max(np.cumsum(claims)) < 64e6 < sum(claim for claim in claims if claim > 0)

    def refuse(size):
        raise OutOfSpace("Full.")

    with work.running(work.Job(refuse)), pytest.raises(OutOfSpace):
        tune(model, AMPLE)
