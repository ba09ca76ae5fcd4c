"""The Benchmark page, from the reference results to a finished run."""

from forgetlab.services.benchmark.subjects import get_benchmark_progress
from forgetlab.services.datasets import list_loaded_datasets
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.datasets import load_test_dataset
from tests.support.fake_models import evaluate_missing


def list_table_cells(page):
    return [*table.value.to_numpy().ravel() for table in page.table]


def test_page_shows_references_and_curves_without_a_dataset():
    page = open_page("benchmark")
    assert any(cell.startswith("Published by Wang") for cell in list_table_cells(page))
    assert not any(cell.startswith("Yours") for cell in list_table_cells(page))
    page.button(key="curves hopper-cued-recall").click().run()
    assert not page.exception
    assert "Retest dependence" in page.table[-2].value["Effect"].tolist()
    assert list_loaded_datasets() == []


def test_form_shows_cost_before_it_starts_and_marks_the_result(shared):
    load_test_dataset(shared, "wang-n-back")
    page = open_page("benchmark")
    find_widget(page.text_area, "Models").set_value("builtin:perfect-reader")
    page.button_group(key="benchmark datasets").set_value(["wang-n-back"]).run()
    click_button(page, "Show the cost")
    assert page.info[0].value.startswith("12 scripts to evaluate in 2 runs")  # 6 people's and 6 generated.
    find_widget(page.number_input, "Size").set_value(3).run()
    assert "Start" not in [button.label for button in page.button]
    click_button(page, "Show the cost")
    assert get_benchmark_progress() == []
    click_button(page, "Start")
    click_button(page, "Pause")
    assert all(run.paused for run in get_benchmark_progress()[0].runs)
    click_button(page, "Resume")
    evaluate_missing(name=None)
    page.run()
    assert [option[:9] for option in page.radio[0].options] == ["6 scripts", "3 scripts"]
    assert page.radio[0].value == 0
    page.query_params["dataset"] = "hopper-cued-recall"  # The selected scorecard lacks it.
    page.radio[0].set_value(1).run()
    assert "Retest dependence" in page.table[-2].value["Effect"].tolist()
    assert any(cell.startswith("Yours") for cell in list_table_cells(page))
    click_button(page, "Remove")
    assert get_benchmark_progress() == []
