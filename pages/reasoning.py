"""Memory policies on long contexts, and Reflective Confidence."""

from functools import partial
from typing import Any

import streamlit as st

from forgetlab.models.spec import ModelSource
from forgetlab.reasoning.spec import ReasoningSpec
from forgetlab.reports.reasoning import (
    build_confidence_chart,
    build_reasoning_sections,
    format_method_label,
    list_solved_problems,
    load_problem_traces,
    serialize_episodes,
)
from forgetlab.services.experiment_specs import build_reasoning_spec, list_method_settings
from forgetlab.services.experiment_status import Experiment, list_experiments
from forgetlab.services.experiments import start_reasoning
from forgetlab.services.reasoning_cost import estimate_reasoning
from forgetlab.web.components.experiments import select_experiment, show_started_experiment
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import SUGGESTED_MODEL, render_fields, render_model_source_fields
from forgetlab.web.components.live import rerun_on_change
from forgetlab.web.components.sections import render_chart, render_sections
from forgetlab.web.components.uploads import decode_uploads
from forgetlab.web.components.widgets import confirm_action, escape_markdown, show_user_errors
from forgetlab.web.downloads import render_download_button
from forgetlab.web.process_pool import pin_page_snapshot, run_job, run_long_job

BENCHMARK_LABELS = frozendict(
    {
        "gsm8k": "Reflective Confidence on GSM8K",
        "hotpotqa": "Reflective Confidence on HotpotQA",
        "humaneval": "Reflective Confidence on HumanEval",
        "hotpotqa-memory": "Memories on HotpotQA",
        "planning": "Memories on a planning task",
    }
)
FIELDS_WITH_CUSTOM_WIDGETS = ("benchmark", "source", "problems")

type Trace = dict[str, Any]


def render_page() -> None:
    st.title("Reasoning")
    st.caption("Does a model solve more problems if it reflects when its confidence drops, or if it forgets?")
    experiment = select_experiment("reasoning", _describe_experiment)
    if not experiment:
        st.info("There is no experiment yet. Start one below.")
    with st.expander("Start an experiment", expanded=not experiment), show_user_errors():
        _render_start_form()
    if experiment:
        _render_results(experiment.id)


def _describe_experiment(experiment: Experiment) -> str:
    spec = experiment.spec
    labels = [*(experiment.source.describe_reply_settings() if experiment.source else ())]
    if experiment.outdated:
        labels.append("outdated")
    return ", ".join(
        filter(None, [BENCHMARK_LABELS[spec["benchmark"]], spec["problems"], spec["source"]["name"], *labels])
    )


def _render_start_form() -> None:
    benchmark_column, model_column, limit_column = st.columns(3)
    benchmark = benchmark_column.selectbox("Benchmark", BENCHMARK_LABELS, format_func=BENCHMARK_LABELS.__getitem__)
    model_name = model_column.text_input("Model", SUGGESTED_MODEL, help=ModelSource.model_fields["name"].description)
    problem_limit = limit_column.number_input(
        "Problems", 1, value=20, help="The first so many. A higher number later adds to them"
    )
    settings = render_fields(ReasoningSpec, "reasoning", skip=_list_skipped_fields(benchmark))
    settings |= render_model_source_fields(skip=list_method_settings(benchmark))
    upload = None
    if benchmark != "planning":
        upload = st.file_uploader("Your own problems, with the benchmark's columns (optional)")
    contents = decode_uploads([upload] if upload else [], "problems")
    if not model_name.strip() or contents is None:
        st.button("Start", type="primary", disabled=True)
        return
    with name_controls(ModelSource, ReasoningSpec, name="Model"):
        spec = build_reasoning_spec(benchmark, model_name, **settings)
    problem_file = (upload.name, contents[upload.name]) if upload else None
    charges = []
    if spec.source.server:
        with st.spinner("Estimating the cost"):
            cost = run_long_job(estimate_reasoning, spec, problem_limit, problem_file)
        if cost.request_cost:
            charges.append(str(cost))
    if confirm_action("Start", "start reasoning", charges, "Send the requests"):
        with st.spinner("Reading the problems"):
            experiment_id = run_long_job(start_reasoning, spec, problem_limit, problem_file)
        show_started_experiment("reasoning", experiment_id)


def _list_skipped_fields(benchmark: str) -> list[str]:
    default_spec = ReasoningSpec.model_validate({"benchmark": benchmark, "source": {"name": SUGGESTED_MODEL}})
    used_fields = default_spec.list_applicable_fields()
    return [*FIELDS_WITH_CUSTOM_WIDGETS, *(name for name in ReasoningSpec.model_fields if name not in used_fields)]


@pin_page_snapshot()
def _render_results(experiment_id: int) -> None:
    rerun_on_change(partial(_get_completed_count, experiment_id))
    render_sections(run_job(build_reasoning_sections, experiment_id))
    if problem_names := run_job(list_solved_problems, experiment_id):
        _render_trace_viewer(experiment_id, problem_names)


def _get_completed_count(experiment_id: int) -> int | None:
    """Return the number of completed units, or None once the experiment is deleted."""
    return next((experiment.done for experiment in list_experiments(id=experiment_id)), None)


def _render_trace_viewer(experiment_id: int, problem_names: list[str]) -> None:
    st.subheader("Read a trace", anchor=False)
    problem_column, trace_column = st.columns([1, 3])
    problem_name = problem_column.selectbox("Problem", problem_names, key=f"problem {experiment_id}")
    shared_prompt, expected_answer, traces = run_job(load_problem_traces, experiment_id, problem_name)
    default_index = next(
        (index for index, trace in enumerate(traces) if trace["method"] == "reflection" and trace["episodes"]), 0
    )
    trace_index = trace_column.selectbox(
        "Trace", range(len(traces)), default_index, lambda index: _format_trace_label(traces[index])
    )
    trace = traces[trace_index]
    with st.expander("The prompt"):
        st.code(shared_prompt or trace["prompt"], language=None, wrap_lines=True)
    _render_trace(trace, expected_answer)
    if shared_prompt:
        render_download_button("Every reflection (CSV)", "reflections.csv", serialize_episodes, experiment_id, ".csv")


def _format_trace_label(trace: Trace) -> str:
    label = format_method_label(trace)
    if "trace" in trace:
        label += f", trace {trace['trace']}"
    if trace.get("episodes"):
        label += " (fired)"
    return label


def _render_trace(trace: Trace, expected_answer: str) -> None:
    if any(trace.get("group", ())):
        render_chart(run_job(build_confidence_chart, trace), "Confidence")
    for episode in trace.get("episodes", ()):
        if "step" in episode:
            step_column, correction_column = st.columns(2)
            with step_column:
                _render_captioned_text(f"It fired at token {episode['token']:,}, in this step:", episode["step"])
            with correction_column:
                _render_captioned_text("The step became:", episode["correction"])
    answer = trace.get("answer")
    is_abandoned = "answer" in trace and answer is None
    _render_captioned_text("Abandoned here:" if is_abandoned else "What it wrote:", trace["text"])
    caption = f"Expected: {escape_markdown(expected_answer)}."
    if answer is not None and "\n" not in answer:
        caption = f"Read as: {escape_markdown(answer or 'no answer')}. {caption}"
    st.caption(caption)


def _render_captioned_text(caption: str, text: str) -> None:
    st.caption(caption)
    st.code(text, language=None, wrap_lines=True)
