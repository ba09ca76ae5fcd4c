"""Loading data sets from a page. The app has one loading job at a time, which all tabs share."""

import threading
from collections.abc import Sequence
from functools import partial

import streamlit as st

from forgetlab.services.datasets import load_dataset_studies
from forgetlab.web.background_job import BackgroundJob
from forgetlab.web.components.job_progress import render_job_progress
from forgetlab.web.components.widgets import render_error

SESSION_KEY = "dataset loading job"
"""The job that this tab started or has shown, whose error it displays."""

_start_lock = threading.Lock()
_latest_jobs: list[BackgroundJob] = []


def _find_running_job() -> BackgroundJob | None:
    return next((job for job in _latest_jobs if job.is_running), None)


def start_dataset_loading(names: Sequence[str]) -> None:
    """Load the data sets `names` in another process, unless a job is running."""
    with _start_lock:
        job = _find_running_job() or BackgroundJob(partial(load_dataset_studies, names))
        _latest_jobs[:] = [job]
    st.session_state[SESSION_KEY] = job


def render_dataset_loading() -> bool:
    """Render the running job's progress or the last one's error, and return whether a job is running.

    The page is rerun when the job ends.
    """
    if job := _find_running_job():
        st.session_state[SESSION_KEY] = job
        render_job_progress(job, "Cancel")
        return True
    last_job = st.session_state.get(SESSION_KEY)
    if last_job and last_job.error:
        render_error(last_job.error)
    return False
