"""The results of a search for a memory: the held-out report, the choice, the calibration and the survival curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import methodcaller

import pandas as pd

from forgetlab.analysis.reply_counts import WITHHELD_REASON, VerdictStatus
from forgetlab.core.formatting import format_count
from forgetlab.models.spec import PERFECT_READER, get_model_label
from forgetlab.reports.equivalence import format_verdict
from forgetlab.reports.sections import DisplayColumn, ReportSection, build_lag_chart, declare_interval_column
from forgetlab.reports.tuning import SURVIVAL_NOTE, format_search
from forgetlab.services.contrast_scores import RECOMMENDED_UNIT_COUNT
from forgetlab.services.factors import describe_where
from forgetlab.services.memory_tuning.calibration import CalibrationSource
from forgetlab.services.memory_tuning.execution import execute_tuning
from forgetlab.services.memory_tuning.held_out import TuningMeasure
from forgetlab.services.memory_tuning.request import TuningObjective, TuningRequest
from forgetlab.services.memory_tuning.results import GroupResult, TuningResult
from forgetlab.services.memory_tuning.selection import BUDGET_TOLERANCE
from forgetlab.services.progress import ProgressCallback
from forgetlab.tasks.metrics import LAG_AXIS_TITLE

HELD_OUT_NOTE = "These scripts had no part in the calibration, the search or the choice. Intervals are 95%."
DISTANCE_NOTE = (
    "The ceiling is the distance between two samples of people, with its 95th percentile, and the constant is the best "
    "flat profile."
)
READER_NOTE = (
    "The reader is the perfect reader with the same memory and draws, and the prediction is that reader once "
    "calibrated. A language model adds something only where it does better than the reader."
)
WANG_NOTE = "On the data sets of Wang et al., each distance is 1 minus their score."
CONFIRMATION_NOTE = (
    "The search scores the calibrated perfect reader. A confirmed value uses the model's own answers on the "
    "confirmation scripts, and on the other tuning scripts the reader calibrated to those answers. "
    "It decides the winner."
)
SELECTION_NOTE = "These values are optimistic, since the settings were chosen by them."
EDGE_NOTE = "Where a parameter is at the edge, a wider range may do better."
CALIBRATION_NOTE = (
    "The model's accuracy on tuning scripts, where the perfect reader has the target and where it lacks it. An empty "
    "cell had no such probe, and keeps the reader's own answers."
)
SOURCE_TEXTS = frozendict(
    {CalibrationSource.STORED_RUN: "Stored run", CalibrationSource.CALIBRATION_RUN: "Calibration run"}
)

MEMORY_COLUMN = DisplayColumn("Memory", "memory", methodcaller("replace", ",", ", "))
"""The spaces let a long name wrap, and a memory's name may have them."""

_format_number = "{:.3f}".format


def _format_source(source: str, memory: str, script_count: int) -> str:
    return f"{SOURCE_TEXTS[CalibrationSource(source)]}: {memory}, {format_count(script_count, 'script')}"


def _format_tokens(tokens: float, meets_budget: bool) -> str:
    return f"{tokens:,.0f}" if meets_budget else f"{tokens:,.0f}, off budget"


def _label_tasks(table: pd.DataFrame) -> pd.Series:
    """Name the study too if there are several."""
    names = ["study", "task", "condition"] if table["study"].nunique() > 1 else ["task", "condition"]
    return pd.Series([" · ".join(row.dropna()) for _, row in table[names].iterrows()], table.index, "str")


def _list_held_out_columns(objective: TuningObjective, *, is_reader: bool) -> list[DisplayColumn]:
    is_accuracy = objective is TuningObjective.ACCURACY
    name = "accuracy" if is_accuracy else "distance"
    columns = [MEMORY_COLUMN, declare_interval_column(name.capitalize(), name, ".3f")]
    if not is_reader:
        columns += [
            DisplayColumn("Predicted", f"predicted_{name}", _format_number),
            DisplayColumn("Reader", f"reader_{name}", _format_number),
        ]
    if is_accuracy:
        columns.append(declare_interval_column("Minus the winner", "difference_from_winner", ".3f"))
    else:
        columns += [
            DisplayColumn("Human ceiling", ("ceiling", "ceiling_p95"), "{:.3f} (up to {:.3f})".format),
            DisplayColumn("Constant", "constant", _format_number),
            DisplayColumn("Human-likeness", ("verdict_status", "human_likeness"), format_verdict),
        ]
    return [*columns, DisplayColumn("Scripts", "held_out_scripts", "{:,}".format)]


def _list_findings(request: TuningRequest, table: pd.DataFrame) -> Iterator[str]:
    winner = table[table["is_winner"]].iloc[0]
    yield f"The winner for {get_model_label(winner['model'])} is {winner['memory']}."
    if winner["tied_count"]:
        yield (
            f"In the search it tied with {format_count(winner['tied_count'], 'other setting')}, so its values are not "
            "estimates. A tie within a family goes to the smallest capacity that was tried."
        )
    if request.report_where is not None and request.report_where != request.where:
        tuned, reported = (describe_where(where) or "all responses" for where in (request.where, request.report_where))
        yield f"It was tuned on {tuned}, and is reported on {reported}."
    elif request.where:
        yield f"Only responses with {describe_where(request.where)} count."
    if request.objective is TuningObjective.ACCURACY and table["held_out_scripts"].min() < RECOMMENDED_UNIT_COUNT:
        yield f"There are too few held-out scripts for a reliable interval, which needs {RECOMMENDED_UNIT_COUNT}."
    if (table["verdict_status"] == VerdictStatus.WITHHELD).any():
        yield f"A run has no verdict, since {WITHHELD_REASON}, and its other figures may be biased."


