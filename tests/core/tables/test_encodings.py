"""Text that people or models will be shown is Unicode, or has a stated encoding."""

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from forgetlab.cli import app
from forgetlab.core.errors import UserError
from forgetlab.reasoning.benchmarks import Gsm8k, read_problems
from forgetlab.services.responses import load_responses
from forgetlab.services.studies import get_study
from forgetlab.study.loader import load_study_file
from tests.support.streamlit_browser import search_option

SAMPLES = {"cp1250": "łódź", "cp1251": "ёжик", "cp1252": "café", "cp1254": "ışık", "shift_jis": "記憶"}
parametrize_samples = pytest.mark.parametrize(("encoding", "word"), SAMPLES.items())


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def build_study_text(consent, task_settings=""):
    return f'name = "pilot"\n[visit]\nconsent = "{consent}"\n[[task]]\nkind = "free-recall"\n{task_settings}'


def build_words(word):
    return [word + first + second for first in "abcdefghijklmno" for second in "abcdefghijklmno"]


def build_replay_csv(word):
    return f"participant,cue,correct\na,{word},1\na,cat,1\na,{word},0\n"


@parametrize_samples
def test_study_file_needs_the_encoding_option(encoding, word, tmp_path):
    path = tmp_path / "pilot.toml"
    path.write_text(build_study_text(word), encoding)
    with pytest.raises(UserError, match=r"pilot\.toml is not Unicode \(UTF-8\): line 3 .* --encoding"):
        run_command("study", "create", path)
    run_command("study", "create", path, "--encoding", encoding)
    assert get_study("pilot").study.visit.consent == word


@parametrize_samples
def test_word_list_needs_the_encoding_setting(encoding, word, tmp_path):
    path = tmp_path / "pilot.toml"
    (tmp_path / "words.txt").write_text("\n".join(build_words(word)), encoding)
    path.write_text(build_study_text("Żółć", 'words = "words.txt"\n'), "utf-8")
    with pytest.raises(UserError, match=r"words\.txt is not Unicode .* encoding = "):
        load_study_file(path)
    path.write_text(path.read_text("utf-8") + f'encoding = "{encoding}"', "utf-8")
    study = load_study_file(path)
    assert list(study.task[0].words) == build_words(word) and study.visit.consent == "Żółć"
    (tmp_path / "words.txt").write_text("\n".join(build_words(word)), "utf-8-sig")
    assert load_study_file(path) == study, "a byte-order mark overrides the setting"


@parametrize_samples
def test_replayed_stimuli_need_the_encoding_option(encoding, word, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(build_replay_csv(word), encoding)
    command = ("import", path, "--study", "old", "--task", "recognition")
    with pytest.raises(UserError, match=r"not Unicode .* line 2 .* --encoding"):
        run_command(*command)
    run_command(*command, "--encoding", encoding)
    assert load_responses("old")["cue"].tolist() == [word, "cat", word]


def test_table_of_scores_needs_no_encoding(tmp_path):
    (tmp_path / "data.csv").write_text("participant,lag,correct,place\na,1,1,café\n", "cp1252")
    run_command("import", tmp_path / "data.csv", "--study", "old", "--keep", "place")
    assert load_responses("old")["place"].tolist() == ["café"]


def test_reasoning_problems_need_an_encoding():
    data = "question,answer\nIle łódek?,3\n".encode("cp1250")
    with pytest.raises(UserError, match="not Unicode"):
        read_problems(Gsm8k, data, "problems.csv")
    assert read_problems(Gsm8k, data, "problems.csv", "cp1250") == [{"question": "Ile łódek?", "answer": "3"}]


@pytest.mark.parametrize(
    ("file_encoding", "option", "message"),
    [("utf-8", "polish", "no encoding 'polish'"), ("cp1250", "utf-8", "not in the encoding"), ("utf-16le", "", "NUL")],
)
def test_wrong_encoding_error_names_cause(file_encoding, option, message, tmp_path):
    (tmp_path / "pilot.toml").write_text(build_study_text("Ł"), file_encoding)
    with pytest.raises(UserError, match=message):
        run_command("study", "create", tmp_path / "pilot.toml", "--encoding", option)


def test_pages_offer_the_encoding_with_a_preview(server, browse, tmp_path):
    study_path, words_path, data_path = (tmp_path / name for name in ("pilot.toml", "words.txt", "data.csv"))
    study_path.write_text(build_study_text("Żółć", 'words = "words.txt"'), "utf-8")
    words_path.write_text("\n".join(build_words("łódź")), "cp1250")
    data_path.write_text(build_replay_csv("ёжик"), "cp1251")

    page = browse(server.signed_in("studies"))
    page.get_by_role("tab", name="From a file").click()
    panel = page.get_by_role("tabpanel", name="From a file")
    panel.locator("input[type=file]").set_input_files([study_path, words_path])
    panel.get_by_text("Not Unicode (UTF-8): words.txt").wait_for()
    search_option(page, "Encoding", "cp1252")
    expect(panel.locator("code")).to_contain_text("³ódŸaa", timeout=30_000)
    search_option(page, "Encoding", "cp1250")
    expect(panel.locator("code")).to_contain_text("łódźaa", timeout=30_000)
    panel.get_by_role("button", name="Create pilot").click()
    page.get_by_text("items of your own: łódźaa").wait_for()
    study = get_study("pilot").study
    assert list(study.task[0].words) == build_words("łódź") and study.visit.consent == "Żółć"

    page = browse(server.signed_in("imports"))
    page.locator("input[type=file]").set_input_files(data_path)
    page.get_by_text("Recognition", exact=True).click()
    search_option(page, "Encoding", "cp1251")
    page.get_by_text("a,ёжик,1").wait_for()
    page.get_by_role("main").or_(page.get_by_test_id("stMain")).get_by_role("textbox", name="Study").fill("old")
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_text("Imported into old").wait_for()
    assert load_responses("old")["cue"].tolist() == ["ёжик", "cat", "ёжик"]
