"""Invariants of every task in the registry."""

from dataclasses import replace

import pandas as pd
import pytest

from forgetlab.evaluation.evaluate import evaluate_script, reconstruct_prompts
from forgetlab.services.responses import load_responses
from forgetlab.study.loader import load_example, parse_study
from forgetlab.tasks import TASKS
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import SMALL_TASKS, build_study, create_test_study, simulate_participant
from tests.support.fake_models import FirstOptionModel, evaluate_missing

KINDS_WITH_OWN_LAGS = {"digit-span", "n-back", "variable-mapping", "custom"}
"""Their stimuli recur, so a lag does not follow from the text. Their own tests check the lags."""

every_task = pytest.mark.parametrize("kind", TASKS)


@every_task
def test_example_is_reproducible_and_has_unscored_practice(kind):
    study = parse_study(load_example(kind), kind)
    for number in range(1, 6):
        (script,) = study.generate_scripts(number, load_nouns())
        assert [script] == study.generate_scripts(number, load_nouns())
        assert any(event.practice and event.ask for event in script.events)
        assert not any(event.practice and event.targets for event in script.events)


@pytest.mark.parametrize("name", [*(kind for kind in TASKS if kind not in KINDS_WITH_OWN_LAGS), "recognition-random"])
def test_example_has_exact_lags(name):
    study = parse_study(load_example(name), name)
    for number in range(1, 6):
        (script,) = study.generate_scripts(number, load_nouns())
        for trial, event in enumerate(script.events):
            for target in filter(lambda target: target.text, event.targets):
                word = event.show[0] if event.ask.kind == "choice" else target.text
                expected_lags = [
                    trial - index - 1
                    for index, earlier in enumerate(script.events[:trial])
                    if word in (*earlier.show, earlier.feedback)
                ]
                assert sorted(expected_lags) == sorted(target.lags)


@every_task
@pytest.mark.parametrize("wording", ["standalone", "plain", "numbered", "chat", "human"])
def test_prompt_omits_later_events_and_own_feedback(kind, wording):
    study = build_study(task=[SMALL_TASKS[kind]], model=[{"name": "m", "memory": "full", "wording": wording}])
    (script,), ((run_spec, _),) = study.generate_scripts(1, load_nouns()), study.list_run_specs()
    for record in evaluate_script(FirstOptionModel(), run_spec, script):
        event = script.events[record.trial]
        truncated_script = replace(
            script, events=(*script.events[: record.trial], replace(event, feedback="", targets=()))
        )
        assert (
            reconstruct_prompts(run_spec, truncated_script, [record])[0]
            == reconstruct_prompts(run_spec, script, [record])[0]
        )


def test_participants_and_models_produce_matching_rows():
    create_test_study(task=list(SMALL_TASKS.values()), model=[{"name": "m", "memory": ["full", "pmp:k=2,rate=0.1"]}])
    simulate_participant()
    evaluate_missing(load=FirstOptionModel)
    rows = load_responses("pilot")
    human_rows = rows[rows["population"] == "human"]
    assert list(human_rows["task"].unique()) == list(TASKS)
    assert human_rows["correct"].dropna().all()
    key_columns = ["task", "script", "trial", "lag", "cue", "target"]
    for _, run in rows.groupby("run"):
        pd.testing.assert_frame_equal(run[key_columns].reset_index(drop=True), human_rows[key_columns])


def test_tasks_share_no_words():
    scripts = build_study(task=[{"kind": kind} for kind in TASKS if kind != "custom"]).generate_scripts(1, load_nouns())
    words = [{*event.show for event in script.events} & set(load_nouns()) for script in scripts]
    assert sum(map(len, words)) == len(set().union(*words)) > 500


def test_numbering_shows_where_memory_dropped_events():
    study = build_study(task=[{"kind": "die"}], model=[{"name": "m", "memory": "window:k=1", "wording": "numbered"}])
    (script,), ((run_spec, _),) = study.generate_scripts(1, load_nouns()), study.list_run_specs()
    prompts = reconstruct_prompts(run_spec, script, evaluate_script(FirstOptionModel(), run_spec, script))
    lines = prompts[-1].splitlines()[2:]
    assert [line[:9] for line in lines] == ["74. Roll:", "75. Roll:", "76. Roll:"]


@every_task
def test_human_wording_only_prefixes_chat_instructions(kind):
    templates = TASKS[kind](**SMALL_TASKS[kind]).get_templates()
    human, chat = templates["human"], templates["chat"]
    assert "human participant" in human.instructions and human.instructions.endswith(chat.instructions)
    assert human.model_copy(update={"instructions": chat.instructions}) == chat


def test_chat_wording_names_list_that_memory_dropped():
    model = {"name": "m", "memory": "window:k=1", "wording": "chat"}
    study = build_study(task=[{"kind": "free-recall", "lists": 2, "list_length": 3}], model=[model])
    (script,), ((run_spec, _),) = study.generate_scripts(1, load_nouns()), study.list_run_specs()
    prompt = reconstruct_prompts(run_spec, script, evaluate_script(FirstOptionModel(), run_spec, script))[-1]
    labels = [line.partition(":")[0] for line in prompt.splitlines() if ":" in line]
    assert labels == ["List 1", "Recall of list 1", "List 2", "Recall of list 2", "Recall of list 4"]
