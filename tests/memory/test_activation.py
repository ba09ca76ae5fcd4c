import math

import numpy as np
import pytest

from forgetlab import UserError
from forgetlab.memory.items import ItemIndex
from forgetlab.memory.policies import MemoryContext, MemoryPolicy
from forgetlab.memory.registry import parse_memory
from forgetlab.trials.script import Event, Target

PAIR = Event("study", ("otter", "spoon"))
FILLER = Event("page")


def create_quiz(lag):
    return Event("quiz", ("otter",), targets=(Target("spoon", (lag,)),))


def select_indices(memory, history, **context_values):
    return list(parse_memory(memory).select_events(MemoryContext(history, Event("test"), None, **context_values)))


def select_without_noise(history, min_strength):
    """With a decay of 1, a presentation adds 1 / age, and a successful test 4 / age."""
    memory = f"activation:decay=1,threshold={math.log(min_strength)},noise=0,ability_sd=0,test_weight=4"
    return select_indices(memory, history)


def test_items_presented_once_form_window():
    assert select_without_noise([FILLER] * 10, min_strength=0.22) == [6, 7, 8, 9]


def test_presentations_add_up():
    history = [PAIR, PAIR, *[FILLER] * 6]  # 1/8 + 1/7 = 0.268
    assert select_without_noise(history, min_strength=0.26) == [0, 1, 5, 6, 7]
    assert select_without_noise(history, min_strength=0.27) == [5, 6, 7]


def test_only_test_of_kept_item_adds_term():
    early_test = [PAIR, create_quiz(0), *[FILLER] * 8]  # 1/10 + 4/9 = 0.544
    assert 0 in select_without_noise(early_test, min_strength=0.54)
    assert 0 not in select_without_noise(early_test, min_strength=0.55)
    late_test = [PAIR, FILLER, create_quiz(1)]  # 1/2 at the test
    assert 0 in select_without_noise(late_test, min_strength=0.49)
    assert 0 not in select_without_noise(late_test, min_strength=0.51)


def test_lag_of_test_does_not_count_filler():
    history = [PAIR, Event("filler", ("2 + 2 = 4",)), create_quiz(0), *[FILLER] * 7]  # 1/10 + 4/8 = 0.6
    assert select_without_noise(history, min_strength=0.45) == [0, 8, 9]


@pytest.mark.parametrize(
    ("history", "expected_items"),
    [
        ([PAIR, Event("study", ("otter", "fork")), Event("study", ("Otter", "spoon"))], [0, 1, 0]),
        ([PAIR, Event("test", ("otter",), feedback="spoon"), create_quiz(0)], [0, 0, 1]),
        ([Event("judge", (word,), feedback=mark) for word, mark in [("jar", "new"), ("jar", "old")]], [0, 0]),
        ([Event("digit", (symbol,)) for symbol in ["7", "7", "K", "K", "猫", "猫"]], [0, 1, 2, 3, 4, 4]),
        ([Event("letter", ("Ж",))] * 2 + [Event("filler", ("2 + 2 = 4",))] * 2, [0, 1, 2, 3]),
        ([Event("study", ("Ann", "Rome"), scope=scope) for scope in ("round 1", "round 2", "round 2")], [0, 1, 1]),
    ],
)
def test_item_index_groups_events_by_stimuli(history, expected_items):
    index = ItemIndex()
    assert [index.add_event(event) for event in history] == expected_items


def test_selections_of_script_equal_those_of_single_probes():
    history = [event for lag in range(20) for event in (PAIR, FILLER, Event("study", (f"w{lag % 7}",)), create_quiz(2))]
    policy = parse_memory("activation:threshold=-1,ability_sd=0.1")

    def create_contexts():
        return [MemoryContext(history[:count], Event("test"), None, script_number=3) for count in range(0, 80, 3)]

    expected = [policy.select_events(context) for context in create_contexts()]
    assert list(policy.iterate_selections(create_contexts())) == expected
    assert 0 < len(expected[-1]) < 78


def test_ability_is_shared_by_tasks_and_differs_between_participants():
    def count_kept_events(task, script_number):
        memory = "activation:decay=1,threshold=-3,noise=0,ability_sd=1"
        return len(select_indices(memory, [FILLER] * 200, task=task, script_number=script_number))

    counts = [count_kept_events("first", number) for number in range(10)]
    assert counts == [count_kept_events("second", number) for number in range(10)]
    assert len(set(counts)) > 5


@pytest.mark.parametrize("text", ["activation", "activation:threshold=-1,noise=0"])
def test_survival_formula_matches_simulation(text):
    policy = parse_memory(text)
    assert policy.compute_survival(12) == pytest.approx(MemoryPolicy.compute_survival(policy, 12), abs=0.05)


def test_survival_without_ability_is_logistic():
    survival = parse_memory("activation:decay=1,threshold=0,noise=1,ability_sd=0").compute_survival(3)
    assert survival == pytest.approx(1 / (1 + np.array([3, 2, 1])))


@pytest.mark.parametrize("text", ["activation:decay=-1", "activation:noise=nan", "activation:threshold=inf"])
def test_parameter_out_of_range_raises_user_error(text):
    with pytest.raises(UserError, match="must be from"):
        parse_memory(text)
