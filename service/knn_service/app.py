"""The only place where the parts are wired together."""

import asyncio
import gc
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from knn_service import jit
from knn_service.api.application import ROUTES, create_router
from knn_service.api.context.keys import KeyRing
from knn_service.api.context.metrics import Metrics
from knn_service.api.context.pools import Lanes
from knn_service.api.context.request import Context
from knn_service.api.middleware import Middleware
from knn_service.registry import Folder, Registry
from knn_service.settings import ServerSettings
from knn_service.text import Pretrained

log = logging.getLogger("knn_service")


def create_app(settings: ServerSettings, *, owns_process: bool = False) -> Middleware:
    """Opens the database at once, and closes it when the application shuts down.

    With `owns_process`, all that the process grows by counts against the memory limit.
    """
    keys = KeyRing(settings)
    encoder = Pretrained.load(settings.text_encoder) if settings.text_encoder else None
    registry = Registry.open(settings)
    if settings.models:  # before it listens, so that a bad file stops a rollout
        try:
            jit.warm_up(_announce_compiling)
            registry.serve_folder(Folder(settings.models, settings.dask))
        except BaseException:
            registry.close()
            raise
    lanes = Lanes.sized(settings.max_queue)
    context = Context(settings, registry, lanes, Metrics(registry, lanes), keys, encoder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(_load_kernels, context, owns_process)
        chores = [asyncio.create_task(each) for each in (context.metrics.keep_fresh(), keys.follow_file())]
        try:
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await context.close()

    return Middleware(context, ROUTES, create_router(settings, lifespan))


def _announce_compiling() -> None:
    log.info("Compiling the kernels for this CPU, which only the first start does; requests wait for that.")


def _load_kernels(context: Context, owns_process: bool) -> None:
    """Waits for cached kernels. If they have to be compiled, that goes on while the server listens."""
    may_listen = threading.Event()

    def announce() -> None:
        _announce_compiling()
        may_listen.set()

    def load() -> None:
        try:
            jit.warm_up(announce)
            if owns_process:
                _settle_memory(context.registry)
            context.kernels = "ready"
            log.info("Ready to serve models.")
        except Exception as error:
            context.kernels = "failed"
            log.error("The kernels could not be loaded, so no model can be served: %s", error)
        finally:
            may_listen.set()

    threading.Thread(target=load, name="knn-warm-up", daemon=True).start()
    may_listen.wait()


def _settle_memory(registry: Registry) -> None:
    """A collection stops every thread for as long as it takes, so keep the kernels' many objects out of them all."""
    gc.collect()
    gc.freeze()
    registry.watch_real_memory()
