"""SQL for imported data: the digests that detect duplicates, and bulk inserts."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain, count, repeat, starmap
from typing import Any

import sqlalchemy as sa

from forgetlab.store.database import Connection, DBAPIError
from forgetlab.store.schema import exclusions, identities, imports, participants, plays, records, scripts, sessions

RECORD_COLUMNS = ("play_id", "trial", "answer", "rt_ms", "detail", "flags")
SQLITE_BATCH_ROW_COUNT = 200
"""The number of records in one INSERT statement."""


@dataclass(frozen=True)
class StoredSequence:
    folded_identity: str | None
    """None if the participant was erased."""
    sequence: str
    digest: str


@dataclass(frozen=True)
class NewParticipant:
    identity: str
    folded_identity: str
    script_number: int


@dataclass(frozen=True)
class NewRecords:
    """The records of consecutive trials, by column. Answers and details are JSON text."""

    first_trial: int
    answers: Sequence[str | None]
    rt_ms: Sequence[float | None]
    details: Sequence[str | None]


@dataclass(frozen=True)
class NewAttempt:
    participant_id: int | None
    run_id: int | None
    """Set for a model's attempt, which has no `participant_id`."""
    script_id: int
    sequence: str
    condition: str | None
    digest: str
    records: NewRecords


def list_digests(connection: Connection, study_id: int) -> list[str]:
    return list(connection.scalars(sa.select(imports.c.digest).filter_by(study_id=study_id)))


def list_sequences(connection: Connection, study_id: int) -> list[StoredSequence]:
    """Return the imported sequences of the study's participants, including erased ones."""
    query = (
        sa.select(identities.c.folded, imports.c.sequence, imports.c.digest)
        .select_from(imports.outerjoin(plays))
        .outerjoin(identities, identities.c.participant_id == plays.c.participant_id)
        .where(imports.c.study_id == study_id, plays.c.run_id.is_(None))
    )
    return [StoredSequence(*row) for row in connection.execute(query)]


def list_model_digests(connection: Connection, study_id: int) -> list[str]:
    query = sa.select(imports.c.digest).join(plays).where(imports.c.study_id == study_id, plays.c.run_id.is_not(None))
    return list(connection.scalars(query))


def get_script_ids(connection: Connection, study_id: int) -> dict[int, int]:
    """Return script ids by script number. An imported study has one task, so a number identifies one script."""
    query = sa.select(scripts.c.number, scripts.c.id).filter_by(study_id=study_id)
    return dict(connection.execute(query).all())


def get_script_events(connection: Connection, study_id: int) -> dict[int, str]:
    """Return each script's events as JSON, by script number, in order of insertion."""
    query = sa.select(scripts.c.number, scripts.c.events).filter_by(study_id=study_id).order_by(scripts.c.id)
    return dict(connection.execute(query).all())


def get_attempted_script_numbers(connection: Connection, study_id: int) -> dict[str, set[int]]:
    """Return the numbers of the scripts that each participant has attempted, by folded identity."""
    query = (
        sa.select(identities.c.folded, scripts.c.number)
        .select_from(scripts.join(plays).join(identities, identities.c.participant_id == plays.c.participant_id))
        .where(scripts.c.study_id == study_id)
    )
    script_numbers = defaultdict(set)
    for folded_identity, script_number in connection.execute(query):
        script_numbers[folded_identity].add(script_number)
    return dict(script_numbers)


def get_participant_ids(connection: Connection, study_id: int, *, undecided_only: bool = False) -> dict[str, int]:
    """Return participant ids by folded identity. `undecided_only` omits those with a row in `exclusions`."""
    query = sa.select(identities.c.folded, identities.c.participant_id).filter_by(study_id=study_id)
    if undecided_only:
        query = query.where(identities.c.participant_id.not_in(sa.select(exclusions.c.participant_id)))
    return dict(connection.execute(query).all())


def list_participant_ids(connection: Connection, study_id: int) -> list[int]:
    """Return the participant ids in order of their first script's number."""
    query = sa.select(participants.c.id).filter_by(study_id=study_id).order_by(*participants.c["number", "id"])
    return list(connection.scalars(query))


