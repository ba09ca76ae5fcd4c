"""Backing up and restoring the store, within and between SQLite and Postgres."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.resources import files

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from forgetlab.cli import app
from forgetlab.core.errors import UserError
from forgetlab.services.backup import _write_header, create_backup, restore_backup
from forgetlab.services.participant_actions import erase_participant, exclude_participant
from forgetlab.services.participants import load_participants
from forgetlab.services.studies import get_study, list_study_names
from forgetlab.store import backup, database, migration, schema
from tests.conftest import reset_store_caches
from tests.support.factories import answer_correctly, begin_participant, create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing

SPECIAL_CHARACTERS = 'null "ёж" 猫 \0 \\'


@pytest.fixture
def switch_to_empty_store(request, monkeypatch, tmp_path):
    """Return a function that points the configuration at an empty store."""

    def switch_store(backend="sqlite"):
        reset_store_caches()
        monkeypatch.setenv("FORGETLAB_HOME", str(tmp_path / "new home"))
        monkeypatch.setenv(
            "FORGETLAB_DATABASE_URL", request.getfixturevalue("postgres_url") if backend == "postgres" else ""
        )
        if backend == "postgres":
            with sa.create_engine(database._build_url(), poolclass=sa.NullPool).begin() as connection:
                connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    return switch_store


def read_all_rows():
    with database.begin_read() as connection:
        assert set(sa.inspect(connection).get_table_names()) == {*schema.metadata.tables, "alembic_version"}
        return {
            table.name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for table in backup.PRIMARY_TABLES
        }


@pytest.fixture
def backup_path(tmp_path):
    create_test_study()
    simulate_participant()
    path = tmp_path / "lab.db"
    create_backup(path)
    return path


def test_backup_neither_waits_for_a_writer_nor_copies_its_changes(switch_to_empty_store, tmp_path):
    create_test_study()
    with database.begin_write() as connection:
        connection.exec_driver_sql("DELETE FROM studies")
        create_backup(tmp_path / "lab.db")
    assert not (tmp_path / "lab.db-wal").exists()
    switch_to_empty_store("sqlite")
    assert restore_backup(tmp_path / "lab.db")["studies"] == 1


@pytest.mark.parametrize("target_backend", ["sqlite", "postgres"])
def test_backup_during_collection_restores_initial_snapshot(
    both_stores, target_backend, switch_to_empty_store, tmp_path, monkeypatch
):
    create_test_study(visit={"consent": "Yes?"}, model=[{"name": "m"}])
    simulate_participant(answer=lambda step: answer_correctly(step) and SPECIAL_CHARACTERS, identity="anna")
    unfinished_key = simulate_participant(stop=7)
    remaining_steps = begin_participant(key=unfinished_key)[1]
    evaluate_missing()
    exclude_participant("pilot", 1, "asleep")
    simulate_participant()
    erase_participant("pilot", 3)
    expected_rows, fetch_last_id = read_all_rows(), backup._fetch_last_id

    def enroll_and_fetch_last_id(connection, table):
        """Simulate a participant between the copies of two tables. SQLite copies all of them in one statement."""
        if table.name in ("scripts", "plays", "sessions") and connection.engine is database.get_engine():
            with ThreadPoolExecutor() as pool:
                pool.submit(simulate_participant).result(30)
        return fetch_last_id(connection, table)

    path = tmp_path / "lab.db"
    with monkeypatch.context() as patch:
        patch.setattr(backup, "_fetch_last_id", enroll_and_fetch_last_id)
        patch.setattr(backup, "BATCH_SIZE", 7)
        create_backup(path)
    assert len(load_participants("pilot")) == (2 if database.is_sqlite() else 5)
    assert path.stat().st_mode & 0o777 == 0o600

    switch_to_empty_store(target_backend)
    restore_backup(path)
    assert read_all_rows() == expected_rows
    assert begin_participant(key=unfinished_key)[1] == remaining_steps
    simulate_participant(key=unfinished_key)
    simulate_participant()
    participants = load_participants("pilot")
    assert participants["complete"].tolist() == [True] * 3
    assert participants["participant"].max() > 3
    with pytest.raises(UserError, match="already holds data"):
        restore_backup(path)


def test_backup_and_restore_commands_accept_special_characters_in_path(backup_path, switch_to_empty_store, tmp_path):
    path = str(tmp_path / "a ?#%.db")
    assert "studies: 1, participants: 1" in CliRunner().invoke(app, ["backup", path]).stdout
    switch_to_empty_store()
    assert "Restored" in CliRunner().invoke(app, ["restore", path]).stdout
    assert list_study_names() == ["pilot"]


def test_failed_backup_neither_overwrites_nor_leaves_a_file(backup_path, switch_to_empty_store, tmp_path):
    original_bytes = backup_path.read_bytes()
    with pytest.raises(UserError, match="already exists"):
        create_backup(backup_path)
    switch_to_empty_store()
    with pytest.raises(UserError, match="store is empty"):
        create_backup(tmp_path / "empty.db")
    assert backup_path.read_bytes() == original_bytes
    assert [path for path in tmp_path.iterdir() if path.is_file()] == [backup_path]


def test_restore_rejects_invalid_file(backup_path, switch_to_empty_store, home, tmp_path):
    switch_to_empty_store()
    valid_bytes = backup_path.read_bytes()
    with closing(sqlite3.connect(backup_path, autocommit=True)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = 'from the future'")
    _write_header(backup_path)
    for content, expected_message in [
        (b"", "not a file that"),
        (b"lag,correct\n", "not a file that"),
        ((home / "forgetlab.db").read_bytes(), "not a file that"),
        (valid_bytes[: len(valid_bytes) // 2], "damaged"),
        (valid_bytes.replace(b"Memory study", b"Memory stud!"), "damaged"),
        (backup_path.read_bytes(), "newer forgetlab"),
    ]:
        path = tmp_path / "invalid.db"
        path.write_bytes(content)
        with pytest.raises(UserError, match=expected_message):
            restore_backup(path)
    with pytest.raises(UserError, match="No such file"):
        restore_backup(tmp_path / "absent")
    assert not any(read_all_rows().values())


def test_restore_migrates_older_backup_without_modifying_it(backup_path, switch_to_empty_store, tmp_path, monkeypatch):
    """Simulate the next release by adding one migration."""
    with closing(sqlite3.connect(backup_path)) as connection:
        ((head,),) = connection.execute("SELECT version_num FROM alembic_version")
    migrations_directory = shutil.copytree(str(files("forgetlab.migrations")), tmp_path / "migrations")
    (migrations_directory / "versions" / "next.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'next', {head!r}\n"
        "def upgrade(): op.execute(\"UPDATE studies SET status = 'paused'\")\n"
    )
    switch_to_empty_store()
    monkeypatch.setattr(migration, "files", lambda _: migrations_directory)
    original_bytes = backup_path.read_bytes()
    restore_backup(backup_path)
    assert get_study("pilot").status == "paused"
    assert backup_path.read_bytes() == original_bytes
