"""A cell means the same in every format, at fitting and later."""

import datetime
import json

import pandas as pd
import pytest

from tests.api.support import ok, problem, said, types
from tests.tables.files import FORMATS, sent_as, upload, workbook

SPELLINGS = {
    "percentages": (["5%", "27.79%", "70 %"], [0.05, 0.2779, 0.7]),
    "amounts": (["$5.50", "$1,200", "($3)"], [5.5, 1200, -3]),
    "markers": (["1.5", ".", "-", "None", r"\N", "#DIV/0!", "NA", "2"], [1.5, None, None, None, None, None, None, 2]),
    "dates": (["7/15/18", "12/1/17"], ["2018-07-15", "2017-12-01"]),
    "birth dates": (["3/25/55", "7/14/32", "5/19/01"], ["1955-03-25", "1932-07-14", "2001-05-19"]),
    "months": (["2024-10", "2020-01"], ["2024-10-01", "2020-01-01"]),
    "named months": (["Oct-2018", "March 2019", "Dec-11"], ["2018-10-01", "2019-03-01", "2011-12-01"]),
    "quarters": (["2024Q4", "2020-Q2"], ["2024-10-01", "2020-04-01"]),
    "race times": (["35:02", "22:15", "1:02:03"], [2102, 1335, 3723]),
    "short race times": (["18:30", "1:02:03"], [1110, 3723]),
    "timedeltas": (["2 days 02:00:00", "0 days 00:00:01.5", "-1 days +23:00:00"], [180_000, 1.5, -3600]),
    "times of day": (["08:10", "21:00"], ["1970-01-01T08:10:00", "1970-01-01T21:00:00"]),
    "postal codes": (["02134", "00501", "90210"], ["02134", "00501", "90210"]),
    "regions": (["EU", "NA", "AS"], ["EU", "NA", "AS"]),
    "padded text": ([" ash", "pine "], ["ash", "pine"]),
    "seasons": (["2010-11", "2011-12", "2012-13"], ["2010-11", "2011-12", "2012-13"]),
    "seasons that could be months": (["2010-11", "2011-12"], ["2010-11", "2011-12"]),
    "a category called None": (["None", "Mild"], ["None", "Mild"]),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_a_spelling_is_read_alike_at_fitting_and_in_every_later_format(m, kind, name):
    cells, values = SPELLINGS[name]
    columns = {"x": cells, "one": [1] * len(cells)}
    m.fit(sent_as(kind, columns | {"y": ["a"] * len(cells)}))
    assert m.values("x") == values
    for later in FORMATS:
        found = ok(m.post("neighbors", sent_as(later, columns)))
        assert found["distances"] == [[0]] * len(cells), later


def test_a_workbooks_percentages_times_and_durations_are_those_of_other_formats(m):
    rows = [
        [(0.2779, "0%"), (0.25, "h:mm"), (1.5, "[h]:mm"), (45296, "m/d/yy"), (45296.5, "m/d/yy h:mm"), "a"],
        [(0.7, "0%"), (0.875, "h:mm"), (0.25, "[h]:mm"), (45297, "m/d/yy"), (45297, "m/d/yy h:mm"), "b"],
    ]
    book = workbook(Data=[["rate", "at", "stay", "day", "seen", "y"], *rows])
    m.fit(upload("t.xlsx", book, categorical="day", metadata="seen"))
    first = m.rows()[0]
    assert first["features"] == {"rate": 0.2779, "at": "1970-01-01T06:00:00", "stay": 129_600, "day": "2024-01-05"}
    assert first["metadata"] == {"seen": "2024-01-05T12:00:00"}
    asked = {"rate": ["70%"], "at": ["21:00"], "stay": ["6:00:00"], "day": ["2024-01-06"]}
    assert ok(m.post("neighbors", sent_as("json", asked, where={"seen": "2024-01-06"})))["distances"] == [[0]]


def test_a_typed_duration_takes_a_written_one_later(m):
    m.fit(sent_as("parquet", {"x": [datetime.timedelta(hours=1), datetime.timedelta(days=2)], "y": ["short", "long"]}))
    assert m.ask("csv", {"x": ["2 days 10:00:00", "0:35:02"]})["predictions"] == ["long", "short"]


def test_two_digit_years_keep_the_training_rows_century(m):
    assert "1955 to 2001" in said(m.fit_csv("x,y\n3/25/55,old\n5/19/01,young\n"))
    assert m.ask("json", {"x": ["3/25/45", "3/25/15"]})["predictions"] == ["old", "young"]


@pytest.mark.parametrize(("day_first", "second"), [(True, "2023-01-02"), (False, "2023-02-01")])
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_day_first_settles_dates_that_never_show_their_order(m, kind, day_first, second):
    columns = {"x": ["1/1/2023", "2/1/2023"], "y": ["a", "b"]}
    assert "Set day_first" in problem(m.put(sent_as(kind, columns)), 422)
    m.fit(sent_as(kind, columns, day_first=day_first))
    assert m.values("x") == ["2023-01-01", second]
    assert ok(m.post("neighbors", sent_as("json", {"x": ["2/1/2023"]})))["distances"] == [[0]]


@pytest.mark.parametrize("kind", FORMATS)
def test_true_in_any_case_is_one_label(m, kind):
    m.fit_csv("x,y\n1,True\n9,FALSE\n2,true\n")
    ok(m.post("rows", sent_as(kind, {"x": [3, 8], "y": ["TRUE", "False"]})))
    ok(m.post("rows", sent_as(kind, {"x": [4], "y": [True]})))
    assert m.labels() == [True, False, True, True, False, True]


def test_true_is_one_label_among_other_texts_too(m):
    m.fit_csv("x,y\n1,True\n2,TRUE\n9,Unsure\n")
    ok(m.post("rows", sent_as("json", {"x": [3], "y": ["true"]})))
    assert m.labels() == ["True", "True", "Unsure", "True"]
    assert ok(m.post("evaluate", sent_as("csv", {"x": [1], "y": ["TRUE"]})))["accuracy"] == 1


@pytest.mark.parametrize("kind", FORMATS)
def test_amounts_are_regression_labels_unless_they_are_said_to_be_classes(m, kind):
    columns = {"x": [1, 2], "y": ["$5.50", "$7.25"]}
    assert m.fit(sent_as(kind, columns))["task"] == "regression"
    assert m.labels() == [5.5, 7.25]
    m.fit(sent_as(kind, columns, task="classification"))
    assert m.labels() == ["$5.50", "$7.25"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x,y\n1,no\n2,NA\n3,yes\n4,?\n5,#N/A\n", ["no", "yes"]),
        ("x,y\n1,EU\n2,NA\n3,N/A\n", ["EU", "NA"]),
        ('"x","y"\n1,"EU"\n2,NA\n3,"AS"\n', ["EU", "AS"]),
        ('"x","y"\n1,"Europe"\n2,"NA"\n3,NA\n', ["Europe", "NA"]),
        (
            '"x","y"\n"1","Europe"\n"2","NA"\n"3","Asia"\n'.replace('"x"', '"w","x"').replace('\n"', '\n"7","'),
            ["Europe", "Asia"],
        ),
        ("x,y\n1,+\n2,-\n3,None\n", ["+", "-", "None"]),
    ],
)
def test_a_marker_among_text_labels_means_no_label_unless_it_is_a_code_or_quoted_as_text(m, text, labels):
    m.fit_csv(text)
    assert m.labels() == labels


