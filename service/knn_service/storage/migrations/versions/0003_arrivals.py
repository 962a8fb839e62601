"""Rows go by their arrivals, where they went by their ids, and a model notes which removals are still to be erased.

The fitted parts and the chunks move to new tables with padding, the chunks without the rows that a later write removed
or replaced. The arrivals of these rows are below 0, so that a model's own count can start there.
"""

import io
import json

import numpy as np
import polars as pl
import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OLD = sa.table("knn_chunks", *map(sa.column, ("segment", "place", "removes", "data")))
_SEGMENTS = sa.table("knn_segments", *map(sa.column, ("key", "model_id", "version", "n_rows", "n_bytes")))
_MODELS = sa.table("knn_models", *map(sa.column, ("id", "live", "state")))
_PARTS = sa.table("knn_state_parts", *map(sa.column, ("model_id", "name", "data")))


def upgrade() -> None:
    op.add_column("knn_models", sa.Column("removed_version", sa.BigInteger))
    op.add_column("knn_models", sa.Column("erased_version", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_knn_models_removed_version", "knn_models", ["removed_version"])
    new = op.create_table(
        "knn_row_chunks",
        sa.Column("segment", sa.String(32), sa.ForeignKey("knn_segments.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("place", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("removes", sa.Boolean, nullable=False),
        sa.Column("first_arrival", sa.BigInteger, nullable=False),
        sa.Column("last_arrival", sa.BigInteger, nullable=False),
        sa.Column("padding", sa.LargeBinary),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    parts = op.create_table(
        "knn_fitted_parts",
        sa.Column("model_id", sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql"), primary_key=True),
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("padding", sa.LargeBinary),
        sa.Column("data", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    padded = sa.select(_PARTS, _padding(connection))
    connection.execute(parts.insert().from_select(["model_id", "name", "data", "padding"], padded))
    for model_id in connection.scalars(sa.select(_MODELS.c.id).where(_MODELS.c.live == sa.true())).all():
        _move(connection, model_id, new)
    op.drop_table("knn_chunks")
    op.drop_table("knn_state_parts")


def _padding(connection: sa.Connection) -> sa.ColumnElement[bytes]:
    return sa.func.zeroblob(16 << 10) if connection.dialect.name == "sqlite" else sa.cast(sa.null(), sa.LargeBinary)


def _move(connection: sa.Connection, model_id: str, new: sa.Table) -> None:
    """From the last chunk to the first, since only the last mention of an id counts."""
    own = _SEGMENTS.c.model_id == model_id
    listed = sa.select(_OLD.c.segment, _OLD.c.place).join(_SEGMENTS, _SEGMENTS.c.key == _OLD.c.segment).where(own)
    found = connection.execute(listed.order_by(_SEGMENTS.c.version.desc(), _OLD.c.place.desc())).all()
    connection.execute(_SEGMENTS.update().where(own).values(n_rows=0, n_bytes=0))
    id_column = _id_column(connection, model_id)
    mentioned: list[pl.Series] = []
    arrival = 0
    for key, place in found:
        this = (_OLD.c.segment == key, _OLD.c.place == place)
        removes, data = connection.execute(sa.select(_OLD.c.removes, _OLD.c.data).where(*this)).one()
        connection.execute(_OLD.delete().where(*this))
        frame = pl.read_parquet(io.BytesIO(data))
        ids = frame.to_series() if removes else frame.to_dict()[id_column]
        stays = np.full(len(ids), not removes)
        if mentioned:
            stays &= ~ids.is_in(pl.concat(mentioned).implode()).to_numpy()
        if key != found[-1].segment:  # nothing comes before the first segment
            mentioned.append(ids.rename(""))
        count = int(stays.sum())
        if count:
            data = data if stays.all() else _written(frame.filter(stays))
            arrivals = {"first_arrival": arrival - count, "last_arrival": arrival - 1}
            connection.execute(
                new.insert().values(padding=_padding(connection)),
                {"segment": key, "place": place, "removes": False, "data": data} | arrivals,
            )
            sizes = {"n_rows": _SEGMENTS.c.n_rows + count, "n_bytes": _SEGMENTS.c.n_bytes + len(data)}
            connection.execute(_SEGMENTS.update().where(_SEGMENTS.c.key == key).values(sizes))
            arrival -= count


def _id_column(connection: sa.Connection, model_id: str) -> str:
    """As the chunks of formats 1 and 2 name it."""
    part = sa.select(_PARTS.c.data).where(_PARTS.c.model_id == model_id, _PARTS.c.name == "columns")
    text = connection.scalar(part) or connection.scalar(sa.select(_MODELS.c.state).where(_MODELS.c.id == model_id))
    columns = json.loads(text or "")["columns"]
    taken = {feature["name"] for feature in columns["features"]} | columns["metadata"].keys()
    for name in (columns["label_column"] or "label", columns["id_column"] or "id"):
        while name in taken:
            name = f"_{name}"
        taken.add(name)
    return name


def _written(frame: pl.DataFrame) -> bytes:
    written = io.BytesIO()
    frame.write_parquet(written, compression="uncompressed", statistics=False)
    return written.getvalue()
