"""Detecting commits at a cost that does not depend on the size of the store."""

from forgetlab.store.database import Connection, DBAPIError, create_unavailable_error, get_engine, is_sqlite


class CommitMonitor:
    """Keeps one connection, since SQLite's data_version is comparable only within one. It holds no transaction."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._version: object = None

    def poll_commits(self) -> bool:
        """Return whether a write may have been committed since the last call. The first call returns True.

        On Postgres, a write to any database of the server counts.
        """
        statement = "PRAGMA data_version" if is_sqlite() else "SELECT pg_current_snapshot()::text"
        try:
            if self._connection is None:
                self._connection = get_engine().connect().execution_options(isolation_level="AUTOCOMMIT")
                self._connection.detach()
            version: object = self._connection.exec_driver_sql(statement).scalar_one()
        except DBAPIError as error:
            self.close_connection()
            raise create_unavailable_error(get_engine().url, error) from None
        has_changed, self._version = version != self._version, version
        return has_changed

    def close_connection(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = self._version = None
