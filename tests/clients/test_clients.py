"""Other people's clients and proxies, as a new user would try them. Each is installed apart from this project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.api.support import FRUIT, ok
from tests.servers import Server, free_port, require, wait_until

HERE = Path(__file__).parent
APACHE = """
ServerName localhost
Listen 127.0.0.1:{port}
PidFile apache.pid
ErrorLog apache.log
{modules}
SetOutputFilter DEFLATE
ProxyPass / {url}/
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("clients")) as running:
        yield running


def run(*command, folder=None):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def python_with(package, *command, folder=None):
    uv = os.environ.get("UV") or require("uv")
    return run(
        uv, "run", "-q", "--isolated", "--no-project", "-p", sys.executable, "--with", package, *command, folder=folder
    )


def test_kserves_client_infers(server):
    ok(server.client.post("/models", json=FRUIT), 201)
    printed = python_with("kserve==0.21.0", "python", HERE / "kserve_job.py", server.url)
    assert printed.count("['apple', 'lemon']") == 2


def test_a_generated_python_client_does_the_main_job(server, tmp_path):
    generator = "openapi-python-client==0.29.1"
    (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    options = "--path", "openapi.json", "--meta", "none", "--output-path", "generated"
    printed = python_with(generator, "openapi-python-client", "generate", *options, folder=tmp_path)
    assert "Endpoint will not be generated" not in printed and "Unable to" not in printed
    shutil.copy(HERE / "generated_job.py", tmp_path)
    assert "done" in python_with(generator, "python", "generated_job.py", server.url, folder=tmp_path)


def test_a_generated_typescript_client_compiles_and_does_the_main_job(server, tmp_path):
    for name in ("package.json", "generated_job.mts"):
        shutil.copy(HERE / name, tmp_path)
    (tmp_path / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    run(require("npm"), "install", "--no-audit", "--no-fund", folder=tmp_path)
    run(require("npm"), "run", "build", folder=tmp_path)
    assert "lemon" in run("node", "generated_job.mjs", server.url, folder=tmp_path)


def test_versions_hold_behind_apaches_compression(server, tmp_path):
    names = "mpm_event", "authz_core", "filter", "deflate", "proxy", "proxy_http"
    modules = "\n".join(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in names)
    port = free_port()
    (tmp_path / "apache.conf").write_text(APACHE.format(port=port, modules=modules, url=server.url))
    ok(server.client.post("/models", json=FRUIT | {"id": "proxied"}), 201)
    command = [require("apache2"), "-X", "-d", tmp_path, "-f", "apache.conf"]
    with subprocess.Popen(command) as apache, httpx.Client(trust_env=False) as client:
        try:
            wait_until((tmp_path / "apache.pid").exists)
            url = f"http://127.0.0.1:{port}/models/proxied"
            tag = client.get(url).headers["etag"]
            assert tag == '"1-gzip"'
            assert client.get(url, headers={"If-None-Match": tag}).status_code == 304
            assert [client.patch(url, json={}, headers={"If-Match": tag}).status_code for _ in range(2)] == [200, 412]
        finally:
            apache.kill()
