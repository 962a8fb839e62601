"""`--database none`: the versions and summaries of models whose rows are in memory only."""

import heapq
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from knn_service import work
from knn_service.model import summarize
from knn_service.storage.changes import Piece
from knn_service.storage.records import Head, Write


class MemoryStore:
    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        self._listed: dict[str, dict[str, Any]] = {}
        self._lock = threading.Lock()

    @property
    def count(self) -> int:
        return len(self._listed)

    def head(self, model_id: str) -> Head | None:
        return self._heads.get(model_id)

    def page(self, after: str, limit: int) -> list[dict[str, Any]]:
        with self._lock:
            ids = heapq.nsmallest(limit, (model_id for model_id in self._listed if model_id > after))
            return [self._listed[model_id] for model_id in ids]

    def staging(self, pieces: Sequence[Piece]) -> AbstractContextManager[None]:
        return nullcontext()

    def commit(self, record: Write, segment: object) -> bool:
        """Always succeeds: there is one process, and it makes one write to a model at a time."""
        work.checkpoint()
        head = record.head
        with self._lock:
            self._heads[head.id] = head
            if record.model:
                self._listed[head.id] = head.listed(summarize(record.model))
            else:
                del self._listed[head.id]
        return True
