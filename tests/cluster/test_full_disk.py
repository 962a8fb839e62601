import subprocess

import httpx
import psutil
import pytest

from tests import servers
from tests.cluster.writers import Writer
from tests.servers import require, wait_until


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A folder that is a 24 MB file system for the servers of this test, and for no other process."""
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"'
    prefix = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, str(disk)]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let a process mount a file system of its own")
    monkeypatch.setattr(servers, "COMMAND", [*prefix, *servers.COMMAND])
    return disk


def refusal_of(write):
    try:
        write()
    except httpx.HTTPStatusError as error:
        return error.response.status_code
    return None


def assert_unchanged(writer):
    writer.in_flight = None
    writer.check()


def test_a_full_disk_is_a_507_and_deleting_a_model_makes_room(start_server, small_disk):
    server = start_server("--database", f"sqlite:///{small_disk}/models.db")
    writer = Writer(server.client, "m", 1000, 128)
    writer.write(["fit"])
    writer.n_rows = 30_000
    assert refusal_of(writer.fit) == 507
    assert_unchanged(writer)

    first = Writer(server.client, "first", 6000, 128)
    wait_until(lambda: refusal_of(first.fit) is None)
    fillers = (Writer(server.client, f"filler-{place}", 400, 128) for place in range(60))
    assert next(filter(None, (refusal_of(filler.fit) for filler in fillers))) == 507
    assert_unchanged(writer)
    first.delete()
    wait_until(lambda: refusal_of(Writer(server.client, "last", 1500, 128).fit) is None)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="this system cannot limit another process's files")
@pytest.mark.parametrize("n_rows", [3000, 20_000], ids=["in one transaction", "chunk by chunk"])
def test_a_write_that_fails_half_way_is_a_507_and_the_old_version_survives(start_server, n_rows):
    server = start_server()
    writer = Writer(server.client, "m", 100, 128)
    writer.write(["fit"])
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (2_000_000, 2_000_000))
    writer.n_rows = n_rows
    assert refusal_of(writer.fit) == 507
    assert_unchanged(writer)
    writer.add_row()
    server.kill()
    server.start()
    writer.check()
