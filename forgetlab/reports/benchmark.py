"""The benchmark's tables with one line for each row, and its verdicts in words. The page and the command share them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial

import pandas as pd

from forgetlab.analysis.benchmark.results import EffectStatus, Estimate, HumanLikeness, LikenessReason
from forgetlab.analysis.reply_counts import WITHHELD_REASON, VerdictStatus
from forgetlab.core.formatting import format_count
from forgetlab.reports.benchmark_groups import Subject
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column, format_interval
from forgetlab.services.benchmark.rows import ScorecardRow
from forgetlab.services.intervals import name_interval

INCOMPLETE = "incomplete"
"""Like `VerdictStatus.WITHHELD`, it replaces a row's verdict and the statuses of its effects."""
REASON_LABELS = frozendict(
    {
        LikenessReason.NOT_CLOSER_THAN_CONSTANT: "constant not beaten",
        LikenessReason.FURTHER_THAN_CONSTANT: "worse than constant",
        LikenessReason.BEYOND_CEILING: "beyond the ceiling",
        LikenessReason.EFFECT_ABSENT: "an effect is absent",
        LikenessReason.EFFECT_UNCERTAIN: "an effect is uncertain",
        LikenessReason.WANG_SCORE_BELOW_CEILING: "Wang's score too low",
        LikenessReason.TOO_FEW_PEOPLE: "too few people",
        LikenessReason.TOO_FEW_SCRIPTS: "too few scripts",
    }
)
DISTANCE_NOTE = (
    "Distance is the root mean square difference from people's curve or effects, with its 95% interval; lower is "
    "closer. Ceiling 95th is the 95th percentile of that distance between two samples of people of the same sizes. "
    "Constant is the closest flat curve, and Reader the perfect reader, a baseline, with the same memory. "
    "Human-like means within the ceiling and reliably closer than the constant, with all of people's effects present "
    "and Wang et al.'s score within its own ceiling."
)
EFFECT_NOTE = "An effect's size is positive in the direction that the literature reports. Intervals are 95%."
AGREEMENT_NOTE = (
    "Item agreement is the correlation between the subject's answers and a person's on the same probes, beyond what "
    "lag explains; 0 is no agreement."
)
WANG_NOTE = (
    "Wang et al.'s score compares the distributions of each person's and each script's total score; 1 is identical. "
    "Its constant lies at people's median. Their published scores are on all people, so they are not ranked with these."
)


def unpack_estimate(name: str, estimate: Estimate | None) -> dict[str, float]:
    """Return the columns NAME, NAME_low and NAME_high, with NaN where they are undefined."""
    values = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return name_interval(name, (math.nan if value is None else value for value in values))


def declare_number_column(header: str, name: str, format_spec: str = ".3f") -> DisplayColumn:
    return DisplayColumn(header, name, partial(format_interval, low=math.nan, high=math.nan, format_spec=format_spec))


def resolve_status(row: ScorecardRow, status: HumanLikeness | EffectStatus) -> str:
    """Return `status`, or the reason for which `row` has none."""
    if row.has_verdict:
        return status
    return VerdictStatus.WITHHELD if row.is_complete else INCOMPLETE


def tabulate_scores(rows_by_name: Mapping[str, ScorecardRow]) -> pd.DataFrame:
    """Return the numbers of each row, with its key as `name`."""
    records = []
    for name, row in rows_by_name.items():
        distance_score, wang_score = row.score.distance_score, row.score.wang_score
        estimates = {
            "distance": distance_score.distance,
            "ceiling": distance_score.ceiling,
            "constant": distance_score.constant,
            "reader": row.reader.distance if row.reader else None,
            "agreement": row.agreement,
            "wang_score": wang_score.score if wang_score else None,
            "wang_ceiling": wang_score.ceiling if wang_score else None,
            "wang_constant": wang_score.constant if wang_score else None,
            "wang_reader": row.reader.wang_score if row.reader else None,
        }
        records.append(
            {
                "name": name,
                "script_count": row.score.script_count,
                "participant_count": row.score.participant_count,
                "verdict": resolve_status(row, distance_score.verdict),
                "reason": distance_score.reason if row.has_verdict else None,
            }
            | {**unpack_estimate(column, estimate) for column, estimate in estimates.items()}
        )
    return pd.DataFrame(records)


