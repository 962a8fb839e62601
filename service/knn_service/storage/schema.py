"""The tables as they are after the last migration."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets the zone, and PostgreSQL answers in the connection's."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


PAGE_BYTES = 16 << 10  # of SQLite. Larger pages speed up an upload, and slow down the write of one row.


def padding(connection: sa.Connection) -> bytes | None:
    """What goes before a value that may have to be erased.

    SQLite can leave a stale copy of a row's first bytes when it rearranges a page, and nothing overwrites that.
    Behind a page of padding, the value itself is only ever on overflow pages, which are overwritten when freed.
    """
    return bytes(PAGE_BYTES) if connection.dialect.name == "sqlite" else None


metadata = sa.MetaData()
_ID = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")

# One row. Every write to a model raises `tick` first, so writes commit in the order of their ticks.
clock = sa.Table(
    "knn_clock",
    metadata,
    sa.Column("tick", sa.BigInteger, nullable=False),
    sa.Column("n_models", sa.BigInteger, nullable=False),
    sa.Column("only", sa.Integer, primary_key=True, autoincrement=False),
)
# Takes the lock that every write to a model takes, without announcing a change.
LOCK = clock.update().values(tick=clock.c.tick)

# A deleted model keeps its row, with no summary or state, so that its versions are never used again.
models = sa.Table(
    "knn_models",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("base_version", sa.BigInteger, nullable=False),  # the version of the first segment
    sa.Column("tick", sa.BigInteger, nullable=False, index=True),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("updated_at", Moment, nullable=False),
    sa.Column("summary", sa.Text),
    sa.Column("state", sa.Text),  # without its large parts
    sa.Column("reserved_by", sa.String(32)),  # the process that is to write next, because it lost a race
    sa.Column("reserved_until", sa.Float),  # seconds since 1970
    sa.Column("removed_version", sa.BigInteger, index=True),  # of the last removal, until its rows are erased
    sa.Column("erased_version", sa.BigInteger, nullable=False, server_default="0"),  # up to which they all are
    sa.Index("ix_knn_models_live", "live", "id"),
)

state_parts = sa.Table(
    "knn_fitted_parts",
    metadata,
    sa.Column("model_id", _ID, primary_key=True),
    sa.Column("name", sa.String(32), primary_key=True),
    sa.Column("padding", sa.LargeBinary),
    sa.Column("data", sa.Text, nullable=False),
)

# A segment of no model is being uploaded until `expires`, and is garbage once that is ABANDONED.
ABANDONED = 0
segments = sa.Table(
    "knn_segments",
    metadata,
    sa.Column("key", sa.String(32), primary_key=True),
    sa.Column("model_id", _ID),
    sa.Column("version", sa.BigInteger, nullable=False),  # of the last write in it
    sa.Column("n_rows", sa.BigInteger, nullable=False),  # added and removed
    sa.Column("n_bytes", sa.BigInteger, nullable=False),
    sa.Column("expires", sa.BigInteger, nullable=False),  # seconds since 1970
    sa.Index("ix_knn_segments_model", "model_id", "version"),
)

chunks = sa.Table(
    "knn_row_chunks",
    metadata,
    sa.Column("segment", sa.String(32), sa.ForeignKey(segments.c.key, ondelete="CASCADE"), primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("removes", sa.Boolean, nullable=False),  # the arrivals of rows to remove, as opposed to rows to add
    sa.Column("first_arrival", sa.BigInteger, nullable=False),
    sa.Column("last_arrival", sa.BigInteger, nullable=False),
    sa.Column("padding", sa.LargeBinary),
    sa.Column("data", sa.LargeBinary, nullable=False),  # last, since SQLite reads through it to reach a later column
)
