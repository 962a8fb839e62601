"""Following another replica's write, while the version before it goes on answering."""

import asyncio
import time
from contextlib import ExitStack, suppress

from knn_service.api.context.pools import Lane
from knn_service.errors import ServiceError
from knn_service.registry import Entry, Registry

PATIENCE_SECONDS = 0.1


class CatchUp:
    """One load, which belongs to no request. Requests wait for it only during its first moment."""

    def __init__(self, registry: Registry, lane: Lane, model_id: str) -> None:
        self._registry = registry
        self._model_id = model_id
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        self._claims = ExitStack()
        self._job = self._claims.enter_context(registry.job())
        self.task = asyncio.create_task(self._load(lane))

    async def _load(self, lane: Lane) -> Entry | None:
        with self._claims, suppress(ServiceError):  # a request that then loads the model itself gets the error
            return await lane.run(self._model_id, self._job, lambda: self._registry.get(self._model_id))
        return None

    async def newest(self) -> Entry | None:
        await asyncio.wait([self.task], timeout=max(0, self._patient_until - time.monotonic()))
        return self.task.result() if self.task.done() else self._registry.last_known(self._model_id)

    async def stop(self) -> None:
        self._job.stopped.set()
        await self.task
