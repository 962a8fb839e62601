"""The learned metric, as callers meet it."""

import threading

import numpy as np
import pytest
from knn_service import KNN
from knn_service.model import RowChoice, delete_rows, fitted_state

from tests.api.support import STREAM, events, ok
from tests.quality.support import coin_flips, ring, wave
from tests.servers import wait_until

PATH = "/models/m"


def mixed(count, seed=0, *, amounts=False):
    """Two numbers and a category decide, beside noise, a date and gaps."""
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(count, 8))
    shops = generator.integers(5, size=count)
    signal = np.sin(2 * numbers[:, 0]) + numbers[:, 1] + shops % 2 + generator.normal(0, 0.2, count)
    rows = [
        [*row[:7].tolist(), None if row[7] > 1 else row[7], f"shop {shop}", f"2024-03-{day:02}"]
        for row, shop, day in zip(numbers, shops, generator.integers(1, 29, count), strict=True)
    ]
    return {"rows": rows, "labels": (signal if amounts else np.where(signal > 0.4, "yes", "no")).tolist()}


def fitted(client, table, **settings):
    return ok(client.put(PATH, json=table | {"metric": "learned"} | settings), 201)


def asked(client, rows, **options):
    return ok(client.post(f"{PATH}/predict", json={"rows": rows} | options))


@pytest.mark.parametrize(("amounts", "score"), [(False, "accuracy"), (True, "r2")])
def test_it_beats_the_plain_distance_and_says_so_truly(client, amounts, score):
    ok(client.put(PATH, json=mixed(1000, amounts=amounts)), 201)
    new = mixed(3000, seed=1, amounts=amounts)
    plain = ok(client.post(f"{PATH}/evaluate", json=new))[score]
    model = ok(client.patch(PATH, json={"metric": "learned"}))
    learned = ok(client.post(f"{PATH}/evaluate", json=new))[score]
    assert model["weights"] == "tapered" and model["k"] > 3 and learned > max(0.88, plain + 0.1)
    assert ok(client.post(f"{PATH}/evaluate", json={}))[score] == pytest.approx(learned, abs=0.03)
    assert ok(client.patch(PATH, json={"metric": None}))["k"] == 3


def test_a_given_k_and_vote_are_kept(client):
    model = fitted(client, mixed(300), k=4, weights="uniform")
    assert (model["k"], model["weights"]) == (4, "uniform")


def test_it_learns_nothing_from_noise_or_from_a_category_for_each_row(client):
    rows, labels = coin_flips(1000, 10)
    table = {"rows": [[*row, f"customer {n}"] for n, row in enumerate(rows.tolist())], "labels": labels.tolist()}
    fitted(client, table, categorical=["x10"])
    assert ok(client.post(f"{PATH}/evaluate", json={}))["auc"] < 0.56


def test_the_votes_shown_add_up_to_the_probabilities(client):
    fitted(client, mixed(600), k=40)
    answer = asked(client, mixed(20, seed=1)["rows"], explain=True, probabilities=True)
    for shares, explanation in zip(answer["probabilities"], answer["explanations"], strict=True):
        assert (len(explanation["neighbors"]), explanation["rest"]["n_neighbors"]) == (10, 30)
        votes = explanation["neighbors"] + explanation["rest"]["labels"]
        for share in shares:
            total = sum(vote["weight"] for vote in votes if vote["label"] == share["label"])
            assert total == pytest.approx(share["probability"])
        contributions = explanation["neighbors"][0]["contributions"]
        assert set(contributions) == {*(f"x{n}" for n in range(10)), "(guide)"}
        assert sum(contributions.values()) == pytest.approx(1)


def test_the_amounts_shown_add_up_to_the_prediction(client):
    fitted(client, mixed(600, amounts=True), k=40)
    answer = asked(client, mixed(20, seed=1)["rows"], explain=True, max_neighbors=5)
    for prediction, explanation in zip(answer["predictions"], answer["explanations"], strict=True):
        shown, rest = explanation["neighbors"], explanation["rest"]
        total = sum(each["weight"] * (each["label"] + each["adjustment"]) for each in shown)
        assert len(shown) == 5 and total + rest["weight"] * rest["mean"] == pytest.approx(prediction)
        assert sum(shown[0]["adjustments"].values()) == pytest.approx(shown[0]["adjustment"])


def test_a_tapered_vote_fades_with_distance_under_any_metric(client):
    answer = ok(
        client.post("/models/fruit/predict", json={"rows": [[140, 6.7]], "weights": "tapered", "explain": True})
    )
    weights = [each["weight"] for each in answer["explanations"][0]["neighbors"]]
    assert weights[0] > weights[1] > weights[2] > 0 and sum(weights) == pytest.approx(1)


@pytest.mark.parametrize("label", ["no", "a new class", -7.5])
def test_a_correction_decides_its_row_also_after_a_refit_and_a_restart(serve, sqlite_url, label):
    client = serve(database=sqlite_url)
    fitted(client, mixed(600, amounts=label == -7.5))
    rows = [[0.8, 2, 0, 0, 0, 0, 0, None, shop, "2024-03-05"] for shop in ("shop 1", "a new shop")]
    assert label not in asked(client, rows)["predictions"]
    ok(client.post(f"{PATH}/rows", json={"rows": rows, "labels": [label] * 2}))
    assert asked(client, rows)["predictions"] == [label] * 2
    ok(client.patch(PATH, json={}))
    for each in (client, serve(database=sqlite_url)):
        assert asked(each, rows)["predictions"] == [label] * 2


