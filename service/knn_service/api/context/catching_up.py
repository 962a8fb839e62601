"""Following another replica's write, while the version before it goes on answering."""

import asyncio
import time
from contextlib import ExitStack, suppress

from knn_service.api.context.pools import Lane
from knn_service.registry import Entry, Registry

PATIENCE_SECONDS = 0.1


class CatchUp:
    """One load, which belongs to no request. Requests wait for it only during its first moment.

    It leaves `under_way` when it is done or, if it fails, once it has told a request to load the model itself. So a
    model that cannot be brought up to date gives errors, and does not stay behind in silence.
    """

    def __init__(self, registry: Registry, lane: Lane, model_id: str, under_way: dict[str, "CatchUp"]) -> None:
        self._registry = registry
        self._model_id = model_id
        self._under_way = under_way
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        self._claims = ExitStack()
        self._job = self._claims.enter_context(registry.job())
        self._task = asyncio.create_task(self._load(lane))

    async def _load(self, lane: Lane) -> Entry | None:
        with self._claims, suppress(Exception):
            entry = await lane.run(self._model_id, self._job, lambda: self._registry.get(self._model_id))
            self._leave()
            return entry
        return None

    def _leave(self) -> None:
        if self._under_way.get(self._model_id) is self:
            del self._under_way[self._model_id]

    async def newest(self) -> Entry | None:
        """None if the request is to load the model itself."""
        await asyncio.wait([self._task], timeout=max(0, self._patient_until - time.monotonic()))
        if not self._task.done():
            return self._registry.last_known(self._model_id)
        self._leave()
        return self._task.result()

    async def stop(self) -> None:
        self._job.stopped.set()
        await self._task
