import datetime
import gzip
import random
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from knn_service import work
from knn_service.errors import Invalid, OutOfSpace, TooLarge, UnsupportedFormat
from knn_service.tables import (
    File,
    JsonRows,
    Roles,
    apply_schema,
    gunzip,
    infer_table,
    is_file_type,
)
from knn_service.tables.values.scalars import datetime_seconds

from tests.tables.reading import features, fit_json, fit_text, refusal, warned, written

FRAME = pl.DataFrame(
    {
        "x": [0.1234567890123, None, 1e-12],
        "day": [datetime.date(2024, 2, 1), datetime.date(2024, 3, 1), None],
        "town": ["Köln", None, "007"],
        "open": [True, False, True],
        "y": [1, 2, 1],
    }
)
FILES = {
    "t.csv": FRAME.write_csv().encode(),
    "t.csv.gz": gzip.compress(FRAME.write_csv().encode()),
    "t.parquet": written(FRAME.write_parquet),
    "pandas.parquet": written(FRAME.to_pandas().astype({"town": "category"}).to_parquet),
    "t.arrow": written(FRAME.write_ipc),
    "t.arrows": written(FRAME.write_ipc_stream, compression="zstd"),
    "pandas.feather": written(FRAME.to_pandas().to_feather),
    "t.jsonl": FRAME.write_ndjson().encode(),
    "t.json": FRAME.write_json().encode(),
    "t.xlsx": written(FRAME.write_excel),
}
NPZ = written(np.savez_compressed, X=np.array([[1, 2], [3, 4]], ">i4"), y=np.array(["a", "b"]))


def workbook(cells):
    def write(stream):
        with xlsxwriter.Workbook(stream) as book:
            book.add_worksheet("Notes").write("A1", "Read me")
            sheet = book.add_worksheet("Data")
            for place, value in cells.items():
                sheet.write(place, value)

    return written(write)


def npy(array):
    return File(written(np.save, arr=array), "application/x-npy")


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(name):
    table = fit_text(FILES[name], filename=name)
    assert features(table) == {
        "x": [0.1234567890123, None, 1e-12],
        "day": [datetime_seconds("2024-02-01"), datetime_seconds("2024-03-01"), None],
        "town": ["Köln", None, "007"],
        "open": ["true", "false", "true"],
    }
    assert table.labels.to_list() == [1, 2, 1]


@pytest.mark.parametrize("name", [*FILES, "t.npz"])
def test_a_damaged_file_is_read_or_refused_but_never_a_crash(name):
    data, roles = (FILES[name], Roles("y")) if name in FILES else (NPZ, Roles())
    chance = random.Random(0)
    for _ in range(25):
        damaged = bytearray(data)
        damaged[chance.randrange(len(data))] = chance.randrange(256)
        with suppress(Invalid, TooLarge):
            assert len(infer_table(File(bytes(damaged), filename=name), roles)) <= 3
    refusal(infer_table, File(data[:20], filename=name), roles)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float32), pl.Array(pl.Float32, 2)])
def test_embeddings_become_features(dtype):
    frame = pl.DataFrame({"v": pl.Series([[0.5, 1], None, [2, 3]], dtype=dtype), "y": [1, 2, 3]})
    table = fit_text(written(frame.write_parquet), filename="t.parquet")
    assert features(table) == {"v[0]": [0.5, None, 2], "v[1]": [1, None, 3]}
    assert table.numbers.dtype == np.float32


def test_lists_of_unequal_length_are_refused_unless_they_are_metadata():
    data = written(pl.DataFrame({"x": [1, 2], "v": [["a"], ["b", "c"]], "y": [1, 2]}).write_parquet)
    assert "Row 1 of the file has a list of 2" in refusal(fit_text, data, filename="t.parquet").detail
    assert fit_text(data, filename="t.parquet", roles={"metadata": ["v"]}).metadata[0][1] == '["b","c"]'


def test_numpy_files_fit_and_predict():
    table = infer_table(File(NPZ, "application/x-npz"), Roles())
    assert (features(table), table.labels.to_list()) == ({"x0": [1, 3], "x1": [2, 4]}, ["a", "b"])
    rows = np.asfortranarray([[1.5, 2], [3, np.nan]])
    assert features(apply_schema(npy(rows), table.schema, "predict")) == {"x0": [1.5, 3], "x1": [2, None]}


@pytest.mark.parametrize(
    ("array", "said"),
    [
        (np.array([[1, {}]], object), "Python objects"),
        (np.ones(2), "reshape"),
        (np.ones((1, 3)), "takes 2"),
        (np.array([[1, np.inf]], np.float32), "infinite"),
    ],
)
def test_an_array_that_is_not_rows_of_numbers_is_refused(array, said):
    assert said in refusal(apply_schema, npy(array), fit_json([[1, 2]]).schema, "predict").detail


