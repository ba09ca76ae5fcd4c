"""Measures of free recall. A subject is a participant, or for a model a script.

Each `count_*` function takes responses with the column `learner`, and returns `actual` and `possible` for each subject
and each value of the measure's x column. The definitions are those of psifr (Morton, 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy import special

from forgetlab.analysis.clustering import get_sampling_units
from forgetlab.analysis.proportions import compute_wilson_intervals
from forgetlab.analysis.quantiles import compute_t_quantile

SUBJECT_KEY = ["learner", "subject"]
RECALL_KEY = [*SUBJECT_KEY, "script", "trial"]


def _select_scored_rows(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rows = rows.loc[rows["correct"].notna(), ["learner", "participant", "script", "trial", *columns]]
    return rows.assign(subject=get_sampling_units(rows))


def _count_by_position(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = _select_scored_rows(rows, ["position", column]).astype({"position": int, column: float})
    groups = rows.groupby([*SUBJECT_KEY, "position"])[column]
    return groups.agg(actual="sum", possible="count").astype(int).reset_index()


def count_serial_positions(rows: pd.DataFrame) -> pd.DataFrame:
    """Count the recalled words at each `position`, out of those studied."""
    return _count_by_position(rows, "correct")


def count_first_recalls(rows: pd.DataFrame) -> pd.DataFrame:
    """Count the recalls whose first correct word has each `position`, out of those with any correct word."""
    return _count_by_position(rows, "first_recall")


def count_transitions(rows: pd.DataFrame) -> pd.DataFrame:
    """Count the transitions of each `serial_lag`, out of those at which it was available (Kahana, 1996).

    A transition is between two successive outputs that are both first recalls of list words. A lag is available if its
    word is in the list and not yet recalled.
    """
    words = _select_scored_rows(rows, ["position", "output_position"]).astype({"position": int})
    words = words.assign(recall=words.groupby(RECALL_KEY).ngroup(), output=words["output_position"].astype(float))
    subjects = words.drop_duplicates("recall").set_index("recall")[SUBJECT_KEY].sort_index()
    list_length = int(words["position"].to_numpy().max(initial=1))
    # A row for each recall and a column for each position: infinite if not recalled, and NaN if absent from `rows`.
    outputs = np.full((len(subjects), list_length), np.nan)
    outputs[words["recall"], words["position"] - 1] = words["output"].fillna(np.inf)
    has_successor = [np.isin(recall_outputs + 1, recall_outputs) for recall_outputs in outputs]
    has_transition = np.isfinite(outputs) & np.array(has_successor, bool).reshape(outputs.shape)
    tables = []
    for lag in range(1 - list_length, list_length):
        origins = np.arange(max(0, -lag), min(list_length, list_length - lag))
        origin_outputs, destination_outputs = outputs[:, origins], outputs[:, origins + lag]
        is_possible = has_transition[:, origins] & (destination_outputs > origin_outputs)
        is_actual = is_possible & (destination_outputs == origin_outputs + 1)
        tables.append(subjects.assign(serial_lag=lag, actual=is_actual.sum(axis=1), possible=is_possible.sum(axis=1)))
    return pd.concat(tables).groupby([*SUBJECT_KEY, "serial_lag"], as_index=False).sum()


def count_prior_list_intrusions(rows: pd.DataFrame) -> pd.DataFrame:
    """Count the recalls with a word of the list `list_lag` lists earlier, out of those that have such a list.

    The column `intrusions` counts the words.
    """
    recalls = _select_scored_rows(rows, ["prior_lists", "intrusion_list_lags"]).drop_duplicates(RECALL_KEY)
    counts = []
    for learner, subject, prior_list_count, lag_text in zip(
        *(recalls[name] for name in (*SUBJECT_KEY, "prior_lists", "intrusion_list_lags")), strict=True
    ):
        intrusion_lags = lag_text.split() if isinstance(lag_text, str) else []
        for list_lag in range(1, int(prior_list_count) + 1):
            word_count = intrusion_lags.count(str(list_lag))
            counts.append((learner, subject, list_lag, int(word_count > 0), 1, word_count))
    count_columns = ["list_lag", "actual", "possible", "intrusions"]
    table = pd.DataFrame(counts, columns=[*SUBJECT_KEY, *count_columns]).astype(dict.fromkeys(count_columns, int))
    return table.groupby([*SUBJECT_KEY, "list_lag"], as_index=False).sum()


@dataclass(frozen=True)
class RecallMeasure:
    x_column: str
    count_by_subject: Callable[[pd.DataFrame], pd.DataFrame]

    def compute_by_subject(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the counts, and their ratio `value`, which is NaN where nothing was possible."""
        counts = self.count_by_subject(rows)
        return counts.assign(value=counts["actual"] / counts["possible"])

    def compute_means(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return each series' unweighted mean `value` over its `subjects`, its 95% interval, and the summed counts."""
        table = self.compute_by_subject(rows).dropna(subset="value").drop(columns="subject")
        groups = table.groupby(["learner", self.x_column])
        totals, subject_counts = groups.sum().drop(columns="value"), groups.size()
        t_correction = (compute_t_quantile(subject_counts - 1) / special.ndtri(0.975)) ** 2
        variance = groups["value"].var() / subject_counts * t_correction
        means = compute_wilson_intervals(groups["value"].mean(), variance, totals["possible"])
        return means.drop(columns="n").assign(subjects=subject_counts).join(totals).reset_index()


SERIAL_POSITION = RecallMeasure("position", count_serial_positions)
FIRST_RECALL = RecallMeasure("position", count_first_recalls)
LAG_CRP = RecallMeasure("serial_lag", count_transitions)
PRIOR_LIST_INTRUSIONS = RecallMeasure("list_lag", count_prior_list_intrusions)
