"""The Studies page's form, with which a whole study is created and changed."""

import re
from typing import Literal

import pytest
from playwright.sync_api import expect
from pydantic import Field
from streamlit.testing.v1 import AppTest

from forgetlab.core.errors import UserError
from forgetlab.core.spec import Spec
from forgetlab.services.studies import get_study, list_study_names
from forgetlab.web.components.study_validation import validate_settings
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.factories import SMALL_TASKS, create_test_study, simulate_participant
from tests.support.store_access import change_settings, reset_store_caches
from tests.support.streamlit_browser import select_option

TIMEOUT_MS = 60_000


def read_text(element):
    """Return its text without the backslashes that escape Markdown."""
    return re.sub(r"\\(.)", r"\1", element.value)


def list_widgets(widgets, label):
    return [widget for widget in widgets if widget.label == label]


def rerun_with_tab(page, label):
    page.session_state[f"tabs {get_study('pilot').id}.editor"] = label
    assert not page.run().exception


def test_form_creates_conditions_questions_and_two_tasks_of_one_kind():
    page = open_page("studies")
    find_widget(page.text_input, "Lags").set_value("0, 3")
    find_widget(page.text_input, "Condition").set_value("short")
    click_button(page, "Duplicate")
    list_widgets(page.text_input, "Condition")[1].set_value("long")
    list_widgets(page.text_area, "Instructions")[1].set_value("Take your time.")
    click_button(page, "Add task")
    list_widgets(page.text_input, "Lags")[2].set_value("1")
    list_widgets(page.button, "Move up")[2].click().run()
    click_button(page, "Add question")
    list_widgets(page.text_input, "Name")[-1].set_value("age")
    find_widget(page.text_input, "Question").set_value("Your age?")
    click_button(page, "Create study")
    assert read_text(page.error[0]) == "“Name”: this is required."
    find_widget(page.text_input, "Name").set_value("mine")
    click_button(page, "Create study")
    study = get_study("mine").study
    assert [(task.label, task.condition, task.lags, task.instructions) for task in study.task] == [
        ("paired-associates", "short", (0, 3), ""),
        ("paired-associates-2", "", (1,), ""),
        ("paired-associates", "long", (0, 3), "Take your time."),
    ]
    assert [(question.name, question.text) for question in study.question] == [("age", "Your age?")]


def test_task_edit_keeps_word_list_and_settings_changed_elsewhere():
    words = [f"word{first}{second}" for first in "abcdefgh" for second in "abcdefgh"]
    study = create_test_study(task=[SMALL_TASKS["recognition"], SMALL_TASKS["free-recall"] | {"words": words}])
    page = open_page("studies")
    find_widget(page.number_input, "List length").set_value(4)
    click_button(page, "Remove")
    change_settings(title="Changed elsewhere")
    click_button(page, "Save changes")
    saved = get_study("pilot").study
    assert saved.task == (study.task[1].model_copy(update={"list_length": 4}),)
    assert saved.title == "Changed elsewhere"


PLUGIN_SOURCE = """
from forgetlab.tasks.recognition import Recognition

class Faces(Recognition):
    kind: str = "faces"
    face_set: str = "neutral"
"""


def test_plugin_task_has_form_and_keeps_settings_while_plugin_is_missing(tmp_path, monkeypatch):
    def set_plugin_paths(paths):
        monkeypatch.setenv("FORGETLAB_PLUGINS", paths)
        reset_store_caches()

    plugin_path = tmp_path / "faces.py"
    plugin_path.write_text(PLUGIN_SOURCE)
    set_plugin_paths(str(plugin_path))
    create_test_study(task=[SMALL_TASKS["recognition"] | {"kind": "faces"}, SMALL_TASKS["die"]])
    page = open_page("studies")
    find_widget(page.text_input, "Face set").set_value("happy")
    click_button(page, "Save changes")

    set_plugin_paths("")
    page = open_page("studies")
    assert "faces keeps its settings" in page.info[0].value
    find_widget(page.text_area, "Consent").set_value("Terms")
    click_button(page, "Save changes")
    click_button(page, "Copy study")

    set_plugin_paths(str(plugin_path))
    for name in ("pilot", "pilot-copy"):
        study = get_study(name).study
        assert (study.task[0].face_set, study.visit.consent) == ("happy", "Terms")


