"""The Python interface: the server's answers, from arrays and frames, in scikit-learn's tools."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from knn_service import KNN
from knn_service.api.schemas.requests import FitRequest
from knn_service.tables.readers import sizes
from knn_service.web import STATIC
from sklearn import datasets
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.api.support import ok
from tests.servers import Server

PENGUINS = STATIC / "penguins.csv"
ROWS = np.array([[150, 7.1], [170, 7.6], [160, 7.3], [120, 5.9], [112, 5.7], [128, 6.2]])
LABELS = ["apple"] * 3 + ["lemon"] * 3


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("python"), "--database", "none") as server:
        yield server.client


def send(client, method, path, file, **fields):
    return client.request(method, f"/models/m{path}", files={"file": (file.name, file.read_bytes())}, data=fields)


def penguins_in(form):
    if form == "path":
        return PENGUINS
    if form == "polars":
        return pl.read_csv(PENGUINS, null_values="NA")
    frame = pd.read_csv(PENGUINS)
    return {
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "arrow": frame.convert_dtypes(dtype_backend="pyarrow"),
        "categories": frame.astype({"island": "category", "sex": "category", "species": "category"}),
        "objects": frame.astype(object),
        "records": frame.to_dict("records"),
    }[form]


@pytest.mark.parametrize("form", ["path", "polars", "pandas", "nullable", "arrow", "categories", "objects", "records"])
def test_every_form_of_a_table_gets_the_servers_answers(client, form):
    options = {"probabilities": True, "explain": True, "coverage": 0.9, "novelty": True}
    assert send(client, "PUT", "", PENGUINS, label_column="species", k=5).is_success
    served = ok(send(client, "POST", "/predict", PENGUINS, **options))
    neighbors = ok(send(client, "POST", "/neighbors", PENGUINS))
    table = penguins_in(form)

    knn = KNN(k=5, label_column="species").fit(table)

    assert knn.answer(table, **options) | {"model": "m", "version": served["version"]} == served
    assert knn.predict(table).tolist() == served["predictions"]
    assert knn.explain(table) == served["explanations"]
    assert [each.tolist() for each in knn.kneighbors(table)] == [neighbors["distances"], neighbors["ids"]]
    assert knn.evaluate().items() <= ok(client.post("/models/m/evaluate", json={})).items()


def test_a_model_goes_to_the_server_and_back(client, tmp_path):
    knn = KNN(k=4, p=1, weights="distance").fit(ROWS, LABELS, row_ids=list("abcdef"))
    knn.save(tmp_path / "saved.parquet")
    assert send(client, "PUT", "", tmp_path / "saved.parquet").is_success
    asked = {"rows": [[140, 6.5]], "explain": True}
    assert ok(client.post("/models/m/predict", json=asked))["explanations"] == knn.explain(asked["rows"])

    ok(client.post("/models/m/rows", json={"rows": [[140, 6.5]], "labels": ["pear"], "row_ids": ["g"]}))
    (tmp_path / "exported").write_bytes(client.get("/models/m/export").content)
    loaded = KNN.load(tmp_path / "exported")
    assert (loaded.predict([[140, 6.5]]).tolist(), loaded.k, loaded.p) == (["pear"], 4, 1)


def test_the_keywords_are_the_fields_of_fitting():
    fields = set(FitRequest.model_fields) - {"id", "rows", "labels", "row_ids"} | {"text_encoder"}
    assert set(inspect.signature(KNN).parameters) == set(KNN().get_params()) == fields


def test_classes_and_probabilities_equal_scikit_learns():
    rows, labels = datasets.load_wine(return_X_y=True)
    queries = rows[::3] * 1.01
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(5, weights="distance")).fit(rows, labels)
    knn = KNN(k=5, weights="distance").fit(rows, labels)
    np.testing.assert_array_equal(knn.classes_, peer.classes_, strict=True)
    np.testing.assert_array_equal(knn.predict(queries), peer.predict(queries), strict=True)
    np.testing.assert_allclose(knn.predict_proba(queries), peer.predict_proba(queries))


def test_a_grid_search_over_a_pipeline_finds_what_scikit_learns_does():
    rows, labels = datasets.load_breast_cancer(return_X_y=True)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), last), {name: np.arange(1, 10, 2)}, scoring="roc_auc")
        for last, name in (
            (KNN(scaler="none"), "knn__k"),
            (KNeighborsClassifier(), "kneighborsclassifier__n_neighbors"),
        )
    ]
    ours, theirs = (search.fit(rows, labels).cv_results_["mean_test_score"] for search in searches)
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_fractional_labels_are_scored_as_regression(scoring):
    rows, labels = datasets.make_regression(200, 3, noise=5, random_state=0)
    ours, theirs = (
        cross_val_score(each, rows, labels, scoring=scoring) for each in (KNN(scaler="none"), KNeighborsRegressor(3))
    )
    np.testing.assert_allclose(ours, theirs)


def test_tuning_that_is_applied_changes_the_model_and_its_keywords():
    rows, labels = datasets.load_wine(return_X_y=True)
    knn = KNN(scaler="none").fit(rows, labels)
    assert not knn.tune(time_budget_s=1)["applied"] and knn.describe()["scaler"] == "none"
    tuned = knn.tune(time_budget_s=5, apply=True)
    assert tuned["improved"] and knn.describe()["scaler"] == knn.scaler == tuned["best"]["scaler"] != "none"
    assert clone(knn).fit(rows, labels).explain(rows[:3]) == knn.explain(rows[:3])


def test_a_pickle_answers_in_a_process_with_neither_scikit_learn_nor_a_server():
    code = (
        "import pickle, sys; knn = pickle.load(sys.stdin.buffer); print(knn.predict([[160, 7]])[0], knn.p);"
        "print(*sorted({'sklearn', 'pandas', 'fastapi', 'starlette', 'uvicorn', 'sqlalchemy'} & set(sys.modules)))"
    )
    pickled = pickle.dumps(KNN(p=np.inf).fit(ROWS, LABELS))
    done = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True)
    assert done.stdout.split() == [b"apple", b"inf"], done.stderr


def test_an_array_to_predict_may_have_the_columns_that_fitting_left_out():
    rows = np.column_stack([np.full(6, np.nan), ROWS])
    for knn in (KNN(), KNN(feature_names=["empty", "grams", "width"])):
        knn.fit(rows, LABELS)
        assert knn.predict(rows).tolist() == knn.predict(ROWS).tolist() == knn.predict(rows.tolist()).tolist() == LABELS
        with pytest.raises(ValueError, match="takes 2"):
            knn.predict(np.ones((1, 4)))


def test_the_model_keeps_its_own_copy_of_the_rows_and_labels():
    rows, labels = ROWS.copy(), np.arange(6) + 0.5
    knn = KNN(k=1).fit(rows, labels)
    rows[:], labels[:] = 0, 0
    assert knn.predict(ROWS).tolist() == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]


def test_dates_durations_and_vectors_in_pandas_are_measured():
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["2024-01-01T05:30+05:30", None, "2024-01-03T05:30+05:30"]),
            "took": pd.to_timedelta([1, 2, None], unit="min"),
            "v": [np.array([1, 0.5]), np.array([2, 1.5]), None],
        }
    )
    (first,) = KNN(k=1).fit(frame, list("abc")).explain(frame[:1])[0]["neighbors"]
    assert first["features"] == {"at": "2024-01-01", "took": 60, "v[0]": 1, "v[1]": 0.5}


def test_a_masked_value_is_missing_and_a_warning_is_logged(caplog):
    knn = KNN().fit(ROWS, LABELS)
    assert knn.predict(np.ma.masked_equal([[-999, 7.5]], -999)).tolist() == ["apple"]
    assert caplog.messages == ["(row 0, feature x0) The value is missing, and the training median stands in for it."]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda knn: KNN(kk=3), "no field 'kk'; correct it to 'k'"),
        (lambda knn: KNN(k=0).fit(ROWS, LABELS), "The field 'k' is wrong"),
        (lambda knn: KNN(p=np.nan).fit(ROWS, LABELS), "The field 'p' is wrong"),
        (lambda knn: KNN().fit(ROWS, LABELS[:5]), "6 rows and 5 labels"),
        (lambda knn: KNN().fit(ROWS, [1, "a"] * 3), "mixes"),
        (lambda knn: KNN().fit(pd.DataFrame({"x": [1, "a"]}), [1, 2]), "'x' mixes"),
        (lambda knn: KNN().fit(PENGUINS, LABELS), "label_column"),
        (lambda knn: KNN().predict(ROWS), "not fitted"),
        (lambda knn: KNN.load(PENGUINS), "not Parquet"),
        (lambda knn: knn.predict(ROWS[0]), "reshape"),
        (lambda knn: knn.predict(np.array([[1, 2], [1, np.inf]])), "^Row 1 has inf in column 'x1'"),
        (lambda knn: knn.predict(scipy.sparse.csr_array(ROWS)), "sparse"),
        (lambda knn: knn.predict(ROWS, k=7), "only 6 training rows"),
        (lambda knn: knn.predict(ROWS, coverage=0.5), "call answer"),
        (lambda knn: knn.tune(time_budget_s=0), "time_budget_s"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(call, said):
    with pytest.raises(ValueError, match=said) as caught:
        call(KNN().fit(ROWS, LABELS))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_numbered_pandas_columns_go_by_their_numbers():
    frame = pd.DataFrame([[1, 50], [9, 10]])
    assert KNN(k=1).fit(frame, ["a", "b"]).predict(frame[[1, 0]]).tolist() == ["a", "b"]


def test_a_loaded_model_fits_the_same_columns_again(tmp_path):
    size = pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"No": [1, 2, 3], "year": [7, 8, 8], "room": [1, 1, 2], "size": size, "y": list("abb")})
    knn = KNN(label_column="y", metadata=["year"], categorical=["room"], numeric=["No"]).fit(frame)
    assert knn.describe()["ordered"] == {"size": ["S", "M", "L"]}
    knn.save(tmp_path / "model.parquet")
    assert KNN.load(tmp_path / "model.parquet").fit(frame).describe()["features"] == knn.describe()["features"]


def test_rows_are_found_added_edited_and_deleted():
    knn = KNN(k=1).fit([[row] for row in range(40)], ["low"] * 20 + ["high"] * 20)
    assert knn.add([[100]], ["far"]) == [40]
    assert knn.edit(where={"x0": {"gte": 38}}, label="top") == 3
    assert knn.delete(ids=np.array([0, 1])) == 2
    assert [row["id"] for row in knn.rows(where={"label": "top"})] == [38, 39, 40]
    assert knn.kneighbors(ids=[2, 40])[1].tolist() == [[3], [39]]
    assert knn.predict(ids=[38]).tolist() == ["high"]
    assert len(knn.rows()) == 39


def test_a_saved_model_of_over_a_gigabyte_of_cells_is_not_refused(tmp_path, monkeypatch):
    KNN().fit(ROWS, LABELS).save(tmp_path / "saved.parquet")
    monkeypatch.setattr(sizes, "of_parquet", lambda *_: 2**32)
    assert KNN.load(tmp_path / "saved.parquet").predict(ROWS[:1]).tolist() == ["apple"]


def test_a_loaded_model_fits_again_with_its_order_of_day_and_month(tmp_path):
    days = pd.DataFrame({"day": ["01/02/2024", "02/01/2024"]})
    KNN(k=1, day_first=True).fit(days, ["february", "january"]).save(tmp_path / "saved.parquet")
    again = clone(KNN.load(tmp_path / "saved.parquet")).fit(days, ["february", "january"])
    assert again.predict(pd.DataFrame({"day": ["2024-02-01"]})).tolist() == ["february"]


def test_a_frames_column_without_a_name_is_read_as_in_a_file():
    frame = pd.DataFrame({"b": [2.0, 3.0], "": ["p", "q"], "column_1": [1, 5]})
    features = KNN(k=1).fit(frame, ["apple", "lemon"]).describe()["features"]
    assert [feature["name"] for feature in features] == ["b", "Unnamed: 1", "column_1"]
