"""The engine, transactions, and statement helpers that work on both SQLite and Postgres."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection as Connection
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError as DBAPIError
lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from forgetlab.core.config import load_config
from forgetlab.core.errors import StoreUnavailableError, UserError, get_first_line
from forgetlab.store.migration import UnknownRevisionError, upgrade_schema

POSTGRES_CONNECT_ARGS = frozendict(
    connect_timeout=10, keepalives_idle=10, keepalives_interval=5, tcp_user_timeout=30_000
)
"""Connection arguments that detect an unreachable server within 30 s; the system's TCP timeouts take hours."""
pinned_connection: ContextVar[Connection | None] = ContextVar("pinned_connection", default=None)
"""The read transaction that `begin_read` joins in this context; see `services.snapshots`."""

_MIGRATION_LOCK_ID = 0x666F7267
# SQLite allows one writer at a time. Threads block on this lock, since SQLite's busy handler would make them poll.
_sqlite_write_lock = threading.Lock()


def _build_url() -> sa.URL:
    config = load_config()
    if not config.database_url:
        return sa.URL.create("sqlite", database=str(config.get_home_path("forgetlab.db")))
    try:
        url = sa.make_url(config.database_url)
        if url.drivername.partition("+")[0] in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except sa.exc.ArgumentError, ValueError:
        pass
    # The value is not quoted, since it may contain a password.
    raise UserError("FORGETLAB_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # Otherwise the driver defers BEGIN, and omits it before DDL.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _create_engine(url: sa.URL) -> sa.Engine:
    if url.drivername != "sqlite":
        return sa.create_engine(
            url, connect_args=dict(POSTGRES_CONNECT_ARGS), pool_size=10, pool_pre_ping=True, hide_parameters=True
        )
    engine = sa.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


@cache
def get_engine() -> sa.Engine:
    """Return the engine of the configured database. The first call migrates it to this release's schema."""
    url = _build_url()
    engine = _create_engine(url)
    try:
        with _begin_transaction(engine, write=True) as connection:
            if engine.name == "postgresql":  # Serialize the migrations of processes that start concurrently.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK_ID)))
            upgrade_schema(connection)
    except DBAPIError as error:
        raise create_unavailable_error(url, error) from None
    except UnknownRevisionError:
        raise UserError(
            f"The database {_format_url(url)} was written by a newer forgetlab, or by another program."
        ) from None
    return engine


def is_sqlite() -> bool:
    return get_engine().name == "sqlite"


def get_sqlite_path() -> Path:
    """Return the path of the database file. The store must be SQLite."""
    return Path(str(get_engine().url.database))


def _format_url(url: sa.URL) -> str:
    """Return the file path or the server URL, without its password and query parameters."""
    return str(url.database if url.drivername == "sqlite" else url.set(drivername="postgresql", query={}))


def get_driver_message(error: Exception) -> str:
    """Return the first line of the driver's message, without the statement that SQLAlchemy adds."""
    return get_first_line(getattr(error, "orig", None) or error)


def create_unavailable_error(url: sa.URL, error: Exception) -> StoreUnavailableError:
    return StoreUnavailableError(f"Cannot use the database {_format_url(url)}: {get_driver_message(error)}.")


def _set_lock_timeout(connection: Connection, timeout_s: float) -> None:
    if connection.dialect.name == "sqlite":
        connection.detach()  # So that the timeout does not apply to pooled connections.
        connection.exec_driver_sql(f"PRAGMA busy_timeout={round(timeout_s * 1000)}")
    else:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout={round(timeout_s * 1000)}")


@contextmanager
def _begin_transaction(engine: sa.Engine, *, write: bool, lock_timeout_s: float | None = None) -> Iterator[Connection]:
    uses_sqlite = engine.name == "sqlite"
    uses_thread_lock = write and uses_sqlite and lock_timeout_s is None
    try:
        with _sqlite_write_lock if uses_thread_lock else nullcontext(), engine.connect() as connection:
            if lock_timeout_s is not None:
                _set_lock_timeout(connection, lock_timeout_s)
            if uses_sqlite:  # Upgrading a read transaction fails with SQLITE_BUSY, ignoring the busy timeout.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif not write:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            connection.commit()
    except sa.exc.IntegrityError, sa.exc.DataError, sa.exc.ProgrammingError:
        raise  # The statement is invalid. Any other error, such as a read-only Postgres server, is an outage.
    except (DBAPIError, sa.exc.TimeoutError) as error:
        if not uses_sqlite and isinstance(error, sa.exc.InternalError):
            engine.dispose()  # After a failover, the pooled connections point to the standby.
        raise create_unavailable_error(engine.url, error) from None


@contextmanager
def begin_read() -> Iterator[Connection]:
    """Open a read transaction, in which all queries see one snapshot, or join the one in `pinned_connection`."""
    connection = pinned_connection.get()
    if connection is not None:
        yield connection
        return
    with _begin_transaction(get_engine(), write=False) as connection:
        yield connection


@contextmanager
def begin_write(*, lock_timeout_s: float | None = None) -> Iterator[Connection]:
    """Open a write transaction, which is committed atomically and durably when the block ends.

    Raise StoreUnavailableError if another writer holds a lock for longer than `lock_timeout_s`.
    """
    with _begin_transaction(get_engine(), write=True, lock_timeout_s=lock_timeout_s) as connection:
        yield connection


def truncate_log() -> bool:
    """Try once to vacuum SQLite's file and truncate its write-ahead log, and return False if a reader prevents it.

    secure_delete overwrites a deleted row, but not the copy that a page retains after the row moved to another page.
    """
    checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
    try:
        with _sqlite_write_lock, get_engine().connect() as connection:
            _set_lock_timeout(connection, 0.05)
            if connection.exec_driver_sql(checkpoint).scalar():  # Each VACUUM under a reader would grow the log.
                return False
            connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql(checkpoint).scalar()
    except sa.exc.OperationalError:  # The disk is full, or another process holds the write lock.
        return False


def insert_or_ignore(table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Build an INSERT ... ON CONFLICT DO NOTHING statement in the store's dialect."""
    statement = sqlite.insert(table) if is_sqlite() else postgresql.insert(table)
    return statement.on_conflict_do_nothing()


def insert_row(connection: Connection, table: sa.Table, **values: Any) -> int:
    """Insert one row, and return its id."""
    return int(connection.execute(table.insert().returning(table.c.id), values).scalar_one())


def read_frame(connection: Connection, query: sa.Select[*tuple[Any, ...]]) -> pd.DataFrame:
    result = connection.execute(query)
    return pd.DataFrame.from_records(result.all(), columns=list(result.keys()))


def read_columnar_frame(connection: Connection, query: sa.Select[*tuple[Any, ...]]) -> pd.DataFrame:
    """Like `read_frame` for numbers and single-line text, and ten times as fast on a million rows.

    The database groups by the first column, an integer, and concatenates the cells of every other column, so that
    Python allocates no object per cell. An empty string is returned as a missing value.
    """
    key_column, *value_columns = query.selected_columns
    concatenations = [
        sa.func.aggregate_strings(sa.func.coalesce(sa.cast(column, sa.Text), ""), "\n") for column in value_columns
    ]
    grouped_query = query.with_only_columns(key_column, sa.func.count(), *concatenations).group_by(key_column)
    arrow_types = {sa.Integer: pa.int64(), sa.Double: pa.float64()}

    def parse_partition(rows: Sequence[Sequence[object]]) -> pa.Table:
        keys, row_counts, *column_texts = zip(*rows, strict=True) if rows else [()] * (2 + len(value_columns))
        arrays = {key_column.name: pa.array(np.repeat(np.array(keys, int), np.array(row_counts, int)))}
        for column, texts in zip(value_columns, column_texts, strict=True):
            cells = pc.split_pattern(pa.array(texts, pa.large_string()), "\n").flatten()
            arrow_type = arrow_types.get(type(column.type), pa.large_string())
            arrays[column.name] = pc.if_else(pc.equal(cells, ""), None, cells).cast(arrow_type)
        return pa.table(arrays)

    partitions = connection.execute(grouped_query.execution_options(yield_per=1000)).partitions()
    # No other reference to the partitions' tables remains, so self_destruct can free each column once converted.
    table = pa.concat_tables([parse_partition(rows) for rows in partitions] or [parse_partition([])])
    return pd.DataFrame(table.to_pandas(split_blocks=True, self_destruct=True))
