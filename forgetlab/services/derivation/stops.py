"""Marking the responses that follow a stop. A model answers every probe, so its stop is found afterwards."""

import pandas as pd

from forgetlab.services.derivation.disturbances import append_flag
from forgetlab.services.study_data import CollectedData
from forgetlab.trials.stopping import AFTER_STOP_FLAG, apply_stopping_rules


def mark_stopped_rows(rows: pd.DataFrame, data: CollectedData) -> None:
    """Flag the `rows` after a stop, and add the column `is_after_stop`, in place.

    A model's missing answer is no error; a participant's is, as in the browser.
    """
    rows["is_after_stop"] = False
    if data.stop_rules.empty or "correct" not in rows:
        return
    probes = rows[["play_id", "script_id", "trial", "run", "correct"]].reset_index(names="label")
    probes = probes.merge(data.stop_rules, on=["script_id", "trial"])
    probes["is_error"] = (probes["correct"] == 0) | (probes["run"].isna() & probes["correct"].isna())
    stopped_labels = pd.Index(probes.loc[apply_stopping_rules(probes), "label"])
    append_flag(rows, stopped_labels, AFTER_STOP_FLAG)
    rows.loc[stopped_labels, "is_after_stop"] = True
