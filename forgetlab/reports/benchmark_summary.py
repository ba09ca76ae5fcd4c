"""Tables that set a scorecard's subjects side by side, and the README's headline table."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from forgetlab.analysis.benchmark.results import EffectStatus, HumanLikeness
from forgetlab.datasets.catalog import DATASETS
from forgetlab.reports.benchmark import (
    AGREEMENT_NOTE,
    WANG_NOTE,
    count_effect_statuses,
    count_verdicts,
    declare_number_column,
    resolve_status,
    tabulate_effects,
    tabulate_scores,
)
from forgetlab.reports.benchmark_groups import Scorecard, Subject, group_scorecards
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column, format_table
from forgetlab.services.benchmark.rows import PublishedScore, ScorecardRow
from forgetlab.services.intervals import list_interval_columns, name_interval

CEILING_NAME = "Human ceiling (people against people)"
CONSTANT_NAME = "constant (baseline)"
SUMMARY_NOTE = (
    "Distance is the root mean square difference from people's curves, averaged over the data sets; lower is closer. "
    "Its range averages the 95% intervals, and a subject that lacks a data set has no mean. The human ceiling is the "
    "distance that two samples of people are expected to have, from its 5th to its 95th percentile, and held-out "
    "people are one actual sample in a model's role. The constant is the closest flat curve. The perfect reader is no "
    "language model: it answers from whatever its memory kept. Of the effects found in people, those that are neither "
    "present nor absent have too wide an interval to tell. Wang et al.'s score is 1 for identical distributions."
)


def _format_share(count: float, total: float) -> str:
    return f"{count:.0f} of {total:.0f}"


def _tabulate_references(scorecard: Scorecard) -> pd.DataFrame:
    return tabulate_scores({row.dataset: row for row in scorecard.list_reference_rows()}).set_index("name")


def _average_estimates(scores: pd.DataFrame, name: str) -> dict[str, float]:
    """Average the bounds too. That is conservative, but they allow for a bias, which does not cancel in a mean."""
    return name_interval("distance", scores[list(list_interval_columns(name))].mean(skipna=False))


def _summarize_subject(scorecard: Scorecard, subject: Subject, references: pd.DataFrame) -> dict[str, object]:
    scores = tabulate_scores(subject.rows).set_index("name").reindex(references.index)
    effect_counts = count_effect_statuses(subject)
    return {
        "subject": scorecard.format_label(subject),
        **_average_estimates(scores, "distance"),
        "human_like_count": count_verdicts(subject)[HumanLikeness.HUMAN_LIKE],
        "dataset_count": len(subject.rows),
        "present_effect_count": effect_counts[EffectStatus.PRESENT],
        "absent_effect_count": effect_counts[EffectStatus.ABSENT],
        "effect_count": effect_counts.total(),
        "wang_score": scores.loc[references["wang_constant"].notna(), "wang_score"].mean(skipna=False),
    }


def build_summary_section(scorecard: Scorecard) -> ReportSection:
    """Rank the subjects, the human ceiling and the constant by their mean distance."""
    references = _tabulate_references(scorecard)
    records = [
        *(
            {
                "subject": name,
                **_average_estimates(references, column),
                "wang_score": references[f"wang_{column}"].mean(),
            }
            for column, name in (("ceiling", CEILING_NAME), ("constant", CONSTANT_NAME))
        ),
        *(_summarize_subject(scorecard, subject, references) for subject in scorecard.subjects),
    ]
    return ReportSection(
        "Ranking",
        SUMMARY_NOTE,
        table=pd.DataFrame(records).sort_values("distance", kind="stable", ignore_index=True),
        display_columns=(
            DisplayColumn("Subject", "subject"),
            declare_interval_column("Mean distance", "distance", ".3f"),
            DisplayColumn("Human-like on", ("human_like_count", "dataset_count"), _format_share),
            DisplayColumn("Effects present", ("present_effect_count", "effect_count"), _format_share),
            declare_number_column("Absent", "absent_effect_count", ".0f"),
            declare_number_column("Wang's score", "wang_score"),
        ),
        omit_empty_columns=True,
    )


def format_headline_table(rows: Iterable[ScorecardRow]) -> str:
    """Return the ranking of the scorecard with the most subjects, as Markdown."""
    scorecard = max(group_scorecards(rows), key=lambda candidate: len(candidate.subjects))
    table = format_table(build_summary_section(scorecard))
    alignments = ["---", *["--:"] * (len(table.columns) - 1)]
    lines: list[Iterable[str]] = [table.columns, alignments, *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def build_effect_matrix(scorecard: Scorecard, subjects: Sequence[Subject]) -> ReportSection:
    """Give the status of each effect in people and in each subject. Only a data set's first row has its `title`."""
    table = tabulate_effects(scorecard.list_reference_rows())
    if table.empty:
        return ReportSection()
    titles = table["dataset"].drop_duplicates().map(lambda name: DATASETS[name].title)
    table = table[["dataset", "effect", "people_status"]].assign(title=titles)
    for subject in subjects:
        statuses = {
            (row.dataset, effect.name): resolve_status(row, effect.model.status)
            for row in subject.rows.values()
            for effect in row.score.effects
        }
        table[subject.key] = [statuses.get(key) for key in zip(table["dataset"], table["effect"], strict=True)]
    return ReportSection(
        "Classic effects",
        note="Open a data set's curves for each effect's definition, size and interval.",
        table=table,
        display_columns=(
            DisplayColumn("Data set", "title"),
            DisplayColumn("Effect", "effect"),
            DisplayColumn("People", "people_status"),
            *(DisplayColumn(scorecard.format_label(subject), subject.key) for subject in subjects),
        ),
    )


