"""The built package, away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import list_runs
from forgetlab.web.app import PAGES
from tests.support.participant_page import ParticipantPage
from tests.support.plugins import EXAMPLE_DIRECTORY, replace_selection, write_plugins
from tests.support.server import AppServer, run_command, wait_until

ROOT = Path(__file__).parents[1]
PLUGIN_STUDY = """
name = "numbers"
task = {kind = "word-numbers", lags = [0, 1, 3], study_ms = 60}
model = {name = "builtin:perfect-reader", memory = "primacy:k=1"}
"""


@pytest.fixture(scope="module")
def uv_path():
    if not (path := shutil.which("uv") or shutil.which("uv", path=ROOT / ".uv/bin")):
        pytest.skip("needs uv")
    return path


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    ignore = shutil.ignore_patterns(
        ".*venv", ".uv", ".git", ".*_cache", "__pycache__", ".peers", "node_modules", "*.egg-info", "build"
    )
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "forgetlab", ignore=ignore)


@pytest.fixture(scope="module")
def scripts_directory(uv_path, source_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [uv_path, "build", "--quiet", "--python", sys.executable, "--out-dir", directory, source_directory], check=True
    )
    subprocess.run([uv_path, "venv", "--quiet", "--python", sys.executable, directory / "env"], check=True)
    packages = [*directory.glob("*.whl"), shutil.copytree(EXAMPLE_DIRECTORY, directory / "plugin")]
    subprocess.run(
        [uv_path, "pip", "install", "--quiet", "--no-deps", "--python", directory / "env", *packages], check=True
    )
    return directory / "env/bin"


@pytest.fixture
def installed(scripts_directory, monkeypatch, tmp_path):
    """It borrows the libraries, but not the editable install, which takes a .pth file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"))
    monkeypatch.setenv("PATH", f"{scripts_directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(sys, "executable", str(scripts_directory / "python"))


def read_package_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def test_git_url_installs_the_same_files_as_the_wheel(uv_path, source_directory, scripts_directory, tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git on the PATH")
    git = ["git", "-C", source_directory, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--no-gpg-sign", "--message", "All"]):
        subprocess.run([*git, *arguments], check=True)
    install = [
        uv_path,
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        tmp_path / "git",
    ]
    subprocess.run([*install, f"git+{source_directory.as_uri()}"], check=True)
    (wheel_package,) = scripts_directory.parent.glob("lib/*/site-packages/forgetlab")
    assert read_package_files(tmp_path / "git/forgetlab") == read_package_files(wheel_package) != {}


def test_benchmark_scores_memories_from_an_entry_point_and_a_file(installed, shared, monkeypatch):
    """The file's memory is a window, so it must lie as far from people as the shipped row of the window does."""
    source = replace_selection("range(len(context.history))[-self.k :]").replace('"primacy"', '"recency"')
    write_plugins(Path.cwd(), monkeypatch, recency=source)
    monkeypatch.setenv("FORGETLAB_DATASETS", str(shared))
    options = "--dataset wang-n-back --model builtin:perfect-reader --memory recency:k=10 --memory primacy:k=1 --json"
    rows = json.loads(subprocess.check_output(["forgetlab", "benchmark", *options.split()]))
    distances = {row["memory"]: row["distance"] for row in rows}
    shipped_rows = json.loads(subprocess.check_output(["forgetlab", "benchmark", "--json"]))
    (window_row,) = (row for row in shipped_rows if (row["dataset"], row["memory"]) == ("wang-n-back", "window:k=10"))
    assert distances["recency:k=10"] == pytest.approx(window_row["distance"], abs=1e-5)
    assert distances["primacy:k=1"] > distances["recency:k=10"]


def test_tutorial_commands_produce_figure(installed):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    output = subprocess.check_output(["bash", "-e"], input=script, text=True)
    assert output.startswith("http://127.0.0.1:8501/take/first\n") and "Evaluated 4 scripts" in output
    assert pd.read_csv("first.csv").groupby("memory").size().tolist() == [20, 20]
    assert "data:image/svg+xml" in Path("first.html").read_text()
    stored, exported = (
        json.loads(run_command("fit", source, "--json").stdout) for source in ("--study=first", "first.csv")
    )
    assert stored == exported != []


def test_demo_renders_every_page_without_loading_torch(installed, browse, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", "no-models")
    monkeypatch.setenv("FORGETLAB_DATASETS", "no-datasets")
    with AppServer(Path("log"), "forgetlab", "demo", "--port") as server:
        expect(browse(f"{server.url}/take/demo").get_by_role("button", name="Begin")).to_be_visible(timeout=30_000)
        assert server.signed_in("compare") in server.log.read_text()
        page = browse(server.signed_in("compare"))
        page.get_by_role("heading", name="Compare: demo").wait_for()
        page.get_by_text("The demo runs without these people").wait_for()
        wait_until(lambda: "The demo runs without these people" in server.log.read_text())
        for name in map(str.capitalize, PAGES):
            page.get_by_test_id("stSidebarNav").get_by_text(name, exact=True).click()
            page.get_by_role("heading", name=name, level=1).wait_for()
            page.wait_for_selector('[data-test-script-state="notRunning"]')
            assert not page.get_by_text("This page failed").count()
        assert not any("libtorch" in mapping.path for mapping in psutil.Process(server.process.pid).memory_maps())


def test_installed_plugin_is_taken_in_browser_and_evaluated_by_worker(installed, browse):
    """Only the app's environment has the plug-in, so this process reads the results without it."""
    Path("numbers.toml").write_text(PLUGIN_STUDY)
    subprocess.run(["forgetlab", "study", "create", "numbers.toml"], check=True)
    with AppServer(Path("log")) as server:
        participant = ParticipantPage(browse(f"{server.url}/take/numbers"))
        participant.click_button("Begin").answer_probes().expect_completion()
        wait_until(lambda: list_runs("numbers")[0].done)
    rows = load_responses("numbers")
    assert rows.groupby("population")["correct"].agg(list).to_dict() == {"human": [1, 1, 1], "model": [1, 0, 0]}
