"""Enrolling a participant: the quota, the condition, the script number and the sessions."""

import time
from collections import Counter
from itertools import count, groupby
from operator import attrgetter

from forgetlab.core.identifiers import fold_identifier, generate_identifier, generate_return_code
from forgetlab.core.rng import create_rng
from forgetlab.services.scripts import save_interstitial_script, save_scripts
from forgetlab.services.studies import StoredStudy
from forgetlab.store import keys as key_store
from forgetlab.store import participants as participant_store
from forgetlab.store import scripts as script_store
from forgetlab.store import sessions as session_store
from forgetlab.store import studies as study_store
from forgetlab.store.database import Connection
from forgetlab.study.participant_state import QUOTA_STATES, compute_participant_state
from forgetlab.study.timeline import build_timeline


class StudyFullError(Exception):
    """All `recruitment.max_participants` quota slots are occupied."""


def choose_script_number(connection: Connection, stored: StoredStudy) -> int:
    """Return the lowest unused script number in the smallest condition; with `max_scripts`, the least used one.

    Raises StudyFullError if no quota slot is free.
    """
    recruitment, condition_count = stored.study.recruitment, len(stored.study.list_conditions())
    assigned_numbers = participant_store.list_script_numbers(connection, stored.id)
    # Computing every participant's state is slow, so it is skipped where it cannot affect the result.
    if condition_count > 1 or recruitment.max_scripts or 0 < recruitment.max_participants <= len(assigned_numbers):
        quota_numbers = _list_quota_script_numbers(connection, stored)
    else:
        quota_numbers = assigned_numbers
    if 0 < recruitment.max_participants <= len(quota_numbers):
        raise StudyFullError
    condition_sizes = Counter((number - 1) % condition_count for number in quota_numbers)
    first_number = 1 + _choose_condition(connection, stored, condition_sizes)
    if recruitment.max_scripts:
        candidates = range(first_number, recruitment.max_scripts + 1, condition_count)
        # One of these is unused if any candidate is, and max_scripts may be in the millions.
        return min(candidates[: len(quota_numbers) + 1], key=Counter(quota_numbers).__getitem__)
    used_numbers = {*assigned_numbers, *script_store.list_retired_numbers(connection, stored.id)}
    return next(number for number in count(first_number, condition_count) if number not in used_numbers)


def _list_quota_script_numbers(connection: Connection, stored: StoredStudy) -> list[int]:
    """Return the script number of each participant who occupies a quota slot."""
    timings = session_store.fetch_session_timings(connection, stored.id)
    now = time.time()
    return [
        script_number
        for (_, script_number), sessions in groupby(timings, attrgetter("participant_id", "number"))
        if compute_participant_state(stored.study, list(sessions), now).name in QUOTA_STATES
    ]


def _choose_condition(connection: Connection, stored: StoredStudy, condition_sizes: Counter[int]) -> int:
    """Return the index of the smallest condition. Block b, a seeded permutation, breaks ties among those of size b."""
    indices = list(range(len(stored.study.list_conditions())))
    if len(indices) > 1 and study_store.fetch_assignment_method(connection, stored.id) == "blocks":
        block_index = min(condition_sizes[index] for index in indices)
        indices = create_rng(stored.study.seed, "assignment", block_index).permutation(indices).tolist()
    return min(indices, key=condition_sizes.__getitem__)


def enroll_participant(connection: Connection, stored: StoredStudy, key: str, identity: str, *, preview: bool) -> None:
    """Insert a participant, with their attempts, a session for each part, and `key`. The study must be locked."""
    study = stored.study
    script_number = None if preview else choose_script_number(connection, stored)
    consent_version = study.visit.consent_version
    if consent_version:
        study_store.insert_consent(connection, stored.id, consent_version, study.visit.consent)
    participant_id = participant_store.insert_participant(
        connection, stored.id, script_number, consent_version, generate_return_code()
    )
    scripts_by_id = save_scripts(connection, stored, script_number)
    timeline = build_timeline(study, list(scripts_by_id.values()))
    if timeline.interstitial_script.events:
        scripts_by_id[save_interstitial_script(connection, stored.id, timeline.interstitial_script)] = (
            timeline.interstitial_script
        )
    attempt_ids = {
        script.task: script_store.insert_attempt(connection, script_id, participant_id)
        for script_id, script in scripts_by_id.items()
    }
    for part, (wait_s, task_ranges) in enumerate(timeline.trial_ranges_by_wait.items(), 1):
        trial_ranges = [(attempt_ids[task], start, stop) for task, start, stop in task_ranges]
        session_store.insert_session(connection, participant_id, part, wait_s, trial_ranges)
    # In a multi-session study, the personal link for returning on another device needs an identity.
    if not identity and len(timeline.trial_ranges_by_wait) > 1:
        identity = generate_identifier()
    if identity and not preview:
        participant_store.insert_identity(connection, stored.id, participant_id, identity, fold_identifier(identity))
    key_store.insert_key(connection, participant_id, key_store.hash_key(key), "enrolled")
