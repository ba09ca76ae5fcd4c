"""The benchmark's runs: resuming, limits and failures. N-back and digit span are the smallest data sets."""

from collections import Counter
from functools import partial

import pytest

import forgetlab
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.benchmark import execution
from forgetlab.services.benchmark.entries import build_entries
from forgetlab.services.benchmark.planning import BenchmarkRequest
from forgetlab.services.benchmark.reference import load_reference_results
from forgetlab.services.benchmark.scorecards import list_stored_scorecards
from forgetlab.services.benchmark.subjects import get_benchmark_progress, pause_subject, remove_subject
from forgetlab.services.run_status import list_runs
from forgetlab.services.runs import build_model_sweeps, start_runs
from forgetlab.services.studies import get_study
from tests.support.datasets import load_test_dataset
from tests.support.fake_models import FirstOptionModel
from tests.support.mock_server import Mock

N_BACK, DIGIT_SPAN = "wang-n-back", "wang-digit-span"


@pytest.fixture
def n_back(shared):
    return load_test_dataset(shared, N_BACK)


def build_request(model, datasets=(N_BACK,), size=3, **settings):
    return BenchmarkRequest(build_model_sweeps([model], **settings), datasets, size)


def use_loader(monkeypatch, load_model):
    monkeypatch.setattr(execution, "LocalExecutor", partial(LocalExecutor, load_model))


def list_missing_scripts(study_name=N_BACK):
    return {run.plan.source.name: tuple(run.missing) for run in list_runs(study_name)}


def test_interrupted_benchmark_resumes_and_loads_the_model_once_for_each_call(n_back, monkeypatch):
    models = []

    class CountingModel(FirstOptionModel):
        def __init__(self, **settings):
            super().__init__(**settings)
            models.append(self)

        def answer_queries(self, queries):
            self.asked += queries
            return super().answer_queries(queries)

    def interrupt_after_two_scripts(progress):
        if progress.completed == 2:
            raise KeyboardInterrupt

    use_loader(monkeypatch, CountingModel)
    request = build_request("fake", memory="uniform:k=2", seed=7)
    with pytest.raises(KeyboardInterrupt):
        execution.execute_benchmark(request, on_progress=interrupt_after_two_scripts)
    (partial_row,) = list_stored_scorecards()
    model_row, reader_row = execution.execute_benchmark(request).rows

    assert len(models) == 2
    assert sum(len(model.asked) for model in models) == sum(
        len(forgetlab.open_study(name).load_prompts().query("model == 'fake'"))
        for name in (N_BACK, f"{N_BACK}-generated")
    )
    assert not partial_row.has_verdict
    assert partial_row.benchmark_version != model_row.benchmark_version == reader_row.benchmark_version
    assert reader_row.subject_key == (PERFECT_READER, "uniform:k=2", model_row.wording, "seed 7")
    assert model_row.reader.distance == reader_row.score.distance_score.distance


def test_scorecard_depends_only_on_the_first_scripts_of_its_run(n_back):
    (small_row,) = execution.execute_benchmark(build_request(PERFECT_READER, memory="uniform:k=2")).rows
    execution.execute_benchmark(build_request(PERFECT_READER, size=5, memory=["uniform:k=2", "full"]))

    rows = {(row.memory, row.size): row for row in list_stored_scorecards()}
    assert rows.keys() == {("uniform:k=2", 3), ("uniform:k=2", 5), ("full", 5)}
    assert rows["uniform:k=2", 3].model_dump(exclude={"seconds"}) == small_row.model_dump(exclude={"seconds"})
    assert rows["full", 5].benchmark_version == rows["uniform:k=2", 5].benchmark_version != small_row.benchmark_version


def test_larger_run_of_another_wording_has_a_default_size_row_beside_the_references(n_back):
    execution.execute_benchmark(build_request(PERFECT_READER, size=7, memory="uniform:k=20", wording="chat"))
    rows = {row.size: row for row in list_stored_scorecards()}
    (shipped_row,) = (row for row in load_reference_results() if (row.dataset, row.memory) == (N_BACK, "uniform:k=20"))

    assert rows.keys() == {6, 7}
    assert rows[6].benchmark_version != shipped_row.benchmark_version
    assert rows[6].data_version == shipped_row.data_version != rows[7].data_version
    assert rows[6].score.distance_score.distance.value == pytest.approx(
        shipped_row.score.distance_score.distance.value, abs=1e-6
    )


def test_request_estimate_allows_for_the_stop(shared):
    """Each script asks its first round: 5 of a generated script's 38 probes. A person's script has no stop to reach."""
    load_test_dataset(shared, DIGIT_SPAN)
    with Mock("top") as mock:
        request = build_request("m", [DIGIT_SPAN], server=mock.url, chat=True)
        estimate = execution.estimate_benchmark(request)
        execution.execute_benchmark(request)
    cost = estimate.cost.server_cost
    assert len(mock.requests) / 2 < cost.min_requests < 3 * 38 < cost.max_requests
    assert "The perfect reader takes 2 of the runs" in str(estimate)


