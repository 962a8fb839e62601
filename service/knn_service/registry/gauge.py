"""The memory that the process really holds, beside what its models and jobs have claimed."""

import gc

from knn_service import machine

LOOK_EVERY = 1 << 20  # claimed bytes
WORTH_RETURNING = 16 << 20
LEAST_ROOM = 64 << 20  # the libraries' own buffers and threads may take this much, whatever the limit


class Gauge:
    """Measures from the size that the process has when the gauge is made."""

    def __init__(self) -> None:
        self._idle = machine.resident_bytes()
        self._settled = 0  # above the idle size and the models, when memory was last returned
        self._unseen = 0

    def is_due(self, claimed: int) -> bool:
        self._unseen += claimed
        return self._unseen >= LOOK_EVERY

    def has_room(self, size: int, limit: int) -> bool:
        """Whether so many more bytes keep the process within the limit, if need be once freed memory is returned."""
        self._unseen = 0
        most = self._idle + max(limit, LEAST_ROOM) - size
        if machine.resident_bytes() > most:
            machine.return_free_memory()
        return machine.resident_bytes() <= most

    def settle(self, held: int) -> None:
        surplus = machine.resident_bytes() - self._idle - held
        if surplus > self._settled + WORTH_RETURNING:
            gc.collect()
            machine.return_free_memory()
            self._settled = machine.resident_bytes() - self._idle - held
        self._settled = min(self._settled, surplus)
