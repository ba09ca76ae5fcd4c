"""Tuning by a search, on studies whose simulated participants remember the last WINDOW_SIZE events."""

import json

import pandas as pd
import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.memory.registry import parse_memory
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services import runs
from forgetlab.services.memory_tuning import model_runs, selection
from forgetlab.services.memory_tuning.splits import split_human_scripts
from forgetlab.services.run_status import list_runs
from tests.support.commands import invoke_command
from tests.support.datasets import load_test_dataset
from tests.support.factories import answer_correctly, create_test_study, simulate_participant
from tests.support.fake_models import LookupModel
from tests.support.window_study import LAG_SETTINGS, answer_within_window, create_window_study, look_up_partner

WINDOWS = "window:k=1..13"
MATCHING_WINDOWS = {"window:k=4", "window:k=5", "window:k=6"}
"""They keep the targets at lag 3 and drop those at lag 6."""


@pytest.fixture(autouse=True)
def fast_search(monkeypatch):
    monkeypatch.setattr(selection, "MIN_SIMULATED_PARTICIPANTS", 1)
    for module in (model_runs, runs):
        monkeypatch.setattr(module, "LocalExecutor", lambda: LocalExecutor(LookupModel))


def get_winner(table):
    (winner,) = table[table["is_winner"]].to_dict("records")
    return winner


def test_split_keeps_linked_scripts_together_and_balances_strata():
    attempts = [(1, 1, "a"), (1, 3, "a"), (2, 3, "a"), (2, 5, "a"), (3, 2, "b"), (4, 4, "b"), (5, 7, "a"), (6, 7, "a")]
    split = split_human_scripts(pd.DataFrame(attempts, columns=["participant", "script", "group"]), ["group"])
    assert (split.tuning, split.held_out) == ([1, 3, 5, 2], [7, 4])


def test_held_out_people_change_nothing_but_the_report():
    create_test_study(task=LAG_SETTINGS, model=[{"name": "m", "memory": "full"}])
    for answer in [answer_within_window, answer_correctly] * 3:
        simulate_participant(answer=answer)
    options = ["tune", "pilot", "--memory", WINDOWS, "--memory", "uniform:k=3", "--confirmation-scripts", 2]
    assert "11 scripts to evaluate" in invoke_command(*options, "--estimate")  # (1 + 3) * 2, and 3 held out.
    table = pd.DataFrame(json.loads(invoke_command(*options, "--json")))
    winner = get_winner(table)
    assert winner["memory"] in MATCHING_WINDOWS and winner["tuning_distance"] == 0
    # The held-out people are right at all five lags, and the window at three.
    for column in ("distance", "predicted_distance", "reader_distance"):
        assert winner[column] == pytest.approx((2 / 5) ** 0.5)
    assert winner["calibration_source"] == "calibration_run" and table["distance"].count() == 1
    evaluated = {run.plan.memory: (run.done, tuple(run.missing)) for run in list_runs("pilot")}
    assert evaluated.pop("full") == (set(), (1, 2, 3, 4, 5, 6))
    assert evaluated.pop(winner["memory"]) == ({1, 3, 2, 4, 6}, ())
    assert list(evaluated.values()) == [({1, 3}, ())] * 3

    run_states = [(run.id, run.done) for run in list_runs("pilot")]
    assert f"The winner for m is {winner['memory']}." in invoke_command(*options)
    assert [(run.id, run.done) for run in list_runs("pilot")] == run_states
    grid = forgetlab.open_study("pilot").tune(k=[2, 13], rate=0.3)
    assert set(grid["held_out_scripts"]) == {3}  # The finalists' partial runs take no scripts from the grid.