def build_agreement_matrix(scorecard: Scorecard, subjects: Sequence[Subject]) -> ReportSection:
    table = pd.DataFrame({"title": {name: DATASETS[name].title for name in scorecard.list_datasets()}})
    for subject in subjects:
        agreements = tabulate_scores(subject.rows).set_index("name")[list(list_interval_columns("agreement"))]
        table[list(list_interval_columns(subject.key))] = agreements.reindex(table.index).to_numpy()
    return ReportSection(
        "Item agreement",
        note=f"{AGREEMENT_NOTE} A cell is empty where it is undefined, as when a subject never errs.",
        table=table,
        display_columns=(
            DisplayColumn("Data set", "title"),
            *(declare_interval_column(scorecard.format_label(subject), subject.key) for subject in subjects),
        ),
        omit_empty_columns=True,
    )


def _tabulate_published_scores(scores: Sequence[PublishedScore]) -> list[dict[str, object]]:
    """Return one record for their best system on each task, and one for each mean."""
    prefix = "Published by Wang et al., on all people: "
    task_scores = {score.dataset: score.wang_score for score in scores if score.dataset}
    records: list[dict[str, object]] = []
    if task_scores:
        records.append({"subject": f"{prefix}their best system for each task", **task_scores})
    return records + [
        {"subject": prefix + score.system, "mean": score.wang_score} for score in scores if not score.dataset
    ]


def build_wang_matrix(scorecard: Scorecard, published_scores: Sequence[PublishedScore]) -> ReportSection:
    """Give Wang et al.'s score for each subject and data set, and below them the scores that they published."""
    references = _tabulate_references(scorecard).dropna(subset="wang_constant")
    if references.empty:
        return ReportSection()
    scores = {
        CEILING_NAME: references["wang_ceiling"],
        CONSTANT_NAME: references["wang_constant"],
        **{
            scorecard.format_label(subject): tabulate_scores(subject.rows).set_index("name")["wang_score"]
            for subject in scorecard.subjects
        },
    }
    table = pd.DataFrame(scores).reindex(references.index).T.dropna(how="all")
    table["mean"] = table.mean(axis=1, skipna=False)
    table = table.sort_values("mean", ascending=False, kind="stable").reset_index(names="subject")
    published = pd.DataFrame(_tabulate_published_scores(published_scores)).reindex(columns=table.columns)
    if any(score.dataset not in (None, *references.index) for score in published_scores):
        published["mean"] = math.nan  # Theirs covers other data sets than the means above it.
    return ReportSection(
        "Wang et al.'s score",
        note=f"{WANG_NOTE} Open a data set's curves for the intervals.",
        table=pd.concat([table, published.dropna(thresh=2)], ignore_index=True),
        display_columns=(
            DisplayColumn("Subject", "subject"),
            declare_number_column("Mean", "mean"),
            *(declare_number_column(DATASETS[name].title, name) for name in references.index),
        ),
    )
