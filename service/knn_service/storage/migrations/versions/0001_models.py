"""Models, their segments and chunks, and the clock."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")


def upgrade() -> None:
    clock = op.create_table(
        "knn_clock",
        sa.Column("tick", sa.BigInteger, nullable=False),
        sa.Column("n_models", sa.BigInteger, nullable=False),
        sa.Column("only", sa.Integer, primary_key=True, autoincrement=False),
    )
    op.bulk_insert(clock, [{"tick": 0, "n_models": 0, "only": 1}])
    op.create_table(
        "knn_models",
        sa.Column("id", ID, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("base_version", sa.BigInteger, nullable=False),
        sa.Column("tick", sa.BigInteger, nullable=False, index=True),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("summary", sa.Text),
        sa.Column("state", sa.Text),
        sa.Index("ix_knn_models_live", "live", "id"),
    )
    op.create_table(
        "knn_segments",
        sa.Column("key", sa.String(32), primary_key=True),
        sa.Column("model_id", ID),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("n_bytes", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
        sa.Index("ix_knn_segments_model", "model_id", "version"),
    )
    op.create_table(
        "knn_chunks",
        sa.Column("segment", sa.String(32), sa.ForeignKey("knn_segments.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("place", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("removes", sa.Boolean, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Compressing measurements gains little, and takes longer than writing them.
        op.execute("ALTER TABLE knn_chunks ALTER COLUMN data SET STORAGE EXTERNAL")
