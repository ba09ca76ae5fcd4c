"""Sections that show runs against a baseline memory, and the levels of a factor against each other."""

from collections.abc import Sequence

import pandas as pd

from forgetlab.analysis.levels import Where
from forgetlab.charts.contrasts import plot_differences
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_count
from forgetlab.evaluation.prompt_sizes import PROMPT_TOKEN_UNIT
from forgetlab.reports.sections import DisplayColumn, ReportSection, build_lag_chart, format_interval
from forgetlab.services.contrast_scores import has_stopping_rule
from forgetlab.services.contrasts import NothingToContrastError, compare_conditions, compare_runs
from forgetlab.services.results import MAX_INITIAL_SERIES, StudyResults

MEASURE_TITLES = frozendict(accuracy="Accuracy", kl="KL from the truth", score="Score")
MAX_CHART_ROWS = 16
RUN_NOTE = (
    "Each run minus the same model under the reference memory, on the same trials, with seeds pooled. Intervals "
    "resample scripts, and are not corrected for the number of comparisons. Tokens are the mean length of a prompt, "
    f"estimated as {PROMPT_TOKEN_UNIT}."
)
SCORE_NOTE = (
    "Each run's score minus that of the same model under the reference memory, on the same scripts, with seeds pooled. "
    "A score ends at the stop, whereas accuracy covers every trial."
)
CONDITION_NOTE = (
    "Each level minus the reference. n counts people, or a run's scripts, and each counts once in a mean. A contrast "
    "is paired if all of them have both levels, unpaired if none has, and else mixed. Intervals are not corrected for "
    "the number of comparisons."
)
ALL_TRIALS_NOTE = (
    "Accuracy here covers all trials, including those after the stop, so it differs from that in a contrast of "
    "conditions."
)
REACHED_TRIALS_NOTE = (
    "Accuracy here covers only the trials reached before the stop, so it differs from that in a contrast of runs."
)


def _format_difference(difference: float, low: float, high: float) -> str:
    return format_interval(difference, low, high, ".3f")


DIFFERENCE_COLUMN = DisplayColumn("Difference (95% interval)", ("difference", "low", "high"), _format_difference)
VERDICT_COLUMN = DisplayColumn("Verdict", "verdict")


def list_findings(table: pd.DataFrame, names: pd.Series) -> tuple[str, ...]:
    """State each distinct note once, with the rows that it applies to unless those are all."""
    outdated_notes = ("Outdated: " + table["outdated"] + ".").fillna("")
    findings = []
    for notes in (table["note"], outdated_notes):
        for note, noted_names in names[notes != ""].groupby(notes, sort=False):
            findings.append(str(note) if len(noted_names) == len(table) else f"{'; '.join(noted_names)}: {note}")
    return tuple(findings)


def _list_chart_notes(table: pd.DataFrame) -> list[str]:
    notes = ["KL is in nats, and lower is better."] if table["measure"].iloc[0] == "kl" else []
    if table["difference"].count() > MAX_CHART_ROWS:
        notes.append(f"The chart has the first {MAX_CHART_ROWS} differences.")
    return notes


def _build_difference_chart(rows: pd.DataFrame, x_title: str) -> ChartSpec | None:
    rows = rows.dropna(subset="difference").head(MAX_CHART_ROWS)
    return to_chart_spec(plot_differences(rows, x_title)) if len(rows) else None


def _label_runs(table: pd.DataFrame) -> pd.DataFrame:
    """Add `learner`, by which charts tell series apart, and `kind`, which sets its color."""
    return table.assign(learner=table["series"], kind=table["memory"].str.replace(":.*", "", regex=True))


def _build_overall_section(table: pd.DataFrame, title: str, axis_title: str, notes: Sequence[str]) -> ReportSection:
    measure = table["measure"].iloc[0]
    labels = table["learner"] + " (" + table["scripts"].map(lambda count: format_count(count, "script")) + ")"
    token_columns = [
        DisplayColumn("Tokens", "prompt_tokens", "{:,.0f}".format),
        DisplayColumn("Reference tokens", "baseline_prompt_tokens", "{:,.0f}".format),
    ]
    return ReportSection(
        title,
        " ".join([*notes, *_list_chart_notes(table)]),
        _build_difference_chart(table.assign(label=labels), axis_title),
        table.drop(columns="kind"),
        list_findings(table, table["learner"]),
        [
            DisplayColumn("Run", "learner"),
            DisplayColumn(MEASURE_TITLES[measure], "value", "{:.3f}".format),
            DisplayColumn("At the reference", "baseline_value", "{:.3f}".format),
            DIFFERENCE_COLUMN,
            VERDICT_COLUMN,
            *([] if measure == "score" else token_columns),
            DisplayColumn("Scripts", "scripts"),
            DisplayColumn("Seeds", "seeds"),
        ],
    )


