"""The controls of the pages that analyse a study."""

from dataclasses import replace
from functools import partial

import streamlit as st

from forgetlab.analysis.retention.curves import CURVES
from forgetlab.charts.curves import AXES
from forgetlab.core.hashing import compute_digest
from forgetlab.reports.comparison import ComparisonOptions
from forgetlab.reports.factors import build_run_labels
from forgetlab.reports.tuning import group_series_by_subject, select_hidden_series
from forgetlab.services.dataset_views import get_dataset_view
from forgetlab.services.results import (
    SeriesFilter,
    get_default_time_column,
    list_human_series,
)
from forgetlab.services.study_data import get_data_version
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.web.components.factor_controls import select_factors
from forgetlab.web.components.live import render_live, rerun_on_change, watch_state
from forgetlab.web.components.progress import render_model_progress
from forgetlab.web.components.sidebar import require_study, select_task
from forgetlab.web.components.widgets import escape_markdown
from forgetlab.web.process_pool import run_report

TIME_COLUMN_LABELS = frozendict(lag="Lag", delay_s="Seconds (people only)")
MAX_LISTED_HIDDEN_RUNS = 4
OUT_OF_DATE_WARNING = (
    "This page is out of date: the study's data or settings have changed. Press Refresh in the sidebar."
)


def render_unfinished_runs(study_name: str) -> None:
    render_live(lambda: render_model_progress(study_name, unfinished_only=True))


def watch_study(study_name: str, *, auto_refresh: bool) -> None:
    """When the study's data change, rerun the page if `auto_refresh` is set, and otherwise show a warning."""
    get_version = partial(get_data_version, study_name)
    if auto_refresh:
        rerun_on_change(get_version)
    else:
        st.sidebar.button("Refresh", icon=":material/refresh:", help="Take in the newest answers")
        watch_state(get_version, lambda: st.warning(OUT_OF_DATE_WARNING, icon=":material/history:"))


def select_study_and_task(title: str) -> tuple[Study, Task]:
    """Also render the progress of unfinished runs, and a warning once the study's data change."""
    study = require_study(title).study
    task = select_task(list(study.get_tasks_by_label().values()))
    watch_study(study.name, auto_refresh=False)
    render_unfinished_runs(study.name)
    return study, task


def _select_hidden_series(study: Study, task: Task, series_filter: SeriesFilter) -> list[str]:
    """Render the control that hides participants or whole runs, and return their series."""
    series_by_subject = run_report(group_series_by_subject, study.name, task.label, series_filter)
    default_series = run_report(select_hidden_series, study.name, task, series_filter)
    # The key changes when the series outgrow the chart, so that the default selection is applied again.
    key = f"hidden {compute_digest(study.name, task.label, repr(series_filter), bool(default_series))}"
    if key not in st.session_state:
        st.session_state[key] = [name for name, series in series_by_subject.items() if series[0] in default_series]
    labels = build_run_labels(list(series_by_subject))
    subjects = st.sidebar.multiselect(
        "Hide",
        list(labels),
        format_func=lambda name: labels.get(name, name),
        key=key,
        placeholder="Nothing",
        persist_state="session",
    )
    if subjects:
        names = escape_markdown("; ".join(subjects[:MAX_LISTED_HIDDEN_RUNS]))
        if len(subjects) > MAX_LISTED_HIDDEN_RUNS:
            names += f"; and {len(subjects) - MAX_LISTED_HIDDEN_RUNS:,} more"
        st.caption(f"Not shown: {names}. To change this, use **Hide** in the sidebar.")
    return [*series_by_subject.get(subject, ()) for subject in subjects]


def select_visible_series(study: Study, task: Task) -> SeriesFilter:
    """Render the controls of `select_factors`, and the one that hides series."""
    series_filter = select_factors(study, task)
    return replace(series_filter, hidden=tuple(_select_hidden_series(study, task, series_filter)))


def select_series_filter(study: Study, task: Task) -> SeriesFilter:
    """Render the controls of `select_visible_series`, and the one that omits unmatched scripts."""
    series_filter = select_visible_series(study, task)
    has_participants = bool(run_report(list_human_series, study.name, task.label))
    matched_only = has_participants and st.sidebar.toggle(
        "Only scripts that people took", key=f"matched {study.name}", persist_state="session"
    )
    return replace(series_filter, matched=matched_only)


def select_comparison_options(study: Study, task: Task, series_filter: SeriesFilter) -> ComparisonOptions:
    curve_names = ["", *CURVES]
    view = get_dataset_view(study)
    curve_index = curve_names.index(study.analysis.curve or view.curve)
    time_index = list(TIME_COLUMN_LABELS).index(run_report(get_default_time_column, study.name, task))
    axes_index = list(AXES).index(view.axes)
    # A key includes its control's default, so that a new default replaces the selection.
    with st.sidebar:
        curve = st.selectbox(
            "Curve",
            curve_names,
            curve_index,
            lambda name: name or "best overall",
            key=f"curve {study.name} {curve_index}",
            persist_state="session",
        )
        asymptote = st.toggle(
            "Add an asymptote",
            help="A level that the curve never falls below",
            key=f"asymptote {study.name}",
            persist_state="session",
        )
        axes = st.radio("Axes", AXES, axes_index, AXES.__getitem__, key=f"axes {axes_index}", persist_state="session")
        time = st.radio(
            "Time",
            TIME_COLUMN_LABELS,
            time_index,
            TIME_COLUMN_LABELS.__getitem__,
            key=f"time {study.name} {task.label} {time_index}",
            persist_state="session",
        )
    is_default_curve = curve == view.curve and not study.analysis.curve
    return ComparisonOptions(
        task,
        series_filter,
        curve=curve or None,
        asymptote=asymptote,
        axes=axes,
        time=time,
        is_default_curve=is_default_curve,
    )
