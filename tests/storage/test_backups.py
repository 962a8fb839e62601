"""The backups that docs/operating.md describes, taken while the database is in use."""

import sqlite3
import subprocess
from contextlib import closing

from tests.registry.support import add, line, opened, rows_of


def test_a_copy_of_a_sqlite_database_in_use_holds_every_write(sqlite_url, tmp_path):
    with opened(sqlite_url) as registry, closing(sqlite3.connect(tmp_path / "models.db")) as connection:
        registry.create("m", line(30))
        written, _ = add(registry, "m", [[0.5]], ["odd"])
        connection.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
    with opened(f"sqlite:///{tmp_path / 'backup.db'}") as restored:
        assert rows_of(restored.get("m")) == rows_of(written)
        assert add(restored, "m", [[1.5]], ["odd"])[0].version == 3


def test_a_dump_of_a_postgresql_database_in_use_holds_every_write(postgres, postgres_url, tmp_path):
    dump = tmp_path / "models.dump"
    with opened(postgres_url) as registry:
        registry.create("m", line(30))
        written, _ = add(registry, "m", [[0.5]], ["odd"])
        subprocess.run([postgres.programs / "pg_dump", "--format=custom", "--file", dump, postgres_url], check=True)
    with postgres.database() as url:
        subprocess.run([postgres.programs / "pg_restore", "--no-owner", "--dbname", url, dump], check=True)
        with opened(url) as restored:
            assert rows_of(restored.get("m")) == rows_of(written)
