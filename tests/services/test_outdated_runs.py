import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.models.interface import FinishReason, Reply
from forgetlab.models.remote.cost import MAX_PROBE_REQUESTS
from forgetlab.services import runs
from forgetlab.services.experiment_specs import build_reasoning_spec
from forgetlab.services.experiment_status import (
    CURRENT_KEY_SUFFIX,
    find_experiment,
    replace_outdated_experiment,
    save_unit,
    update_experiment,
)
from forgetlab.services.experiments import advance_experiment, start_reasoning
from forgetlab.services.reasoning_cost import estimate_reasoning
from forgetlab.services.run_status import list_runs, update_runs
from forgetlab.store.database import begin_write
from forgetlab.store.schema import records
from tests.support.app_pages import click_button, open_page
from tests.support.commands import invoke_command
from tests.support.factories import create_test_study
from tests.support.fake_models import FirstOptionModel, evaluate_missing

SERVER = "http://127.0.0.1:9/v1"
REPETITION_COST = "about 23 to 82 requests"
"""18 probes, each sent once or twice; up to two truncation checks in each of 3 scripts; 5 to 40 to connect."""


@pytest.fixture(autouse=True)
def fake_executor(monkeypatch):
    monkeypatch.setattr(runs, "LocalExecutor", lambda: LocalExecutor(FirstOptionModel))


def create_released_run(**settings):
    """Store a run as 0.1.0 would have, with two of its three scripts."""
    create_test_study(model=[{"name": "m", "memory": "full", "scripts": 3} | settings])
    evaluate_missing(first=2, load=FirstOptionModel)
    update_runs([1], measurement_version=None)
    update_records(raw_reply=None, reply_status=None)


def update_records(**values):
    with begin_write() as connection:
        connection.execute(records.update().values(values))


def summarize_runs():
    return [(run.id, len(run.done), run.listed, bool(run.outdated)) for run in list_runs()]


def test_unaffected_run_continues_under_its_id():
    create_released_run()
    runs.run_study("pilot")
    assert summarize_runs() == [(1, 3, True, False)]


def test_chat_run_is_replaced_only_when_it_would_be_extended():
    create_released_run(chat=True)
    runs.run_study("pilot", script_count=2)
    assert summarize_runs() == [(1, 2, True, True)]
    for _ in range(2):
        evaluate_missing(load=FirstOptionModel)
    assert summarize_runs() == [(1, 2, False, True), (2, 3, True, False)]


def test_function_run_with_reparsed_answer_is_replaced():
    create_test_study()
    study = forgetlab.open_study("pilot")
    study.run({"f": lambda _: "**otter**"}, memory="full", scripts=1)
    update_runs([1], measurement_version=None)
    update_records(answer="**otter**", raw_reply=None, reply_status=None)
    study.run(scripts=2)
    assert summarize_runs() == [(1, 1, False, True), (2, 2, True, False)]


def test_server_run_waits_until_repetition_is_accepted():
    create_released_run(server=SERVER, chat=True)
    assert not list_runs()[0].is_ready and evaluate_missing(load=FirstOptionModel) == 0
    with pytest.raises(UserError, match="give --yes"):
        invoke_command("run", "pilot")
    with pytest.raises(UserError, match="repeat_outdated=True"):
        forgetlab.open_study("pilot").run()
    assert summarize_runs() == [(1, 2, True, True)]
    assert REPETITION_COST in invoke_command("run", "pilot", "--yes")
    assert summarize_runs() == [(1, 2, False, True), (2, 3, True, False)]


def test_models_page_asks_before_replacing_server_run():
    create_released_run(server=SERVER, chat=True)
    page = open_page("models")
    click_button(page, "Continue in new runs")
    assert REPETITION_COST in page.warning[0].value and len(list_runs()) == 1
    click_button(page, "Send the requests")
    assert [run.is_ready for run in list_runs()] == [False, True]


def test_list_runs_counts_excluded_replies():
    class RefusingModel(FirstOptionModel):
        def answer_queries(self, queries):
            return [Reply((float("nan"),), "", FinishReason.REFUSED), *super().answer_queries(queries[1:])]

    create_test_study(model=[{"name": "m", "memory": "full"}])
    evaluate_missing(first=2, load=RefusingModel)
    row = forgetlab.open_study("pilot").list_runs().iloc[0]
    assert row[["refused_replies", "truncated_replies", "unparsed_replies"]].tolist() == [2, 0, 0]


def test_outdated_experiment_is_replaced_only_to_extend_it():
    spec = build_reasoning_spec("planning", "m", server=SERVER, memory="window:k=5")
    released = find_experiment(start_reasoning(spec, limit=2))
    update_experiment(released.id, key=released.key.removesuffix(CURRENT_KEY_SUFFIX))
    save_unit(released.id, "1", [])
    assert find_experiment(released.id).outdated and not list(advance_experiment(released.id, LocalExecutor()))
    assert estimate_reasoning(spec, limit=1).request_cost is None
    cost = estimate_reasoning(spec, limit=2)
    assert cost.is_replacement and cost.request_cost.max_requests == 2 * 2 + MAX_PROBE_REQUESTS
    replacement = find_experiment(replace_outdated_experiment(find_experiment(released.id)))
    assert (replacement.done, replacement.total, replacement.is_ready) == (0, 2, True)
    assert start_reasoning(spec, limit=2) == replacement.id != released.id


@pytest.mark.parametrize(("stored_suffix", "fault"), [("", "0.1.0"), (CURRENT_KEY_SUFFIX, "unfinished steps")])
def test_plain_local_experiment_is_outdated_once_extended(stored_suffix, fault):
    spec = build_reasoning_spec("gsm8k", "m", warm_up=2)
    file = "own.jsonl", b'{"question": "What is 2 + 2?", "answer": "#### 4"}\n' * 4
    released = find_experiment(start_reasoning(spec, 1, file))
    update_experiment(released.id, key=released.settings_key + stored_suffix)
    save_unit(released.id, "1", [], [{"text": "So 4.\n#### 4", "group": [1.0]}])
    replacement_id = start_reasoning(spec, 2, file)
    assert fault in find_experiment(released.id).outdated
    assert replace_outdated_experiment(find_experiment(released.id)) == replacement_id != released.id