@pytest.mark.parametrize("later", FORMATS)
@pytest.mark.parametrize(("kind", "stored"), [("csv", None), ("xlsx", None), ("parquet", "NA"), ("json", "NA")])
def test_a_marker_among_categories_means_later_what_it_meant_at_fitting(m, kind, stored, later):
    m.fit(sent_as(kind, {"x": ["Europe", "NA"], "one": [1, 1], "y": ["a", "b"]}))
    assert m.values("x") == ["Europe", stored]
    assert m.ask(later, {"x": ["NA"], "one": [1]}).keys() == {"model", "version", "predictions"}


def test_a_marker_that_is_added_as_a_category_is_one_in_later_files(m):
    m.fit(sent_as("json", {"x": ["Europe"], "y": ["a"]}))
    ok(m.post("rows", sent_as("json", {"x": ["NA"], "y": ["b"]})))
    assert m.ask("csv", {"x": ["NA"]})["predictions"] == ["b"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_sentinel_is_warned_of_until_it_is_listed_under_missing(m, kind):
    columns = {"x": [1.5, -9999, 3, 2], "sort": ["p", "q", "unknown", "p"], "y": [0.5, 1.5, 2.5, -9999]}
    warnings = m.fit(sent_as(kind, columns))["warnings"]
    assert [each["feature"] for each in warnings if "list it under missing" in each["msg"]] == ["x", "y"]
    assert m.fit(sent_as(kind, columns, missing=[-9999, "unknown"]))["missing"] == ["-9999", "unknown"]
    assert (m.values("x"), m.values("sort")) == ([1.5, None, 3], ["p", "q", None])
    for later in FORMATS:
        assert "is missing" in said(m.ask(later, {"x": [-9999.0], "sort": ["p"]}))


def test_99_among_its_like_is_no_sentinel(m):
    assert not said(m.fit_csv("x,y\n60,a\n99,b\n85,a\n"))


def noise(n_rows):
    return [(7 * row % 11) / 3 for row in range(n_rows)]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("name", "values", "is_measured"),
    [
        ("No", range(1, 6), False),
        ("index", [0, 3, 4, 9, 12], False),
        ("Obs", [3, 1, 2, 5, 4], False),
        ("patient", range(1, 31), False),
        ("patient", range(1, 6), True),
        ("day", range(1, 31), True),
        ("founded", range(1990, 2020), True),
        ("index", [3, 3, 4, 5, 6], True),
    ],
)
def test_a_column_that_only_counts_the_rows_is_metadata(m, kind, name, values, is_measured):
    columns = {name: list(values), "x": noise(len(values)), "y": ["a"] * len(values)}
    described = m.fit(sent_as(kind, columns))
    assert (name in types(described), described["metadata"]) == (is_measured, [] if is_measured else [name])
    assert name in types(m.fit(sent_as(kind, columns, numeric=[name])))


