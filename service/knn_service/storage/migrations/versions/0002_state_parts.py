"""The large parts of a model's state, and reserving the next write."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("knn_models", sa.Column("reserved_by", sa.String(32)))
    op.add_column("knn_models", sa.Column("reserved_until", sa.Float))
    op.create_table(
        "knn_state_parts",
        sa.Column("model_id", sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql"), primary_key=True),
        sa.Column("name", sa.String(32), primary_key=True),
        sa.Column("data", sa.Text, nullable=False),
    )
