"""`--models`: exports that are served from a folder."""

import pytest
from knn_service.errors import ServiceError

from tests.api.support import APPLE, FRUIT, ok, problem


@pytest.fixture
def folder(client, tmp_path):
    """Laid out as a mounted ConfigMap is."""
    (tmp_path / "models/..data").mkdir(parents=True)
    (tmp_path / "models/..data/kiosk.parquet").write_bytes(client.get("/models/fruit/export").content)
    (tmp_path / "models/kiosk.parquet").symlink_to("..data/kiosk.parquet")
    return tmp_path / "models"


def test_a_folder_is_served_read_only_and_with_no_database(start_server, folder, tmp_path):
    client = start_server("--models", folder, "--workers", 2).client
    (listed,) = ok(client.get("/models"))["models"]
    answer = ok(client.post("/models/kiosk/predict", json=APPLE))
    assert (listed["id"], answer["version"], answer["predictions"]) == ("kiosk", listed["version"], ["apple"])
    problem(client.post("/models/kiosk/predict", json=APPLE | {"min_version": listed["version"] + 1}), 412)
    for refused in (
        client.delete("/models/kiosk"),
        client.patch("/models/kiosk", json={}),
        client.delete("/models/kiosk/rows?id=0"),
        client.post("/models", json=FRUIT),
    ):
        problem(refused, 403)
    assert not list(tmp_path.glob("*.db"))


def test_a_database_holds_other_models_beside_it(serve, folder, sqlite_url):
    client = serve(models=folder, database=sqlite_url)
    for name in ("a", "z"):
        ok(client.post("/models", json=FRUIT | {"id": name}), 201)
    problem(client.post("/models", json=FRUIT | {"id": "kiosk"}), 403)
    assert [each["id"] for each in ok(client.get("/models"))["models"]] == ["a", "kiosk", "z"]
    (folder / "kiosk.parquet").rename(folder / "a.parquet")
    with pytest.raises(ServiceError, match="remove one of them"):
        serve(models=folder, database=sqlite_url)


def test_a_file_that_is_no_export_stops_the_start(serve, folder):
    (folder / "notes.parquet").write_text("a,b")
    with pytest.raises(ServiceError, match=r"notes\.parquet cannot be served"):
        serve(models=folder)