def test_confirmation_overrules_the_search():
    def fail_with_six_events(prompt):
        return "?" if prompt in six_event_prompts else look_up_partner(prompt)

    create_window_study(4)
    study = forgetlab.open_study("pilot")
    study.run(PERFECT_READER, memory=["window:k=3", "window:k=6"])
    prompts = study.load_prompts().merge(study.list_runs()[["run"]].assign(k=[3, 6])).groupby("k")["prompt"].agg(set)
    six_event_prompts = prompts[6] - prompts[3]
    table = study.tune(fail_with_six_events, memory=["window:k=3", "window:k=6"]).set_index("memory")
    assert table["searched_distance"].idxmin() == "window:k=6"
    assert table["is_winner"].idxmax() == "window:k=3"
    assert table.at["window:k=3", "distance"] == pytest.approx((1 / 5) ** 0.5)  # It misses only lag 3.


def test_stored_run_calibrates_and_another_condition_is_predicted():
    create_window_study(8)
    study = forgetlab.open_study("pilot")
    study.run(look_up_partner, memory="window:k=2")
    winner = get_winner(
        study.tune(memory=["window:k=2", "window:k=13"], where={"lag": [1, 3]}, report_where={"lag": [6, 12]})
    )
    assert winner["calibration_source"] == "stored_run" and winner["calibration_scripts"] == 4
    assert (winner["accuracy_kept"], winner["accuracy_dropped"]) == (1, 0)
    assert (winner["memory"], winner["tuning_distance"], winner["distance"]) == ("window:k=13", 0, 1)


def test_accuracy_needs_no_people_and_meets_the_budget():
    create_test_study(task=LAG_SETTINGS)
    study = forgetlab.open_study("pilot")
    table = study.tune(PERFECT_READER, objective="accuracy", memory=["uniform", "window"], report_scripts=4)
    assert table["memory"].tolist() == ["window:k=10", "uniform:k=10"]
    assert table["accuracy"].iloc[0] == pytest.approx(4 / 5) and table["difference_from_winner_high"].iloc[1] < 0
    with pytest.raises(UserError, match="No setting comes within 5% of the budget"):
        study.tune(PERFECT_READER, objective="accuracy", memory="window", budget=2)


def test_drift_model_is_confirmed_unless_no_reply_parses():
    forgetlab.create_study({"name": "drift", "task": [{"kind": "gaussian", "steps": 14}]})
    study = forgetlab.open_study("drift")
    settings = {"objective": "accuracy", "memory": "window:k=10", "confirmation_scripts": 1, "report_scripts": 2}
    winner = get_winner(study.tune(lambda _: "50", **settings))
    assert winner["calibration_source"] == "none" and winner["accuracy"] < winner["reader_accuracy"]
    with pytest.raises(UserError, match="refused, truncated or unparsed"):
        study.tune(lambda _: "?", **settings)


def test_data_set_is_reported_on_the_held_out_half(shared):
    load_test_dataset(shared, "wang-variable-mapping")
    create_window_study(4)
    names = ["wang-variable-mapping", "pilot"]
    table = forgetlab.tune_memory(names, PERFECT_READER, memory="window:k=3..4", report_scripts=3)
    assert table["study"].tolist() == names and table["memory"].nunique() == 1
    assert table["measure"].tolist() == ["wang_distance", "lag_distance"]
    assert [run.done for run in list_runs("wang-variable-mapping-generated")] == [{1, 2, 3}]


def import_alternating_groups():
    """Odd scripts are "easy" and always right. Even ones are "hard", and right only at lag 0."""
    rows = []
    for participant in range(8):
        group = ("easy", "hard")[participant % 2]
        first, second = (f"cue{participant}", "pen"), ("dog", "cup")  # People with equal stimuli would share a script.
        events = [(*first, None), (*second, None), (*second, 1), (*first, int(group == "easy"))]
        rows += [(participant, group, *event) for event in events]
    trials = pd.DataFrame(rows, columns=["participant", "group", "cue", "target", "correct"])
    return forgetlab.import_study(
        trials, "groups", task="paired-associates", cue="cue", target="target", keep=["group"]
    )


