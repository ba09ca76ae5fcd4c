"""The responses and participants that leave the store: redacted, unless the private copy is requested."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from forgetlab.services.derivation.assembly import ResponseTable
from forgetlab.services.participants import load_participants
from forgetlab.services.redaction import list_withdrawn_participants, load_redactor
from forgetlab.services.responses import build_frame_with_replies, load_response_table
from forgetlab.services.scores import add_score_columns
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study

BATCH_ROW_COUNT = 50_000


def _load_exported_table(study_name: str, *, ids: bool) -> ResponseTable:
    table = load_response_table(study_name)
    if ids:
        return table
    is_withdrawn = table.rows["participant"].isin(list_withdrawn_participants(table.rows)).to_numpy(bool)
    if is_withdrawn.any():
        table = table.select_rows(~is_withdrawn)
    reasons = load_redactor(study_name).redact_column(table.rows["excluded"])
    return replace(table, rows=table.rows.assign(excluded=reasons))


def _build_exported_frame(table: ResponseTable) -> pd.DataFrame:
    # With Int8, a user's arithmetic such as 100 * correct.sum() would overflow silently.
    return build_frame_with_replies(table).astype({"correct": "Int64"})


@pin_snapshot()
def load_exported_responses(study_name: str, *, ids: bool = False) -> pd.DataFrame:
    """Unless `ids`, drop the rows of withdrawn participants, and redact secrets in exclusion reasons."""
    return _build_exported_frame(_load_exported_table(study_name, ids=ids))


def iterate_exported_responses(study_name: str, *, ids: bool = False) -> Iterator[pd.DataFrame]:
    """Yield `load_exported_responses` in at least one batch. Consume it within one `pin_snapshot` block."""
    table = _load_exported_table(study_name, ids=ids)
    for start in range(0, max(len(table.rows), 1), BATCH_ROW_COUNT):
        yield _build_exported_frame(table.select_rows(slice(start, start + BATCH_ROW_COUNT)))


@pin_snapshot()
def load_exported_participants(study_name: str, *, ids: bool = False, include_scores: bool = True) -> pd.DataFrame:
    """Unless `ids`, omit recruiter ids, blank the data of withdrawn participants, and redact secrets in free text.

    `include_scores` adds the per-person scores, for which the responses are loaded.
    """
    participants = load_participants(study_name, ids=ids)
    if include_scores:
        participants = add_score_columns(participants, get_study(study_name).study)
    return participants if ids else load_redactor(study_name).redact_participants(participants)
