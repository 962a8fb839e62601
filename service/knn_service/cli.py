"""The `knn-service` command: flags and environment, to settings, to uvicorn."""

import gc
import logging
import os
import signal
import sys
import tempfile
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import uvicorn
from pydantic import ValidationError
from pydantic_settings import CliApp, SettingsConfigDict
from uvicorn.supervisors import Multiprocess

from knn_service import machine, precompiled
from knn_service.api.server.logs import LOGGING
from knn_service.api.server.sockets import for_workers
from knn_service.errors import ServiceError
from knn_service.settings import ServerSettings

STARTUP_FAILURE = 3  # the exit code at which uvicorn gives up instead of starting another worker
SWITCH_INTERVAL = 0.0005  # how long the event loop waits, each time, for a thread that is running Python


class Flags(ServerSettings):
    """Serve exact k-nearest-neighbor models over HTTP. Every flag is also a variable: --api-key is KNN_API_KEY."""

    model_config = SettingsConfigDict(
        cli_prog_name="knn-service", cli_kebab_case=True, cli_implicit_flags="toggle", cli_hide_none_type=True
    )


def main() -> None:
    settings = _read_settings()
    for pool in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(pool, str(machine.cores()))
    precompiled.aim_at_them()
    machine.allow_open_files()
    # uvicorn drains on SIGTERM and then passes it on to this handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        _serve(_configure(settings))


def _read_settings() -> ServerSettings:
    try:
        return CliApp.run(Flags)
    except ValidationError as error:
        for each in error.errors():
            flag = "".join(f"--{name}: ".replace("_", "-") for name in each["loc"][:1])
            print(f"knn-service: {flag}{each['msg'].removeprefix('Value error, ')}", file=sys.stderr)
        sys.exit(2)


def _configure(settings: ServerSettings) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_application, settings),
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        lifespan="on",
        http=_connection,  # type: ignore[arg-type]
        ws="none",
        log_config=LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies keep an idle connection, so that they close it first
        timeout_lame_duck=settings.drain_seconds,
        timeout_worker_healthcheck=60,
    )


def _serve(config: uvicorn.Config) -> None:
    if config.workers == 1:
        uvicorn.Server(config).run()
        return
    with tempfile.TemporaryDirectory(prefix="knn-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervisor = Multiprocess(config, sockets=[for_workers(config.bind_socket())])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(STARTUP_FAILURE)


def _application(settings: ServerSettings) -> Any:
    """Runs in each worker. The libraries are imported here, because they size their thread pools on import."""
    sys.setswitchinterval(SWITCH_INTERVAL)
    machine.keep_allocators_lean()
    gc.disable()  # what imports make lives for ever, so looking through it is wasted time
    try:
        machine.require_usable_polars()
    except ImportError as error:
        _give_up(str(error))
    from knn_service.app import create_app

    gc.freeze()
    gc.enable()
    try:
        return create_app(settings, owns_process=True)
    except ServiceError as error:
        _give_up(error.detail)


def _give_up(cause: str) -> NoReturn:
    logging.getLogger("knn_service").error(cause)
    sys.exit(STARTUP_FAILURE)


def _connection(**arguments: Any) -> Any:
    """uvicorn would import a class at once, and with it the libraries, before `_application` has prepared for them."""
    from knn_service.api.server.connection import Connection

    return Connection(**arguments)


if __name__ == "__main__":
    main()
