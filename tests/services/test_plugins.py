"""Plug-in tasks and memories in studies: loading, validation, versions, and studies whose plug-in is missing."""

import io
import pickle
import re
import zipfile
from contextlib import closing
from functools import partial

import distributed
import pandas as pd
import pytest

import forgetlab
from forgetlab import Event, MemoryContext, UserError
from forgetlab.core.rng import create_rng
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.memory.registry import MEMORY_POLICIES, parse_memory
from forgetlab.reports.html import render_html_report
from forgetlab.services.export import serialize_study
from forgetlab.services.plugins import list_plugin_errors, list_plugin_warnings, list_plugins, retry_runs
from forgetlab.services.preregistration import preregister_study
from forgetlab.services.responses import load_responses
from forgetlab.services.results import list_series, load_study_results
from forgetlab.services.run_evaluation import evaluate_missing_scripts
from forgetlab.services.run_status import list_runs
from forgetlab.services.runs import run_study, start_runs
from forgetlab.services.studies import get_study, modify_study, set_study_status
from forgetlab.study.loader import parse_study
from forgetlab.tasks.event_validation import validate_events
from forgetlab.tasks.registry import list_task_classes
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import SMALL_TASKS, build_study, create_test_study, simulate_participant
from tests.support.fake_models import LookupModel, evaluate_missing
from tests.support.plugins import EXAMPLE_DIRECTORY, MEMORY_SOURCE, TASK_SOURCE, replace_selection, write_plugins

TASK = [{"kind": "word-numbers", "lags": [0, 1, 3]}]
READER = "builtin:perfect-reader"


@pytest.fixture
def install(tmp_path, monkeypatch):
    return partial(write_plugins, tmp_path, monkeypatch)


def create_evaluated_study(memory=("full", "primacy:k=1"), **settings):
    create_test_study(task=TASK, model=[{"name": "m", "memory": memory, "scripts": 2}], **settings)
    evaluate_missing()


def test_docs_show_example_files_verbatim():
    page = (EXAMPLE_DIRECTORY.parent / "plugins.md").read_text()
    for source in (TASK_SOURCE, MEMORY_SOURCE, (EXAMPLE_DIRECTORY / "pyproject.toml").read_text()):
        assert source in page and len(source.splitlines()) < 40


def test_primacy_keeps_only_first_target(install):
    install(task=TASK_SOURCE, memory=MEMORY_SOURCE)
    create_evaluated_study()
    rows = load_responses("pilot")
    assert rows["correct"].tolist() == [1] * 6 + [1, 0, 0] * 2
    assert rows["round"].tolist() == [1, 2, 3] * 4
    assert rows["memory_version"].notna().tolist() == [False] * 6 + [True] * 6


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def broken(:", "SyntaxError"),
        ("import os\nimport no_such_module", r"No module named 'no_such_module' \(broken.py, line 2\)"),
        ("raise SystemExit(3)", "SystemExit"),
        ("value = 1", "defines no subclass"),
        (MEMORY_SOURCE.replace('"primacy"', '"pmp"'), "'pmp' is a built-in memory"),
        (TASK_SOURCE.replace('"word-numbers"', '"die"'), "'die' is a built-in task"),
        (MEMORY_SOURCE.replace('"primacy"', '"My Memory"'), "its kind must be"),
        (MEMORY_SOURCE.replace('kind = "primacy"', ""), "must have a kind"),
        (MEMORY_SOURCE.replace("k: int = 5", "k: tuple = ()"), "parameter 'k' must be"),
        (MEMORY_SOURCE.replace("def select_events", "def select"), "must define select_events"),
    ],
    ids=lambda value: value[:24],
)
def test_broken_plugin_is_reported_and_isolated(install, source, reason):
    install(broken=source, memory=MEMORY_SOURCE)
    (error,) = list_plugin_errors()
    assert "broken.py" in error and re.search(reason, error)
    assert [plugin.kind for plugin in list_plugins()] == ["primacy"]
    assert type(parse_memory("pmp:k=1,rate=1")) is MEMORY_POLICIES["pmp"]
    assert not list_task_classes()["die"].plugin_version


def test_unknown_kind_names_broken_plugin(install):
    install(broken="import no_such_module")
    with pytest.raises(UserError, match=r"There is no memory 'recency'.*broken\.py"):
        parse_memory("recency")


