import math

import numpy as np
import pytest
from knn_service.model import Choices, Model
from knn_service.predict import PredictOptions, Predictor, SearchOptions
from knn_service.tables import InMemory, JsonRows, Roles, infer_table

ROWS = [[float(x), x % 3] for x in range(30)]
QUERIES = [[0.5, 1], [14.2, 0], [40, None]]
EVERYTHING = PredictOptions(probabilities=True, explain=True, coverage=0.8, novelty=True)


def fitted(labels, **settings):
    return Model.fit(infer_table(JsonRows(ROWS, labels), Roles()), Choices(**settings))


def ask(model, options, source=None):
    predictor = Predictor(model, options)
    return predictor.predict(predictor.read(source or JsonRows(QUERIES)))


def lists(columns):
    return {name: column.to_list() for name, column in columns.items()}


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (list("ab") * 15, ["predictions", "probabilities", "explanations", "prediction_sets", "novelty"]),
        ([x + 0.5 for x in range(30)], ["predictions", "spread", "explanations", "intervals", "novelty"]),
    ],
)
def test_a_result_has_the_columns_asked_for_whole_or_a_few_rows_at_a_time(labels, names):
    result = ask(fitted(labels), EVERYTHING)
    whole = lists(result.columns())
    assert list(whole) == names
    assert lists(result.columns(slice(1, 3))) == {name: values[1:] for name, values in whole.items()}


def test_plain_rows_and_a_table_give_the_same_result():
    model = fitted(list("ab") * 15)
    plain, table = ask(model, EVERYTHING), ask(model, EVERYTHING, InMemory(np.array(QUERIES, float)))
    assert (lists(plain.columns()), plain.warnings) == (lists(table.columns()), table.warnings)


def test_options_that_are_left_out_are_the_models():
    model = fitted(list("ab") * 15, k=5, weights="distance")
    by_default, given = Predictor(model, PredictOptions()), Predictor(model, PredictOptions(k=2, weights="uniform"))
    assert [(each.k, each.weights) for each in (by_default, given)] == [(5, "distance"), (2, "uniform")]


def test_neighbors_that_a_filter_left_out_are_absent_from_lists_and_marked_in_arrays():
    columns = ask(fitted(list("ab") * 15), SearchOptions(k=2, max_distance=0), JsonRows([[1, 1]])).columns()
    assert lists(columns) == {"ids": [[1]], "distances": [[0]]}
    assert [column.to_array().tolist() for column in columns.values()] == [[[1, -1]], [[0, math.inf]]]


def test_the_cost_counts_a_calibration_until_it_is_made():
    model = fitted(list("ab") * 15)
    assert Predictor(model, EVERYTHING).cost(1) == math.inf
    lists(ask(model, EVERYTHING).columns())
    assert Predictor(model, PredictOptions()).cost(1) < Predictor(model, EVERYTHING).cost(1) < math.inf
