import io
import json
import math

import pandas as pd
import pytest
from typer.testing import CliRunner

from forgetlab import UserError
from forgetlab.cli import app
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.models.interface import FinishReason, Model, Trace
from forgetlab.reasoning.benchmarks import Gsm8k, HumanEval
from forgetlab.reasoning.confidence import CORRECTION_PREFIX, Chain, Reasoner
from forgetlab.reasoning.spec import ReasoningSpec
from forgetlab.reports.reasoning import serialize_episodes
from forgetlab.services import experiments
from forgetlab.services.experiment_status import delete_experiment, find_experiment, update_experiment
from forgetlab.services.experiments import start_reasoning
from tests.support.app_pages import click_button, open_page

HARD_PROBLEM = Gsm8k(question="Hard: 2 + 2?", answer="4")
TOKENS = [" Add", ".", "\n", "2+2", "=", "5", ".", "\n", "####", " 5"]
DIPPING_CONFIDENCES = [9, 9, 9, 9, 5, 1, 1, 9, 9, 9]
"""Group confidence with window=2: NaN, 9, 9, 9, 7, 3, 1, 5, 9, 9."""


class ScriptedModel(Model):
    """Answers a hard question incorrectly, and corrects the step when asked. Every prompt has 100 tokens."""

    def __init__(self, **_):
        self.revision, self.versions, self.requests = "1", {}, []

    answer_queries = None

    def generate_traces(self, requests, sampling):
        self.requests += requests
        return [
            Trace("".join(tokens), tokens, confidences, 100, len(tokens))
            for tokens, confidences in map(self.get_reply, requests)
        ]

    def get_reply(self, request):
        if request.context.endswith(CORRECTION_PREFIX):
            return [" 2+2=4.", "\n"], [9, 9]
        if request.context.endswith("Route:"):
            return [" A, B, C, F"], [9]
        if request.context.endswith("=4."):
            return ["\n", "####", " 4"], [9, 9, 9]
        return TOKENS, DIPPING_CONFIDENCES if "Hard" in request.message + request.context else [6] * 10


def solve_hard_problem(threshold, model=None, **settings):
    spec = ReasoningSpec(benchmark="gsm8k", **{"traces": 1, "source": {"name": "m"}} | settings)
    (solution,) = Reasoner(model or ScriptedModel(), spec).solve_problems({"1": HARD_PROBLEM}, 2, [threshold])
    return solution.outcomes, solution.details


@pytest.mark.parametrize(("threshold", "token"), [(7, 6), (7.1, 5), (3, 7), (99, 2)])
def test_methods_interrupt_at_first_full_window_below_threshold(threshold, token):
    outcomes, (standard, stopped, reflected) = solve_hard_problem(threshold)
    assert not standard["episodes"] and standard["text"] == "".join(TOKENS)
    assert stopped["episodes"][0]["token"] == reflected["episodes"][0]["token"] == outcomes[1]["written"] == token
    assert stopped["text"] == "".join(TOKENS[:token]) and stopped["answer"] is None


def test_reflection_continues_from_correction_and_counts_all_tokens():
    model = ScriptedModel()
    outcomes, (*_, reflected) = solve_hard_problem(7, model)
    assert "Answer: Add.\n2+2=5.\n\nIts last step is: 2+2=5.\n" in model.requests[1].context
    assert reflected["text"] == " Add.\n2+2=4.\n#### 4" and reflected["episodes"][0]["step"] == "2+2=5."
    costs = [(outcome["scores"]["accuracy"], outcome["read"], outcome["written"]) for outcome in outcomes]
    assert costs == [(0, 100, 10), (0, 100, 6), (1, 300, 7 + 2 + 3)]


class RestartingChatModel(ScriptedModel):
    """Ignores the assistant prefix, and generates past the end of its solution."""

    def get_reply(self, request):
        if "=4." in request.context:
            return ["4", " it is.", "\nQuestion:", " 1", "?"], [9, 9, 9, 1, 1]
        return super().get_reply(request)


