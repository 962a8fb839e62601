"""Names that replace a header, and a column with a decimal mark of its own."""

import pytest

from tests.api.support import ok

CSV = {"Content-Type": "text/csv"}


@pytest.mark.parametrize(
    ("text", "n_rows"),
    [
        ("size,size,kind\n1,2,a\n3,4,b\n5,6,a\n", 3),
        ("a,b,c\n1,2,x\n3,4,y\n5,6,x\n", 3),
        ("color,color,kind\nred,blue,a\ngreen,red,b\nblue,blue,a\n", 3),
        ("pink,cyan,c\nred,blue,a\ngreen,red,b\nblue,blue,a\n", 4),
        ("NA,NA,c\n1,2,a\n3,4,b\n5,6,a\n", 4),
    ],
)
def test_given_names_replace_a_header_and_never_a_row(client, text, n_rows):
    fields = {"feature_names": ["length", "width", "kind"], "label_column": "kind"}
    assert ok(client.post("/models", params=fields, content=text, headers=CSV), 201)["n_rows"] == n_rows


def test_a_column_keeps_its_decimal_comma_for_later_rows(client):
    rows = [{"grams": text} for text in ("1,250", "2,5", "900,5")]
    ok(client.post("/models", json={"id": "m", "rows": rows, "labels": list("abc"), "k": 1}), 201)
    assert ok(client.post("/models/m/predict", json={"rows": [["1,250"]]}))["predictions"] == ["a"]
