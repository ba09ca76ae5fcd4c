"""Excluded replies, backends and outdated runs, in the services, reports, commands and pages."""

import json
from dataclasses import replace
from itertools import count

import pandas as pd
import pytest
from pytest import approx

from forgetlab.analysis.drift.fitting import fit_gamma
from forgetlab.analysis.reply_counts import count_replies
from forgetlab.analysis.retention.fitting import fit_curves
from forgetlab.api.studies import open_study
from forgetlab.cli.analysis import fit_discount, fit_forgetting_curves, print_comparison
from forgetlab.core.tables import read_table, serialize_table
from forgetlab.models.interface import FinishReason
from forgetlab.reports import reasoning
from forgetlab.reports.comparison import ComparisonOptions
from forgetlab.reports.html import build_task_sections
from forgetlab.reports.methods import build_methods_section
from forgetlab.reports.replies import build_reply_sections, format_excluded_share
from forgetlab.reports.run_trials import build_trial_table
from forgetlab.reports.sections import format_table
from forgetlab.services.cohorts import load_public_results
from forgetlab.services.comparison import compare_with_humans
from forgetlab.services.curve_fits import fit_pooled_curves
from forgetlab.services.results import StudyResults, list_series, load_run_names, load_study_results
from forgetlab.services.run_status import list_runs
from forgetlab.services.tuning import select_best_memories
from forgetlab.web.public_charts import render_public_page
from tests.support.app_pages import open_page
from tests.support.factories import SHORT_TASK, SMALL_TASKS, answer_correctly, create_test_study, simulate_participant
from tests.support.fake_models import FirstOptionModel, LookupModel, evaluate_missing

TASK = "paired-associates"
REFUSAL = "<b>I can't help</b>"


def create_refusing_model(base_class):
    class RefusingModel(base_class):
        """The model "never" refuses every query. "mostly" refuses every fourth, and alternates between two backends."""

        def __init__(self, name, *args, **kwargs):
            super().__init__(name, *args, **kwargs)
            self.name, self.query_numbers = name, count(1)

        def answer_queries(self, queries):
            return [self.alter_reply(reply) for reply in super().answer_queries(queries)]

        def alter_reply(self, reply):
            query_number = next(self.query_numbers)
            if self.name == "never" or (self.name == "mostly" and query_number % 4 == 0):
                unscored = (float("nan"),) * len(reply.log_probabilities)
                reply = replace(reply, log_probabilities=unscored, text=REFUSAL, finish_reason=FinishReason.REFUSED)
            return replace(reply, backend="fp_b" if self.name == "mostly" and query_number % 2 == 0 else "fp_a")

    return RefusingModel


def answer_within_two_events(step):
    return answer_correctly(step) if all(target.lags[0] < 2 for target in step.event.targets) else "?"


def create_refusal_study(task, model_names=("always", "mostly", "never"), base_class=LookupModel):
    create_test_study(task=[task], model=[{"name": name, "memory": ["full"], "scripts": 4} for name in model_names])
    evaluate_missing(load=create_refusing_model(base_class))
    return load_study_results("pilot")


@pytest.fixture
def results():
    """Four participants and three runs, each with 4 scripts of 6 probes."""
    create_refusal_study(SHORT_TASK)
    for _ in range(4):
        simulate_participant()
    return load_study_results("pilot")


def get_task(results):
    (task,) = results.study.get_tasks_by_label().values()
    return task


def refuse_rows(results, mask):
    responses = results.responses.copy()
    responses.loc[mask, ["reply_status", "excluded"]] = "refused"
    responses.loc[mask, "correct"] = None
    return StudyResults(results.study, responses, results.runs)


def test_count_replies_counts_list_once_and_scores_each_target():
    rows = pd.DataFrame(
        {
            "trial": [1, 1, 1, 2, 2, 2, 3, 4],
            "reply_status": ["answered"] * 3 + ["refused"] * 3 + ["truncated", None],
            "correct": [1, 1, 0, None, None, None, None, 1],
        }
    ).assign(run=1, script=1, has_target=True)
    (counts,) = count_replies(rows, ["run"]).to_dict("records")
    assert counts == {
        "run": 1,
        "replies": 4,
        "refused": 1,
        "truncated": 1,
        "unparsed": 0,
        "excluded_share": 0.5,
        "accuracy": 3 / 4,
        "accuracy_excluded_wrong": 3 / 8,
        "verdict_status": "withheld",
    }


