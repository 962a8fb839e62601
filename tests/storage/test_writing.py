"""What a write stores, whose turn it is, and when SQLite's log is copied."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import sqlalchemy as sa
from knn_service.model import Choices, add_rows
from knn_service.tables import JsonRows, apply_schema

from tests.registry.support import add, line, noise, opened, scalar
from tests.servers import wait_until


def test_a_row_write_leaves_the_projection_where_it_is(database_url):
    with opened(database_url) as registry:
        registry.create("m", noise(300, 100))
        registry.refit("m", Choices(projection={"method": "pca", "dimensions": 100}))
        sent = []

        def note(connection, cursor, statement, parameters, *_):
            sent.append(len(repr(parameters)))

        sa.event.listen(registry._store.database.engine, "before_cursor_execute", note)
        entry, _ = add(registry, "m", [[0.1] * 100], ["a"])
        assert sum(sent) < len(entry.model.state.model_dump_json()) / 10
    with opened(database_url) as registry:
        assert registry.get("m").model.state == entry.model.state
        registry.delete("m")
    assert scalar(database_url, "SELECT count(*) FROM knn_fitted_parts") == 0


def test_a_slow_write_gets_its_turn_beside_another_replicas_quick_ones(database_url):
    with opened(database_url) as slow, opened(database_url) as quick, ThreadPoolExecutor(1) as caller:
        slow.create("m", line(1000))
        attempts = []

        def read(model):
            attempts.append(model.n_rows)
            time.sleep(0.3)
            return apply_schema(JsonRows([[0.5]], ["slow"]), model.schema, "add")

        upload = caller.submit(slow.write_rows, "m", lambda model: add_rows(model, read(model)))
        n_quick = 0
        while not upload.done():
            n_quick += len(add(quick, "m", [[1]], ["odd"])[1])
        assert len(attempts) == 2 and quick.get("m", upload.result()[0].version).model.n_rows == 1001 + n_quick


def test_sqlites_log_is_copied_only_while_nobody_can_commit(sqlite_url, tmp_path):
    """That rules out the race of the WAL-reset bug."""
    could_commit = []

    def try_to_write(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            could_commit.append(False)
            with (
                closing(sqlite3.connect(tmp_path / "models.db", timeout=0)) as other,
                suppress(sqlite3.OperationalError),
            ):
                other.execute("BEGIN IMMEDIATE")
                could_commit.append(True)

    with opened(sqlite_url) as registry:
        sa.event.listen(registry._store.database.engine, "before_cursor_execute", try_to_write)
        registry.create("m", noise(20_000))
        wait_until(lambda: (tmp_path / "models.db-wal").stat().st_size < 10**6)
    assert set(could_commit) == {False}
    assert scalar(sqlite_url, "PRAGMA fullfsync") == 1