def _build_lag_sections(table: pd.DataFrame, title: str, axis_title: str) -> list[ReportSection]:
    table = table.dropna(subset=["lag", "difference"])
    if table["lag"].nunique() < 2:
        return []
    lag_title = "Steps since a jump" if table["measure"].iloc[0] == "kl" else "Lag"
    series = table.groupby("learner", sort=False).agg(kind=("kind", "first"), scripts=("scripts", "max")).reset_index()
    series["label"] = series["learner"] + series["scripts"].map(lambda count: f" ({format_count(count, 'script')})")
    points = table[["learner", "low", "high"]].assign(
        x=table["lag"].astype(float), value=table["difference"], n=table["trials"].astype(int)
    )
    chart = build_lag_chart(series.head(MAX_INITIAL_SERIES), points, lag_title, axis_title, zero_margin=0)
    note = f"The chart has the first {MAX_INITIAL_SERIES} series." if len(series) > MAX_INITIAL_SERIES else ""
    columns = [
        DisplayColumn("Run", "learner"),
        DisplayColumn(lag_title, "lag"),
        DIFFERENCE_COLUMN,
        DisplayColumn("Trials", "trials"),
    ]
    return [ReportSection(f"{title}, by {lag_title.lower()}", note, chart, table.drop(columns="kind"), (), columns)]


def build_run_contrast_sections(
    results: StudyResults, baseline: str, *, task: str | None = None, where: Where = (), by: Sequence[str] = ()
) -> list[ReportSection]:
    """Return, for `task` or for each task, the overall differences, and those by lag if it has a curve."""
    overall, by_lag = (
        _label_runs(compare_runs(results, baseline, task=task, where=where, by=by, by_lag=is_by_lag))
        for is_by_lag in (False, True)
    )
    sections = []
    for _, table in overall.groupby(["task", "measure"], sort=False):
        label, baseline, measure = table[["task", "baseline", "measure"]].iloc[0]
        title = f"Runs against {baseline}" + (f" in {label}" if overall["task"].nunique() > 1 else "")
        axis_title = f"{MEASURE_TITLES[measure]}, minus that of {baseline}"
        if measure == "score":
            score_title = results.study.get_tasks_by_label()[label].score_title
            sections.append(_build_overall_section(table, f"{title}: {score_title}", axis_title, [SCORE_NOTE]))
            continue
        notes = [ALL_TRIALS_NOTE, RUN_NOTE] if has_stopping_rule(results, label) else [RUN_NOTE]
        sections.append(_build_overall_section(table, title, axis_title, notes))
        if measure == "kl" or results.study.get_tasks_by_label()[label].has_curve:
            sections += _build_lag_sections(by_lag[by_lag["task"] == label], title, axis_title)
    return sections


def build_condition_contrast_sections(
    results: StudyResults,
    factor: str,
    *,
    task: str | None = None,
    where: Where = (),
    by: Sequence[str] = (),
    reference: str | None = None,
) -> list[ReportSection]:
    """Return a section for `task`, or for each task, in which some series has scores at two levels of `factor`."""
    try:
        contrasts = compare_conditions(results, factor, task=task, where=where, by=by, reference=reference)
    except NothingToContrastError:
        return []
    memories = {run.id: run.plan.memory.partition(":")[0] for run in results.runs}
    sections = []
    for label, table in contrasts.groupby("task", sort=False):
        measure = table["measure"].iloc[0]
        names = table["series"] + ": " + table["level"] + " minus " + table["reference"]
        points = table.assign(
            label=names + " (n = " + table["units"].astype("str") + ")",
            kind=[memories.get(run_id, "people") for run_id in table["run"].tolist()],
        )
        stop_notes = [REACHED_TRIALS_NOTE] if has_stopping_rule(results, str(label)) else []
        section = ReportSection(
            f"Contrasts of {table['factor'].iloc[0]}" + (f" in {label}" if contrasts["task"].nunique() > 1 else ""),
            " ".join([*stop_notes, CONDITION_NOTE, *_list_chart_notes(table)]),
            _build_difference_chart(points, f"{MEASURE_TITLES[measure]}, minus that of the reference"),
            table,
            list_findings(table, names),
            [
                DisplayColumn("Learner", "series"),
                DisplayColumn("Level", "level"),
                DisplayColumn("Reference", "reference"),
                DisplayColumn(MEASURE_TITLES[measure], "value", "{:.3f}".format),
                DisplayColumn("At the reference", "reference_value", "{:.3f}".format),
                DIFFERENCE_COLUMN,
                VERDICT_COLUMN,
                DisplayColumn("Design", "design"),
                DisplayColumn("n", "units"),
            ],
        )
        sections.append(section)
    return sections
