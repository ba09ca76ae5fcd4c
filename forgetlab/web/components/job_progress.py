"""The progress of a background job, with a button that cancels it."""

import streamlit as st

from forgetlab.web.background_job import BackgroundJob
from forgetlab.web.components.live import POLL_INTERVAL_S
from forgetlab.web.components.widgets import escape_markdown


@st.fragment(run_every=POLL_INTERVAL_S / 2)
def render_job_progress(job: BackgroundJob, button_label: str, button_help: str | None = None) -> None:
    """Rerun the page when `job` ends."""
    if not job.is_running:
        st.rerun()
    progress = job.progress
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(progress.completed / max(progress.total, 1), 1.0), escape_markdown(progress.activity))
        st.button(button_label, on_click=job.cancel_process, help=button_help)
