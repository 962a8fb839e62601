"""A pytest plugin: `database_url` is an empty SQLite database, and then an empty one on a real PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.servers import free_port, require

PASSWORD = "correct-horse-battery"


class PostgresServer:
    """A throw-away cluster on loopback. PostgreSQL refuses to run as root, so root runs it as nobody."""

    def __init__(self, folder, programs=None):
        debian = max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        self.programs = programs or Path(debian or require("pg_ctl")).resolve().parent
        self._folder, self.port, self.running = folder, free_port(), False
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        self._run("initdb", "-U", "knn", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")

    def _run(self, name, *arguments):
        command = [self.programs / name, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        # Without fsync a commit still outlives the server's processes, which is all that tests end.
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories={self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)
        self.running = True

    def stop(self):
        """As in a crash: with no goodbye to clients, and with recovery at the next start."""
        self._run("pg_ctl", "stop", "-m", "immediate")
        self.running = False

    @property
    def process(self):
        return psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))

    @property
    def socket_folder(self):
        return self._folder

    def url(self, name):
        return f"postgresql://knn:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            if not self.running:
                self.start()
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory(prefix="knn-postgres-") as folder:  # pytest's own folder is closed to other users
        server = PostgresServer(Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'models.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")
