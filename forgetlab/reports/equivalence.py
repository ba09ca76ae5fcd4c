"""The equivalence analysis: each run against participants, against other prompt templates and published curves."""

import math
from dataclasses import replace
from itertools import chain

import pandas as pd

from forgetlab.analysis.equivalence import Difference
from forgetlab.analysis.reply_counts import WITHHELD_REASON, VerdictStatus
from forgetlab.analysis.retention.fitting import describe_verdict
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.core.formatting import format_count, format_exact, format_significant
from forgetlab.datasets.published import load_published_curves
from forgetlab.reports.sections import (
    SERIES_COLUMN,
    DisplayColumn,
    ReportSection,
    build_lag_chart,
    declare_interval_column,
    format_interval,
)
from forgetlab.services.comparison import (
    MAIN_MEASURES,
    SeriesProbes,
    compare_with_reference_curves,
    compare_wordings,
    get_verdict,
    group_probes_by_series,
    rank_runs,
    tabulate_differences,
)
from forgetlab.services.curve_fits import FitOptions, fit_pooled_curves
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    get_default_time_column,
    memoize,
    select_task_rows,
)
from forgetlab.services.series_names import build_series_labels
from forgetlab.study.settings import AnalysisSettings
from forgetlab.tasks.base import Task
from forgetlab.tasks.metrics import LAG_AXIS_TITLE

MAX_PLOTTED_RUNS = 8
MIN_RUNS_FOR_SELECTION_CAVEAT = 5
PRIMARY_MEASURE_DESCRIPTIONS = frozendict(
    curve="the difference at every lag", level="the difference in level", shape="the difference in shape"
)
MEASURES_NOTE = (
    "Each difference is the model's accuracy minus people's on the same probes, with its 95% interval. Distance is the "
    "root mean square of the differences by lag, weighted by their probes, with any foils as one more lag. Level is "
    "the mean difference, less that in false alarms. Shape is how much further the model falls over the range of lags, "
    "along a straight line in log(1 + lag), so a sudden drop can exceed 1. Agreement is the correlation of their "
    "answers item by item, once lag is taken out; 0 means that they miss unrelated items."
)
EQUIVALENCE_CAVEAT = (
    "Equivalence asks only whether a difference lies within the margin that you set. Neither “equivalent” nor “cannot "
    "tell” means human-like: a constant can be equivalent, and a small study cannot tell anything apart."
)
GROUPED_RANKING_NOTE = "Runs are ranked within each condition and group, against its own people."
MEASURE_COLUMNS = tuple(declare_interval_column(name.capitalize(), name) for name in MAIN_MEASURES)


def format_verdict(status: str, verdict: str | None) -> str:
    if status == VerdictStatus.WITHHELD:
        return "Withheld"
    return verdict.capitalize() if isinstance(verdict, str) else ""


VERDICT_COLUMN = DisplayColumn("Verdict", ("verdict_status", "verdict"), format_verdict)
RANKING_COLUMNS = (
    DisplayColumn("Run", "learner"),
    replace(VERDICT_COLUMN, header="Equivalence"),
    *MEASURE_COLUMNS,
    declare_interval_column("Agreement", "agreement"),
    DisplayColumn("Scripts", "scripts", "{:,}".format),
)


def get_probe_axis_title(probes: SeriesProbes) -> str:
    return "Test, in order (people wait; models read filler)" if probes.is_by_test else LAG_AXIS_TITLE


@memoize
def build_equivalence_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    results = apply_factors(results, task.label, series_filter)
    differences, rows = (
        rank_runs(results, task.label, series_filter),
        tabulate_differences(results, task.label, series_filter),
    )
    if not rows:
        return []
    rankings = _split_ranking(group_probes_by_series(results, task.label), differences)
    rows = sort_by_ranking(results, task, series_filter, rows)
    findings = dict.fromkeys(
        [*_list_findings(results, task, ranking, is_brief=len(rankings) > 2) for ranking in rankings]
    )
    if any(row["verdict"] in ("equivalent", "cannot tell") for row in rows):
        findings[EQUIVALENCE_CAVEAT] = None
    ranking_section = ReportSection(
        "Runs, the closest to people first",
        " ".join(
            [
                *([GROUPED_RANKING_NOTE] if len(rankings) > 1 else []),
                MEASURES_NOTE,
                _describe_verdict_rule(results.study.analysis),
            ]
        ),
        table=pd.DataFrame(rows).drop(columns="by_lag"),
        findings=tuple(findings),
        display_columns=RANKING_COLUMNS,
    )
    if not differences:
        return [ranking_section]
    return [ranking_section, _build_difference_section(results, task, series_filter, rankings)]


