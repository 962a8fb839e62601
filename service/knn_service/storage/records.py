"""What goes into a store, and what comes out."""

from datetime import datetime
from typing import Any, NamedTuple

from knn_service.model import Change, Model, State


class Head(NamedTuple):
    """An id's latest write. If that was a delete, `live` is false."""

    id: str
    version: int
    live: bool
    created_at: datetime
    updated_at: datetime

    def listed(self, summary: dict[str, Any]) -> dict[str, Any]:
        times = {"created_at": self.created_at, "updated_at": self.updated_at}
        return {"id": self.id, "version": self.version, **summary, **times}


class Write(NamedTuple):
    """A write, which holds only if `before` is still the head. A delete has no model.

    `whole` says that the rows stored so far no longer count. `earlier` is the state at `before`, if that is known.
    """

    before: Head | None
    head: Head
    model: Model | None
    whole: bool
    earlier: State | None = None

    @property
    def models_gained(self) -> int:
        return self.head.live - bool(self.before and self.before.live)


class Stored(NamedTuple):
    """A model as it was read: all its rows if `whole`, and otherwise what changed after the version asked about."""

    head: Head
    state: State
    changes: list[Change]
    whole: bool


class Loaded(NamedTuple):
    """A model at its latest version. `whole` says that all its rows were read, and not only the latest writes."""

    head: Head
    model: Model
    whole: bool


class News(NamedTuple):
    """The writes since the last look. `rewound` says that the database went back in time, as after a restore."""

    heads: list[Head]
    rewound: bool
