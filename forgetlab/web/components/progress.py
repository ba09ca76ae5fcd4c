"""Progress bars and errors of runs."""

from collections.abc import Collection, Sequence

import streamlit as st

from forgetlab.core.formatting import format_approximate_duration, format_count
from forgetlab.models.spec import get_model_label
from forgetlab.services.cost_estimation import estimate_remaining_seconds
from forgetlab.services.experiment_status import Experiment
from forgetlab.services.run_status import Run, list_runs
from forgetlab.web.components.widgets import escape_markdown, render_error, render_page_link

MAX_DISPLAYED_ERRORS = 5


def describe_job_state(job: Run | Experiment) -> str:
    """Return the state of an unfinished run or experiment, for display."""
    if job.outdated and (isinstance(job, Experiment) or job.needs_approval):
        return "Outdated, so continuing starts anew"
    if job.error:
        return "Stopped"
    if job.paused:
        return "Paused"
    return job.activity or "Waiting"


def render_run_progress(runs: Sequence[Run], label: str) -> None:
    completed_count = sum(len(run.done) for run in runs)
    skipped_count = sum(len(run.failed) for run in runs)
    total_count = completed_count + sum(len(run.missing) for run in runs) + skipped_count
    if unfinished_runs := [run for run in runs if run.missing]:
        state = describe_job_state(max(unfinished_runs, key=lambda run: run.is_pending)).rstrip(".")
    elif skipped_count:
        state = f"{skipped_count:,} skipped"
    elif total_count:
        state = "Up to date"
    else:
        state = "Waiting for the first participant"
    if any(run.is_ready for run in runs) and (remaining_s := estimate_remaining_seconds(runs)):
        state += f", about {format_approximate_duration(remaining_s)} left"
    counts = f"{completed_count:,} of {format_count(total_count, 'script')}"
    st.progress(
        completed_count / total_count if total_count else 0.0,
        f"{escape_markdown(label)}: {counts}. {escape_markdown(state)}.",
    )


def group_runs_by_model(study_name: str) -> dict[str, list[Run]]:
    """Return the study's active runs by model name."""
    runs_by_model: dict[str, list[Run]] = {}
    for run in list_runs(study_name):
        if run.listed:
            runs_by_model.setdefault(run.plan.source.name, []).append(run)
    return runs_by_model


def render_run_errors(runs: Sequence[Run]) -> bool:
    """Render the first distinct errors of `runs`, and return whether there are any."""
    errors = list(dict.fromkeys([*run.list_errors() for run in runs]))
    for error in errors[:MAX_DISPLAYED_ERRORS]:
        render_error(error)
    return bool(errors)


def render_model_progress(
    study_name: str, *, unfinished_only: bool = False, hidden_models: Collection[str] = ()
) -> None:
    for model_name, runs in group_runs_by_model(study_name).items():
        if model_name in hidden_models:
            continue
        if not unfinished_only or any(run.missing for run in runs):
            render_run_progress(runs, f"{get_model_label(model_name)}, all runs")
        if render_run_errors(runs):
            render_page_link("models", "Try again or remove it on the Models page")
