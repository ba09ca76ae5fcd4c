"""Trace a presentation that was repeated or interrupted to the probes that depend on it."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from forgetlab.services.scripts import load_events
from forgetlab.services.study_data import CollectedData

SHOWN_TWICE_PATTERN = "shown-twice|conflict"
"""A regular expression for the flags of a trial that was shown twice, and of the probes that depend on one."""
MIN_RULES_VERSION = 2
"""Parts that began under an earlier version keep the exclusions that they were collected under."""
TRIAL_KEY = ["play_id", "trial"]


def append_flag(rows: pd.DataFrame, labels: pd.Index, flag: str) -> None:
    """Add `flag` to the column `flags` of the rows with `labels`, in place."""
    if len(labels):
        flags = rows.loc[labels, "flags"]
        rows.loc[labels, "flags"] = flags.where(flags.str.contains(flag), (flags + f" {flag}").str.strip())


def select_current_rules(rows: pd.DataFrame, data: CollectedData) -> pd.DataFrame:
    """Return the rows whose `play_id` and `trial` lie in a part with at least MIN_RULES_VERSION."""
    trial_ranges = defaultdict(list)
    for session in data.enrollment.sessions:
        if session.rules_version >= MIN_RULES_VERSION:
            for play_id, start, stop in session.stretches:
                trial_ranges[play_id].append(range(start, stop))
    is_current = [
        any(trial in trial_range for trial_range in trial_ranges[play_id])
        for play_id, trial in zip(rows["play_id"].tolist(), rows["trial"].tolist(), strict=True)
    ]
    return rows[pd.Series(is_current, rows.index, dtype=bool)]


def _find_disturbed_trials(records: pd.DataFrame) -> pd.DataFrame:
    """Return `play_id`, `trial` and the `flag` that the probes which depend on that trial get."""
    records = records[records["flags"] != ""]
    flags = records["flags"]
    masks_by_flag = {
        # A probe waits for its answer, so only a timed display can pass unseen in a hidden tab.
        "study-hidden": flags.str.contains("hidden(?: |$)") & records["answer"].isna(),
        "study-cut-short": flags.str.contains("cut-short"),
        "study-shown-twice": flags.str.contains(SHOWN_TWICE_PATTERN),
    }
    return pd.concat(records.loc[mask, TRIAL_KEY].assign(flag=flag) for flag, mask in masks_by_flag.items())


def _iterate_dependents(data: CollectedData) -> Iterator[tuple[int, int, str]]:
    """Yield the attempt id, trial and flag of each probe that depends on a disturbed trial."""
    disturbed_trials = _find_disturbed_trials(data.records).merge(data.attempts[["play_id", "script_id", "task"]])
    records_by_script = defaultdict(list)
    for record in disturbed_trials.to_dict("records"):
        records_by_script[record["script_id"]].append(record)
    tasks = data.enrollment.study.get_tasks_by_label()
    for script_id, events in load_events(list(records_by_script)):
        for record in records_by_script[script_id]:
            for trial in tasks[record["task"]].find_dependent_probes(events, record["trial"]):
                yield record["play_id"], trial, record["flag"]


def find_dependent_rows(rows: pd.DataFrame, data: CollectedData) -> dict[str, pd.Index]:
    """Return, for each flag, the labels of the rows that depend on a disturbed trial."""
    if (data.records["flags"] == "").all():
        return {}
    dependents = pd.DataFrame(_iterate_dependents(data), columns=[*TRIAL_KEY, "flag"]).drop_duplicates()
    if dependents.empty:
        return {}
    candidates = rows.loc[rows["play_id"].isin(dependents["play_id"]), TRIAL_KEY].reset_index(names="label")
    matches = candidates.merge(select_current_rules(dependents, data))
    return {str(flag): pd.Index(group["label"]) for flag, group in matches.groupby("flag")}