def test_identical_rows_outvote_a_correction(client):
    fitted(client, mixed(300))
    (row,) = mixed(1, seed=1)["rows"]
    ok(client.post(f"{PATH}/rows", json={"rows": [row] * 3, "labels": ["rare", "rare", "rarer"]}))
    assert asked(client, [row])["predictions"] == ["rare"]


def test_writes_go_on_while_the_metric_is_learned_again(serve, database_url, monkeypatch):
    client = serve(database=database_url)
    fitted(client, mixed(300))
    learning, may_finish = threading.Event(), threading.Event()
    learn = fitted_state.learn

    def slowly(*arguments, **options):
        learning.set()
        assert may_finish.wait(60)
        return learn(*arguments, **options)

    monkeypatch.setattr(fitted_state, "learn", slowly)
    assert ok(client.post(f"{PATH}/rows", json=mixed(100, seed=1)))["version"] == 2
    assert learning.wait(60)
    late = mixed(1, seed=2) | {"labels": ["late"]}
    assert ok(client.post(f"{PATH}/rows", json=late))["version"] == 3
    may_finish.set()
    wait_until(lambda: ok(client.get(PATH))["version"] == 4)
    state = client.app.context.registry.get("m").model.state
    assert (state.fits, state.fitted_rows, state.changed_rows) == (2, 400, 1)
    rows = late["rows"] + mixed(20, seed=3)["rows"]
    answer = asked(client, rows, probabilities=True)
    assert answer["predictions"][0] == "late"
    assert asked(serve(database=database_url), rows, probabilities=True) == answer


def test_the_same_rows_give_the_same_model_and_an_export_carries_it(serve):
    first, second, third = serve(), serve(), serve()
    for client in (first, second):
        fitted(client, mixed(500))
    ok(third.put(PATH, files={"file": ("m.parquet", first.get(f"{PATH}/export").content)}), 201)
    answers = [asked(client, mixed(30, seed=1)["rows"], explain=True) for client in (first, second, third)]
    assert answers[0] == answers[1] == answers[2]


def test_a_fit_reports_its_progress(client):
    *progress, (last, model) = events(client.put(PATH, json=mixed(500) | {"metric": "learned"}, headers=STREAM))
    fractions = [value["fraction"] for _, value in progress]
    assert len(fractions) > 3 and fractions == sorted(fractions) and fractions[-1] <= 1
    assert (last, model) == ("result", ok(client.get(PATH)))
    last, error = events(client.patch(PATH, json={"k": 501}, headers=STREAM))[-1]
    assert (last, error["status"]) == ("error", 422)


@pytest.mark.parametrize("table", [ring, wave])
def test_tuning_tries_it(table):
    assert "learned" in {each["settings"]["metric"] for each in KNN().fit(*table(600, 10)).tune()["candidates"]}


def test_a_correction_decides_among_rows_that_the_guide_cannot_tell_apart(client):
    rows = [[row % 3, noise] for row, noise in enumerate(np.random.default_rng(0).normal(size=600).tolist())]
    fitted(client, {"rows": rows, "labels": ["no" if kind else "yes" for kind, _ in rows]})
    ok(client.post(f"{PATH}/rows", json={"rows": [[0, 0.5], rows[3]], "labels": ["no", "no"], "row_ids": [0, 3]}))
    assert asked(client, [[0, 0.5], rows[3], [0, 0.6]])["predictions"] == ["no", "no", "yes"]


def test_fitted_rows_outvote_a_correction_that_equals_them(client):
    fitted(client, {"rows": [["a"], ["b"]] * 100, "labels": ["yes", "no"] * 100})
    ok(client.post(f"{PATH}/rows", json={"rows": [["a"]], "labels": ["no"]}))
    assert asked(client, [["a"]])["predictions"] == ["yes"]


def test_a_chosen_k_gives_way_to_a_delete(client):
    assert fitted(client, mixed(100))["k"] > 2
    ok(client.delete(f"{PATH}/rows", params={"id": list(range(98))}))
    assert ok(client.get(PATH))["k"] <= 2


@pytest.mark.parametrize("n_rows", [6, 600])
def test_rows_of_a_few_categories_are_predicted_by_their_own_mean(client, n_rows):
    means = np.resize([1.5, 2.8], n_rows)
    labels = means + np.random.default_rng(0).uniform(-0.1, 0.1, n_rows)
    body = {"id": "m", "rows": [["x"], ["z"]] * (n_rows // 2), "labels": labels.tolist(), "metric": "learned"}
    ok(client.post("/models", json=body), 201)
    predicted = ok(client.post("/models/m/predict", json={"rows": [["x"], ["z"]]}))["predictions"]
    assert predicted == pytest.approx([1.5, 2.8], abs=0.1)


def test_removing_the_last_of_some_equal_rows_outdates_the_guide_that_has_their_hash():
    grid = [[a, b] for a in range(20) for b in range(20)]
    knn = KNN(metric="learned").fit([*grid, [7, 7]], [a % 2 for a, _ in grid] + [1])
    model = knn.model_
    for id_, is_due in ((5, False), (400, False), (147, True)):
        model = delete_rows(model, RowChoice(ids=[id_])).model
        assert model.is_due_for_refit == is_due
