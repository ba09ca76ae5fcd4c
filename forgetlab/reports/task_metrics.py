"""A task's own charts and summary measures, for every series."""

import numpy as np
import pandas as pd

from forgetlab.analysis.proportions import compute_proportions
from forgetlab.analysis.quantiles import compute_t_quantile
from forgetlab.charts.means import plot_means
from forgetlab.charts.scores import plot_score_distribution
from forgetlab.charts.style import to_chart_spec
from forgetlab.reports.sections import SERIES_COLUMN, DisplayColumn, ReportSection, declare_interval_column
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    load_run_names,
    memoize,
    select_task_rows,
)
from forgetlab.services.scores import ATTEMPT_KEY, compute_task_scores
from forgetlab.services.series_names import build_series_labels, name_series
from forgetlab.tasks.base import Task

MAX_SCORE_THRESHOLDS = 21
"""The most points of one series in the chart of scores."""


def _select_series_scores(
    results: StudyResults, task: Task, series_filter: SeriesFilter, included_rows: pd.DataFrame
) -> pd.DataFrame | None:
    """Return the `score` of each attempt in the series of `included_rows`, or None if a series has partial ones."""
    all_rows = results.responses[results.responses["task"] == task.label]
    rows = apply_factors(results, task.label, series_filter).responses
    rows = rows[rows["task"] == task.label]
    rows = rows.assign(learner=name_series(rows, load_run_names(results)))
    rows = rows[rows["learner"].isin(included_rows["learner"])]
    if series_filter.matched:
        rows = rows[rows["script"].isin(included_rows["script"])]
    attempts = rows.groupby(["learner", *ATTEMPT_KEY], dropna=False, sort=False).size().reset_index(name="row_count")
    whole_attempts = attempts.merge(all_rows.groupby(ATTEMPT_KEY, dropna=False).size().reset_index(name="row_count"))
    if len(whole_attempts) < len(attempts):
        return None
    return attempts.merge(compute_task_scores(results.study, task, all_rows)[[*ATTEMPT_KEY, "score"]])


def _compute_score_distribution(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each series' proportion of scores that are at least `x`."""
    thresholds = np.unique(scores["score"])
    if len(thresholds) > MAX_SCORE_THRESHOLDS:
        thresholds = np.quantile(thresholds, np.linspace(0, 1, MAX_SCORE_THRESHOLDS), method="nearest")
    comparisons = scores.merge(pd.DataFrame({"x": thresholds}), how="cross")
    comparisons["is_reached"] = comparisons["score"] >= comparisons["x"]
    return compute_proportions(comparisons, ["learner", "x"], "is_reached")


def _build_score_section(
    results: StudyResults, task: Task, series_filter: SeriesFilter, rows: pd.DataFrame
) -> ReportSection:
    scores = _select_series_scores(results, task, series_filter, rows)
    if scores is None:
        return ReportSection(task.score_title, "A score needs whole attempts; the filter or split keeps only parts.")
    table = scores.groupby("learner", sort=False)["score"].agg(score="mean", sem="sem", scored="count", attempts="size")
    half_width = table.pop("sem") * compute_t_quantile(table["scored"] - 1)
    table["missing"] = table.pop("attempts") - table["scored"]
    table = table.assign(score_low=table["score"] - half_width, score_high=table["score"] + half_width)
    chart = None
    if table["scored"].any():
        scores = scores.dropna(subset="score")
        scored_rows = rows.merge(scores[["learner", *ATTEMPT_KEY]])
        points = build_series_labels(scored_rows).merge(_compute_score_distribution(scores))
        chart = to_chart_spec(plot_score_distribution(points, task.score_title))
    return ReportSection(
        task.score_title,
        "One score for each person, and for each script that a model took. It is missing if the attempt is unfinished, "
        "or if a response up to its stop is excluded.",
        chart,
        table.reset_index(),
        display_columns=[
            SERIES_COLUMN,
            declare_interval_column("Mean (95% interval)", "score"),
            DisplayColumn("Scores", "scored", "{:,}".format),
            DisplayColumn("Missing", "missing", "{:,}".format),
        ],
    )


@memoize
def build_task_metric_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    rows = select_task_rows(results, task.label, series_filter)
    if rows.empty:
        return []
    sections = [_build_score_section(results, task, series_filter, rows)] if task.score_title else []
    for metric in task.compute_metrics(rows):
        if len(metric.points):
            points = build_series_labels(rows).merge(metric.points)
            chart = plot_means(points, metric.x_title, metric.y_title, metric.is_proportion, log=metric.is_log)
            sections.append(ReportSection(metric.title, chart=to_chart_spec(chart)))
    summaries = {
        series: task.compute_summary(series_rows) for series, series_rows in rows.groupby("learner", sort=False)
    }
    table = pd.DataFrame(summaries).T.astype(float).dropna(axis=1, how="all")
    if table.size:
        sections.append(
            ReportSection(
                "Overall",
                table=table.rename_axis("learner").reset_index(),
                findings=tuple(task.list_summary_notes(rows)),
                display_columns=[
                    SERIES_COLUMN,
                    *(DisplayColumn(name, name, "{:.2f}".format) for name in table.columns),
                ],
            )
        )
    return sections
