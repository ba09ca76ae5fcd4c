from collections import Counter

import pytest
from pytest import approx

from forgetlab import load_model
from forgetlab.core.errors import UserError
from forgetlab.evaluation.evaluate import reconstruct_prompts
from forgetlab.evaluation.perfect_reader import read_script
from forgetlab.evaluation.prompt_sizes import estimate_prompt_tokens
from forgetlab.evaluation.spec import RunSpec
from forgetlab.models.spec import PERFECT_READER, ModelSource
from forgetlab.services.runs import build_model_sweeps
from forgetlab.tasks.die import Die
from forgetlab.tasks.gaussian import Gaussian
from forgetlab.tasks.kept_events import read_kept_targets
from forgetlab.tasks.updating import Updating
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec, Event, Script, Target

TEMPLATE = PromptTemplate(instructions="Go.", lines={"study": "$cue"}, questions={"test": "Test:"})


def build_run_spec(memory, **settings):
    source = ModelSource(name=PERFECT_READER)
    return RunSpec(
        source=source, memory=memory, wording="plain", templates={"task": TEMPLATE}, **{"seed": 0} | settings
    )


def read_events(events, memory, read_answer=read_kept_targets, **settings):
    return read_script(read_answer, build_run_spec(memory, **settings), Script("task", 1, tuple(events)))


def build_probe(kind, *targets, options=(), show=(), **fields):
    return Event("test", show, ask=AnswerSpec(kind, "", options), targets=targets, **fields)


def build_displays(*words):
    return [Event("study", (word,)) for word in words]


@pytest.mark.parametrize(("memory", "answer", "in_context"), [("window:k=2", "oak", "1"), ("window:k=1", "", "0")])
def test_typed_answer_requires_a_kept_presentation(memory, answer, in_context):
    (record,) = read_events([*build_displays("oak", "elm"), build_probe("typed", Target("oak", (1,)))], memory)
    assert (record.answer, record.in_context) == (answer, in_context)


@pytest.mark.parametrize(("filler", "expected"), [(0, "oak"), (2, "")])
def test_filler_displaces_events(filler, expected):
    events = [*build_displays("oak"), build_probe("typed", Target("oak", (0,)), wait_s=60)]
    assert read_events(events, "window:k=2", filler=filler)[0].answer == expected


@pytest.mark.parametrize(
    ("kept_lags", "expected"), [((3, 2, 1), "new"), ((3, 2), "middle"), ((3, 0), "old"), ((0,), None)]
)
def test_updating_gives_newest_kept_partner(kept_lags, expected):
    task = Updating()
    history = {
        3: task.build_study_event(("jar", "old")),
        2: task.build_test_event(("jar", "middle"), feedback=True),
        1: task.build_study_event(("jar", "new")),
        0: task.build_test_event(("jar", "new"), feedback=False),
    }
    probe = task.build_test_event(("jar", "new"), Target("new", (1,)), feedback=True)
    assert task.read_answer({lag: history[lag] for lag in kept_lags}, probe, None) == expected


def test_dropped_old_word_looks_new_in_any_recognition_design():
    trials = [("oak", "no", ()), ("elm", "no", ()), ("elm", "yes", (0,)), ("oak", "yes", (2,))]
    events = [
        build_probe("choice", Target(text, lags), options=("yes", "no"), show=(word,)) for word, text, lags in trials
    ]
    records = read_events(events, "window:k=1")
    assert [(record.answer, record.p_correct) for record in records] == [("no", 1), ("no", 1), ("yes", 1), ("no", 0)]


def test_guesses_are_uniform_seeded_and_shared_between_memories():
    events = [build_probe("choice", Target("a"), options=("a", "b", "c"))] * 600
    records = read_events(events, "window:k=0")
    answers = [record.answer for record in records]
    assert Counter(answers) == approx(dict.fromkeys("abc", 200), abs=40)
    assert {record.p_correct for record in records} == {1 / 3}
    assert [record.answer for record in read_events(events, "window:k=3")] == answers
    assert [record.answer for record in read_events(events, "window:k=0", seed=1)] != answers


def test_list_is_recalled_in_random_order_unless_order_is_scored():
    digits = "123456789"
    targets = [Target(digit, (8 - index,)) for index, digit in enumerate(digits)]
    unordered, ordered = (
        read_events([*build_displays(*digits), build_probe(kind, *targets)], "window:k=7")[0].answer.split(", ")
        for kind in ("list", "sequence")
    )
    assert unordered != ordered == sorted(unordered) == list("3456789")


@pytest.mark.parametrize(
    ("task", "outcomes", "memory", "expected"),
    [
        (Die(), [1, 1, 2], "full", [3 / 5, 2 / 5]),
        (Die(), [1, 2, 2], "window:k=1", [1 / 4, 3 / 4]),
        (Gaussian(), [10, 20, 60], "full", 30),
        (Gaussian(), [10, 20, 60], "window:k=1", 40),
    ],
)
def test_drift_weights_kept_outcomes_equally_and_ignores_practice(task, outcomes, memory, expected):
    events = [task.build_outcome_event("outcome", outcome, 0, Target("")) for outcome in outcomes]
    records = read_events([Event("try-out", ("2",), practice=True), *events], memory, task.read_answer)
    assert records[-1].answer == approx(expected)


def test_hook_answer_outside_options_is_refused():
    with pytest.raises(UserError, match="returned 'c'"):
        read_events([build_probe("choice", Target("a"), options=("a", "b"))], "full", lambda *_: "c")


def test_prompt_tokens_count_digits_and_thirds_of_other_bytes():
    script = Script("task", 1, (*build_displays("elm", "42"), build_probe("typed", Target("42", (0,)))))
    run_spec = build_run_spec("window:k=1")
    (record,) = read_script(read_kept_targets, run_spec, script)
    assert reconstruct_prompts(run_spec, script, [record])[0] == "Go.\n\n42\nTest:"
    assert estimate_prompt_tokens(run_spec, script, {2: record.detail["kept"]}) == approx({2: 2 + 11 / 3})


@pytest.mark.parametrize(
    "setting",
    [{"chat": True}, {"temperature": 0}, {"revision": "main"}, {"server": "http://127.0.0.1:9340/v1"}],
    ids=str,
)
def test_language_model_settings_are_refused(setting):
    with pytest.raises(UserError, match=f"no neural network; remove {next(iter(setting))}"):
        build_model_sweeps([PERFECT_READER], **setting)


def test_unknown_builtin_and_loading_are_refused():
    with pytest.raises(UserError, match="the only one is builtin:perfect-reader"):
        build_model_sweeps(["builtin:reader"])
    with pytest.raises(UserError, match="cannot be loaded as a language model"):
        load_model(PERFECT_READER)
