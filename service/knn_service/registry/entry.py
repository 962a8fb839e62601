"""What the registry takes and gives."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from knn_service.errors import StaleVersion
from knn_service.model import Choices, Model
from knn_service.storage import Head
from knn_service.tables import Table

IfMatch = Container[int] | None
"""The versions on which a write may be made. None is no condition."""

DatabaseState = Literal["ok", "away", "none"]

ANY_VERSION: Container[int] = range(2**63)


@dataclass(frozen=True)
class AllBut:
    """The versions that are not `unwanted`, among those `wanted`. With none wanted, there need be no model."""

    unwanted: Container[int]
    wanted: IfMatch

    def __contains__(self, version: object) -> bool:
        return version not in self.unwanted and (self.wanted is None or version in self.wanted)


@dataclass(frozen=True)
class Entry:
    """One version of a model under its id, as routes get it."""

    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    model: Model
    is_read_only: bool = False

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


def check_version(model_id: str, head: Head | None, if_match: IfMatch) -> None:
    exists = head is not None and head.live
    if isinstance(if_match, AllBut):
        if head and exists and head.version in if_match.unwanted:
            raise StaleVersion(
                f"Model '{model_id}' exists, at version {head.version}; leave If-None-Match out to change it."
            )
        if_match = if_match.wanted
    if if_match is None:
        return
    if not (head and exists):
        raise StaleVersion(f"There is no model '{model_id}' for If-Match to match; leave the header out to create it.")
    if head.version not in if_match:
        raise StaleVersion(f"Model '{model_id}' is now at version {head.version}; read it again and resend the change.")
