"""Loading a data set: atomicity, concurrency, name conflicts, and its citation in every output."""

import io
import json
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import forgetlab
from forgetlab import UserError
from forgetlab.core.config import load_config
from forgetlab.services.datasets import is_dataset_loaded, load_dataset_study
from forgetlab.services.export import serialize_study
from forgetlab.services.studies import get_study, modify_study
from forgetlab.services.study_deletion import delete_study
from forgetlab.store import imports as import_store
from tests.support.commands import invoke_command
from tests.support.datasets import load_test_dataset
from tests.support.store_access import read_tables

NAME = "wang-reverse-digit-span"
GENERATED_NAME = f"{NAME}-generated"
CITATION = "Simulating human memory with language models. arXiv:2605.25680"


@pytest.fixture
def use_reference_data(shared, monkeypatch):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(shared))
    load_config.cache_clear()


@pytest.mark.usefixtures("use_reference_data")
def test_commands_and_outputs_give_the_citation_and_licence(tmp_path):
    with pytest.raises(UserError, match="no data set 'wang-nback'; did you mean 'wang-n-back'"):
        invoke_command("dataset", "load", NAME, "wang-nback")
    assert forgetlab.list_studies() == []
    outputs = [invoke_command("dataset", "load", NAME.upper(), "wang-recognition"), invoke_command("dataset", "list")]
    rows = json.loads(invoke_command("dataset", "list", "--json"))
    assert [row["name"] for row in rows if row["is_loaded"]] == [NAME, "wang-recognition"]
    assert forgetlab.list_datasets().to_dict("records") == rows
    assert len(rows) == 9
    tables = read_tables()
    assert forgetlab.load_dataset(NAME).name == NAME
    assert read_tables() == tables
    outputs.append(zipfile.ZipFile(io.BytesIO(serialize_study(NAME, ".zip"))).read("study.toml").decode())
    invoke_command("report", NAME, "-o", tmp_path / "report.html")
    outputs.append((tmp_path / "report.html").read_text())
    for output in outputs:
        assert CITATION in output
        assert "CC BY 4.0" in output


@pytest.mark.usefixtures("use_reference_data")
def test_concurrent_loads_store_one_study(both_stores):
    is_waiting = threading.Event()

    def hold_lock_until_other_waits(progress):
        if progress.activity.startswith("Waiting"):
            is_waiting.set()
        assert is_waiting.wait(60)

    forgetlab.list_studies()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(load_dataset_study, [NAME] * 2, [hold_lock_until_other_waits] * 2)) == [NAME] * 2
    assert forgetlab.list_studies() == [NAME, GENERATED_NAME]
    assert len(forgetlab.open_study(NAME).load_participants()) == 100


def test_interrupted_load_stores_nothing(shared, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(import_store, "insert_exclusions", raise_interrupt)  # The transaction's last statement.
    with pytest.raises(KeyboardInterrupt):
        load_test_dataset(shared, NAME)
    assert not any(read_tables("studies", "scripts", "participants", "records").values())


@pytest.mark.parametrize("own_name", [NAME.upper(), GENERATED_NAME])
def test_own_study_with_the_name_is_unchanged(shared, own_name):
    forgetlab.create_study({"name": own_name, "task": {"kind": "digit-span", "reverse": True}})
    tables = read_tables()
    with pytest.raises(UserError, match=f"a study of your own is named '{own_name.lower()}'"):
        load_test_dataset(shared, NAME)
    assert read_tables() == tables
    assert not is_dataset_loaded(NAME)


def test_loaded_studies_keep_their_people_and_design(shared):
    study = load_test_dataset(shared, NAME)
    other_person = pd.DataFrame({"participant": ["p"], "cue": ["12"], "answer": ["21"]})
    with pytest.raises(UserError, match="belongs to a public data set"):
        forgetlab.import_study(other_person, NAME, task="digit-span", reverse=True)
    with pytest.raises(UserError, match="tasks and seed are fixed"):
        modify_study(GENERATED_NAME, lambda spec: spec.replace_settings(seed=1))
    with pytest.raises(UserError, match=r"`dataset` of the study .* cannot change"):
        modify_study(NAME, lambda spec: spec.replace_settings(dataset=""))
    with pytest.raises(UserError, match="Only loading a data set"):
        forgetlab.create_study({"name": "mine", "dataset": NAME, "task": {"kind": "digit-span"}})
    study.copy("online")
    assert get_study("online").study.dataset == ""
    delete_study(GENERATED_NAME, get_study(GENERATED_NAME).id)
    assert not is_dataset_loaded(NAME)
    assert len(load_test_dataset(shared, NAME).load_participants()) == 100
    assert is_dataset_loaded(NAME)


def test_files_in_forgetlab_datasets_are_verified(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("FORGETLAB_DATASETS", str(tmp_path))
    with pytest.raises(UserError, match=r"is unreadable .*checkout of https://github.com/nickatomlin/.*public/wang,"):
        load_dataset_study(NAME)
    directory = "public/wang/runs/human-2026-07-27/working-memory-reverse-digit-span"
    shutil.copytree(shared / directory, tmp_path / directory, copy_function=shutil.copyfile)
    (tmp_path / directory).chmod(0o700)
    path = next((tmp_path / directory).iterdir())
    path.write_bytes(path.read_bytes().replace(b'"userResponse":"', b'"userResponse":"1', 1))
    with pytest.raises(UserError, match="differ from the pinned commit's"):
        load_dataset_study(NAME)
    path.unlink()
    with pytest.raises(UserError, match="has 100 of the data set's files, but 101 are expected"):
        load_dataset_study(NAME)
    assert forgetlab.list_studies() == []
