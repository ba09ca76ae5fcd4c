"""Script assignment, participant states, exclusion and erasure."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from forgetlab import UserError
from forgetlab.core.errors import ErasedKeyError
from forgetlab.services.enrollment import StudyFullError
from forgetlab.services.participant_actions import erase_participant, exclude_participant, withdraw_participant
from forgetlab.services.participants import build_allowlist, load_participants, resolve_participant
from forgetlab.services.records import save_records
from forgetlab.services.responses import load_responses
from forgetlab.services.sessions import ClientRequest, begin_session
from forgetlab.trials.script import Record
from tests.support.clock import DAY, HOUR, advance_clock
from tests.support.factories import (
    SHORT_TASK,
    answer_correctly,
    begin_participant,
    create_test_study,
    get_return_code,
    simulate_participant,
)
from tests.support.fake_models import evaluate_missing
from tests.support.store_access import DELAYED, change_settings, get_participant_column, read_tables

CONDITIONS = [SHORT_TASK | {"condition": "short"}, SHORT_TASK | {"condition": "long", "lags": [5]}]
MODEL = {"name": "lookup", "memory": "full"}


def load_exclusion_reasons():
    """Return, by script number, the exclusion reasons of the human rows and those of the model rows."""
    responses = load_responses("pilot").fillna({"excluded": ""})
    reasons = responses.groupby(["script", "population"])["excluded"].agg(set)
    return {script: (reasons[script, "human"], reasons[script, "model"]) for script, _ in reasons.index}


def test_concurrent_enrollment_is_balanced_and_respects_quota(both_stores):
    create_test_study(task=CONDITIONS, recruitment={"max_participants": 10})
    with ThreadPoolExecutor(16) as pool:
        futures = [pool.submit(begin_participant) for _ in range(16)]
    assert [type(future.exception()) for future in futures if future.exception()] == [StudyFullError] * 6
    assert sorted(get_participant_column("condition")) == ["long"] * 5 + ["short"] * 5


def test_dropout_and_withdrawal_release_quota_slot(monkeypatch):
    create_test_study(task=CONDITIONS, recruitment={"max_participants": 4})
    for stop in (-1, -1, None, None):
        key = simulate_participant(stop=stop)
    advance_clock(monkeypatch, 29 * 60)
    with pytest.raises(StudyFullError):
        begin_participant()
    advance_clock(monkeypatch, 2 * 60)
    simulate_participant()
    simulate_participant()
    withdraw_participant(key)
    simulate_participant()
    assert get_participant_column("state")[:4] == ["dropped out", "dropped out", "finished", "withdrew"]
    conditions = get_participant_column("condition")
    assert sorted(conditions[4:6]) == ["long", "short"]
    assert conditions[6] == conditions[3]
    assert set(load_responses("pilot").query("condition == 'long'")["lag"]) == {5}


def test_shared_scripts_are_used_evenly_and_evaluated_once():
    create_test_study(task=CONDITIONS, recruitment={"max_scripts": 4}, model=[MODEL])
    for _ in range(8):
        simulate_participant()
    assert sorted(get_participant_column("script")[:4]) == sorted(get_participant_column("script")[4:]) == [1, 2, 3, 4]
    assert evaluate_missing() == 4


def test_window_is_enforced_and_missed_part_does_not_block_next(both_stores, monkeypatch):
    create_test_study(task=[DELAYED], visit={"window": "2h"})
    for identity in ("ann", "bob", "cat"):
        simulate_participant(identity=identity)
    assert build_allowlist("pilot", 2) == build_allowlist("pilot", 2, "23h") == ""
    assert build_allowlist("pilot", 2, "25h") == "ann,bob,cat"
    context = begin_session("pilot", ClientRequest("other", return_code=get_return_code("pilot", "ann")))
    assert context.state.name == "waiting"
    assert context.session.started_at is None

    advance_clock(monkeypatch, DAY + HOUR)
    simulate_participant(identity="ann")
    simulate_participant(identity="bob", stop=1)
    assert get_participant_column("state") == ["waiting", "active", "due"]
    assert build_allowlist("pilot", 2) == "bob,cat"
    advance_clock(monkeypatch, 1.5 * HOUR)
    assert build_allowlist("pilot", 2) == "bob"  # Started inside the window, so GRACE_S applies.
    advance_clock(monkeypatch, HOUR)
    assert get_participant_column("part") == [3, 3, 3]

    advance_clock(monkeypatch, 6 * DAY - 3 * HOUR)
    simulate_participant(identity="ann")
    simulate_participant(identity="cat")
    advance_clock(monkeypatch, 2 * HOUR)
    assert get_participant_column("state") == ["finished", "missed", "finished"]
    assert get_participant_column("complete") == [True, False, False]
    assert load_responses("pilot").groupby("participant")["test"].agg(set).tolist() == [{1, 2, 3}, {1}, {1, 3}]


def test_unstarted_session_rejects_records():
    create_test_study(task=[DELAYED])
    key, steps = begin_participant()
    assert not any(step.event.wait_s for step in steps)
    assert save_records(key, [(steps[-1].attempt_id, Record(steps[-1].trial + 2, "early"))]).committed == []


def test_exclusion_applies_to_matched_model_rows_and_is_reversible(both_stores):
    create_test_study(model=[MODEL])
    simulate_participant(stop=-1)
    simulate_participant()
    evaluate_missing()
    exclude_participant("pilot", 1, " took\nnotes ")
    assert load_exclusion_reasons() == {1: ({"took notes"}, {"matched person: took notes"}), 2: ({""}, {""})}
    exclude_participant("pilot", 1, None)
    assert load_exclusion_reasons() == {1: ({""}, {""}), 2: ({""}, {""})}
    assert len(read_tables()["exclusions"]) == 2


def test_model_rows_of_shared_script_are_included_while_any_participant_is():
    create_test_study(model=[MODEL], recruitment={"max_scripts": 1})
    key = simulate_participant()
    simulate_participant()
    evaluate_missing()
    withdraw_participant(key)
    assert load_exclusion_reasons() == {1: ({"withdrew", ""}, {""})}
    exclude_participant("pilot", 2, "a robot")
    assert load_exclusion_reasons()[1][1] == {"matched person: withdrew"}


@pytest.mark.parametrize(
    ("rule", "relaxed_rule", "record_fields", "reason"),
    [
        ({"too_fast": 0.5}, {"too_fast": 0.5, "fast_ms": 150}, {"rt_ms": 150}, "too fast"),
        ({"hidden": 1}, {"hidden": 999}, {"flags": "hidden-before"}, "hid the tab"),
        ({"pasted": 1}, {"pasted": 999}, {"flags": "pasted"}, "pasted answers"),
        ({"failed_checks": 2}, {"failed_checks": 3}, {"answer": "wrong"}, "failed checks"),
    ],
)
def test_rule_excludes_violating_participant_until_relaxed(rule, relaxed_rule, record_fields, reason):
    create_test_study(model=[MODEL], visit={"attention_checks": 2})
    key, steps = begin_participant()
    save_records(
        key,
        [(step.attempt_id, Record(step.trial, **{"answer": answer_correctly(step)} | record_fields)) for step in steps],
    )
    simulate_participant()
    evaluate_missing()
    change_settings(exclude=rule)
    assert load_exclusion_reasons() == {1: ({reason}, {f"matched person: {reason}"}), 2: ({""}, {""})}
    change_settings(exclude=relaxed_rule)
    assert load_responses("pilot")["excluded"].isna().all()


def test_target_presented_in_hidden_tab_excludes_only_its_probe():
    create_test_study(model=[MODEL])
    key, steps = begin_participant()
    probe = next(step for step in steps if step.event.targets)
    flags = {probe.trial - probe.event.targets[0].lags[0] - 1: "hidden"}
    batch = [
        (step.attempt_id, Record(step.trial, answer_correctly(step), 1, 2, flags=flags.get(step.trial, "")))
        for step in steps
    ]
    save_records(key, batch)
    evaluate_missing()
    assert load_responses("pilot").dropna(subset="excluded")["trial"].tolist() == [probe.trial] * 2


def test_erasure_deletes_all_rows_of_only_that_participant(both_stores):
    create_test_study(question={"name": "age", "text": "Age?"})
    key = simulate_participant(identity="ann")
    exclude_participant("pilot", 1, "asked")
    erase_participant("pilot", 1)
    assert not any(
        read_tables("participants", "identities", "keys", "exclusions", "sessions", "plays", "records").values()
    )
    with pytest.raises(ErasedKeyError):
        save_records(key, [(1, Record(0, "back"))])
    simulate_participant(identity="ann")
    simulate_participant(identity="bob")
    erase_participant("pilot", resolve_participant("pilot", "ANN"))
    assert get_participant_column("recruiter_id") == ["bob"]
    assert load_responses("pilot")["participant"].tolist() == [3] * 6


def test_erasure_purges_database_files(home):
    """Use enough participants that SQLite moves their rows between pages."""
    create_test_study()
    markers = [secrets.token_hex(12) for _ in range(150)]
    keys_and_steps = [begin_participant(identity=marker, device={"browser": marker * 5}) for marker in markers]
    for step_slice in (slice(1, None, 2), slice(0, None, 2)):
        for marker, (key, steps) in zip(markers, keys_and_steps, strict=True):
            save_records(key, [(step.attempt_id, Record(step.trial, marker)) for step in steps[step_slice]])
    for participant in range(1, len(markers)):
        erase_participant("pilot", participant)
        if participant % 10 == 9:
            file_bytes = b"".join(path.read_bytes() for path in home.iterdir())
            assert [marker for marker in markers[: participant + 1] if marker.encode() in file_bytes] == [
                markers[participant]
            ]


def test_resolve_participant_rejects_ambiguous_and_unknown_identifiers():
    create_test_study()
    create_test_study("other")
    simulate_participant(identity="2")
    simulate_participant(identity="48213")
    simulate_participant("other", identity="ann")
    assert [resolve_participant("pilot", identifier) for identifier in ("1", "48213", "id:2", "number:2")] == [
        1,
        2,
        1,
        2,
    ]
    with pytest.raises(UserError, match="number:2 or id:2"):
        resolve_participant("pilot", "2")
    for unknown_identifier in ("3", "ann", "", "id:1"):
        with pytest.raises(UserError, match="nobody"):
            resolve_participant("pilot", unknown_identifier)


def test_recruiter_ids_are_loaded_only_on_request():
    create_test_study()
    simulate_participant(identity="ann-smith")
    assert "ann-smith" not in load_participants("pilot").to_csv() + load_responses("pilot").to_csv()
    assert get_participant_column("recruiter_id") == ["ann-smith"]


def test_answer_counts_follow_new_records_and_a_changed_threshold():
    create_test_study()
    simulate_participant()
    key, steps = begin_participant()
    first_count, second_count = get_participant_column("answers")
    assert second_count == 0
    step = next(step for step in steps if step.event.ask)
    save_records(key, [(step.attempt_id, Record(step.trial, "word", rt_ms=100))])
    assert get_participant_column("answers") == [first_count, 1]
    assert get_participant_column("too_fast") == [0, 1]
    change_settings(exclude={"fast_ms": 1000})
    assert get_participant_column("too_fast") == [1, 1]