def sort_by_ranking(
    results: StudyResults, task: Task, series_filter: SeriesFilter, rows: list[dict[str, object]]
) -> list[dict[str, object]]:
    """Sort rows of `tabulate_differences` by group and condition, and then by their rank within those."""
    results = apply_factors(results, task.label, series_filter)
    probes, differences = group_probes_by_series(results, task.label), rank_runs(results, task.label, series_filter)
    ranks = {series: rank for rank, series in enumerate(chain.from_iterable(_split_ranking(probes, differences)))}
    return sorted(rows, key=lambda row: ranks.get(str(row["learner"]), len(ranks)))


def _split_ranking(probes: SeriesProbes, differences: dict[str, Difference]) -> list[dict[str, Difference]]:
    """Return the ranking of each condition in each group of a split, and always at least one."""
    rankings: dict[object, dict[str, Difference]] = {}
    for series, difference in differences.items():
        key = (probes.attributes.at[series, GROUP_COLUMN], probes.attributes.at[series, "condition"])
        rankings.setdefault(key, {})[series] = difference
    return list(rankings.values()) or [{}]


def _describe_verdict_rule(settings: AnalysisSettings) -> str:
    rule = (
        f"The equivalence verdict rests on {PRIMARY_MEASURE_DESCRIPTIONS[settings.primary]}: equivalent only if its "
        f"interval lies within ±{format_exact(settings.margin)}, and else different if it excludes 0"
    )
    if settings.primary == "curve":
        rule += " at some lag, in level or in shape, after Bonferroni's correction"
    return f"{rule}."


def _list_findings(
    results: StudyResults, task: Task, differences: dict[str, Difference], *, is_brief: bool
) -> tuple[str, ...]:
    """With `is_brief`, leave the estimates to the table."""
    series, difference = next(iter(differences.items()), ("", None))
    verdict = difference and get_verdict(results, task.label, series, difference)
    if not (difference and verdict):
        return (f"No run gets a verdict, since {WITHHELD_REASON} or no probe is left to compare.",)
    subject = f"the closest run, {series}," if len(differences) > 1 else series
    sentences = _describe_run(results, task, subject, difference, verdict)
    findings = [sentences[0] if is_brief else " ".join(sentences)]
    if min(difference.scripts, difference.units) < 2:
        findings.append("An interval needs at least two scripts and two people.")
    if len(differences) >= MIN_RUNS_FOR_SELECTION_CAVEAT:
        findings.append(
            f"The closest of {len(differences)} runs is close partly by luck; tuning tests it on other scripts."
        )
    return tuple(findings)


def _describe_run(results: StudyResults, task: Task, subject: str, difference: Difference, verdict: str) -> list[str]:
    """Return the sentence with the verdict, and then those with the estimates."""
    primary, margin = results.study.analysis.primary, f"the margin of ±{format_exact(results.study.analysis.margin)}"
    contrasts = [
        "in false alarms" if math.isnan(x) else f"at {task.time_column} {format_significant(x, 6)}"
        for x in difference.x
    ]
    contrasts += ["in level", "in shape"]
    conclusion = {
        "equivalent": f"is equivalent to people: {PRIMARY_MEASURE_DESCRIPTIONS[primary]} lies within {margin}",
        "different": "differs from people "
        + ", ".join(contrasts[index] for index in difference.find_significant_indices(primary)),
        "cannot tell": f"can be called neither different from people nor equivalent within {margin}",
    }[verdict]
    scripts = format_count(difference.scripts, "matched script")
    participants = format_count(difference.units, "person", "people")
    intervals = {name: difference.get_interval(name) for name in ("level", "shape")}
    estimates = " and ".join(
        f"in {name} is {format_interval(*interval)}"
        for name, interval in intervals.items()
        if not math.isnan(interval[0])
    )
    sentences = [f"On {scripts} ({participants}), {subject} {conclusion}.", f"The difference {estimates}."]
    if (
        primary == "curve"
        and verdict == "cannot tell"
        and any(low > 0 or high < 0 for _, low, high in intervals.values())
    ):
        sentences.append("The verdict allows for the number of comparisons, whereas these 95% intervals do not.")
    return sentences


