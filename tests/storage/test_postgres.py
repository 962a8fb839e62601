"""The ways in which people reach a PostgreSQL."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from tests.databases import PASSWORD
from tests.registry.support import add, line, opened
from tests.servers import free_port, require, wait_until

PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users.txt
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@pytest.fixture
def pooled_url(postgres, postgres_url):
    port = free_port()
    url = postgres_url.replace(f":{postgres.port}/", f":{port}/")

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users.txt").write_text(f'"knn" "{PASSWORD}"')
        Path(folder, "pool.ini").write_text(PGBOUNCER.format(server_port=postgres.port, port=port))
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([require("pgbouncer"), "-q", "pool.ini"], cwd=folder, user=user) as pooler:
            try:
                wait_until(answers)
                yield url
            finally:
                pooler.kill()


def test_behind_a_pooler_every_write_works_and_no_setting_leaks(pooled_url):
    with opened(pooled_url) as first, opened(pooled_url) as second:
        first.create("m", line(1000))
        for row in range(40):
            add((first, second)[row % 2], "m", [[row]], ["odd"])
        assert first.get("m", 41).model.n_rows == 1040
    with psycopg.connect(pooled_url, autocommit=True) as other:
        assert {other.execute("SHOW statement_timeout", prepare=False).fetchone() for _ in range(4)} == {("0",)}


@pytest.mark.parametrize(
    "place",
    [
        "127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=read-write",
        "/{name}?host={folder}&port={port}",
        "{quoted_folder}:{port}/{name}",
    ],
)
def test_libpqs_urls_are_taken(postgres, postgres_url, place):
    folder = str(postgres.socket_folder)
    name = postgres_url.rpartition("/")[2]
    place = place.format(
        closed=free_port(), port=postgres.port, name=name, folder=folder, quoted_folder=quote(folder, "")
    )
    with opened(f"postgresql://knn:{PASSWORD}@{place}") as registry:
        assert registry.create("m", line(3))[1]