def format_reason(reason: str | None) -> str:
    """Return "" for a human-like row, and for one without a verdict."""
    return REASON_LABELS.get(LikenessReason(reason), "") if isinstance(reason, str) else ""


def build_distance_section(rows_by_name: Mapping[str, ScorecardRow], name_header: str) -> ReportSection:
    return ReportSection(
        table=tabulate_scores(rows_by_name),
        display_columns=(
            DisplayColumn(name_header, "name"),
            DisplayColumn("Scripts", "script_count"),
            declare_interval_column("Distance", "distance", ".3f"),
            declare_number_column("Ceiling 95th", "ceiling_high"),
            declare_number_column("Constant", "constant"),
            declare_number_column("Reader", "reader"),
            DisplayColumn("Verdict", "verdict"),
            DisplayColumn("Reason", "reason", format_reason),
        ),
        omit_empty_columns=True,
    )


def tabulate_effects(rows: Iterable[ScorecardRow]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dataset": row.dataset,
            "effect": effect.name,
            "description": effect.description,
            "people_status": effect.people.status,
            "model_status": resolve_status(row, effect.model.status),
        }
        | unpack_estimate("people", effect.people.estimate)
        | unpack_estimate("model", effect.model.estimate)
        for row in rows
        for effect in row.score.effects
    )


def count_verdicts(subject: Subject) -> Counter[str]:
    return Counter(resolve_status(row, row.score.distance_score.verdict) for row in subject.rows.values())


def count_effect_statuses(subject: Subject) -> Counter[str]:
    """Count the subject's statuses of the effects that are present in people."""
    return Counter(
        resolve_status(row, effect.model.status)
        for row in subject.rows.values()
        for effect in row.score.effects
        if effect.people.status is EffectStatus.PRESENT
    )


def _is_closer_than_reader(row: ScorecardRow) -> bool:
    """Return whether the interval of the row's distance lies wholly below the reader's."""
    high, reader_low = row.score.distance_score.distance.high, row.reader.distance.low if row.reader else None
    return row.has_verdict and high is not None and reader_low is not None and high < reader_low


def describe_verdicts(subject: Subject) -> str:
    """Summarize the subject's verdicts, effects and comparison with the perfect reader, in sentences."""
    counts = count_verdicts(subject)
    phrases = {
        HumanLikeness.NOT_HUMAN_LIKE: "not human-like on {}",
        HumanLikeness.CANNOT_TELL: "cannot tell on {}",
        VerdictStatus.WITHHELD: "withheld on {}",
        INCOMPLETE: "incomplete on {}",
    }
    clauses = [
        f"Human-like on {counts[HumanLikeness.HUMAN_LIKE]} of {format_count(len(subject.rows), 'data set')}",
        *(phrase.format(counts[status]) for status, phrase in phrases.items() if counts[status]),
    ]
    sentences = ["; ".join(clauses)]
    if effect_counts := count_effect_statuses(subject):
        statuses = [status for status in (*EffectStatus, VerdictStatus.WITHHELD, INCOMPLETE) if effect_counts[status]]
        summary = ", ".join(f"{effect_counts[status]} {status}" for status in statuses)
        sentences.append(f"Of {format_count(effect_counts.total(), 'effect')} found in people: {summary}")
    if reader_rows := [row for row in subject.rows.values() if row.reader]:
        closer_count = sum(map(_is_closer_than_reader, reader_rows))
        comparison = "clearly closer to people than the perfect reader with the same memory"
        sentences.append(
            f"Is {comparison} on {closer_count} of {len(reader_rows)}" if closer_count else f"Is never {comparison}"
        )
    return " ".join(f"{sentence}." for sentence in sentences)


def list_row_notes(rows_by_name: Mapping[str, ScorecardRow]) -> list[str]:
    """Return each distinct note and count of exclusions once, after the keys of its rows unless it applies to all."""
    names_by_note: dict[str, list[str]] = {}
    for name, row in rows_by_name.items():
        exclusions = f"{row.excluded_reply_count:,} of {row.reply_count:,} replies are excluded."
        if row.verdict_status is VerdictStatus.WITHHELD:
            exclusions += f" The verdict is withheld, since {WITHHELD_REASON}."
        for note in filter(None, [row.note, exclusions if row.excluded_reply_count else ""]):
            names_by_note.setdefault(note, []).append(name)
    return [
        note if len(names) == len(rows_by_name) else f"{', '.join(names)}: {note}"
        for note, names in names_by_note.items()
    ]
