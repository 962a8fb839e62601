"""Each way of reading claims the memory that it holds: its result, and the copies that it makes on the way."""

import gzip
import io
import zipfile

import numpy as np
import orjson
import polars as pl
import pytest
from knn_service import work
from knn_service.api.input.json_body import split_body
from knn_service.tables import File, JsonRows, apply_schema, from_parquet, gunzip, to_parquet
from knn_service.tables.readers import read_untyped
from knn_service.tables.readers.encoding import utf8_text
from knn_service.tables.untyped import Wanted

from tests.tables.reading import fit_json, written

ROWS = 3000
MATRIX = np.random.default_rng(0).random((ROWS, 8))
NAMES = [f"x{place}" for place in range(8)]
NUMBERS = pl.DataFrame(MATRIX, NAMES)
WORDS = pl.DataFrame({name: ["ash", "pine", "oak"] * (ROWS // 3) for name in NAMES})
LONG_TEXTS = pl.DataFrame({"x": ["long" * 100] * ROWS})
STRING_VIEW_BYTES = 16  # polars keeps a text of up to 12 bytes inside its view, and a longer one beside it
SHEET_CELL_BYTES = 32  # of fastexcel's grid


def claiming(read, *arguments):
    """What `read` gives, and how many bytes it claimed."""
    claims = []
    with work.running(work.Job(claims.append)):
        result = read(*arguments)
    return result, sum(claims)


def series_bytes(cells):
    if cells is None:
        return 0
    if cells.dtype != pl.String:
        return cells.estimated_size()
    return max(STRING_VIEW_BYTES * len(cells), cells.str.len_bytes().sum())


def held_by(untyped):
    columns = untyped.columns.values()
    return untyped.matrix.nbytes + sum(series_bytes(each.cells) + series_bytes(each.mixed_numbers) for each in columns)


def assert_covers(claimed, held):
    """A claim that is far too large would refuse uploads that fit."""
    assert 0.99 * held <= claimed <= 4 * held


def assert_reading_is_covered(source, copies=0):
    untyped, claimed = claiming(read_untyped, source, Wanted())
    assert_covers(claimed, held_by(untyped) + copies)


def unpacked_bytes(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        return sum(len(members.read(name)) for name in members.namelist())


def test_gunzip_claims_its_result():
    data, claimed = claiming(gunzip, gzip.compress(MATRIX.tobytes()), 2**30)
    assert_covers(claimed, len(data))


@pytest.mark.parametrize(
    "file",
    [File("Köln,1\n".encode("cp1252") * ROWS, encoding="cp1252"), File(b"ash,1\r" * ROWS)],
    ids=["another encoding", "other line ends"],
)
def test_text_that_is_rewritten_claims_its_copy(file):
    (data, _), claimed = claiming(utf8_text, file)
    assert_covers(claimed, len(data))


@pytest.mark.parametrize("frame", [NUMBERS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("extension", ["csv", "json", "ndjson"])
def test_a_text_file_claims_its_table(frame, extension):
    text = getattr(frame, f"write_{extension}")()
    assert_reading_is_covered(File(text.encode(), filename=f"t.{extension}"))


def test_json_rows_claim_their_matrix_whether_parsed_or_not():
    _, arrays = split_body(orjson.dumps({"rows": MATRIX.tolist()}))
    assert_reading_is_covered(JsonRows(arrays["rows"]))
    assert_reading_is_covered(JsonRows(MATRIX.tolist()))


def test_a_json_column_that_turns_to_text_late_claims_itself_and_the_narrower_matrix():
    rows = (MATRIX * 1000).astype(int).tolist()
    rows[-1][0] = "wide"
    assert_reading_is_covered(JsonRows(rows), copies=MATRIX.nbytes)


@pytest.mark.parametrize(
    ("name", "write"), [("t.parquet", "write_parquet"), ("t.arrow", "write_ipc"), ("t.arrows", "write_ipc_stream")]
)
def test_a_columnar_file_claims_its_frame_and_its_matrix(name, write):
    data = written(getattr(NUMBERS, write), compression="zstd")
    assert_reading_is_covered(File(data, filename=name), copies=NUMBERS.estimated_size())


def test_a_text_that_a_file_stores_once_is_claimed_for_every_row():
    assert_reading_is_covered(File(written(LONG_TEXTS.write_parquet), filename="t.parquet"))


def test_lists_claim_the_columns_that_their_items_become():
    lists = pl.DataFrame({"v": MATRIX})
    copies = lists.estimated_size() + NUMBERS.estimated_size()
    assert_reading_is_covered(File(written(lists.write_parquet), filename="t.parquet"), copies)


def test_an_array_claims_its_matrix():
    assert_reading_is_covered(File(written(np.save, arr=MATRIX), filename="t.npy"))


def test_an_array_with_a_column_of_ids_also_claims_the_frame_that_it_is_split_into():
    file = File(written(np.save, arr=MATRIX), filename="t.npy", feature_names=["id", *NAMES[1:]])
    assert_reading_is_covered(file, copies=NUMBERS.estimated_size())


def test_an_archive_also_claims_its_unpacked_arrays():
    data = written(np.savez_compressed, X=MATRIX)
    assert_reading_is_covered(File(data, filename="t.npz"), copies=unpacked_bytes(data))


def test_a_workbook_claims_its_xml_its_grid_and_its_text():
    frame = (NUMBERS.head(500) * 1e9).cast(pl.Int64)
    data = written(frame.write_excel)
    grid = SHEET_CELL_BYTES * frame.height * frame.width
    text = sum(column.str.len_bytes().sum() for column in frame.cast(pl.String))
    assert_reading_is_covered(File(data, filename="t.xlsx"), copies=unpacked_bytes(data) + grid + text)


def test_columns_in_another_order_than_the_models_claim_a_second_matrix():
    schema = fit_json(MATRIX[:3].tolist()).schema
    file = File(NUMBERS.select(NAMES[::-1]).write_csv().encode())
    table, claimed = claiming(apply_schema, file, schema, "predict")
    assert_covers(claimed, MATRIX.nbytes + table.numbers.nbytes)


@pytest.mark.parametrize(("note", "matrices"), [(None, 0), ("an export", 1)])
def test_stored_rows_claim_their_frame_and_an_export_its_matrix_too(note, matrices):
    fitted = fit_json(MATRIX.tolist(), labels=[1] * ROWS, row_ids=list(range(ROWS)))
    data = to_parquet(fitted, note)
    table, claimed = claiming(from_parquet, data, fitted.schema)
    assert_covers(claimed, pl.read_parquet(data).estimated_size() + matrices * table.numbers.nbytes)
