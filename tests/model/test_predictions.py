import numpy as np
import pytest
from knn_service.errors import Invalid
from knn_service.model import Filter, describe
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler, "none": FunctionTransformer}
METRICS = [{"p": 1}, {"p": 1.5}, {"p": 2}, {"p": 3}, {"p": "inf"}, {"metric": "cosine"}]


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_diabetes])
@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_predictions_equal_scikit_learns_wherever_there_is_no_tie(fit, load, scaler, weights, metric):
    rows, labels = load(return_X_y=True)
    rows = rows * np.random.default_rng(0).normal(1, 1e-3, rows.shape)
    train, test, regress = slice(0, None, 2), slice(1, 120, 2), load is load_diabetes
    task = "regression" if regress else "classification"
    ours = fit(rows[train].tolist(), labels[train].tolist(), k=5, scaler=scaler, weights=weights, task=task, **metric)
    options = {"p": float(metric["p"])} if "p" in metric else metric
    learner = (KNeighborsRegressor if regress else KNeighborsClassifier)(5, weights=weights, **options)
    theirs = make_pipeline(SCALERS[scaler](), learner).fit(rows[train], labels[train])
    prediction = ours.vote(rows[test].tolist())
    if regress:
        np.testing.assert_allclose(prediction.labels(), theirs.predict(rows[test]), rtol=1e-6)
        return
    probabilities = theirs.predict_proba(rows[test])
    np.testing.assert_allclose(prediction.probability_matrix(), probabilities, atol=1e-6)
    clear = np.diff(np.sort(probabilities)[:, -2:]).ravel() > 1e-6
    assert clear.mean() > 0.7
    np.testing.assert_array_equal(np.array(prediction.labels())[clear], theirs.predict(rows[test])[clear])


def test_a_tied_vote_goes_to_the_label_that_leads_with_a_smaller_k(fit):
    model = fit([[1], [2], [3], [4]], ["ash", "pine", "pine", "ash"], k=4)
    assert model.vote([[0]]).probabilities() == [
        [{"label": "pine", "probability": 0.5}, {"label": "ash", "probability": 0.5}]
    ]


def test_the_mean_of_equal_labels_is_that_label(fit):
    assert fit([[1], [2], [3]], [0.1, 0.1, 0.1]).predict([[0]]) == [0.1]


def test_spread_is_the_neighbors_weighted_standard_deviation(fit):
    assert fit([[1], [2], [9]], [1.5, 3.5, 0.5], k=2).vote([[0]]).spread() == [1]


@pytest.mark.parametrize(
    ("column", "scale"),
    [
        ([0.7] * 6, 1),
        ([0.3, 0.1 + 0.2] * 3, 1),
        ([0, 8e-16] * 3, 4e-16),
        ([0, 2e-200] * 3, 1e-200),
        ([1e15, 1e15 + 1] * 3, 0.5),
    ],
)
def test_constant_is_judged_against_the_columns_own_magnitude(fit, column, scale):
    model = fit([[value] for value in column], list("ababab")).model
    assert describe(model)["features"][0]["scale"] == pytest.approx(scale, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([1, 2, 20], "classification"),
        ([1.0, 2.0, 3.0], "classification"),
        ([50, 50, 90, 90], "classification"),
        ([1, 2, 2.5], "regression"),
    ],
)
def test_the_task_follows_the_labels(fit, labels, task):
    assert fit([[row] for row in range(len(labels))], labels).model.settings.task == task


def test_whole_numbers_that_could_be_either_are_asked_for_their_task(fit):
    with pytest.raises(Invalid, match="set task"):
        fit([[1], [2], [3]], [100, 200, 300])


def test_a_scaler_that_was_never_set_follows_the_metric(fit):
    rows, labels = [[1, 2], [3, 1], [9, 9]], list("abc")
    assert fit(rows, labels).change(metric="cosine").model.settings.scaler == "none"
    assert fit(rows, labels, scaler="robust", metric="minkowski").change(p=1).model.settings.scaler == "robust"
    assert fit(rows, labels, metric="cosine").change(metric=None).model.settings.scaler == "standard"


def test_an_explanation_shows_values_as_uploaded_and_each_features_share(fit):
    rows = [
        {"kind": "a", "size": 3, "day": "2024-03-01", "ripe": True},
        {"kind": None, "size": None, "day": "2024-03-01", "ripe": False},
    ]
    model = fit([*rows, {**rows[0], "size": 50.5}], list("xyz"), scaler="none", k=2, feature_weights={"kind": 4})
    first, second = model.explain({"kind": "b", "size": 0, "day": "2024-03-01", "ripe": True})
    assert (first["features"], second["features"]) == (rows[0], rows[1])
    assert first["distance"] == 5
    assert first["contributions"] == pytest.approx({"kind": 0.64, "size": 0.36, "day": 0, "ripe": 0})


@pytest.mark.parametrize(("query", "shares"), [([2, 2, 1], [0.5, 0.5, 0]), ([0, 0, 0], [0, 0, 0])])
def test_at_infinite_p_the_largest_gaps_share_equally(fit, query, shares):
    model = fit([[0, 0, 0], [50, 50, 50]], ["a", "b"], k=1, p="inf", scaler="none")
    assert list(model.explain(query)[0]["contributions"].values()) == shares


