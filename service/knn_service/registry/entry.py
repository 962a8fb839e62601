"""What the registry takes and gives."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from knn_service.model import Choices, Model
from knn_service.storage import Head
from knn_service.tables import Table

IfMatch = Container[int] | None
"""The versions on which a write may be made. None is no condition."""

DatabaseState = Literal["ok", "away", "none"]

ANY_VERSION: Container[int] = range(2**63)


@dataclass(frozen=True)
class Entry:
    """One version of a model under its id, as routes get it."""

    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    model: Model

    @classmethod
    def of(cls, head: Head, model: Model) -> "Entry":
        return cls(head.id, head.version, head.created_at, head.updated_at, model)

    @property
    def head(self) -> Head:
        return Head(self.id, self.version, True, self.created_at, self.updated_at)


@dataclass(frozen=True)
class Draft:
    """A table that is still to be fitted, so that it can be stored meanwhile."""

    table: Table
    choices: Choices


class Status(NamedTuple):
    """The registry's state, for the health check and the metrics."""

    database: DatabaseState
    loaded: int
    memory_bytes: int
    memory_limit: int
