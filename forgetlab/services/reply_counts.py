"""Each series' excluded replies, backends and outdated measurement, and whether it may get a verdict."""

from typing import Any

import pandas as pd

from forgetlab.analysis.reply_counts import REPLY_SUMMARY_COLUMNS, SERIES_KEYS, VerdictStatus, summarize_replies
from forgetlab.analysis.selection import GROUP_COLUMN, HUMAN_GROUP_COLUMN
from forgetlab.services.results import StudyResults, drop_filler_duplicates, load_run_names, memoize
from forgetlab.services.series_names import name_series


@memoize
def summarize_study_replies(results: StudyResults) -> pd.DataFrame:
    """Return the table of `summarize_replies` with the column `learner`, including series with no included reply."""
    if results.superset:
        summary = summarize_study_replies(results.superset)
        if results.groups is None:
            return summary
        # Each group repeats its run's counts, so that no filter can give a verdict to a run that has none.
        series = results.responses[[*SERIES_KEYS, GROUP_COLUMN, HUMAN_GROUP_COLUMN]].drop_duplicates()
        summary = summary.drop(columns="learner").merge(series)
    else:
        summary = summarize_replies(drop_filler_duplicates(results.study, results.responses))
    summary.insert(0, "learner", name_series(summary, load_run_names(results)))
    return summary


def summarize_task_replies(results: StudyResults, task: str) -> pd.DataFrame:
    """Return the task's rows of `summarize_study_replies`, indexed by series name."""
    summary = summarize_study_replies(results)
    return summary[summary["task"] == task].set_index("learner")


def get_reply_summary(results: StudyResults, task: str, series: str) -> dict[str, Any]:
    """Return the REPLY_SUMMARY_COLUMNS of a run's series."""
    summary = summarize_task_replies(results, task)
    (row,) = summary.loc[[series], list(REPLY_SUMMARY_COLUMNS)].to_dict("records")
    return {str(name): value for name, value in row.items()}


@memoize
def list_withheld_series(results: StudyResults, task: str) -> list[str]:
    """Return the series that get no verdict."""
    summary = summarize_task_replies(results, task)
    return list(summary.index[summary["verdict_status"] == VerdictStatus.WITHHELD])
