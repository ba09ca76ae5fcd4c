"""The Datasets page, which loads in a process of its own."""

import sys
from functools import partial
from types import ModuleType

import forgetlab
from forgetlab.services.datasets import load_dataset_studies
from forgetlab.web.background_job import BackgroundJob
from forgetlab.web.components.dataset_loading import SESSION_KEY
from tests.support.app_pages import open_page


def test_page_loads_until_a_data_set_fails(shared, tmp_path, monkeypatch):
    (tmp_path / "public").mkdir()
    (tmp_path / "public" / "wang").symlink_to(shared / "public" / "wang")
    monkeypatch.setenv("FORGETLAB_DATASETS", str(tmp_path))
    page = open_page("datasets")
    assert [button.label for button in page.button] == ["Load all 9", *["Load"] * 9]
    assert any("CC BY 4.0" in caption.value and "Meyniel" in caption.value for caption in page.caption)

    # A spawned process would run AppTest's script, which is left as __main__.
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    job = BackgroundJob(partial(load_dataset_studies, ["wang-recognition", "foucault-position", "wang-n-back"]))
    job.wait_for_exit()
    assert (job.progress.completed, job.progress.total) == (3, 9)
    assert forgetlab.list_studies() == ["wang-recognition", "wang-recognition-generated"]
    page.session_state[SESSION_KEY] = job
    page.run()
    assert [button.label for button in page.button] == ["Load the other 8", *["Load"] * 8]
    assert "Cannot load foucault-position from FORGETLAB_DATASETS" in page.error[0].value.replace("\\", "")
