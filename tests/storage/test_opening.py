import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from knn_service.errors import Invalid, ServiceError
from knn_service.storage import Store
from knn_service.storage.migrate import REVISIONS, VERSION_TABLE
from knn_service.storage.schema import metadata

from tests.databases import PASSWORD
from tests.registry.support import line, opened, scalar
from tests.servers import free_port

# Each process waits until all have imported everything, so that they really do start together.
OPEN_ON_CUE = """
import sys, alembic.command
from knn_service.storage import Store
print(flush=True), input()
Store(sys.argv[1]).close()
"""


def python(code, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True, **options)


def test_the_migrations_give_the_tables_that_the_code_uses(database_url):
    with closing(Store(database_url)) as store, store.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == REVISIONS[-1]
        assert compare_metadata(context, metadata) == []


def test_processes_that_start_together_migrate_once(database_url):
    processes = [python(OPEN_ON_CUE, database_url, stdin=subprocess.PIPE) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0, 0]
    assert scalar(database_url, "SELECT count(*) FROM knn_clock") == 1


def test_a_start_with_nothing_to_migrate_does_not_load_alembic(sqlite_url):
    Store(sqlite_url).close()
    code = "import sys; from knn_service.storage import Store; Store(sys.argv[1]); print('alembic' in sys.modules)"
    assert python(code, sqlite_url).communicate()[0] == "False\n"


def test_a_newer_format_is_refused(database_url):
    with closing(Store(database_url)) as store, store.database.writing() as connection:
        connection.execute(sa.text("UPDATE knn_format SET version_num = '9999'"))
    with pytest.raises(Invalid, match=r"format 9999 .* upgrade knn-service"):
        Store(database_url)


def test_a_file_of_a_newer_format_is_left_untouched(sqlite_url, tmp_path):
    with closing(sqlite3.connect(tmp_path / "models.db")) as connection:
        connection.executescript("CREATE TABLE knn_format (version_num); INSERT INTO knn_format VALUES ('9999')")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(Invalid):
        Store(sqlite_url)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_sqlite_files_are_for_their_owner_only_and_commits_reach_the_disk(sqlite_url, tmp_path):
    with opened(sqlite_url) as registry:
        registry.create("m", line(3))
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * 3
    assert (scalar(sqlite_url, "PRAGMA journal_mode"), scalar(sqlite_url, "PRAGMA synchronous")) == ("wal", 2)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("models.db", "takes sqlite:///PATH"),
        (f"mysql://knn:{PASSWORD}@127.0.0.1/knn", "takes sqlite:///PATH"),
        (f"postgresql://knn:{PASSWORD}/knn", "takes sqlite:///PATH"),
        ("postgresql://knn:my@{password}@127.0.0.1:{port}/knn", "%40"),
        ("postgresql://knn:{password}@127.0.0.1:{port}/knn", "cannot be opened"),
        ("sqlite:///:memory:", "use none"),
        ("sqlite:///{folder}/absent/models.db", "cannot be created"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
    ],
)
def test_a_database_that_cannot_be_used_is_explained_without_its_password(url, advice, tmp_path, caplog):
    (tmp_path / "notes.txt").write_text("These are notes. " * 100)
    with pytest.raises(ServiceError, match=advice) as refusal:
        Store(url.format(password=PASSWORD, port=free_port(), folder=tmp_path))
    assert PASSWORD not in refusal.value.detail + caplog.text


def test_postgresql_without_its_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(Invalid, match=r"\[postgres\]"):
        Store(f"postgresql://knn@127.0.0.1:{free_port()}/knn")
