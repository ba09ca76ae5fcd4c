"""The stored responses always equal a derivation from nothing, and cost only what changed."""

import random
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import forgetlab
from forgetlab.services import exported_tables
from forgetlab.services.derivation import cache, updater
from forgetlab.services.derivation.assembly import assemble_responses
from forgetlab.services.derivation.scoring import score_attempts
from forgetlab.services.derivation.segments import parse_table
from forgetlab.services.export import serialize_study
from forgetlab.services.participant_actions import erase_participant, exclude_participant, withdraw_participant
from forgetlab.services.records import save_records
from forgetlab.services.responses import load_responses
from forgetlab.services.snapshots import Snapshot
from forgetlab.services.studies import get_study
from forgetlab.services.study_data import read_collected_data
from forgetlab.store import database
from forgetlab.store.results import DataScope
from forgetlab.tasks.paired_associates import PairedAssociates
from forgetlab.trials.script import Record
from tests.support.factories import (
    SMALL_TASKS,
    answer_correctly,
    begin_participant,
    create_test_study,
    simulate_participant,
)
from tests.support.fake_models import evaluate_missing
from tests.support.store_access import change_settings, read_tables

SECRET_ANSWER = "a private remark"


@pytest.fixture
def scored_attempts(monkeypatch):
    """The ids of the attempts that the cache has scored. Segments are tiny, so that they are split and merged."""
    attempt_ids = []

    def score_and_record(data):
        attempt_ids.extend(data.attempts["play_id"])
        return score_attempts(data)

    monkeypatch.setattr(cache, "score_attempts", score_and_record)
    monkeypatch.setattr(cache, "BATCH_ATTEMPT_COUNT", 3)
    monkeypatch.setattr(cache, "MIN_SEGMENT_ROW_COUNT", 12)
    return attempt_ids


def assert_equal_to_fresh_derivation(name="pilot"):
    stored = get_study(name)
    with database.begin_read() as connection:
        data = read_collected_data(connection, stored, DataScope(stored.id))
        expected = assemble_responses(stored.study, score_attempts(data), data.runs).build_frame()
    pd.testing.assert_frame_equal(load_responses(name, include_raw_replies=False), expected, check_exact=True)
    return expected


def list_stored_answers():
    """Every answer in the dictionary of a stored segment, whether or not a row refers to it."""
    tables = [parse_table(row.responses) for row in read_tables("response_segments")["response_segments"]]
    return {*chunk.dictionary.to_pylist() for table in tables for chunk in table["answer"].chunks}


def test_responses_equal_fresh_derivation_after_every_kind_of_change(both_stores, scored_attempts):
    tasks = [SMALL_TASKS[kind] for kind in ("updating", "digit-span", "die")]
    create_test_study(task=tasks, model=[{"name": "m", "memory": ["full"], "scripts": 1}])
    rng, pending_steps, keys = random.Random(0), {}, []

    def enroll_participant():
        key, steps = begin_participant()
        keys.append(key)
        pending_steps[key] = list(steps)

    def submit_steps(key, step_count):
        steps, pending_steps[key] = pending_steps[key][:step_count], pending_steps[key][step_count:]
        for step in steps:
            answer = rng.choice([answer_correctly(step)] * 3 + ["zz"]) if step.event.ask else None
            flags = rng.choice([""] * 6 + ["hidden", "pasted", "resumed"])
            timing = {"started_at": 2.0 * step.trial, "ended_at": 2.0 * step.trial + 1}
            save_records(key, [(step.attempt_id, Record(step.trial, answer, rt_ms=500, flags=flags, **timing))])
        return steps

    def submit_conflict(key):
        step = submit_steps(key, 1)[0]
        assert_equal_to_fresh_derivation()
        save_records(key, [(step.attempt_id, Record(step.trial, "other"))])

    changes = [
        enroll_participant,
        enroll_participant,
        lambda: submit_steps(keys[1], 12),
        enroll_participant,
        lambda: submit_conflict(keys[1]),
        lambda: submit_steps(keys[0], 1000),
        evaluate_missing,
        lambda: exclude_participant("pilot", 1, "inattentive"),
        lambda: submit_steps(keys[2], 25),
        lambda: exclude_participant("pilot", 1, None),
        lambda: change_settings(exclude={"incomplete": True, "pasted": 3}),
        lambda: submit_steps(keys[1], 1000),
        lambda: withdraw_participant(keys[2]),
        evaluate_missing,
        lambda: erase_participant("pilot", 2),
    ]
    reasons = set()
    for apply_change in changes:
        apply_change()
        reasons.update(assert_equal_to_fresh_derivation()["excluded"].dropna())
    assert {"inattentive", "matched person: inattentive", "did not finish", "invalid answer"} <= reasons


