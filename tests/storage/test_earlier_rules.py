"""A model that 0.1.0 stored reads queries as it did then. Each has a column that a new fit reads differently."""

import json
from pathlib import Path

import pytest
from knn_service.model import add_rows, import_model
from knn_service.tables import File, JsonRows, apply_schema

from tests.asking import neighbors_of
from tests.tables.files import parquet, workbook

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1" / "rules"
BOOK = workbook(
    Data=[["at", "day", "y"], [(0.25, "h:mm"), (45296, "m/d/yy"), "a"], [(0.75, "h:mm"), (45297, "m/d/yy"), "b"]]
)
WRITTEN = (
    b",rate,born,region,zip,y\n3,5%,3/25/55,EU,02134,True\n4,70%,5/19/01,NA,90210,False\n7,80%,1/30/95,AS,00501,NA\n"
)
PADDED = [[" ash", 1], ["ash", 1], ["", 1]]
QUERIES = {
    "written": [
        File(WRITTEN),
        File(parquet(rate=[70], born=["3/25/55"], region=["NA"], zip=[2134]), filename="q.parquet"),
        JsonRows([[70, "2055-03-25", "NA", 501]]),
    ],
    "workbook": [File(BOOK, filename="q.xlsx")],
    "padded": [JsonRows(PADDED * 100 + [["pine", 1]]), File(b"x0,x1\n ash,1\n")],
}


def opened(name):
    return import_model(File((FOLDER / f"{name}.parquet").read_bytes(), filename="model.parquet"))


@pytest.mark.parametrize("name", QUERIES)
def test_it_answers_as_it_did(name):
    model = opened(name)
    found = [
        neighbors_of(model, model.encoder.of_table(apply_schema(query, model.schema, "predict")).points)
        for query in QUERIES[name]
    ]
    answers = [{"rows": each.rows[:3].tolist(), "distances": each.distances[:3].round(9).tolist()} for each in found]
    assert answers == json.loads((FOLDER / "answers.json").read_text())[name]


def test_its_row_numbers_replace_no_row_and_true_stays_one_label():
    model = opened("written")
    grown, change, _ = add_rows(model, apply_schema(File(WRITTEN.replace(b"True", b"TRUE")), model.schema, "add"))
    assert change.added.ids.to_list() == [8, 9, 10]
    assert (grown.n_rows, grown.rows.classes.ascending) == (6, ["False", "NA", "True"])
