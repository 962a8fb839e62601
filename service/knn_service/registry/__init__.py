"""From an id to the current model. The database is the truth, and memory is its cache."""

from knn_service.registry.entry import ANY_VERSION, Draft, Entry, IfMatch, Status
from knn_service.registry.registry import Registry

__all__ = ["ANY_VERSION", "Draft", "Entry", "IfMatch", "Registry", "Status"]
