"""The fair test, on designs small enough to check on paper."""

import json

import pytest
import tomli_w

import forgetlab
from forgetlab.core.errors import UserError
from forgetlab.services.fair_test import tuning
from forgetlab.study.fair_test import load_design
from forgetlab.study.sweeps import MAX_SCRIPTS
from tests.support.commands import invoke_command

READER = "builtin:perfect-reader"
PAIRS = {"kind": "updating", "updates": [0], "lags": list(range(12)), "probes_per_lag": 1}
DESIGN = {
    "name": "small",
    "scripts": 10,
    "tuning_scripts": 8,
    "baseline": "window:k=4",
    "memories": ["uniform:k=4", "pmp:k=4", "window:k=1"],
    "primary": {"task": "bursts", "memory": "pmp:k=4"},
    "task": [PAIRS | {"name": "control"}, PAIRS | {"name": "bursts", "repeats": 4}],
}


def test_contrasts_have_roles_outcomes_and_token_checks():
    table = forgetlab.run_fair_test(READER, design=DESIGN).set_index(["task", "family"])
    assert table["baseline_value"].tolist() == pytest.approx([4 / 12] * 8)  # The window keeps lags 0 to 3 of 0 to 11.
    assert table.index[table["role"] == "primary"].tolist() == [("bursts", "pmp:k=4")]
    control = table.loc["control"]
    assert control["role"].tolist() == ["exploratory"] * 3 + ["unmatched"]
    assert control["outcome"].tolist() == ["worse", "cannot tell", "not matched", "better"]
    assert control["tokens_match"].tolist() == [True, True, False, False]
    assert control.loc[["window:k=1", "full"], "value"].tolist() == pytest.approx([1 / 12, 1])


def test_lower_kl_is_better():
    """With a constant mean, the expected KL is 1 / (2n) for n outcomes, so a longer history is better."""
    task = {"kind": "gaussian", "hazard": 0, "steps": 20}
    primary = {"task": "gaussian", "memory": "window:k=0"}
    design = DESIGN | {"task": task, "baseline": "window:k=2", "memories": "window:k=0", "primary": primary}
    design |= {"tolerance": 0.9}
    table = forgetlab.run_fair_test(READER, design=design)
    assert table["outcome"].tolist() == ["worse", "better"]
    assert table["value"][0] == pytest.approx(0.5, abs=0.15)


def test_family_that_tunes_to_the_baseline_keeps_its_row(tmp_path):
    design = DESIGN | {"scripts": 2, "tuning_scripts": 2, "memories": "window", "task": DESIGN["task"][1]}
    design |= {"primary": {"task": "bursts", "memory": "window"}}
    table = forgetlab.run_fair_test(READER, design=design)
    assert table[["memory", "outcome"]].to_numpy().tolist()[0] == ["window:k=4", "same memory"]
    path = tmp_path / "design.toml"
    path.write_text(tomli_w.dumps(design))
    assert "is the baseline itself" in invoke_command("fair-test", path, "--model", READER, "--primary")


def test_command_resumes_without_tuning_again_and_reports_only_the_requested_scripts(tmp_path, monkeypatch):
    path = tmp_path / "design.toml"
    path.write_text(tomli_w.dumps(DESIGN))
    command = ("fair-test", path, "--model", READER, "--primary")
    assert invoke_command(*command, "--scripts", 2, "--estimate") == "4 scripts to evaluate in 2 runs.\n"
    assert forgetlab.list_studies() == ["small-bursts"] and forgetlab.open_study("small-bursts").list_runs().empty
    assert forgetlab.open_study("small-bursts").status == "closed"
    monkeypatch.delattr(tuning, "search_memory")
    first_rows = json.loads(invoke_command(*command, "--scripts", 2, "--json"))
    assert [(row["role"], row["scripts"], row["trials"]) for row in first_rows] == [("primary", 2, 24)]
    assert forgetlab.estimate_fair_test_cost(READER, scripts=3, primary=True, design=path).scripts == 2
    assert "Primary contrast in bursts" in invoke_command(*command, "--scripts", 3)
    assert json.loads(invoke_command(*command, "--scripts", 2, "--json")) == first_rows


def test_example_keeps_its_primary_contrast_and_tunes_on_scripts_that_no_run_can_take():
    design = load_design()
    assert (design.primary.task, design.primary.memory) == ("bursts", "pmp:k=8,kernel=exponential,draw=probe")
    assert min(tuning.list_tuning_numbers(design)) > MAX_SCRIPTS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"primary": {"task": "burst", "memory": "pmp:k=4"}}, "no primary task 'burst'"),
        ({"primary": {"task": "bursts", "memory": "activation"}}, "no primary memory 'activation'"),
        ({"memories": ["pmp:k=4", "pmp:rat=1"]}, "did you mean 'rate'"),
        ({"unmatched": ["ful"]}, "unmatched 1: There is no memory 'ful'"),
        ({"task": [PAIRS | {"name": "bursts"}] * 2}, "each task needs its own name"),
    ],
)
def test_invalid_design_is_refused_before_a_study_is_created(changes, message):
    with pytest.raises(UserError, match=message):
        forgetlab.run_fair_test(READER, design=DESIGN | changes)
    assert not forgetlab.list_studies()


def test_study_of_another_design_is_never_reused():
    forgetlab.create_study({"name": "small-bursts", "task": PAIRS})
    with pytest.raises(UserError, match="'small-bursts' exists with another task or seed"):
        forgetlab.run_fair_test(READER, design=DESIGN, primary=True)
