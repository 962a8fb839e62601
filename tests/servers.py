"""Real server processes for tests, on free loopback ports."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

COMMAND = [sys.executable, "-m", "knn_service.cli"]
START_SECONDS = 600  # the first start on a machine compiles


def require(program: str) -> str:
    """The program's path. Without it the test is skipped, except in CI, where nothing may be."""
    path = shutil.which(program, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    return path


def free_port() -> int:
    """Below those that the system gives to outgoing connections, one of which could take it before the server does."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(12_000)))
            return probe.getsockname()[1]


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.02)


def environment(**variables: str) -> dict[str, str]:
    """This process's environment, without any settings of the developer's own."""
    return {name: value for name, value in os.environ.items() if not name.startswith("KNN_")} | variables


class Server:
    """`with Server(folder, "--workers", "2") as server: server.client.get("/health")`.

    It runs in `folder`, where its default database and its log are, and keeps its port when started again.
    `key` is sent by `client`, and is the server's `--api-key`.
    """

    def __init__(self, folder: Path, *flags: str, key: str | None = None, env: dict[str, str] | None = None) -> None:
        self.folder, self.flags, self.port = Path(folder), [str(flag) for flag in flags], free_port()
        self.env = environment(**({"KNN_API_KEY": key} if key else {}), **(env or {}))
        self.address = f"127.0.0.1:{self.port}"
        self.url, self.log_path = f"http://{self.address}", self.folder / f"server-{self.port}.log"
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self.process: subprocess.Popen | None = None

    def __enter__(self) -> "Server":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.client.close()

    def start(self, *, wait_for: str | None = "/health/ready") -> "Server":
        with self.log_path.open("ab") as log:
            command = [*COMMAND, "--port", str(self.port), *self.flags]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_until(lambda: wait_for is None or self._answers(wait_for), START_SECONDS)
        except BaseException:
            self.kill()
            raise
        return self

    def _answers(self, path: str) -> bool:
        assert self.process.poll() is None, f"the server exited:\n{self.log}"
        with suppress(httpx.TransportError):
            return self.client.get(path).status_code == 200
        return False

    def stop(self) -> int:
        """SIGTERM, and the exit code once the requests in flight are answered."""
        self.process.terminate()
        return self.process.wait(120)

    def kill(self) -> None:
        """SIGKILL, for its workers too."""
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    @property
    def log_lines(self) -> list[dict]:
        return [json.loads(line) for line in self.log.split("\n")[:-1]]