def test_appended_imports_equal_fresh_derivation(scored_attempts):
    def import_people(first_index, **columns):
        rows = [
            {"participant": f"p{index}", "lag": lag, "correct": (index + lag) % 2, **columns}
            for index in range(first_index, first_index + 4)
            for lag in (0, 1, 2)
        ]
        forgetlab.import_study(pd.DataFrame(rows), "old", keep=list(columns))
        return assert_equal_to_fresh_derivation("old")

    assert import_people(0, room="1")["room"].dtype == "Int64"
    responses = import_people(4, room="attic", floor="2")
    assert responses["room"].tolist() == ["1"] * 12 + ["attic"] * 12
    assert responses["floor"].isna().sum() == 12


def test_only_changed_attempts_are_scored(scored_attempts):
    create_test_study()
    for _ in range(5):
        simulate_participant()
    key, steps = begin_participant()
    load_responses("pilot")
    scored_attempts.clear()
    change_settings(model=[{"name": "m"}])
    load_responses("pilot")
    assert scored_attempts == []
    step = next(step for step in steps if step.event.targets)
    save_records(key, [(step.attempt_id, Record(step.trial, "late"))])
    assert load_responses("pilot")["answer"].iloc[-1] == "late"
    assert scored_attempts == [step.attempt_id]


def test_changed_code_scores_everything_again(scored_attempts, monkeypatch):
    create_test_study()
    simulate_participant()
    load_responses("pilot")
    monkeypatch.setattr(cache, "_CODE_DIGEST", "next release")
    load_responses("pilot")
    assert len(scored_attempts) == 2
    assert len(read_tables("response_segments")["response_segments"]) == 1


def test_erasure_removes_answers_from_segments_that_once_held_them(both_stores, scored_attempts):
    create_test_study()
    simulate_participant()
    simulate_participant()
    simulate_participant(answer=lambda step: SECRET_ANSWER if step.event.ask else None)
    load_responses("pilot")
    exclude_participant("pilot", 3, "off task")  # This moves their rows to a segment of their own.
    load_responses("pilot")
    assert SECRET_ANSWER in list_stored_answers()
    erase_participant("pilot", 3)
    assert list_stored_answers()
    assert SECRET_ANSWER not in list_stored_answers()


def test_reader_of_earlier_snapshot_does_not_store_erased_answers(both_stores, monkeypatch):
    monkeypatch.setattr("forgetlab.services.purging.ATTEMPT_COUNT", 0)
    create_test_study()
    simulate_participant(answer=lambda step: SECRET_ANSWER if step.event.ask else None)
    with closing(Snapshot()) as snapshot:
        with snapshot.activate():
            get_study("pilot")
        erase_participant("pilot", 1)
        with snapshot.activate():
            assert SECRET_ANSWER in load_responses("pilot")["answer"].tolist()
    assert list_stored_answers() == set()


def test_responses_load_while_another_process_holds_the_write_lock():
    create_test_study()
    simulate_participant()
    with closing(sqlite3.connect(database.get_sqlite_path())) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert len(load_responses("pilot")) == 6
    assert list_stored_answers() == set()


def test_plugin_columns_are_computed_over_all_attempts(scored_attempts, monkeypatch):
    def count_people(self, rows, scorer):
        return {"sample_size": rows["participant"].nunique()}

    monkeypatch.setattr(PairedAssociates, "compute_columns", count_people)
    create_test_study()
    for sample_size in (1, 2):
        simulate_participant()
        assert set(load_responses("pilot")["sample_size"]) == {sample_size}


def test_answer_is_validated_against_the_options_of_its_own_probe():
    trials = "question,options,target\nA?,red|blue,red\nB?,cat|dog,cat"
    create_test_study(task=[{"kind": "custom", "trials": trials}])
    simulate_participant(answer=lambda step: "red" if step.event.ask else None)
    assert load_responses("pilot")["excluded"].fillna("").tolist() == ["", "invalid answer"]


def test_updater_scores_new_records_for_the_next_reader(scored_attempts, monkeypatch):
    monkeypatch.setattr(updater, "UPDATE_INTERVAL_S", 0)
    create_test_study()
    simulate_participant()
    segment_updater = updater.SegmentUpdater()
    segment_updater.record_commit()
    segment_updater.update_if_due()
    assert len(scored_attempts) == 1
    assert len(load_responses("pilot")) == 6
    assert len(scored_attempts) == 1


def test_export_does_not_depend_on_its_batch_size(monkeypatch):
    create_test_study(model=[{"name": "m", "memory": ["full"], "scripts": 2}])
    simulate_participant(answer=lambda step: "=1+1" if step.event.ask else None)
    withdraw_participant(simulate_participant())
    evaluate_missing()
    expected = serialize_study("pilot", ".csv")
    monkeypatch.setattr(exported_tables, "BATCH_ROW_COUNT", 4)
    assert serialize_study("pilot", ".csv") == expected
    assert expected.count(b"\n") == 1 + 6 + 12


def test_editing_loaded_responses_leaves_stored_ones_unchanged():
    create_test_study(task=[SMALL_TASKS["gaussian"]])
    simulate_participant()
    responses = load_responses("pilot")
    for name in responses:
        responses.loc[0, name] = responses.loc[1, name]
    assert responses["step"].tolist() == [1, 1, 2, 3, 4]
    assert load_responses("pilot")["step"].tolist() == [0, 1, 2, 3, 4]
