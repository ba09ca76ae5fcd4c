"""How close models come to people on the public data sets."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from forgetlab.analysis.benchmark.results import EffectStatus
from forgetlab.charts.scorecard import MAX_SERIES_COUNT, ROW_SELECTION
from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import DATASETS, get_dataset
from forgetlab.reports.benchmark_charts import READING_GUIDE, build_dataset_sections, build_scorecard_section
from forgetlab.reports.benchmark_groups import Scorecard, Subject, group_scorecards
from forgetlab.reports.benchmark_summary import (
    build_agreement_matrix,
    build_effect_matrix,
    build_summary_section,
    build_wang_matrix,
)
from forgetlab.reports.sections import ReportSection, format_table
from forgetlab.services.benchmark.reference import load_published_scores, load_reference_results
from forgetlab.services.benchmark.rows import ScorecardRow, SubjectKind
from forgetlab.services.benchmark.scorecards import list_stored_scorecards
from forgetlab.web.components.benchmark_runs import render_benchmark_form, render_benchmark_progress
from forgetlab.web.components.sections import render_chart_downloads, render_sections
from forgetlab.web.components.widgets import escape_markdown, show_user_errors
from forgetlab.web.process_pool import run_job

DATASET_PARAMETER = "dataset"
"""The query parameter that names the data set whose curves are open."""
CLOSE_COUNT_KEY = "curves close count"
"""In the session state. It is part of the chart's key, so that closing the curves clears the chart's selection."""
EFFECT_BADGES = frozendict(
    {
        EffectStatus.PRESENT: ":blue-badge[✓ present]",
        EffectStatus.ABSENT: ":orange-badge[✗ absent]",
        EffectStatus.CANNOT_TELL: ":gray-badge[? cannot tell]",
    }
)


def render_page() -> None:
    st.title("Benchmark")
    st.markdown(
        f"Does a model forget as people do? It takes the trials of {len(DATASETS)} public experiments, and is scored "
        "against the people who took them."
    )
    render_benchmark_form()
    own_rows: list[ScorecardRow] = []
    with st.container(), show_user_errors():
        render_benchmark_progress()
        with st.spinner("Scoring your runs"):
            own_rows = [row for row in run_job(list_stored_scorecards) if row.is_complete]
    if scorecards := group_scorecards(load_reference_results(), own_rows):
        scorecard = _select_scorecard(scorecards)
        subjects = _render_scorecard(scorecard)
        if dataset_name := st.query_params.get(DATASET_PARAMETER):
            _open_curve_dialog([scorecard, *scorecards], subjects, dataset_name)


def _select_scorecard(scorecards: Sequence[Scorecard]) -> Scorecard:
    """By default select the first, which has the reference results."""
    if len(scorecards) == 1:
        return scorecards[0]
    index = st.radio(
        "These results have different benchmark versions, so they are not ranked together",
        range(len(scorecards)),
        format_func=lambda option: escape_markdown(scorecards[option].describe_version()),
        captions=[escape_markdown(scorecard.describe_contents(scorecards[0])) for scorecard in scorecards],
        horizontal=True,
        key=compute_digest([scorecard.key for scorecard in scorecards]),
    )
    return scorecards[index]


def _select_subjects(scorecard: Scorecard) -> list[Subject]:
    main_subjects = scorecard.list_main_subjects()
    subjects_by_key = {subject.key: subject for subject in (*main_subjects, *scorecard.subjects)}
    default_keys = [subject.key for subject in main_subjects[:MAX_SERIES_COUNT]]
    with st.popover("Choose subjects", icon=":material/tune:"):
        keys = st.pills(
            f"The chart and the tables of effects and agreement show up to {MAX_SERIES_COUNT}",
            subjects_by_key,
            selection_mode="multi",
            default=default_keys,
            format_func=lambda key: escape_markdown(scorecard.format_label(subjects_by_key[key])),
            key=compute_digest(scorecard.key, list(subjects_by_key)),
        )
    return [subject for key, subject in subjects_by_key.items() if key in (keys or default_keys)[-MAX_SERIES_COUNT:]]


def _render_scorecard(scorecard: Scorecard) -> list[Subject]:
    """Return the subjects that are shown."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.subheader("Scorecard", anchor=False)
        subjects = _select_subjects(scorecard)
    _render_chart(run_job(build_scorecard_section, scorecard, subjects))
    st.caption("Open the curves behind a row, here or by clicking it:")
    with st.container(horizontal=True, gap="xsmall"):
        for name in scorecard.list_datasets():
            st.button(DATASETS[name].title, f"curves {name}", on_click=_open_curves, args=(name,))
    st.subheader("How to read it", anchor=False)
    st.markdown("\n".join(f"- **{term}** {escape_markdown(text)}" for term, text in READING_GUIDE.items()))
    render_sections([run_job(build_summary_section, scorecard)])
    _render_effects(run_job(build_effect_matrix, scorecard, subjects))
    render_sections(
        [
            run_job(build_agreement_matrix, scorecard, subjects),
            run_job(build_wang_matrix, scorecard, load_published_scores()),
        ]
    )
    return subjects


