"""Whether a run is human-like, and whether its forgetting lies within a margin of the participants'."""

import streamlit as st

from forgetlab.reports.equivalence import (
    build_equivalence_sections,
    build_reference_curve_sections,
    build_wording_sections,
)
from forgetlab.reports.references import build_reference_sections
from forgetlab.reports.replies import build_reply_sections
from forgetlab.tasks.base import AnalysisType
from forgetlab.web.components.analysis_controls import select_study_and_task
from forgetlab.web.components.factor_controls import select_factors
from forgetlab.web.components.forms import render_settings_form
from forgetlab.web.components.sections import render_sections
from forgetlab.web.components.widgets import render_page_link
from forgetlab.web.process_pool import pin_page_snapshot, run_report


@pin_page_snapshot()
def render_page() -> None:
    study, task = select_study_and_task("Likeness")
    if task.analysis_type is AnalysisType.DRIFT:
        label = "This task has no right answers to forget: its results are on the Compare page"
        render_page_link("compare", label, task=task.label)
        return
    render_sections(run_report(build_reply_sections, study.name, task))
    series_filter = select_factors(study, task)
    with st.spinner("Computing the references"):
        reference_sections = run_report(build_reference_sections, study.name, task, series_filter)
    render_sections(reference_sections)
    equivalence_sections = run_report(build_equivalence_sections, study.name, task, series_filter)
    if not equivalence_sections:
        st.info(
            "No script has been taken by both a person and a model yet. Once one has, each run gets a verdict here."
        )
    render_sections(equivalence_sections)
    with st.expander("The margin and the primary measure"):
        render_settings_form(study, "analysis", "analysis")
    render_sections(run_report(build_wording_sections, study.name, task, series_filter))
    render_sections(run_report(build_reference_curve_sections, study.name, task, series_filter))
