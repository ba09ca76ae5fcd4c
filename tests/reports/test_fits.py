"""The tables and captions of Fits, Compare, Likeness and Tune."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from forgetlab.charts.export import serialize_chart
from forgetlab.cli import app
from forgetlab.models.interface import Reply
from forgetlab.reports.comparison import ComparisonOptions, build_comparison
from forgetlab.reports.equivalence import build_reference_curve_sections
from forgetlab.reports.fits import build_pooled_fit_sections
from forgetlab.reports.sections import format_table
from forgetlab.reports.task_metrics import build_task_metric_sections
from forgetlab.reports.tuning import build_survival_sections
from forgetlab.services.comparison import group_probes_by_series
from forgetlab.services.curve_fits import count_fit_misses
from forgetlab.services.results import load_study_results
from forgetlab.services.studies import get_study
from tests.support.factories import create_test_study, simulate_participant
from tests.support.fake_models import LookupModel, evaluate_missing

LAGS = [0, 1, 2, 4, 7, 12, 21, 35]


def build_trials(accuracies, participant_count=1, lags=LAGS, trial_count=20):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"participant": participant, "lag": lag, "correct": int(rng.random() < accuracy)}
        for participant in range(participant_count)
        for lag, accuracy in zip(lags, accuracies, strict=True)
        for _ in range(trial_count)
    )


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def import_trials(tmp_path):
    def import_table(table, *options):
        path = tmp_path / "trials.csv"
        table.to_csv(path, index=False)
        run_command("import", path, "--study", "pilot", *options)
        return get_study("pilot").study.task[0]

    return import_table


@pytest.mark.parametrize(("participant_count", "expected"), [(1, ""), (10, "yes")])
def test_curve_is_ruled_out_only_with_held_out_check(import_trials, participant_count, expected):
    task = import_trials(build_trials(0.95 * np.exp(-0.15 * np.array(LAGS)), participant_count))
    ranking = format_table(
        build_pooled_fit_sections(load_study_results("pilot"), ComparisonOptions(task))[-1]
    ).set_index("Curve")
    assert float(ranking.loc["constant", "AIC above the best"]) > 20
    assert ranking.loc["constant", "Ruled out"] == expected


def test_fits_formula_and_table_include_false_alarm_floor(import_trials):
    foils = pd.DataFrame({"participant": 0, "correct": [0, 1, 1, 1] * 10, "foil": 1})
    targets = build_trials(np.linspace(0.95, 0.4, 8)).assign(foil=0)
    task = import_trials(pd.concat([targets, foils]).astype({"lag": "Int64"}))
    section = build_pooled_fit_sections(load_study_results("pilot"), ComparisonOptions(task, curve="power"))[0]
    assert "floor + (1 − floor) × [a·(1 + t)^−b]" in section.note
    assert format_table(section)["Floor"].tolist() == ["0.25"]


@pytest.mark.parametrize(("is_default_curve", "is_joined"), [(True, True), (False, False)])
def test_fits_chart_joins_points_of_step_unless_user_chose_curve(import_trials, is_default_curve, is_joined):
    accuracies = [1, 1, 1, 1, 1, 0, 0, 0]
    task = import_trials(build_trials(accuracies))
    options = ComparisonOptions(task, curve="exponential", is_default_curve=is_default_curve)
    section = build_pooled_fit_sections(load_study_results("pilot"), options)[0]
    line = pd.read_csv(io.BytesIO(serialize_chart(section.chart, ".csv"))).query("mark == 'line'")
    assert (line["value"].tolist() == accuracies) == ("join the points" in section.note) == is_joined


def test_step_like_curve_gets_warning_and_is_not_default(import_trials):
    task = import_trials(build_trials([1, 1, 1, 1, 1, 1, 0.2, 0.2], trial_count=100))
    comparison = build_comparison(load_study_results("pilot"), ComparisonOptions(task))
    ranking = comparison.ranking.set_index("Curve")
    assert "close to a step" in ranking["Warnings"].iloc[0]
    assert "close to a step" not in ranking.loc[comparison.curve, "Warnings"]


def test_reference_curves_do_not_score_series_without_forgetting():
    (task,) = create_test_study(
        task={"lags": [0, 1, 2, 4, 8], "probes_per_lag": 4}, model=[{"name": "m", "memory": "full"}]
    ).task
    rng = np.random.default_rng(0)

    def answer_with_power_law(step):
        if not step.event.targets:
            return None
        (target,) = step.event.targets
        return target.text if rng.random() < 0.9 / (1 + min(target.lags)) ** 0.6 else "x"

    for _ in range(5):
        simulate_participant(answer=answer_with_power_law)
    evaluate_missing()
    (section,) = build_reference_curve_sections(load_study_results("pilot"), task)
    table = format_table(section).set_index("Learner")
    assert set(table.loc["m · full"]) == {""}
    assert section.findings == ("m · full: no measurable forgetting, so no law is scored.",)
    assert table.loc["People"].astype(float).min() < 0.5


def test_dropped_target_note_does_not_attribute_accuracy_to_guessing():
    (task,) = create_test_study(task=[{"kind": "updating"}], model=[{"name": "m", "memory": "uniform:k=8"}]).task
    evaluate_missing(first=2)
    notes = {section.title: section.note for section in build_survival_sections(load_study_results("pilot"), task)}
    assert "guessing" not in notes["Accuracy with the target dropped"]
    assert "other events" in notes["Accuracy with the target dropped"]


@pytest.mark.parametrize("omits_options", [False, True])
def test_auc_is_withheld_with_reason_if_server_omits_options(omits_options):
    class TruncatingServer(LookupModel):
        def answer_queries(self, queries):
            scores = [(-0.1, math.nan if omits_options and index % 2 else -3.0) for index in range(len(queries))]
            return [Reply(option_scores, "2") for option_scores in scores]

    (task,) = create_test_study(task=[{"kind": "recognition"}], model=[{"name": "m", "memory": "full"}]).task
    evaluate_missing(first=1, load=TruncatingServer)
    overall = build_task_metric_sections(load_study_results("pilot"), task)[-1]
    if omits_options:
        assert "AUC" not in format_table(overall)
        assert "did not list the probabilities of both options" in overall.findings[0]
    else:
        assert format_table(overall)["AUC"].tolist() == ["0.50"] and not overall.findings


@pytest.mark.parametrize("cell", ["final", 99])
def test_kept_column_named_test_does_not_replace_lag(import_trials, tmp_path, cell):
    task = import_trials(build_trials(np.linspace(0.95, 0.4, 8), 2).assign(test=cell), "--keep", "test")
    assert sorted(group_probes_by_series(load_study_results("pilot"), task.label).rows["People"]["x"].unique()) == LAGS
    path = tmp_path / "report.html"
    run_command("report", "pilot", "-o", path)
    assert "Published laws" in path.read_text()


@pytest.mark.parametrize(("last_low", "expected"), [(0.55, False), (0.65, True)])
def test_one_distant_miss_is_a_poor_fit(last_low, expected):
    points = pd.DataFrame({"learner": "People", "x": range(8), "low": [0.4] * 7 + [last_low], "high": 0.9})
    fit = {"learner": "People", "curve": "exponential", "params": {"a": 0.5, "b": 0.0}, "chance": 0.0}
    assert count_fit_misses(points, fit).is_poor_fit == expected


def test_step_has_no_half_life_and_no_intervals(import_trials):
    task = import_trials(build_trials([1, 1, 1, 1, 1, 0, 0, 0], participant_count=6))
    section = build_pooled_fit_sections(load_study_results("pilot"), ComparisonOptions(task, curve="exponential"))[0]
    assert section.table[["a", "b"]].notna().all(axis=None)
    assert section.table.filter(regex="half_life|_low|_high").isna().all(axis=None)
    assert format_table(section)["Half-life (lag)"].tolist() == [""]
