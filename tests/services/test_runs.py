from functools import partial

import pytest

from forgetlab import UserError
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.services import runs
from forgetlab.services.responses import load_responses
from forgetlab.services.run_evaluation import evaluate_missing_scripts
from forgetlab.services.run_status import list_runs, update_runs
from forgetlab.services.runs import (
    RunOutcome,
    build_model_sweeps,
    estimate_runs,
    run_study,
    start_runs,
)
from forgetlab.services.search import build_tuning_sweep
from forgetlab.services.studies import get_study
from forgetlab.study.sweeps import TuningGrid
from tests.support.factories import SMALL_TASKS, create_test_study, simulate_participant
from tests.support.fake_models import LookupModel, evaluate_missing

MEMORIES = ["full", "window:k=2", "uniform:k=3", "pmp:k=3,rate=0.2"]
MODEL = {"name": "lookup", "memory": MEMORIES}


@pytest.fixture
def lookup_executor(monkeypatch):
    monkeypatch.setattr(runs, "LocalExecutor", lambda: LocalExecutor(LookupModel))


def test_runs_evaluate_each_participant_script_once():
    create_test_study(model=[MODEL])
    assert evaluate_missing() == 0
    simulate_participant()
    simulate_participant()
    assert (evaluate_missing(), evaluate_missing(), evaluate_missing(first=3)) == (8, 0, 4)
    rows = load_responses("pilot")
    matched = rows[rows["population"] == "human"].merge(rows.dropna(subset="run"), on=["task", "script", "trial"])
    assert len(matched) == 2 * 6 * 4
    assert matched["target_x"].equals(matched["target_y"]) and matched["lag_x"].equals(matched["lag_y"])


def test_target_in_context_matches_prompt_content():
    create_test_study(model=[MODEL])
    evaluate_missing(first=5)
    rows = load_responses("pilot")
    assert (rows["correct"] == rows["target_in_context"]).all()
    window_rows = rows[rows["memory"] == "window:k=2"]
    assert (window_rows["target_in_context"] == (window_rows["lag"] < 2)).all()


def test_delay_starts_at_end_of_presentation():
    create_test_study()
    simulate_participant()
    rows = load_responses("pilot")
    assert (rows["delay_s"] == 2 * rows["lag"] + 1).all()


def test_results_do_not_depend_on_evaluation_order():
    create_test_study("batched", model=[MODEL])
    create_test_study("stepwise", model=[MODEL | {"memory": MEMORIES[::-1]}])
    evaluate_missing("batched", 3)
    for script_count in (1, 2, 3):
        evaluate_missing("stepwise", script_count)
    batched_rows, stepwise_rows = (
        load_responses(name).sort_values(["memory", "script", "trial"]) for name in ("batched", "stepwise")
    )
    assert batched_rows["target_in_context"].tolist() == stepwise_rows["target_in_context"].tolist()


def test_interrupted_run_resumes_without_duplicates():
    create_test_study(model=[MODEL])
    evaluations = evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs("pilot", 2))
    for _ in range(3):
        next(evaluations)
    evaluations.close()
    assert len(load_responses("pilot")) == 3 * 6
    assert evaluate_missing(first=2) == 5
    assert not load_responses("pilot").duplicated(["run", "script", "trial"]).any()


def test_changed_revision_creates_new_run():
    create_test_study(model=[{"name": "lookup", "memory": "full"}])
    evaluate_missing(first=1)
    for _ in range(2):
        evaluate_missing(first=2, load=partial(LookupModel, weights="2"))
    script_counts = load_responses("pilot").groupby(["run", "revision"])["script"].nunique()
    assert script_counts.to_dict() == {(1, "1"): 1, (2, "2"): 2}
    assert evaluate_missing(first=3) + evaluate_missing(first=3) == 2  # Revision 1 reactivates run 1.
    assert not load_responses("pilot").duplicated(["revision", "script", "trial"]).any()


def test_load_error_is_stored_and_does_not_block_other_models():
    def load_model(name, **_):
        if name == "broken":
            raise UserError("No such model.")
        return LookupModel()

    create_test_study(model=[{"name": "broken", "memory": "full"}, {"name": "lookup", "memory": "full"}])
    assert evaluate_missing(first=1, load=load_model) == 1
    assert [run.error for run in list_runs()] == ["No such model.", ""]


