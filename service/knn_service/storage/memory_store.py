"""`--database none`: the versions and summaries of models whose rows are in memory only."""

import heapq
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from knn_service import work
from knn_service.model import Model, summarize
from knn_service.storage.changes import Piece
from knn_service.storage.records import Head, Loaded, Write


class MemoryStore:
    """Stands in for `Store` where there is no database. It holds the very models that the registry does."""

    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        self._models: dict[str, Model] = {}
        self._lock = threading.Lock()

    @property
    def count(self) -> int:
        return len(self._models)

    def head(self, model_id: str) -> Head | None:
        return self._heads.get(model_id)

    def load(self, model_id: str, known: Model | None, known_version: int) -> Loaded | None:
        with self._lock:
            model = self._models.get(model_id)
            if model is None:
                return None
            return Loaded(self._heads[model_id], model, whole=False)

    def rebase(self, model_id: str, version: int, source: Model, refitted: Model) -> None:
        """No write overtakes another here."""

    def reserve(self, model_id: str, seconds: float) -> bool:
        return True

    def page(self, after: str, limit: int) -> list[dict[str, Any]]:
        with self._lock:
            ids = heapq.nsmallest(limit, (model_id for model_id in self._models if model_id > after))
            return [self._heads[model_id].listed(summarize(self._models[model_id])) for model_id in ids]

    def staging(self, pieces: Sequence[Piece]) -> AbstractContextManager[None]:
        return nullcontext()

    def commit(self, write: Write, segment: object) -> bool:
        """Always succeeds: there is one process, and it makes one write to a model at a time."""
        work.checkpoint()
        head = write.head
        with self._lock:
            self._heads[head.id] = head
            if write.model:
                self._models[head.id] = write.model
            else:
                del self._models[head.id]
        return True
