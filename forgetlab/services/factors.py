"""The factors of a study: the columns that its analyses can be filtered and split by."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from forgetlab.analysis.levels import CONDITION_NAME_PATTERN, Where, list_levels, resolve_column, resolve_levels
from forgetlab.analysis.reply_counts import REPLY_SUMMARY_COLUMNS, SERIES_KEYS, add_reply_summary, summarize_replies
from forgetlab.analysis.selection import GROUP_COLUMN, HUMAN_GROUP_COLUMN, match_rows
from forgetlab.core.errors import UserError
from forgetlab.services.dataset_views import get_dataset_view
from forgetlab.services.factor_table import SERIES_COLUMNS
from forgetlab.services.imported_columns import is_reserved_column
from forgetlab.services.reply_counts import summarize_study_replies
from forgetlab.services.responses import RESPONSE_COLUMNS
from forgetlab.services.results import (
    MAX_GROUPS,
    MAX_INITIAL_SERIES,
    SeriesFilter,
    StudyResults,
    get_factor_table,
    memoize,
    select_task_rows,
)

MAX_UNNAMED_CONDITIONS = 4
"""A between-participant column with more levels, such as age, is a condition only if its name says so."""
FIT_INPUT_PATTERN = re.compile(
    r"participant|script|lag|delay_s|correct|foil|excluded|sequence|step|outcome|sd|(estimate|truth)(_\d+)?"
)
"""Matches the columns that a fit reads, so a group's value must not overwrite them."""


@memoize
def list_varying_columns(results: StudyResults, task: str) -> list[str]:
    """Return the columns with several levels in `task`: `condition`, the task's and the study's own, and the rest."""
    columns = get_factor_table(results).list_varying_columns(task)
    return sorted(columns, key=lambda name: (name != "condition", name in RESPONSE_COLUMNS, name != "lag"))


@memoize
def list_column_levels(results: StudyResults, task: str, column: str) -> list[str]:
    return get_factor_table(results).list_levels(column, task)


@memoize
def list_factors(results: StudyResults, task: str) -> dict[str, list[str]]:
    """Return the levels of `condition`, of `lag` and of each column of the task or study that has 2 to MAX_GROUPS."""
    table = get_factor_table(results)
    levels_by_column = {
        column: table.list_levels(column, task)
        for column in list_varying_columns(results, task)
        if column in ("condition", "lag") or column not in RESPONSE_COLUMNS
    }
    return {column: levels for column, levels in levels_by_column.items() if 2 <= len(levels) <= MAX_GROUPS}


@memoize
def _list_own_factors(results: StudyResults, task: str) -> dict[str, int]:
    """Return the level count of each factor that the researcher defined, in an imported file or a trial table."""
    table = get_factor_table(results)
    output_columns = results.study.get_tasks_by_label()[task].list_output_columns()
    columns = [*table.imported_columns, *(column.name for column in output_columns)]
    level_counts = {
        column: len(table.list_levels(column, task))
        for column in columns
        if column in table.rows and (column in table.imported_columns or not is_reserved_column(column))
    }
    return {column: count for column, count in level_counts.items() if 2 <= count <= MAX_GROUPS}


@memoize
def get_default_split(results: StudyResults, task: str) -> tuple[str, ...]:
    """Return the imported column that holds the conditions, if any: one named so, or else a between-participant one.

    The study of a public data set may have a split of its own.
    """
    if dataset_split := get_dataset_view(results.study).split:
        return dataset_split
    table = get_factor_table(results)
    level_counts = {
        column: count for column, count in _list_own_factors(results, task).items() if column in table.imported_columns
    }
    for column, count in level_counts.items():
        if CONDITION_NAME_PATTERN.fullmatch(column) and count <= MAX_INITIAL_SERIES:
            return (column,)
    for column, count in level_counts.items():
        if count <= MAX_UNNAMED_CONDITIONS:
            rows = table.rows.loc[table.rows["excluded"].isna(), ["participant", column]].dropna(subset="participant")
            participants = rows.drop_duplicates()["participant"]
            if participants.is_unique and len(participants) > count:
                return (column,)
    return ()


@memoize
def list_pooled_factors(results: StudyResults, task: str, where: Where, by: tuple[str, ...]) -> list[str]:
    """Return the researcher's factors that have several levels within a series, under `where` and `by`."""
    columns = [column for column in _list_own_factors(results, task) if column not in by]
    if not (columns and (where or by)):
        return columns
    rows = select_task_rows(results, task, SeriesFilter(where=where, by=by))
    level_counts = rows.groupby("learner")[columns].nunique().max()
    return [column for column in columns if level_counts[column] > 1]


