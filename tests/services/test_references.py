"""The references of Likeness. Participants remember exactly WINDOW_SIZE events."""

import math

import pytest

import forgetlab
from forgetlab.core.plugins import PluginError
from forgetlab.reports.references import build_reference_sections
from forgetlab.reports.sections import format_table
from forgetlab.services import reader_scores, references
from forgetlab.services.results import load_study_results
from tests.support.factories import simulate_participant
from tests.support.window_study import answer_within_window, create_window_study, look_up_partner

READER = "builtin:perfect-reader"
READER_COLUMNS = ["reader_scripts", "reader_distance", "advantage_over_reader", "advantage_over_reader_low"]


def look_up_recent_partner(prompt):
    """Read only the last four events and the question."""
    return look_up_partner("\n".join(prompt.splitlines()[-5:]))


def create_study(participant_count, memories):
    create_window_study(participant_count)
    study = forgetlab.open_study("pilot")
    study.run(model=look_up_recent_partner, memory=memories, wording="plain")
    return study


def compare_function_runs(study, **options):
    return study.compare_with_humans(**options).query("model != @READER").set_index("memory")


def test_computed_reader_equals_stored_reader_and_stores_no_run():
    memories = ["full", "uniform:k=6"]
    study = create_study(4, memories)
    computed = compare_function_runs(study)
    assert computed["reader_status"].tolist() == ["computed"] * 2
    assert len(study.list_runs()) == 2
    # People fail at two of five lags. With full memory the reader never does, and the function does as people.
    full = computed.loc["full"]
    assert (full["distance"], full["human_likeness"], full["reader_verdict"]) == (0, "human-like", "closer")
    assert (full["reader_distance"], full["constant"]) == pytest.approx((math.sqrt(2 / 5), math.sqrt(2 / 5 * 3 / 5)))
    assert computed.loc["uniform:k=6", "human_likeness"] == "not human-like"
    by_lag = compare_function_runs(study, by="lag", where={"memory": "full"}).sort_values("lag")
    assert by_lag["reader_distance"].tolist() == [0, 0, 0, 1, 1]

    study.run(model=READER, memory=memories)
    stored = compare_function_runs(study)
    assert stored["reader_status"].tolist() == ["stored"] * 2
    assert stored[READER_COLUMNS].equals(computed[READER_COLUMNS])
    assert set(study.compare_with_humans(where={"model": READER})["reader_status"]) == {"is_reader"}
    filtered = compare_function_runs(study, where={"model": "python:look_up_recent_partner"})
    assert filtered[READER_COLUMNS].equals(computed[READER_COLUMNS])


def test_reader_work_is_limited_and_cached(monkeypatch):
    monkeypatch.setattr(references, "MAX_READER_EVALUATIONS", 4)
    monkeypatch.setattr(references, "MIN_READER_SCRIPTS", 3)
    evaluated_scripts, read_script = [], reader_scores.read_script
    monkeypatch.setattr(
        reader_scores, "read_script", lambda *args: evaluated_scripts.append(args) or read_script(*args)
    )
    study = create_study(5, ["full", "window:k=1"])
    study.compare_with_humans()
    simulate_participant(answer=answer_within_window)
    results = load_study_results("pilot")
    _, section = build_reference_sections(results, results.study.task[0])
    assert len(evaluated_scripts) == 4
    assert format_table(section)[["Against the reader", "Scripts"]].to_numpy().tolist() == [
        ["Closer", "4 of 5"],
        ["No reader: over the limit on scripts", ""],
    ]


def test_plugin_error_removes_only_the_reader(monkeypatch):
    def raise_plugin_error(*_):
        raise PluginError("The plug-in is missing.")

    study = create_study(3, ["full"])
    monkeypatch.setattr(reader_scores, "read_script", raise_plugin_error)
    (row,) = study.compare_with_humans()[["human_likeness", "reader_status", "reader_error"]].to_numpy().tolist()
    assert row == ["human-like", "unavailable", "The plug-in is missing."]


def test_allocate_reader_scripts_counts_shared_evaluation_once():
    scripts = list(range(40))
    requests = {"a": ("full", scripts), "b": ("full", scripts), "c": ("window", scripts), "d": ("pmp", scripts[:4])}
    allocation = references.allocate_reader_scripts(requests, 44)
    assert {series: len(numbers) for series, numbers in allocation.items()} == {"a": 20, "b": 20, "c": 20, "d": 4}
