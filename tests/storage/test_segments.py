from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from knn_service import work
from knn_service.errors import Cancelled, Invalid
from knn_service.model import Change, Choices, numbered
from knn_service.registry import Draft
from knn_service.storage import Compactor, Store, pieces_of
from knn_service.storage.changes import CHUNK_BYTES

from tests.registry.support import add, delete, line, noise, opened, rows_of, scalar
from tests.servers import wait_until

LARGE = 25_000  # rows of noise that fill four chunks


def n_chunks(url):
    return scalar(url, "SELECT count(*) FROM knn_row_chunks")


def test_a_large_table_is_stored_in_chunks_of_bounded_size(database_url):
    with opened(database_url) as registry:
        registry.create("m", noise(LARGE))
    assert n_chunks(database_url) == 4
    assert scalar(database_url, "SELECT max(length(data)) FROM knn_row_chunks") < 1.1 * CHUNK_BYTES
    with opened(database_url) as registry:
        assert np.array_equal(registry.get("m").model.rows.table().numbers, noise(LARGE)().table.numbers)


def test_chunks_stay_bounded_where_long_texts_cluster():
    texts = pl.Series([f"{row:0{100_000 if row < 200 else 5}}" for row in range(5000)])
    pieces = pieces_of(Change(added=replace(numbered(line(5000)().table), ids=texts)))
    assert sum(piece.n_rows for piece in pieces) == 5000
    assert max(len(piece.encode()) for piece in pieces) < 1.1 * CHUNK_BYTES


def test_an_upload_that_fails_or_is_cancelled_leaves_nothing(database_url):
    with opened(database_url) as registry, registry.job() as job:
        with pytest.raises(Invalid):
            registry.create("m", lambda: Draft(noise(LARGE)().table, Choices(task="regression")))
        with work.running(job), pytest.raises(Cancelled):
            registry.create("m", lambda: job.stopped.set() or noise(LARGE)())
        wait_until(lambda: scalar(database_url, "SELECT count(*) FROM knn_segments") == 0)
        assert (n_chunks(database_url), registry.list(1)) == (0, ([], None))


def test_an_upload_is_swept_away_only_once_its_lease_is_over(database_url):
    pieces = pieces_of(Change(added=numbered(noise(LARGE)().table)))
    with closing(Store(database_url)) as store, store.staging(pieces) as segment:
        segment.finish()
        Compactor(store).give_space_back()
        assert n_chunks(database_url) == 4
        with store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE knn_segments SET expires = expires - 3600")
        store.has_garbage = True
        Compactor(store).give_space_back()
        assert n_chunks(database_url) == 0


def test_many_small_writes_are_folded_into_few_chunks(database_url):
    with opened(database_url) as registry:
        registry.create("m", line(5000))
        for step in range(100):
            written, _ = add(registry, "m", [[step / 3]], ["odd"])
        wait_until(lambda: n_chunks(database_url) <= 16)
    with opened(database_url) as registry:
        assert rows_of(registry.get("m")) == rows_of(written)


def test_deleted_rows_leave_the_database(database_url):
    with opened(database_url) as registry:
        registry.create("m", line(1000))
        written = delete(registry, "m", [str(row) for row in range(0, 1000, 2)])
        wait_until(lambda: scalar(database_url, "SELECT sum(n_rows) FROM knn_segments") == 500)
    with opened(database_url) as registry:
        assert rows_of(registry.get("m")) == rows_of(written)


def test_sqlite_gives_the_space_of_deleted_rows_and_models_back(sqlite_url, tmp_path):
    def megabytes():
        return sum(path.stat().st_size for path in tmp_path.iterdir()) / 1e6

    with opened(sqlite_url) as registry:
        registry.create("m", noise(LARGE))
        kept, _ = registry.create("kept", line(100))
        assert megabytes() > 12
        delete(registry, "m", [str(row) for row in range(20_000)])
        wait_until(lambda: megabytes() < 3.5)
        registry.delete("m")
        wait_until(lambda: megabytes() < 0.5)
    with opened(sqlite_url) as registry:
        assert rows_of(registry.get("kept")) == rows_of(kept)
