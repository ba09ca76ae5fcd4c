"""Applying the Alembic migrations to the store or to a backup file."""

from importlib.resources import files

import sqlalchemy as sa
lazy import alembic.command
lazy import alembic.config
lazy import alembic.util


class UnknownRevisionError(Exception):
    """The database has a schema revision that this release does not know."""


def _is_schema_current(connection: sa.Connection) -> bool:
    """Revisions are numbered from 1, and each has one file."""
    if not sa.inspect(connection).has_table("alembic_version"):
        return False
    file_names = [path.name for path in files("forgetlab.migrations").joinpath("versions").iterdir()]
    revision_count = sum(name.endswith(".py") and name != "__init__.py" for name in file_names)
    return bool(connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == str(revision_count))


def upgrade_schema(connection: sa.Connection) -> None:
    """Apply every pending migration inside the transaction of `connection`."""
    if _is_schema_current(connection):  # Importing Alembic would add 0.3 s to every command.
        return
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("forgetlab.migrations")).replace("%", "%%"))
    try:
        alembic.command.upgrade(config, "head")
    except alembic.util.CommandError as error:
        raise UnknownRevisionError(*error.args) from error
