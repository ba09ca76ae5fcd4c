"""Loading a study's collected data. A preview is included only if its participant id is requested."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from forgetlab.services.answer_counts import fetch_answer_counts
from forgetlab.services.script_tables import build_script_tables
from forgetlab.services.studies import StoredStudy, fetch_study
from forgetlab.store import results as result_store
from forgetlab.store.database import Connection, begin_read
from forgetlab.store.participants import fetch_identities
from forgetlab.store.results import AnswerCounts as AnswerCounts
from forgetlab.store.results import AnswerRow, DataScope
from forgetlab.store.scripts import fetch_unnumbered_events
from forgetlab.store.sessions import ParticipantSessionRow as ParticipantSessionRow
from forgetlab.study.spec import Study
from forgetlab.trials.script import INTERSTITIAL_TASK


@dataclass(frozen=True)
class EnrollmentData:
    study: Study
    sessions: Sequence[ParticipantSessionRow]
    """In order of participant and part."""
    answer_counts: dict[int, AnswerCounts]
    """By participant id. A participant without records may be absent."""
    exclusions: dict[int, str | None]
    """The reason in the latest manual exclusion decision, by participant id."""
    interstitial_scripts: dict[int, str]
    """The events of the interstitial scripts as JSON, by script id."""
    interstitial_answers: Sequence[AnswerRow]
    """The answers to the interstitial scripts."""
    imported_conditions: dict[int, str]
    """By participant id. A participant with no imported condition, or with several, is absent."""


@dataclass(frozen=True)
class CollectedData:
    enrollment: EnrollmentData
    """It has `answer_counts` only if an exclusion rule needs them."""
    nouns: Sequence[str]
    targets: pd.DataFrame
    """One row for each target of an attempted script: TARGET_COLUMNS, and a column for each tag.

    `ask` is the kind of the probe's AnswerSpec, and `ask_json` all of it.
    """
    attempts: pd.DataFrame
    """The columns of `store.results.read_attempts`."""
    records: pd.DataFrame
    """Answers are JSON text, so that each of the few distinct values is decoded only once."""
    runs: pd.DataFrame
    stop_rules: pd.DataFrame
    """STOP_RULE_COLUMNS for each scored probe of the scripts that have a stopping rule."""


def _read_enrollment_data(
    connection: Connection, stored: StoredStudy, scope: DataScope, *, include_counts: bool = True
) -> EnrollmentData:
    interstitial_scripts = fetch_unnumbered_events(connection, stored.id, INTERSTITIAL_TASK)
    sessions = result_store.fetch_sessions(connection, scope)
    return EnrollmentData(
        stored.study,
        sessions,
        fetch_answer_counts(connection, stored, scope, sessions) if include_counts else {},
        result_store.fetch_exclusion_reasons(connection, scope),
        interstitial_scripts,
        result_store.fetch_answers(connection, scope, list(interstitial_scripts)),
        result_store.fetch_imported_conditions(connection, scope) if stored.study.imported else {},
    )


def load_enrollment_data(study_name: str) -> EnrollmentData:
    with begin_read() as connection:
        stored = fetch_study(connection, study_name)
        return _read_enrollment_data(connection, stored, DataScope(stored.id))


def load_recruiter_ids(study_name: str) -> dict[int, str]:
    """Return the recruiter ids by participant id."""
    with begin_read() as connection:
        return fetch_identities(connection, fetch_study(connection, study_name).id)


def _flag_conflicts(records: pd.DataFrame, conflicts: pd.DataFrame) -> pd.DataFrame:
    """Add the flag `conflict` to each record that has a row in `conflicts`."""
    if not conflicts.empty:
        trial_keys = pd.MultiIndex.from_frame(records[["play_id", "trial"]])
        has_conflict = trial_keys.isin(pd.MultiIndex.from_frame(conflicts))
        flags = records.loc[has_conflict, "flags"].fillna("")
        records.loc[has_conflict, "flags"] = (flags + " conflict").str.strip()
    return records


def read_collected_data(connection: Connection, stored: StoredStudy, scope: DataScope) -> CollectedData:
    records = result_store.read_records(connection, scope, include_raw_values=stored.study.imported)
    targets, stop_rules = build_script_tables(result_store.iterate_script_batches(connection, scope))
    rules = stored.study.exclude
    return CollectedData(
        _read_enrollment_data(
            connection, stored, scope, include_counts=any((rules.hidden, rules.pasted, rules.too_fast))
        ),
        stored.words,
        targets,
        result_store.read_attempts(connection, scope),
        _flag_conflicts(records, result_store.read_conflicts(connection, scope)),
        result_store.read_runs(connection, stored.id),
        stop_rules,
    )


def get_data_version(study_name: str) -> tuple[object, ...]:
    """Return a cheap cache key that changes whenever the study's responses may have. It depends on no clock."""
    with begin_read() as connection:
        return result_store.fetch_data_version(connection, fetch_study(connection, study_name).id)
