from forgetlab.services.studies import get_study
from forgetlab.web.components import memory_search
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.window_study import create_window_study


class InlineJob:
    """A BackgroundJob that needs no process."""

    is_running, error = False, ""

    def __init__(self, function):
        self.result = function(lambda _: None)


def test_search_shows_the_winner_and_each_survival_curve(monkeypatch):
    monkeypatch.setattr(memory_search, "BackgroundJob", InlineJob)
    create_window_study(4)
    page = open_page("tune")
    fixed_activation = "activation:decay=1,threshold=-1,noise=1,ability_sd=0,test_weight=1"
    find_widget(page.text_area, "Memories to search").set_value(f"{fixed_activation}\nwindow:k=2..4")
    click_button(page, "Search")
    assert r"window\:k\=4" in page.info[0].value
    assert page.table[0].value["Distance"].iloc[0].startswith(r"0\.000")
    chart = page.get("vega_lite_chart")[0]
    assert fixed_activation in chart.proto.spec and "window:k=4" in chart.proto.spec

    page = open_page("models")
    assert r"tuning \(held\-out\)" in page.get("progress")[-1].proto.text
    assert [button.label for button in page.button if "Remove" in button.label] == ["Remove the tuning runs"]
    click_button(page, "Remove the tuning runs")
    assert not get_study("pilot").study.model
