"""Each kind of screen under axe-core."""

from pathlib import Path

import pytest

from forgetlab.services.scripts import load_numbered_scripts
from tests.support.factories import SMALL_TASKS, create_test_study, get_correct_answer
from tests.support.participant_page import ParticipantPage, answer_by_keyboard

AXE_PATH = Path(__file__).parents[3] / "node_modules/axe-core/axe.min.js"
pytestmark = pytest.mark.skipif(not AXE_PATH.exists(), reason="needs axe-core: run npm ci")


def list_serious_violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"{AXE_PATH.read_text()}; 0")
    violations = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        violations += page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
    return [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]


def test_answer_inputs_have_no_serious_violations(link, browse):
    create_test_study(
        task=[SMALL_TASKS[kind] for kind in ("die", "gaussian", "free-recall", "recognition", "updating")],
        show_curve=True,
    )
    events = [*script.events for script in load_numbered_scripts("pilot", 1).values()]
    page, checked_kinds = browse(link, reduced_motion="reduce"), set()
    for event in [None, *(event for event in events if not event.show_ms)]:
        control = page.wait_for_selector("main button")
        answer_spec = event and event.ask
        kind = event and (answer_spec.kind if answer_spec else "page")
        if kind not in checked_kinds:
            checked_kinds.add(kind)
            assert list_serious_violations(page) == []
        answer_by_keyboard(page, answer_spec, event and get_correct_answer(event))
        page.wait_for_function("node => !node.isConnected", arg=control)
    page.wait_for_selector("main figure")
    assert list_serious_violations(page) == [] and len(checked_kinds) == 7


def test_id_consent_and_question_pages_have_no_serious_violations(link, browse):
    recruitment = {"service": "prolific", "completion_codes": "C0DE"}
    create_test_study(
        visit={"consent": "Do you agree?"}, recruitment=recruitment, question={"name": "age", "text": "Your age?"}
    )
    page = browse(link, reduced_motion="reduce")
    participant = ParticipantPage(page).expect_heading("We need your ID")
    assert list_serious_violations(page) == []
    page.get_by_role("textbox").fill("5a9d64f5f6dfdd0001eaa73d")
    participant.click_button("Next")
    participant.click_button("Begin")
    page.get_by_text("Do you agree?").wait_for()
    assert list_serious_violations(page) == []
    participant.click_button("I agree")
    page.get_by_text("Your age?").wait_for()
    assert list_serious_violations(page) == []
