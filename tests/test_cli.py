"""Flags, variables, and the starts that are refused."""

import mimetypes
import platform
import subprocess

import pytest
from knn_service.app import create_app
from knn_service.settings import ServerSettings
from knn_service.web import STATIC
from starlette.testclient import TestClient

from tests.servers import COMMAND, environment, free_port, require


def run(folder, *flags, **variables):
    return subprocess.run(
        [*COMMAND, *flags], cwd=folder, env=environment(**variables), capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("flags", "variables", "advice"),
    [
        (["--host", "0.0.0.0"], {}, "--no-auth"),
        ([], {"KNN_HOST": "::", "KNN_API_KEY": "", "KNN_READ_KEY": " "}, "--api-key"),
        (["--workers", "2", "--database", "None"], {}, "--database"),
        (["--max-body", "much"], {}, "--max-body"),
        (["--api-key", "secret-ü"], {}, "--api-key"),
        (["--api-key", "secret", "--read-key", "secret"], {}, "--read-key"),
    ],
)
def test_wrong_or_unsafe_settings_are_refused_in_one_line(tmp_path, flags, variables, advice):
    done = run(tmp_path, *flags, **variables)
    assert done.returncode == 2 and advice in done.stderr
    assert done.stderr.count("\n") == 1 and "secret" not in done.stderr


def test_a_database_that_cannot_be_used_stops_the_start_without_a_traceback(tmp_path):
    (tmp_path / "knn-models.db").write_text("These are somebody's notes, and no database at all.")
    done = run(tmp_path, "--port", "0")
    assert done.returncode == 3 and "database" in done.stderr and "raceback" not in done.stderr


def test_a_key_or_no_auth_allows_listening_beyond_loopback():
    assert ServerSettings(host="0.0.0.0", api_key="key\n").api_key.get_secret_value() == "key"
    assert not ServerSettings(host="0.0.0.0", no_auth=True).has_keys


def test_a_flag_wins_over_its_variable(start_server):
    variables = {"KNN_MAX_BODY": "1GB", "KNN_DATABASE": "none"}
    server = start_server("--max-body", "1kB", "--no-auth", env=variables)
    assert server.client.post("/models", content=" " * 1001, headers={"Host": "knn.example"}).status_code == 413
    assert not list(server.folder.glob("*.db"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator runs this Python")
def test_a_cpu_without_avx2_is_told_what_to_install(tmp_path):
    command = [require("qemu-x86_64"), "-cpu", "Nehalem", *COMMAND, "--port", str(free_port())]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 3 and "[old-cpu]" in done.stderr


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them():
    mimetypes.add_type("text/plain", ".js")
    script = next(STATIC.glob("js/*.js")).relative_to(STATIC)
    with TestClient(create_app(ServerSettings(database="none")), base_url="http://localhost") as client:
        response = client.get(f"/static/{script}")
    assert response.headers["content-type"].startswith("text/javascript"), response.text
