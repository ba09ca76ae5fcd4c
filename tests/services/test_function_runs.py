"""Runs whose model is a Python function."""

import re
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from forgetlab import UserError
from forgetlab.cli import app
from forgetlab.models.function import create_function_source
from forgetlab.reports.run_trials import build_trial_table
from forgetlab.services import worker
from forgetlab.services.cost_estimation import estimate_remaining_seconds
from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import list_runs
from forgetlab.services.runs import RunOutcome, build_model_sweeps, estimate_runs, run_study, start_runs
from tests.support.app_pages import open_page
from tests.support.factories import SMALL_TASKS, create_test_study, simulate_participant


def look_up_partner(prompt):
    partners = re.findall(rf" {prompt.split()[-2]} - (\w+)", prompt)
    return partners[-1] if partners else "?"


def run_function(function, script_count=2, memory="full", name="f"):
    model_name = create_function_source(function, name)
    sweeps = build_model_sweeps([model_name], memory=memory)
    return run_study("pilot", sweeps, script_count, functions={model_name: function})


def count_scripts_by_run():
    return [len(run.done) for run in list_runs()]


def test_function_is_scored_on_text_without_probabilities():
    create_test_study()
    assert run_function(look_up_partner, memory=["full", "window:k=2"]) == RunOutcome(4, [])
    rows = load_responses("pilot")
    assert set(rows["model"]) == {"python:f"} and len(rows) == 4 * 6
    assert (rows["correct"] == rows["target_in_context"]).all() and 0 < rows["correct"].mean() < 1
    assert rows["p_correct"].isna().all() and rows["precision"].isna().all()


def test_function_receives_prompts_that_pages_show():
    prompts = []
    create_test_study()
    run_function(lambda prompt: prompts.append(prompt) or "?", script_count=1)
    assert build_trial_table(list_runs()[0], 1, "paired-associates")["Prompt"].tolist() == prompts


@pytest.mark.parametrize("kind", SMALL_TASKS)
def test_function_answers_every_task(kind):
    create_test_study(task=[SMALL_TASKS[kind]])
    assert run_function(lambda prompt: "1") == RunOutcome(2, [])
    assert len(load_responses("pilot"))


def test_unchanged_function_extends_its_run():
    create_test_study()
    assert [run_function(look_up_partner, count).evaluated_count for count in (2, 2, 3)] == [2, 0, 1]
    assert count_scripts_by_run() == [3]


def test_changed_function_creates_new_run_even_if_old_run_is_complete():
    create_test_study()
    run_function(lambda prompt: "first")
    assert run_function(lambda prompt: "second") == RunOutcome(2, [])
    assert run_function(lambda prompt: "first", script_count=3) == RunOutcome(1, [])
    assert count_scripts_by_run() == [3, 2] and [run.listed for run in list_runs()] == [True, False]
    assert load_responses("pilot").groupby("run")["answer"].agg(set).tolist() == [{"first"}, {"second"}]


def test_same_function_in_new_process_extends_its_run():
    program = """
import sys
from forgetlab.services.runs import build_model_sweeps, run_study
prompts = []
def reply(prompt, words={"a", "b", "c"}):
    prompts.append(prompt)
    return min(words)
sweeps = build_model_sweeps(["python:reply"], memory="full")
print(run_study("pilot", sweeps, int(sys.argv[1]), functions={"python:reply": reply}).evaluated_count)
"""
    create_test_study()
    outputs = [subprocess.check_output([sys.executable, "-c", program, count], text=True) for count in "23"]
    assert outputs == ["2\n", "1\n"] and count_scripts_by_run() == [3]


@pytest.mark.parametrize(
    ("failing_function", "reason"),
    [
        (lambda prompt: None, "must return a string; got None (NoneType)"),
        (lambda prompt: ["cat"], "must return a string; got ['cat'] (list)"),
        (lambda prompt: {}["reply"], "raised KeyError: 'reply'"),
    ],
)
def test_failure_stops_run_and_is_never_scored(failing_function, reason):
    prompts = []

    def fail_in_second_script(prompt):
        prompts.append(prompt)
        return failing_function(prompt) if len(prompts) == 9 else look_up_partner(prompt)

    create_test_study()
    assert run_function(fail_in_second_script, 3) == RunOutcome(1, [f"The function python:f {reason}."])
    assert reason in list_runs()[0].error and load_responses("pilot")["correct"].tolist() == [1] * 6
    assert run_function(fail_in_second_script, 3) == RunOutcome(2, [])
    assert count_scripts_by_run() == [3] and load_responses("pilot")["correct"].all()


def test_run_study_evaluates_only_the_functions_that_it_is_given():
    create_test_study()
    run_function(lambda prompt: "a", script_count=1, name="a")
    assert run_function(lambda prompt: "b", script_count=2, name="b") == RunOutcome(2, [])
    assert count_scripts_by_run() == [1, 2]


@pytest.mark.parametrize("service", [start_runs, run_study])
def test_function_name_without_function_raises_user_error(service):
    create_test_study()
    with pytest.raises(UserError, match="evaluated from Python"):
        service("pilot", build_model_sweeps(["python:f"]))
    assert not list_runs()


@pytest.mark.parametrize("settings", [{"chat": True}, {"revision": "main"}, {"precision": "float16"}])
def test_function_rejects_settings_of_local_models(settings):
    with pytest.raises(UserError, match="do not apply to the Python function"):
        build_model_sweeps(["python:f"], **settings)


@pytest.fixture
def pending_function_run():
    create_test_study()
    run_function(look_up_partner, script_count=1)
    simulate_participant()
    simulate_participant()
    (run,) = list_runs()
    assert run.missing == {2}
    return run


def test_worker_idles_and_leaves_function_run_unchanged(pending_function_run):
    with closing(worker.Worker()) as app_worker:
        assert app_worker.execute_time_slice() == worker.IDLE_INTERVAL_S
    worker._mark_active_jobs_failed()
    assert list_runs() == [pending_function_run]


def test_run_command_leaves_function_run_unchanged(pending_function_run):
    result = CliRunner().invoke(app, "run pilot --scripts 5", catch_exceptions=False)
    assert result.exit_code == 0 and list_runs() == [pending_function_run]


def test_run_command_ignores_error_of_function_run():
    create_test_study()
    run_function(lambda prompt: None)
    failed_runs = list_runs()
    assert CliRunner().invoke(app, "run pilot", catch_exceptions=False).exit_code == 0
    assert list_runs() == failed_runs and failed_runs[0].error


def test_estimates_exclude_function_run(pending_function_run):
    assert estimate_runs("pilot").scripts == 0
    assert estimate_runs("pilot", build_model_sweeps(["m"], memory="full")).scripts == 2
    assert estimate_remaining_seconds([pending_function_run]) is None


def test_models_page_says_that_function_run_is_evaluated_from_python(pending_function_run):
    page = open_page("models")
    assert not page.error and "Evaluated from Python" in page.get("progress")[0].proto.text
