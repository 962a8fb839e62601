"""Ordinary files are read, and the others are refused by name."""

import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.api.support import ok, problem, said, types
from tests.tables.files import arrow, parquet, upload, workbook

DATA = [["n", "m", "y"], [1, 2, "a"], [2, 3, "b"], [3, 4, "b"]]
OTHER_SHEETS = {
    "dictionary": [
        ["Column", "Meaning", "Type"],
        ["y", "the outcome", "text"],
        ["n", "a count", "int"],
        ["m", "more", "int"],
    ],
    "cover": [["Survey of 2024"], ["Target", "y"], ["Author", "The office"], ["Rows", 3]],
    "Old": [["n", "m", "y"], [7, 7, "old"], [8, 8, "old"], [8, 8, "old"], [8, 8, "old"]],
    "empty": [],
}
COLUMNAR = pytest.mark.parametrize(("name", "write"), [("t.parquet", parquet), ("t.arrow", arrow)])


@pytest.mark.parametrize("first", OTHER_SHEETS)
def test_the_table_is_not_on_a_hidden_sheet_a_cover_or_a_dictionary(m, first):
    book = workbook(hidden=["Old"], **{first: OTHER_SHEETS[first], "Data": DATA})
    assert "only 'Data' was read" in said(m.fit(upload("t.xlsx", book)))
    assert ok(m.post("predict", upload("t.xlsx", book)))["predictions"] == ["a", "b", "b"]
    surveyed = ok(m.client.post("/columns", **upload("t.xlsx", book)))
    assert (surveyed["sheets"], surveyed["sheet"]) == ([first, "Data"], "Data")


def test_sheet_names_the_table(m):
    book = workbook(hidden=["Old"], Data=DATA, Old=OTHER_SHEETS["Old"])
    assert m.fit(upload("t.xlsx", book, sheet="old"))["n_rows"] == 4
    assert "its sheets are Data, Old" in problem(m.put(upload("t.xlsx", book, sheet="New")), 422)


def test_notes_under_a_sheets_table_are_passed_over(m):
    assert "under the table" in said(m.fit(upload("t.xlsx", workbook(Data=[*DATA, [], ["Counted by hand"]]))))
    assert m.values("n") == [1, 2, 3]


def test_a_formatted_row_at_the_bottom_of_a_sheet_takes_no_room(m):
    rows = dict(enumerate(DATA))
    assert m.fit(upload("t.xlsx", workbook(Data=rows | {1_048_575: [(None, "0%")] * 60})))["n_rows"] == 3
    problem(m.put(upload("t.xlsx", workbook(Data=rows | {1_048_575: [1] * 60}))), 413)


def test_repeated_names_are_numbered(m):
    described = m.fit_csv("length,width,length,y\n1,2,3,a\n3,2,1,b\n")
    assert list(types(described)) == ["length", "width", "length.1"] and "numbered" in said(described)
    assert ok(m.post("predict", upload("q.csv", "length,width,length\n3,2,1\n")))["predictions"] == ["b"]
    assert "More than one" in problem(m.post("predict", upload("q.csv", "length,width,length,width\n3,2,1,2\n")), 422)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_json_file_may_lack_a_key_or_hold_nan(m, as_array):
    rows = ['{"a": 1, "y": "NaN"}'] * 9000 + ['{"a": NaN, "b": [2, 3], "y": "q \\" NaN"}']
    m.fit(upload("t.json", f"[{','.join(rows)}]" if as_array else "\n".join(rows)))
    first, *_, last = m.rows()
    assert (first["features"], first["label"]) == ({"a": 1, "b[0]": None, "b[1]": None}, "NaN")
    assert (last["features"], last["label"]) == ({"a": None, "b[0]": 2, "b[1]": 3}, 'q " NaN')
    assert len(ok(m.post("predict", upload("q.jsonl", '{"a": 1}\n{"b": [2, 3]}\n')))["predictions"]) == 2
    assert "lacks 'a'" in problem(m.post("predict", upload("q.jsonl", '{"A": 1, "b": [2, 3]}\n')), 422)


@COLUMNAR
def test_offsets_uuids_and_tensors_are_read(m, name, write):
    key = uuid.UUID(int=2**100 + 7)
    data = write(
        id=pa.array([key.bytes], pa.uuid()),
        at=pa.array([3_600_000_000], pa.timestamp("us", "+05:30")),
        v=pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[[1, 2], [3, 4]]], np.float32)),
        y=["a"],
    )
    m.fit(upload(name, data))
    features = {"at": "1970-01-01T01:00:00", "v[0]": 1, "v[1]": 2, "v[2]": 3, "v[3]": 4}
    assert m.rows() == [{"id": str(key), "label": "a", "features": features, "metadata": {}}]
    assert ok(m.post("predict", upload(name, data, keep="at")))["kept"] == [{"at": "1970-01-01T01:00:00"}]


def test_a_pandas_period_is_its_first_day(m):
    m.fit(
        upload("t.parquet", pd.DataFrame({"x": pd.period_range("1969-12", periods=2, freq="M"), "y": 1}).to_parquet())
    )
    assert m.values("x") == ["1969-12-01", "1970-01-01"]


@pytest.mark.parametrize(
    ("name", "write", "odd"),
    [
        ("t.parquet", parquet, pa.array([decimal.Decimal(1)], pa.decimal256(50, 2))),
        ("t.arrow", arrow, pa.array([pa.MonthDayNano([1, 1, 1])])),
        ("t.arrow", arrow, pa.array([[1]], pa.list_view(pa.int8()))),
    ],
)
def test_a_column_of_a_type_that_cannot_be_read_can_be_ignored(m, name, write, odd):
    data = write(odd=odd, x=[1], y=["a"])
    assert "list it under ignore" in problem(m.put(upload(name, data)), 422)
    assert types(m.fit(upload(name, data, ignore="odd"))) == {"x": "number"}
    assert ok(m.post("predict", upload(name, data)))["predictions"] == ["a"]
    assert ok(m.client.post("/columns", **upload(name, data)))["columns"][0]["role"] == "invalid"


@COLUMNAR
def test_a_columnar_file_is_known_by_its_first_bytes(m, name, write):
    data = write(x=[1], y=["a"])
    assert m.fit(upload("part-0000", data))["n_rows"] == m.fit(upload("t.csv", data))["n_rows"] == 1
    for media_type in ("application/octet-stream", "application/x-www-form-urlencoded"):
        assert ok(m.post("predict", {"content": data}, headers={"Content-Type": media_type}))["predictions"] == ["a"]


FRAME = pd.DataFrame({"x": [1, 2], "y": ["a", "b"]})


@pytest.mark.parametrize(
    ("name", "text", "way_out"),
    [
        (
            "t.arff",
            "% about\n\n@RELATION t\n@attribute x numeric\n@data\n1,a\n",
            "ARFF, which is not read; save it as CSV",
        ),
        ("t.json", FRAME.to_json(), 'orient="records"'),
        ("t.json", FRAME.set_axis(["p", "q"]).to_json(), 'orient="records"'),
        ("t.json", FRAME.to_json(orient="split"), 'orient="records"'),
        ("t", FRAME.to_json(), 'orient="records"'),
    ],
)
def test_another_format_is_refused_by_name(m, name, text, way_out):
    assert way_out in problem(m.put(upload(name, text)), 422)


def test_pandas_json_as_a_body_is_refused_by_name(m):
    assert "to_json()" in problem(m.client.post("/models?label_column=y", content=FRAME.to_json()), 422)