def _build_difference_section(
    results: StudyResults, task: Task, series_filter: SeriesFilter, rankings: list[dict[str, Difference]]
) -> ReportSection:
    probes = group_probes_by_series(results, task.label)
    run_count = max(MAX_PLOTTED_RUNS // probes.select_runs()["condition"].nunique(), 1)
    points = pd.concat(
        difference.tabulate_by_x().assign(learner=series)
        for ranking in rankings
        for series, difference in list(ranking.items())[:run_count]
    )
    matched_rows = select_task_rows(results, task.label, SeriesFilter(series_filter.hidden, matched=True))
    chart = build_lag_chart(
        build_series_labels(matched_rows),
        points.dropna(subset="x"),
        get_probe_axis_title(probes),
        "Model minus people",
        zero_margin=results.study.analysis.margin,
    )
    notes = ["The shaded band is the margin."]
    if max(map(len, rankings)) > run_count:
        runs = "closest run is" if run_count == 1 else f"{run_count} closest runs are"
        notes.append(f"Only the {runs} drawn{' in each group' if len(rankings) > 1 else ''}.")
    foil_points = points.loc[points["x"].isna(), ["learner", "value", "low", "high"]]
    notes += [
        f"{series}: false alarms differ from people's by {format_interval(-value, -high, -low)}."
        for series, value, low, high in foil_points.to_numpy()
    ]
    return ReportSection("The paired difference", " ".join(notes), chart)


def _format_verdict_change(_series: str, *verdicts: str | None) -> str:
    if not any(isinstance(verdict, str) for verdict in verdicts):
        return ""
    return " → ".join(verdict if isinstance(verdict, str) else "no verdict" for verdict in verdicts)


@memoize
def build_wording_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    title, results = "The prompt's wording", apply_factors(results, task.label, series_filter)
    if group_probes_by_series(results, task.label).select_runs().empty:
        return []
    table = compare_wordings(results, task.label, series_filter)
    if table.empty:
        advice = "Only one wording has been evaluated, and another can change a model's curve. Add a run with another."
        return [ReportSection(title, advice)]
    note = (
        "How far a run moves when only its wording changes. A result that moves as far as it lies from people's "
        "belongs to the prompt."
    )
    columns = (
        DisplayColumn("From", "learner"),
        DisplayColumn("To the wording", "other_wording"),
        *MEASURE_COLUMNS,
        # `learner` comes first because it is never missing, whereas either verdict may be.
        DisplayColumn("Equivalence", ("learner", "verdict", "other_verdict"), _format_verdict_change),
    )
    return [ReportSection(title, note, table=table, display_columns=columns, omit_empty_columns=True)]


@memoize
def build_reference_curve_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    time = get_default_time_column(results, task)
    pooled = fit_pooled_curves(results, FitOptions(task, series_filter, time=time)) if task.has_curve else None
    if pooled is None:
        return []
    headers = {name: source["name"] for name, source in load_published_curves().items()}
    if time == "lag":
        headers["rubin-1999 as published"] = "Rubin, as published"
    all_series, errors = pooled.points["learner"].unique(), compare_with_reference_curves(pooled)
    findings = []
    for series in all_series:
        if series in pooled.at_chance:
            findings.append(f"{series}: not reliably above chance, so no law is scored.")
        elif series not in errors:
            verdict = describe_verdict(pooled.fits[pooled.fits["learner"] == series])
            findings.append(f"{series}: {verdict.lower()}, so no law is scored.")
    table = pd.DataFrame(errors, columns=all_series, dtype=float).T.filter(list(headers))
    columns = [SERIES_COLUMN, *(DisplayColumn(headers[name], name, "{:.3f}".format) for name in table.columns)]
    citations = "; ".join(source["citation"] for source in load_published_curves().values())
    note = (
        "The root mean square error of each learner's points from each law, divided by that from a level line: 0 is a "
        "perfect fit, and a law at 1 or above explains nothing. The laws come from other stimuli and units of time, so "
        "each is first stretched in time and in height to fit; only Rubin's counts events, and is also given as "
        f"published. Sources: {citations}."
    )
    table = table.rename_axis("learner").reset_index()
    return [ReportSection("Published laws", note, table=table, findings=tuple(findings), display_columns=columns)]
