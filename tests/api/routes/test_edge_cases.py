"""Small tables on which the usual libraries go wrong."""

import math

import pytest

from tests.api.support import ok, problem


@pytest.fixture
def ask(serve):
    """Fits a model, unscaled unless told otherwise, and gives one row's prediction, neighbors and distances."""
    client = serve()

    def fit_and_ask(row, rows, labels, **settings):
        ok(client.put("/models/m", json={"rows": rows, "labels": labels, "scaler": "none", **settings}), 201)
        prediction = ok(client.post("/models/m/predict", json={"rows": [row]}))["predictions"][0]
        found = ok(client.post("/models/m/neighbors", json={"rows": [row]}))
        return prediction, found["ids"][0], pytest.approx(found["distances"][0], rel=1e-9, abs=0)

    return fit_and_ask


def column(*values):
    return [[value] for value in values]


def test_a_tied_vote_is_settled_without_the_farthest_neighbor(ask):
    labels = ["pine", "ash", "pine", "ash", "ash"]
    assert ask([0], column(1, 2, 3, 4, 50), labels, k=4) == ("pine", [0, 1, 2, 3], [1, 2, 3, 4])


def test_weights_that_tie_but_for_rounding_are_a_tie(ask):
    answer = ask([0], column(6, 10, 15, 90), ["oak", "elm", "elm", "elm"], k=3, weights="distance")
    assert answer == ("oak", [0, 1, 2], [6, 10, 15])


def test_scaling_keeps_equal_distances_equal_so_the_earlier_row_wins(ask):
    answer = ask([2], column(1, 3, 11, 14), ["left", "right", "far", "far"], k=1, scaler="standard")
    assert answer == ("left", [0], [1 / math.sqrt(29.1875)])


def test_small_gaps_between_large_numbers_are_measured_exactly(ask):
    rows = column(*(1_800_000_000 + gap for gap in (9, 5, 1, 14, 20)))
    assert ask([1_800_000_000], rows, list("accde"), k=2) == ("c", [2, 1], [1, 5])


def test_neighbors_at_distance_zero_share_all_the_weight(ask):
    rows = [[7, 2], [7, 3], [7, 2], [9, 9]]
    answer = ask([7, 2], rows, [12, 500, 18, 40], k=3, weights="distance", task="regression")
    assert answer == (15, [0, 2, 1], [0, 0, 1])


def test_a_large_p_does_not_overflow(ask):
    rows = [[9000, 0], [7000, 10], [5000, 20], [8000, 0]]
    assert ask([0, 0], rows, list("abcd"), k=1, p=100) == ("c", [2], [5000])


def test_a_constant_column_has_scale_one(ask):
    rows = [[0.7, 0]] * 3 + [[0.7, 4]] * 3
    assert ask([1.7, 3], rows, ["lo"] * 3 + ["hi"] * 3, k=1, scaler="standard") == ("hi", [3], [math.sqrt(1.25)])


def test_a_column_in_tiny_units_is_not_constant(ask):
    rows = [[0, 0], [8e-16, 1], [4e-16, 4], [0, 4]]
    assert ask([8e-16, 0], rows, list("abcd"), k=1, scaler="minmax") == ("b", [1], [0.25])


def test_an_object_row_is_matched_by_name(ask):
    rows, labels = [[1, 30], [30, 1], [60, 60], [70, 70]], ["tall", "wide", "big", "big"]
    assert ask({"height": 30, "width": 2}, rows, labels, k=1, feature_names=["width", "height"]) == ("tall", [0], [1])


def test_parallel_rows_are_at_cosine_distance_zero(ask):
    rows = [[2, 3, 2], [6, 9, 6], [14, 21, 14], [9, 0, 1]]
    answer = ask([2, 3, 2], rows, [10, 70, 10, 0], k=3, weights="distance", task="regression", metric="cosine")
    assert answer == (30, [0, 1, 2], [0, 0, 0])


def test_a_zero_vector_has_no_cosine_distance(client):
    ok(client.put("/models/m", json={"rows": [[2, 0], [0, 5], [3, 3]], "labels": list("abc"), "metric": "cosine"}), 201)
    assert "zero vector" in problem(client.post("/models/m/predict", json={"rows": [[0, 0]]}), 422)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 5}, "k is 5"),
        ({"p": 0.5}, "'p'"),
        ({"labels": [1, "1", 2, "x"]}, "label"),
        ({"labels": [2**64 + 3, 2**64 + 4, 5, 5]}, "64"),
        ({"id": "shop/north"}, "'id'"),
    ],
)
def test_a_model_that_breaks_a_rule_is_not_created(serve, change, cause):
    client, body = serve(), {"rows": column(0, 10, 20, 30), "labels": list("abab"), "k": 1}
    assert cause in problem(client.post("/models", json=body | change), 422)
    assert ok(client.get("/models"))["models"] == []


@pytest.mark.parametrize("cell", ['"NaN"', "NaN", "Infinity", "-Infinity", "1e999", "1e101", "true"])
def test_only_finite_numbers_are_numbers(client, cell):
    rows = f'"rows": [[1, 2], [{cell}, 3], [5, 8]]'
    problem(client.post("/models", content=f'{{{rows}, "labels": ["a", "b", "a"]}}'), 422)
    problem(client.post("/models/fruit/predict", content=f"{{{rows}}}"), 422)


def test_a_distance_past_the_largest_number_is_refused_and_never_null(client):
    body = {"rows": column(0, 1e-250, 2e-250), "labels": list("abc"), "scaler": "minmax"}
    ok(client.put("/models/tiny", json=body), 201)
    for route in ("neighbors", "predict"):
        assert "Row 1" in problem(client.post(f"/models/tiny/{route}", json={"rows": [[0], [1e100]]}), 422).title()
