"""Each memory against a baseline memory, and the levels of a factor against each other."""

import streamlit as st

from forgetlab.analysis.levels import MISSING_LEVEL
from forgetlab.reports.contrasts import build_condition_contrast_sections, build_run_contrast_sections
from forgetlab.reports.replies import build_reply_sections
from forgetlab.services.factors import list_factors
from forgetlab.services.results import SeriesFilter
from forgetlab.services.run_groups import list_memories
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.web.components import address
from forgetlab.web.components.analysis_controls import select_study_and_task
from forgetlab.web.components.factor_controls import select_factors
from forgetlab.web.components.sections import render_sections
from forgetlab.web.components.widgets import render_page_link, show_user_errors
from forgetlab.web.process_pool import pin_page_snapshot, run_report


@pin_page_snapshot()
def render_page() -> None:
    study, task = select_study_and_task("Contrasts")
    series_filter = select_factors(study, task)
    render_sections(run_report(build_reply_sections, study.name, task))
    with show_user_errors():
        _render_run_contrasts(study, task, series_filter)
    st.divider()
    with show_user_errors():
        _render_condition_contrasts(study, task, series_filter)


def _select_option(label: str, options: list[str], default: str, parameter: str) -> str:
    choice = address.get_choice(parameter)
    value = choice if choice is not None and choice in options else default
    address.select_choice(st.container(width=320), label, options, value, parameter=parameter)
    return value


def _render_run_contrasts(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    memories = run_report(list_memories, study.name, task.label)
    if len(memories) < 2:
        st.info("To compare memories, evaluate one model with at least two. This needs no participants.")
        render_page_link("models", "Start runs on the Models page")
        return
    baseline = _select_option("Reference memory", memories, "full" if "full" in memories else memories[0], "baseline")
    where, by = series_filter.where, series_filter.by
    render_sections(run_report(build_run_contrast_sections, study.name, baseline, task=task.label, where=where, by=by))


def _render_condition_contrasts(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    levels_by_factor = run_report(list_factors, study.name, task.label)
    if not levels_by_factor:
        st.info("Conditions can be compared once a factor of this task has responses at two levels.")
        return
    factors = list(levels_by_factor)
    default_factor = next((name for name in series_filter.by if name in factors), factors[0])
    with st.container(horizontal=True):
        factor = _select_option("Factor", factors, default_factor, "factor")
        accepted_levels = dict(series_filter.where).get(factor, levels_by_factor[factor])
        levels = [level for level in accepted_levels if level != MISSING_LEVEL]
        reference = _select_option("Reference level", levels, levels[0], "reference") if levels else None
    sections = run_report(
        build_condition_contrast_sections,
        study.name,
        factor,
        task=task.label,
        where=series_filter.where,
        by=series_filter.by,
        reference=reference,
    )
    if not sections:
        st.info("No learner has included scores at two levels of this factor. Choose another, or clear the filter.")
    render_sections(sections)
