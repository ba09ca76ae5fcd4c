"""Starting the benchmark from its page, and following its runs."""

from collections.abc import Sequence

import streamlit as st

from forgetlab.core.formatting import format_count
from forgetlab.core.hashing import compute_digest
from forgetlab.datasets.catalog import DATASETS
from forgetlab.reports.benchmark_groups import format_subject_name
from forgetlab.services.benchmark.execution import BenchmarkEstimate, estimate_benchmark, start_benchmark
from forgetlab.services.benchmark.planning import DEFAULT_MEMORY, DEFAULT_SIZES, BenchmarkRequest
from forgetlab.services.benchmark.subjects import (
    SubjectProgress,
    estimate_subject_resumption,
    get_benchmark_progress,
    pause_subject,
    remove_subject,
    resume_subject,
)
from forgetlab.services.datasets import list_loaded_datasets
from forgetlab.web.components.dataset_loading import render_dataset_loading, start_dataset_loading
from forgetlab.web.components.live import render_live
from forgetlab.web.components.model_form import render_model_form
from forgetlab.web.components.progress import render_run_progress
from forgetlab.web.components.widgets import confirm_action, escape_markdown, render_error, show_user_errors
from forgetlab.web.process_pool import run_job, run_long_job

REQUEST_KEY = "benchmark request"
"""In the session state: the request whose cost was asked for."""
ESTIMATE_KEY = "benchmark estimate"
"""In the session state: the estimate of that request, once its data sets are loaded."""
START_COUNT_KEY = "benchmark start count"
"""In the session state. It is part of the key of the form's expander, which therefore closes after a start."""


def _render_request_fields() -> BenchmarkRequest:
    sweeps = render_model_form("benchmark", skip=["filler", "scripts", "script_limit"], memory=[DEFAULT_MEMORY])
    datasets = st.pills(
        "Data sets",
        DATASETS,
        selection_mode="multi",
        default=list(DATASETS),
        format_func=lambda name: DATASETS[name].title,
        key="benchmark datasets",
    )
    default_sizes = " to ".join(map(str, sorted({min(DEFAULT_SIZES.values()), max(DEFAULT_SIZES.values())})))
    participant_count = st.number_input(
        "Size, in scripts a data set",
        min_value=1,
        max_value=max(dataset.participant_count for dataset in DATASETS.values()),
        value=None,
        placeholder=f"{default_sizes}, as in the reference results",
        help="The model takes the scripts of this many people. More give narrower intervals and a stricter ceiling. "
        "Results of different sizes or wordings are not ranked together.",
        width=340,
    )
    return BenchmarkRequest(sweeps, datasets, participant_count)


def _discard_request() -> None:
    st.session_state.pop(REQUEST_KEY, None)
    st.session_state.pop(ESTIMATE_KEY, None)


def _render_confirmation(request: BenchmarkRequest) -> None:
    if ESTIMATE_KEY not in st.session_state:
        with st.spinner("Estimating the cost"):
            st.session_state[ESTIMATE_KEY] = run_long_job(estimate_benchmark, request, for_worker=True)
    estimate: BenchmarkEstimate = st.session_state[ESTIMATE_KEY]
    for error in estimate.errors:
        render_error(f"Skipped. {error}")
    if estimate.list_charges():
        st.warning(escape_markdown(estimate), icon=":material/warning:")
    else:
        st.info(escape_markdown(estimate))
    with st.container(horizontal=True):
        is_confirmed = st.button("Send the requests" if estimate.list_charges() else "Start", type="primary")
        st.button("Cancel", "cancel benchmark", on_click=_discard_request)
    if is_confirmed:
        run_long_job(start_benchmark, estimate.request)
        _discard_request()
        st.session_state[START_COUNT_KEY] = st.session_state.get(START_COUNT_KEY, 0) + 1
        st.rerun()


def _request_estimate(request: BenchmarkRequest, missing_datasets: Sequence[str]) -> None:
    st.session_state[REQUEST_KEY] = request
    if missing_datasets:
        start_dataset_loading(missing_datasets)


