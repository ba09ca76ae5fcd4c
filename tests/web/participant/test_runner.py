"""The runner in a real browser."""

from playwright.sync_api import expect

from forgetlab.services.participants import load_participants
from forgetlab.services.responses import load_responses
from forgetlab.services.scripts import load_numbered_scripts
from tests.support.factories import create_test_study
from tests.support.participant_page import ParticipantPage
from tests.support.server import wait_until
from tests.support.store_access import read_records, read_tables

PRACTICE_PROBE_COUNT = 4


def test_reload_resumes_at_next_event_and_flags_spanning_probes(link, browse):
    create_test_study(task={"study_ms": 400, "lags": [3], "probes_per_lag": 1})
    participant = ParticipantPage(browse(link)).answer_probes(PRACTICE_PROBE_COUNT)
    (script,) = load_numbered_scripts("pilot", 1).values()
    probe = next(event for event in script.events if event.targets)
    participant.page.get_by_role("button", name="Continue").click()
    participant.page.wait_for_function("(cue) => shownStimuli.some((pair) => pair[0] === cue)", arg=probe.show[0])
    participant.reload()
    expect(participant.page.get_by_role("heading")).to_have_text("Welcome back")
    participant.answer_probes().expect_completion()
    assert probe.show[0] not in dict(participant.page.evaluate("shownStimuli"))
    assert load_responses("pilot")["flags"].tolist() == ["spans-break study-cut-short"]

    participant.reload()
    participant.expect_completion()
    assert len(load_participants("pilot")) == 1


def test_second_tab_supersedes_first_tab(link, browse):
    create_test_study()
    first = ParticipantPage(browse(link)).answer_probes(5)
    second_page = first.page.context.new_page()
    second_page.goto(link)
    second = ParticipantPage(second_page).click_button("Continue")
    first.expect_heading("This study is open somewhere else")
    second.answer_probes().expect_completion()
    assert len(load_responses("pilot")) == 6


def test_status_200_without_marker_does_not_empty_outbox(link, browse):
    create_test_study()
    participant = ParticipantPage(browse(link))
    participant.page.route("**/records", lambda route: route.fulfill(status=200, json={"ok": True}))
    participant.answer_probes()
    expect(participant.page.get_by_role("heading")).to_have_text("Saving your answers…")
    assert load_responses("pilot").empty
    participant.page.unroute("**/records")
    participant.reload()
    participant.expect_completion()
    assert load_responses("pilot")["correct"].tolist() == [1] * 6


def test_probe_disables_autocomplete_and_ignores_key_repeat(link, browse):
    create_test_study()
    page = browse(link)
    participant = ParticipantPage(page)
    cue = participant.advance_to_probe()
    assert participant.partners[cue] not in page.inner_html("main").replace("Type its partner", "")
    field = page.locator("input")
    for name, value in {
        "autocomplete": "off",
        "autocorrect": "off",
        "autocapitalize": "none",
        "spellcheck": "false",
    }.items():
        expect(field).to_have_attribute(name, value)
    expect(page.locator(".stimulus")).to_have_attribute("translate", "no")
    field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(field).to_be_visible()

    page.keyboard.down("Enter")
    next_cue = participant.advance_to_probe()
    page.keyboard.down("Enter")  # Still held, so the browser marks it as a repeat.
    page.keyboard.up("Enter")
    assert participant.advance_to_probe() == next_cue != cue


def test_exposure_visibility_and_device_are_stored_without_ip_address(link, browse):
    create_test_study(task={"study_ms": 500})
    page = browse(link, has_touch=True, screen={"width": 390, "height": 844})
    participant = ParticipantPage(page)
    page.get_by_role("button", name="Begin").tap()
    page.get_by_role("button", name="Continue").tap()
    page.wait_for_selector(".stimulus")
    participant.hide_tab()
    participant.advance_to_probe()
    wait_until(lambda: len(read_records()) == 2)
    stimulus_record = next(record for record in read_tables("records")["records"] if record.trial == 1)
    assert stimulus_record.flags == "hidden" and stimulus_record.shown_ms >= 490
    device = load_participants("pilot").iloc[0]
    assert device["touch"] and device["screen_width"] == 390 and "Chrome" in device["browser"]
    assert "127.0.0.1" not in str(read_tables())


def test_double_press_submits_once_and_paste_is_flagged(link, browse):
    create_test_study(task={"feedback": False, "lags": [1], "probes_per_lag": 3})
    page = browse(link)
    participant = ParticipantPage(page).answer_probes(PRACTICE_PROBE_COUNT)
    while participant.advance_to_probe():
        page.locator("input").dispatch_event("paste")
        page.keyboard.insert_text("once")
        # Both presses are made in the page, so that a slow machine cannot lengthen the interval.
        page.evaluate(
            """async () => {
              const press = () => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
              press();
              await new Promise((resolve) => setTimeout(resolve, 100));
              press();
            }"""
        )
    participant.expect_completion()
    assert load_responses("pilot")[["answer", "flags"]].to_numpy().tolist() == [["once", "pasted"]] * 3
