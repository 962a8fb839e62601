"""No row is lost, replaced or shifted without a word."""

import io

import pandas as pd
import pyarrow as pa
import pytest

from tests.api.support import ok, problem, said
from tests.tables.files import FORMATS, parquet, sent_as, upload

AS_CSV = {"headers": {"Accept": "text/csv"}}
CORNERS = "a,b,y\n1,1,low\n9,9,high\n"


def batch(kind, xs, label):
    frame = pd.DataFrame({"x": xs, "y": label}, pd.Index([3 * row for row in range(len(xs))]))
    if kind == "parquet":
        return upload("t.parquet", frame.to_parquet(index=True))
    if kind == "r":
        return upload("t.csv", '"x","y"\n' + "".join(f'"{row}",{x},"{label}"\n' for row, x in enumerate(xs, 1)))
    return upload("t.csv", frame.to_csv())


@pytest.mark.parametrize("kind", ["pandas", "r", "parquet"])
def test_row_numbers_never_replace_a_row_and_never_make_ids_compulsory(m, kind):
    assert not m.fit(batch(kind, [1, 2, 3], "first"))["own_ids"]
    last = m.rows()[-1]["id"]
    ok(m.client.delete(f"/models/m/rows?id={last}"))
    added = ok(m.post("rows", batch(kind, [7, 8], "second")))
    assert (added["row_ids"], added["n_added"], added["n_replaced"]) == ([last + 1, last + 2], 2, 0)
    ok(m.client.put("/models/m", files={"file": ("m.parquet", m.client.get("/models/m/export").content)}))
    assert ok(m.post("rows", {"json": {"rows": [[9]], "labels": ["third"]}}))["row_ids"] == [last + 3]
    assert m.labels() == ["first", "first", "second", "second", "third"]


def test_row_numbers_are_refused_as_the_ids_of_rows_that_have_names(m):
    m.fit_csv(",x,y\nFiat,1,a\nVolvo,2,b\n")
    assert "only numbers these rows" in problem(m.post("rows", upload("t.csv", ",x,y\n0,3,a\n")), 422)


def test_replaced_rows_are_counted(m):
    m.fit_csv("id,x,y\n1,1,a\n2,2,b\n")
    added = ok(m.post("rows", upload("t.csv", "id,x,y\n2,5,c\n3,6,c\n4,7,c\n")))
    assert (added["n_added"], added["n_replaced"], added["n_rows"]) == (2, 1, 4)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_row_of_empty_cells_keeps_its_place(m, kind):
    m.fit_csv(CORNERS + "8,8,high\n")
    cells = [None, 1, None, 9]
    answer = m.ask(kind, {"a": cells, "b": cells}, probabilities=True, explain=True, coverage=0.5, novelty=True)
    assert answer["predictions"] == [None, "low", None, "high"]
    assert [warning["row"] for warning in answer["warnings"]] == [0, 2]
    blank = [answer[name][2] for name in ("probabilities", "explanations", "prediction_sets", "novelty")]
    assert blank == [[], {"neighbors": []}, [], None]
    assert ok(m.post("neighbors", sent_as(kind, {"a": cells, "b": cells})))["ids"] == [[], [0], [], [1]]


@pytest.mark.parametrize(
    ("text", "predictions"),
    [("a\n1\n\n9\n", [1.5, None, 9.5]), ('a\n""\n9\n\n\n', [None, 9.5]), ("a\r\r\n1\r\r\n9\r\r\n", [1.5, 9.5])],
)
def test_a_blank_line_is_a_row_where_there_is_one_column(m, text, predictions):
    m.fit_csv("a,y\n1,1.5\n9,9.5\n")
    assert ok(m.post("predict", upload("q.csv", text)))["predictions"] == predictions


def test_empty_rows_under_the_last_are_no_rows_and_a_tensor_cannot_have_one(m):
    m.fit_csv(CORNERS)
    answer = ok(m.post("predict", upload("q.csv", "a,b\n1,1\n\n9,9\n,\n,\n")))
    assert answer["predictions"] == ["low", "high"] and "passed over (2)" in said(answer)
    tensor = {"name": "input", "datatype": "FP64", "shape": [2, 2], "data": [1, 1, None, None]}
    assert "Row 1" in ok(m.client.post("/v2/models/m/infer", json={"inputs": [tensor]}), 422)["error"]