def test_a_workbook_is_read_from_the_sheet_that_has_the_label():
    cells = {"B2": "Shells", "B4": "x", "C4": "y", "B5": 1, "C5": "a", "B6": 2, "C6": "b"}
    table = fit_text(workbook(cells), filename="t.xlsx")
    assert (features(table), "only 'Data'" in warned(table)) == ({"x": [1, 2]}, True)
    assert "Line 7" in refusal(fit_text, workbook(cells | {"B7": "3x", "C7": "a"}), filename="t.xlsx").detail


def test_a_decimal_comma_is_about_a_workbooks_text_and_leaves_its_numbers():
    cells = {"A1": "x", "B1": "y", "A2": 1.234, "A3": "1.234", "A4": "2,5", "B2": "a", "B3": "b", "B4": "a"}
    assert features(fit_text(workbook(cells), filename="t.xlsx", decimal=",")) == {"x": [1.234, 1234, 2.5]}


def test_a_bad_json_line_is_named():
    lines = '{"x": 1, "y": 1}\n\n{"x": %s, "y": 1}\n'
    for cell in ("Infinity", "1,", '"wide"'):
        assert "Line 3" in refusal(fit_text, lines % cell, filename="t.jsonl").detail


ZEROS = pl.DataFrame({"x": np.zeros(200_000), "y": 1})


@pytest.mark.parametrize(
    ("name", "data"),
    {
        "t.csv.gz": gzip.compress(b"0" * 2_000_000),
        "t.parquet": written(ZEROS.write_parquet),
        "list.parquet": written(ZEROS.select(pl.col("x").implode(), y=1).write_parquet),
        "text.parquet": written(pl.DataFrame({"x": ["long" * 1000] * 1000, "y": 1}).write_parquet),
        "t.arrow": written(ZEROS.write_ipc, compression="zstd"),
        "t.arrows": written(ZEROS.write_ipc_stream, compression="lz4"),
        "t.npz": written(np.savez_compressed, X=np.zeros((200_000, 1))),
        "t.xlsx": workbook({"A1": "y", "XFD1048576": 1}),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_file_that_expands_past_the_limit_is_refused(name, data):
    assert len(data) < 100_000
    with pytest.raises(TooLarge):
        fit_text(data, filename=name, max_bytes=1_000_000)


@pytest.mark.parametrize("name", FILES)
def test_memory_is_asked_for_before_it_is_spent(name):
    def claim(size):
        raise OutOfSpace("Memory is full.")

    with work.running(work.Job(claim)), pytest.raises(OutOfSpace):
        fit_text(FILES[name], filename=name)


@pytest.mark.parametrize("size", [100, 2**25 + 5])
def test_gunzip_gives_everything_up_to_the_limit(size):
    data = gzip.compress(b"a" * (size - 1), 1) + gzip.compress(b"b")
    assert gunzip(data, size) == b"a" * (size - 1) + b"b"
    with pytest.raises(TooLarge):
        gunzip(data, size - 1)
    assert "cut short" in refusal(gunzip, data[:-5], size).detail


def test_a_specific_type_wins_over_the_extension():
    assert len(fit_text(FILES["t.csv"], media_type="Text/CSV; charset=utf-8", filename="t.parquet")) == 3
    assert len(fit_text(FILES["t.csv"], media_type="application/vnd.ms-excel", filename="t.csv")) == 3
    assert (is_file_type("text/csv; charset=utf-8"), is_file_type("application/json")) == (True, False)
    with pytest.raises(UnsupportedFormat):
        fit_text(FILES["t.csv"], media_type="image/png")


def test_names_that_polars_takes_for_patterns_are_only_names():
    frame = pl.DataFrame({"*": [1], "^a$": ["a"], "^v": [[2]], "y": [1]})
    assert features(fit_text(written(frame.write_parquet), filename="t.parquet")) == {
        "*": [1],
        "^v[0]": [2],
        "^a$": ["a"],
    }


@pytest.mark.parametrize(("name", "write"), [("t.parquet", "write_parquet"), ("t.arrow", "write_ipc")])
def test_deeply_nested_types_are_refused_before_they_are_read(name, write):
    nested = pl.Series("v", [1])
    for _ in range(70):
        nested = nested.to_frame().to_struct("v")
    data = written(getattr(FRAME.head(1).with_columns(nested), write))
    assert "damaged" in refusal(fit_text, data, filename=name, roles={"ignore": ["v"]}).detail


def test_a_list_is_still_sent_whole_when_one_of_its_items_is_ignored():
    file = File(written(pl.DataFrame({"v": [[1, 2, 3]], "y": ["a"]}).write_parquet), filename="a.parquet")
    table = infer_table(file, Roles("y", ignore=["v[1]"]))
    later = [apply_schema(source, table.schema, "predict") for source in (file, JsonRows([{"v": [1, 2, 3]}]))]
    assert [features(each) for each in (table, *later)] == [{"v[0]": [1], "v[2]": [3]}] * 3
