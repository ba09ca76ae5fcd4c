"""Counts of the replies that a model refused, that were truncated, or that could not be parsed."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.grouping import NothingToFitError, is_forgetlab_export, select_rows
from forgetlab.core.tables import (
    find_column,
    has_column,
    map_distinct_cells,
    parse_booleans,
    to_group_labels,
    to_text_cells,
)

EXCLUDED_STATUSES = ("refused", "truncated", "unparsed")
"""The values of `reply_status` that are excluded."""
MAX_EXCLUDED_SHARE = 0.05
WITHHELD_REASON = f"over {MAX_EXCLUDED_SHARE:.0%} of the replies are excluded"
ALL_EXCLUDED_WARNING = "Not fitted: too few replies remain after the exclusions."
SERIES_KEYS = ("task", "condition", "run")
REPLY_COUNT_COLUMNS = frozendict(
    dict.fromkeys(("replies", *EXCLUDED_STATUSES), "Int64")
    | dict.fromkeys(("excluded_share", "accuracy", "accuracy_excluded_wrong"), "float")
    | {"verdict_status": "str"}
)
"""The dtype of each column that `count_replies` returns."""
REPLY_SUMMARY_COLUMNS = frozendict(REPLY_COUNT_COLUMNS | {"outdated": "str", "backends": "object"})
MODEL_ROW_COLUMNS = (*SERIES_KEYS, "script", "trial", "reply_status", "backend", "outdated", "correct", "target")
BACKEND_COLUMNS = ("backend", "replies", "accuracy")


class VerdictStatus(StrEnum):
    """The values of the column `verdict_status`."""

    ALLOWED = auto()
    WITHHELD = auto()
    """Over MAX_EXCLUDED_SHARE of the replies are excluded, so the rest may be a biased sample."""


def count_replies(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return the columns `by` and REPLY_COUNT_COLUMNS for each group.

    `rows` has a row for each target, with `reply_status`, `correct` and `has_target`, and with `script` and `trial`,
    which identify its reply within a group. Counts are of replies, and accuracies are over the rows with a target.
    """
    is_first_row = ~rows.duplicated([*by, "script", "trial"])
    is_excluded = rows["reply_status"].isin(EXCLUDED_STATUSES)
    scores = rows["correct"].astype(float).mask(is_excluded)
    terms = rows[list(by)].assign(
        replies=is_first_row,
        **{status: is_first_row & rows["reply_status"].isin([status]) for status in EXCLUDED_STATUSES},
        accuracy=scores,
        accuracy_excluded_wrong=scores.mask(is_excluded & rows["has_target"], 0.0),
    )
    reductions = dict.fromkeys(("replies", *EXCLUDED_STATUSES), "sum")
    reductions |= dict.fromkeys(("accuracy", "accuracy_excluded_wrong"), "mean")
    counts = terms.groupby(list(by), dropna=False, sort=False).agg(reductions)
    counts["excluded_share"] = counts[list(EXCLUDED_STATUSES)].sum(axis=1) / counts["replies"]
    is_withheld = counts["excluded_share"] > MAX_EXCLUDED_SHARE
    counts["verdict_status"] = np.where(is_withheld, VerdictStatus.WITHHELD, VerdictStatus.ALLOWED)
    return counts[list(REPLY_COUNT_COLUMNS)].astype(dict(REPLY_COUNT_COLUMNS)).reset_index()


def _read_model_rows(responses: pd.DataFrame) -> pd.DataFrame:
    """Return the models' rows with typed columns. An export that was read from a file may hold only text."""
    populations = responses[find_column(responses, "population")]
    is_model = map_distinct_cells(populations, lambda cells: to_text_cells(cells).str.lower() == "model")
    model_rows = select_rows(responses, is_model, MODEL_ROW_COLUMNS)

    def get_cells(name: str) -> pd.Series:
        if has_column(responses, name):
            return model_rows[find_column(model_rows, name)]
        return pd.Series(index=model_rows.index, dtype="str", name=name)

    rows = pd.DataFrame(
        {name: to_group_labels(get_cells(name)) for name in (*SERIES_KEYS, "script", "trial")}
        | {name: to_text_cells(get_cells(name)) for name in ("reply_status", "backend", "outdated")}
        | {"correct": parse_booleans(get_cells("correct"))}
    )
    if not (has_column(responses, "script") and has_column(responses, "trial")):
        rows["trial"] = np.arange(len(rows))
    rows["has_target"] = to_text_cells(get_cells("target")) != "" if has_column(responses, "target") else True
    return rows