def _build_held_out_section(
    request: TuningRequest, table: pd.DataFrame, warnings: Sequence[str], *, is_reader: bool
) -> ReportSection:
    columns = _list_held_out_columns(request.objective, is_reader=is_reader)
    if table["label"].nunique() > 1:
        columns.insert(0, DisplayColumn("Task", "label"))
    notes = [HELD_OUT_NOTE]
    if request.objective is TuningObjective.HUMANS:
        notes.append(DISTANCE_NOTE)
    if not is_reader:
        notes.append(READER_NOTE)
    if (table["measure"] == TuningMeasure.WANG_DISTANCE).any():
        notes.append(WANG_NOTE)
    return ReportSection(
        "Results on the held-out half",
        " ".join(notes),
        table=table[table["run"].notna()],
        findings=(*_list_findings(request, table), *warnings),
        display_columns=columns,
        omit_empty_columns=True,
    )


def _build_choice_section(objective: TuningObjective, table: pd.DataFrame, *, is_reader: bool) -> ReportSection:
    name = "accuracy" if objective is TuningObjective.ACCURACY else "distance"
    columns = [
        MEMORY_COLUMN,
        DisplayColumn("Tried", ("tried_count", "edge_parameters"), format_search),
        DisplayColumn(f"{name.capitalize()} in the search", f"searched_{name}", _format_number),
    ]
    notes = [SELECTION_NOTE]
    if not is_reader:
        columns.append(DisplayColumn("Confirmed", f"tuning_{name}", _format_number))
        notes.insert(0, CONFIRMATION_NOTE)
    if objective is TuningObjective.ACCURACY:
        columns.append(DisplayColumn("Tokens", ("prompt_tokens", "meets_budget"), _format_tokens))
        notes.append(f"The budget is a mean of {table['budget'].iloc[0]:,.0f} tokens, ±{BUDGET_TOLERANCE:.0%}.")
    if table["edge_parameters"].map(bool).any():
        notes.append(EDGE_NOTE)
    candidates = table.drop_duplicates("memory")
    return ReportSection("The choice, on the tuning half", " ".join(notes), table=candidates, display_columns=columns)


def _build_calibration_sections(table: pd.DataFrame) -> list[ReportSection]:
    tasks = table[table["calibration_source"] != CalibrationSource.NONE].drop_duplicates("label")
    columns = [
        DisplayColumn("Task", "label"),
        DisplayColumn("Source", ("calibration_source", "calibration_memory", "calibration_scripts"), _format_source),
        DisplayColumn("Target kept", "accuracy_kept", "{:.2f}".format),
        DisplayColumn("Target dropped", "accuracy_dropped", "{:.2f}".format),
    ]
    return [ReportSection("Calibration", CALIBRATION_NOTE, table=tasks, display_columns=columns)] if len(tasks) else []


def _iterate_survival_sections(survival: pd.DataFrame) -> Iterator[ReportSection]:
    memories = pd.Series(survival["memory"].unique(), dtype="str")
    labels = pd.DataFrame({"learner": memories, "label": memories, "kind": memories.str.partition(":")[0]})
    panels = survival.groupby(["study", "task"], sort=False)
    for (study_name, task), points in panels:
        title = f"Survival in {study_name} · {task}" if len(panels) > 1 else "Survival of each candidate"
        points = points.rename(columns={"memory": "learner"})
        chart = build_lag_chart(labels, points, LAG_AXIS_TITLE, "Share of targets kept", is_proportion=True)
        yield ReportSection(title, SURVIVAL_NOTE, chart)


def build_group_sections(request: TuningRequest, group: GroupResult, *, has_charts: bool) -> list[ReportSection]:
    table = group.table.assign(label=_label_tasks(group.table))
    is_reader = table["model"].iloc[0] == PERFECT_READER
    return [
        _build_held_out_section(request, table, group.warnings, is_reader=is_reader),
        _build_choice_section(request.objective, table, is_reader=is_reader),
        *_build_calibration_sections(table),
        *(_iterate_survival_sections(group.survival) if has_charts else ()),
    ]


def build_search_sections(result: TuningResult, *, has_charts: bool = True) -> list[ReportSection]:
    return [
        replace(section, title=": ".join(filter(None, [group.label, section.title])))
        for group in result.groups
        for section in build_group_sections(result.request, group, has_charts=has_charts)
    ]


def tune_and_report(request: TuningRequest, on_progress: ProgressCallback) -> list[ReportSection]:
    """The page's background job. It builds the charts too, so that the web process only displays them."""
    return build_search_sections(execute_tuning(request, on_progress))