@show_user_errors()
def _open_curve_dialog(scorecards: Sequence[Scorecard], shown_subjects: Sequence[Subject], name: str) -> None:
    """Show the curves of the first of `scorecards` that has the data set. `shown_subjects` belong to the first."""
    dataset = get_dataset(name)
    if scorecard := next((other for other in scorecards if dataset.name in other.list_datasets()), None):
        open_dialog = st.dialog(dataset.title, width="large", on_dismiss=_close_curves)(_render_curves)
        open_dialog(
            scorecard, shown_subjects if scorecard is scorecards[0] else scorecard.list_main_subjects(), dataset.name
        )


def _open_curves(dataset: str) -> None:
    st.query_params[DATASET_PARAMETER] = dataset


def _close_curves() -> None:
    st.query_params.pop(DATASET_PARAMETER, None)
    st.session_state[CLOSE_COUNT_KEY] = st.session_state.get(CLOSE_COUNT_KEY, 0) + 1


def _render_chart(section: ReportSection) -> None:
    if section.findings:
        st.info("  \n".join(map(escape_markdown, section.findings)))
    key = f"scorecard chart {st.session_state.get(CLOSE_COUNT_KEY, 0)}"

    def open_selected_row() -> None:
        for row in st.session_state[key]["selection"][ROW_SELECTION]:
            if "dataset" in row:  # A click between two rows selects none.
                _open_curves(row["dataset"])

    st.vega_lite_chart(section.chart, width="stretch", key=key, on_select=open_selected_row)
    render_chart_downloads(section.chart or {}, section.title)


def _render_effects(section: ReportSection) -> None:
    """Like `render_sections`, with a badge for each EffectStatus."""
    if section.table is None:
        return
    st.subheader(section.title, anchor=False)
    texts = format_table(section).map(escape_markdown)
    values = pd.DataFrame({column.header: section.table[column.sources] for column in section.display_columns})
    cells = values.map(EFFECT_BADGES.get).fillna(texts)
    st.table(cells.rename(columns=escape_markdown), hide_index=True)
    st.caption(escape_markdown(section.note))


@show_user_errors()
def _render_curves(scorecard: Scorecard, shown_subjects: Sequence[Subject], name: str) -> None:
    dataset = DATASETS[name]
    st.markdown(escape_markdown(dataset.description))
    st.caption(
        f"`{name}`, {dataset.participant_count} people. {escape_markdown(dataset.citation)} "
        f"Licence: {dataset.licence}. [Files]({dataset.url})."
    )
    candidates = sorted(shown_subjects, key=lambda subject: subject.kind is SubjectKind.PEOPLE)
    subjects = {subject.key: subject for subject in (*candidates, *scorecard.subjects) if name in subject.rows}
    key = st.selectbox("Subject", subjects, format_func=lambda option: scorecard.format_label(subjects[option]))
    render_sections(run_job(build_dataset_sections, scorecard, subjects[key], name))