def test_frozen_study_saves_other_settings_and_offers_editable_copy():
    study = create_test_study()
    simulate_participant()
    page = open_page("studies")
    assert "frozen, because" in page.info[0].value
    assert find_widget(page.text_input, "Lags").disabled and find_widget(page.number_input, "Seed").disabled
    rerun_with_tab(page, "Translation")
    list_widgets(page.text_input, "Continue")[0].set_value("Weiter")
    rerun_with_tab(page, "Prompts")
    find_widget(page.text_area, "Line for study").set_value("Learn $cue = $partner")
    click_button(page, "Save changes")
    wording = {"own": {"paired-associates": {"lines": {"study": "Learn $cue = $partner"}}}}
    assert get_study("pilot").study == study.replace_settings(translate={"Continue": "Weiter"}, wording=wording)
    click_button(page, "Make an editable copy")
    assert list_study_names() == ["pilot-copy", "pilot"] and not find_widget(page.text_input, "Lags").disabled


def test_new_study_with_deleted_name_inherits_no_unsaved_input():
    create_test_study()
    page = open_page("studies")
    find_widget(page.text_area, "Consent").set_value("Unsaved")
    click_button(page, "Delete study…")
    assert "0 participants" in page.warning[-1].value and list_study_names() == ["pilot"]
    click_button(page, "Delete pilot permanently")
    assert list_study_names() == [] and page.info[0].value.startswith("Deleted the study pilot")
    create_test_study()
    assert find_widget(page.run().text_area, "Consent").value == ""


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"task": []}, "Tasks: add at least one task."),
        ({"task": [{"kind": "custom"}]}, "Task 1 (custom), “Trial table”: this is required."),
        ({"question": [{"name": "my age", "text": "Age?"}]}, "Question 1, “Name”: use up to 40 letters"),
        (
            {"check": [{"text": "?", "options": ["a"], "answer": "a"}]},
            "Check 1, “Options”: enter at least 2 values; got 1.",
        ),
        ({"visit": {"window": "5s"}}, "Visit, “A later part stays open for”: "),
    ],
)
def test_validation_error_names_control(settings, expected_message):
    with pytest.raises(UserError, match=f"^{re.escape(expected_message)}"):
        validate_settings({"name": "pilot", "task": [{"kind": "die"}]} | settings)


class PluginSettings(Spec):
    required_count: int
    limit: int | None = 3
    rate: float = 0.005
    mode: Literal["fast", "slow"] | None = None
    note: str | None = None
    weights: dict[str, int] = Field({"a": 1})
    pairs: tuple[tuple[str, int], ...] = (("a", 1),)


def test_generated_form_returns_defaults_and_edits_of_any_field_type():
    def render_form():
        import streamlit as st

        from forgetlab.web.components.forms import render_fields
        from tests.web.test_study_editor import PluginSettings

        st.session_state["values"] = render_fields(PluginSettings, "plugin")

    page = AppTest.from_function(render_form, default_timeout=60).run()
    page.number_input(key="plugin.required_count").set_value(2).run()
    assert PluginSettings(**page.session_state["values"]) == PluginSettings(required_count=2)
    page.number_input(key="plugin.limit").set_value(None)
    page.text_area(key="plugin.pairs").set_value('[["b", 2]]').run()
    assert PluginSettings(**page.session_state["values"]) == PluginSettings(
        required_count=2, limit=None, pairs=[("b", 2)]
    )


def test_browser_creates_study_from_uploads_and_ignores_enter(server, browse):
    def upload_file(label, name, text):
        uploader = page.get_by_test_id("stFileUploader").filter(has_text=f"{label}:").locator("input")
        uploader.set_input_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})

    def expect_text(text):
        expect(page.get_by_text(text).first).to_be_visible(timeout=TIMEOUT_MS)

    words = [f"word{first}{second}" for first in "abcdefghijklmnopqrstuvwxyz" for second in "abcdefghijklmnopqrst"]
    page = browse(server.signed_in("studies"))
    name_input = page.locator('[class*="st-key-new-name-"] input')  # A task's field has the same label.
    name_input.fill("mine", timeout=TIMEOUT_MS)
    name_input.press("Enter")
    expect_text("Not saved yet.")
    assert list_study_names() == []

    upload_file("Word list", "words.txt", "\n".join(words))
    expect_text("520 items")
    select_option(page, "Kind of task", "custom")
    page.get_by_role("button", name="Add task").click()
    upload_file("Trial table", "trials.csv", "show,show_ms\ncat,soon\n")
    expect_text("the header needs a column 'target'")
    upload_file("Trial table", "fixed.csv", "show,question,target,item\ncat,,,a\n,Which word?,cat,a\n")
    expect_text("Remove the trial table")
    page.get_by_role("button", name="Move up").last.press("Enter")
    expect(page.get_by_test_id("stFileUploader").first).to_contain_text("Trial table", timeout=TIMEOUT_MS)
    # Unlike a click, a key press cannot miss a button that moves while the tasks are rendered again.
    page.get_by_role("button", name="Create study").press("Enter")
    expect_text("Studies: mine")
    custom_task, pair_task = get_study("mine").study.task
    assert "Which word?" in custom_task.model_dump(mode="json")["trials"] and list(pair_task.words) == words
