"""Compare's view of the discount with which participants and each run weight past outcomes in a drift task."""

from collections.abc import Mapping

import streamlit as st

from forgetlab.core.errors import UserError
from forgetlab.reports.drift import SequenceKey, build_drift_report, build_sequence_chart, list_sequences
from forgetlab.reports.factors import build_split_contrast_sections
from forgetlab.reports.sections import format_table
from forgetlab.services.results import SeriesFilter
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.web.components.sections import render_chart, render_sections
from forgetlab.web.components.widgets import escape_markdown, show_user_errors
from forgetlab.web.process_pool import run_report


def render_drift_view(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    sequences_by_series = run_report(list_sequences, study.name, task.label, series_filter)
    if not sequences_by_series:
        return
    try:
        report = run_report(build_drift_report, study.name, task.label, series_filter)
    except UserError as error:  # The first participant has too few responses so far.
        st.info(f"There is nothing to fit yet. {escape_markdown(error)}")
        return
    render_sections([report.gamma_section])
    participant_table = format_table(report.participant_section)
    if not participant_table.empty:
        with st.expander("Each person (those who do not track the outcomes are not on the chart)"):
            st.dataframe(participant_table, hide_index=True)
    if series_filter.by:
        render_sections(run_report(build_split_contrast_sections, study.name, task, series_filter))
    _render_sequence(study.name, task, series_filter, sequences_by_series)
    render_sections(report.diagnostic_sections)


def _render_sequence(
    study_name: str,
    task: Task,
    series_filter: SeriesFilter,
    sequences_by_series: Mapping[str, Mapping[SequenceKey, str]],
) -> None:
    st.subheader("Over time", anchor=False)
    with st.container(horizontal=True):
        # With a key, a selectbox keeps its selection when its options change.
        series_name = st.selectbox("Learner", sequences_by_series, key=f"learner {study_name} {task.label}")
        labels = sequences_by_series[series_name]
        sequence = st.selectbox(
            "Sequence", labels, format_func=labels.__getitem__, key=f"sequence {study_name} {series_name}"
        )
        face = st.selectbox("Face", range(1, task.face_count + 1)) if task.face_count else None
    with show_user_errors():
        chart = run_report(build_sequence_chart, study_name, task.label, series_name, sequence, face, series_filter)
        render_chart(chart, "Over time")
    if face:
        st.caption(f"An outcome is drawn at 1 when the die showed a {face}, and at 0 otherwise.")
