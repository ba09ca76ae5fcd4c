"""Results name their inputs, offer valid choices, and download as measured."""

import io

import pandas as pd
import pytest
from typer.testing import CliRunner

from forgetlab.charts.export import render_svg, serialize_chart
from forgetlab.cli import app
from forgetlab.reports.comparison import ComparisonOptions, build_comparison
from forgetlab.services.results import load_study_results
from forgetlab.services.run_status import list_runs
from forgetlab.web.components import drift_view, sections
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.drift_answers import create_discounting_responder
from tests.support.factories import SHORT_TASK, answer_correctly, create_test_study, simulate_participant
from tests.support.fake_models import FirstOptionModel, evaluate_missing


def download_table(chart):
    return pd.read_csv(io.BytesIO(serialize_chart(chart, ".csv")))


@pytest.fixture
def rendered_charts(monkeypatch):
    charts = {}
    for module in (sections, drift_view):
        monkeypatch.setattr(module, "render_chart", lambda spec, title: charts.update({title: spec}))
    return charts


def test_plan_result_lists_inputs_and_warns_when_stale():
    page = open_page("plan")
    find_widget(page.text_input, "Participants").set_value("40")
    find_widget(page.number_input, "Spread").set_value(0.25)
    click_button(page, "Simulate")
    assert r"spread between people 0\.25" in page.info[0].value and not page.warning
    find_widget(page.number_input, "Spread").set_value(0.9).run()
    assert "out of date" in page.warning[0].value


def test_tune_marks_winner_of_unfinished_search_provisional():
    create_test_study(model=[{"name": "m", "memory": ["window:k=1", "window:k=3"]}])
    for _ in range(6):
        simulate_participant()
    evaluate_missing(first=4)
    page = open_page("tune")
    assert page.table and "provisional" in page.warning[0].value
    evaluate_missing()
    assert page.run().table and not page.warning


def test_trial_viewer_lists_only_tasks_of_selected_script():
    tasks = [SHORT_TASK | {"name": f"task-{name}", "condition": name} for name in "ab"]
    create_test_study(
        task=[*tasks, SHORT_TASK | {"name": "common"}], model=[{"name": "m", "memory": "full", "scripts": 2}]
    )
    evaluate_missing()
    page, task_options = open_page("models"), []
    for number in list_runs("pilot")[0].done:
        find_widget(page.selectbox, "Script").set_value(number).run()
        assert not page.exception and page.code[0].value.startswith("Remember the word pairs")
        task_options.append(find_widget(page.selectbox, "Task").options)
    assert sorted(task_options) == [["task-a", "common"], ["task-b", "common"]]


def test_log_axes_do_not_change_the_downloaded_values():
    task = create_test_study().task[0]
    for _ in range(3):
        simulate_participant(
            answer=lambda step: (
                "wrong" if any(3 in target.lags for target in step.event.targets) else answer_correctly(step)
            )
        )
    linear, log = (
        build_comparison(load_study_results("pilot"), ComparisonOptions(task, axes=axes)).chart
        for axes in ("linear", "log-log")
    )
    assert download_table(log).query("mark == 'point'")["value"].tolist() == [1, 1, 0]
    pd.testing.assert_frame_equal(download_table(log), download_table(linear))
    assert render_svg(log).count('aria-roledescription="point"') == 3


def test_drift_downloads_hold_each_value_once(rendered_charts):
    create_test_study(task=[{"kind": "gaussian", "steps": 40}], model=[{"name": "m", "memory": "full"}])
    simulate_participant(answer=create_discounting_responder(0.6))
    simulate_participant(answer=create_discounting_responder(0.8))
    evaluate_missing(load=FirstOptionModel)
    open_page("compare", view="drift")
    assert len(rendered_charts) == 7
    for title, chart in rendered_charts.items():
        assert not download_table(chart).drop(columns="mark").duplicated().any(), title
    table = download_table(rendered_charts["Over time"])
    assert len(table) == 4 * 40 and set(table["sequence"]) == set(table["participant"]) == {1}


def test_sequence_chart_shows_one_sequence_of_imported_participant(rendered_charts, tmp_path):
    outcomes = {sequence: [(7 * step * sequence + sequence) % 90 for step in range(12)] for sequence in (1, 2, 3)}
    rows = [
        f"ann,{key},{step},{value},{value}" for key, values in outcomes.items() for step, value in enumerate(values)
    ]
    path = tmp_path / "old.csv"
    path.write_text("\n".join(["participant,sequence,step,outcome,estimate", *rows]))
    arguments = ["import", str(path), "--study", "old", "--task", "gaussian", "--scale", "0", "100"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    page = open_page("compare", view="drift")
    assert find_widget(page.selectbox, "Sequence").options == [
        f"Participant 1, sequence {number}" for number in outcomes
    ]
    assert download_table(rendered_charts["Over time"]).query("series == 'Outcomes'")["value"].tolist() == outcomes[1]


def test_excluded_step_keeps_its_outcome_and_loses_its_estimate(rendered_charts):
    create_test_study(task=[{"kind": "gaussian", "steps": 40}])
    answer = create_discounting_responder(0.6)

    def answer_step_ten_invalidly(step):
        estimate = answer(step)
        return "inf" if any(target.tags["step"] == 10 for target in step.event.targets) else estimate

    simulate_participant(answer=answer_step_ten_invalidly)
    assert float(open_page("compare", view="drift").table[0].value.iloc[0, 1][:6].replace("\\", "")) == pytest.approx(
        0.6, abs=0.03
    )
    counts = download_table(rendered_charts["Over time"])["series"].value_counts()
    assert (counts["Outcomes"], counts["Learner"]) == (40, 39)


def test_participants_page_issues_return_code_and_its_snapshot_does_not_block_erasure():
    create_test_study()
    simulate_participant(identity="ann")
    page = open_page("participants")
    find_widget(page.text_input, "Participant").set_value("ann").run()
    click_button(page, "Issue a new return code")
    code, link = (element.value for element in page.code)
    assert link.startswith("http://127.0.0.1:8501/take/pilot?") and link.endswith(f"={code}")
    find_widget(page.checkbox, "Yes, erase").check().run()
    click_button(page, "Erase")
    assert page.success[0].value.startswith("Erased participant 1") and not page.warning