def resolve_series_filter(results: StudyResults, where: Where = (), by: Sequence[str] = ()) -> SeriesFilter:
    """Return the filter with the study's own spellings. Raise UserError if it is invalid or matches no response."""
    table = get_factor_table(results)
    series_filter = SeriesFilter(where=table.resolve_where(where), by=table.resolve_by(by))
    row_filter, tasks = SeriesFilter(where=series_filter.where), results.study.get_tasks_by_label()
    if where and all(select_task_rows(results, task, row_filter).empty for task in tasks):
        raise UserError(f"No included response has {describe_where(series_filter.where)}.")
    return series_filter


def describe_pooled_factors(
    results: StudyResults, series_filter: SeriesFilter, remedy: str = "separate them with --by or --where"
) -> str:
    """Return a sentence if `series_filter` pools the conditions of an imported study, and otherwise ""."""
    for task in results.study.get_tasks_by_label():
        for column in get_default_split(results, task):
            if column in list_pooled_factors(results, task, series_filter.where, series_filter.by):
                levels = ", ".join(list_column_levels(results, task, column))
                return f"This pools the values of {column!r} ({levels}); {remedy}."
    return ""


def describe_where(where: Where) -> str:
    return ", and ".join(f"{column} = {' or '.join(levels) or 'no remaining value'}" for column, levels in where)


def filter_responses(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """Return the rows of any table that match `where`. Raise UserError if it is invalid or matches no row.

    For a study, `select_task_rows` and `select_responses` also carry participants' factors over to models.
    """
    if not where:
        return rows
    columns = [(resolve_column(name, list(map(str, rows.columns))), values) for name, values in where]
    where = tuple((column, resolve_levels(column, values, list_levels(rows[column]))) for column, values in columns)
    is_match = match_rows(rows, where)
    if not is_match.any():
        raise UserError(f"No row has {describe_where(where)}.")
    return rows[is_match]


def select_responses(results: StudyResults, series_filter: SeriesFilter) -> pd.DataFrame:
    """Return every task's responses under a resolved filter, as a table that a fit can group by `series_filter.by`.

    A response is repeated for each group that it is in, with that group's values. The number of groups has no limit.
    """
    by = [name for name in series_filter.by if name not in SERIES_COLUMNS and not FIT_INPUT_PATTERN.fullmatch(name)]
    if not (series_filter.where or by):
        return results.responses
    table, task_tables = get_factor_table(results), []
    for task in results.study.get_tasks_by_label():
        selection = table.select_rows(task, series_filter.where, by)
        group_values = selection.groups.take(selection.rows[GROUP_COLUMN].cat.codes.to_numpy(int)).reset_index(
            drop=True
        )
        task_tables.append(selection.rows.drop(columns=[GROUP_COLUMN, HUMAN_GROUP_COLUMN]).assign(**group_values))
    return pd.concat(task_tables, ignore_index=True)


def fit_selected_responses(
    results: StudyResults, series_filter: SeriesFilter, fit: Callable[..., pd.DataFrame]
) -> pd.DataFrame:
    """Return `fit(table, by=...)` for the table of `select_responses`, with each run's complete reply counts."""
    responses = select_responses(results, series_filter)
    fits = fit(responses, by=series_filter.by)
    if responses is results.responses:
        return fits
    summary_columns = [name for name in REPLY_SUMMARY_COLUMNS if name not in series_filter.by]
    return add_reply_summary(fits.drop(columns=summary_columns, errors="ignore"), summarize_study_replies(results))


def count_selected_replies(results: StudyResults, series_filter: SeriesFilter) -> pd.DataFrame:
    """Return the table of `summarize_study_replies` for each group. `verdict_status` remains that of the whole run."""
    summary = summarize_study_replies(results)
    by = [name for name in series_filter.by if name not in summary]
    if not (series_filter.where or by):
        return summary.copy()
    rows = select_responses(results, series_filter)
    groups = rows.groupby(by, dropna=False) if by else [((), rows)]
    tables = []
    for values, group in groups:
        levels: dict[str, Any] = dict(zip(by, values, strict=True))
        tables.append(summarize_replies(group).assign(**levels))
    counts = pd.concat(tables).drop(columns="verdict_status")
    table = summary[["learner", *SERIES_KEYS, "verdict_status"]].merge(counts)
    return table[["learner", *SERIES_KEYS, *by, *REPLY_SUMMARY_COLUMNS]]