def test_worker_gets_the_largest_limit_and_an_unlimited_run_stays_unlimited(both_stores, shared):
    load_test_dataset(shared, N_BACK)
    for size, expected in ((2, (1, 2)), (4, (1, 2, 3, 4)), (3, (1, 2, 3, 4))):
        execution.start_benchmark(build_request("fake", size=size))
        for study_name in (N_BACK, f"{N_BACK}-generated"):
            assert list_missing_scripts(study_name) == {"fake": expected, PERFECT_READER: expected}

    start_runs(N_BACK, build_model_sweeps(["fake"], memory="full"))
    execution.start_benchmark(build_request("fake", size=5))
    assert list_missing_scripts()["fake"] == tuple(range(1, 101))

    _, subject = get_benchmark_progress()
    assert [len(run.missing) for run in subject.runs] == [5, 5]
    pause_subject(subject)
    assert not any(run.is_ready for run in list_runs() if run.plan.source.name == "fake")
    remove_subject(subject)
    assert [subject.model for subject in get_benchmark_progress()] == [PERFECT_READER]
    assert len(list_missing_scripts()["fake"]) == 100


def test_tuned_memory_is_limited_to_the_held_out_half(n_back):
    execution.start_benchmark(build_request(PERFECT_READER, size=1000, memory=["activation", "full"]))
    assert {run.plan.memory: len(run.missing) for run in list_runs(N_BACK)} == {"activation": 50, "full": 100}


def test_entry_beyond_the_held_out_half_has_a_note():
    (sweep,) = build_model_sweeps([PERFECT_READER], memory=["full", "window:k=9"])
    entries = [*build_entries(DATASETS[N_BACK], sweep, size) for size in (50, 51)]
    *other_notes, note = (entry.describe_tuning_overlap() for entry in entries)
    assert other_notes == [""] * 3 and "Only the first 50 participants are held out" in note


def test_mistyped_model_leaves_no_run(n_back, monkeypatch):
    def fail_to_load(name, **_):
        raise UserError(f"There is no model {name!r}.")

    use_loader(monkeypatch, fail_to_load)
    with pytest.raises(UserError, match="no model 'gtp2'"):
        execution.execute_benchmark(build_request("gtp2"))
    assert not list_runs()
    assert not get_study(N_BACK).study.model


def test_failed_data_sets_do_not_lose_the_others(n_back, shared, monkeypatch):
    class NBackOnlyModel(FirstOptionModel):
        def answer_queries(self, queries):
            if "digits" in queries[0].context.lower():
                raise UserError("The prompt is too long.")
            return super().answer_queries(queries)

    load_test_dataset(shared, DIGIT_SPAN)
    forgetlab.create_study({"name": "wang-recognition", "task": {"kind": "die"}})  # It blocks that data set.
    use_loader(monkeypatch, NBackOnlyModel)
    outcome = execution.execute_benchmark(build_request("fake", [DIGIT_SPAN, N_BACK, "wang-recognition"]))

    assert [row.dataset for row in outcome.rows if row.model == "fake"] == [N_BACK]
    assert Counter(error.partition(":")[0] for error in outcome.errors) == {"wang-recognition": 1, DIGIT_SPAN: 1}


def test_refusals_of_a_function_withhold_the_verdict(n_back):
    table = forgetlab.run_benchmark(lambda prompt: "I'm sorry, I can't help with that.", dataset=N_BACK, participants=3)

    model_row, reader_row = table.to_dict("records")
    assert model_row["excluded_replies"] == model_row["replies"] == 3 * 3 * 14
    assert model_row["verdict_status"] == "withheld"
    assert table[["verdict", "distance", "wang_score"]].isna().all(axis=1).tolist() == [True, False]
    assert (reader_row["memory"], reader_row["kind"]) == ("full", "baseline")


def test_version_changes_with_each_change_to_the_study(n_back):
    execution.execute_benchmark(build_request(PERFECT_READER))
    participants = n_back.load_participants()["participant"].tolist()
    versions = []
    for change_study in (
        lambda: None,
        lambda: n_back.exclude_participant(participants[-1], "inattentive"),
        lambda: forgetlab.open_study(f"{N_BACK}-generated").update(scoring={"forgive_slip": True}),
        lambda: n_back.erase_participant(participants[0]),
    ):
        change_study()
        (row,) = list_stored_scorecards()
        versions.append(row.benchmark_version)
    assert len(set(versions)) == 4
    assert row.is_complete
