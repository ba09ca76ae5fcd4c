"""Backing up and restoring the store. A backup is a checksummed SQLite file, also for a Postgres store."""

import hashlib
import shutil
import tempfile
from io import BufferedIOBase
from pathlib import Path

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.store.backup import RowCounts, copy_tables, is_empty, lock_all_tables, open_backup_file, write_snapshot
from forgetlab.store.database import DBAPIError, begin_write, get_driver_message
from forgetlab.store.migration import UnknownRevisionError

APPLICATION_ID = b"fglb"
"""Distinguishes a backup from a plain copy of the live file, which may lack the records in the write-ahead log."""
HEADER_BYTES = 100
# SQLite's header reserves these fields for applications: user_version and application_id.
CHECKSUM_OFFSET, APPLICATION_ID_OFFSET = 60, 68


def create_backup(path: Path) -> RowCounts:
    """Write one snapshot of the store to the new file `path`, without blocking writers."""
    try:
        with write_atomically(path, private=True, replace=False) as temporary_path:
            row_counts = write_snapshot(temporary_path)
            if not any(row_counts.values()):
                raise UserError("The store is empty; check FORGETLAB_HOME and FORGETLAB_DATABASE_URL.")
            _write_header(temporary_path)
        return row_counts
    except DBAPIError as error:
        raise UserError(f"Cannot write {path}: {get_driver_message(error)}.") from None


def restore_backup(path: Path) -> RowCounts:
    """Copy a backup into an empty store, atomically. Migrations apply to a temporary copy, so `path` never changes."""
    try:
        _verify_header(path)
        with (
            tempfile.TemporaryDirectory(dir=load_config().get_home_path("")) as directory,
            open_backup_file(Path(shutil.copyfile(path, Path(directory, "backup.db")))) as backup_connection,
            begin_write() as store_connection,
        ):
            lock_all_tables(store_connection)
            if not is_empty(store_connection):
                raise UserError(
                    "The store already holds data; point FORGETLAB_HOME or FORGETLAB_DATABASE_URL at an empty one."
                )
            return copy_tables(backup_connection, store_connection)
    except OSError as error:
        raise UserError(f"Cannot restore {path}: {error.strerror}.") from None
    except UnknownRevisionError:
        raise UserError(f"{path} was written by a newer forgetlab; upgrade this one first.") from None
    except DBAPIError as error:
        raise UserError(f"Cannot restore {path}: {get_driver_message(error)}.") from None


def _compute_checksum(file: BufferedIOBase) -> bytes:
    """Hash the bytes after the header, since SQLite's integrity_check does not detect corrupted values."""
    file.seek(HEADER_BYTES)
    return hashlib.file_digest(file, "sha256").digest()[:4]


def _write_header(path: Path) -> None:
    """Write the checksum and APPLICATION_ID into the SQLite header of `path`."""
    with path.open("r+b") as file:
        for offset, value in ((CHECKSUM_OFFSET, _compute_checksum(file)), (APPLICATION_ID_OFFSET, APPLICATION_ID)):
            file.seek(offset)
            file.write(value)


def _verify_header(path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        if not header.startswith(APPLICATION_ID, APPLICATION_ID_OFFSET):
            raise UserError(f"{path} is not a file that `forgetlab backup` wrote.")
        if not header.startswith(_compute_checksum(file), CHECKSUM_OFFSET):
            raise UserError(f"{path} was damaged or changed after it was written; use another backup.")
