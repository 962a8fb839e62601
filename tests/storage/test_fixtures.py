"""What earlier releases wrote must open, and answer as it did."""

import gzip
import json
from pathlib import Path

import pytest
from knn_service import KNN
from knn_service.model import import_model
from knn_service.tables import File, JsonRows, apply_schema

from tests.asking import neighbors_of
from tests.registry.support import line, opened

FOLDERS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))
FEATURES = ["island", "bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g", "sex"]
QUERIES = [
    dict(zip(FEATURES, row, strict=True))
    for row in [
        ["Dream", 49.1, 18.6, 197, 3810, "male"],
        ["Torgersen", 39.1, 18.7, 181, 3750, "male"],
        ["Biscoe", 47.3, None, 216, 5100, None],
    ]
]


def answers(model):
    neighbors = neighbors_of(
        model, model.encoder.of_table(apply_schema(JsonRows(QUERIES), model.schema, "predict")).points
    )
    return {
        "predictions": model.vote(neighbors).labels(),
        "ids": model.rows.ids(neighbors.rows).tolist(),
        "distances": neighbors.distances.round(9).tolist(),
    }


def ticket_answers(knn):
    distances, ids = knn.kneighbors(
        [{"body": "please refund my last invoice", "size": 0.5, "region": "east", "hours": 3}], 5
    )
    return {"ids": ids.tolist(), "distances": distances.round(4).tolist()}


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_a_stored_database_still_opens(folder, sqlite_url, tmp_path):
    (tmp_path / "models.db").write_bytes(gzip.decompress((folder / "models.db.gz").read_bytes()))
    with opened(sqlite_url) as registry:
        assert [(each["id"], each["version"]) for each in registry.list(5)[0]] == [("penguins", 4)]
        assert answers(registry.get("penguins").model) == json.loads((folder / "answers.json").read_text())
        assert registry.create("deleted", line(3))[0].version == 3


def test_an_export_still_opens(folder):
    model = import_model(File((folder / "penguins.parquet").read_bytes(), filename="penguins.parquet"))
    assert answers(model) == json.loads((folder / "answers.json").read_text())


def test_an_export_with_text_still_opens():
    knn = KNN.load(FOLDERS[2] / "tickets.parquet")
    assert ticket_answers(knn) == json.loads((FOLDERS[2] / "tickets.json").read_text())
