"""The last of the participants' scripts that a run requests."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("runs", sa.Column("script_limit", sa.Integer()))
