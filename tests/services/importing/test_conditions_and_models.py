"""Imported conditions, and rows that are a model's."""

import io

import pandas as pd
import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.reports.participants import build_participant_report
from forgetlab.reports.run_trials import build_trial_table
from forgetlab.services.comparison import compare_with_humans
from forgetlab.services.export import serialize_study
from forgetlab.services.importing import ColumnMapping, import_frame
from forgetlab.services.participants import load_participants
from forgetlab.services.responses import load_responses
from forgetlab.services.results import list_series, load_study_results
from forgetlab.services.run_status import list_runs
from forgetlab.services.runs import build_model_sweeps, run_study


def build_pair_rows(participant, correct_count, **columns):
    """Four pairs are studied, and then tested in reverse order. The first `correct_count` tests are correct."""
    pairs = [{"cue": f"c{participant}{index}", "target": f"t{index}"} for index in range(4)]
    tests = [pair | {"correct": int(index < correct_count)} for index, pair in enumerate(reversed(pairs))]
    return pd.DataFrame(pairs + tests).assign(participant=participant, **columns)


def import_rows(*frames, study="old", task="paired-associates", **options):
    return import_frame(pd.concat(frames, ignore_index=True), study, ColumnMapping(task=task, **options))


def run_baseline():
    assert run_study("old", build_model_sweeps(["builtin:perfect-reader"], memory="full")).errors == []


def test_conditions_split_people_and_the_models_that_replay_them():
    import_rows(build_pair_rows("a", 3, group="sleep"), condition="group")
    sparse_rows = build_pair_rows("b", 1, group=["wake", *[None] * 7])
    import_rows(sparse_rows, build_pair_rows("c", 2, group=["sleep", "wake"] * 4), condition="group")
    run_baseline()
    totals = load_responses("old").groupby(["population", "condition"])["correct"].sum()
    assert totals.to_dict() == {
        ("human", "sleep"): 4,
        ("human", "wake"): 2,
        ("model", "sleep"): 6,
        ("model", "wake"): 6,
    }
    assert list_series(load_study_results("old"), "paired-associates")[:2] == ["People · sleep", "People · wake"]
    assert load_participants("old")["condition"].fillna("").tolist() == ["sleep", "wake", ""]
    assert build_participant_report("old").counts.index[1:].tolist() == ["sleep", "wake"]


def test_invalid_conditions_are_refused():
    with pytest.raises(UserError, match="Row 9 of the column group is empty, but each scored row needs a condition"):
        import_rows(build_pair_rows("a", 3, group=[*"xyxyxyx", None]), condition="group")
    steps = pd.DataFrame({"participant": 1, "outcome": [40, 50], "estimate": 45, "group": ["x", "y"]})
    with pytest.raises(UserError, match="Rows 2 and 3 are in one sequence, but differ in group"):
        import_rows(steps, task="gaussian", condition="group")


@pytest.mark.parametrize("task", ["paired-associates", "trials"])
def test_model_rows_become_a_run_that_is_compared_with_people(task):
    frames = [build_pair_rows(name, 1, source="human") for name in "ab"]
    frames += [build_pair_rows(name, 3, source="gpt") for name in "ba"]
    frames = [frame.assign(lag=[None] * 4 + [0, 2, 4, 6]) for frame in frames]
    report = import_rows(*frames, task=task, model_column="source")
    assert (report.participant_count, report.responses, report.correct) == (2, 8, 2)
    assert "8 responses of the model gpt, 6 of them correct" in report.format_summary()
    assert len(load_participants("old")) == 2
    (comparison,) = compare_with_humans(load_study_results("old")).to_dict("records")
    assert (comparison["learner"], comparison["scripts"], comparison["active"]) == ("gpt · imported", 2, True)
    assert comparison["level"] == pytest.approx(3 / 4 - 1 / 4)
    assert (comparison["reader_status"], comparison["likeness_reason"]) == ("imported", "too_few_people")
    assert import_rows(*frames, task=task, model_column="source").rows == 0


def test_imported_run_is_exported_and_never_evaluated(tmp_path):
    report = import_rows(build_pair_rows("a", 3), model_name="gpt")
    assert "No participant has the events of 1 sequence" in " ".join(report.notes)
    import_rows(build_pair_rows("a", 1), build_pair_rows("b", 1))
    run_baseline()
    imported_run, baseline_run = list_runs("old")
    assert (imported_run.done, imported_run.missing, imported_run.is_ready) == ({1}, set(), False)
    assert baseline_run.done == {1, 2}
    assert build_trial_table(imported_run, 1, "paired-associates")["Correct"].tolist() == [True, True, True, False]
    exported = pd.read_csv(io.BytesIO(serialize_study("old", ".csv")))
    model_rows = exported.loc[exported["model"] == "gpt", ["population", "memory", "correct"]]
    assert model_rows.to_numpy().tolist() == [["model", "imported", score] for score in (1, 1, 1, 0)]
    study = forgetlab.Study("old")
    study.export(tmp_path / "old.zip")
    study.write_report(tmp_path / "old.html")
    assert "The answers of gpt to 1 script were imported" in (tmp_path / "old.html").read_text()
    with pytest.raises(UserError, match="already has model 'GPT' as participant 'a', with other data"):
        import_rows(build_pair_rows("a", 2), model_name="GPT")


def test_repeated_samples_of_a_model_each_match_a_person():
    rows = build_pair_rows("a", 2)
    frames = [rows.assign(participant=name, source=source) for source in ("", "gpt") for name in "ab"]
    import_rows(*frames, model_column="source")
    scripts = load_responses("old").groupby("population")["script"].agg(set)
    assert scripts["human"] == scripts["model"] == {1, 2}


def test_unmarked_model_column_is_reported():
    assert "--model-column model" in " ".join(import_rows(build_pair_rows("a", 1, model="gpt"), study=None).notes)


def test_imported_model_with_missing_estimates_is_fitted():
    outcomes = pd.Series([(37 * step**2) % 61 + 20 for step in range(60)])
    estimates = outcomes.ewm(alpha=1 - 0.7).mean().where(outcomes.index % 10 != 9)
    steps = pd.DataFrame({"outcome": outcomes, "estimate": estimates})
    import_rows(steps, task="gaussian", model_name="gpt")
    assert forgetlab.Study("old").fit_gamma()["gamma"].tolist() == pytest.approx([0.7], abs=0.05)
