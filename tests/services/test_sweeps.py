import numpy as np
import pytest
from typer.testing import CliRunner

from forgetlab import UserError, pmp
from forgetlab.cli import app
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.memory.policies import MemoryContext
from forgetlab.memory.registry import parse_memory
from forgetlab.services.cost_estimation import estimate_cost
from forgetlab.services.outdated_runs import resume_runs
from forgetlab.services.responses import load_responses
from forgetlab.services.run_evaluation import evaluate_missing_scripts
from forgetlab.services.run_status import list_runs, update_runs
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.studies import apply_file, get_study
from forgetlab.trials.script import Event
from tests.support.factories import build_study, create_test_study
from tests.support.fake_models import LookupModel, evaluate_missing
from tests.support.store_access import replace_study

SWEEP = {"memory": ["full", "pmp:k=2,rate=1,kernel=power"], "wording": ["plain", "numbered"], "seed": [1, 2, 3]}
TERSE_WORDING = {"terse": {"paired-associates": {"instructions": "Pairs.", "lines": {"study": "$cue=$partner"}}}}


def test_extending_sweep_evaluates_only_new_runs():
    study = create_test_study(model=[{"name": name} | SWEEP for name in "ab"])
    assert estimate_cost(study, 2).scripts == evaluate_missing(first=2) == 2 * 2 * (1 + 3) * 2
    extended_study = build_study(model=[{"name": "a"} | SWEEP | {"seed": [3, 4]}])
    replace_study(extended_study)
    assert estimate_cost(extended_study, 2).scripts == evaluate_missing(first=2) == 2 * 2
    assert load_responses("pilot").query("memory != 'full'").groupby("seed")["target_in_context"].agg(tuple).is_unique


def test_estimate_flag_does_not_modify_study():
    create_test_study()
    result = CliRunner().invoke(app, "run pilot --model a --model b --memory full --scripts 5 --estimate")
    assert "10 scripts to evaluate in 2 runs" in result.output and not get_study("pilot").study.model


def test_estimate_approximates_tokens_read(smol):
    study = create_test_study(task={"lags": [0, 5, 12]}, model=[{"name": "smol"}])
    initial_estimate = estimate_cost(study, 1)
    evaluate_missing(first=1, load=lambda **_: smol)
    assert initial_estimate.tokens == pytest.approx(sum(run.tokens_read for run in list_runs("pilot")), rel=0.35)
    assert initial_estimate.seconds is None and estimate_cost(study, 2).seconds > 0
    assert list_runs("pilot")[0].versions == [smol.versions]


def test_paused_run_stops_and_resumes():
    create_test_study(model=[{"name": "m", "memory": "full", "scripts": 3}])
    evaluations = evaluate_missing_scripts(LocalExecutor(LookupModel), list_runs())
    update_runs([next(evaluations).id], paused=True)
    assert not list(evaluations) and not list_runs()[0].is_ready
    resume_runs("pilot", [1])
    assert evaluate_missing() == 2


def test_failing_script_is_reported_and_skipped():
    create_test_study(model=[{"name": "m", "memory": "full"}])
    (failing_script,) = load_numbered_scripts("pilot", 2).values()
    failing_pair = " - ".join(failing_script.events[1].show)

    class OneScriptFailingModel(LookupModel):
        def answer_queries(self, queries):
            assert failing_pair not in queries[0].context, "not these"
            return super().answer_queries(queries)

    evaluate_missing(first=4, load=OneScriptFailingModel)
    (run,) = list_runs("pilot", 4)
    assert run.done == {1, 3, 4} and not run.missing and "script 2: AssertionError: not these" in run.list_errors()[0]


def test_run_stops_after_consecutive_failures():
    class AlwaysFailingModel(LookupModel):
        def answer_queries(self, queries):
            raise UserError("Too long.")

    create_test_study(model=[{"name": "m", "memory": "full"}])
    assert evaluate_missing(first=50, load=AlwaysFailingModel) == 3 and list_runs()[0].list_errors() == ["Too long."]


def test_custom_wording_overrides_only_stated_templates():
    create_test_study(wording=TERSE_WORDING, model=[{"name": "m", "memory": "full", "wording": "terse"}])
    model = LookupModel()
    evaluate_missing(first=1, load=lambda **_: model)
    instructions, _, study_line, test_line, *_ = model.asked[0].context.splitlines()
    assert instructions == "Pairs." and test_line == f"Test: {study_line.replace('=', ' - ')}"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"choices": {"old": "x"}}, "different texts"),
        ({"questions": {"test": "$cue $answer"}}, r"can use only \$cue"),
        ({"lines": {"studdy": "x"}}, "did you mean"),
    ],
)
def test_invalid_wording_is_rejected_at_creation(override, message):
    with pytest.raises(ValueError, match=message):
        create_test_study(wording={"mine": {"paired-associates": override}}, model=[{"name": "m", "wording": "mine"}])


def test_power_kernel_samples_in_proportion_to_weights():
    draws = [pmp("abc", 1, 1, seed, kernel="power")[0] for seed in range(4000)]
    assert [draws.count(item) / 4000 for item in "abc"] == pytest.approx([2 / 11, 3 / 11, 6 / 11], abs=0.025)


@pytest.mark.parametrize("name", ["pmp:k=10,rate=0.1", "pmp:k=10,rate=1,kernel=power", "uniform:k=10", "window:k=10"])
def test_survival_matches_selection_frequency(name):
    policy = parse_memory(name)
    context = MemoryContext([Event("study")] * 60, Event("test"), np.random.default_rng(0))
    frequencies = np.bincount([*policy.select_events(context) for _ in range(6000)], minlength=60) / 6000
    assert policy.compute_survival(60) == pytest.approx(frequencies, abs=0.035)


def test_unloadable_model_is_removed_from_study(tmp_path):
    create_test_study()
    result = CliRunner().invoke(app, ["run", "pilot", "--model", str(tmp_path), "--scripts", "1"])
    assert "Cannot load" in str(result.exception) and not get_study("pilot").study.model


def test_new_study_defaults_to_standalone_wording_unless_file_states_plain():
    create_test_study(model=[{"name": "m"}])
    assert get_study("pilot").study.model[0].wording == ("standalone",)
    for default in ({"default_wording": "plain"}, {}):
        update = apply_file(build_study(model=[{"name": "m"}, {"name": "m", "chat": True}], **default))
        assert [sweep.wording for sweep in update.after.model] == [("plain",), ("chat",)]
