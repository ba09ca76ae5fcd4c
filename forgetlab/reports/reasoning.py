"""A reasoning experiment: its scores, its token costs, its traces and its reflections."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from forgetlab.analysis.proportions import compute_proportions, estimate_paired_difference
from forgetlab.analysis.reply_counts import (
    EXCLUDED_STATUSES,
    REPLY_COUNT_COLUMNS,
    WITHHELD_REASON,
    VerdictStatus,
    count_replies,
)
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.lines import plot_lines
from forgetlab.charts.means import plot_means
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_count, format_exact
from forgetlab.core.tables import serialize_table
from forgetlab.reasoning.spec import BENCHMARKS, ReasoningSpec
from forgetlab.reports.replies import build_excluded_reply_sections
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column
from forgetlab.services.experiment_status import list_experiments, load_unit_values
from forgetlab.services.experiments import WARM_UP
from forgetlab.services.intervals import list_interval_columns, name_interval

METHODS = ("standard", "early-stopping", "reflection")
PUBLISHED_PERCENTAGES = frozendict(
    {
        "exact_match": (65.2, 66.8, 69.5),
        "f1": (78.5, 80.1, 82.3),
        "accuracy": (80.4, 81.9, 84.6),
        "pass@1": (75.1, 76.3, 78.9),
    }
)
"""Table 1 of "Forgetting as a Feature", with Llama-3 70B, in the order of METHODS."""
FLOOR_SCORE = 0.1
NO_INTERVAL = (math.nan, math.nan, math.nan)
EPISODE_COLUMNS = (
    *("problem", "percentile", "trace", "token", "confidence", "step", "reply", "correction", "before", "text"),
    *("answer", "expected", "asked", "kind_of_error"),
)

type Row = dict[str, Any]


def format_method_label(row: Row) -> str:
    if row.get("percentile") is None:
        return str(row["method"])
    return f"{row['method']} at percentile {format_exact(row['percentile'])}"


def _load_spec(experiment_id: int) -> ReasoningSpec:
    return ReasoningSpec.model_validate(list_experiments(id=experiment_id)[0].spec)


def _format_measure_name(measure: str) -> str:
    return measure.replace("_", " ").capitalize()


def _summarize_scores(scores: pd.DataFrame, baseline_scores: pd.DataFrame | None, outcomes: pd.DataFrame) -> Row:
    row: Row = {}
    for measure in scores.columns:
        row |= name_interval(measure, NO_INTERVAL)
        if scores[measure].count():
            mean = compute_proportions(scores.assign(group=0, script=scores.index), ["group"], measure).iloc[0]
            row |= name_interval(measure, (mean["value"], max(mean["low"], 0), mean["high"]))
        if baseline_scores is not None:
            gains = (scores[measure] - baseline_scores[measure]).dropna().to_numpy()
            row |= name_interval(f"{measure}_gain", estimate_paired_difference(gains) if len(gains) else NO_INTERVAL)
        if "supported" in outcomes:
            means = scores[measure].groupby(outcomes["supported"]).mean()
            row |= {f"{measure}_kept": means.get(True), f"{measure}_dropped": means.get(False)}
    return row


def _has_only_excluded_replies(outcome: Row) -> bool:
    statuses = set(outcome.get("reply_statuses", ())) - {None}
    return bool(statuses) and statuses <= set(EXCLUDED_STATUSES)


def _tabulate_scores(outcomes: Sequence[Row]) -> pd.DataFrame:
    """Return a row for each problem, which is NaN if all of its replies are excluded."""
    scores = pd.DataFrame([outcome["scores"] for outcome in outcomes], dtype=float)
    scores.loc[[_has_only_excluded_replies(outcome) for outcome in outcomes]] = math.nan
    return scores


def _count_method_replies(outcomes: Sequence[Row], scores: pd.Series, trace_count: int) -> Row:
    """Count each trace as a reply with its problem's score. The accuracy without exclusions is that of `scores`."""
    replies = []
    for index, (outcome, score) in enumerate(zip(outcomes, scores, strict=True)):
        statuses = outcome.get("reply_statuses") or [None] * trace_count  # Outcomes of 0.1.0 have no statuses.
        replies += [(index, trace_index, status, score) for trace_index, status in enumerate(statuses)]
    rows = pd.DataFrame(replies, columns=["script", "trial", "reply_status", "correct"])
    (counts,) = count_replies(rows.assign(group=0, has_target=True), ["group"]).to_dict("records")
    return {name: counts[name] for name in REPLY_COUNT_COLUMNS if name != "accuracy"}