@pytest.mark.parametrize(
    ("reply_count", "expected_status", "expected_text"), [(2000, "allowed", "5.0%"), (1999, "withheld", "5.003%")]
)
def test_verdict_is_withheld_only_above_five_percent(reply_count, expected_status, expected_text):
    rows = pd.DataFrame({"reply_status": ["unparsed"] * 100 + ["answered"] * (reply_count - 100)})
    counts = count_replies(rows.assign(run=1, script=1, trial=rows.index, correct=1, has_target=True), ["run"])
    assert counts.loc[0, "verdict_status"] == expected_status
    assert format_excluded_share(counts.loc[0, "excluded_share"]) == expected_text


def test_sections_count_exclusions_and_backends(results):
    exclusions, backends = build_reply_sections(results, get_task(results))
    assert format_table(exclusions).to_numpy().tolist() == [
        ["mostly · full", "24", "6", "0", "0", "25.0%", "100.0%", "75.0%"],
        ["never · full", "24", "24", "0", "0", "100.0%", "", "0.0%"],
    ]
    assert format_table(backends).to_numpy().tolist() == [
        ["mostly · full", "fp_a", "12", "100.0%"],
        ["mostly · full", "fp_b", "12", "100.0%"],
    ]
    clean_results = StudyResults(
        results.study, results.responses[~results.responses["model"].isin(["mostly", "never"])]
    )
    assert build_reply_sections(clean_results, get_task(results)) == []

    (methods,) = build_methods_section(results).findings
    assert "mostly · full had 25.0% of its 24 replies excluded (6 refused)" in methods
    assert "100.0% without them, and 75.0% with them counted wrong. It gets no verdict" in methods
    assert "fp_a (12 replies) and fp_b (12 replies)" in methods
    assert "<td>never · full</td><td>24</td><td>24</td>" in render_public_page("pilot")
    trials = build_trial_table(list_runs()[2], 1, TASK)
    assert set(zip(trials["Status"], trials["Raw reply"], strict=True)) == {("refused", REFUSAL)}


def test_commands_and_python_withhold_verdicts_and_keep_excluded_runs(results, capsys):
    print_comparison("pilot", as_json=True)
    rows = json.loads(capsys.readouterr().out)
    assert [(row["model"], row["refused"], row["verdict_status"], row["verdict"] is None) for row in rows] == [
        ("always", 0, "allowed", False),
        ("mostly", 6, "withheld", True),
        ("never", 24, "withheld", True),
    ]
    assert [sum(point["n"] for point in row["by_lag"]) for row in rows] == [24, 18, 0]

    fit_forgetting_curves(study="pilot", curve=["constant", "power"])
    text = capsys.readouterr().out
    assert text.count("No verdict, since over 5% of the replies are excluded.") == 1
    assert "Excluded replies" in text
    assert "Several backends" in text

    exported = read_table(serialize_table(results.responses, ".csv"), "export.csv")
    study = open_study("pilot")
    for fits in (fit_curves(exported, "power"), fit_curves(results.responses, "power"), study.fit_curves()):
        run_fits = fits.dropna(subset="run")
        assert run_fits[["model", "n", "refused"]].to_numpy().tolist() == [
            ["always", 24, 0],
            ["mostly", 18, 6],
            ["never", 0, 24],
        ]
    grouped_fits = study.fit_curves(by="script").query("model == 'mostly'")
    assert set(grouped_fits["verdict"]) == {"No verdict, since over 5% of the replies are excluded"}
    with pytest.warns(UserWarning, match="Some replies are excluded: mostly · full; never · full") as caught:
        study.plot_curves()
    assert caught[0].filename == __file__


@pytest.mark.parametrize("page_name", ["compare", "likeness", "tune"])
def test_page_shows_counts_of_run_without_included_replies(page_name):
    create_refusal_study(SHORT_TASK, ["never"])
    simulate_participant()
    assert "Excluded replies" in [subheader.value for subheader in open_page(page_name).subheader]


@pytest.mark.parametrize("kind", ["recognition", "free-recall", "gaussian"])
def test_report_sections_of_run_without_included_replies(kind):
    results = create_refusal_study(SMALL_TASKS[kind], ["never"], FirstOptionModel)
    (section,) = build_task_sections(results, get_task(results))
    assert section.table["excluded_share"].tolist() == [1]
    assert section.table["accuracy_excluded_wrong"].isna().all() == (kind == "gaussian")


def test_gamma_keeps_run_without_included_replies(capsys):
    results = create_refusal_study(SMALL_TASKS["die"] | {"steps": 8}, base_class=FirstOptionModel)
    assert fit_gamma(results.responses)[["model", "n", "refused"]].to_numpy().tolist() == [
        ["always", 32, 0],
        ["mostly", 24, 8],
        ["never", 0, 32],
    ]
    assert fit_gamma(results.responses.query("model == 'never'"))["refused"].tolist() == [32]
    fit_discount(study="pilot")
    assert "Excluded replies" in capsys.readouterr().out
    assert "Excluded replies" in [subheader.value for subheader in open_page("compare", view="drift").subheader]


