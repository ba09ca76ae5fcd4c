"""Every command and Python block of the manual is run here, is run by another test, or is marked as untried."""

import glob
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import forgetlab
from forgetlab.cli import app
from forgetlab.core.config import load_config
from forgetlab.services import datasets
from tests.docs.inputs import prepare_inputs
from tests.docs.manual import PAGES, ROOT, list_snippets, read_prose
from tests.support.datasets import parse_dataset_once
from tests.support.factories import create_test_study, simulate_participant
from tests.support.store_access import reset_store_caches
from tests.support.window_study import LAG_SETTINGS, answer_within_window

RUN_ELSEWHERE = {
    ("README.md", "make test"): (".ci/run", "make test"),
    ("tutorial.md", ""): ("tests/test_wheel.py", "docs/tutorial.md"),
    ("deployment.md", "FORGETLAB_PUBLIC_URL="): ("tests/web/test_deployment.py", 'get_code_block("sh")'),
    **{
        ("deployment.md", prefix): ("tests/evaluation/test_dask_executor.py", f'read_documented_command("{prefix}"')
        for prefix in ("dask scheduler", "dask worker", "openssl")
    },
}
"""By page and start of the command: the file that runs it, and the text with which that file does so."""
SHELL_SYNTAX_PATTERN = re.compile(r"[<>|&;$`]")


def is_run_elsewhere(page, snippet):
    for (other_page, prefix), (path, text) in RUN_ELSEWHERE.items():
        if other_page == page and snippet.language == "sh" and snippet.text.startswith(prefix):
            assert text in (ROOT / path).read_text(), f"{path} no longer runs {snippet.text}"
            return True
    return False


def list_pending_snippets(page):
    return [snippet for snippet in list_snippets(page) if not (snippet.is_untried or is_run_elsewhere(page, snippet))]


def find_command(words):
    """Return the deepest command that `words` begin with, and the remaining words."""
    command = typer.main.get_command(app)
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@pytest.fixture(scope="module")
def pilot_home(tmp_path_factory):
    """A store with the study `pilot`: eight people, of whom half write with each hand, and the perfect reader."""
    directory = tmp_path_factory.mktemp("pilot")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("FORGETLAB_DATABASE_URL", raising=False)
        monkeypatch.setenv("FORGETLAB_HOME", str(directory))
        reset_store_caches()
        create_test_study(
            task=LAG_SETTINGS | {"probes_per_lag": 2},
            question=[{"name": "hand", "text": "Which hand?", "options": ["Left", "Right"]}],
            model=[{"name": "builtin:perfect-reader", "memory": "window:k=10"}],
        )
        for hand in ["Left", "Right"] * 4:

            def answer_step(step, hand=hand):
                return hand if step.event.ask and hand in step.event.ask.options else answer_within_window(step)

            simulate_participant(answer=answer_step)
        forgetlab.open_study("pilot").run()
        reset_store_caches()
    return directory


def run_shell_command(snippet, monkeypatch):
    """Run a plain forgetlab command in this process, which saves its imports, and any other in bash."""
    program, *words = snippet.split_words()
    if program == "export":
        monkeypatch.setenv(*os.path.expandvars(words[0]).split("=", 1))
        load_config.cache_clear()
    elif program == "forgetlab" and not SHELL_SYNTAX_PATTERN.search(" ".join(words)):
        arguments = [*(sorted(glob.glob(word)) or [word]) for word in words]  # noqa: PTH207
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    else:
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", snippet.text], check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if list_pending_snippets(page)])
def test_examples_run_in_order(page, pilot_home, home, shared, tmp_path, monkeypatch):
    shutil.copytree(pilot_home, home)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FORGETLAB_DATASETS", str(shared))
    monkeypatch.setattr(datasets, "_parse_dataset", parse_dataset_once)
    variables = prepare_inputs(page, shared)
    for snippet in list_pending_snippets(page):
        print(snippet.text)
        assert snippet.language in ("sh", "python"), "This test cannot run the block; mark it as untried in CI."
        if snippet.language == "sh":
            run_shell_command(snippet, monkeypatch)
        else:
            exec(snippet.text, variables)


def test_untried_commands_parse():
    commands = [*(snippet for snippet in list_snippets(page) if snippet.language == "sh") for page in PAGES]
    word_lists = [snippet.split_words() for snippet in commands if snippet.is_untried]
    argument_lists = [words[1:] for words in word_lists if words[0] == "forgetlab"]
    assert argument_lists
    for arguments in argument_lists:
        command, remaining_words = find_command(arguments)
        assert not hasattr(command, "commands"), arguments
        command.make_context(command.name, remaining_words)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_prose_have_existing_names_and_options(page):
    prose = read_prose(page)
    assert not re.search(r"^ {4}(forgetlab|python|pip|make) ", prose, re.MULTILINE), "Put the command in an sh block."
    for span in re.findall(r"`([^`]+)`", prose):
        match span.split():
            case ["forgetlab", *words] if words and not words[0].isupper():
                command, remaining_words = find_command(words)
                assert not (hasattr(command, "commands") and remaining_words), span
                options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
                assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", span)) <= options, span
            case ["python", "-m", "benchmarks", name]:
                assert (ROOT / "benchmarks" / f"{name}.py").exists(), span
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text(), span


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_prose(path.name), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_reach_their_files_and_headings():
    broken_links = []
    for page, path in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
            target = Path(path.parent, name) if name else path
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page}: {name}#{anchor}")
    assert broken_links == []


def test_readme_lists_every_page_and_studies_page_every_command():
    assert [page for page in PAGES if f"{page})" not in read_prose("README.md")] == ["README.md"]
    table = read_prose("studies.md").split("## Commands")[1].split("\n## ")[0]
    root_command, _ = find_command([])
    assert set(root_command.commands) <= set(re.findall(r"[\w-]+", " ".join(re.findall("`(.*?)`", table))))