def test_absent_file_and_duplicate_kind_are_reported(install, tmp_path):
    install(first=MEMORY_SOURCE, second=replace_selection("[]"), absent="")
    (tmp_path / "absent.py").unlink()
    assert list_plugins() == []
    absent_error, duplicate_error = list_plugin_errors()
    assert "absent.py" in absent_error and "same kind 'primacy'" in duplicate_error


@pytest.mark.parametrize(
    ("selection", "reason"),
    [
        ("[1 // 0]", r"raised ZeroDivisionError: .* \(memory.py, line 13\)"),
        ("__import__('sys').exit(1)", "raised SystemExit"),
        ("range(len(context.history) + 1)", "a future event"),
        ("__import__('itertools').count()", "a future event"),
        ("[-1]", "negative index -1"),
        ("[0, 0]", "index 0 more than once"),
        ("[0.0]", "0.0, which is not an integer"),
        ("[False]", "False, which is not an integer"),
        ("None", "returned None"),
    ],
)
def test_invalid_selection_raises_reason(install, selection, reason):
    install(memory=replace_selection(selection))
    with pytest.raises(UserError, match=f"The memory primacy .*{reason}"):
        parse_memory("primacy").select_indices(MemoryContext([Event("study")] * 3, Event("test"), create_rng()))


@pytest.mark.parametrize("model", ["m", READER])
def test_failing_memory_stops_only_its_run(install, model):
    install(memory=replace_selection("[len(context.history)]"))
    create_test_study(model=[{"name": model, "memory": ["primacy", "full"], "scripts": 2}])
    evaluate_missing()
    failed_run, full_run = list_runs("pilot")
    assert "future event" in failed_run.error and not failed_run.done
    assert full_run.done == {1, 2} and not full_run.list_errors()


@pytest.mark.parametrize(
    ("selection", "seeds"),
    [
        ("range(len(context.history))[: len(context.probe.show)]", [0]),
        ("context.rng.permutation(len(context.history))[:2]", [1, 2]),
        ("[0] if self.k > 99 and context.participant_rng.random() else []", [1, 2]),
        ("select_elsewhere(context)", [1, 2]),
    ],
)
def test_memory_varies_by_seed_if_it_can_reach_a_generator(install, selection, seeds):
    install(memory=replace_selection(selection))
    study = build_study(model=[{"name": "m", "memory": "primacy", "seed": [1, 2]}])
    assert [run_spec.seed for run_spec, _ in study.list_run_specs()] == seeds


def test_generators_are_fixed_for_probe_script_and_participant(install):
    draws = "(context.rng.random(), context.script_rng.random(), context.participant_rng.random())"
    install(memory=replace_selection(f"DRAWS.append({draws}) or []") + "DRAWS = []\n")
    tasks = [SMALL_TASKS["paired-associates"] | {"name": name, "lags": [0, 1]} for name in "ab"]
    create_test_study(task=tasks, model=[{"name": "m", "memory": "primacy", "seed": [0, 1], "scripts": 3}])
    evaluate_missing()
    columns = zip(*type(parse_memory("primacy")).select_events.__globals__["DRAWS"], strict=True)
    # 2 seeds, 3 script numbers, 2 tasks and 2 probes.
    assert [len(set(column)) for column in columns] == [24, 12, 6]


def test_edited_memory_starts_new_run(install):
    install(task=TASK_SOURCE, memory=MEMORY_SOURCE)
    create_evaluated_study("primacy:k=1")
    install(task=TASK_SOURCE, memory=replace_selection("range(len(context.history))"))
    (run,) = list_runs("pilot", 3)
    assert run.missing == {3} and not run.is_ready and "differs from this run's" in run.error
    start_runs("pilot")
    evaluate_missing()
    assert load_responses("pilot").groupby("memory_version", sort=False)["correct"].sum().tolist() == [2, 6]
    assert [run.listed for run in list_runs("pilot")] == [False, True]
    assert len(list_series(load_study_results("pilot"), "word-numbers")) == 2
    install(task=TASK_SOURCE, memory=MEMORY_SOURCE)
    start_runs("pilot")
    assert [(run.listed, run.error, run.missing) for run in list_runs("pilot")] == [
        (True, "", set()),
        (False, "", set()),
    ]


def test_retry_after_fixing_memory_evaluates_new_run(install):
    install(memory=replace_selection("[1 // 0]"))
    create_test_study(model=[{"name": "m", "memory": "primacy", "scripts": 1}])
    evaluate_missing()
    install(memory=MEMORY_SOURCE)
    retry_runs("pilot", [run.id for run in list_runs("pilot")])
    evaluate_missing()
    assert [(run.done, run.list_errors()) for run in list_runs("pilot")] == [({1}, [])]