def test_a_named_pandas_index_is_metadata_and_a_lone_counter_a_feature(m):
    frame = pd.DataFrame({"x": noise(4), "y": ["a"] * 4}, pd.Index([5, 6, 8, 9], name="visit"))
    assert m.fit(upload("t.parquet", frame.to_parquet()))["metadata"] == ["visit"]
    assert types(m.fit_csv("No,y\n1,a\n2,a\n3,b\n")) == {"No": "number"}


def test_padded_amounts_stay_numbers_with_a_warning(m):
    assert "leading zeros" in said(m.fit_csv("x,y\n00202,a\n00043,b\n02000,a\n00000,b\n"))
    assert m.values("x") == [202, 43, 2000, 0]


def test_codes_are_found_when_their_zeros_come_late_or_were_lost(m):
    described = m.fit_csv("area,y\n" + "90210,a\n" * 20_000 + "02134,b\n")
    assert types(described) == {"area": "category"}
    assert m.ask("json", {"area": [2134]})["predictions"] == ["b"]
    m.fit(sent_as("xlsx", {"zip_code": [2134, 90210], "y": ["a", "b"]}))
    assert m.ask("csv", {"zip_code": ["90210", "02134"]})["predictions"] == ["b", "a"]


SIZES = {"size": ["L", "S", None, "XL"], "one": [1] * 4, "y": ["large", "small", "unknown", "huge"]}


