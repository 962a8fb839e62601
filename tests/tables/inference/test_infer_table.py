import numpy as np
import pytest
from knn_service.tables import MAX_FEATURES
from knn_service.tables.values.scalars import datetime_seconds

from tests.tables.reading import features, fit_column, fit_json, fit_text, refusal, warned


def labelled(labels):
    return fit_text("x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels)))


@pytest.mark.parametrize("labels", [[1, 2**63 - 1], ["1", "007"], [True, False], ["NA", "?"], [0.5, 2.0]])
def test_json_labels_come_back_as_they_were_sent(labels):
    back = fit_json([[1], [2]], labels).labels.to_list()
    assert [(type(label), label) for label in back] == [(type(label), label) for label in labels]


@pytest.mark.parametrize("labels", [[1, "1"], [True, 1], ["true", True], [1, 2**64], [1, [2]], [1, 1e101], [1, np.nan]])
def test_mixed_and_impossible_labels_are_refused(labels):
    assert refusal(fit_json, [[1], [2]], labels).faults[0].field == "labels"


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["1", "NA", "-2"], [1, -2]),
        (["1.0", "2.0"], [1, 2]),
        (["1.5", "?", "2"], [1.5, 2.0]),
        (["007", "1"], ["007", "1"]),
        (["+1", "-1"], ["+1", "-1"]),
        (["NA", "EU", ""], ["NA", "EU"]),
        (["9223372036854775807", "1"], [2**63 - 1, 1]),
        (["19223372036854775807", "1"], ["19223372036854775807", "1"]),
    ],
)
def test_labels_in_a_text_file_are_numbers_only_if_plainly_written(written, labels):
    assert repr(labelled(written).labels.to_list()) == repr(labels)


def test_a_slip_among_measured_labels_does_not_make_them_classes():
    assert '"3.x"' in refusal(labelled, [row + 0.5 for row in range(30)] + ["3.x"]).detail


def test_rows_without_a_label_are_left_out_and_later_errors_keep_their_place():
    table = fit_json([[1], [2], [3]], ["a", None, "b"])
    assert (features(table), table.warnings[0]["row"]) == ({"x0": [1, 3]}, 1)
    assert refusal(fit_json, [[1], [2], ["x"]], ["a", None, "b"]).faults[0].place == ("rows", 2, 0)
    assert len(fit_json([[1]] * 100, ["a"] + [None] * 99).warnings) == 21


@pytest.mark.parametrize("value", ["NaN", "2", True, np.nan, np.inf, 1e101, 10**400, [1], {"a": 1}])
def test_anything_but_a_number_among_json_numbers_is_refused(value):
    assert refusal(fit_json, [[0, 1], [0, value], [0, 3]]).faults[0].place == ("rows", 1, 1)


@pytest.mark.parametrize(
    ("cells", "is_refused"),
    [
        ([*range(27), "a", "b", "c"], True),
        ([1, 2, 3, 4, "a", "b", "a"], True),
        ([1, 2, 3, 4, "a", "b", "c"], False),
        ([1, 2, "a", "a"], False),
        (["1.5", "2,5", "3.5", "4,5"], True),
    ],
)
def test_text_among_a_files_numbers_is_a_stray_only_if_rare(cells, is_refused):
    if is_refused:
        assert "which otherwise holds numbers" in refusal(fit_column, cells).detail
    else:
        assert "measured as categories" in warned(fit_column(cells))


def test_an_id_column_gives_ids_if_distinct_and_is_otherwise_metadata():
    assert fit_text("ID,x,y\n7,1,a\n9,2,b\n").ids.to_list() == [7, 9]
    assert fit_text("id,x,y\n07,1,a\n7,2,b\n").ids.to_list() == ["07", "7"]
    repeated = fit_text("id,x,y\n7,1,a\n7,2,b\n")
    assert (repeated.ids, repeated.schema.metadata) == (None, {"id": "integer"})


@pytest.mark.parametrize("ids", [[1, 1], [1, "2"], [1, None], [1, 2.5], [True, False], [1]])
def test_row_ids_are_distinct_texts_or_integers(ids):
    assert refusal(fit_json, [[1], [2]], row_ids=ids).faults[0].field == "row_ids"


def test_columns_named_like_ids_and_free_text_are_metadata():
    rows = [{"user_id": 2**60 + n, "PassengerId": n, "note": f"n{n}", "acid": n, "GRID": n} for n in range(20)]
    table = fit_json(rows)
    assert list(features(table)) == ["acid", "GRID"]
    assert table.metadata[0][1] == 2**60 + 1
    assert [warning["feature"] for warning in table.warnings] == ["user_id", "PassengerId", "note"]
    assert "note" in features(fit_json(rows[:19]))