def test_time_sliced_evaluation_skips_locked_model():
    create_test_study(model=[{"name": "lookup", "memory": "full", "scripts": 2}])
    lock_holder = evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs())
    next(lock_holder)
    assert not list(evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs(), time_slice_s=60))
    lock_holder.close()
    assert len(list(evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs(), time_slice_s=60))) == 1


def test_build_model_sweeps_skips_blank_names_and_resolves_directories(tmp_path, monkeypatch):
    (tmp_path / "weights").mkdir()
    monkeypatch.chdir(tmp_path)
    sweeps = build_model_sweeps(["weights", " ", "org/model"], memory="full", wording=None)
    assert [sweep.name for sweep in sweeps] == [str(tmp_path / "weights"), "org/model"]
    assert {(sweep.memory, sweep.wording) for sweep in sweeps} == {(("full",), ("standalone",))}
    with pytest.raises(UserError, match="did you mean 'window'"):
        build_model_sweeps(["m"], memory="windoe:k=2")


@pytest.mark.parametrize("service", [estimate_runs, start_runs, run_study])
def test_run_services_reject_invalid_request_without_storing(service):
    create_test_study()
    with pytest.raises(UserError, match="has no models"):
        service("pilot")
    for script_count in (0, -1, 2.5, 100_001):
        with pytest.raises(UserError, match="scripts must be an integer from 1 to 100,000"):
            service("pilot", build_model_sweeps(["m"]), script_count)
    assert not get_study("pilot").study.model


def test_start_runs_adds_resumes_and_extends_runs():
    create_test_study(model=[{"name": "a", "memory": "full"}])
    update_runs([1], paused=True, failed={"1": "Timeout."})
    start_runs("pilot", build_model_sweeps(["b"], memory="full"), 2)
    assert [(run.is_ready, run.missing) for run in list_runs()] == [(True, {1, 2})] * 2


def test_run_study_reports_progress_and_evaluates_nothing_twice(lookup_executor):
    create_test_study()
    sweeps, updates = build_model_sweeps(["m"], memory=["full", "window:k=2"]), []
    assert estimate_runs("pilot", sweeps, 2).scripts == 4
    assert run_study("pilot", sweeps, 2, on_progress=updates.append) == RunOutcome(4, [])
    assert [(update.completed, update.total) for update in updates] == [(0, 4), (1, 4), (2, 4), (3, 4), (4, 4)]
    assert run_study("pilot", sweeps, 2) == RunOutcome(0, [])


def test_interrupt_in_progress_callback_releases_lock(lookup_executor):
    def interrupt_after_first_script(progress):
        if progress.completed:
            raise KeyboardInterrupt

    create_test_study(model=[{"name": "m", "memory": "full"}])
    with pytest.raises(KeyboardInterrupt) as interruption:  # It holds the traceback, as a notebook does.
        run_study("pilot", script_count=3, on_progress=interrupt_after_first_script)
    assert interruption.tb and not list_runs()[0].activity
    assert len(list(evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs(), time_slice_s=60))) == 2


def test_build_tuning_sweep_validates_study_and_model():
    grid = TuningGrid(k=[2], rate=[0.5])
    create_test_study("drift", task=[SMALL_TASKS["die"]], model=[{"name": "a"}])
    with pytest.raises(UserError, match="needs a task with right answers"):
        build_tuning_sweep("drift", grid)
    create_test_study("empty")
    with pytest.raises(UserError, match="has no models"):
        build_tuning_sweep("empty", grid)
    create_test_study(model=[{"name": "a"}, {"name": "b", "wording": ["numbered", "plain"], "scripts": 9}])
    with pytest.raises(UserError, match="no model in this study called 'c'"):
        build_tuning_sweep("pilot", grid, "c")
    for _ in range(4):
        with pytest.raises(UserError, match="at least 4 scripts"):
            build_tuning_sweep("pilot", grid)
        simulate_participant()
    assert build_tuning_sweep("pilot", grid).name == "a"
    sweep = build_tuning_sweep("pilot", grid, "b")
    assert sweep.memory == ("window:k=2", "uniform:k=2", "pmp:k=2,rate=0.5")
    assert (sweep.wording, sweep.scripts) == (("numbered",), 0)