@st.fragment
@show_user_errors()
def _render_start_form() -> None:
    request = _render_request_fields()
    if st.session_state.get(REQUEST_KEY) != request:  # A cost never applies to edited settings.
        _discard_request()
    if render_dataset_loading():
        return
    loaded_datasets = list_loaded_datasets()
    missing_datasets = [name for name in request.datasets if name not in loaded_datasets]
    if REQUEST_KEY in st.session_state and not missing_datasets:
        _render_confirmation(request)
        return
    label = f"Load {format_count(len(missing_datasets), 'data set')} and show" if missing_datasets else "Show"
    st.button(
        f"{label} the cost",
        "estimate benchmark",
        type="primary",
        disabled=not (request.sweeps and request.datasets),
        on_click=_request_estimate,
        args=(request, missing_datasets),
    )
    if missing_datasets:
        st.caption("A data set is downloaded from GitHub once. The reference results below need no download.")


def render_benchmark_form() -> None:
    key = f"benchmark form {st.session_state.get(START_COUNT_KEY, 0)}"
    with st.expander("Benchmark your own model", key=key, icon=":material/play_arrow:"):
        _render_start_form()


def _is_finished(subject: SubjectProgress) -> bool:
    return not any(run.missing or run.list_errors() for run in subject.runs)


def _list_running_keys(subjects: Sequence[SubjectProgress]) -> list[object]:
    return [subject.subject_key for subject in subjects if any(run.is_ready for run in subject.runs)]


def _render_resume_button(subject: SubjectProgress, key: str, *, has_errors: bool) -> None:
    if any(run.needs_approval for run in subject.runs):
        charges = [str(run_job(estimate_subject_resumption, subject))]
        is_resumed = confirm_action("Continue in new runs", key, charges, "Send the requests")
    elif has_errors or any(run.paused and run.missing for run in subject.runs):
        is_resumed = st.button("Try again" if has_errors else "Resume", f"resume {key}")
    else:
        return
    if is_resumed:
        run_job(resume_subject, subject)
        st.rerun()


def _render_subject(subject: SubjectProgress) -> None:
    key = compute_digest(subject.subject_key)
    label = format_subject_name(subject.model, subject.memory, f"wording {subject.wording}", subject.variant)
    # A run's other scripts, and the model's other runs, usually fail for the same reason.
    errors = [*run.list_errors() for run in subject.runs]
    with st.container(border=True):
        render_run_progress(subject.runs, label)
        if errors:
            other_count = len(set(errors)) - 1
            render_error(errors[0] + (f" ({other_count:,} more on the Models page.)" if other_count else ""))
        with st.container(horizontal=True):
            _render_resume_button(subject, key, has_errors=bool(errors))
            if any(run.is_ready for run in subject.runs) and st.button("Pause", f"pause {key}"):
                pause_subject(subject)
                st.rerun()
            if st.button("Remove", f"remove {key}", help="Its responses are kept, so starting it again continues"):
                run_job(remove_subject, subject)
                st.rerun()


def _render_subjects(subjects: Sequence[SubjectProgress]) -> None:
    for subject in subjects:
        _render_subject(subject)


def render_benchmark_progress() -> None:
    """Poll only while the worker has something to do, and rerun the page when a subject starts or stops."""
    subjects = run_job(get_benchmark_progress)
    running_keys = _list_running_keys(subjects)
    is_page_rendered = False

    def render_unfinished() -> None:
        current_subjects = run_job(get_benchmark_progress) if is_page_rendered else subjects
        if _list_running_keys(current_subjects) != running_keys:
            st.rerun()
        _render_subjects([subject for subject in current_subjects if not _is_finished(subject)])

    with st.container():
        if running_keys:
            render_live(render_unfinished)
        else:
            render_unfinished()
        is_page_rendered = True
        if finished_subjects := list(filter(_is_finished, subjects)):
            with st.expander(f"Your finished runs ({len(finished_subjects)})", icon=":material/check:"):
                _render_subjects(finished_subjects)
