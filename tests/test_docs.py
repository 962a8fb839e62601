"""The commands in the manual are run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from knn_service.settings import ServerSettings
from knn_service.web import STATIC

from tests.servers import Server, environment, require

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in (*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]
# curl exits with 0 on an error status, and a pipe would hide it if it did not, so the server's log is read instead.
PREAMBLE = "set -eu\nexport PATH={python}:$PATH NO_PROXY=127.0.0.1\n"


def failures(script, folder):
    """What went wrong when this script was run against a fresh server, in a folder that holds penguins.csv."""
    (work := folder / "work").mkdir()
    shutil.copy(STATIC / "penguins.csv", work)
    with Server(folder, "--log-predictions") as server:
        preamble = PREAMBLE.format(python=shlex.quote(str(Path(sys.executable).parent)))
        command = [require("bash"), "-c", preamble + script.replace("localhost:8000", server.address)]
        before = len(server.log_lines)
        done = subprocess.run(command, cwd=work, env=environment(), capture_output=True, text=True, timeout=300)
        server.stop()
        refused = [line for line in server.log_lines[before:] if line.get("status", 0) >= 400]
    return refused + ([done.stdout + done.stderr] if done.returncode else [])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_run_without_an_error(page, tmp_path):
    require("curl")
    assert failures("\n".join(BLOCK.findall(page.read_text())), tmp_path) == []


def test_the_python_page_runs(tmp_path, monkeypatch):
    shutil.copy(STATIC / "penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(PYTHON_BLOCK.findall((ROOT / "docs/python.md").read_text())), names)
    assert names["search"].best_score_ > 0.95


def test_a_command_that_the_server_refuses_is_noticed(tmp_path):
    require("curl")
    assert [line["status"] for line in failures("curl localhost:8000/models/absent | cat", tmp_path)] == [404]


def test_every_flag_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in ServerSettings.model_fields if f"`--{name.replace('_', '-')}`" not in page] == []
