from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgetlab import UserError, pmp
from forgetlab.memory.policies import MemoryContext, MemoryPolicy
from forgetlab.memory.registry import parse_memory
from forgetlab.trials.script import Event, Target


def create_context(event_count):
    return MemoryContext([Event("study")] * event_count, Event("test"), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("k", "expected"), [(10, [0.73, 0.54, 0.38, 0.16, 0.06]), (20, [0.98, 0.91, 0.77, 0.41, 0.18])]
)
def test_pmp_survival_matches_sampling_without_replacement(k, expected):
    survival = np.bincount([item for seed in range(20_000) for item in pmp(range(60), k, 0.1, seed)])[::-1] / 20_000
    assert survival[[0, 5, 10, 20, 30]] == pytest.approx(expected, abs=0.013)


@given(count=st.integers(0, 300), k=st.integers(0, 40), rate=st.floats(0, 1e4), seed=st.integers(0, 99))
def test_pmp_keeps_k_items_in_order(count, k, rate, seed):
    kept = pmp(range(count), k, rate, seed)
    assert kept == sorted(set(kept)) == pmp(range(count), k, rate, seed)
    assert len(kept) == min(k, count)


def test_large_rate_equals_window_without_underflow():
    assert pmp("abcdefgh" * 1000, 3, 1000, 0) == ["f", "g", "h"]


def test_uniform_selects_each_index_equally_often():
    policy, context = parse_memory("uniform:k=2"), create_context(8)
    kept_counts = np.bincount([index for _ in range(4000) for index in policy.select_events(context)])
    assert kept_counts / 4000 == pytest.approx(0.25, abs=0.025)


def select_with_script_draw(memory, event_count, script_number):
    context = MemoryContext([Event("study")] * event_count, Event("test"), None, script_number=script_number)
    return parse_memory(memory).select_events(context)


def test_script_draw_has_survival_of_sequential_sampling():
    """The reference is Algorithm 1 itself: k successive weighted draws without replacement, enumerated exactly."""
    weights = np.exp(-0.3 * np.arange(7)[::-1])
    expected = np.zeros(7)
    for indices in map(list, permutations(range(7), 3)):
        remaining_weights = weights.sum() - np.cumsum([0, *weights[indices[:-1]]])
        expected[indices] += np.prod(weights[indices] / remaining_weights)
    policy, history = parse_memory("pmp:k=3,rate=0.3,draw=script"), [Event("study")] * 7
    contexts = (MemoryContext(history, Event("test"), None, script_number=number) for number in range(20_000))
    survival = np.bincount([*policy.select_events(context) for context in contexts]) / 20_000
    assert survival == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("memory", ["pmp:k=5,rate=0.1,draw=script", "uniform:k=5,draw=script"])
def test_script_draw_never_restores_dropped_event(memory):
    for script_number in range(3):
        selections = [set(select_with_script_draw(memory, count, script_number)) for count in range(60)]
        assert all(selections[count + 1] <= {*selections[count], count} for count in range(59))
        assert selections[-1] != set(range(54, 59))


def test_name_is_canonicalized():
    assert str(parse_memory(" PMP: rate=.150, k=10")) == "pmp:k=10,rate=0.15"


@pytest.mark.parametrize(
    "text",
    [
        "pmp",
        "pmp:k=10",
        "window:k=1.5",
        "window:k=-1",
        "full:k=3",
        "pmp:k=1,rate=nan",
        "activation:decay=1,decay=2",
        "lru",
    ],
)
def test_invalid_name_raises_user_error(text):
    with pytest.raises(UserError, match="memory"):
        parse_memory(text)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("lru", "There is no memory 'lru'; choose from full, window, uniform, pmp, activation."),
        ("full:k=3", "Cannot read the memory 'full:k=3'; write it like 'full'."),
        ("window:k=1,k=2", "Cannot read the memory 'window:k=1,k=2'; write it like 'window:k=10'."),
        ("uniform:k=-1", "In the memory uniform:k=-1, k and rate must be 0 or more, and finite."),
        ("uniform:k=1,draw=scrip", "There is no draw 'scrip'; did you mean 'script'?"),
        ("pmp:k=1,rate=1,kernel=pwer", "There is no kernel 'pwer'; did you mean 'power'?"),
    ],
)
def test_parse_errors_match_release(text, expected_message):
    with pytest.raises(UserError) as raised:
        parse_memory(text)
    assert str(raised.value) == expected_message


def test_name_omits_default_parameters():
    assert str(parse_memory("pmp:kernel=exponential,k=3,rate=1.0")) == "pmp:k=3,rate=1"
    assert str(parse_memory("pmp:kernel=power,k=3,rate=1.0")) == "pmp:k=3,rate=1,kernel=power"
    assert str(parse_memory("pmp:draw=probe,k=3,rate=1")) == "pmp:k=3,rate=1"
    assert str(parse_memory("pmp:draw=script,k=3,rate=1")) == "pmp:k=3,rate=1,draw=script"


@pytest.mark.parametrize(
    "text", ["full", "window:k=0", "window:k=3", "uniform:k=0", "uniform:k=20", "pmp:k=4,rate=0.2"]
)
def test_survival_formula_matches_simulation(text):
    policy = parse_memory(text)
    assert policy.compute_survival(12) == pytest.approx(MemoryPolicy.compute_survival(policy, 12), abs=0.05)


def test_context_hides_targets_and_feedback_of_probe():
    probe = Event("test", ("cue",), targets=(Target("partner"),), feedback="partner")
    assert MemoryContext([], probe, np.random.default_rng(0)).probe == Event("test", ("cue",))
