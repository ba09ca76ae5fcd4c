"""Which runs a call evaluates, and how contrasts treat stopping rules and edited plug-in memories."""

import pytest
from pytest import approx
from typer.testing import CliRunner

import forgetlab
from forgetlab.cli import app
from forgetlab.core.errors import UserError
from forgetlab.models.spec import PERFECT_READER
from forgetlab.reports.contrasts import build_run_contrast_sections
from forgetlab.reports.sections import format_table
from forgetlab.services.results import load_study_results
from forgetlab.services.run_status import list_runs
from forgetlab.services.search import list_search_sweeps
from forgetlab.study.sweeps import ModelSweep
from tests.support.factories import SHORT_TASK
from tests.support.plugins import MEMORY_SOURCE, write_plugins


def create_study(task=SHORT_TASK, **settings):
    return forgetlab.create_study({"name": "pilot", "task": task, **settings})


def test_call_with_model_evaluates_only_its_runs(caplog):
    study = create_study(model=[{"name": PERFECT_READER, "memory": "window:k=1", "scripts": 1}])
    assert study.estimate_cost(PERFECT_READER, memory="full", scripts=2).runs == 1
    study.run(PERFECT_READER, memory="full", scripts=2)
    assert [(len(run.done), run.missing) for run in list_runs("pilot")] == [(0, {1}), (2, set())]
    assert "Still pending: 1 other run" in caplog.text
    arguments = ["run", "pilot", "--model", PERFECT_READER, "--memory", "full", "--scripts", "3"]
    assert "Still pending: 1 other run" in CliRunner().invoke(app, arguments).output
    assert study.run()["evaluated_scripts"].tolist() == [1, 3]


def test_search_includes_only_sweeps_of_its_model():
    create_study(model=[{"name": name, "memory": "full"} for name in ("a", "b")])
    sweeps = list_search_sweeps("pilot", ModelSweep(name="b", memory="window:k=1"))
    assert [(sweep.name, *sweep.memory) for sweep in sweeps] == [("b", "window:k=1"), ("b", "full")]


def test_edited_memory_is_labelled_and_evaluated_on_the_same_scripts(tmp_path, monkeypatch):
    write_plugins(tmp_path, monkeypatch, memory=MEMORY_SOURCE)
    study = create_study()
    study.run(PERFECT_READER, memory=["full", "primacy"], scripts=2)
    write_plugins(tmp_path, monkeypatch, memory=MEMORY_SOURCE + "# Edited.\n")
    assert study.estimate_cost().scripts == 2
    study.run(PERFECT_READER, memory="full", scripts=2)
    assert "superseded version" in study.compare_runs("full")["series"].item()
    (row,) = study.compare_runs("primacy").to_dict("records")
    assert (row["active"], "reference run is inactive" in row["note"]) == (False, True)
    assert study.run()["evaluated_scripts"].tolist() == [2, 2, 2]
    assert study.compare_runs("primacy")["active"].tolist() == [True]
    monkeypatch.delenv("FORGETLAB_PLUGINS")
    assert study.compare_runs("primacy:k=5")["baseline"].tolist() == ["primacy"]
    with pytest.raises(UserError, match="No run with the baseline memory"):
        study.compare_runs("primacy:k=4")


def test_run_contrast_covers_trials_after_the_stop_and_the_score():
    study = create_study({"kind": "digit-span", "min_length": 2, "max_length": 9})
    study.run(PERFECT_READER, memory=["full", "window:k=4"], scripts=2)
    accuracy, score = study.compare_runs("full").to_dict("records")
    assert (accuracy["measure"], accuracy["difference"]) == ("accuracy", approx(-5 / 8))
    assert (score["measure"], score["value"], score["baseline_value"]) == ("score", 4, 9)
    assert study.compare_runs(where={"length": 9})["difference"].tolist() == [-1]
    assert study.compare_runs(where={"model": PERFECT_READER})["difference"].tolist() == approx([-5 / 8, -5])
    assert study.compare_conditions("length")["note"].str.contains("stopping rule").all()
    score_section = build_run_contrast_sections(load_study_results("pilot"), "full")[-1]
    assert format_table(score_section)["Score"].tolist() == ["4.000"]