def test_roles_override_the_inference():
    roles = {"numeric": ["a_id"], "categorical": ["zip"], "metadata": ["m"], "ignore": ["i"], "weight_column": "w"}
    table = fit_text("a_id,zip,m,i,w,y\n1,02134,1.10,x,2,a\n2,10001,1.1,5,0.5,b\n", roles=roles)
    assert features(table) == {"a_id": [1, 2], "zip": ["02134", "10001"]}
    assert table.metadata[0].to_list() == ["1.10", "1.1"]
    assert (table.schema.ignored, table.weights.tolist()) == (("i",), [2, 0.5])


@pytest.mark.parametrize(
    ("roles", "said"),
    [
        ({"ignore": ["z"]}, "no column 'z' for ignore"),
        ({"ignore": ["x"], "numeric": ["x"]}, "both"),
        ({"metadata": ["x", "w"]}, "No feature is left"),
        ({"weight_column": "w"}, "positive"),
    ],
)
def test_roles_that_cannot_hold_are_refused(roles, said):
    assert said in refusal(fit_text, "x,w,y\n1,0,a\n", roles=roles).detail


def test_a_column_with_no_value_is_left_out_with_a_warning():
    table = fit_json([{"x": 1, "z": None}])
    assert (features(table), table.warnings[0]["feature"]) == ({"x": [1]}, "z")


def test_categories_that_differ_only_in_case_are_pointed_out():
    assert '"MALE" and "male"' in warned(fit_column(["male", "MALE", "female"]))


def test_a_list_becomes_a_feature_for_each_item():
    table = fit_json([{"v": None, "t": ["a"]}, {"v": [1, 2], "t": []}], metadata=["t"])
    assert features(table) == {"v[0]": [None, 1], "v[1]": [None, 2]}
    assert table.metadata[0].to_list() == ['["a"]', "[]"]
    assert "Row 1 has a list of 3" in refusal(fit_json, [{"v": [1, 2]}, {"v": [1, 2, 3]}]).detail


def test_named_array_rows_may_hold_their_labels():
    table = fit_json([[1, "a"], {"y": "b", "x": 2}], feature_names=["x", "y"], label_column="y")
    assert (features(table), table.labels.to_list()) == ({"x": [1, 2]}, ["a", "b"])


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([[1, 2], [3]], "Row 1 has 1 value; row 0 has 2"),
        ([{"x": 1, "z": 2}, {"x": 1}], "Row 1 lacks 'z'"),
        ([{"x": 1}, {"x": 1, "z": 2}], "Row 0 lacks 'z'"),
        ([1, 2], "Row 0 is a single value"),
        ([[]], "No feature"),
        ([["\ud800"]], "surrogate"),
        ([[0] * (MAX_FEATURES + 1)], "at most 10,000"),
    ],
)
def test_rows_of_the_wrong_shape_are_refused(rows, said):
    assert said in refusal(fit_json, rows).detail


@pytest.mark.parametrize(("value", "dtype"), [(255, "uint8"), (256, "float32"), (None, "float32"), (0.1, "float64")])
def test_numbers_are_kept_in_the_narrowest_type_that_loses_nothing(value, dtype):
    table = fit_json([[1], [value]])
    assert (table.numbers.dtype, features(table)) == (dtype, {"x0": [1, value]})


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        *((cell, "2024-03-25") for cell in ("2024-03-25", "2024/3/25", "25/03/2024", "3/25/24", "25.03.2024")),
        *((cell, "2024-03-25") for cell in ("25 March 2024", "Mar 25, 2024", "25-Mar-24", "2024년 3월 25일")),
        ("3/25/2024 12:05 AM", "2024-03-25T00:05"),
        ("3/25/2024 1:05:07 pm", "2024-03-25T13:05:07"),
        ("Mon, 25 Mar 2024 10:00:00 +0200", "2024-03-25T08:00"),
        ("9:30", "1970-01-01T09:30"),
    ],
)
def test_dates_are_read_in_their_usual_spellings(cell, iso):
    table = fit_column([cell, "NA"])
    assert (table.schema.features[0].type, features(table)) == ("datetime", {"x": [datetime_seconds(iso), None]})


def test_an_ambiguous_day_and_month_is_refused_unless_another_date_settles_it():
    assert "ambiguous" in refusal(fit_column, ["01/02/2024", "03/04/2024"]).detail
    assert features(fit_column(["01/02/2024", "13/04/2024"]))["x"][0] == datetime_seconds("2024-02-01")
    assert features(fit_text("x,z,y\n01/02/2024,04/13/2024,a\n"))["x"] == [datetime_seconds("2024-01-02")]
    assert "Line 3" in refusal(fit_column, ["13/02/2024", "02/13/2024", "14/02/2024"]).detail


def test_version_numbers_are_not_dates():
    assert fit_column(["1.2.10", "1.3.11"]).schema.features[0].type == "category"
