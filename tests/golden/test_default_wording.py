"""A study that predates the standalone wording keeps `plain` as its default."""

from pathlib import Path

import pytest

from forgetlab.reports.methods import build_preregistration_section
from forgetlab.services.preregistration import preregister_study
from forgetlab.services.results import load_study_results
from forgetlab.services.runs import build_model_sweeps
from forgetlab.services.studies import add_models, apply_file, insert_study
from forgetlab.store.database import begin_write
from forgetlab.study.loader import parse_study
from tests.golden.comparison import list_output_names, load_released_outputs
from tests.golden.interfaces import read_table


def test_released_example_with_plain_default_gives_released_hash():
    outputs = load_released_outputs()
    for input_name in list_output_names("inputs/examples/*"):
        study = parse_study(b'default_wording = "plain"\n' + outputs[input_name], input_name)
        with begin_write() as connection:
            insert_study(connection, study)
        assert [{"hash": preregister_study(study.name)}] == outputs[f"examples/{Path(input_name).stem}/preregistration"]


@pytest.mark.parametrize("released_store", ["sqlite-migrated"], indirect=True)
def test_released_study_keeps_plain_after_update_and_for_added_model(released_store):
    outputs, runs_before = load_released_outputs(), read_table("runs")
    study_file = outputs["study-files/all-tasks.toml"].replace(b'wording = [\n    "plain",\n]\n', b"")
    assert study_file != outputs["study-files/all-tasks.toml"]
    assert apply_file(parse_study(study_file, "study.toml")).describe_changes() == []
    assert [{"hash": preregister_study("all-tasks")}] == outputs["preregistrations/all-tasks"]
    assert read_table("runs") == runs_before

    assert add_models("sona", build_model_sweeps(["m"])).after.model[-1].wording == ("plain",)
    deviations = build_preregistration_section(load_study_results("sona")).table["deviation"]
    assert not deviations.str.contains("default_wording").any()
