"""The memory that the process really holds, beside what its models and jobs have claimed."""

import gc
import time

from knn_service import machine

LOOK_EVERY = 1 << 20  # claimed bytes
WORTH_RETURNING = 16 << 20
RETURN_SECONDS = 0.2  # no thread can allocate while memory is being returned
LEAST_ROOM = 150 << 20  # whatever the limit, since the libraries' own buffers take up to half of this


class Gauge:
    """Measures from the size that the process has when the gauge is made."""

    def __init__(self) -> None:
        self._idle = machine.resident_bytes()
        self._settled = 0  # above the idle size and the models, when memory was last returned
        self._returned_at = 0.0
        self._unseen = 0

    def is_due(self, claimed: int) -> bool:
        self._unseen += claimed
        return self._unseen >= LOOK_EVERY

    def shortage(self, size: int, limit: int) -> int:
        """How far so many more bytes would take the process past the limit, once freed memory is returned."""
        self._unseen = 0
        most = self._idle + max(limit, LEAST_ROOM) - size
        if machine.resident_bytes() > most and time.monotonic() > self._returned_at + RETURN_SECONDS:
            machine.return_free_memory()
            self._returned_at = time.monotonic()
        return max(0, machine.resident_bytes() - most)

    def settle(self, held: int) -> None:
        surplus = machine.resident_bytes() - self._idle - held
        if surplus > self._settled + WORTH_RETURNING:
            gc.collect()
            machine.return_free_memory()
            self._settled = machine.resident_bytes() - self._idle - held
        self._settled = min(self._settled, surplus)
