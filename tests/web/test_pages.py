import subprocess
import sys

import pytest

from forgetlab.services.run_status import list_runs
from forgetlab.services.studies import get_study
from forgetlab.web.app import PAGES
from forgetlab.web.components.widgets import escape_markdown
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.factories import create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing


@pytest.mark.parametrize("page_name", [name for name in PAGES if name not in ("plan", "benchmark", "datasets")])
def test_page_without_data_shows_next_step(page_name):
    assert "There is no " in open_page(page_name).info[0].value
    create_test_study()
    assert not open_page(page_name).error


def test_form_creates_study_and_reports_invalid_input():
    page = open_page("studies")
    find_widget(page.text_input, "Name").set_value("mine")
    find_widget(page.text_input, "Lags").set_value("0, 2; x")
    click_button(page, "Create study")
    assert page.error[0].value.startswith(escape_markdown("Task 1 (paired-associates), “Lags”, value 3: enter a whole"))
    find_widget(page.text_input, "Lags").set_value("0, 2; 5")
    click_button(page, "Create study")
    assert get_study("mine").study.task[0].lags == (0, 2, 5)
    assert page.code[0].value.endswith("/take/mine")


@pytest.mark.parametrize(
    ("page_name", "widget_type", "label", "value", "expected_message"),
    [
        ("models", "text_input", "Seed", "1, x", "“Seed”, value 2: enter a whole number; got 'x'."),
        ("tune", "number_input", "Report scripts", 0, "“Report scripts”: enter a number of at least 1; got 0."),
        ("tune", "text_area", "Memories to search", "windoww", "“Memories to search”: There is no memory"),
        ("reasoning", "number_input", "Top p", 1.125, "“Top p”: enter a number of at most 1; got 1.125."),
    ],
)
def test_form_error_names_control(page_name, widget_type, label, value, expected_message):
    create_test_study()
    page = open_page(page_name)
    find_widget(getattr(page, widget_type), label).set_value(value).run()
    assert page.error[0].value.startswith(escape_markdown(expected_message))


def test_models_page_starts_runs_and_shows_exact_prompt():
    create_test_study()
    page = open_page("models")
    click_button(page, "Start")
    click_button(page, "Freeze the tasks and start")
    assert [len(run.missing) for run in list_runs("pilot")] == [8, 8, 8]
    evaluate_missing()
    assert open_page("models").code[0].value.startswith("Remember the word pairs")


def test_compare_page_lists_parameters_per_series():
    create_test_study(
        task={"lags": [0, 1, 2, 4, 8]}, model=[{"name": "m", "memory": ["full", "window:k=3"], "scripts": 4}]
    )
    simulate_participant()
    evaluate_missing()
    table = open_page("compare").dataframe[0].value.set_index("Learner")
    assert (
        table.loc["People", "Of all curves, by AIC"]
        == table.loc["m · full", "Of all curves, by AIC"]
        == "No measurable forgetting"
    )
    assert table.loc["m · window:k=3", "Responses"] == 40


def test_escape_markdown_escapes_punctuation():
    assert escape_markdown("![x](y) :red[z]") == r"\!\[x\]\(y\) \:red\[z\]"


def test_tune_page_disables_start_below_minimum_script_count():
    create_test_study(model=[{"name": "m"}])
    simulate_participant()
    page = open_page("tune")
    assert find_widget(page.button, "Start").disabled and not page.error


@pytest.mark.parametrize(("page_name", "widget_type"), [("models", "text_area"), ("reasoning", "text_input")])
def test_start_is_disabled_without_model_name(page_name, widget_type):
    create_test_study()
    page = open_page(page_name)
    find_widget(getattr(page, widget_type), "Model").set_value(" ").run()
    assert find_widget(page.button, "Start").disabled and not page.error


def test_pages_do_not_import_torch():
    modules = ", ".join(["sys", "forgetlab.web.app", *(f"forgetlab.pages.{name}" for name in PAGES)])
    subprocess.run([sys.executable, "-c", f"import {modules}; assert 'torch' not in sys.modules"], check=True)
