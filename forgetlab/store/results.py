"""Bulk reads of a study's data for analysis."""

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from forgetlab.store.database import Connection, read_columnar_frame, read_frame
from forgetlab.store.participants import build_sample_filter, fetch_exclusions
from forgetlab.store.schema import (
    changes,
    conflicting_records,
    exclusions,
    imports,
    participants,
    plays,
    records,
    runs,
    scripts,
    sessions,
)
from forgetlab.store.scripts import SELECT_SCRIPTS, ScriptRow
from forgetlab.store.sessions import ParticipantSessionRow, fetch_participant_sessions
from forgetlab.trials.script import INTERSTITIAL_TASK

SCRIPT_BATCH_SIZE = 250
LINE_BREAK_SUBSTITUTE = "\x1e"
"""read_columnar_frame reads single lines. No stored reply has this control character; see shorten_reply."""

_PARTICIPANT_RECORDS = records.join(plays).join(participants)


@dataclass(frozen=True)
class DataScope:
    """The rows to read: a study's sample and runs, one participant, one run on one script number, or some attempts."""

    study_id: int
    participant_id: int | None = None
    """This may be a preview, whose attempts no other scope includes."""
    run_script: tuple[int, int] | None = None
    """A run id and a script number."""
    attempt_ids: Sequence[int] | None = None
    """Attempts of the study's sample and runs. Enrollment data are those of their participants, over all attempts."""
    participant_ids: Sequence[int] | None = None
    """Participants of the study's sample. It applies only to enrollment data."""


class AnswerCounts(NamedTuple):
    answer_count: int
    fast_count: int
    hidden_count: int
    pasted_count: int


class AnswerRow(NamedTuple):
    participant_id: int
    script_id: int
    trial: int
    answer: Any


def _match_ids(column: sa.ColumnElement[int], ids: Sequence[int]) -> sa.ColumnElement[bool]:
    """The ids are written into the statement, since the number of bound parameters is limited."""
    return column.in_(sa.bindparam(None, list(ids), sa.Integer, expanding=True, literal_execute=True))


def _build_participant_filter(scope: DataScope) -> sa.ColumnElement[bool]:
    if scope.participant_ids is not None:
        return _match_ids(participants.c.id, scope.participant_ids)
    if scope.attempt_ids is not None:
        # With a condition on the study too, SQLite would scan all its participants.
        attempts = plays.alias()
        participant_ids = sa.select(attempts.c.participant_id).where(_match_ids(attempts.c.id, scope.attempt_ids))
        return participants.c.id.in_(participant_ids) & (participants.c.number > 0)
    in_sample = build_sample_filter(scope.study_id)
    if scope.participant_id is not None:
        return in_sample & (participants.c.id == scope.participant_id)
    if scope.run_script:
        _, script_number = scope.run_script
        return in_sample & (participants.c.number == script_number)
    return in_sample


def _build_attempt_filter(scope: DataScope) -> sa.ColumnElement[bool]:
    """Match rows of `plays` joined with `scripts`. Interstitial scripts never match."""
    if scope.attempt_ids is not None:
        return _match_ids(plays.c.id, scope.attempt_ids)
    is_task_script = (scripts.c.study_id == scope.study_id) & (scripts.c.task != INTERSTITIAL_TASK)
    if scope.participant_id is not None:
        return (plays.c.participant_id == scope.participant_id) & is_task_script
    if scope.run_script:
        run_id, script_number = scope.run_script
        return (plays.c.run_id == run_id) & (scripts.c.number == script_number) & is_task_script
    return (scripts.c.number > 0) & is_task_script


def fetch_sessions(connection: Connection, scope: DataScope) -> list[ParticipantSessionRow]:
    """Return the sessions in order of participant and part."""
    return fetch_participant_sessions(connection, _build_participant_filter(scope))


def fetch_exclusion_reasons(connection: Connection, scope: DataScope) -> dict[int, str | None]:
    """Return the reason in each participant's latest exclusion decision, by participant id."""
    return {row.participant_id: row.reason for row in fetch_exclusions(connection, _build_participant_filter(scope))}


