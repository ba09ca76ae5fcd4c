"""The benchmark's output in a terminal: a ranking for each scorecard, and the tables of each subject."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from forgetlab.reports.benchmark import (
    AGREEMENT_NOTE,
    DISTANCE_NOTE,
    WANG_NOTE,
    build_distance_section,
    declare_number_column,
    describe_verdicts,
    list_row_notes,
    tabulate_effects,
    tabulate_scores,
)
from forgetlab.reports.benchmark_groups import Scorecard, Subject, build_subjects, format_subject_name
from forgetlab.reports.benchmark_summary import build_summary_section
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column
from forgetlab.services.benchmark.rows import PublishedScore, ScorecardRow, SubjectKind

KIND_HEADERS = frozendict(
    {SubjectKind.LANGUAGE_MODEL: "Model", SubjectKind.BASELINE: "Baseline", SubjectKind.PEOPLE: "Other people"}
)


def _keep_first_notes(sections: Iterable[ReportSection]) -> list[ReportSection]:
    """Drop the sections without rows, and each note that an earlier section has."""
    kept_sections: list[ReportSection] = []
    for section in sections:
        if section.table is not None and not section.table.empty:
            is_repeated = any(other.note == section.note for other in kept_sections)
            kept_sections.append(replace(section, note="") if is_repeated else section)
    return kept_sections


def build_ranking_sections(scorecards: Iterable[Scorecard]) -> list[ReportSection]:
    return _keep_first_notes(
        replace(build_summary_section(scorecard), title=f"Ranking: {scorecard.describe_version()}")
        for scorecard in scorecards
    )


def _build_verdict_section(subject: Subject) -> ReportSection:
    row = subject.first_row
    return replace(
        build_distance_section(subject.rows, "Data set"),
        title=f"{format_subject_name(row.model, row.memory, row.variant)}\n{Scorecard((subject,)).describe_version()}",
        findings=(describe_verdicts(subject), *list_row_notes(subject.rows)),
        note=DISTANCE_NOTE,
    )


def _build_effect_section(subject: Subject) -> ReportSection:
    return ReportSection(
        "Classic effects",
        table=tabulate_effects(subject.rows.values()),
        display_columns=(
            DisplayColumn("Data set", "dataset"),
            DisplayColumn("Effect", "effect"),
            DisplayColumn("People", "people_status"),
            DisplayColumn(KIND_HEADERS[subject.kind], "model_status"),
        ),
    )


def _build_agreement_section(subject: Subject) -> ReportSection:
    return ReportSection(
        "Item agreement",
        AGREEMENT_NOTE,
        table=tabulate_scores(subject.rows).dropna(subset="agreement"),
        display_columns=(DisplayColumn("Data set", "name"), declare_interval_column("Agreement", "agreement")),
    )


def _build_wang_section(subject: Subject, published_scores: Sequence[PublishedScore]) -> ReportSection:
    table = tabulate_scores(subject.rows).dropna(subset="wang_score")
    published = {score.dataset: score.wang_score for score in published_scores}
    return ReportSection(
        "Wang et al.'s score",
        f"{WANG_NOTE} Ceiling 5th is the 5th percentile of the score between two samples of people.",
        table=table.assign(published=[published.get(name, math.nan) for name in table["name"]]),
        display_columns=(
            DisplayColumn("Data set", "name"),
            declare_interval_column("Score", "wang_score", ".3f"),
            declare_number_column("Ceiling 5th", "wang_ceiling_low"),
            declare_number_column("Constant", "wang_constant"),
            declare_number_column("Reader", "wang_reader"),
            declare_number_column("Their published best", "published"),
        ),
        omit_empty_columns=True,
    )


def build_subject_sections(
    rows: Iterable[ScorecardRow], published_scores: Sequence[PublishedScore] = ()
) -> list[ReportSection]:
    """Return each subject's tables once, language models first. A note follows the first table that needs it."""
    subjects = build_subjects(rows)
    return _keep_first_notes(
        *(
            _build_verdict_section(subject),
            _build_effect_section(subject),
            _build_agreement_section(subject),
            _build_wang_section(subject, published_scores),
        )
        for subject in sorted(subjects, key=lambda subject: subject.kind is not SubjectKind.LANGUAGE_MODEL)
    )
