"""Forgetting curves of a neural network, and spaced reviews."""

import time
from functools import partial

import streamlit as st

from forgetlab.core.formatting import format_exact
from forgetlab.networks.spec import TrainingSpec
from forgetlab.reports.networks import build_network_sections, serialize_measurements
from forgetlab.services.experiment_status import Experiment, list_experiments
from forgetlab.services.experiments import start_training
from forgetlab.web.components.experiments import select_experiment, show_started_experiment
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import render_fields
from forgetlab.web.components.live import rerun_on_change
from forgetlab.web.components.sections import render_sections
from forgetlab.web.components.widgets import show_user_errors
from forgetlab.web.downloads import render_download_button
from forgetlab.web.process_pool import pin_page_snapshot, run_job, run_long_job

RERUN_INTERVAL_S = 5


def render_page() -> None:
    st.title("Networks")
    st.caption("A trained network goes on learning MNIST without some digits, and then with spaced reviews of them.")
    experiment = select_experiment("network", _describe_experiment)
    if not experiment:
        st.info("There is no experiment yet. Start one below; the defaults take two or three minutes.")
    with st.expander("Start an experiment", expanded=not experiment):
        _render_start_form()
    if experiment:
        _render_results(experiment.id)


def _describe_experiment(experiment: Experiment) -> str:
    spec = TrainingSpec.model_validate(experiment.spec)
    threshold = format_exact(spec.threshold, 100)
    return f"without {', '.join(map(str, spec.withheld))}, reviewed at {threshold}% of the first recall"


def _render_start_form() -> None:
    with st.form("training", border=False), show_user_errors():
        settings = render_fields(TrainingSpec, "network")
        if st.form_submit_button("Start", type="primary"):
            with name_controls(TrainingSpec), st.spinner("Fetching MNIST"):
                experiment_id = run_long_job(start_training, TrainingSpec.model_validate(settings))
            show_started_experiment("network", experiment_id)


@pin_page_snapshot()
def _render_results(experiment_id: int) -> None:
    rerun_on_change(partial(_get_rerun_token, experiment_id))
    sections = run_job(build_network_sections, experiment_id)
    render_sections(sections)
    if sections:
        render_download_button("Every measurement (CSV)", "networks.csv", serialize_measurements, experiment_id, ".csv")


def _get_rerun_token(experiment_id: int) -> list[float | None]:
    """Return a value that changes every RERUN_INTERVAL_S seconds while the experiment runs, and when it is deleted."""
    interval_index = time.time() // RERUN_INTERVAL_S
    return [interval_index if experiment.is_ready else None for experiment in list_experiments(id=experiment_id)]