@pytest.mark.parametrize("kind", FORMATS)
def test_an_ordered_category_is_measured_by_its_rank(m, kind):
    order = {"size": ["XS", "S", "M", "L", "XL"]}
    described = m.fit(sent_as(kind, SIZES, ordered=order, scaler="none"))
    assert (types(described)["size"], described["ordered"], m.values("size")) == ("ordered", order, SIZES["size"])
    found = ok(m.post("neighbors", sent_as(kind, {"size": ["XS"], "one": [1]}, k=4)))
    assert (found["ids"], found["distances"]) == ([[1, 0, 2, 3]], [[1, 3, 3, 4]])
    assert m.ask("json", {"size": ["XS"], "one": [1]}, where={"size": ["XL", None]})["predictions"] == ["unknown"]
    assert "takes one of XS, S" in problem(m.post("predict", sent_as(kind, {"size": ["XXL"], "one": [1]})), 422)
    assert "add it to ordered" in problem(m.put(sent_as(kind, SIZES, ordered={"size": ["S", "L"]})), 422)


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_an_ordered_type_needs_no_saying_and_outlasts_an_export(m, kind, tmp_path):
    frame = pd.DataFrame(SIZES).astype({"size": pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True)})
    getattr(frame, f"to_{kind}")(tmp_path / "t")
    request = upload(f"t.{kind}", (tmp_path / "t").read_bytes())
    assert m.fit(request)["ordered"] == {"size": ["S", "M", "L", "XL"]}
    rows = m.rows()
    ok(m.client.put("/models/m", files={"file": ("m.parquet", m.client.get("/models/m/export").content)}))
    assert m.rows() == rows
    request["data"]["categorical"] = "size"
    assert types(m.fit(request))["size"] == "category"


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("cell", ["[{}, {}]", "[{},{}]", "[ {}  {}]", "{{{},{}}}", "[np.float64({}), np.float64({})]"])
def test_vectors_in_a_cell_of_text_are_read(m, kind, cell):
    vectors = {"v": [cell.format(0.25, 1), cell.format(-2, 0.5)]}
    m.fit(sent_as(kind, vectors | {"y": ["a", "b"]}))
    assert [row["features"] for row in m.rows()] == [{"v[0]": 0.25, "v[1]": 1}, {"v[0]": -2, "v[1]": 0.5}]
    assert m.ask(kind, vectors)["predictions"] == ["a", "b"]


def test_vectors_that_numpy_shortened_or_that_are_uneven_are_refused(m):
    assert "tolist()" in problem(m.put(upload("t.csv", "v,y\n[0.1 0.2 ... 0.9],a\n")), 422)
    uneven = {"v": [json.dumps([0.5] * 9), json.dumps([0.5] * 8)], "y": ["a", "b"]}
    assert "Line 3 of the file has a list of 8" in problem(m.put(sent_as("csv", uneven)), 422)


def test_no_message_advises_categorical_for_a_stray_among_amounts(m):
    cells = [*map(str, range(30)), "unknown"]
    answer = m.put(sent_as("csv", {"x": cells, "y": ["a"] * len(cells)}))
    assert "categorical" not in problem(answer, 422)


def test_prose_beside_a_number_is_advised_to_be_text_and_not_categorical(m):
    cells = [f"Please look into ticket number {row}, which is late" for row in range(30)]
    answer = m.put(sent_as("csv", {"x": cells, "n": [0.5] * 30, "y": ["a"] * 30}))
    (warning,) = answer.raise_for_status().json()["warnings"]
    assert "under text" in warning["msg"] and "categorical" not in warning["msg"]


def test_json_takes_the_padded_names_of_the_training_file(m):
    m.fit_csv("a, b, y\n1, 1, low\n9, 9, high\n")
    assert m.ask("json", {"a": ["9"], " b": [" 9"]})["predictions"] == ["high"]


@pytest.mark.parametrize(
    ("shown", "days", "written"), [("[h]:mm", 1 / 24, ["8:30", "37:30"]), ("mm:ss", 1 / 1440, ["08:30", "37:30"])]
)
def test_a_workbooks_durations_are_read_from_text_as_the_workbook_showed_them(m, shown, days, written):
    m.fit(upload("t.xlsx", workbook(Data=[["x", "y"], [(8.5 * days, shown), "a"], [(37.5 * days, shown), "b"]])))
    assert ok(m.post("neighbors", sent_as("csv", {"x": written})))["distances"] == [[0], [0]]
