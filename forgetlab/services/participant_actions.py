"""Withdrawing, excluding and erasing a participant, and reissuing their return code."""

import time

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.core.identifiers import format_return_code, generate_return_code
from forgetlab.services.purging import PurgeStatus, purge_after
from forgetlab.services.sessions import OWNER_ORIGINS, create_key_error
from forgetlab.services.studies import StoredStudy, add_audit_remark, fetch_study, get_study
from forgetlab.store import keys as key_store
from forgetlab.store import participants as participant_store
from forgetlab.store.database import Connection, begin_write
from forgetlab.store.scripts import retire_scripts
from forgetlab.store.segments import delete_participant_segments
from forgetlab.study.recruitment import RETURN_CODE_PARAMETER


class NotOwnerError(Exception):
    """The key was obtained with a recruiter id alone, which does not authenticate its holder."""


def _require_participant(connection: Connection, stored: StoredStudy, participant_id: int) -> None:
    if not participant_store.has_participant(connection, stored.id, participant_id):
        raise UserError(f"The study {stored.study.name!r} has no participant {participant_id}.")


def withdraw_participant(key: str, return_code: str = "") -> None:
    """Withdraw the owner of `key`, or else the participant who has `return_code`."""
    key_hash = key_store.hash_key(key)
    with begin_write() as connection:
        key_row = key_store.find_key(connection, key_hash)
        if key_row and key_row.origin in OWNER_ORIGINS:
            participant_id: int | None = key_row.participant_id
        else:
            participant_id = participant_store.find_id_by_return_code(connection, return_code)
        if participant_id is None:
            raise NotOwnerError if key_row else create_key_error(connection, key_hash)
        participant_store.mark_withdrawn(connection, participant_id, time.time())


def exclude_participant(study_name: str, participant_id: int, reason: str | None) -> None:
    """Exclude the participant, or revert their exclusion if `reason` is None. Earlier decisions stay recorded."""
    if reason is not None:
        reason = " ".join(reason.replace("\0", " ").split())
        if not reason:
            raise UserError("An exclusion needs a reason.")
    with begin_write() as connection:
        _require_participant(connection, fetch_study(connection, study_name), participant_id)
        exclusion = participant_store.ExclusionRow(time.time(), participant_id, reason)
        participant_store.insert_exclusion(connection, exclusion)


def erase_participant(study_name: str, participant_id: int) -> PurgeStatus:
    """Delete the participant. The hashes of their keys are kept, so that their browsers drop any pending records."""

    def delete_rows() -> None:
        with begin_write() as connection:
            stored = fetch_study(connection, study_name, lock=True)
            _require_participant(connection, stored, participant_id)
            key_store.insert_erased_keys(connection, participant_id)
            retire_scripts(connection, participant_id)
            delete_participant_segments(connection, stored.id, participant_id)
            participant_store.delete_participant(connection, participant_id)
            add_audit_remark(connection, stored, f"participant {participant_id} erased")

    return purge_after(delete_rows)


def reissue_return_code(study_name: str, participant_id: int) -> str:
    """Replace the participant's return code, and return the new one. Their existing keys stay valid."""
    with begin_write() as connection:
        stored = fetch_study(connection, study_name)
        _require_participant(connection, stored, participant_id)
        if stored.study.imported:
            raise UserError(f"The study {study_name!r} was imported, so its participants have nothing to return to.")
        return_code = generate_return_code()
        participant_store.set_return_code(connection, participant_id, return_code)
    return format_return_code(return_code)


def reissue_personal_link(study_name: str, participant_id: int) -> tuple[str, str]:
    """Return a new return code, and the link that contains it. The previous code and link become invalid."""
    return_code = reissue_return_code(study_name, participant_id)
    study_link = load_config().build_participant_link(get_study(study_name).study.name)
    return return_code, f"{study_link}?{RETURN_CODE_PARAMETER}={return_code}"