def fetch_imported_conditions(connection: Connection, scope: DataScope) -> dict[int, str]:
    """Return the condition of each participant whose imported sequences all have the same one, by participant id."""
    condition = imports.c.condition
    query = (
        sa.select(plays.c.participant_id, sa.func.min(condition))
        .select_from(imports.join(plays).join(participants))
        .where(_build_participant_filter(scope))
        .group_by(plays.c.participant_id)
        .having(sa.func.count(condition) == sa.func.count(), sa.func.min(condition) == sa.func.max(condition))
    )
    return dict(connection.execute(query).all())


def count_answers(connection: Connection, scope: DataScope, fast_ms: float) -> dict[int, AnswerCounts]:
    """Return the counts by participant id. An answer is fast if its response time is below `fast_ms`."""
    is_answered = records.c.answer.is_not(None)
    query = (
        sa.select(
            participants.c.id,
            sa.func.count().filter(is_answered),
            sa.func.count().filter(is_answered & (records.c.rt_ms < fast_ms)),
            sa.func.count().filter(records.c.flags.contains("hidden")),
            sa.func.count().filter(records.c.flags.contains("pasted")),
        )
        .select_from(_PARTICIPANT_RECORDS)
        .where(_build_participant_filter(scope))
        .group_by(participants.c.id)
    )
    return {participant_id: AnswerCounts(*counts) for participant_id, *counts in connection.execute(query)}


def fetch_answers(connection: Connection, scope: DataScope, script_ids: Collection[int]) -> list[AnswerRow]:
    """Return the participants' decoded answers to the scripts with `script_ids`."""
    query = (
        sa.select(participants.c.id, plays.c.script_id, records.c.trial, records.c.answer)
        .select_from(_PARTICIPANT_RECORDS)
        .where(_build_participant_filter(scope), plays.c.script_id.in_(script_ids))
    )
    return [AnswerRow._make(row) for row in connection.execute(query).all()]


def iterate_script_batches(connection: Connection, scope: DataScope) -> Iterator[list[ScriptRow]]:
    """Yield the attempted scripts, SCRIPT_BATCH_SIZE at a time, to limit how many are in memory."""
    script_ids = sa.select(plays.c.script_id).join_from(plays, scripts).where(_build_attempt_filter(scope))
    query = SELECT_SCRIPTS.where(scripts.c.id.in_(script_ids)).execution_options(yield_per=SCRIPT_BATCH_SIZE)
    for rows in connection.execute(query).partitions():
        yield [ScriptRow._make(row) for row in rows]


def _build_attempt_version() -> sa.Label[int]:
    """Return a number that increases with every write that can change an attempt's responses.

    Each term only increases. A run's attempt is written at once, and a participant's depends on all that they did,
    since that may exclude them.
    """
    participant_id = plays.c.participant_id
    session_total = sa.func.count() + sa.func.count(sessions.c.finished_at) + sa.func.sum(sessions.c.recorded)
    terms = [
        sa.select(sa.func.coalesce(session_total, 0)).where(sessions.c.participant_id == participant_id),
        sa.select(sa.func.count(participants.c.withdrew_at)).where(participants.c.id == participant_id),
        sa.select(sa.func.count(exclusions.c.id)).where(exclusions.c.participant_id == participant_id),
        sa.select(sa.func.count(conflicting_records.c.id)).where(conflicting_records.c.play_id == plays.c.id),
    ]
    version = reduce(operator.add, (term.scalar_subquery() for term in terms))
    return sa.cast(sa.case((participant_id.is_(None), 0), else_=version), sa.Integer).label("version")


def read_attempt_versions(connection: Connection, study_id: int) -> pd.DataFrame:
    """Return `play_id`, `script_id` and `version` of each attempt of the study's sample and runs."""
    query = sa.select(scripts.c.study_id, plays.c.id.label("play_id"), plays.c.script_id, _build_attempt_version())
    return read_columnar_frame(
        connection, query.select_from(plays.join(scripts)).where(_build_attempt_filter(DataScope(study_id)))
    )


