"""The benchmark's tables and charts, on rows whose results can be checked on paper."""

import pytest

from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.charts.export import extract_chart_data, render_svg
from forgetlab.reports.benchmark import describe_verdicts
from forgetlab.reports.benchmark_charts import build_dataset_sections, build_scorecard_section
from forgetlab.reports.benchmark_groups import group_scorecards
from forgetlab.reports.benchmark_summary import (
    build_effect_matrix,
    build_summary_section,
    build_wang_matrix,
    format_headline_table,
)
from forgetlab.reports.benchmark_terminal import build_ranking_sections, build_subject_sections
from forgetlab.reports.sections import format_table
from forgetlab.services.benchmark.reference import load_published_scores, load_reference_results
from forgetlab.services.benchmark.rows import ScorecardRow

CUED, SPAN = "hopper-cued-recall", "wang-digit-span"
READER = {"model": "builtin:perfect-reader", "subject_kind": "baseline"}


def build_estimate(value):
    return Estimate(value=value, low=value - 0.01, high=value + 0.01)


def build_row(dataset, distance, *, is_human_like=False, size=6, wording="plain", **values):
    """The ceiling is 0.05 and the constant 0.25. The row has one effect, which is present if it is human-like."""
    wang_score = {"score": build_estimate(1 - distance), "ceiling": {"value": 0.95}, "constant": {"value": 0.88}}
    score = {
        "distance_score": {
            "distance": build_estimate(distance),
            "ceiling": build_estimate(0.05),
            "constant": build_estimate(0.25),
            "advantage_over_constant": build_estimate(0.25 - distance),
            "verdict": "human-like" if is_human_like else "not human-like",
            "reason": "closer_than_constant" if is_human_like else "effect_absent",
        },
        "wang_score": wang_score if dataset == SPAN else None,
        "effects": [
            {
                "name": "Primacy",
                "description": "First minus middle.",
                "people": {"estimate": build_estimate(0.3), "status": "present"},
                "model": {"estimate": {}, "status": "present" if is_human_like else "absent"},
            }
        ],
        "curve": [
            {"panel": "Recall", "label": label, "x": x, "x_title": "Position", "y_title": "Proportion"}
            | {"people": build_estimate(0.5), "model": build_estimate(0.5 + distance)}
            for x, label in enumerate(["Early", "Late"])
        ],
        "participant_count": 42,
        "script_count": size,
    }
    defaults = {"model": "lab/small", "memory": "full", "subject_kind": "language model"}
    version = {"size": size, "wording": wording, "benchmark_version": f"{dataset} {size} {wording}"}
    return ScorecardRow(dataset=dataset, score=score, data_version=f"{dataset} {size}", **version, **defaults | values)


def test_headline_table_ranks_by_mean_distance():
    rows = [
        build_row(CUED, 0.4, **READER),
        build_row(SPAN, 0.2, **READER),
        build_row(CUED, 0.04, is_human_like=True),
        build_row(SPAN, 0.16),
        build_row(CUED, 0.01, size=20, model="other size"),
    ]
    assert format_headline_table(rows).splitlines() == [
        "| Subject | Mean distance | Human-like on | Effects present | Absent | Wang's score |",
        "| --- | --: | --: | --: | --: | --: |",
        "| Human ceiling (people against people) | 0.050 (0.040 to 0.060) |  |  |  | 0.950 |",
        "| small · full | 0.100 (0.090 to 0.110) | 1 of 2 | 1 of 2 | 1 | 0.840 |",
        "| constant (baseline) | 0.250 (0.240 to 0.260) |  |  |  | 0.880 |",
        "| perfect reader (baseline) · full | 0.300 (0.290 to 0.310) | 0 of 2 | 0 of 2 | 2 | 0.800 |",
    ]


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"size": 20}, "size"),
        ({"wording": "chat"}, "wording"),
        ({"size": 20, "wording": "chat"}, "size and wording"),
    ],
)
def test_other_version_gets_its_own_scorecard(settings, difference):
    own_rows = [build_row(CUED, 0.1), build_row(CUED, 0.01, **settings)]
    main, other = group_scorecards([build_row(CUED, 0.3), build_row(SPAN, 0.3)], own_rows)
    assert [main.format_label(subject) for subject in main.subjects] == ["small · full", "Yours: small · full"]
    assert [subject.first_row for subject in other.subjects] == own_rows[1:]
    assert other.describe_contents(main) == f"Subjects: 1 of yours. Different {difference}"


