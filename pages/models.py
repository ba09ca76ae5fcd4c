"""Start runs, monitor them, and read the exact prompt of any trial."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import streamlit as st

from forgetlab.core.formatting import format_approximate_duration, format_count
from forgetlab.core.hashing import compute_digest
from forgetlab.evaluation.prompt_sizes import PROMPT_TOKEN_UNIT
from forgetlab.models.spec import PERFECT_READER_DESCRIPTION, get_model_label
from forgetlab.services.cost_estimation import list_memory_warnings
from forgetlab.services.outdated_runs import resume_runs
from forgetlab.services.plugins import retry_runs
from forgetlab.services.run_status import (
    EXCLUDED_STATUSES,
    Run,
    count_reply_statuses,
    list_runs,
    update_runs,
)
from forgetlab.services.runs import estimate_resumption, estimate_worker_runs, start_runs
from forgetlab.services.studies import get_study, remove_models
from forgetlab.services.study_input import will_freeze_design
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import ModelSweep
from forgetlab.web.components.live import render_live, rerun_on_change
from forgetlab.web.components.model_form import render_model_form
from forgetlab.web.components.progress import group_runs_by_model, render_run_errors, render_run_progress
from forgetlab.web.components.sidebar import require_study, select_task
from forgetlab.web.components.widgets import FREEZE_WARNING, confirm_action, escape_markdown, show_user_errors
from forgetlab.web.import_labels import describe_missing_replay
from forgetlab.web.process_pool import pin_page_snapshot, run_job
lazy from forgetlab.reports.run_trials import build_trial_table

MAX_PROGRESS_BARS = 8
"""A model with more runs than this gets a table in place of a progress bar for each."""
MAX_LISTED_MEMORIES = 3
IMPORTED_RUN_NOTE = "Its answers came from a file, so it has no prompts and is never evaluated."
TUNING_RUN_NOTE = (
    "A run of a tuning takes only a few scripts. Calibration measures the model's own errors, confirmation ranks the "
    "search's finalists, and held-out scripts give the reported result."
)
REPLACEMENT_KEY = "pending replacement"
"""In the session state: the study and the run ids whose paid replacement awaits confirmation."""


@dataclass(frozen=True)
class ModelState:
    """The stored values whose change reruns the page."""

    sweeps: tuple[ModelSweep, ...]
    completed_scripts_by_run: dict[int, frozenset[int]]


@pin_page_snapshot()
def render_page() -> None:
    study = require_study("Models").study
    runs_with_records = [run for run in run_job(list_runs, study.name) if run.done]
    imported_runs = [run for run in runs_with_records if run.plan.imported]
    is_replayable = any(task.is_replayable for task in study.task)
    if not is_replayable:
        st.info(describe_missing_replay(study.task[0]))
    elif not study.model and not imported_runs:
        st.info("No model takes this study yet. Start a run below.")
    for run in imported_runs:
        with st.container(border=True):
            st.markdown(f"**{escape_markdown(run.plan.source.name)}**")
            st.caption(f"Run {run.id} · imported: {format_count(len(run.done), 'script')}. {IMPORTED_RUN_NOTE}")
    for warning in run_job(list_memory_warnings, study.name):
        st.warning(escape_markdown(warning))
    status_counts = run_job(count_reply_statuses, study.name)
    render_live(lambda: _render_models(study, status_counts))
    _render_replacement_prompt(study.name)
    if is_replayable:
        with st.expander("Start runs", expanded=not study.model), show_user_errors():
            _render_start_form(study)
    if runs_with_records:
        _render_trial_viewer(study, runs_with_records, status_counts)
    rerun_on_change(partial(_get_model_state, study.name))


def _get_model_state(study_name: str) -> ModelState:
    return ModelState(get_study(study_name).study.model, {run.id: run.done for run in list_runs(study_name)})


def _map_tuning_stages(study: Study) -> dict[str, list[str]]:
    """Return, by run key, the stages that requested each run of a tuning. An earlier version stored no stage."""
    stages_by_key: dict[str, list[str]] = {}
    for sweep in study.model:
        if sweep.script_numbers:
            for run_spec, _ in study.model_copy(update={"model": (sweep,)}).list_run_specs():
                stages_by_key.setdefault(run_spec.compute_key(), []).append(sweep.tuning_stage or "stage not recorded")
    return {key: list(dict.fromkeys(stages)) for key, stages in stages_by_key.items()}


def _render_models(study: Study, status_counts: Mapping[int, Counter[str]]) -> None:
    stages_by_key = _map_tuning_stages(study)
    for model_name, runs in group_runs_by_model(study.name).items():
        run_stages = [stages_by_key.get(run.plan.compute_key(), []) for run in runs]
        labels = list(map(_label_run, runs, run_stages, strict=True))
        faults = [_describe_faults(run, status_counts.get(run.id, Counter())) for run in runs]
        with st.container(border=True):
            st.markdown(f"**{escape_markdown(get_model_label(model_name))}**")
            if len(runs) > 1:
                render_run_progress(runs, "All runs")
            if len(runs) <= MAX_PROGRESS_BARS:
                _render_run_bars(runs, labels, faults)
            else:
                _render_run_table(runs, labels, faults)
            if any(run_stages):
                st.caption(TUNING_RUN_NOTE)
            has_errors = render_run_errors(runs)
            with st.container(horizontal=True):
                _render_pause_buttons(study.name, runs, has_errors=has_errors)
                _render_remove_buttons(study, model_name)


def _label_run(run: Run, tuning_stages: Sequence[str]) -> str:
    label = f"Run {run.id} · {_describe_settings(run)}"
    return f"{label} · tuning ({', '.join(tuning_stages)})" if tuning_stages else label


def _render_run_bars(runs: Sequence[Run], labels: Sequence[str], faults: Sequence[str]) -> None:
    for run, label, fault in zip(runs, labels, faults, strict=True):
        render_run_progress([run], label)
        if fault:
            st.caption(escape_markdown(fault))


def _render_run_table(runs: Sequence[Run], labels: Sequence[str], faults: Sequence[str]) -> None:
    columns = {
        "Run": labels,
        "Scripts evaluated": [len(run.done) for run in runs],
        "Scripts left": [len(run.missing) for run in runs],
    }
    st.dataframe(columns | ({"Problems": faults} if any(faults) else {}), hide_index=True)


def _describe_settings(run: Run) -> str:
    source = run.plan.source
    precision = "" if source.precision == "float32" else source.precision
    return " · ".join(filter(None, [run.plan.describe_variant(), source.server, source.revision, precision]))


def _describe_faults(run: Run, status_counts: Counter[str]) -> str:
    sentences = [f"Outdated: {run.outdated}."] if run.outdated else []
    if counts := [f"{status_counts[status]:,} {status}" for status in EXCLUDED_STATUSES if status_counts[status]]:
        sentences.append(f"Excluded of {status_counts.total():,} replies: {', '.join(counts)}.")
    return " ".join(sentences)


def _render_pause_buttons(study_name: str, runs: list[Run], *, has_errors: bool) -> None:
    run_ids = [run.id for run in runs]
    key = f"{study_name} {runs[0].plan.source.name}"
    if any(run.needs_approval for run in runs):
        if st.button("Continue in new runs", f"replace {key}"):
            st.session_state[REPLACEMENT_KEY] = study_name, run_ids
            st.rerun()
    elif has_errors or any(run.paused for run in runs):
        label = "Try again" if has_errors else "Resume"
        st.button(label, f"resume {key}", on_click=retry_runs, args=[study_name, run_ids])
    if any(not (run.is_stopped or run.needs_approval) for run in runs):
        st.button("Pause", f"pause {key}", on_click=update_runs, args=[run_ids], kwargs={"paused": True})


def _render_replacement_prompt(study_name: str) -> None:
    requested_study, run_ids = st.session_state.get(REPLACEMENT_KEY, ("", []))
    if requested_study != study_name:
        return
    st.warning(escape_markdown(run_job(estimate_resumption, study_name, run_ids)), icon=":material/warning:")
    with st.container(horizontal=True):
        if st.button("Send the requests", "confirm replacement", type="primary"):
            resume_runs(study_name, run_ids)
            del st.session_state[REPLACEMENT_KEY]
            st.rerun()
        st.button("Cancel", "cancel replacement", on_click=st.session_state.pop, args=(REPLACEMENT_KEY, None))


def _describe_sweep(sweep: ModelSweep, default_wording: str) -> str:
    wordings = [] if sweep.wording == (default_wording,) else [", ".join(sweep.wording)]
    memories = ", ".join(sweep.memory[:MAX_LISTED_MEMORIES])
    if len(sweep.memory) > MAX_LISTED_MEMORIES:
        memories += f" and {len(sweep.memory) - MAX_LISTED_MEMORIES:,} more"
    return " · ".join(filter(None, [memories, *wordings, *sweep.describe_reply_settings(), sweep.server]))


def _render_remove_buttons(study: Study, model_name: str) -> None:
    sweeps = [sweep for sweep in study.model if sweep.name == model_name]
    tuning_sweeps = [sweep for sweep in sweeps if sweep.script_numbers]
    for sweep in dict.fromkeys(sweep for sweep in sweeps if not sweep.script_numbers):
        description = _describe_sweep(sweep, study.default_wording)
        label = f"Remove {escape_markdown(description)}" if len(sweeps) > 1 else "Remove"
        key = f"remove {compute_digest(study.name, sweep.model_dump())}"
        if st.button(label, key, help="Its records are kept"):
            remove_models(study.name, [sweep])
            st.rerun()
    key = f"remove tuning {study.name} {model_name}"
    if tuning_sweeps and st.button("Remove the tuning runs", key, help="Their records are kept"):
        remove_models(study.name, tuning_sweeps)
        st.rerun()


def _render_start_form(study: Study) -> None:
    skipped_fields = ["filler"] if study.count_parts() == 1 else []
    sweeps = render_model_form("model", skip=skipped_fields, default_wording=study.default_wording, scripts=8)
    charges = []
    if sweeps:
        cost = run_job(estimate_worker_runs, study.name, sweeps)
        st.caption(f"With these: {cost}")
        charges = cost.list_charges()
    if any(sweep.server for sweep in sweeps):
        charges.append("Each later participant's script is sent to the server too, until you pause the model.")
    freezes = [FREEZE_WARNING.format(study=study.name)] if run_job(will_freeze_design, study.name, sweeps) else []
    confirmation = "Freeze the tasks and start" if freezes else "Send the requests"
    if confirm_action("Start", f"start {study.name}", [*charges, *freezes], confirmation, disabled=not sweeps):
        start_runs(study.name, sweeps)
        st.rerun()


def _render_trial_viewer(study: Study, runs: list[Run], status_counts: Mapping[int, Counter[str]]) -> None:
    st.subheader("Read a trial", anchor=False)
    runs_by_id = {run.id: run for run in runs}
    run_column, script_column = st.columns([3, 1])
    run_id = run_column.selectbox(
        "Run", runs_by_id, format_func=lambda option: _format_run_label(runs_by_id[option]), key="run"
    )
    run = runs_by_id[run_id]
    script_number = script_column.selectbox("Script", sorted(run.done), key="script")
    task = select_task(study.list_condition_tasks(study.get_condition(script_number)))
    faults = _describe_faults(run, status_counts.get(run.id, Counter()))
    st.caption(escape_markdown(f"{_describe_provenance(run)} {faults}".strip()))
    trials = run_job(build_trial_table, run, script_number, task.label)
    table_column, prompt_column = st.columns([3, 2])
    table_state = table_column.dataframe(
        trials.drop(columns="Prompt").style.format(precision=3),
        hide_index=True,
        height=460,
        placeholder="",
        on_select="rerun",
        selection_mode="single-row-required",
    )
    if run.plan.imported:
        return
    trial = trials.iloc[next(iter(table_state.selection.rows), 0)]
    prompt_title = "The events kept at" if run.plan.source.is_baseline else "The exact prompt of"
    prompt_column.caption(f"{prompt_title} trial {trial['Trial']}. Pick another in the table.")
    prompt_column.code(trial["Prompt"], language=None, height=425, wrap_lines=True)
    if isinstance(raw_reply := trial.get("Raw reply"), str) and raw_reply:
        prompt_column.caption("The model's whole reply:")
        prompt_column.code(raw_reply, language=None, wrap_lines=True)


def _format_run_label(run: Run) -> str:
    model_label = get_model_label(run.plan.source.name)
    return f"Run {run.id} · {model_label} · {_describe_settings(run)}{' · outdated' if run.outdated else ''}"


def _describe_provenance(run: Run) -> str:
    source = run.plan.source
    if run.plan.imported:
        return IMPORTED_RUN_NOTE
    if source.is_baseline:
        return (
            f"{PERFECT_READER_DESCRIPTION} A model with its memory would read about {run.tokens_read:,} prompt tokens "
            f"({PROMPT_TOKEN_UNIT})."
        )
    backend = "a Python function" if source.is_function else source.server or source.precision
    versions = "; ".join(
        ", ".join(f"{package} {version}" for package, version in environment.items() if version)
        for environment in run.versions
    )
    duration = format_approximate_duration(run.seconds)
    cost = f"{run.tokens_read:,} tokens read and {run.tokens_written:,} written in {duration}"
    return f"Revision {run.revision}, {backend}; {versions}. {cost}."