def test_chat_reply_starts_new_line_and_text_after_solution_is_ignored():
    _, (*_, reflected) = solve_hard_problem(
        7, RestartingChatModel(), source={"name": "m", "server": "http://127.0.0.1/v1", "chat": True}
    )
    assert reflected["text"] == " Add.\n2+2=4.\n4 it is." and len(reflected["episodes"]) == 1


def test_truncated_trace_counts_only_marked_answer():
    outcomes, (standard, *_) = solve_hard_problem(0, max_tokens=len(TOKENS))
    assert outcomes[0]["cut_off"] == 1 and standard["answer"] == "5"
    assert HARD_PROBLEM.extract_answer("2+2=5 and", is_complete=False) == ""


def test_reflection_count_is_limited_and_last_continuation_completes():
    _, (*_, reflected) = solve_hard_problem(99, reflections=3)
    assert len(reflected["episodes"]) == 3 and reflected["text"].endswith("#### 4")


def test_methods_generate_same_text_without_interruption(smol):
    _, traces = solve_hard_problem(-math.inf, smol, traces=2, max_tokens=12)
    texts = [trace["text"] for trace in traces]
    assert texts == texts[:2] * 3 and texts[0] != texts[1]


def test_window_longer_than_traces_raises_user_error():
    with pytest.raises(UserError, match="2,048 tokens"):
        Reasoner(
            ScriptedModel(), ReasoningSpec(benchmark="gsm8k", source={"name": "m"}, window=2048)
        ).calibrate_thresholds([HARD_PROBLEM] * 4)


