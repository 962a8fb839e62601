"""From an id to the current model. The database is the truth, and memory is its cache."""

from service.registry.entry import ANY_VERSION, Draft, Entry, IfMatch, Status
from service.registry.registry import Registry

__all__ = ["ANY_VERSION", "Draft", "Entry", "IfMatch", "Registry", "Status"]
