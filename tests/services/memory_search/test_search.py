"""Families, the search and its objectives."""

import numpy as np
import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.analysis.search import minimize_in_unit_cube
from forgetlab.memory.registry import parse_memory
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.benchmark.execution import execute_benchmark
from forgetlab.services.benchmark.planning import BenchmarkRequest
from forgetlab.services.memory_search.accuracy import DriftLoss
from forgetlab.services.memory_search.datasets import DatasetTerms, Half
from forgetlab.services.memory_search.families import parse_family
from forgetlab.services.memory_search.search import search_memory
from forgetlab.services.memory_search.studies import (
    SimulationSettings,
    build_accuracy_objective,
    build_people_objective,
)
from forgetlab.services.runs import build_model_sweeps
from tests.support.datasets import load_test_dataset
from tests.support.factories import answer_correctly, create_test_study, simulate_participant


def test_minimizer_finds_minimum_within_its_count():
    points = []

    def compute_loss(point):
        points.append(point)
        return round(float(np.abs(point - [0.2, 0.9, 0.5]).sum()), 3)

    assert minimize_in_unit_cube(compute_loss, 3, 180, seed=0) == pytest.approx([0.2, 0.9, 0.5], abs=0.02)
    assert len(points) == 180


def test_family_fixes_values_and_frees_ranges():
    family = parse_family("PMP: k=2..8, kernel=power")
    assert str(family.create_policy([0.5, 0.5])) == "pmp:k=5,rate=0.1,kernel=power"
    assert family.list_edge_parameters(family.create_policy([1, 0.5])) == ("k",)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("window:k=9..2", "two ascending whole numbers"),
        ("window:k=-5..2", "must be 0 or more"),
        ("pmp:rate=0..inf", "two ascending finite numbers"),
        ("pmp:kernel=a..b", "kernel is not numeric"),
        ("window:size=3", "no parameter of the memory window called 'size'"),
        ("lru", "There is no memory 'lru'"),
    ],
)
def test_invalid_family_raises_user_error(text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_family(text)


def test_search_recovers_window_of_simulated_people():
    def answer_below_lag_3(step):
        return "" if step.event.targets and step.event.targets[0].lags[0] >= 3 else answer_correctly(step)

    create_test_study(task={"lags": [1, 2, 3, 4]})
    simulate_participant(answer=answer_below_lag_3)
    objective = build_people_objective("pilot", [1])
    best = search_memory(parse_family("window"), objective).best
    assert (best.memory, best.loss) == ("window:k=3", 0)
    assert objective.evaluate_policy(parse_memory("full")).loss == pytest.approx(0.5**0.5)
    assert (
        build_people_objective("pilot", [1], where=(("lag", ("4",)),)).evaluate_policy(parse_memory("full")).loss == 1
    )


def test_search_meets_token_budget():
    """Each line is "Roll: 1\\n": one digit and seven other bytes."""
    create_test_study(task=[{"kind": "die", "steps": 30}])
    settings = {"wording": "plain", "drift_loss": DriftLoss.KL}
    counter = build_accuracy_objective("pilot", [1, 2], mean_tokens=1, **settings).budget
    empty_tokens = counter.compute_mean_tokens(parse_memory("window:k=0"))
    budget = empty_tokens + np.minimum(np.arange(30), 6).mean() * (1 + 7 / 3)
    objective = build_accuracy_objective("pilot", [1, 2], mean_tokens=budget, **settings)
    assert [evaluation.memory for evaluation in search_memory(parse_family("window"), objective).evaluations] == [
        "window:k=6"
    ]
    best = search_memory(parse_family("activation"), objective, max_evaluations=4).best
    assert best.mean_tokens == pytest.approx(budget, rel=0.02)
    assert search_memory(parse_family("full"), objective).best.budget_violation > 0

    study = forgetlab.open_study("pilot")
    study.run(model=PERFECT_READER, memory="window:k=6", scripts=2)
    rows = study.load_responses()
    estimates, truths = (rows[[f"{name}_1", f"{name}_2"]].to_numpy(float) for name in ("estimate", "truth"))
    expected = (estimates * np.log(estimates / truths)).sum(1).mean()
    assert objective.evaluate_policy(parse_memory("window:k=6")).loss == pytest.approx(expected)
    assert objective.evaluate_responses("window:k=6", {"pilot": rows}).loss == pytest.approx(expected)


def test_wang_loss_equals_scorecard(shared):
    name = "wang-digit-span"
    load_test_dataset(shared, name)
    request = BenchmarkRequest(build_model_sweeps([PERFECT_READER], memory="activation"), [name], 4)
    (row,) = execute_benchmark(request).rows
    terms, policy = DatasetTerms(name, SimulationSettings()), parse_memory("activation")
    term = terms.build_term(terms.list_ranks(Half.HELD_OUT), range(1, 5))
    assert term.evaluate_policy(policy, None) == pytest.approx(1 - row.score.wang_score.score.value)
    lengths = ("length", ("2", "3", "4", "5", "6"))
    profile_term = terms.build_term(terms.list_ranks(Half.HELD_OUT), range(1, 5), (lengths,))
    differences = [point.model.value - point.people.value for point in row.score.curve[:5]]
    assert profile_term.evaluate_policy(policy, None) == pytest.approx(np.mean(np.square(differences)) ** 0.5)
