"""The scorecard's chart, and the curves and figures behind one of its rows."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from forgetlab.analysis.benchmark.results import HumanLikeness, LikenessReason
from forgetlab.charts.scorecard import plot_profiles, plot_scorecard
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_count
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import PERFECT_READER
from forgetlab.reports.benchmark import (
    DISTANCE_NOTE,
    EFFECT_NOTE,
    build_distance_section,
    describe_verdicts,
    format_reason,
    list_row_notes,
    tabulate_effects,
    tabulate_scores,
    unpack_estimate,
)
from forgetlab.reports.benchmark_groups import Scorecard, Subject, format_subject_name
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column
from forgetlab.services.benchmark.rows import SubjectKind

INTERVAL_NAMES = frozendict(distance_low="low", distance_high="high", value_low="low", value_high="high")
READING_GUIDE = frozendict(
    {
        "Distance": "is how far a subject's curve, or its set of effects, lies from people's: the root mean square "
        "difference, with its 95% interval. A subject is a model with a memory, which decides what its prompt keeps.",
        "The human ceiling": "is the distance between two samples of people, of the same sizes. Even an exact "
        "model of people would be about this far away. With few scripts it is wide, and so easier to reach.",
        "The constant": "is the flat curve closest to people's. It knows their average, and nothing about memory.",
        "The perfect reader": "is a baseline with no neural network, which answers correctly from whatever the memory "
        "kept. A language model adds something only where it is closer to people than that. Clearly closer means that "
        "their intervals do not overlap.",
        "Human-like": "means no further than the ceiling's 95th percentile, and reliably closer than the constant. "
        "All of people's effects must be present, and Wang et al.'s score within its own ceiling. If the intervals are "
        "too wide to show this, the verdict is “cannot tell”. In the chart, a point without a label is beyond the "
        "ceiling, and so not human-like.",
    }
)
"""Each term, with the rest of the sentence that it begins."""
MAX_FINDING_COUNT = 3


def _describe_sample_sizes(script_count: int, participant_count: int) -> str:
    return f"{format_count(script_count, 'script')}, {format_count(participant_count, 'person', 'people')}"


def _annotate_verdict(verdict: str, reason: str | None) -> str:
    """A point's position already shows that it is beyond the ceiling."""
    if reason == LikenessReason.BEYOND_CEILING:
        return ""
    return f"{verdict}: {format_reason(reason)}" if verdict == HumanLikeness.NOT_HUMAN_LIKE else verdict


def build_scorecard_section(scorecard: Scorecard, subjects: Sequence[Subject]) -> ReportSection:
    """Plot `subjects` on each data set that any of them has."""
    references = tabulate_scores(
        {
            row.dataset: row
            for row in scorecard.list_reference_rows()
            if any(row.dataset in subject.rows for subject in subjects)
        }
    ).rename(columns={"name": "dataset"})
    rows = references[["dataset", "ceiling_low", "ceiling_high", "constant"]].assign(
        title=[DATASETS[name].title for name in references["dataset"]],
        caption=list(
            map(_describe_sample_sizes, references["script_count"], references["participant_count"], strict=True)
        ),
    )
    points = pd.concat(
        tabulate_scores(subject.rows).assign(
            label=scorecard.format_label(subject), kind=subject.series_kind, series_index=index
        )
        for index, subject in enumerate(subjects)
    ).rename(columns={"name": "dataset", **INTERVAL_NAMES})
    points["annotation"] = list(map(_annotate_verdict, points["verdict"], points["reason"], strict=True))
    columns = ["dataset", "label", "kind", "series_index", "distance", "low", "high", "verdict", "annotation", "reader"]
    findings = [
        f"{scorecard.format_label(subject)}: {describe_verdicts(subject)}"
        for subject in subjects
        if subject.is_own or subject.kind is SubjectKind.LANGUAGE_MODEL
    ]
    chart = to_chart_spec(plot_scorecard(rows, points[columns]))
    return ReportSection("Scorecard", chart=chart, findings=tuple(findings[:MAX_FINDING_COUNT]))


def _build_curve_section(scorecard: Scorecard, subject: Subject, dataset: str) -> ReportSection:
    row = subject.rows[dataset]
    curve, scripts = row.score.curve, format_count(row.score.script_count, "script")
    subject_kind = "held-out" if subject.kind is SubjectKind.PEOPLE else subject.series_kind
    series = [
        (f"People (n = {row.score.participant_count:,})", "people", [point.people for point in curve]),
        (f"{scorecard.format_label(subject)} ({scripts})", subject_kind, [point.model for point in curve]),
    ]
    if row.reader:  # The kind `published` is gray and dashed, which suits a reference.
        series.append((format_subject_name(PERFECT_READER, row.memory), "published", list(row.reader.curve)))
    points = pd.DataFrame(
        point.model_dump(include={"panel", "x", "x_title", "y_title"})
        | {"tick": point.label, "label": label, "kind": kind}
        | unpack_estimate("value", estimate)
        for label, kind, estimates in series
        for point, estimate in zip(curve, estimates, strict=True)
    ).rename(columns=dict(INTERVAL_NAMES))
    if points.empty:
        return ReportSection()
    return ReportSection(f"Curves of {dataset}", chart=to_chart_spec(plot_profiles(points)))


def build_dataset_sections(scorecard: Scorecard, subject: Subject, dataset: str) -> list[ReportSection]:
    """Return the curves and effect sizes of `subject`, and then every subject's figures on `dataset`."""
    rows = {scorecard.format_label(other): other.rows[dataset] for other in scorecard.subjects if dataset in other.rows}
    label = scorecard.format_label(subject)
    effect_section = ReportSection(
        "Effect sizes",
        EFFECT_NOTE,
        table=tabulate_effects([subject.rows[dataset]]),
        display_columns=(
            DisplayColumn("Effect", "effect"),
            DisplayColumn("Definition", "description"),
            declare_interval_column("People", "people"),
            declare_interval_column(label, "model"),
        ),
    )
    distance_section = build_distance_section(rows, "Subject")
    return [
        _build_curve_section(scorecard, subject, dataset),
        *([effect_section] if subject.rows[dataset].score.effects else []),
        replace(
            distance_section,
            title="All subjects",
            findings=tuple(list_row_notes(rows)),
            note=f"{DISTANCE_NOTE} The benchmark version is {subject.rows[dataset].benchmark_version}.",
            display_columns=(
                *distance_section.display_columns,
                declare_interval_column("Wang et al.'s score", "wang_score", ".3f"),
            ),
        ),
    ]
