"""The surrogate against stored runs of the perfect reader."""

import numpy as np
import pandas as pd
import pytest

import forgetlab
from forgetlab.memory.registry import parse_memory
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.memory_search.studies import SimulationSettings, iterate_surrogates
from forgetlab.services.memory_search.surrogate import Calibration, Surrogate, estimate_calibration
from forgetlab.services.memory_search.tokens import TokenCounter
from forgetlab.services.run_status import list_runs
from forgetlab.trials.scoring import Scorer, Scoring
from tests.support.factories import SMALL_TASKS, build_study, create_test_study

TASK_SETTINGS = {
    "paired-associates": {"lags": [1, 6], "probes_per_lag": 2},
    "updating": {"lags": [0, 4], "updates": [2], "probes_per_lag": 3},
    "delayed-pairs": {"delays": ["0s", "1h", "2h"], "pairs_per_delay": 5, "retest": True},
    "delayed-recall": {"lags": [1, 4]},
    "recognition": {"kind": "recognition", "design": "random", "max_trials": 30, "lags": None, "probes_per_lag": None},
    "free-recall": {"list_length": 8, "lists": 2},
    "digit-span": {"max_length": 7, "sequences_per_length": 2},
    "n-back": {"levels": [2, 5], "probes_per_level": 6},
    "variable-mapping": {"turns": 16, "names": ["Ann", "Bob", "Cy"]},
    "die": {"steps": 12, "faces": 3},
    "gaussian": {"steps": 12},
}
MEMORIES = [
    "window:k=3",
    "pmp:k=4,rate=0.2",
    "pmp:k=5,rate=1,kernel=power,draw=script",
    "activation:decay=1,threshold=-1.5,noise=0.7,ability_sd=0.3,test_weight=5",
]
SETTINGS = SimulationSettings(seeds=[3], filler_count=4)
WORDS = [f"{first}{second}o" for first in "bcdfghjklmnpqrst" for second in ("al", "em", "ix", "un", "or")]


class UnknownMemory:
    """Stands for a plug-in, which has no array implementation."""

    def __init__(self, policy):
        self.iterate_selections = policy.iterate_selections


def test_surrogate_equals_stored_runs_in_every_task():
    tasks = [
        {name: value for name, value in (task | TASK_SETTINGS.get(kind, {})).items() if value is not None}
        for kind, task in SMALL_TASKS.items()
    ]
    create_test_study(task=tasks)
    study = forgetlab.open_study("pilot")
    study.run(model=PERFECT_READER, memory=MEMORIES, scripts=2, seed=3, filler=4, wording="plain")
    responses, runs = study.load_responses(), {run.plan.memory: run for run in list_runs("pilot")}
    assert responses["gave_old_partner"].sum() > 0
    assert (responses["excluded"] == "after the stop").any()
    token_counts = dict.fromkeys(MEMORIES, 0.0)
    for label, surrogate in iterate_surrogates("pilot", [1, 2], SETTINGS):
        counter = TokenCounter(surrogate, runs[MEMORIES[0]].plan.templates[label])
        for memory in MEMORIES:
            policy = parse_memory(memory)
            rows = responses[responses["run"] == runs[memory].id]
            stored, simulation = surrogate.convert_responses(rows), surrogate.simulate_responses(policy)
            np.testing.assert_array_equal(simulation.correct, stored.correct, err_msg=f"{label} {memory}")
            np.testing.assert_array_equal(simulation.is_answered, stored.is_answered)
            expected = stored.tabulate_scores().dropna(axis=1, how="all")
            if label == "gaussian":  # The store writes the answer 31.0 as 31.
                del expected["answer"]
            actual = simulation.tabulate_scores()[expected.columns]
            pd.testing.assert_frame_equal(actual, expected, check_dtype=False, obj=f"{label} {memory}")
            tokens = counter.compute_mean_tokens(policy)
            assert counter.compute_mean_tokens(UnknownMemory(policy)) == tokens
            token_counts[memory] += tokens * (surrogate.rows["index"] == 0).sum()
    assert token_counts == pytest.approx({memory: runs[memory].tokens_read for memory in MEMORIES}, abs=1)


def build_surrogate(task, script_count, **options):
    study = build_study(task=[task])
    scripts = [*study.generate_scripts(number, WORDS) for number in range(1, script_count + 1)]
    return Surrogate(study.task[0], scripts, Scorer(Scoring()), **options)


def test_calibration_sets_accuracy_of_each_class_and_is_recovered():
    """A window of 2 keeps the target at n = 1, and drops it at n = 3, where the reader guesses."""
    task = {"kind": "n-back", "levels": [1, 3], "probes_per_level": 100}
    surrogate, policy = build_surrogate(task, 10, apply_stops=False), parse_memory("window:k=2")
    correct = surrogate.simulate_responses(policy, Calibration(kept=0.8, dropped=0.1)).correct
    accuracy = pd.Series(correct).groupby(surrogate.rows["n_back"]).mean()
    assert accuracy.tolist() == pytest.approx([0.8, 0.1], abs=0.04)
    responses = surrogate.rows.assign(correct=correct, answer="", excluded=None)
    assert estimate_calibration(surrogate, policy, responses) == Calibration(*accuracy, foil=None)


def test_calibrated_errors_count_towards_stop():
    surrogate = build_surrogate({"kind": "digit-span", "max_length": 5}, 1)
    assert surrogate.simulate_responses(parse_memory("full")).is_answered.sum() == 8
    assert surrogate.simulate_responses(parse_memory("full"), Calibration(kept=0)).is_answered.sum() == 2
