"""A real browser, the real model and the real server, together."""

import pandas as pd
import psutil
from playwright.sync_api import expect

from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import list_runs
from forgetlab.services.scripts import load_numbered_scripts
from tests.support.factories import SMALL_MODEL, create_test_study
from tests.support.participant_page import ParticipantPage
from tests.support.server import wait_until
from tests.support.store_access import read_records

MODEL = {"name": SMALL_MODEL, "memory": ["full", "pmp:k=2,rate=0.5"]}


def test_participant_and_model_complete_script_despite_outage_and_crash(both_stores, server, browse, tmp_path):
    create_test_study(model=[MODEL], show_curve=True)
    person = ParticipantPage(browse(f"{server.url}/take/pilot")).answer_probes(5)

    person.page.context.set_offline(True)
    person.answer_probes(2)
    person.page.context.set_offline(False)
    person.answer_probes(1)
    children = psutil.Process(server.process.pid).children()
    server.kill()
    person.answer_probes()
    expect(person.page.get_by_text("Your answers are kept")).to_be_visible(timeout=15_000)
    expect(person.page.get_by_role("heading")).to_have_text("Saving your answers…")
    wait_until(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 10)
    server.start()
    person.expect_completion()
    expect(person.page.locator("svg circle")).to_have_count(3, timeout=60_000)

    stored = read_records().dropna(subset="started_at")
    assert sorted(stored["trial"]) == list(range(len(load_numbered_scripts("pilot", 1)[1].events)))
    assert stored.sort_values("trial")["answer"].dropna().tolist() == [f'"{text}"' for _, text in person.typed_answers]

    wait_until(lambda: all(run.done for run in list_runs("pilot")), 180)
    page = browse(server.signed_in("compare"))
    chart = page.get_by_test_id("stVegaLiteChart").first
    for label in ("People (n = 1)", "SmolLM2-135M-Instruct · full", "pmp:k=2,rate=0.5", "published, other stimuli"):
        expect(chart).to_contain_text(label, timeout=30_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = pd.read_csv(download.value.path())
    human = rows[rows["population"] == "human"]
    assert len(rows) == len(load_responses("pilot")) == 3 * 6
    assert human["correct"].all() and sorted(human["lag"]) == [0, 0, 1, 1, 3, 3]
    probe_columns = ["task", "script", "trial", "lag", "cue", "target"]
    for _, run in rows.groupby("run"):
        assert run[probe_columns].to_numpy().tolist() == human[probe_columns].to_numpy().tolist()
