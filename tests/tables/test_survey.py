import numpy as np
import polars as pl
import pytest
import xlsxwriter
from knn_service.tables import File, JsonRows, survey, to_parquet

from tests.tables.reading import fit_json, written

ODD = pl.DataFrame({"ragged": [[1], [1, 2]], "x": [1, 2], "record": [{"a": 1}, {"a": 2}], "deep": [[[1]], [[2]]]})


@pytest.mark.parametrize(
    "source",
    [
        File(written(ODD.write_parquet), filename="a.parquet"),
        File(written(ODD.write_ndjson), filename="a.jsonl"),
        JsonRows(ODD.to_dicts()),
    ],
    ids=["parquet", "lines", "body"],
)
def test_columns_that_cannot_be_measured_do_not_stop_a_survey(source):
    columns = survey(source).columns
    roles = {column.name: column.role for column in columns}
    assert roles == {"ragged": "invalid", "x": "feature", "record": "invalid", "deep": "invalid"}
    assert columns[0].examples == ["[1]", "[1,2]"]
    assert "a list of 2" in columns[0].note


def test_a_survey_says_when_a_file_needs_no_label_column():
    def flags(data, name):
        return survey(File(data, filename=name)).model_dump().keys() & {"is_export", "has_labels"}

    assert flags(to_parquet(fit_json([[1]], row_ids=[1]), "note"), "a.parquet") == {"is_export"}
    assert flags(written(np.savez, X=np.eye(2), y=np.arange(2)), "a.npz") == {"has_labels"}
    assert flags(written(ODD.write_parquet), "a.parquet") == set()


def test_a_sheet_of_notes_before_the_table_is_passed_over():
    def write(stream):
        with xlsxwriter.Workbook(stream) as book:
            book.add_worksheet().write_column(0, 0, ["Exported", "by hand"])
            ODD.select("x", y=pl.lit("a")).write_excel(book, book.add_worksheet())

    assert [column.name for column in survey(File(written(write), filename="a.xlsx")).columns] == ["x", "y"]


def test_a_survey_describes_columns_before_a_label_is_chosen():
    found = survey(File(b"Shells\nid;x;kind;day;odd;none\n1;1,5;a;2024-01-31;1;\n2;NA;b;;2;\n3;2;a;;x;\n"))
    assert found.n_rows == 3
    assert [(c.name, c.role, c.type, c.missing, c.distinct, c.examples) for c in found.columns] == [
        ("id", "id", None, 0, 3, [1, 2, 3]),
        ("x", "feature", "number", 1, 2, [1.5, 2]),
        ("kind", "feature", "category", 0, 2, ["a", "b"]),
        ("day", "feature", "datetime", 2, 1, ["2024-01-31"]),
        ("odd", "invalid", None, 0, 3, ["1", "2", "x"]),
        ("none", "empty", None, 3, 0, []),
    ]
