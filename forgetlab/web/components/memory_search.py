"""Starting a search for a memory from the Tune page, and showing its progress and results."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import cast

import streamlit as st

from forgetlab.analysis.levels import Where
from forgetlab.core.errors import UserError
from forgetlab.models.spec import PERFECT_READER, get_model_label
from forgetlab.reports.memory_tuning import tune_and_report
from forgetlab.reports.sections import ReportSection
from forgetlab.services.factors import list_factors
from forgetlab.services.memory_search.families import parse_family
from forgetlab.services.memory_tuning.cost import estimate_tuning
from forgetlab.services.memory_tuning.request import (
    DEFAULT_BUDGET_MEMORY,
    DEFAULT_FAMILIES,
    TuningEffort,
    TuningObjective,
    TuningRequest,
    build_request,
)
from forgetlab.services.results import SeriesFilter
from forgetlab.services.search import index_sweeps_by_label
from forgetlab.services.studies import get_study, list_study_names
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.web.background_job import BackgroundJob
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import render_fields
from forgetlab.web.components.job_progress import render_job_progress
from forgetlab.web.components.sections import render_sections
from forgetlab.web.components.widgets import confirm_action, escape_markdown, render_error, show_user_errors
from forgetlab.web.process_pool import run_job, run_report

OBJECTIVE_LABELS = frozendict(
    {TuningObjective.HUMANS: "Closest to people", TuningObjective.ACCURACY: "Most accurate at a token budget"}
)
SPLIT_LABEL = "Tune each group of the sidebar's split separately"
FAMILIES_LABEL = "Memories to search"
FAMILIES_HELP = (
    "A memory's name, also a plug-in's. Fix a parameter as in pmp:kernel=power, or give its range as in window:k=2..40"
)

_start_lock = threading.Lock()
_jobs: dict[str, BackgroundJob] = {}
"""Each study's latest search, which all tabs share. A preview key is random, so a new study inherits none."""


def _is_any_search_running() -> bool:
    return any(job.is_running for job in list(_jobs.values()))


def _start_search(study_key: str, request: TuningRequest) -> None:
    """Only one search runs at a time, since each may hold a model."""
    with _start_lock:
        if not _is_any_search_running():
            _jobs[study_key] = BackgroundJob(partial(tune_and_report, request))


def _select_report_filter(study: Study, task: Task) -> Where | None:
    factors = run_report(list_factors, study.name, task.label)
    if not factors:
        return None
    column_container, level_container = st.columns(2)
    column = column_container.selectbox(
        "Predict other values of",
        factors,
        index=None,
        placeholder="Nothing",
        help="Tune on the responses that the sidebar's filter selects, and report on these",
        key=f"predicted column {study.name} {task.label}",
    )
    if column is None:
        return None
    levels = level_container.multiselect("Report on", factors[column], key=f"predicted levels {study.name} {column}")
    return ((column, tuple(levels)),) if levels else None


def _render_request_fields(study: Study, task: Task, series_filter: SeriesFilter) -> TuningRequest:
    model_labels = [label for label, sweep in index_sweeps_by_label(study).items() if not sweep.is_function]
    model_container, study_container = st.columns(2)
    model = model_container.selectbox(
        "Model to tune",
        list(dict.fromkeys([*model_labels, PERFECT_READER])),
        format_func=get_model_label,
        key=f"searched model {study.name}",
    )
    other_names = study_container.multiselect(
        "Also tune to",
        [name for name in list_study_names() if name != study.name],
        placeholder="No other study",
        help="All of these studies then share one setting",
        key=f"searched studies {study.name}",
    )
    families = st.text_area(
        f"{FAMILIES_LABEL}, one a line", "\n".join(DEFAULT_FAMILIES), help=FAMILIES_HELP, height="content"
    )
    objective = st.radio("Objective", OBJECTIVE_LABELS, format_func=OBJECTIVE_LABELS.__getitem__, horizontal=True)
    budget = None
    by: tuple[str, ...] = ()
    if objective is TuningObjective.ACCURACY:
        budget = st.number_input(
            "Budget, in mean tokens a prompt", min_value=1, value=None, placeholder=f"That of {DEFAULT_BUDGET_MEMORY}"
        )
    elif series_filter.by and st.checkbox(SPLIT_LABEL):
        by = series_filter.by
    report_where = _select_report_filter(study, task)
    if report_where:
        report_where += tuple(clause for clause in series_filter.where if clause[0] != report_where[0][0])
    skipped_fields = ("finalists", "confirmation_scripts") if model == PERFECT_READER else ()
    return build_request(
        studies=[study.name, *other_names],
        model=model,
        memory=[line for line in families.splitlines() if line.strip()],
        objective=objective,
        budget=budget,
        where=series_filter.where,
        report_where=report_where,
        by=by,
        **render_fields(TuningEffort, "effort", skip=skipped_fields),
    )


def _render_form(study: Study, task: Task, series_filter: SeriesFilter, study_key: str) -> None:
    with name_controls(TuningEffort, memory=FAMILIES_LABEL, budget="Budget", studies="Also tune to"):
        request = _render_request_fields(study, task, series_filter)
    for memory in request.memory:
        try:
            parse_family(memory)
        except UserError as error:
            raise UserError(f"“{FAMILIES_LABEL}”: {error}") from None
    try:
        estimate = run_job(estimate_tuning, request)
    except UserError as error:  # The study may have too few people yet, which is not an input error.
        st.caption(escape_markdown(error))
        st.button("Search", type="primary", disabled=True)
        return
    st.caption(escape_markdown(estimate))
    is_busy = _is_any_search_running()
    if is_busy:
        st.caption("A search is running, and only one runs at a time.")
    key = f"search {request.studies} {request.model}"
    if confirm_action("Search", key, estimate.cost.list_charges(), "Send the requests", disabled=is_busy):
        _start_search(study_key, request)
        st.rerun()


def render_memory_search(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    study_key = get_study(study.name).preview_key
    job = _jobs.get(study_key)
    is_running = bool(job and job.is_running)
    sections = cast("Sequence[ReportSection] | None", job.result if job else None)
    if series_filter.by:
        st.caption(f"The split applies to a search only if “{SPLIT_LABEL}” is selected in its form.")
    is_expanded = not (is_running or sections)
    # The key changes with the state, since an expander otherwise stays as it first was.
    with st.expander("Search for a memory", is_expanded, key=f"search form {is_expanded}"), show_user_errors():
        _render_form(study, task, series_filter, study_key)
    if job and is_running:
        render_job_progress(job, "Stop", "Runs that have begun continue, until you pause them under Models")
    elif job and job.error:
        render_error(job.error)
    elif sections:
        render_sections(sections)
        st.caption("These results are of the latest search. Search again to take in newer answers or another filter.")
