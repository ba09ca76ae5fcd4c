"""The form on the Models page."""

import pytest

from tests.support.app_pages import find_widget, open_page
from tests.support.factories import create_test_study


@pytest.mark.parametrize("default_wording", ["standalone", "plain"])
def test_default_wording_follows_study_and_chat(default_wording):
    create_test_study(default_wording=default_wording)
    page = open_page("models")
    assert find_widget(page.text_area, "Wording").value == default_wording
    find_widget(page.toggle, "Server, chat template").set_value(True).run()
    find_widget(page.checkbox, "Chat").check().run()
    assert find_widget(page.text_area, "Wording").value == "chat"