def summarize_methods(experiment_id: int, limit: int | None = None) -> list[Row]:
    """Return a row for each method, over the first `limit` problems. Gains are differences from the first method.

    A score omits the problems whose replies are all excluded, and a gain omits those of either method.
    """
    spec = _load_spec(experiment_id)
    trace_count = 1 if spec.has_memories else spec.traces
    outcomes_by_problem = load_unit_values(experiment_id, "outcome")
    warm_up = outcomes_by_problem.pop(WARM_UP, {})
    outcomes_by_method = list(zip(*list(outcomes_by_problem.values())[:limit], strict=True))
    score_tables = list(map(_tabulate_scores, outcomes_by_method))
    rows = []
    for index, (outcomes, scores) in enumerate(zip(outcomes_by_method, score_tables, strict=True)):
        is_baseline, outcome_table = index == 0, pd.DataFrame(outcomes)
        row = {name: outcomes[0][name] for name in ("method", "percentile") if name in outcomes[0]}
        row["problems"] = len(outcomes)
        row |= _summarize_scores(scores, None if is_baseline else score_tables[0], outcome_table)
        row["scored_problems"] = int(scores.iloc[:, 0].count())
        row |= _count_method_replies(outcomes, scores.iloc[:, 0], trace_count)
        token_counts = {name: int(outcome_table[name].sum()) for name in ("read", "written")}
        token_counts["warm_up"] = 0 if is_baseline else warm_up.get("tokens", 0)
        row["tokens"] = sum(token_counts.values())
        row |= {f"tokens_{name}": count for name, count in token_counts.items()}
        if warm_up:
            row["cut_off"] = int(outcome_table["cut_off"].sum())
        else:
            row["supported"] = int(outcome_table.loc[scores.iloc[:, 0].notna(), "supported"].sum())
        if warm_up and not is_baseline:
            row |= {"fired": int(outcome_table["fired"].sum()), "window": warm_up["window"]}
            row["threshold"] = warm_up["thresholds"][(index - 1) // 2]  # Each percentile has two methods.
        rows.append(row)
    return rows


def _list_findings(rows: list[Row], measure: str, chance: float) -> tuple[str, ...]:
    allowed_rows = [row for row in rows if row["verdict_status"] == VerdictStatus.ALLOWED]
    if len(allowed_rows) == len(rows):
        return _compare_methods(rows, measure, chance)
    if rows[0]["verdict_status"] == VerdictStatus.WITHHELD or len(allowed_rows) == 1:
        return (f"No verdict on any gain, since {WITHHELD_REASON}.",)
    caveat = f"This leaves out the methods in which {WITHHELD_REASON}."
    return (*_compare_methods(allowed_rows, measure, chance), caveat)


def _compare_methods(rows: list[Row], measure: str, chance: float) -> tuple[str, ...]:
    baseline, *other_rows = rows
    if chance and max(row[f"{measure}_low"] for row in rows) <= chance:
        return (f"No method is reliably better than guessing, which scores {chance:.0%}, so a gain means little.",)
    findings = []
    if max(row[measure] for row in rows) < FLOOR_SCORE:
        findings.append(
            f"The model is at floor, below {FLOOR_SCORE:.0%} with every method, so the methods can hardly differ."
        )
    measure_name = _format_measure_name(measure).lower()
    better_methods = [format_method_label(row) for row in other_rows if row[f"{measure}_gain_low"] > 0]
    worse_methods = [format_method_label(row) for row in other_rows if row[f"{measure}_gain_high"] < 0]
    if better_methods:
        findings.append(f"In {measure_name}, reliably above {baseline['method']}: {'; '.join(better_methods)}.")
    else:
        findings.append(f"The intervals support no gain in {measure_name} over {baseline['method']}.")
    if worse_methods:
        findings.append(f"In {measure_name}, reliably below {baseline['method']}: {'; '.join(worse_methods)}.")
    return tuple(findings)


def _build_score_chart(rows: list[Row], measure: str, x: list[float], x_title: str) -> ChartSpec:
    kinds = [row["method"].partition(":")[0] for row in rows]
    points = pd.DataFrame({"x": x, "learner": map(format_method_label, rows), "label": kinds, "kind": kinds})
    for column, source in zip(("value", "low", "high"), list_interval_columns(measure), strict=True):
        points[column] = [row[source] for row in rows]
    return to_chart_spec(
        plot_means(points.assign(n=[row["scored_problems"] for row in rows]), x_title, _format_measure_name(measure))
    )


def _build_score_section(rows: list[Row], measures: list[str], spec: ReasoningSpec) -> ReportSection:
    columns = [DisplayColumn("Method", "label")]
    for measure in measures:
        name = _format_measure_name(measure)
        columns.append(declare_interval_column(f"{name} (%)", measure, ".1f", scale=100))
        columns.append(declare_interval_column(f"Gain in {name.lower()}", f"{measure}_gain", ".1f", scale=100))
    columns.append(DisplayColumn("Tokens", "tokens", "{:,}".format))
    problems = format_count(rows[0]["problems"], "problem")
    if spec.problems:
        problems += f" of {spec.problems}"
    note = (
        f"{problems}, with 95% intervals. A gain is the paired difference from {rows[0]['method']}, in points, with no "
        "correction for the number of methods. Tokens are all that the method reads and writes"
    )
    if spec.has_memories:
        note += "."
    else:
        note += ", with its warm-up and reflections. A trace is cut off at the limit of tokens."
        columns += [DisplayColumn("Traces that fired", "fired", "{:.0f}".format), DisplayColumn("Cut off", "cut_off")]
    table = pd.DataFrame(rows).assign(label=list(map(format_method_label, rows)))
    table = table.reindex(columns=[*column.list_sources() for column in columns])  # A baseline alone has no gains.
    findings = _list_findings(rows, measures[0], BENCHMARKS[spec.benchmark].chance)
    return ReportSection("Scores", note, table=table, findings=findings, display_columns=columns)


def _format_group_score(score: float, problem_count: int) -> str:
    return f"{100 * score:.1f} (n = {problem_count:,})"


def _build_support_section(rows: list[Row], measure: str) -> ReportSection:
    table = pd.DataFrame(
        {
            "method": row["method"],
            "kept_score": row[f"{measure}_kept"],
            "kept_count": row["supported"],
            "dropped_score": row[f"{measure}_dropped"],
            "dropped_count": row["scored_problems"] - row["supported"],
        }
        for row in rows
    )
    return ReportSection(
        f"{_format_measure_name(measure)} (%), by whether the supporting facts were kept",
        table=table.astype({"kept_score": float, "dropped_score": float}),
        display_columns=(
            DisplayColumn("Method", "method"),
            DisplayColumn("All were kept", ("kept_score", "kept_count"), _format_group_score),
            DisplayColumn("Some were dropped", ("dropped_score", "dropped_count"), _format_group_score),
        ),
    )


def _build_published_section(measures: list[str]) -> ReportSection:
    percentages = {name: PUBLISHED_PERCENTAGES[name] for name in measures if name in PUBLISHED_PERCENTAGES}
    columns = [DisplayColumn("Method", "method")]
    columns += [DisplayColumn(f"{_format_measure_name(name)} (%)", name) for name in percentages]
    return ReportSection(
        "The paper's own figures, with Llama-3 70B",
        'From Table 1 of "Forgetting as a Feature", for the whole benchmark. They were not measured here.',
        table=pd.DataFrame({"method": METHODS, **percentages}),
        display_columns=columns,
    )


def build_reasoning_sections(experiment_id: int, limit: int | None = None) -> list[ReportSection]:
    rows = summarize_methods(experiment_id, limit)
    if not rows:
        return []
    spec, measures = _load_spec(experiment_id), [name for name in rows[0] if f"{name}_low" in rows[0]]
    tokens_per_problem = [row["tokens"] / rows[0]["problems"] for row in rows]
    token_chart = _build_score_chart(rows, measures[0], tokens_per_problem, "Tokens a problem")
    counts = pd.DataFrame([row | {"learner": format_method_label(row), "accuracy": row[measures[0]]} for row in rows])
    sections = [
        *build_excluded_reply_sections(counts, "Method"),
        _build_score_section(rows, measures, spec),
        ReportSection("Against tokens used", chart=token_chart),
    ]
    if spec.has_memories:
        return [*sections, _build_support_section(rows, measures[0])]
    if len(rows) > len(METHODS):
        sweep_rows = [row for row in rows if row["percentile"] is not None]
        chart = _build_score_chart(sweep_rows, measures[0], [row["percentile"] for row in sweep_rows], "Percentile")
        sections.append(ReportSection("By percentile", chart=chart))
    return [*sections, _build_published_section(measures)]


def list_solved_problems(experiment_id: int) -> list[str]:
    return [name for name in load_unit_values(experiment_id, "outcome") if name != WARM_UP]


def load_problem_traces(experiment_id: int, problem_name: str) -> tuple[str, str, list[Row]]:
    """Return the problem's prompt, its expected answer and its traces."""
    spec = _load_spec(experiment_id)
    fields, traces = (
        load_unit_values(experiment_id, column, [problem_name])[problem_name] for column in ("given", "detail")
    )
    problem: Any = BENCHMARKS[spec.benchmark](**fields)
    prompt = "" if spec.has_memories else problem.build_message() + problem.build_reply_prefix()
    return prompt, problem.get_expected_answer(), traces


def build_confidence_chart(trace: Row) -> ChartSpec:
    line = pd.DataFrame({"value": trace["group"]}, pd.RangeIndex(1, len(trace["group"]) + 1, name="x"), dtype=float)
    line["marked"] = line.index.isin([episode["token"] for episode in trace["episodes"]])
    line = line.reset_index().assign(label=format_method_label(trace), kind=trace["method"])
    return to_chart_spec(plot_lines(line, "Token", "Group confidence (dashed: threshold)", trace["threshold"]))


def serialize_episodes(experiment_id: int, suffix: str, limit: int | None = None) -> bytes:
    """Serialize every reflection, with the empty column `kind_of_error` for the researcher to fill in."""
    problem_class = BENCHMARKS[_load_spec(experiment_id).benchmark]
    problems: dict[str, Any] = {
        name: problem_class(**fields)
        for name, fields in load_unit_values(experiment_id, "given").items()
        if name != WARM_UP
    }
    rows = [
        trace
        | episode
        | {"problem": int(name), "expected": problems[name].get_expected_answer()}
        | {"asked": getattr(problems[name], "question", None) or problems[name].prompt}
        for name, traces in list(load_unit_values(experiment_id, "detail").items())[:limit]
        for trace in traces
        if trace["method"] == "reflection"
        for episode in trace["episodes"]
    ]
    return serialize_table(pd.DataFrame(rows, columns=list(EPISODE_COLUMNS)), suffix)
