"""The models in memory, and the budget that they share with running jobs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from knn_service import work
from knn_service.errors import Cancelled, OutOfSpace, Unavailable
from knn_service.registry.entry import Entry
from knn_service.storage import Head


@dataclass(eq=False)
class Slot:
    """An id's place in memory. It exists while it holds a model, or while someone is working on that id."""

    id: str
    entry: Entry | None = None
    latest: int = 0  # the highest version heard of; an entry below it is out of date
    size: int = 0
    used_at: float = 0
    users: list[int] = field(default_factory=list)  # their threads
    writing: threading.Lock = field(default_factory=threading.Lock)
    loading: threading.Lock = field(default_factory=threading.Lock)


class Memory:
    """The registry's cache of models. Jobs claim their memory from the same limit, and idle models make way."""

    def __init__(self, limit: int, *, can_evict: bool) -> None:
        self.limit = limit
        self._can_evict = can_evict
        self.loaded = self.held = self._claimed = 0
        self._slots: dict[str, Slot] = {}
        self._lock = threading.Lock()

    def peek(self, model_id: str) -> Entry | None:
        slot = self._slots.get(model_id)
        if slot is None:
            return None
        entry = slot.entry
        if entry is None or entry.version < slot.latest:
            return None
        slot.used_at = time.monotonic()
        return entry

    def held_for(self, model_id: str) -> Entry | None:
        """The entry, up to date or not, without counting as a use."""
        slot = self._slots.get(model_id)
        return slot.entry if slot else None

    @contextmanager
    def using(self, model_id: str) -> Iterator[Slot]:
        """The slot, which is not evicted and hears of every write until the block ends."""
        with self._lock:
            slot = self._slots[model_id] = self._slots.get(model_id) or Slot(model_id)
            slot.users.append(threading.get_ident())
        try:
            yield slot
        finally:
            with self._lock:
                slot.users.remove(threading.get_ident())
                slot.used_at = time.monotonic()
                self._set(slot, slot.entry, slot.size)

    def put(self, slot: Slot, entry: Entry) -> None:
        size = entry.model.nbytes
        with self._lock:
            if slot.entry is None or slot.entry.version < entry.version:
                self._set(slot, entry, size)

    def hear(self, head: Head) -> None:
        """Take note of a write, wherever it was made."""
        with self._lock:
            slot = self._slots.get(head.id)
            if slot:
                slot.latest = max(slot.latest, head.version)
                if not head.live and slot.entry and slot.entry.version < head.version:
                    self._set(slot, None)

    def forget_all(self) -> None:
        with self._lock:
            for slot in list(self._slots.values()):
                slot.latest = 0
                self._set(slot, None)

    def _set(self, slot: Slot, entry: Entry | None, size: int = 0) -> None:
        self.loaded += (entry is not None) - (slot.entry is not None)
        self.held += size - slot.size
        slot.entry = entry
        slot.size = size
        if entry is None and not slot.users:
            del self._slots[slot.id]

    @contextmanager
    def job(self) -> Iterator[work.Job]:
        own = 0
        ended = False

        def claim(size: int) -> None:
            nonlocal own
            with self._lock:
                if ended and size <= 0:
                    return
                if ended:  # nothing would release this claim
                    raise Cancelled("The request ended before its work did.")
                if size > 0:
                    self._make_room(own + size, others=self._claimed - own)
                own += size
                self._claimed += size

        try:
            yield work.Job(claim)
        finally:
            with self._lock:
                self._claimed -= own
                ended = True

    def admit(self, slot: Slot, size: int) -> None:
        """Make room for the slot's model to become this large. The job that built it has claimed its share."""
        with self._lock:
            if size > slot.size:
                self._make_room(size - slot.size, others=0)

    def _make_room(self, needed: int, *, others: int) -> None:
        """Evict the least recently used models, but none if that would not be enough."""
        excess = self.held + others + needed - self.limit
        if excess <= 0:
            return
        idle = [slot for slot in self._slots.values() if self._can_evict and not slot.users]
        if sum(slot.size for slot in idle) < excess:
            raise self._refusal(needed)
        for slot in sorted(idle, key=lambda slot: slot.used_at):
            if excess > 0:
                excess -= slot.size
                self._set(slot, None)

    def _refusal(self, needed: int) -> Exception:
        caller = threading.get_ident()
        staying = sum(slot.size for slot in self._slots.values() if caller in slot.users or not self._can_evict)
        if staying + needed <= self.limit:
            return Unavailable("Other requests are using the memory that this one needs; try again shortly.")
        advice = "send fewer rows" if self._can_evict else "send fewer rows, delete a model"
        return OutOfSpace(
            f"This needs {needed / 1e6:,.1f} MB of memory and a worker has {(self.limit - staying) / 1e6:,.1f} MB "
            f"for it; {advice} or raise --max-memory."
        )


@contextmanager
def turn(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock, but stop waiting for it if the caller goes away."""
    while not lock.acquire(timeout=0.05):
        work.checkpoint()
    try:
        yield
    finally:
        lock.release()