def test_public_labels_hide_private_settings():
    variants = [{"system_prompt": "secret a"}, {"system_prompt": "secret b", "extra_body": {"user": "lab"}}]
    model = {"name": "m", "memory": "full", "scripts": 1, "server": "http://127.0.0.1:9400/v1"}
    create_test_study(task=[SHORT_TASK], model=[model | variant for variant in variants])
    evaluate_missing(load=create_refusing_model(LookupModel))
    assert sorted(load_run_names(load_public_results("pilot", 5)).values()) == [
        "m · full · system “prompt 1”",
        'm · full · system “prompt 2” · extra {"variant": 1}',
    ]


def test_withheld_run_has_no_verdict_among_its_warnings():
    results = create_refusal_study(SHORT_TASK, ("always", "mostly"))
    fits = fit_pooled_curves(results, ComparisonOptions(get_task(results))).fits
    has_verdict = fits["warnings"].map(" ".join).str.contains("no measurable forgetting")
    assert set(fits.loc[has_verdict, "learner"]) == {"always · full"}


def test_withheld_or_outdated_run_wins_no_tuning():
    memories = ["window:k=1", "window:k=2", "window:k=8"]
    create_test_study(task={"lags": [0, 1, 3], "probes_per_lag": 2}, model=[{"name": "m", "memory": memories}])
    for _ in range(4):
        simulate_participant(answer=answer_within_two_events)
    evaluate_missing()
    results = load_study_results("pilot")
    responses = results.responses
    assert select_best_memories(results)["memory"].tolist() == ["window:k=2"]

    is_winner = responses["memory"] == "window:k=2"
    withheld_results = refuse_rows(results, is_winner & (responses["lag"] == 3) & (responses["script"] == 1))
    outdated_results = StudyResults(
        results.study, responses.assign(outdated=responses["outdated"].mask(is_winner, "M"))
    )
    for altered_results in (withheld_results, outdated_results):
        (winner,) = select_best_memories(altered_results).to_dict("records")
        assert (winner["memory"] != "window:k=2", winner["tried_count"]) == (True, 2)
    assert compare_with_humans(withheld_results)["memory"].iloc[-1] == "window:k=2"
    assert "m · window:k=2 · outdated" in list_series(outdated_results, TASK)
    (section,) = build_reply_sections(outdated_results, get_task(results))
    assert format_table(section).to_numpy().tolist() == [["m · window:k=2 · outdated", "M"]]


def test_run_names_include_only_settings_that_vary():
    settings = [{}, {"temperature": 0.5}, {"system_prompt": "Be brief."}, {"extra_body": {"top_k": 2}}]
    model = {"name": "m", "memory": ["full"], "scripts": 1, "max_tokens": 50}
    create_test_study(model=[model | setting for setting in settings])
    evaluate_missing()
    assert list(load_run_names(load_study_results("pilot")).values()) == [
        "m · full",
        "m · full · temperature 0.5",
        "m · full · system “Be brief.”",
        'm · full · extra {"top_k": 2}',
    ]


def test_reasoning_gain_is_paired_on_scored_problems_and_gets_no_verdict(monkeypatch):
    def build_outcome(method, score, status="answered"):
        outcome = {"method": method, "scores": {"f1": score}, "reply_statuses": [status]}
        return outcome | {"read": 1, "written": 1, "supported": True}

    outcomes = {
        "1": [build_outcome("full", 1), build_outcome("window:k=1", 0, "refused"), build_outcome("pmp", 0, "refused")],
        "2": [build_outcome("full", 0), build_outcome("window:k=1", 1), build_outcome("pmp", 0, "truncated")],
        "3": [build_outcome("full", 1), build_outcome("window:k=1", 1), build_outcome("pmp", 0, "unparsed")],
    }
    spec = reasoning.ReasoningSpec.model_validate({"benchmark": "hotpotqa-memory", "source": {"name": "m"}})
    monkeypatch.setattr(reasoning, "_load_spec", lambda _: spec)
    monkeypatch.setattr(reasoning, "load_unit_values", lambda *_: dict(outcomes))
    _, window, _ = reasoning.summarize_methods(1)
    assert (window["f1"], window["f1_gain"], window["accuracy_excluded_wrong"]) == approx((1, 1 / 2, 2 / 3))
    exclusions, scores, *_ = reasoning.build_reasoning_sections(1)
    assert exclusions.table["excluded_share"].tolist() == approx([1 / 3, 1])
    assert scores.findings == ("No verdict on any gain, since over 5% of the replies are excluded.",)