def _insert_rows(connection: Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def _insert_returning_ids(connection: Connection, table: sa.Table, rows: list[dict[str, Any]]) -> list[int]:
    """Insert `rows`, and return their ids in the same order."""
    # For that order SQLAlchemy would send SQLite one statement for each row. Its ids ascend in the order of VALUES.
    is_sqlite = connection.dialect.name == "sqlite"
    statement = table.insert().returning(table.c.id, sort_by_parameter_order=not is_sqlite)
    ids = list(connection.scalars(statement, rows)) if rows else []
    return sorted(ids) if is_sqlite else ids


def insert_scripts(
    connection: Connection, study_id: int, task_label: str, events_by_number: Mapping[int, str]
) -> dict[int, int]:
    """Insert the scripts, and return their ids by script number."""
    rows = [
        {"study_id": study_id, "task": task_label, "number": script_number, "events": events}
        for script_number, events in events_by_number.items()
    ]
    return dict(zip(events_by_number, _insert_returning_ids(connection, scripts, rows), strict=True))


def insert_participants(
    connection: Connection, study_id: int, new_participants: Sequence[NewParticipant]
) -> dict[str, int]:
    """Insert the participants with their identities, and return their ids by folded identity."""
    participant_rows = [
        {"study_id": study_id, "number": participant.script_number, "consent": ""} for participant in new_participants
    ]
    participant_ids = _insert_returning_ids(connection, participants, participant_rows)
    identity_rows: list[dict[str, Any]] = [
        {
            "study_id": study_id,
            "participant_id": participant_id,
            "identity": participant.identity,
            "folded": participant.folded_identity,
        }
        for participant, participant_id in zip(new_participants, participant_ids, strict=True)
    ]
    _insert_rows(connection, identities, identity_rows)
    return {row["folded"]: row["participant_id"] for row in identity_rows}


def insert_exclusions(connection: Connection, reasons_by_participant_id: Mapping[int, str]) -> None:
    rows = [
        {"participant_id": participant_id, "at": time.time(), "reason": reason}
        for participant_id, reason in reasons_by_participant_id.items()
    ]
    _insert_rows(connection, exclusions, rows)


def insert_attempts(connection: Connection, study_id: int, attempts: Sequence[NewAttempt]) -> None:
    """Insert the attempts with their digests and records, and one finished session for each participant."""
    attempt_rows = [
        {"script_id": attempt.script_id, "participant_id": attempt.participant_id, "run_id": attempt.run_id}
        for attempt in attempts
    ]
    attempts_by_id = dict(zip(_insert_returning_ids(connection, plays, attempt_rows), attempts, strict=True))
    digest_rows = [
        {"study_id": study_id, "play_id": attempt_id}
        | {"sequence": attempt.sequence, "condition": attempt.condition, "digest": attempt.digest}
        for attempt_id, attempt in attempts_by_id.items()
    ]
    _insert_rows(connection, imports, digest_rows)
    _insert_finished_sessions(connection, study_id, attempts_by_id)
    insert_records = _insert_sqlite_records if connection.dialect.name == "sqlite" else _copy_postgres_records
    insert_records(connection, chain.from_iterable(starmap(_iterate_record_rows, attempts_by_id.items())))


def _iterate_record_rows(attempt_id: int, attempt: NewAttempt) -> Iterator[tuple[object, ...]]:
    """Yield the values of RECORD_COLUMNS."""
    new = attempt.records
    return zip(repeat(attempt_id), count(new.first_trial), new.answers, new.rt_ms, new.details, repeat(""))


def _insert_sqlite_records(connection: Connection, rows: Iterable[tuple[object, ...]]) -> None:
    """Bypass SQLAlchemy's processing of parameters, which takes several times as long as the insertion."""
    placeholders = f"({', '.join('?' * len(RECORD_COLUMNS))})"
    for batch in batched(rows, SQLITE_BATCH_ROW_COUNT, strict=False):
        values = ", ".join([placeholders] * len(batch))
        statement = f"INSERT INTO {records.name} ({', '.join(RECORD_COLUMNS)}) VALUES {values}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(batch)))


def _copy_postgres_records(connection: Connection, rows: Iterable[tuple[object, ...]]) -> None:
    statement = f"COPY {records.name} ({', '.join(RECORD_COLUMNS)}) FROM STDIN"
    driver_error = connection.dialect.loaded_dbapi.Error
    driver_connection: Any = connection.connection.driver_connection
    try:
        with driver_connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except driver_error as error:  # `begin_write` recognizes an outage by SQLAlchemy's error classes.
        raise DBAPIError.instance(statement, None, error, driver_error, hide_parameters=True) from error


def _insert_finished_sessions(connection: Connection, study_id: int, attempts_by_id: Mapping[int, NewAttempt]) -> None:
    query = sa.select(participants.c.id, sa.func.count()).join(sessions).where(participants.c.study_id == study_id)
    session_counts = dict(connection.execute(query.group_by(participants.c.id)).all())
    trial_ranges_by_participant = defaultdict(list)
    for attempt_id, attempt in attempts_by_id.items():
        if attempt.participant_id is not None:
            first_trial = attempt.records.first_trial
            trial_range = (attempt_id, first_trial, first_trial + len(attempt.records.details))
            trial_ranges_by_participant[attempt.participant_id].append(trial_range)
    now = time.time()
    rows = [
        {
            "participant_id": participant_id,
            "part": session_counts.get(participant_id, 0) + 1,
            "stretches": trial_ranges,
            "recorded": sum(stop - start for _, start, stop in trial_ranges),
            "started_at": now,
            "seen_at": now,
            "finished_at": now,
            "wait_s": 0,
            "device": {},
            "has_answer": True,
        }
        for participant_id, trial_ranges in trial_ranges_by_participant.items()
    ]
    _insert_rows(connection, sessions, rows)
