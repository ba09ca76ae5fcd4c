"""A page, a command and the Python API give the same result, through the same service function.

Each interface acts on a store of its own with the same contents, so even the ids of runs and participants agree.
"""

import io
import json
import sys
from contextlib import contextmanager
from inspect import unwrap

import pandas as pd
import pytest
from starlette.routing import Route, Router
from starlette.testclient import TestClient

import forgetlab
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.services import comparison, export, runs, search, tuning
from forgetlab.services.participant_actions import withdraw_participant
from forgetlab.web.downloads import send_download
from tests.golden.adapter import reload_settings
from tests.support.app_pages import click_button, find_widget, open_page
from tests.support.commands import invoke_command
from tests.support.fake_models import LookupModel, evaluate_missing
from tests.support.window_study import create_window_study

MEMORIES = ["full", "window:k=4"]
MODEL = [{"name": "m", "memory": MEMORIES}]
MONITORING_TOOL_ID = 4


@pytest.fixture(autouse=True)
def lookup_model(monkeypatch):
    monkeypatch.setattr(runs, "LocalExecutor", lambda: LocalExecutor(LookupModel))


@pytest.fixture
def switch_store(tmp_path, monkeypatch):
    def switch(name):
        monkeypatch.setenv("FORGETLAB_HOME", str(tmp_path / name))
        reload_settings()

    return switch


@contextmanager
def expect_calls(*functions):
    """Fail unless the block calls each function, in any thread and under any imported name."""
    uncalled_code = {unwrap(function).__code__ for function in functions}
    start_event = sys.monitoring.events.PY_START
    sys.monitoring.use_tool_id(MONITORING_TOOL_ID, "expect_calls")
    sys.monitoring.register_callback(MONITORING_TOOL_ID, start_event, lambda code, _: uncalled_code.discard(code))
    for code in uncalled_code:
        sys.monitoring.set_local_events(MONITORING_TOOL_ID, code, start_event)
    try:
        yield
    finally:
        sys.monitoring.free_tool_id(MONITORING_TOOL_ID)
    assert not uncalled_code


def load_model_responses():
    return forgetlab.open_study("pilot").load_responses().query("population == 'model'")


def format_distance(row):
    return f"{row['distance']:z.2f} ({row['distance_low']:z.2f} to {row['distance_high']:z.2f})".replace("-", "−")


def read_table(page, index=0):
    """Return its cells without the backslashes that escape Markdown."""
    return page.table[index].value.replace(r"\\(.)", r"\1", regex=True)


def test_run_stores_the_same_responses(switch_store):
    def run_from_page():
        page = open_page("models")
        find_widget(page.text_area, "Models").set_value("m")
        find_widget([*page.text_area, *page.text_input], "Memory").set_value("\n".join(MEMORIES))
        find_widget(page.number_input, "Scripts").set_value(3)
        click_button(page, "Start")
        evaluate_missing()  # As the app's worker does.

    def run_from_command():
        invoke_command("run", "pilot", "--model", "m", "--memory", "full", "--memory", "window:k=4", "--scripts", 3)

    def run_from_python():
        forgetlab.open_study("pilot").run("m", memory=MEMORIES, scripts=3)

    tables = []
    for start in (run_from_page, run_from_command, run_from_python):
        switch_store(start.__name__)
        create_window_study(1)
        with expect_calls(runs.build_model_sweeps, runs.activate_runs, runs.evaluate_missing_scripts):
            start()
        tables.append(load_model_responses())
    assert tables[0].groupby("memory")["correct"].agg(["size", "sum"]).to_numpy().tolist() == [[60, 60], [60, 36]]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_tune_selects_the_same_memories(switch_store):
    def tune_from_page():
        page = open_page("tune")
        find_widget(page.text_input, "Events kept").set_value("2, 4")
        find_widget(page.text_input, "Rate").set_value("0.3")
        click_button(page, "Start")
        evaluate_missing()
        return read_table(open_page("tune"))

    def tune_from_command():
        return invoke_command("tune", "pilot", "--k", "2,4", "--rate", "0.3")

    def tune_from_python():
        return forgetlab.open_study("pilot").tune(k=[2, 4], rate=0.3)

    outputs, tables = [], []
    for tune in (tune_from_page, tune_from_command, tune_from_python):
        switch_store(tune.__name__)
        create_window_study(6, model=MODEL)
        with expect_calls(search.build_tuning_sweep, runs.evaluate_missing_scripts, tuning.tabulate_winners):
            outputs.append(tune())
        tables.append(load_model_responses().sort_values(["run", "script", "trial"], ignore_index=True))
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])
    page_table, command_output, winners = outputs
    assert winners.loc[winners["distance"] == 0, "memory"].tolist() == ["window:k=4"]
    assert page_table["Best run"].tolist() == winners["learner"].tolist()
    assert page_table["Distance"].tolist() == [format_distance(row) for row in winners.to_dict("records")]
    for winner in winners.to_dict("records"):
        assert any(
            winner["learner"] in line and format_distance(winner) in line for line in command_output.splitlines()
        )


def test_compare_gives_the_same_differences(switch_store):
    outputs = []
    for name, compare in {
        "page": lambda: read_table(open_page("likeness"), 2),
        "command": lambda: json.loads(invoke_command("compare", "pilot", "--json")),
        "python": lambda: forgetlab.open_study("pilot").compare_with_humans(),
    }.items():
        switch_store(name)
        create_window_study(6, model=[{"name": "m", "memory": [*MEMORIES, "pmp:k=4,rate=0.3"]}])
        evaluate_missing()
        with expect_calls(comparison.tabulate_differences):
            outputs.append(compare())
    page_table, command_rows, frame = outputs
    assert frame["memory"].tolist() == ["window:k=4", "pmp:k=4,rate=0.3", "full"]
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == command_rows
    assert page_table["Run"].tolist() == frame["learner"].tolist()
    assert page_table["Equivalence"].str.lower().tolist() == frame["verdict"].tolist()
    assert page_table["Distance"].tolist() == [format_distance(row) for row in command_rows]


def test_export_writes_the_same_file(tmp_path):
    withdraw_participant(create_window_study(3, model=MODEL)[0])
    evaluate_missing()
    study = forgetlab.open_study("pilot")
    client = TestClient(Router([Route("/download/{key}", send_download)]))
    page = open_page("compare")
    urls = {button.proto.label: button.proto.url for button in page.get("link_button")}
    with expect_calls(export.write_study):
        page_file = client.get(urls["CSV"]).content
    with expect_calls(export.write_study):
        invoke_command("export", "pilot", "-o", tmp_path / "command.csv")
    with expect_calls(export.write_study):
        python_path = study.export(tmp_path / "python.csv")
    assert page_file == (tmp_path / "command.csv").read_bytes() == python_path.read_bytes()
    exported = pd.read_parquet(io.BytesIO(client.get(urls["Parquet"]).content))
    pd.testing.assert_frame_equal(study.load_responses(), exported)
    assert set(exported["participant"].dropna()) == {2, 3}
