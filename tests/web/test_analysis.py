import io
import re

import pandas as pd
from playwright.sync_api import expect

from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import list_runs
from tests.support.app_pages import click_button, open_page
from tests.support.factories import create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing


def create_study_with_responses():
    create_test_study(task={"lags": [0, 1, 2, 4, 8]}, model=[{"name": "m", "memory": ["full", "window:k=3"]}])
    for _ in range(5):
        simulate_participant()
    evaluate_missing()


def test_fits_likeness_and_tune_pages_render_sections():
    create_study_with_responses()
    fits = open_page("compare", view="fits")
    assert [title.value for title in fits.subheader][1:] == ["Residuals", r"Which curve\?", "Export"]
    assert r"Half\-life \(lag\)" in fits.table[0].value
    likeness_table, reader_table, ranking_table, *_ = (table.value for table in open_page("likeness").table)
    assert likeness_table[r"Human\-likeness"].tolist() == ["Cannot tell", r"Not human\-like"]
    assert reader_table["Scripts"].tolist() == ["5", "5"]
    assert ranking_table["Equivalence"].tolist() == ["Cannot tell", "Different"]
    tune = open_page("tune")
    assert tune.subheader[0].value == "Survival"
    click_button(tune, "Start")
    assert len(list_runs("pilot")) == 2 + 4 + 4 + 12


def test_plan_page_runs_simulation():
    page = open_page("plan")
    page.text_input(key="curves.participants").set_value("40")
    click_button(page, "Simulate")
    assert "40 participants are enough" in page.info[0].value


def test_chart_of_imported_file_downloads_in_every_format(server, browse):
    page = browse(server.signed_in("imports"))
    rows = "subject,lag,correct\n" + "".join(
        f"{subject},{lag},{int(lag < subject)}\n" for subject in range(1, 9) for lag in range(6)
    )
    page.locator("input[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": rows.encode()})
    expect(page.get_by_text("Rows read")).to_be_visible(timeout=30_000)
    page.get_by_role("textbox", name="Study").fill("old")
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("link", name="See the results").click()
    assert len(load_responses("old")) == 48
    contents = {}
    for label in ("SVG", "PNG", "PDF", "Data"):
        with page.expect_download() as download:
            page.get_by_role("link", name=re.compile(f"{label}$")).first.click()
        contents[label] = download.value.path().read_bytes()
    assert [contents[label][:4] for label in ("SVG", "PNG", "PDF")] == [b"<svg", b"\x89PNG", b"%PDF"]
    points = pd.read_csv(io.BytesIO(contents["Data"])).query("mark == 'point'")
    assert points["value"].tolist() == [1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8]
