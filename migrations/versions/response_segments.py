"""The cache of derived responses."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.create_table(
        "response_segments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("derivation_key", sa.Text(), nullable=False),
        sa.Column("min_participant_id", sa.Integer()),
        sa.Column("max_participant_id", sa.Integer()),
        sa.Column("attempts", sa.LargeBinary(), nullable=False),
        sa.Column("responses", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_response_segments_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_response_segments")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_response_segments_study_id"), "response_segments", ["study_id"])
