import json
import sys

import pytest

from forgetlab.cli import model_options
from forgetlab.core.errors import UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.services.run_status import list_runs
from forgetlab.services.studies import list_study_names
from tests.support.commands import invoke_command
from tests.support.datasets import load_test_dataset
from tests.support.mock_server import Mock

N_BACK = "wang-n-back"


def test_without_a_model_the_shipped_results_are_printed_and_nothing_is_loaded():
    rows = json.loads(invoke_command("benchmark", "--json"))
    assert {row["dataset"] for row in rows if row["kind"] == "people"} == set(DATASETS)
    assert all(isinstance(row[key], float) for row in rows for key in ("distance", "ceiling"))
    assert all(row["effects"] and row["benchmark_version"] and row["command"] for row in rows)
    assert "0.988" in invoke_command("benchmark", "--dataset", N_BACK, "--details")  # Wang et al.'s published score.
    summary = invoke_command("benchmark")
    assert summary.startswith("Ranking") and len(summary.splitlines()) < 30
    assert not list_study_names()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--memory", "full"], "--memory describes a model"),
        (["--participants", 3], "--participants applies to a model"),
        (["--model", "m", "--dataset", "wang-nback"], "no data set 'wang-nback'"),
        (["--model", "m", "--memory", "windw:k=3"], "window"),
        (["--model", "m", "--output", __file__], "not a file of benchmark results"),
    ],
)
def test_bad_arguments_are_refused_before_any_download(arguments, message, monkeypatch, tmp_path):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(tmp_path))  # It is empty, so loading would fail with another message.
    with pytest.raises(UserError, match=message):
        invoke_command("benchmark", *arguments)


def test_paid_benchmark_asks_once_and_merges_its_output(shared, monkeypatch, tmp_path):
    load_test_dataset(shared, N_BACK)
    path, request_counts = tmp_path / "results.json", []
    arguments = ["benchmark", "--dataset", N_BACK, "--participants", "1", "--output", str(path), "--json"]
    monkeypatch.setattr(sys, "argv", ["/bin/forgetlab", "benchmark", "--model", "a b"])
    with Mock("top") as mock:
        monkeypatch.setattr(model_options, "confirm_charges", lambda **_: request_counts.append(len(mock.requests)))
        server_arguments = [*arguments, "--model", "m", "--server", mock.url, "--chat"]
        assert "a server may charge" in invoke_command(*server_arguments, "--estimate")
        assert not list_runs()
        rows = json.loads(invoke_command(*server_arguments))
    assert request_counts == [0]
    assert [(row["model"], row["memory"]) for row in rows] == [("m", "full"), ("builtin:perfect-reader", "full")]

    invoke_command(*arguments, "--model", "builtin:perfect-reader", "--wording", "chat", "--memory", "window:k=2")
    invoke_command(*arguments, "--model", "builtin:perfect-reader")  # Another wording adds no duplicates.
    saved_rows = json.loads(path.read_text("utf-8"))
    assert sorted(row["memory"] for row in saved_rows) == ["", "full", "full", "window:k=2"]
    assert len({row["benchmark_version"] for row in saved_rows}) == 1
    assert {row["command"] for row in saved_rows} == {"forgetlab benchmark --model 'a b'"}
