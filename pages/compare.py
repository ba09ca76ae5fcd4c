"""The forgetting curves of participants and of each run, on one chart, with their fits or their discounts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from forgetlab.core.config import load_config
from forgetlab.core.formatting import format_significant
from forgetlab.datasets.published import load_published_curves
from forgetlab.reports.comparison import (
    IMPOSED_CURVE_NOTE,
    Comparison,
    ComparisonOptions,
    build_comparison,
    describe_lines,
    format_formula,
)
from forgetlab.reports.factors import build_split_contrast_sections
from forgetlab.reports.replies import build_reply_sections
from forgetlab.reports.task_metrics import build_task_metric_sections
from forgetlab.services.results import SeriesFilter, list_human_series
from forgetlab.study.spec import Study
from forgetlab.tasks.base import AnalysisType, Task
from forgetlab.web.components.analysis_controls import (
    select_comparison_options,
    select_series_filter,
    select_visible_series,
    watch_study,
)
from forgetlab.web.components.demo import render_demo_introduction, select_demo_study
from forgetlab.web.components.drift_view import render_drift_view
from forgetlab.web.components.exports import render_export_buttons
from forgetlab.web.components.fit_views import FIT_VIEWS, render_fit_view
from forgetlab.web.components.sections import render_chart, render_sections
from forgetlab.web.components.sidebar import require_study, select_task
from forgetlab.web.components.widgets import escape_markdown, render_add_model_link, render_page_link
from forgetlab.web.process_pool import pin_page_snapshot, run_report

FIT_METHOD_LABELS = frozendict(mle="Likelihood", lse="Least squares")
VIEW_PARAMETER = "view"
CURVES_VIEW = "curves"
DRIFT_VIEW = "drift"
"""Selects the study's first drift task, unless the URL names a task."""
VIEW_LABELS = frozendict({CURVES_VIEW: "Curves"} | {name: view.label for name, view in FIT_VIEWS.items()})


@pin_page_snapshot()
def render_page() -> None:
    select_demo_study()
    study = require_study("Compare").study
    task = _select_task(study)
    view_name = st.query_params.get(VIEW_PARAMETER, CURVES_VIEW)
    fit_view = FIT_VIEWS.get(view_name) if task.has_curve else None
    watch_study(study.name, auto_refresh=fit_view is None)  # A bootstrap is too slow to repeat for each answer.
    render_demo_introduction(study.name)
    _render_next_steps(study, task)
    if reply_sections := run_report(build_reply_sections, study.name, task):
        render_sections(reply_sections)
        st.divider()  # The chart below has no heading of its own.
    if task.has_curve:
        _render_view_buttons(view_name if fit_view else CURVES_VIEW)
    if task.analysis_type is AnalysisType.DRIFT:
        series_filter = select_visible_series(study, task)
        render_drift_view(study, task, series_filter)
    else:
        series_filter = select_series_filter(study, task)
        if fit_view:
            render_fit_view(fit_view, study.name, select_comparison_options(study, task, series_filter))
        else:
            _render_comparison(study, task, series_filter)
    st.subheader("Export", anchor=False)
    render_export_buttons(study.name, series_filter)


def _select_task(study: Study) -> Task:
    tasks = list(study.get_tasks_by_label().values())
    if st.query_params.get(VIEW_PARAMETER) != DRIFT_VIEW:
        return select_task(tasks)
    return select_task(tasks, next((task for task in tasks if task.analysis_type is AnalysisType.DRIFT), None))


def _render_next_steps(study: Study, task: Task) -> None:
    if study.dataset and not study.imported:
        render_page_link("compare", "These scripts are for models: see the data set's people", study=study.dataset)
    elif not run_report(list_human_series, study.name, task.label):
        link = load_config().build_participant_link(study.name)
        st.info(f"Nobody has answered yet. [Take the task yourself]({link}), and your results appear here.")
    if not study.model and task.is_replayable:
        render_add_model_link()


def _render_view_buttons(view_name: str) -> None:
    key = f"view {view_name}"  # It depends on the view, so that the widget's own state never contradicts the URL.
    st.segmented_control(
        "View",
        VIEW_LABELS,
        default=view_name,
        format_func=VIEW_LABELS.__getitem__,
        required=True,
        key=key,
        on_change=lambda: st.query_params.update({VIEW_PARAMETER: st.session_state[key]}),
        label_visibility="collapsed",
    )


def _render_comparison(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    if task.has_curve:
        options = _select_fit_options(study, select_comparison_options(study, task, series_filter))
        if comparison := run_report(build_comparison, study.name, options):
            _render_curves(comparison, options)
            if not comparison.parameters.empty:
                _render_parameters(comparison, options)
    render_sections(run_report(build_task_metric_sections, study.name, task, series_filter))
    if series_filter.by:
        render_sections(run_report(build_split_contrast_sections, study.name, task, series_filter))


def _select_fit_options(study: Study, options: ComparisonOptions) -> ComparisonOptions:
    method = st.sidebar.radio("Fit by", FIT_METHOD_LABELS, format_func=FIT_METHOD_LABELS.__getitem__)
    has_published_curve = bool(options.task.published) and options.time == "lag"
    show_published_curve = has_published_curve and st.sidebar.toggle("Published human curve", not study.dataset)
    return replace(options, method=method, literature=show_published_curve)


def _render_curves(comparison: Comparison, options: ComparisonOptions) -> None:
    render_chart(comparison.chart, "Forgetting curves")
    notes = ["Points are means, with 95% intervals that allow for differences between scripts."]
    if comparison.is_binned:
        notes.append("Each pools a range of times, and stands at its median over all series; fits use exact times.")
    if not comparison.parameters.empty:
        notes += [escape_markdown(describe_lines(comparison)), "Where one is missing, the reason stands below."]
    if options.time == "lag":
        notes.append(IMPOSED_CURVE_NOTE)
    if options.literature:
        citation = escape_markdown(load_published_curves()[options.task.published]["citation"])
        notes.append(f"Grey is published data on other stimuli, by default with its own best curve: {citation}.")
    st.caption(" ".join(notes))
    if comparison.at_chance:
        series_names = escape_markdown("; ".join(comparison.at_chance))
        st.warning(f"Not reliably above chance, so no curve is fitted: {series_names}.")


def _render_parameters(comparison: Comparison, options: ComparisonOptions) -> None:
    st.subheader("Parameters", anchor=False)
    formula = format_formula(comparison.curve, options.asymptote, has_floor=comparison.has_floor)
    time_description = "lag" if options.time == "lag" else "delay in seconds"
    st.caption(f"Proportion correct = {escape_markdown(formula)}; t is the {time_description}.")
    table = comparison.parameters.drop(columns="Warnings")
    format_cell: Callable[[Any], str] = format_significant
    styled_table = table.style.format(format_cell, table.select_dtypes(float).columns)
    st.dataframe(styled_table, hide_index=True, placeholder="")
    for series_name, warnings in comparison.parameters[["Learner", "Warnings"]].itertuples(index=False):
        if warnings:
            st.caption(f":orange[:material/warning:] **{escape_markdown(series_name)}.** {escape_markdown(warnings)}")
    st.caption("Intervals, half-lives and held-out checks are under **Fits**, above the chart.")
    with st.expander("Every curve, ranked by AIC (lower is better; within 2 is a tie)"):
        st.dataframe(comparison.ranking, hide_index=True, placeholder="")
