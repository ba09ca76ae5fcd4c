"""Section tables hold numbers, and `format_table` turns them into text."""

import math
import pickle

import pandas as pd
import pytest

from forgetlab.analysis.power import Scenario
from forgetlab.reports.html import build_task_sections
from forgetlab.reports.methods import build_exclusions_section
from forgetlab.reports.power import build_power_sections
from forgetlab.reports.sections import DisplayColumn, ReportSection, declare_interval_column, format_table
from forgetlab.services.participant_actions import exclude_participant
from forgetlab.services.results import load_study_results
from tests.support.factories import SMALL_TASKS, answer_correctly, create_test_study, simulate_participant
from tests.support.fake_models import evaluate_missing

TEXT_COLUMNS = {
    *("human_likeness", "likeness_reason", "reader_verdict", "reader_status", "reader_error"),
    *("task", "learner", "label", "condition", "model", "memory", "wording", "other_wording", "curve"),
    *("verdict", "other_verdict", "warnings", "edge_parameters", "excluded"),
    *("verdict_status", "outdated", "backends"),
}


def answer_within_four_events(step):
    is_forgotten = any(target.lags and target.lags[0] >= 4 for target in step.event.targets)
    return "?" if is_forgotten and step.event.ask.kind == "typed" else answer_correctly(step)


def test_format_table_formats_intervals_and_missing_values():
    table = pd.DataFrame(
        {
            "gain": [-0.12345, -0.0001, math.nan],
            "gain_low": [-0.2, math.nan, math.nan],
            "gain_high": [0.05, math.nan, math.nan],
            "count": [1200, 3, 0],
        }
    )
    columns = [declare_interval_column("Gain", "gain", ".1f", scale=100), DisplayColumn("N", "count", "{:,}".format)]
    assert format_table(ReportSection(table=table, display_columns=columns)).to_dict("list") == {
        "Gain": ["−12.3 (−20.0 to 5.0)", "0.0", ""],
        "N": ["1,200", "3", "0"],
    }


@pytest.mark.parametrize(("omit_empty_columns", "expected"), [(False, ["a", "b"]), (True, ["a"])])
def test_format_table_omits_empty_columns_on_request(omit_empty_columns, expected):
    section = ReportSection(table=pd.DataFrame({"a": [1], "b": [math.nan]}), omit_empty_columns=omit_empty_columns)
    assert list(format_table(section)) == expected


def test_section_tables_are_numeric_and_survive_pickling():
    retention_task = {"kind": "paired-associates", "lags": [0, 1, 3, 6, 12], "probes_per_lag": 4}
    sweep = {"name": "m", "memory": ["window:k=2", "window:k=4"], "wording": ["plain", "numbered"]}
    study = create_test_study(task=[retention_task, SMALL_TASKS["updating"]], model=[sweep])
    create_test_study("drift", task=[SMALL_TASKS["gaussian"] | {"steps": 30}])
    for _ in range(6):
        simulate_participant(answer=answer_within_four_events)
    simulate_participant("drift")
    exclude_participant("pilot", 1, "asleep")
    evaluate_missing()
    results, drift_results = load_study_results("pilot"), load_study_results("drift")
    sections = [
        *[*build_task_sections(results, task) for task in study.task],
        *build_task_sections(drift_results, drift_results.study.task[0]),
        build_exclusions_section(results),
        *build_power_sections(Scenario(participants=(4,), probes=(2,), studies=20)),
    ]
    sections = [section for section in sections if section.table is not None]
    assert {section.title for section in sections} >= {
        *("Runs, the closest to people first", "The prompt's wording", "Each memory, tuned to people", "Which curve?"),
        *("Each person and script", "Overall", "Published laws", "The discount γ", "Exclusions"),
    }
    for section in sections:
        assert set(section.table.select_dtypes(exclude=["number", "bool"])) <= TEXT_COLUMNS, section.title
        assert format_table(pickle.loads(pickle.dumps(section))).equals(format_table(section))
