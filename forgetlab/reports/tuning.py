"""The results of tuning a memory policy to participants, and the effect of dropping events on accuracy."""

import pandas as pd

from forgetlab.analysis.proportions import compute_proportions
from forgetlab.analysis.reply_counts import WITHHELD_REASON
from forgetlab.reports.equivalence import MAX_PLOTTED_RUNS, MEASURE_COLUMNS, VERDICT_COLUMN, get_probe_axis_title
from forgetlab.reports.sections import DisplayColumn, ReportSection, build_lag_chart
from forgetlab.services.comparison import group_probes_by_series
from forgetlab.services.results import (
    ALL_SERIES,
    MAX_INITIAL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    load_run_names,
    memoize,
    select_first_rows,
    select_task_rows,
)
from forgetlab.services.series_names import HUMAN_SERIES, build_series_labels
from forgetlab.services.tuning import list_ineligible_series, list_winners, tabulate_winners
from forgetlab.tasks.base import Task

MAX_INITIAL_SPLIT_SERIES = 40
"""The most series that all panels of a chart together show by default."""
TUNING_NOTE = (
    "Each kind of memory is tuned by the least distance from people, on the scripts of the tuning half that all of its "
    "rivals have taken. All figures but the first are from the held-out half, which the search never saw. Where the "
    "best value lies at the edge of those tried, a wider search may do better."
)
SURVIVAL_NOTE = "The memory alone decides this curve, before the model reads anything."
TARGET_KEPT_NOTE = (
    "The target was in the prompt, so a fall here comes from how the model reads the events that were kept."
)
TARGET_DROPPED_NOTE = (
    "The target's showing was not in the prompt, but other events were. They can help or mislead the model, "
    "so accuracy here may lie above or below chance."
)


def format_search(tried_count: int, edge_parameters: tuple[str, ...]) -> str:
    return f"{tried_count}, {' and '.join(edge_parameters)} at the edge" if edge_parameters else str(tried_count)


WINNER_DISPLAY_COLUMNS = (
    DisplayColumn("Best run", "learner"),
    DisplayColumn("Tried", ("tried_count", "edge_parameters"), format_search),
    DisplayColumn("Distance when tuned", "tuning_distance", "{:.2f}".format),
    *MEASURE_COLUMNS,
    VERDICT_COLUMN,
    DisplayColumn("Scripts", ("tuning_scripts", "held_out_scripts"), "{} + {}".format),
)


@memoize
def build_tuning_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    results = apply_factors(results, task.label, series_filter)
    table = pd.DataFrame(tabulate_winners(results, task.label))
    if table.empty:
        return []
    note = TUNING_NOTE
    if any(run.missing for run in results.runs):
        note += " The search is unfinished, so these winners are provisional."
    findings: tuple[str, ...] = ()
    if ineligible_series := list_ineligible_series(results, task.label):
        findings = (f"Left out of the search, as outdated or since {WITHHELD_REASON}: {'; '.join(ineligible_series)}.",)
    return [ReportSection("Each memory, tuned to people", note, None, table, findings, WINNER_DISPLAY_COLUMNS)]


def _list_winning_series(results: StudyResults, task: Task) -> list[str]:
    return [winner.series for winner in list_winners(results, task.label)]


@memoize
def group_series_by_subject(
    results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES
) -> dict[str, list[str]]:
    """Return the series of the participants and of each run, by HUMAN_SERIES or the run's name."""
    series = select_first_rows(results, task, series_filter)
    subjects = series["run"].map(load_run_names(results)).astype("str").fillna(HUMAN_SERIES)
    return {str(subject): names.tolist() for subject, names in series["learner"].groupby(subjects, sort=False)}


def select_hidden_series(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> tuple[str, ...]:
    """Return the series that a chart omits by default: those of whole runs, in every condition and group.

    Participants and one run are always shown. Imported runs have priority, and then the winners of a search.
    """
    results = apply_factors(results, task.label, series_filter)
    series = select_first_rows(results, task.label, ALL_SERIES)

    def is_within_limits(rows: pd.DataFrame) -> bool:
        panel_series_count = len(rows.drop_duplicates(["run", "condition"]))
        return panel_series_count <= MAX_INITIAL_SERIES and len(rows) <= MAX_INITIAL_SPLIT_SERIES

    if is_within_limits(series):
        return ()
    imported_ids = {run.id for run in results.runs if run.plan.imported}
    winning_ids = set(series.loc[series["learner"].isin(_list_winning_series(results, task)), "run"])
    run_ids = sorted(
        series["run"].dropna().unique(), key=lambda run_id: (run_id not in imported_ids, run_id not in winning_ids)
    )
    for run_count in range(1, len(run_ids)):
        if not is_within_limits(series[~series["run"].isin(run_ids[run_count + 1 :])]):
            return tuple(series.loc[series["run"].isin(run_ids[run_count:]), "learner"])
    return ()


@memoize
def build_survival_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    """Plot the runs that dropped a target from the prompt; after a search, only its winners."""
    results = apply_factors(results, task.label, series_filter)
    probes = group_probes_by_series(results, task.label)
    plotted_series = [
        series
        for series in _list_winning_series(results, task) or probes.select_runs().index
        if series not in series_filter.hidden and not probes.rows[series]["target_in_context"].all()
    ][:MAX_PLOTTED_RUNS]
    if not plotted_series:
        return []
    rows = pd.concat(probes.rows[series].assign(learner=series) for series in plotted_series)
    rows = rows.dropna(subset="target_in_context")
    series_labels, x_title = build_series_labels(select_task_rows(results, task.label)), get_probe_axis_title(probes)
    sections = []

    def add_section(title: str, note: str, subset: pd.DataFrame, measure: str, y_title: str) -> None:
        if len(subset):
            points = compute_proportions(subset, ["learner", "x"], measure)
            chart = build_lag_chart(series_labels, points, x_title, y_title, is_proportion=True)
            sections.append(ReportSection(title, note, chart))

    is_kept = rows["target_in_context"].astype(bool)
    add_section("Survival", SURVIVAL_NOTE, rows, "target_in_context", "Share of targets kept")
    add_section("Accuracy with the target kept", TARGET_KEPT_NOTE, rows[is_kept], "correct", "Proportion correct")
    add_section(
        "Accuracy with the target dropped", TARGET_DROPPED_NOTE, rows[~is_kept], "correct", "Proportion correct"
    )
    return sections
