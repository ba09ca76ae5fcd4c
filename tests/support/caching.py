"""Caches for set-up work whose result is the same in every test."""

from functools import cache

from streamlit.components.v2 import manifest_scanner

from forgetlab.store import database, migration


def cache_component_scan(monkeypatch):
    """Each AppTest would parse the metadata of every installed distribution, which takes half a second."""
    monkeypatch.setattr(manifest_scanner, "scan_component_manifests", cache(manifest_scanner.scan_component_manifests))


def cache_sqlite_schema(monkeypatch):
    """Migrate the first empty SQLite store, and create later ones from its dump. Other stores migrate as usual."""
    dumps_by_migrations_directory = {}

    def upgrade_schema(connection):
        if connection.dialect.name != "sqlite" or connection.exec_driver_sql("PRAGMA schema_version").scalar():
            migration.upgrade_schema(connection)
            return
        sqlite_connection = connection.connection.driver_connection
        migrations_directory = str(migration.files("forgetlab.migrations"))  # A test may replace it.
        if migrations_directory in dumps_by_migrations_directory:
            for statement in dumps_by_migrations_directory[migrations_directory]:
                sqlite_connection.execute(statement)
        else:
            migration.upgrade_schema(connection)
            dumps_by_migrations_directory[migrations_directory] = [
                statement
                for statement in sqlite_connection.iterdump()
                if statement.startswith(("CREATE", "INSERT"))  # The connection is already in a transaction.
            ]

    monkeypatch.setattr(database, "upgrade_schema", upgrade_schema)
