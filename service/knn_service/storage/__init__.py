"""Models in SQLite or PostgreSQL.

A model is one record (version, summary, fitted state) and a list of *segments*. The first segment holds all the
rows of some version, and each later one holds what one or more writes added and removed. A segment is a few Parquet
*chunks* of bounded size. A large one is uploaded chunk by chunk, and a short transaction then makes it the model's.
"""

from knn_service.storage.changes import CHUNK_BYTES, Piece, pieces_of, pieces_of_model
from knn_service.storage.compaction import Compactor
from knn_service.storage.database import DatabaseAway
from knn_service.storage.erasure import erase, models_to_erase
from knn_service.storage.memory_store import MemoryStore
from knn_service.storage.records import Head, Loaded, News, Write
from knn_service.storage.store import Store

__all__ = [
    "CHUNK_BYTES",
    "Compactor",
    "DatabaseAway",
    "Head",
    "Loaded",
    "MemoryStore",
    "News",
    "Piece",
    "Store",
    "Write",
    "erase",
    "models_to_erase",
    "pieces_of",
    "pieces_of_model",
]
