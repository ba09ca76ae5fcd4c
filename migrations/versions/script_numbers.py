"""The scripts that a run requests by number."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column("runs", sa.Column("script_numbers", sa.JSON()))
