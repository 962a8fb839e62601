"""Writes that race those of other replicas."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from knn_service import work
from knn_service.errors import ServiceError, Unavailable
from knn_service.storage import MemoryStore, Store

CONTENTION_SECONDS = 60
LEAST_RESERVATION_SECONDS = 1

Outcome = TypeVar("Outcome")


def until_first(store: Store | MemoryStore, model_id: str, attempt: Callable[[], Outcome | None]) -> Outcome:
    """Repeat a write, which gives None if another replica's came first.

    The loser reserves the next write, for a few times as long as its attempt took, so a slow one cannot lose for ever.
    """
    started = time.monotonic()
    outcome = _afresh(attempt)
    took = time.monotonic() - started
    deadline = time.monotonic() + CONTENTION_SECONDS + took
    while outcome is None:
        while not store.reserve(model_id, LEAST_RESERVATION_SECONDS + 3 * took):
            _check_patience(model_id, deadline)
            time.sleep(random.uniform(0, 0.02))
        started = time.monotonic()
        try:
            _check_patience(model_id, deadline)
            outcome = _afresh(attempt)
        except BaseException:
            with suppress(ServiceError):
                store.reserve(model_id, 0)
            raise
        took = time.monotonic() - started
    return outcome


def _afresh(attempt: Callable[[], Outcome]) -> Outcome:
    with work.temporarily():
        return attempt()


def _check_patience(model_id: str, deadline: float) -> None:
    work.checkpoint()
    if time.monotonic() > deadline:
        raise Unavailable(f"Other writes to model '{model_id}' kept coming first; try again when they pause.")