def read_attempts(connection: Connection, scope: DataScope) -> pd.DataFrame:
    """Return `play_id`, `version`, `script_id`, the number `script`, `task`, `participant` and `run`."""
    integer_columns = [
        plays.c.id.label("play_id"),
        _build_attempt_version(),
        plays.c.script_id,
        sa.func.coalesce(scripts.c.number, 0).label("script"),
    ]
    subject_columns = [plays.c.participant_id.label("participant"), plays.c.run_id.label("run")]
    query = sa.select(*integer_columns, *subject_columns, scripts.c.task).select_from(plays.join(scripts))
    dtypes = {column.name: "int64" for column in integer_columns} | {"participant": "Int64", "run": "Int64"}
    return read_frame(connection, query.where(_build_attempt_filter(scope))).astype(dtypes | {"task": "str"})


def read_records(connection: Connection, scope: DataScope, *, include_raw_values: bool) -> pd.DataFrame:
    """Return the participants' records and then the runs', with answers as JSON text.

    With `include_raw_values`, the column `given` holds the `detail` of participants' and imported runs' records.
    """
    query = (
        sa.select(plays.c.id.label("play_id"), records.c.trial, records.c.answer)
        .select_from(records.join(plays).join(scripts))
        .where(_build_attempt_filter(scope))
    )
    participant_query = query.add_columns(*records.c["started_at", "ended_at", "rt_ms", "flags"])
    has_participant_columns: sa.ColumnElement[bool] = plays.c.run_id.is_(None)
    if include_raw_values:
        has_participant_columns |= sa.exists().where(imports.c.play_id == plays.c.id)
        participant_query = participant_query.add_columns(records.c.detail.label("given"))
    run_query = query.add_columns(*records.c["p_correct", "in_context", "outside", "reply_status", "backend"])
    frames = [
        read_columnar_frame(connection, participant_query.where(has_participant_columns)),
        read_columnar_frame(connection, run_query.where(~has_participant_columns)),
    ]
    return pd.concat(frames, ignore_index=True)


def read_raw_replies(connection: Connection, attempt_ids: Sequence[int]) -> pd.DataFrame:
    """Return `play_id`, `trial` and `raw_reply` of those records of the attempts that have one."""
    single_line_reply = sa.func.replace(records.c.raw_reply, "\n", LINE_BREAK_SUBSTITUTE, type_=sa.Text)
    query = sa.select(*records.c["play_id", "trial"], single_line_reply.label("raw_reply"))
    query = query.where(_match_ids(records.c.play_id, attempt_ids), records.c.raw_reply.is_not(None))
    frame = read_columnar_frame(connection, query)
    return frame.assign(raw_reply=frame["raw_reply"].str.replace(LINE_BREAK_SUBSTITUTE, "\n"))


def read_conflicts(connection: Connection, scope: DataScope) -> pd.DataFrame:
    """Return `play_id` and `trial` of each conflicting record."""
    query = sa.select(*conflicting_records.c["play_id", "trial"]).select_from(
        conflicting_records.join(plays).join(scripts)
    )
    return read_frame(connection, query.where(_build_attempt_filter(scope)))


def read_runs(connection: Connection, study_id: int) -> pd.DataFrame:
    return read_frame(connection, sa.select(runs).filter_by(study_id=study_id))


def fetch_requested_script_counts(connection: Connection, study_id: int) -> dict[int, int]:
    """Return the column `runs.scripts` by run id."""
    return dict(connection.execute(sa.select(*runs.c["id", "scripts"]).filter_by(study_id=study_id)).all())


def fetch_data_version(connection: Connection, study_id: int) -> tuple[object, ...]:
    """Return row counts and maximum ids, at least one of which changes with every write that affects the results."""
    in_study, row_count = participants.c.study_id == study_id, sa.func.count()
    session_totals = (
        row_count,
        sa.func.sum(sessions.c.recorded),
        sa.func.count(participants.c.withdrew_at),
        sa.func.max(sessions.c.id),
    )
    queries: list[sa.Select[*tuple[Any, ...]]] = [
        sa.select(*session_totals).select_from(sessions.join(participants)).where(in_study),
        sa.select(row_count).select_from(exclusions.join(participants)).where(in_study),
        sa.select(row_count).select_from(plays.join(runs)).where(runs.c.study_id == study_id),
        sa.select(row_count).select_from(conflicting_records.join(plays).join(participants)).where(in_study),
        sa.select(row_count, sa.func.max(changes.c.id)).where(changes.c.study_id == study_id),
    ]
    return tuple(*connection.execute(query).one() for query in queries)
