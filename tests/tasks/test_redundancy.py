"""The settings that make a history redundant: recurring states, and repeats in bursts."""

from itertools import groupby, pairwise

import pandas as pd
import pytest

from forgetlab.core.errors import UserError
from forgetlab.tasks import TASKS
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import build_study


def generate_event_lists(task, script_count):
    study = build_study(task=[task])
    scripts = [*study.generate_scripts(number, load_nouns()) for number in range(1, script_count + 1)]
    return [[event for event in script.events if not event.practice] for script in scripts]


@pytest.mark.parametrize(("kind", "column", "min_jump"), [("die", "truth_1", 0.25), ("gaussian", "truth", 0)])
def test_jumps_return_to_a_fixed_set_of_states(kind, column, min_jump):
    all_states = set()
    for events in generate_event_lists({"kind": kind, "states": 3, "steps": 150, "hazard": 0.5, "min_run": 2}, 5):
        tags = [event.targets[0].tags for event in events]
        states = [tag[column] for tag in tags if tag["since_change"] == 0]
        assert len(states) > 30 and len({tag[column] for tag in tags}) == 3
        assert all(abs(state - next_state) > min_jump for state, next_state in pairwise(states))
        all_states.update(states)
    assert len(all_states) == 15


def test_bursts_have_exact_lags_and_gaps():
    task = {"kind": "updating", "repeats": 3, "updates": [1], "lags": [0, 5], "gap": 2}
    (events,) = generate_event_lists(task, 1)
    probes = [(trial, event) for trial, event in enumerate(events) if event.targets]
    assert sorted(probe.targets[0].lags for _, probe in probes) == [(0, 1, 2), (0, 1, 2), (5, 6, 7), (5, 6, 7)]
    for trial, probe in probes:
        (target,) = probe.targets
        earlier_events = reversed(events[:trial])
        partners = {lag: event.show[1] for lag, event in enumerate(earlier_events) if event.show[0] == probe.show[0]}
        old_lags = [lag + 5 for lag in target.lags]
        assert partners == dict.fromkeys(target.lags, target.text) | dict.fromkeys(
            old_lags, target.tags["old_partners"]
        )
    presentations = sorted(event.show for event in events if not event.ask)
    presentation_counts = [len(list(group)) for _, group in groupby(presentations)]
    assert len(presentation_counts) - presentation_counts.count(3) <= 1  # The script may end in a filler's burst.


def test_bursts_do_not_confound_lag_with_position():
    """Without the rotation of the schedule, the means differ by 4.6 events. Each has a standard error of 0.4."""
    task = {"kind": "updating", "repeats": 8, "updates": [0], "lags": [0, 7], "probes_per_lag": 1}
    probes = pd.DataFrame(
        {"lag": event.targets[0].lags[0], "position": trial}
        for events in generate_event_lists(task, 300)
        for trial, event in enumerate(events)
        if event.targets
    )
    positions = probes.groupby("lag")["position"].mean()
    assert positions.max() - positions.min() < 1.5


@pytest.mark.parametrize(("kind", "setting"), [("die", "states"), ("gaussian", "states"), ("updating", "repeats")])
def test_default_is_absent_from_hashed_settings(kind, setting):
    assert setting not in TASKS[kind]().model_dump()
    assert TASKS[kind](**{setting: 2}).model_dump()[setting] == 2


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"kind": "die", "states": 1}, "2 or more states"),
        ({"kind": "updating", "design": "blocks", "repeats": 2}, "repeats = 2 does not apply"),
    ],
)
def test_unusable_setting_is_refused(task, message):
    with pytest.raises((UserError, ValueError), match=message):
        build_study(task=[task])
