"""From answers in the store to the Compare page, the command and an export."""

import json

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import forgetlab
from forgetlab.cli import app
from forgetlab.models.spec import PERFECT_READER
from forgetlab.web.components.widgets import escape_markdown
from tests.support.app_pages import find_widget, open_page
from tests.support.drift_answers import create_discounting_responder
from tests.support.factories import SHORT_TASK, create_test_study, simulate_participant
from tests.support.fake_models import FirstOptionModel, evaluate_missing

TASKS = [{"kind": "die", "faces": 3, "steps": 60}, {"kind": "gaussian", "steps": 60}, SHORT_TASK]
TIMEOUT_MS = 60_000


@pytest.fixture
def study_with_responses():
    create_test_study(task=TASKS, model=[{"name": "m", "memory": ["full"], "scripts": 2}])
    simulate_participant(answer=create_discounting_responder(0.6))
    simulate_participant(answer=create_discounting_responder(0.9))
    simulate_participant(stop=8)
    evaluate_missing(load=FirstOptionModel)


@pytest.mark.parametrize("task", ["die", "gaussian"])
def test_page_shows_gamma_per_participant_and_none_for_non_tracking_model(study_with_responses, task):
    page = open_page("compare", view="drift").sidebar.selectbox[1].set_value(task).run()
    assert not page.exception
    assert not page.error
    assert "do not measurably track" in page.info[-1].value
    assert page.table[0].value[escape_markdown("γ*")][1] == ""
    participants = page.dataframe[0].value
    assert [float(text.split()[0]) for text in participants["γ*"][:2]] == pytest.approx([0.6, 0.9], abs=0.02)
    assert len(page.subheader) == 8
    has_outside_note = any("Outside the answers" in caption.value for caption in page.caption)
    assert has_outside_note == ("Outside the answers" in page.table[0].value)


def test_runs_above_ten_are_hidden_by_default():
    create_test_study(task=[{"kind": "die", "faces": 2, "steps": 10}])
    forgetlab.open_study("pilot").run(PERFECT_READER, memory=[f"window:k={k}" for k in range(1, 12)], scripts=1)
    page = open_page("compare")
    assert len(page.table[0].value) == 10
    assert not any("Outside the answers" in caption.value for caption in page.caption)
    page = find_widget(page.sidebar.multiselect, "Hide").set_value([]).run()
    assert len(page.table[0].value) == 11


def test_chart_scrolls_in_narrow_viewport(server, browse):
    create_test_study(task=TASKS[:1])
    simulate_participant(answer=create_discounting_responder(0.6))
    page = browse(server.signed_in("compare"))
    page.set_viewport_size({"width": 390, "height": 800})
    chart = page.get_by_test_id("stVegaLiteChart").first
    expect(chart.locator("svg.marks")).to_have_attribute("width", "720", timeout=TIMEOUT_MS)
    expect(chart.locator("..")).to_have_css("overflow-x", "auto")


def test_too_few_responses_show_info_message():
    create_test_study(task=TASKS)
    assert "Nobody has answered" in open_page("compare", view="drift").info[0].value
    simulate_participant(stop=8)
    assert "nothing to fit yet" in open_page("compare", view="drift").info[-1].value


def test_gamma_from_export_matches_gamma_from_study(study_with_responses, tmp_path):
    def run_command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    export_path = tmp_path / "pilot.csv"
    run_command("export", "pilot", "-o", export_path)
    stored, exported = (
        {
            (fit["task"], fit["participant"], fit["run"]): fit["gamma"]
            for fit in json.loads(run_command("gamma", *source, "--by", "participant", "--json"))
        }
        for source in (["--study", "pilot"], [export_path])
    )
    assert exported == pytest.approx(stored, abs=1e-6)
    assert [stored[task, 2, None] for task in ("die", "gaussian")] == pytest.approx([0.9, 0.9], abs=0.02)
