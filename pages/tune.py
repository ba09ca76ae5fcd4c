"""Tuning a memory policy: by a search with the perfect reader, or by a grid of the model's runs."""

from functools import partial

import streamlit as st

from forgetlab.core.errors import UserError
from forgetlab.models.spec import get_model_label
from forgetlab.reports.replies import build_reply_sections
from forgetlab.reports.tuning import build_survival_sections, build_tuning_sections
from forgetlab.services.results import SeriesFilter
from forgetlab.services.run_status import list_runs
from forgetlab.services.runs import estimate_worker_runs, start_runs
from forgetlab.services.search import build_tuning_sweep, index_sweeps_by_label
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import TuningGrid
from forgetlab.tasks.base import AnalysisType, Task
from forgetlab.web.components.analysis_controls import select_study_and_task
from forgetlab.web.components.factor_controls import select_factors
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import render_fields
from forgetlab.web.components.live import rerun_on_change
from forgetlab.web.components.memory_search import render_memory_search
from forgetlab.web.components.sections import render_sections
from forgetlab.web.components.widgets import confirm_action, escape_markdown, render_add_model_link, show_user_errors
from forgetlab.web.import_labels import describe_missing_replay
from forgetlab.web.process_pool import pin_page_snapshot, run_job, run_report


@pin_page_snapshot()
def render_page() -> None:
    study, task = select_study_and_task("Tune")
    if not task.is_replayable:
        st.info(describe_missing_replay(task))
        return
    series_filter = select_factors(study, task)
    render_memory_search(study, task, series_filter)
    if task.analysis_type is not AnalysisType.DRIFT:
        _render_stored_runs(study, task, series_filter)


def _render_stored_runs(study: Study, task: Task, series_filter: SeriesFilter) -> None:
    is_searching = partial(_has_missing_scripts, study.name)
    rerun_on_change(is_searching)
    if run_job(is_searching):
        st.warning("The runs have unevaluated scripts, so a winner below is provisional until they end.")
    render_sections(run_report(build_reply_sections, study.name, task))
    tuning_sections = run_report(build_tuning_sections, study.name, task, series_filter)
    render_sections(tuning_sections)
    if not study.model:
        render_add_model_link()
        return
    with st.expander("Run the model on a whole grid instead"), show_user_errors():
        _render_grid_form(study)
    render_sections(run_report(build_survival_sections, study.name, task, series_filter))


def _has_missing_scripts(study_name: str) -> bool:
    return any(run.missing for run in list_runs(study_name))


def _render_grid_form(study: Study) -> None:
    model_label = st.selectbox(
        "Model", index_sweeps_by_label(study), format_func=get_model_label, key=f"tuned model {study.name}"
    )
    with name_controls(TuningGrid):
        grid = TuningGrid.model_validate(render_fields(TuningGrid, "grid"))
    button_key = f"start search {study.name}"
    try:
        sweep = run_job(build_tuning_sweep, study.name, grid, model_label)
    except UserError as error:  # The study cannot be tuned yet, which is not an input error.
        st.caption(escape_markdown(error))
        st.button("Start", button_key, type="primary", disabled=True)
        return
    cost = run_job(estimate_worker_runs, study.name, [sweep])
    st.caption(
        f"Probabilistic Memory Prompting (PMP) at each k and rate, and a window and a uniform sample at each k. {cost}"
    )
    if confirm_action("Start", button_key, cost.list_charges(), "Send the requests"):
        start_runs(study.name, [sweep])
        st.rerun()
