import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knn_service.api.input.json_body import split_body
from knn_service.tables import File, JsonRows, Roles, apply_schema, infer_table

from tests.tables.reading import features, fit_json, refusal

TEXTS = st.text('ab"\\[]{},: é', max_size=5) | st.just("rows")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


def fit_body(body):
    return infer_table(JsonRows(**split_body(body)[1]), Roles())


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["rows", "labels", "row_ids", "where", 'a"rows']), VALUES),
    st.sampled_from([None, 1]),
)
def test_the_parts_of_a_body_add_up_to_the_body(body, indent):
    rest, arrays = split_body(json.dumps(body, indent=indent).encode())
    assert json.loads(rest) | {name: list(array) for name, array in arrays.items()} == body
    assert {name: len(array) for name, array in arrays.items()} == {
        name: len(body[name]) for name in ("rows", "labels", "row_ids") if isinstance(body.get(name), list)
    }


def test_a_long_body_is_read_in_pieces_that_may_differ_in_type():
    count = 30_000
    rows = [[row, None, "a"] for row in range(count)] + [[0.5, "late", "b"]]
    table = fit_body(orjson.dumps({"rows": rows, "labels": [*range(count), 0.5]}))
    assert features(table) == {"x0": [*range(count), 0.5], "x1": [None] * count + ["late"], "x2": ["a"] * count + ["b"]}
    assert table.labels.to_list() == [*range(count), 0.5]


@pytest.mark.parametrize("cell", ["NaN", "-Infinity", "1e999", '"\\ud800"', "01", "true", '"1"'])
def test_a_bad_cell_far_into_a_body_is_named(cell):
    body = b'{"rows": [%b[1, %b]], "labels": [%b1]}' % (b"[1, 2], " * 30_000, cell.encode(), b"1," * 30_000)
    assert refusal(fit_body, body).faults[0].place[:2] == ("rows", 30_000)


@pytest.mark.parametrize("label", [2**63, 2**64 + 3, -(2**63) - 1])
def test_a_label_past_64_bits_is_not_rounded(label):
    assert "64 bits" in refusal(fit_body, b'{"rows": [[1], [2]], "labels": [5, %d]}' % label).detail
    assert fit_body(b'{"rows": [[1]], "labels": [1e30]}').labels.to_list() == [1e30]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b'{"rows": ' + b"[" * 100_000, "nested"),
        (b'{"where": ' + b'{"a":' * 100_000, "nested"),
        (b"[" * 100_000, "nested"),
        (b'{"rows": [[1], [2]', "never closed"),
        (b'{"rows": [[1]}', "never closed"),
        (b'{"rows": [[1],], "labels": [1, 2]}', "not valid JSON"),
        (b'{"rows": [[1]], "rows": [[2]]}', "twice"),
        (b'{"rows": [[' + b"1," * 5_000_000 + b"1]]}", "over 8 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_body_is_refused(body, said):
    assert said in refusal(fit_body, body).detail


def test_many_bad_cells_give_few_faults():
    assert len(refusal(fit_body, orjson.dumps({"rows": [[1]] + [["x"]] * 999, "labels": [1] * 1000})).faults) == 20


@pytest.mark.parametrize("good", [0, 30_000])
@pytest.mark.parametrize(
    ("row", "roles"),
    [
        (b'["1",2]', {}),
        (b"[true,2]", {}),
        (b'["x",2]', {"numeric": ["x0"]}),
        (b'["x",2]', {"weight_column": "x0"}),
        (b'["x",2]', {"label_column": "x0"}),
    ],
)
def test_reading_stops_at_the_first_piece_with_a_stray(good, row, roles):
    """Reading on would find the broken last row."""
    rows = split_body(b'{"rows":[%b[1,2],%b[1,oops]]}' % (b"[1,2]," * good, (row + b",") * 50_000))[1]["rows"]
    assert refusal(infer_table, JsonRows(rows), Roles(**roles)).faults[0].place == ("rows", good + 1, 0)


@pytest.mark.parametrize("fitted", [1, "2024-01-31"])
def test_a_fitted_model_stops_at_the_first_piece_with_a_stray(fitted):
    rows = split_body(b'{"rows":[%b[oops]]}' % (b'["x"],' * 50_000))[1]["rows"]
    error = refusal(apply_schema, JsonRows(rows), fit_json([[fitted]]).schema, "predict")
    assert error.faults[0].place == ("rows", 0, 0)


def test_mixed_labels_are_refused_at_the_first_piece():
    body = b'{"rows":[%b[1]],"labels":[%boops]}' % (b"[1]," * 100_000, b'1,"a",' * 50_000)
    assert refusal(fit_body, body).faults[0].place == ("labels", 1)


def test_a_long_column_may_mix_numbers_and_text_when_it_is_listed():
    table = fit_json([[0.5, 1], [2, 1]] * 1000 + [["x", 1]] * 2000, categorical=["x0"])
    assert features(table)["x0"] == ["0.5", "2"] * 1000 + ["x"] * 2000


def test_long_json_lines_keep_their_order_and_line_numbers():
    count = 9000
    lines = b"".join(b'{"a":"t","v":[%d,null,2],"b":1,"y":"k"}\r\n\r\n' % row for row in range(count))

    def fit(last):
        return infer_table(File(lines + last, "application/jsonl"), Roles("y"))

    found = features(fit(b'{"y":"k","b":"NA","v":[7,8,9],"a":"u"}'))
    assert (found["v[0]"], found["b"]) == ([*range(count), 7], [1] * count + [None])
    for last in (b'{"a":"t","v":[1],"b":1,"y":"k"}', b'{"a":"t","v":[1,2,3],"b":"x","y":"k"}', b"{]"):
        assert f"Line {2 * count + 1} of the file" in refusal(fit, last).detail
    assert "nested" in refusal(fit, b"[" * 900 + b"]" * 900).detail
    assert f"Line {2 * count + 1} of the file is over 8 MB" in refusal(fit, b"1" * 9_000_000).detail
