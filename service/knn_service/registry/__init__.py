"""From an id to the current model. The database is the truth, and memory is its cache."""

from knn_service.registry.entry import ANY_VERSION, AllBut, Draft, Entry, IfMatch, Status
from knn_service.registry.folder import Folder
from knn_service.registry.ids import ID_PATTERN, is_id, no_such_model
from knn_service.registry.registry import Registry

__all__ = [
    "ANY_VERSION",
    "ID_PATTERN",
    "AllBut",
    "Draft",
    "Entry",
    "Folder",
    "IfMatch",
    "Registry",
    "Status",
    "is_id",
    "no_such_model",
]
