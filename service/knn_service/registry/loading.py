"""Bringing a stored model into memory, in the quickest way that there is room for."""

from contextlib import suppress

from knn_service import work
from knn_service.errors import OutOfSpace
from knn_service.registry.memory import Memory, Slot
from knn_service.storage import CHUNK_BYTES, Loaded, MemoryStore, Store

BATCHES = 32  # to the memory limit
OVERDRAFT = 6 * CHUNK_BYTES  # what indexing one chunk may claim, so that a model loads under any limit that it fits


def load(store: Store | MemoryStore, memory: Memory, slot: Slot) -> Loaded | None:
    with suppress(OutOfSpace), work.temporarily():
        return _at_once(store, slot)
    assert isinstance(store, Store)
    memory.drop(slot)
    with memory.own_claims(OVERDRAFT):
        return store.load_in_batches(slot.id, memory.limit // BATCHES)


def _at_once(store: Store | MemoryStore, slot: Slot) -> Loaded | None:
    known = slot.entry
    return store.load(slot.id, known.model, known.version) if known else store.load(slot.id, None, 0)
