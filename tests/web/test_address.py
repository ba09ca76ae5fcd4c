"""In Chromium: the study in the URL, confirmations, and results that follow the store."""

import re

from playwright.sync_api import expect

from forgetlab.evaluation.evaluate import JobResult
from forgetlab.services.run_status import list_runs, save_job_result, update_runs
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.studies import get_study
from tests.support.app_pages import click_button, open_page
from tests.support.factories import create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing
from tests.support.server import AppServer, wait_until
from tests.support.streamlit_browser import list_options, select_option

TIMEOUT_MS = 60_000


def expect_visible(locator):
    expect(locator).to_be_visible(timeout=TIMEOUT_MS)


def expect_heading(page, text):
    expect_visible(page.get_by_role("heading", name=text, exact=True))


def click_browser_button(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def get_menu_link(page, name):
    return page.get_by_test_id("stSidebarNav").get_by_role("link", name=name)


def test_close_applies_to_rendered_study_after_another_is_created():
    create_test_study()
    page = open_page("participants")
    create_test_study("newer")
    click_button(page, "Close")
    assert (get_study("pilot").status, get_study("newer").status) == ("closed", "open")


def test_url_preserves_study_and_task(server, browse):
    create_test_study(task=[{"kind": "paired-associates"}, {"kind": "recognition"}])
    page = browse(server.signed_in("participants"))
    expect_heading(page, "Participants: pilot")
    create_test_study("newer")
    click_browser_button(page, "Close")
    wait_until(lambda: get_study("pilot").status == "closed")
    get_menu_link(page, "Compare").click()
    expect_heading(page, "Compare: pilot")
    select_option(page, "Task", "recognition")
    expect(page).to_have_url(re.compile(r"/compare\?study=pilot&task=recognition$"), timeout=TIMEOUT_MS)
    page.reload()
    expect_heading(page, "Compare: pilot")
    expect(page.get_by_role("combobox", name="Task")).to_have_value("recognition", timeout=TIMEOUT_MS)
    with page.context.expect_page() as new_tab:
        get_menu_link(page, "Likeness").click(button="middle")
    expect_heading(new_tab.value, "Likeness: pilot")

    page.bring_to_front()
    select_option(page, "Study", "newer")
    expect_heading(page, "Compare: newer")
    page.go_back()
    expect_heading(page, "Compare: pilot")
    page.goto(f"{server.url}/participants?study=absent")
    expect_visible(page.get_by_text("There is no study 'absent'"))
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)


def test_upload_is_confirmed_and_typed_settings_survive_a_conflict(server, browse):
    create_test_study(visit={"consent": "Old terms"})
    page = browse(server.signed_in("studies"))
    page.get_by_text("Settings", exact=True).click(timeout=TIMEOUT_MS)
    page.get_by_role("tab", name="Visit").first.click()
    consent = page.get_by_role("textbox", name="Consent")
    consent.fill("Typed terms")

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    other_tab.get_by_role("tab", name="From a file").click(timeout=TIMEOUT_MS)
    content = b'name = "pilot"\n[visit]\nconsent = "New terms"\n[[task]]\nkind = "paired-associates"'
    uploader = other_tab.get_by_test_id("stFileUploader").filter(has_text="A study file").locator("input")
    uploader.set_input_files({"name": "pilot.toml", "mimeType": "text/plain", "buffer": content})
    click_browser_button(other_tab, "Update pilot")
    expect_visible(other_tab.get_by_text('visit.consent: from "Old terms" to "New terms"'))
    assert get_study("pilot").study.visit.consent == "Old terms"
    click_browser_button(other_tab, "Apply these changes")
    wait_until(lambda: get_study("pilot").study.visit.consent == "New terms")

    click_browser_button(page, "Save changes")
    expect_visible(page.get_by_text("changed elsewhere meanwhile"))
    expect(consent).to_have_value("Typed terms")
    click_browser_button(page, "Save changes")
    wait_until(lambda: get_study("pilot").study.visit.consent == "Typed terms")


def test_start_requires_confirmation_before_freezing_design():
    create_test_study()
    page = open_page("models")
    click_button(page, "Start")
    assert "frozen for good" in page.warning[0].value and not list_runs("pilot")
    click_button(page, "Cancel")
    assert not page.warning and not list_runs("pilot")


def test_stale_page_warns_and_plan_survives_navigation(server, browse):
    page = browse(server.signed_in("plan"))
    page.get_by_role("textbox", name="Participants").fill("40", timeout=TIMEOUT_MS)
    click_browser_button(page, "Simulate")
    expect_visible(page.get_by_text("40 participants are enough"))

    create_test_study()
    get_menu_link(page, "Compare").click()
    page.get_by_role("radio", name="Fits").click()
    expect_visible(page.get_by_text("There is nothing to show"))
    simulate_participant()
    expect_visible(page.get_by_text("This page is out of date"))
    get_menu_link(page, "Plan").click()
    expect_visible(page.get_by_text("40 participants are enough"))
    expect(page.get_by_role("textbox", name="Participants")).to_have_value("40")


def test_trial_viewer_updates_with_new_job_results(tmp_path, browse):
    create_test_study(model=[{"name": "m", "memory": "full", "scripts": 3}])
    evaluate_missing(first=1)
    update_runs([run.id for run in list_runs("pilot")], paused=True)  # Otherwise the app's worker would load the model.
    with AppServer(tmp_path / "server.log") as server:
        page = browse(server.signed_in("models"))
        expect_visible(page.get_by_text("0 tokens read"))
        script_ids = load_numbered_scripts("pilot", 2)
        save_job_result(1, JobResult("1", {}, "", {script_id: [] for script_id in script_ids}, tokens_read=4321))
        expect_visible(page.get_by_text("4,321 tokens read"))
        wait_until(lambda: list_options(page, "Script") == ["1", "2"])
