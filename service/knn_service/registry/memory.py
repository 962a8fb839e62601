"""The models in memory, and the budget that they share with running jobs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from knn_service import work
from knn_service.errors import Cancelled, OutOfSpace, Unavailable
from knn_service.registry.entry import Entry
from knn_service.registry.gauge import Gauge
from knn_service.storage import Head

LARGEST_SHARE = 0.8
LARGEST_SHARE_BY_SMALL_WRITES = 0.85
SMALL_MODEL_SHARE = 0.01  # whose eviction would not show in real memory
SMALL_JOBS_SHARE = 0.06  # that others may have claimed, and not be worth waiting for
SMALL_WRITE_SHARE = 0.001
OTHERS_NEED_IT = "Other requests are using the memory that this one needs; try again shortly."


@dataclass(eq=False)
class Slot:
    """An id's place in memory. It exists while it holds a model, or while someone is working on that id."""

    id: str
    entry: Entry | None = None
    latest: int = 0  # the highest version heard of; an entry below it is out of date
    is_fixed: bool = False  # so that nothing evicts or outdates it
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
        self._gauge: Gauge | None = None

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
                self._set(slot, slot.entry)

    def put(self, slot: Slot, entry: Entry) -> None:
        with self._lock:
            if slot.entry is None or slot.entry.version < entry.version:
                self._set(slot, entry)

    def fix(self, entry: Entry) -> None:
        """Hold a model for good."""
        with self.using(entry.id) as slot:
            self.admit(slot, entry.model.nbytes)
            slot.is_fixed = True
            self.put(slot, entry)

    def hear(self, head: Head) -> None:
        """Take note of a write, wherever it was made."""
        with self._lock:
            slot = self._slots.get(head.id)
            if slot and not slot.is_fixed:
                slot.latest = max(slot.latest, head.version)
                if slot.entry and slot.entry.version < head.version and not _is_same_model(slot.entry, head):
                    self._set(slot, None)

    def forget_all(self) -> None:
        with self._lock:
            for slot in [slot for slot in self._slots.values() if not slot.is_fixed]:
                slot.latest = 0
                self._set(slot, None)

    def _set(self, slot: Slot, entry: Entry | None) -> None:
        size = entry.model.nbytes + entry.model.rows.lookup_bytes if entry else 0
        self.loaded += (entry is not None) - (slot.entry is not None)
        self.held += size - slot.size
        slot.entry = entry
        slot.size = size
        if entry is None and not slot.users:
            del self._slots[slot.id]

    @contextmanager
    def job(self, overdraft: int = 0) -> Iterator[work.Job]:
        """One that may pass the limit by `overdraft` bytes."""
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
                    self._make_room(own + size - overdraft, others=self._claimed - own)
                own += size
                self._claimed += size
            if self._gauge and size > 0 and self._gauge.is_due(size) and not self._is_real(self._gauge, size, own):
                claim(-size)
                raise Unavailable(OTHERS_NEED_IT)

        try:
            yield work.Job(claim)
        finally:
            with self._lock:
                self._claimed -= own
                ended = True

    @contextmanager
    def own_claims(self, overdraft: int = 0) -> Iterator[None]:
        """The current work, with claims of its own that end with the block."""
        with self.job(overdraft) as job, work.running(replace(work.current_job(), claim=job.claim)):
            yield

    def watch_real_memory(self) -> None:
        self._gauge = Gauge()

    def _is_real(self, gauge: Gauge, size: int, own: int) -> bool:
        """Claims are estimates, so real memory has the last word on idle models, and on large jobs side by side."""
        shortage = gauge.shortage(size, self.limit)
        with self._lock:
            large = [slot for slot in self._idle() if slot.size > SMALL_MODEL_SHARE * self.limit] if shortage else []
            return self._evict(large, shortage) <= 0 or self._claimed - own < SMALL_JOBS_SHARE * self.limit

    def settle(self) -> None:
        """Give what was freed back to the system. To be called now and then."""
        if self._gauge and not self._claimed:
            self._gauge.settle(self.held)

    def admit(self, slot: Slot, size: int) -> None:
        """Make room for the slot's model to become this large. The job that built it has claimed its share."""
        with self._lock:
            if size > slot.size:
                self._make_room(size - slot.size, others=0)

    def check_growth(self, slot: Slot, size: int) -> None:
        """Leave room to load, export and correct the model."""
        is_small = size <= slot.size + SMALL_WRITE_SHARE * self.limit
        share = LARGEST_SHARE_BY_SMALL_WRITES if is_small else LARGEST_SHARE
        if size > max(slot.size, share * self.limit):
            raise OutOfSpace(
                f"The model would take {size / 1e6:,.1f} MB, over {share:.0%} of a worker's memory; "
                f"{self._advice} or raise --max-memory."
            )

    def check_possible(self, size: int) -> None:
        """Refuse what could not fit even alone, without making room for it."""
        if size > self.limit:
            with self._lock:
                raise self._refusal(size)

    def drop(self, slot: Slot) -> None:
        with self._lock:
            self._set(slot, None)

    def _make_room(self, needed: int, *, others: int) -> None:
        """Evict idle models, but none if that would not be enough."""
        excess = self.held + others + needed - self.limit
        if excess <= 0:
            return
        idle = self._idle()
        if sum(slot.size for slot in idle) < excess:
            raise self._refusal(needed)
        self._evict(idle, excess)

    def _idle(self) -> list[Slot]:
        return [slot for slot in self._slots.values() if self._can_evict and not (slot.users or slot.is_fixed)]

    def _evict(self, slots: list[Slot], size: int) -> int:
        """Free so many bytes, the least recently used first. Gives those that are still lacking."""
        for slot in sorted(slots, key=lambda slot: slot.used_at):
            if size > 0:
                size -= slot.size
                self._set(slot, None)
        return size

    @property
    def _advice(self) -> str:
        return "send fewer rows" if self._can_evict else "send fewer rows, delete a model"

    def _refusal(self, needed: int) -> Exception:
        caller = threading.get_ident()
        slots = self._slots.values()
        staying = sum(slot.size for slot in slots if caller in slot.users or slot.is_fixed or not self._can_evict)
        if staying + needed <= self.limit:
            return Unavailable(OTHERS_NEED_IT)
        return OutOfSpace(
            f"This needs {needed / 1e6:,.1f} MB of memory and a worker has {(self.limit - staying) / 1e6:,.1f} MB "
            f"for it; {self._advice} or raise --max-memory."
        )


def _is_same_model(entry: Entry, head: Head) -> bool:
    """Otherwise it was deleted, and perhaps its id was taken again."""
    return head.live and head.created_at == entry.created_at


@contextmanager
def turn(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock, but stop waiting for it if the caller goes away."""
    while not lock.acquire(timeout=0.05):
        work.checkpoint()
    try:
        yield
    finally:
        lock.release()