def test_warnings_name_filled_values_unseen_categories_and_far_numbers(fit):
    model = fit([[1, "a"], [2, "b"], [6, "a"]], list("xyz"), names=["size", "kind"])
    queries = model.queries([[7, "a"], [None, "a"], [2, "c"], [99, "b"]])
    assert [(warning["row"], warning["feature"]) for warning in queries.warnings] == [
        (1, "size"),
        (2, "kind"),
        (3, "size"),
    ]
    assert queries.points[1, 0] == 2


@pytest.mark.parametrize(
    "row",
    [
        [True, "a"],
        ["1", "a"],
        [None, None],
        [1e101, "a"],
        [1, "new"],
        [1],
        [float("nan"), "a"],
        {"size": 1},
        [1, ["a"]],
    ],
)
def test_the_short_cut_leaves_every_unusual_row_to_the_typing_rules(fit, row):
    assert fit([[1, "a"], [2, "b"]], ["x", "y"], names=["size", "kind"]).model.encoder.of_plain([row]) is None


def test_the_short_cut_gives_the_points_that_the_typing_rules_give(fit):
    names = ["kind", "size", "day"]
    model = fit([["1", 1, "2024-01-01"], ["b", 2.5, "2024-06-01"]], ["x", "y"], names=names)
    rows = [
        [1, 2, "2024-02-01T10:00:00Z"],
        {"day": "2024-03-01", "size": 1.5, "kind": "b", "other": 0},
        ["b", None, "2030-01-01"],
    ]
    np.testing.assert_equal(model.model.encoder.of_plain(rows), model.queries(rows))


def test_where_keeps_to_matching_categories_and_metadata(fit):
    rows = [[0, "a", 7], [1, "b", 7], [2, "b", 8], [3, None, None], [4, "c", 8]]
    model = fit(rows, list("vwxyz"), names=["size", "kind", "shop"], roles={"metadata": ["shop"]}, k=1)

    def found(**where):
        return sorted(neighbor["label"] for neighbor in model.explain([0, "a"], k=5, where=where))

    assert found(kind=["b", "c"]) == ["w", "x", "z"]
    assert found(kind="b", shop="8") == ["x"]
    assert found(shop=[None, 7]) == ["v", "w", "y"]
    assert found(kind=None) == ["y"]
    assert found(shop="none such") == found(kind=[]) == []
    with pytest.raises(Invalid, match="no column 'colour'"):
        found(colour=1)


def test_with_no_row_within_reach_the_prediction_is_null(fit):
    assert fit([[0], [9]], ["a", "b"], scaler="none").predict([[1], [4]], max_distance=1) == ["a", None]
    assert fit([[0], [9]], [0.5, 1.5], scaler="none").predict([[1], [4]], max_distance=1) == [0.5, None]


def test_row_and_class_weights_change_the_vote(fit):
    rows, labels = [[0, 1], [1, 1], [2, 3], [50, 9]], list("aaba")
    assert fit([row[:1] for row in rows], labels).predict([[0]]) == ["a"]
    assert fit([row[:1] for row in rows], labels, class_weights="balanced").predict([[0]]) == ["b"]
    assert fit(rows, labels, names=["x", "w"], roles={"weight_column": "w"}).predict([[0]]) == ["b"]


@pytest.mark.parametrize(
    "settings", [{}, {"metric": "cosine", "scaler": "standard"}, {"projection": {"method": "pca", "dimensions": 2}}]
)
def test_a_query_whose_distance_would_overflow_is_refused(fit, settings):
    model = fit([[row * 1e-250, row % 3 * 1e-250] for row in range(8)], list("abababab"), k=1, **settings)
    assert model.predict([[1e10, 0]]) != [None]
    with pytest.raises(Invalid, match="row 1 passes 1e300"):
        model.predict([[0, 0], [1e100, -1e100]])


def test_the_cost_of_a_filter_counts_the_work_that_it_has_not_done_yet(fit):
    model = fit([[row, "abc"[row % 3]] for row in range(900)], ["a"] * 900)

    def cost(value):
        return Filter(model.model.rows, {"x1": value}).cost()

    first = cost("a")
    model.predict([[0, "a"]], where={"x1": "a"})
    assert first > cost("b") > cost("a") == 0


def test_an_object_that_holds_the_whole_vector_takes_the_short_cut(fit):
    model = fit([{"v": [1, 2]}, {"v": [4, 0]}], ["x", "y"])
    rows = [{"v": [3, 1], "text": "a note"}, {"v[0]": 2, "v[1]": 0.5}]
    np.testing.assert_equal(model.model.encoder.of_plain(rows), model.queries(rows))


def test_a_weight_too_small_to_divide_by_is_refused(fit):
    with pytest.raises(Invalid, match="at least 1e-100"):
        fit([[0, 1e-300], [1, 1e100]], ["a", "b"], names=["x", "w"], roles={"weight_column": "w"})