def test_entry_point_version_covers_package_and_follows_edits(tmp_path, monkeypatch):
    files = {
        "lab_memories-1.dist-info/METADATA": "Name: lab-memories\nVersion: 1\n",
        "lab_memories-1.dist-info/entry_points.txt": "[forgetlab.memories]\nprimacy = lab_memories.memory:Primacy\n",
        "lab_memories/__init__.py": "DEFAULT_K = 1\n",
        "lab_memories/memory.py": "from . import DEFAULT_K\n" + MEMORY_SOURCE.replace("= 5", "= DEFAULT_K"),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    original = parse_memory("primacy")
    (tmp_path / "lab_memories/__init__.py").write_text("DEFAULT_K = 20\n")
    edited = parse_memory("primacy")
    assert (original.k, edited.k) == (1, 20) and original.plugin_version != edited.plugin_version


def read_bundle():
    bundle = zipfile.ZipFile(io.BytesIO(serialize_study("pilot", ".zip")))
    return {name: bundle.read(name) for name in bundle.namelist() if name.endswith(".csv") and name != "runs.csv"}


def test_study_without_plugins_keeps_its_numbers_and_settings(install, tmp_path):
    install(task=TASK_SOURCE, memory=MEMORY_SOURCE)
    create_evaluated_study(wording={"short": {"word-numbers": {"instructions": "Recall."}}})
    simulate_participant()
    expected_rows, expected_bundle, digest = load_responses("pilot"), read_bundle(), preregister_study("pilot")
    expected_settings = get_study("pilot").study.model_dump(mode="json")
    assert b"`word-numbers`: the number of the test" in expected_bundle["dictionary.csv"]
    assert "plugin" not in get_study("pilot").study.to_toml()

    install()
    study = get_study("pilot").study
    assert study.task[0].missing_reason and pickle.loads(pickle.dumps(study)) == study
    assert parse_study(study.to_toml().encode(), "pilot.toml") == study
    pd.testing.assert_frame_equal(load_responses("pilot"), expected_rows)
    assert read_bundle() == expected_bundle and preregister_study("pilot") == digest
    assert b"Words between a word and its test: 0, 1" in render_html_report(load_study_results("pilot"))
    assert len(forgetlab.open_study("pilot").load_prompts()) == 12
    forgetlab.create_backup(tmp_path / "backup.db")
    assert len(list_plugin_warnings("pilot")) == 2
    with pytest.raises(UserError, match=r"task 'word-numbers' is missing.*FORGETLAB_PLUGINS"):
        run_study("pilot")
    assert [run.is_ready for run in list_runs("pilot", 3)] == [False, False]
    modify_study("pilot", lambda study: study.replace_settings(title="Edited"))
    set_study_status("pilot", "closed")

    install(task=TASK_SOURCE, memory=MEMORY_SOURCE)
    assert get_study("pilot").study.model_dump(mode="json") == expected_settings | {"title": "Edited"}
    assert evaluate_missing(first=3) == 2 and len(list_runs("pilot")) == 2


def test_missing_memory_is_reported_while_other_runs_finish(install):
    install(memory=MEMORY_SOURCE)
    create_test_study(model=[{"name": READER, "memory": ["primacy", "full"], "scripts": 2}])
    install()
    outcome = run_study("pilot")
    (error,) = outcome.errors
    assert outcome.evaluated_count == 2 and "memory 'primacy' is missing" in error


def test_study_opens_after_plugin_drops_a_setting(install):
    install(task=TASK_SOURCE)
    create_evaluated_study("full")
    install(task=TASK_SOURCE.replace("study_ms", "display_duration_ms"))
    assert len(load_responses("pilot")) == 6
    with pytest.raises(UserError, match=r"has changed.*no setting 'study_ms'"):
        run_study("pilot")


def test_missing_subclass_keeps_analysis_of_built_in_task(install):
    source = "from forgetlab.tasks.free_recall import FreeRecall\nclass Lists(FreeRecall):\n    kind: str = 'lists'\n"
    install(task=source)
    create_test_study(task=[SMALL_TASKS["free-recall"] | {"kind": "lists"}])
    simulate_participant()
    expected_rows = load_responses("pilot")
    expected_summary = get_study("pilot").study.task[0].compute_summary(expected_rows)
    install()
    pd.testing.assert_frame_equal(load_responses("pilot"), expected_rows)
    assert get_study("pilot").study.task[0].compute_summary(expected_rows) == pytest.approx(
        expected_summary, nan_ok=True
    )


def test_own_vocabulary_applies_without_the_plugin(install):
    install(task=f"{TASK_SOURCE}\n    def list_vocabulary(self, nouns):\n        return ['candle', 'handle']\n")
    create_test_study(task=TASK, scoring={"forgive_slip": True})
    install()
    stored = get_study("pilot")
    assert stored.study.task[0].missing_reason
    scorer = stored.study.create_scorer(stored.study.task[0].label, ["table"])
    assert [scorer.is_correct(answer, "candle") for answer in ("handle", "cndle")] == [False, True]


def test_computed_columns_cannot_replace_scores_and_are_reported_when_missing(install):
    install(task=f"{TASK_SOURCE}\n    def compute_columns(self, rows, scorer):\n        return {{'correct': 1}}\n")
    create_evaluated_study("full")
    with pytest.raises(UserError, match="returned the column 'correct'"):
        load_responses("pilot")
    install()
    assert "omit the results of its compute_columns" in list_plugin_warnings("pilot")[0]


@pytest.mark.parametrize(
    ("original", "replacement", "reason"),
    [
        ("pairs[0]", "pairs[99]", r"its plug-in raised IndexError: .* \(task.py, line 31\)"),
        ('Event("study", show=pair, show_ms=self.study_ms)', "pair", "must yield forgetlab.Event objects"),
        ("show=pair", "show=pair[0]", "event 3 has an invalid show, .* valid tuple"),
        (", show_ms=self.study_ms", "", r"event 3 \(kind 'study'\) is invalid: a display needs show_ms"),
        ("lags=(lag,)", "lags=(lag + 99,)", "must each refer to an earlier event"),
        ('"typed"', '"spoken"', "There is no answer type 'spoken'"),
        ('"typed", "What was its number?"', '"choice", "Which?", ("a", "b")', "is not among its options"),
        ('tags={"round"', 'tags={"lag"', "the tag 'lag' must be declared"),
        ('OutputColumn("round"', 'OutputColumn("lag"', "declares the column 'lag'"),
        ('questions={"test"', 'questions={"probe"', "questions need the key 'test'"),
        (", targets=(target,)", "", "no event has a target"),
    ],
)
def test_invalid_task_is_rejected_with_reason(install, original, replacement, reason):
    assert original in TASK_SOURCE
    install(task=TASK_SOURCE.replace(original, replacement))
    with pytest.raises(UserError, match=reason):
        forgetlab.create_study({"name": "pilot", "task": TASK})


def test_numpy_values_in_events_are_stored_as_plain_values(install):
    install(task=TASK_SOURCE.replace(".tolist()", "").replace("show=(word,)", "show=rng.permutation([word])"))
    create_evaluated_study("full")
    assert sorted(load_responses("pilot")["lag"]) == [0, 0, 1, 1, 3, 3]


@pytest.mark.parametrize("kind", SMALL_TASKS)
def test_built_in_tasks_meet_the_rules_for_plugins(kind):
    study = build_study(task=[SMALL_TASKS[kind]])
    validate_events(study.task[0], study.generate_scripts(1, load_nouns())[0].events)


def test_dask_worker_reports_missing_and_different_plugin(install, monkeypatch):
    """The worker is a thread of this process, so its plug-in changes after the runs have been listed."""
    monkeypatch.setattr("forgetlab.evaluation.dask_executor._dask_worker_executor._load_model", LookupModel)
    cluster = distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    )
    with cluster, closing(DaskExecutor(cluster.scheduler_address)) as executor:
        for name, worker_plugins, reason in [
            ("missing", {}, "On the Dask worker 0: The plug-in for the memory 'primacy' is missing"),
            ("different", {"memory": replace_selection("[]")}, "On the Dask worker 0: .* differs from this run's"),
            ("same", {"copy": MEMORY_SOURCE}, "^$"),
        ]:
            install(memory=MEMORY_SOURCE)
            create_test_study(name, model=[{"name": "m", "memory": ["primacy", "full"], "scripts": 1}])
            runs = list_runs(name)
            install(**worker_plugins)
            list(evaluate_missing_scripts(executor, runs))
            install(memory=MEMORY_SOURCE)
            plugin_run, full_run = list_runs(name)
            assert re.search(reason, plugin_run.error) and bool(plugin_run.done) == (name == "same")
            assert full_run.done == {1}
