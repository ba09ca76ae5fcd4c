"""The demo's studies and runs. No test here loads its model; tests/test_wheel.py starts the command offline."""

import pytest

from forgetlab.core.errors import UserError
from forgetlab.services import demo
from forgetlab.services.run_status import list_runs, update_runs
from forgetlab.services.studies import create_study, get_study, list_study_names, remove_models
from forgetlab.services.worker import prioritize_answered_scripts
from forgetlab.study.spec import Study
from tests.support.app_pages import find_widget, open_page
from tests.support.datasets import load_test_dataset

HOPPER = "hopper-cued-recall"


def test_demo_replays_ten_people_first_and_keeps_the_users_changes(shared):
    assert demo.create_demo_study()
    study = load_test_dataset(shared, HOPPER)
    demo.load_demo_dataset()
    model_run, baseline_run = list_runs(HOPPER)
    assert model_run.missing == set(range(1, 11)) and baseline_run.done == set(range(1, 11))
    people = study.load_responses().query("population == 'human' and script <= 10")
    assert people.groupby("group")["participant"].nunique().to_dict() == {"delay": 5, "immediate": 5}
    assert [run.id for run in prioritize_answered_scripts(list_runs()) if run.missing] == [model_run.id]

    update_runs([model_run.id], paused=True)
    ready_runs = [run for run in list_runs() if run.is_ready]
    assert [len(run.missing) for run in prioritize_answered_scripts(ready_runs)] == [8, 8, 8]
    remove_models(HOPPER, get_study(HOPPER).study.model[1:])
    assert demo.create_demo_study()
    demo.load_demo_dataset()
    assert list_study_names() == [HOPPER, "demo"]
    assert [(run.listed, run.paused) for run in list_runs(HOPPER)] == [(True, True), (False, False)]

    page = open_page("compare")
    assert find_widget(page.multiselect, "Split by").value == ["phase", "practice"]
    assert find_widget(page.radio, "Axes").value == "log"
    assert any("Lag is confounded with phase and practice" in caption.value for caption in page.caption)
    assert "People · Final test, restudied pairs" in page.dataframe[0].value["Learner"].tolist()


def test_demo_leaves_the_users_studies_of_its_names_unchanged():
    studies = [Study.model_validate({"name": name, "task": [{"kind": "recognition"}]}) for name in ("Demo", HOPPER)]
    for study in studies:
        create_study(study)
    assert not demo.create_demo_study()
    with pytest.raises(UserError, match="a study of your own"):
        demo.load_demo_dataset()
    assert [get_study(name).study for name in reversed(list_study_names())] == studies
    assert not list_runs()


def test_later_start_retries_a_failed_download_unless_the_run_is_paused():
    demo.create_demo_study()
    run_ids = [run.id for run in list_runs()]
    update_runs(run_ids, error="Cannot load the model.")
    update_runs(run_ids[:1], paused=True)
    assert demo.find_model_load_error(demo.list_demo_model_runs(["demo"])) == "Cannot load the model."
    demo.clear_model_errors(["demo"])
    assert [run.is_ready for run in list_runs()] == [False, True, True]
