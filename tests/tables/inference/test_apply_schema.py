import pytest
from knn_service.errors import Fault
from knn_service.tables import File, JsonRows, apply_schema
from knn_service.tables.values.scalars import datetime_seconds

from tests.tables.reading import features, fit_column, fit_json, fit_text, refusal

FRUIT = fit_json([[150, 7.1], [120, 5.9]], [1, 2], feature_names=["grams", "width"]).schema
SHOP = fit_text(
    "id,size,open,note,w,y\nk,1,TRUE,5,1,a\nm,2,FALSE,6,2,b\n",
    roles={"categorical": ["size"], "metadata": ["note"], "weight_column": "w"},
).schema


def query(rows, schema=FRUIT):
    return apply_schema(JsonRows(rows), schema, "predict", model_id="fruit")


def test_arrays_go_by_order_and_objects_by_name():
    rows = [[160, None], {"width": 6, "unused": [{}], "grams": 118}]
    assert features(query(rows)) == {"grams": [160, 118], "width": [None, 6]}


def test_a_files_columns_are_matched_in_any_order_and_case():
    table = apply_schema(File(b"note,WIDTH, Grams,note\nx,6,118,z\n"), FRUIT, "predict")
    assert features(table) == {"grams": [118], "width": [6]}
    assert "lack width" in refusal(apply_schema, File(b"grams,wide\n1,2\n"), FRUIT, "predict").detail


def test_a_row_of_the_wrong_length_is_named():
    error = refusal(query, [[1, 2], [1, 2, 3]])
    assert error.detail == "Row 1 has 3 values; model 'fruit' takes 2 (grams, width)."
    assert error.faults == [Fault("rows", "expected 2 values, got 3", row=1)]


@pytest.mark.parametrize(
    ("row", "loc"),
    [
        ({"grams": 1}, ()),
        ([1, "2"], (1,)),
        ([True, 1], (0,)),
        ({"grams": 1e101, "width": 1}, ("grams",)),
    ],
)
def test_a_bad_query_row_is_refused_with_its_place(row, loc):
    assert refusal(query, [[1, 2], row]).faults[0].place == ("rows", 1, *loc)


def test_categories_match_whatever_type_they_arrive_as():
    expected = {"size": ["1", "1", "1"], "open": ["true", "true", "true"]}
    assert features(query([[1, True], [1.0, "TRUE"], ["1", "true"]], SHOP)) == expected
    assert features(apply_schema(File(b"size,open\n1,True\n1.0,TRUE\n1.00,true\n"), SHOP, "predict")) == expected


def test_objects_may_send_a_list_or_its_items():
    schema = fit_json([{"v": [1, 2]}]).schema
    assert features(query([{"v": [3, 4]}, {"v[0]": 5, "v[1]": 6}, [7, 8]], schema)) == {
        "v[0]": [3, 5, 7],
        "v[1]": [4, 6, 8],
    }
    assert "list of 3" in refusal(query, [{"v": [1, 2, 3]}], schema).detail


def test_later_dates_are_read_in_the_order_that_fitting_settled():
    schema = fit_column(["13/01/2024"]).schema
    assert features(apply_schema(File(b"x\n01/02/2024\n"), schema, "predict")) == {
        "x": [datetime_seconds("2024-02-01")]
    }
    assert features(query([["01/02/2024"]], schema)) == {"x": [datetime_seconds("2024-02-01")]}


@pytest.mark.parametrize(("sent", "read"), [([3], [3]), ([3.0], [3]), ([3.5], [3.5]), ([2**63 - 1], [2**63 - 1])])
def test_integer_labels_may_be_joined_by_fractions(sent, read):
    assert repr(apply_schema(JsonRows([[1, 2]], sent), FRUIT, "add").labels.to_list()) == repr(read)


@pytest.mark.parametrize(("schema", "label"), [(FRUIT, "3"), (FRUIT, True), (SHOP, 3)])
def test_labels_of_another_kind_are_refused(schema, label):
    assert "the labels of" in refusal(apply_schema, JsonRows([[1, 2]], [label]), schema, "evaluate").detail


def test_a_text_files_labels_are_read_as_the_models_kind():
    table = apply_schema(File(b"size,open,truth\n1,true,3\n"), SHOP, "evaluate", label_column="truth")
    assert table.labels.to_list() == ["3"]


def test_added_rows_bring_ids_weights_and_metadata():
    rows = [
        {"id": "n", "size": 1, "open": True, "w": 3, "y": "a"},
        {"id": "o", "size": 1, "open": True, "w": 1, "y": "a", "note": 8},
    ]
    table = apply_schema(JsonRows(rows), SHOP, "add")
    assert (table.ids.to_list(), table.weights.tolist(), table.metadata[0].to_list()) == (["n", "o"], [3, 1], [None, 8])
    del rows[0]["id"], rows[1]["id"]
    assert "need ids" in refusal(apply_schema, JsonRows(rows), SHOP, "add").detail


def test_a_model_with_generated_ids_takes_integer_ids_or_none():
    assert apply_schema(JsonRows([[1, 2]], [1]), FRUIT, "add").ids is None
    assert apply_schema(JsonRows([[1, 2]], [1], [5]), FRUIT, "add").ids.to_list() == [5]
    assert "integers" in refusal(apply_schema, JsonRows([[1, 2]], [1], ["5"]), FRUIT, "add").detail