@pytest.mark.parametrize("kind", FORMATS)
def test_kept_columns_come_back_as_they_were_sent(m, kind):
    m.fit_csv(CORNERS)
    columns = {"order": ["007", "NA"], "a": [1, 9], "b": [1, 9]}
    assert m.ask(kind, columns, keep=["order", "a"])["kept"] == [{"order": "007", "a": 1}, {"order": "NA", "a": 9}]
    assert (
        m.post("predict", sent_as(kind, columns, keep=["order"]), **AS_CSV).text
        == "order,prediction\n007,low\nNA,high\n"
    )
    assert "no column 'ordre' for keep" in problem(m.post("predict", sent_as(kind, columns, keep=["ordre"])), 422)


def test_kept_columns_line_up_through_a_long_answer_and_never_hide_its_own(m):
    m.fit_csv(CORNERS)
    count = 5000
    columns = {"row": list(range(count)), "a": [1, None] * (count // 2), "b": [1, None] * (count // 2)}
    answer = m.ask("csv", columns, keep=["row"], on_error="null")
    assert [kept["row"] for kept in answer["kept"]] == columns["row"]
    assert [reason is None for reason in answer["reasons"]] == [label == "low" for label in answer["predictions"]]
    clash = sent_as("csv", {"prediction": [1], "a": [1], "b": [1]}, keep=["prediction"])
    assert "of its own" in problem(m.post("predict", clash, **AS_CSV), 422)


BAD_ROWS = {
    "a stray": (upload("q.csv", "a,b\n1,1\nwide,1\n9,9\n"), '"wide"'),
    "too few cells": (upload("q.csv", "a,b\n1,1\n5\n9,9\n"), "1 cell for 2"),
    "too many cells": (upload("q.csv", "a,b\n1,1\n5,5,5\n9,9\n"), "3 cells for 2"),
    "infinity": (upload("q.parquet", parquet(a=[1, float("inf"), 9], b=[1, 1, 9])), "infinite"),
    "a broken line": (upload("q.jsonl", '[1,1]\n{"a": oops\n[9,9]\n'), "Line 2"),
    "a short array": ({"json": {"rows": [[1, 1], [5], [9, 9]]}}, "1 value"),
    "a lacking key": ({"json": {"rows": [[1, 1], {"a": 5}, [9, 9]]}}, "lacks 'b'"),
    "an object in a cell": ({"json": {"rows": [[1, 1], [{}, 5], [9, 9]]}}, "an object"),
    "no row at all": ({"json": {"rows": [[1, 1], 5, [9, 9]]}}, "single value"),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_on_error_null_answers_the_other_rows_and_gives_the_reason(m, name):
    m.fit_csv(CORNERS)
    request, reason = BAD_ROWS[name]
    assert reason in problem(m.post("predict", request), 422)
    answer = ok(m.post("predict?on_error=null", request))
    assert answer["predictions"] == ["low", None, "high"]
    assert answer["reasons"][::2] == [None, None] and reason in answer["reasons"][1]
    as_file = m.post("predict?on_error=null&probabilities=true", request, **AS_CSV)
    frame = pd.read_csv(io.StringIO(as_file.text))
    assert frame["warning"][1] == answer["reasons"][1] and as_file.headers["x-warnings"] == "1"
    assert frame.drop(columns="warning").isna().all(axis=1).tolist() == [False, True, False]


def test_on_error_null_also_skips_a_vector_of_the_wrong_length_or_without_direction(m):
    m.fit(sent_as("json", {"v": [[1, 0], [0, 1]], "y": ["a", "b"]}, metric="cosine"))
    for kind in ("json", "parquet"):
        answer = m.ask(kind, {"v": [[0, 0], [1], [0, 2]]}, on_error="null")
        assert answer["predictions"] == [None, None, "b"]
        assert "zero vector" in answer["reasons"][0] and "list of 1" in answer["reasons"][1]


def test_all_warnings_are_counted(m):
    m.fit_csv(CORNERS)
    request = sent_as("csv", {"a": [None] * 70, "b": [1] * 70})
    assert m.post("predict", request, **AS_CSV).headers["x-warnings"] == "70"
    answer = ok(m.post("predict", request))
    assert (len(answer["warnings"]), answer["n_warnings"]) == (20, 70)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,city,sort\nAda,Bath\nBen,York,p\nCy,Hull,q\nDi,Bath,p\n", "Line 2 of the file has 2 cells"),
        ("name,city\nAda,Bath,UK\nBen,York\nCy,Hull\n", "Line 2 of the file has 3 cells"),
        ("name,city,sort\nAda\nBen\nCy,Hull\nDi,Bath,p\nEd,York,q\n", "Line 2 of the file has 1 cell"),
        ("low,small,red,yes\nhigh,big,red,no\nlow,big,blue,yes\n", "no header"),
        ("Ada,Bath,north,red,31\nBen,York,south,blue,45\nCy,Hull,east,green,27\n", "no header"),
        ("y,n,y,n\nn,y,y,n\ny,n,n,y\n", "no header"),
    ],
)
def test_a_row_is_never_taken_for_the_header(m, text, cause):
    assert cause in problem(m.client.post("/columns", **upload("t.csv", text)), 422)


@pytest.mark.parametrize(
    "text",
    [
        "name,y\nAda,y\nBen,n\n",
        "country,code,region,2020\nPeru,PE,south,1.5\nChad,TD,north,2.5\n",
        '"a","b"\n"1",5,x\n"2",6,z\n',
    ],
)
def test_a_header_that_is_a_little_like_its_rows_is_still_one(m, text):
    assert ok(m.client.post("/columns", **upload("t.csv", text)))["n_rows"] == 2


@pytest.mark.parametrize(
    "notes",
    [
        "\nSource: the 2020 census\n",
        ",,\nFigures are provisional,,\nSee the appendix,,\n",
        "Note: rounded, and provisional\n",
        "* not yet audited,,\n",
        "\nSource: census, 2020\nFigures are rounded, provisional, and may change\n",
        "(2 rows)\n",
        '\n"Collected in May,\nand checked in June"\n',
    ],
)
def test_notes_under_a_table_are_passed_over_with_a_warning(m, notes):
    assert "under the table" in said(m.fit_csv(CORNERS + notes))
    assert m.labels() == ["low", "high"]
    assert ok(m.post("predict", upload("q.csv", CORNERS + notes)))["predictions"] == ["low", "high"]


@pytest.mark.parametrize(
    "last", ["New York,,", "Note: this is a city,1,", '"two\nlines of words",1,1', "Total,,\nOslo,1,1"]
)
def test_a_last_row_with_gaps_is_no_note(m, last):
    m.fit_csv("city,a,b,y\nOslo,1,1,x\nRome,2,2,z\n")
    text = f"city,a,b\nOslo,1,\nRome,2,2\n{last}\n"
    assert len(ok(m.post("predict", upload("q.csv", text)))["predictions"]) == len(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    ("last", "is_row"),
    [
        ("Total,5,7,9", False),
        ("\nAverage,2.5,3.5,4.5", False),
        ("Total,7,8,9", True),
        ("#160 Main St,3,,4", True),
        ("\ndark green,,,4", True),
        ("\nCy Young and sons,,,\nDee,7,,1", True),
    ],
)
def test_a_line_that_reads_as_a_row_is_one_unless_it_sums_up_the_others(m, last, is_row):
    described = m.fit_csv(f"name,a,b,y\nBP,1,2,3\nShell,4,5,6\n{last}\n", task="regression")
    assert described["n_rows"] == 2 + is_row


def test_a_header_may_name_one_of_its_own_values(m):
    assert ok(m.client.post("/columns", **upload("t.csv", "text,spam\nhi there,ham\nbuy now,spam\n")))["n_rows"] == 2


def test_a_kept_date_may_lie_past_the_year_9999(m):
    m.fit_csv(CORNERS)
    data = parquet(a=[1], b=[1], day=pa.array([3_000_000], pa.date32()))
    assert ok(m.post("predict", upload("q.parquet", data, keep="day")))["kept"][0]["day"].startswith("9999")
