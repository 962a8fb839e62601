"""The load balancers' configurations in deploy/, in front of replicas that cannot each hold every model."""

import re
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.api.support import NPZ, noise, ok
from tests.servers import Server, environment, free_port, require, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
NAMES = [f"model-{number}" for number in range(60)]
LIMIT = 32_000_000
QUERY = {"rows": [[0] * 32]}
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    {}
}}
"""


def nginx(folder, port, replicas):
    text = re.sub(r" *ssl_cert.*\n", "", (DEPLOY / "nginx.conf").read_text()).replace("443 ssl", f"127.0.0.1:{port}")
    for number, replica in enumerate(replicas, 1):
        text = text.replace(f"10.0.0.{number}:8000", replica.address)
    (folder / "nginx.conf").write_text(NGINX.format(text))
    return [require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]


def haproxy(folder, port, replicas):
    text = (DEPLOY / "kubernetes/haproxy.cfg").read_text().replace(":8080", f"127.0.0.1:{port}").replace("10000", "100")
    (folder / "whole.cfg").write_text(text)
    check = [require("haproxy"), "-c", "-f", folder / "whole.cfg"]
    subprocess.run(check, env=environment(NAMESPACE="default"), check=True, capture_output=True)
    servers = "\n".join(f"server pod{replica.port} {replica.address} check" for replica in replicas)
    (folder / "haproxy.cfg").write_text(re.sub("server-template.*", servers, text))
    return [require("haproxy"), "-f", folder / "haproxy.cfg"]


@contextmanager
def balancing(command, port):
    def answers():
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command) as process, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        try:
            wait_until(answers)
            yield client
        finally:
            process.kill()


def held(replicas):
    return [
        int(float(re.search(r"\nknn_models_loaded (.*)", each.client.get("/metrics").text)[1])) for each in replicas
    ]


@pytest.mark.parametrize("balancer", [nginx, haproxy])
def test_three_replicas_hold_what_one_cannot_and_losing_one_fails_no_model(balancer, postgres_url, tmp_path):
    table = noise(2000, 32)
    port = free_port()
    with ExitStack() as running:
        flags = "--database", postgres_url, "--max-memory", LIMIT
        replicas = [running.enter_context(Server(tmp_path, *flags)) for _ in range(3)]
        client = running.enter_context(balancing(balancer(tmp_path, port, replicas), port))
        sizes = [ok(client.put(f"/models/{name}", content=table, headers=NPZ), 201)["memory_bytes"] for name in NAMES]
        assert sum(sizes) > 1.1 * LIMIT
        placed = held(replicas)
        for name in NAMES:
            ok(client.post(f"/models/{name}/predict", json=QUERY))
            ok(client.get(f"/v2/models/{name}"))
        assert held(replicas) == placed and sum(placed) == len(NAMES)  # so none was evicted, or loaded twice
        replicas[0].kill()
        for name in NAMES:
            ok(client.post(f"/models/{name}/predict", json=QUERY))