def test_grid_and_search_share_halves_that_balance_the_groups():
    study = import_alternating_groups()
    study.run(PERFECT_READER, memory="full")
    grid = study.tune(k=[1, 5], rate=0.3).set_index("memory")
    with pytest.warns(UserWarning, match=r"pools the values of 'group' \(easy, hard\)"):
        winner = get_winner(study.tune(memory="window:k=5"))
    # In each half, half of the people miss one of the two lags, and the window misses neither.
    row = grid[grid.index.str.startswith("window")].iloc[0]
    assert [row["tuning_distance"], row["distance"], winner["distance"]] == pytest.approx([(0.5**2 / 2) ** 0.5] * 3)


def test_imported_column_splits_and_filters():
    study = import_alternating_groups()
    create_window_study(4)
    table = forgetlab.tune_memory(["pilot", "groups"], PERFECT_READER, memory="window:k=4", by="group")
    assert table["group"].tolist() == ["easy", "easy", "hard", "hard"]
    with pytest.raises(UserError, match="The group group = easy has nothing to report on"):
        study.estimate_tuning_cost(PERFECT_READER, by="group", report_where={"group": "hard"})
    winner = get_winner(study.tune(PERFECT_READER, objective="accuracy", memory="window:k=10", where={"group": "hard"}))
    assert (winner["tuning_scripts"], winner["held_out_scripts"], winner["accuracy"]) == (2, 2, 1)


def test_accuracy_filter_applies_across_conditions_and_is_validated_first():
    pairs = {"kind": "paired-associates", "probes_per_lag": 2}
    tasks = [pairs | {"condition": "short", "lags": [0, 2]}, pairs | {"condition": "long", "lags": [0, 12]}]
    study = forgetlab.create_study({"name": "conditions", "task": tasks})
    settings = {"objective": "accuracy", "memory": "window:k=10", "report_scripts": 3}
    with pytest.raises(UserError, match="no column 'nonsense'"):
        study.estimate_tuning_cost(PERFECT_READER, report_where={"nonsense": "x"}, **settings)
    winner = get_winner(study.tune(PERFECT_READER, where={"condition": "short"}, report_where={"lag": 12}, **settings))
    assert (winner["condition"], winner["tuning_accuracy"], winner["accuracy"]) == ("long", 1, 0)
    assert winner["accuracy_high"] == pytest.approx(3 / 6)  # The rule of three, for 2 targets in each of 3 scripts.


def test_tie_goes_to_the_smallest_capacity_and_is_reported():
    create_window_study(4)
    output = invoke_command("tune", "pilot", "--model", PERFECT_READER, "--memory", "window:k=4..6")
    assert "is window:k=4." in output and "tied with 2 other settings" in output
    with pytest.warns(UserWarning, match="0.00 with the target kept and 0.00 with it dropped"):
        table = forgetlab.open_study("pilot").tune(lambda _: "?", memory=["window:k=4..6"], finalists=1)
    assert table["memory"].tolist() == ["window:k=4"]
    family = "activation:decay=1,threshold=-12..-1,noise=0,ability_sd=0,test_weight=1"
    table = forgetlab.open_study("pilot").tune(PERFECT_READER, memory=family, where={"lag": 0})
    assert parse_memory(get_winner(table)["memory"]).parameters["threshold"] > -2  # Each keeps lag 0.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--k 2 --memory window", "--memory applies to a search, and --k to a grid"),
        ("--budget 50", "applies only to the objective accuracy"),
        ("", "has no models; name one with --model"),
        (f"--model {PERFECT_READER}", "the tuning half of 'pilot' has 0. The objective accuracy needs no people"),
        ("--memory activation:decay=0..50", "'activation:decay=0..50' includes an invalid setting"),
    ],
)
def test_invalid_request_names_its_cause(options, message):
    create_test_study()
    with pytest.raises(UserError, match=message):
        invoke_command("tune", "pilot", *options.split())