def test_people_and_baselines_stand_beside_any_wording_but_language_models_do_not():
    people = {"model": "held-out people", "memory": "", "subject_kind": "people"}
    subjects = [{}, people, READER, READER | {"memory": "window:k=2"}]
    reference_rows = [build_row(name, 0.3, **subject) for name in (CUED, SPAN) for subject in subjects]
    own_rows = [build_row(CUED, 0.1, wording="chat", **subject) for subject in ({}, READER)]
    main, chat, larger = group_scorecards(reference_rows, [*own_rows, build_row(CUED, 0.1, size=20)])
    assert (len(main.subjects), len(larger.subjects), chat.list_datasets()) == (4, 1, [CUED])
    assert [chat.format_label(subject) for subject in chat.subjects] == [
        *("Yours: small · full", "Yours: perfect reader (baseline) · full"),
        *("held-out people", "perfect reader (baseline) · window:k=2"),
    ]


def test_subject_without_every_dataset_has_no_mean():
    (scorecard,) = group_scorecards([build_row(CUED, 0.3), build_row(SPAN, 0.3)], [build_row(CUED, 0.01)])
    assert format_table(build_summary_section(scorecard)).iloc[-1].tolist() == [
        *("Yours: small · full", "", "0 of 1", "0 of 1", "1", "")
    ]


def test_withheld_row_has_no_verdict_and_no_effects():
    row = build_row(CUED, 0.04, is_human_like=True, verdict_status="withheld")
    (scorecard,) = group_scorecards([row])
    assert describe_verdicts(scorecard.subjects[0]).startswith("Human-like on 0 of 1 data set; withheld on 1.")
    assert format_table(build_effect_matrix(scorecard, scorecard.subjects))["small · full"].tolist() == ["withheld"]


def test_published_mean_is_omitted_beside_a_mean_of_fewer_datasets():
    (scorecard,) = group_scorecards([build_row(SPAN, 0.16)])
    table = format_table(build_wang_matrix(scorecard, load_published_scores()))
    assert table["Digit span"].tolist() == ["0.950", "0.880", "0.840", "0.930"]
    assert table.iloc[-1]["Subject"].startswith("Published by Wang et al.")
    assert table.iloc[-1]["Mean"] == ""


def test_charts_export_their_values_and_labels():
    reader = {"distance": build_estimate(0.4), "wang_score": None, "verdict": "not human-like"}
    (scorecard,) = group_scorecards([build_row(CUED, 0.1, reader=reader | {"curve": [build_estimate(0.9)] * 2})])
    chart = build_scorecard_section(scorecard, scorecard.subjects).chart
    exported = extract_chart_data(chart)
    assert [exported[name].dropna().tolist() for name in ("distance", "reader", "constant")] == [[0.1], [0.4], [0.25]]
    svg = render_svg(chart)
    assert "6 scripts, 42 people" in svg and ">not human-like: an effect is absent<" in svg
    curves = build_dataset_sections(scorecard, scorecard.subjects[0], CUED)[0].chart
    assert extract_chart_data(curves).groupby("label")["value"].first().to_dict() == {
        "People (n = 42)": 0.5,
        "small · full (6 scripts)": 0.6,
        "perfect reader (baseline) · full": 0.9,
    }
    assert ">Late<" in render_svg(curves)


def test_terminal_tables_of_reference_results_fit_120_columns():
    sections = build_subject_sections(load_reference_results(), load_published_scores())
    sections += build_ranking_sections(group_scorecards(load_reference_results()))
    lines = [*format_table(section).to_string(index=False).splitlines() for section in sections]
    assert 0 < max(map(len, lines)) <= 120
