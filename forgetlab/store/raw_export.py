"""Reading a study's unscored rows for export. Previews, keys and recruiter ids are omitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from forgetlab.store.database import Connection, read_frame
from forgetlab.store.participants import build_sample_filter
from forgetlab.store.schema import (
    changes,
    conflicting_records,
    exclusions,
    participants,
    plays,
    records,
    runs,
    scripts,
    sessions,
)
from forgetlab.store.scripts import SELECT_SCRIPTS, ScriptRow
from forgetlab.store.studies import fetch_consents

_ATTEMPTS = plays.join(scripts).outerjoin(participants, participants.c.id == plays.c.participant_id)


class SpecVersionRow(NamedTuple):
    at: float
    spec: dict[str, Any]


@dataclass(frozen=True)
class RawExport:
    tables: dict[str, pd.DataFrame]
    scripts: Sequence[ScriptRow]
    """The attempted scripts, in order of id."""
    changes: Sequence[SpecVersionRow]
    """The study's settings at its creation, and at each change or preregistration, oldest first."""
    consents: dict[str, str]
    """The consent texts by version."""


def _list_columns(table: sa.Table, exclude: Collection[str]) -> list[sa.ColumnElement[Any]]:
    """Return the columns of `table` that are not in `exclude`, with JSON cast to text."""
    return [
        sa.cast(column, sa.Text).label(column.name) if isinstance(column.type, sa.JSON) else column
        for column in table.c
        if column.name not in exclude
    ]


def _build_attempt_filter(study_id: int) -> sa.ColumnElement[bool]:
    return (scripts.c.study_id == study_id) & (build_sample_filter(study_id) | plays.c.run_id.is_not(None))


def _build_table_queries(study_id: int) -> dict[str, sa.Select[*tuple[Any, ...]]]:
    participant_filter, attempt_filter = build_sample_filter(study_id), _build_attempt_filter(study_id)
    participant = participants.c.id.label("participant")
    record_columns = _list_columns(records, exclude={"play_id"})
    conflict_columns = _list_columns(conflicting_records, exclude={"id", "play_id", "digest"})
    session_columns = _list_columns(sessions, exclude={"id", "participant_id", "stretches", "last_key_id"})
    run_columns = _list_columns(
        runs, exclude={"id", "study_id", "scripts", "script_limit", "script_numbers", "listed", "activity", "paused"}
    )
    return {
        "records": sa.select(participant, plays.c.run_id.label("run"), plays.c.script_id, *record_columns)
        .select_from(_ATTEMPTS.join(records))
        .where(attempt_filter)
        .order_by(plays.c.id, records.c.trial),
        "conflicting_records": sa.select(participant, plays.c.script_id, *conflict_columns)
        .select_from(_ATTEMPTS.join(conflicting_records))
        .where(attempt_filter)
        .order_by(conflicting_records.c.id),
        "sessions": sa.select(participant, *session_columns, participants.c.withdrew_at)
        .select_from(sessions.join(participants))
        .where(participant_filter)
        .order_by(sessions.c.id),
        "exclusions": sa.select(participant, exclusions.c.at, exclusions.c.reason)
        .select_from(exclusions.join(participants))
        .where(participant_filter)
        .order_by(exclusions.c.id),
        "runs": sa.select(runs.c.id.label("run"), *run_columns).where(runs.c.study_id == study_id).order_by(runs.c.id),
    }


def fetch_raw_export(connection: Connection, study_id: int) -> RawExport:
    script_ids = sa.select(plays.c.script_id).select_from(_ATTEMPTS).where(_build_attempt_filter(study_id))
    script_query = SELECT_SCRIPTS.where(scripts.c.id.in_(script_ids.correlate(None))).order_by(scripts.c.id)
    version_query = sa.select(*changes.c["at", "spec"]).filter_by(study_id=study_id, remark=None).order_by(changes.c.id)
    return RawExport(
        tables={name: read_frame(connection, query) for name, query in _build_table_queries(study_id).items()},
        scripts=[ScriptRow._make(row) for row in connection.execute(script_query)],
        changes=[SpecVersionRow._make(row) for row in connection.execute(version_query)],
        consents=fetch_consents(connection, study_id),
    )
