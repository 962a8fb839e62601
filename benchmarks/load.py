"""Servers on loopback, and load on them from wrk."""

import importlib
import io
import re
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil
from knn_service import jit

from tests.servers import Server, environment, wait_until

KEY = "benchmark-key-0123456789"
SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["Authorization"] = "Bearer " .. arguments[2]
  for body in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  local per_second = summary.requests / summary.duration * 1e6
  print("result", per_second, latency:percentile(99) / 1000, e.status + e.connect + e.read)
end
"""


class Load(NamedTuple):
    per_second: float
    p99_ms: float


def wrk(url, bodies, seconds=4, connections=16):
    """Posts the JSON bodies in turn, after a second's warming up."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.lua").write_text(SCRIPT)
        Path(folder, "bodies").write_bytes(b"\n".join(bodies))
        for duration in (1, seconds):
            command = [
                "wrk",
                "-t1",
                f"-c{connections}",
                f"-d{duration}s",
                "--timeout=30s",
                "-s",
                "script.lua",
                url,
                "bodies",
                KEY,
            ]
            printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    per_second, p99, failures = map(float, re.search(r"result\s(.*)", printed)[1].split())
    assert not failures, printed
    return Load(per_second, p99)


@contextmanager
def service(*flags, key=KEY):
    """knn-service with its default settings and a key."""
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), *flags, key=key) as server:
        yield server


@contextmanager
def peer(command, url, **variables):
    """Another server, once `url` answers."""
    process = subprocess.Popen(
        command, env=environment(**variables), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    def answers():
        assert process.poll() is None, f"{command[0]} exited"
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success

    try:
        wait_until(answers, 120)
        yield
    finally:
        process.kill()
        process.wait()


def saved(*arrays, **named):
    """An npy file of one array, or an npz file of named ones."""
    buffer = io.BytesIO()
    (np.savez if named else np.save)(buffer, *arrays, **named)
    return buffer.getvalue()


def send(server, method, path, content=None, media_type="application/json", **parameters):
    response = server.client.request(
        method, path, content=content, params=parameters, headers={"Content-Type": media_type}
    )
    assert response.is_success, response.text[:500]
    return response


def fit(server, name, rows, labels, **settings):
    return send(server, "PUT", f"/models/{name}", saved(X=rows, y=labels), "application/x-npz", **settings).json()


@contextmanager
def peak_memory(pid):
    """Yields a function that gives the most bytes that the process has held above its present size."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    idle = psutil.Process(pid).memory_info().rss
    yield lambda: 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) - idle


def load_kernels():
    """All of them, so that no timing includes the compiler."""
    importlib.import_module("knn_service.app")
    jit.warm_up()
