import gzip
import io

import pandas as pd
import polars as pl
import pytest
from knn_service.tables import (
    File,
    export_note,
    from_export,
    from_parquet,
    opened,
    to_parquet,
    write_csv,
    write_parquet,
)

from tests.tables.reading import features, fit_json, refusal, written

MIXED = fit_json(
    [
        {"id": 0.1, "label": "a", "numbers": "2024-01-31T10:00:00.000001", "note": "x", "w": 2},
        {"id": None, "label": None, "numbers": None, "note": None, "w": 1},
    ],
    [1, 2],
    ["k", "m"],
    numeric=["id"],
    metadata=["note"],
    weight_column="w",
)
TABLES = {
    "mixed": MIXED,
    "bytes": fit_json([[1, 2], [3, 255]], [True, False], [5, 6]),
    "one float32": fit_json([[0.5]], [0.5], [5]),
    "float32 dates": fit_json([["1970-01-02", 1], ["1970-01-03", 2]], row_ids=[5, 6]),
    "far dates": fit_json([["9999-01-02T00:00:00.123457"], ["0001-01-01"]], row_ids=[5, 6]),
    "pattern names": fit_json([{"*": "2024-01-31", "^a$": "a", "": 1}], row_ids=[5]),
    "categories only": fit_json([["a"], ["b"]], row_ids=[5, 6]),
}


def contents(table):
    weights = None if table.weights is None else table.weights.tolist()
    described = [column.to_list() for column in (table.labels, table.ids, *table.metadata)]
    return features(table), table.numbers.dtype, table.numbers.shape, repr(described), weights


@pytest.mark.parametrize("note", [None, "a note"])
@pytest.mark.parametrize("name", TABLES)
def test_stored_rows_come_back_unchanged(name, note):
    data = to_parquet(TABLES[name], note)
    file = opened(File(data, filename="model.parquet"))
    table = from_export(file, TABLES[name].schema) if note else from_parquet(data, TABLES[name].schema)
    assert (contents(table), export_note(file)) == (contents(TABLES[name]), note)


def test_a_gzipped_export_is_still_an_export():
    data = gzip.compress(to_parquet(MIXED, "note"))
    file = opened(File(data, "application/gzip", "model.parquet.gz"))
    assert (export_note(file), features(from_export(file, MIXED.schema))) == ("note", features(MIXED))


def test_an_export_opens_in_pandas_under_its_own_names():
    frame = pd.read_parquet(io.BytesIO(to_parquet(MIXED, "")))
    assert list(frame) == ["_id", "_label", "w", "id", "label", "numbers", "note"]
    assert frame["numbers"][0] == pd.Timestamp("2024-01-31T10:00:00.000001")


def test_integer_labels_are_read_as_numbers_once_the_model_has_fractions():
    schema = MIXED.schema.model_copy(update={"label_kind": "number"})
    assert repr(from_parquet(to_parquet(MIXED), schema).labels.to_list()) == "[1.0, 2.0]"


@pytest.mark.parametrize(
    "change",
    [
        {"id": pl.lit(float("inf"))},
        {"id": pl.lit("1")},
        {"label": pl.lit(1)},
        {"_label": pl.lit(None, pl.Int64)},
        {"_id": pl.lit("k")},
        {"w": pl.lit(0.0)},
        {"_numbers": pl.lit("x")},
    ],
)
def test_an_export_that_was_altered_is_refused(change):
    frame = pl.read_parquet(to_parquet(MIXED, "")).with_columns(**change)
    file = opened(File(written(frame.write_parquet), filename="model.parquet"))
    assert "Export the model again" in refusal(from_export, file, MIXED.schema).detail


def test_text_that_a_spreadsheet_would_run_is_guarded_in_csv_only():
    texts = ["=1+1", "+A1", "-2+3", "@x", "\t=1", " =1", "-3.5", "+1", "+", "-", "a=b", None]
    frame = pl.DataFrame({"=head": texts, "n": -1})
    guarded = pl.read_csv(write_csv(frame))
    assert guarded["'=head"].to_list() == ["'" + text for text in texts[:6]] + texts[6:]
    assert guarded["n"].to_list() == [-1] * len(texts)
    assert pl.read_parquet(write_parquet(frame)).equals(frame)


def test_a_row_without_a_prediction_is_still_a_row_in_csv():
    rows = pd.read_csv(io.BytesIO(write_csv(pl.DataFrame({"prediction": [None, "a"]}))))
    assert rows["prediction"].isna().tolist() == [True, False]
