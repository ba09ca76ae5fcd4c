"""Copying every table between the store and an SQLite backup file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from forgetlab.store.database import Connection, begin_read, get_engine, is_sqlite
from forgetlab.store.migration import upgrade_schema
from forgetlab.store.schema import metadata, response_segments

BATCH_SIZE = 5000
PRIMARY_TABLES = tuple(table for table in metadata.sorted_tables if table is not response_segments)
"""The tables that cannot be derived again, parents first."""

type RowCounts = dict[str, int]
"""The number of rows by table name."""

_sqlite_sequence = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


@contextmanager
def open_backup_file(path: Path) -> Iterator[Connection]:
    """Open a transaction on a temporary SQLite file, and migrate the file to this release's schema.

    Journaling is off, so the caller must discard the file after any error.
    """
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool, hide_parameters=True)
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = OFF")
        upgrade_schema(connection)
        yield connection


def lock_all_tables(connection: Connection) -> None:
    """Block other writers until the transaction ends. In SQLite, a write transaction already does."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(metadata.tables)} IN EXCLUSIVE MODE")


def is_empty(connection: Connection) -> bool:
    return not any(connection.scalar(sa.select(sa.exists().select_from(table))) for table in metadata.sorted_tables)


def write_snapshot(path: Path) -> RowCounts:
    """Copy one snapshot of the store into the empty file `path`, without blocking writers."""
    if not is_sqlite():
        with open_backup_file(path) as backup_connection, begin_read() as store_connection:
            return copy_tables(store_connection, backup_connection)
    # Unlike a copy of the pages, VACUUM leaves out the bytes of deleted rows. It cannot run in a transaction.
    with get_engine().connect() as connection:
        connection.execute(sa.text("VACUUM INTO :path"), {"path": str(path)})
    with open_backup_file(path) as connection:
        return {
            table.name: connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
            for table in PRIMARY_TABLES
        }


def copy_tables(source: Connection, target: Connection) -> RowCounts:
    """Copy every row and id sequence of PRIMARY_TABLES from `source` to `target`."""
    row_counts = {table.name: 0 for table in PRIMARY_TABLES}
    for table in PRIMARY_TABLES:
        query = table.select().order_by(*table.primary_key).execution_options(yield_per=BATCH_SIZE)
        with source.execute(query) as result:
            for rows in result.mappings().partitions():
                target.execute(table.insert(), [dict(row) for row in rows])
                row_counts[table.name] += len(rows)
        if table.autoincrement_column is not None:
            last_id = max(_fetch_last_id(source, table), _fetch_last_id(target, table))
            if last_id:
                _set_last_id(target, table, last_id)
    return row_counts


def _fetch_last_id(connection: Connection, table: sa.Table) -> int:
    """Return the highest id ever assigned, or 0. Its row may have been erased, and the id must not be reused."""
    if connection.dialect.name == "sqlite":
        return connection.scalar(sa.select(_sqlite_sequence.c.seq).where(_sqlite_sequence.c.name == table.name)) or 0
    query = sa.text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))")
    return connection.scalar(query, {"name": table.name}) or 0


def _set_last_id(connection: Connection, table: sa.Table, last_id: int) -> None:
    parameters = {"name": table.name, "seq": last_id}
    if connection.dialect.name == "sqlite":
        connection.execute(_sqlite_sequence.delete().where(_sqlite_sequence.c.name == table.name))
        connection.execute(_sqlite_sequence.insert(), parameters)
    else:
        connection.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :seq)"), parameters)
