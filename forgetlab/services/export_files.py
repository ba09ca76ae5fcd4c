"""Write exports to disk. A private copy is readable only by its owner."""

from pathlib import Path

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.tables import serialize_table
from forgetlab.services.export import build_participant_export, write_study


def write_study_export(name: str, path: Path, *, ids: bool = False) -> None:
    """Write the study's responses in the format that the suffix of `path` names."""
    with write_atomically(path, private=ids) as temporary_path, temporary_path.open("wb") as file:
        write_study(name, file, path.suffix, ids=ids)


def write_participant_export(name: str, path: Path, *, ids: bool = False) -> int:
    """Write one row for each participant, and return the row count."""
    with write_atomically(path, private=ids) as temporary_path:
        participants = build_participant_export(name, ids=ids)
        temporary_path.write_bytes(serialize_table(participants, path.suffix))
    return len(participants)
