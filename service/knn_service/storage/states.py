"""A model's state in the database. Its large parts have rows of their own, which a write leaves alone if it can."""

import sqlalchemy as sa

from knn_service.model import State, read_state
from knn_service.storage.schema import models, padding, state_parts

PARTS = ("columns", "scaling", "projection", "guide", "rarities", "warnings")
_QUOTE_ROWS = ("scaling", "guide", "warnings")

_OF_MODEL = state_parts.c.model_id == sa.bindparam("id")
_NAMES = sa.select(state_parts.c.name).where(_OF_MODEL)
_DELETE = state_parts.delete().where(_OF_MODEL, state_parts.c.name.in_(sa.bindparam("names", expanding=True)))


def small_part(state: State) -> str:
    return state.model_dump_json(exclude=set(PARTS))


def write_parts(connection: sa.Connection, model_id: str, state: State | None, earlier: State | None) -> None:
    """Those that differ from the `earlier` state's. A state of format 1 was stored in one piece, and has none yet."""
    if state is None:
        connection.execute(_DELETE, {"id": model_id, "names": PARTS})
        return
    stored = set(connection.scalars(_NAMES, {"id": model_id}))
    names = [name for name in PARTS if name not in stored or not _is_kept(name, state, earlier)]
    if names:
        connection.execute(_DELETE, {"id": model_id, "names": names})
        rows = [
            {
                "model_id": model_id,
                "name": name,
                "padding": padding(connection) if name in _QUOTE_ROWS and getattr(state, name) else None,
                "data": state.model_dump_json(include={name}),
            }
            for name in names
        ]
        connection.execute(state_parts.insert(), rows)


def _is_kept(name: str, state: State, earlier: State | None) -> bool:
    if earlier is None:
        return False
    part = getattr(state, name)
    return part is getattr(earlier, name) or part == getattr(earlier, name)


def read_stored_state(connection: sa.Connection, model_id: str) -> State:
    """Each piece is a JSON object, and the state has the members of them all."""
    pieces = [*connection.scalars(sa.select(state_parts.c.data).where(_OF_MODEL), {"id": model_id})]
    pieces.append(connection.execute(sa.select(models.c.state).where(models.c.id == model_id)).scalar_one())
    return read_state("{" + ",".join(piece[1:-1] for piece in pieces) + "}")