def summarize_replies(responses: pd.DataFrame) -> pd.DataFrame:
    """Return SERIES_KEYS and REPLY_SUMMARY_COLUMNS for each task, condition and run in forgetlab's `responses`.

    Every reply counts, also one whose matched participant is excluded. `backends` is empty unless the run had several,
    in any of its tasks and conditions; it then has a dictionary of BACKEND_COLUMNS for each one in this series.
    """
    rows = _read_model_rows(responses)
    if rows.empty:
        return rows.reindex(columns=[*SERIES_KEYS, *REPLY_SUMMARY_COLUMNS]).astype(dict(REPLY_SUMMARY_COLUMNS))
    rows["series"] = rows.groupby(list(SERIES_KEYS), dropna=False, sort=False).ngroup()
    summary = count_replies(rows, ["series"]).merge(
        rows.drop_duplicates("series")[["series", *SERIES_KEYS, "outdated"]], on="series"
    )
    rows = rows[rows["backend"] != ""]
    rows = rows[rows.groupby("run", dropna=False)["backend"].transform("nunique") > 1]
    backend_counts = count_replies(rows, ["series", "backend"])
    backends = {
        series: counts[list(BACKEND_COLUMNS)].astype(object).where(pd.notna, None).to_dict("records")
        for series, counts in backend_counts.groupby("series")
    }
    summary["backends"] = pd.Series([backends.get(series, []) for series in summary["series"]], dtype=object)
    return summary[[*SERIES_KEYS, *REPLY_SUMMARY_COLUMNS]]


def _build_series_index(table: pd.DataFrame) -> pd.MultiIndex:
    """Return SERIES_KEYS as text, since a label's type depends on the rows that it was parsed with."""
    return pd.MultiIndex.from_arrays(
        [
            to_text_cells(table[find_column(table, name)]) if has_column(table, name) else [""] * len(table)
            for name in SERIES_KEYS
        ]
    )


def fit_with_reply_summary(
    compute_fits: Callable[[], pd.DataFrame],
    table: pd.DataFrame,
    group_columns: Sequence[str],
    *,
    required_column: str,
    unfitted_rows: Sequence[Mapping[str, Any]],
) -> pd.DataFrame:
    """Return `compute_fits()`. If `table` holds forgetlab's responses, add each series' REPLY_SUMMARY_COLUMNS.

    The fit applies to the rows with a value in `required_column`. A series that has excluded replies among them, and
    that `compute_fits` omits, gets `unfitted_rows`. The added columns are missing for participants.
    """
    if not (has_column(table, "reply_status") and has_column(table, required_column) and is_forgetlab_export(table)):
        return compute_fits()
    statuses = table[find_column(table, "reply_status")]
    is_excluded = map_distinct_cells(statuses, lambda cells: to_text_cells(cells).isin(EXCLUDED_STATUSES))
    if not is_excluded.any():
        return add_reply_summary(compute_fits(), summarize_replies(table))
    excluded_rows = select_rows(table, is_excluded, [required_column, *group_columns])
    excluded_rows = excluded_rows[to_text_cells(excluded_rows[find_column(table, required_column)]) != ""]
    labels = pd.DataFrame({name: to_group_labels(excluded_rows[name]) for name in group_columns}).drop_duplicates()
    unfitted = labels.merge(pd.DataFrame(unfitted_rows), how="cross")
    try:
        fits = compute_fits()
    except NothingToFitError:
        if unfitted.empty:
            raise
        fits = unfitted
    unfitted = unfitted[~_build_series_index(unfitted).isin(_build_series_index(fits))]
    if len(unfitted):
        fits = pd.concat([fits, unfitted], ignore_index=True)
    return add_reply_summary(fits, summarize_replies(table))


def add_reply_summary(fits: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Add the REPLY_SUMMARY_COLUMNS that `fits` lacks, from `summary`, a result of `summarize_replies`."""
    summary = summary.set_axis(_build_series_index(summary)).reindex(_build_series_index(fits)).set_axis(fits.index)
    return fits.assign(**{name: summary[name] for name in REPLY_SUMMARY_COLUMNS if name not in fits})
