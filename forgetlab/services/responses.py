"""Responses: one scored row for each target, derived from the records of participants and models."""

import pandas as pd

from forgetlab.services.derivation.assembly import ResponseTable, assemble_responses
from forgetlab.services.derivation.cache import is_cacheable, update_segments
from forgetlab.services.derivation.columns import RESPONSE_COLUMNS as RESPONSE_COLUMNS
from forgetlab.services.derivation.scoring import score_attempts
from forgetlab.services.derivation.segments import concatenate_segments
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import fetch_study
from forgetlab.services.study_data import read_collected_data
from forgetlab.store.database import begin_read
from forgetlab.store.results import DataScope, read_raw_replies, read_runs


@pin_snapshot()
def load_responses(
    study_name: str,
    participant: int | None = None,
    run_script: tuple[int, int] | None = None,
    *,
    include_raw_replies: bool = True,
) -> pd.DataFrame:
    """Return a study's responses without previews; or those of `participant`; or those of `run_script`.

    `run_script` is a run id and a script number. Without `include_raw_replies`, the column `raw_reply` is empty:
    no analysis reads it, and with thinking it can be larger than all the rest.
    """
    table = load_response_table(study_name, participant, run_script)
    return build_frame_with_replies(table) if include_raw_replies else table.build_frame()


@pin_snapshot()
def load_response_table(
    study_name: str, participant: int | None = None, run_script: tuple[int, int] | None = None
) -> ResponseTable:
    """Return the rows of `load_responses` in compact form."""
    with begin_read() as connection:
        stored = fetch_study(connection, study_name)
        scope = DataScope(stored.id, participant, run_script)
        if scope == DataScope(stored.id) and is_cacheable(stored.study):
            segment = concatenate_segments(update_segments(connection, stored))
        else:
            segment = score_attempts(read_collected_data(connection, stored, scope))
        return assemble_responses(stored.study, segment, read_runs(connection, stored.id))


def build_frame_with_replies(table: ResponseTable) -> pd.DataFrame:
    """Return `table.build_frame()` with its raw replies. Call it in the snapshot in which `table` was loaded."""
    frame = table.build_frame()
    attempt_ids = table.attempts["play_id"].to_numpy(int)[table.attempt_indices]
    with begin_read() as connection:
        replies = read_raw_replies(connection, pd.unique(attempt_ids[frame["run"].notna()]).tolist())
    if len(replies):
        keys = pd.DataFrame({"play_id": attempt_ids, "trial": frame["trial"].to_numpy(int)})
        frame["raw_reply"] = keys.merge(replies, how="left")["raw_reply"]
    return frame
