"""The wording that survives gaps. The replies here are model-written."""

import pytest

from forgetlab.evaluation.evaluate import build_queries
from forgetlab.evaluation.reading import read_reply
from forgetlab.models.interface import Reply
from forgetlab.tasks.missing_task import describe_task
from forgetlab.tasks.paired_associates import PairedAssociates
from forgetlab.tasks.recognition import EXAMPLE_LINES
from forgetlab.tasks.word_pool import load_nouns
from tests.support.factories import SMALL_TASKS, build_study

TWO_LISTS = {"kind": "free-recall", "lists": 2, "list_length": 3}


def plan_last_probe(task, memory="full", **settings):
    study = build_study(task=[task], model=[{"name": "m", "memory": memory, "wording": "standalone"} | settings])
    (script,), ((run_spec, _),) = study.generate_scripts(1, load_nouns()), study.list_run_specs()
    kept_by_trial, queries = build_queries(run_spec, script)
    return run_spec, script, max(kept_by_trial), queries[-1]


@pytest.mark.parametrize("kind", ["paired-associates", "updating"])
def test_only_practice_has_answered_tests(kind):
    _, script, trial, query = plan_last_probe({"kind": kind})
    tests = [event for event in script.events[:trial] if event.feedback]
    expected_lines = [
        f"{'Test' if event.practice else 'Feedback'}: {event.show[0]} - {event.feedback}" for event in tests
    ]
    assert [line for line in query.context.splitlines()[2:-1] if not line.startswith("Study:")] == expected_lines


def test_word_names_its_list_when_memory_drops_heading():
    _, script, trial, query = plan_last_probe(TWO_LISTS, "window:k=1")
    assert query.context.splitlines()[-2:] == [f"List 4: {script.events[trial - 1].show[0]}", "Recall of list 4:"]


def test_recognition_example_has_no_word_of_pool():
    assert {line.partition(":")[0] for line in EXAMPLE_LINES.splitlines()}.isdisjoint(load_nouns())


@pytest.mark.parametrize(
    ("task", "chat", "reply"),
    [
        ({"kind": "paired-associates"}, False, " {answer}\nFeedback: {cue} - other"),
        ({"kind": "paired-associates"}, True, "Feedback: {cue} - {answer}"),
        (TWO_LISTS, False, " {answer}\nNew list\nList 5: other"),
        (TWO_LISTS, True, "List 4: {answer}"),
        (TWO_LISTS, True, "Recall of list 4: {answer}\nEnd of list 4"),
        (TWO_LISTS, True, "List 4: {0}\nList 4: {1}\nList 4: {2}"),
        (SMALL_TASKS["recognition"], True, "{cue}: {count}"),
    ],
)
def test_reply_that_repeats_labels_is_parsed(task, chat, reply):
    run_spec, script, trial, query = plan_last_probe(task, chat=chat, server="http://127.0.0.1:8680/v1")
    probe = script.events[trial]
    targets = [target.text for target in probe.targets]
    answer = ", ".join(targets)
    text = reply.format(*targets, answer=answer, cue="".join(probe.show), count=2 if answer == "old" else 1)
    assert read_reply(run_spec, script, trial, query, Reply((float("nan"),), text)).answer == answer


def test_plugin_inherits_no_standalone_template_and_keeps_its_description():
    class Plugin(PairedAssociates):
        plugin_version = "1"

    templates = Plugin().get_templates()
    assert templates["standalone"] == templates["plain"]
    assert list(describe_task(Plugin()).templates) == ["plain", "numbered", "chat", "human"]
