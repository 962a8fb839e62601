"""Models in SQLite or PostgreSQL.

A model is one record (version, summary, fitted state) and a list of *segments*. The first segment holds all the
rows of some version, and each later one holds what one or more writes added and removed. A segment is a few Parquet
*chunks* of bounded size. A large one is uploaded chunk by chunk, and a short transaction then makes it the model's.
"""

from service.storage.changes import Piece, pieces_of, pieces_of_model
from service.storage.database import DatabaseAway
from service.storage.records import Head, News, Record, Stored
from service.storage.store import Store
from service.storage.unstored import Unstored
from service.storage.upkeep import Upkeep

__all__ = [
    "DatabaseAway",
    "Head",
    "News",
    "Piece",
    "Record",
    "Store",
    "Stored",
    "Unstored",
    "Upkeep",
    "pieces_of",
    "pieces_of_model",
]