@pytest.fixture
def run_reason(monkeypatch, tmp_path):
    model = ScriptedModel()
    monkeypatch.setattr(experiments, "LocalExecutor", lambda: LocalExecutor(lambda **_: model))
    problem_file = tmp_path / "problems.csv"
    problem_file.write_text("question,answer\n" + "Hard,4\nEasy,5\n" * 10 + "Easy,5\n" * 16)

    def run_command(options):
        arguments = ["reason", *options.replace("PROBLEMS", str(problem_file)).split(), "--model", "m", "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    run_command.model = model
    return run_command


def test_command_counts_warm_up_tokens_and_resumes(run_reason):
    assert run_reason("gsm8k --file PROBLEMS --traces 1 --limit 2")[0]["tokens"] == 220
    standard, stopped, reflected = run_reason("gsm8k --file PROBLEMS --traces 1")
    assert len(run_reason.model.requests) == 16 + 20 + 10 * 2
    assert [row["accuracy"] for row in (standard, stopped, reflected)] == [0.5, 0.5, 1]
    assert (reflected["window"], reflected["threshold"], reflected["fired"]) == (5, 6, 10)
    assert stopped["tokens"] == 16 * 110 + 10 * 110 + 10 * 107
    assert reflected["accuracy_gain_low"] > 0 > stopped["accuracy_gain_low"]
    episodes = pd.read_csv(io.BytesIO(serialize_episodes(1, ".csv")))
    assert episodes["problem"].tolist() == list(range(1, 20, 2)) and set(episodes["correction"]) == {"2+2=4."}


def test_lower_limit_deletes_unfinished_units(run_reason):
    start_reasoning(ReasoningSpec(benchmark="planning", source={"name": "m"}, memory="window:k=5"))
    run_reason("planning --limit 2 --memory window:k=5")
    assert len(run_reason.model.requests) == 2 * 2


def test_page_starts_experiment():
    page = open_page("reasoning")
    page.selectbox[0].set_value("planning").run()
    click_button(page, "Start")
    assert "planning" in page.selectbox[0].options[0]


def test_page_shows_percentile_sweep_and_corrections(run_reason):
    assert len(run_reason("gsm8k --file PROBLEMS --percentile 5 --percentile 5 --percentile 20")) == 5
    page = open_page("reasoning")
    assert "By percentile" in [title.value for title in page.subheader]
    assert [code.value for code in page.code][1:3] == ["2+2=5.", "2+2=4."]


def test_memories_have_equal_budgets_and_report_supporting_facts(run_reason):
    full, *others = run_reason("planning --limit 12")
    assert [row["method"] for row in others[3:6]] == ["window:k=10", "uniform:k=10", "pmp:k=10,rate=0.15"]
    assert [request.context.count(" is now ") for request in run_reason.model.requests[:10]] == [
        40,
        *[5] * 3,
        *[10] * 3,
        *[20] * 3,
    ]
    assert full["supported"] == 12 > others[0]["supported"] and full["accuracy_kept"] == full["accuracy"] > 0
    page = open_page("reasoning")
    assert "supporting facts" in page.subheader[2].value and "better than guessing" in page.info[0].value


def start_planning_experiment(monkeypatch, load_model=ScriptedModel):
    monkeypatch.setattr(experiments, "LocalExecutor", lambda: LocalExecutor(load_model))
    return start_reasoning(ReasoningSpec(benchmark="planning", source={"name": "m"}), limit=3)


def test_run_experiment_reports_progress(monkeypatch):
    updates = []
    experiments.run_experiment(start_planning_experiment(monkeypatch), updates.append)
    assert [(update.completed, update.total) for update in updates] == [(1, 3), (2, 3), (3, 3)]
    assert not find_experiment(1).activity


@pytest.mark.parametrize(
    ("stop_experiment", "message"),
    [(lambda _: update_experiment(1, paused=True), "was paused"), (lambda _: delete_experiment(1), "was deleted")],
)
def test_run_experiment_raises_if_stopped_elsewhere(stop_experiment, message, monkeypatch):
    with pytest.raises(UserError, match=message):
        experiments.run_experiment(start_planning_experiment(monkeypatch), stop_experiment)


def test_run_experiment_stores_and_raises_model_error(monkeypatch):
    def load_model(**_):
        raise MemoryError("no capacity")

    with pytest.raises(UserError, match="MemoryError: no capacity"):
        experiments.run_experiment(start_planning_experiment(monkeypatch, load_model))
    assert not find_experiment(1).is_ready


@pytest.mark.parametrize(
    ("text", "finish_reason", "expected_text"),
    [
        (" 2+2=4.", FinishReason.COMPLETED, "Add.\n2+2=4."),
        (" 2+2=4.\nSo it is", FinishReason.TOKEN_LIMIT, "Add.\n2+2=4."),
        (" 2+2=2+2=2+2=2", FinishReason.TOKEN_LIMIT, "Add.\n2+2=5"),
        (' "2+2=4."', FinishReason.COMPLETED, "Add.\n2+2=4."),
        (" Yes, the step is right.", FinishReason.COMPLETED, "Add.\n2+2=5"),
        (" Its last step is: 2+2=4.", FinishReason.COMPLETED, "Add.\n2+2=4."),
        (" #### 4", FinishReason.COMPLETED, "Add.\n#### 4"),
        (" The correct sum is 4.", FinishReason.COMPLETED, "Add.\nThe correct sum is 4."),
    ],
)
def test_only_finished_correction_replaces_step(text, finish_reason, expected_text):
    chain = Chain("1", HARD_PROBLEM, 1, window=2, threshold=4, max_tokens=50, text="Add.\n2+2=5", episodes=[{}])
    chain.finish_step()
    chain.apply_correction(Trace(text, [], [], 100, 8, finish_reason), "")
    assert chain.text == expected_text


@pytest.mark.parametrize(
    ("problem", "before", "after", "expected_step"),
    [
        (HARD_PROBLEM, " She has 16. She eats", " 3.5 of them. So", "She eats 3.5 of them."),
        (HARD_PROBLEM, " She has 16.\n", "She eats 3.", "She has 16."),
        (HARD_PROBLEM, "Steps:\n1", ". Add 2 and 2\n2. Stop.", "1. Add 2 and 2"),
        (HARD_PROBLEM, "\n", "\nAdd.", "Add."),
        (HumanEval(prompt="", test="", entry_point="f"), "\n    return 'a. ", "b'\n", "return 'a. b'"),
    ],
)
def test_find_step_returns_whole_interrupted_step(problem, before, after, expected_step):
    assert (before + after)[problem.find_step(before + after, len(before))] == expected_step
