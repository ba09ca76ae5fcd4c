"""Validation of a study's draft, with errors that name the tab and the control."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from forgetlab.core.errors import UserError, describe_invalid_input
from forgetlab.study.merging import Settings
from forgetlab.study.recruitment import RecruitmentSettings
from forgetlab.study.settings import AnalysisSettings, ComprehensionCheck, ExclusionRules, Question, VisitSettings
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task
from forgetlab.tasks.registry import list_task_classes
from forgetlab.trials.scoring import Scoring
from forgetlab.web.components.drafts import Draft
from forgetlab.web.components.form_errors import format_control, name_controls
from forgetlab.web.components.forms import get_field_label
from forgetlab.web.components.task_editor import find_file_field, get_task_label

TABLE_MODELS: frozendict[str, type[BaseModel]] = frozendict(
    question=Question,
    check=ComprehensionCheck,
    visit=VisitSettings,
    recruitment=RecruitmentSettings,
    exclude=ExclusionRules,
    scoring=Scoring,
    analysis=AnalysisSettings,
)
TAB_LABELS = frozendict(
    task="Tasks",
    preview="Preview",
    question="Questions",
    check="Checks",
    visit="Visit",
    recruitment="Recruitment",
    exclude="Exclusion rules",
    scoring="Scoring",
    analysis="Analysis",
    translate="Translation",
    wording="Prompts",
)
"""By the key of the study file that the tab edits."""


def validate_draft(draft: Draft) -> Study:
    for index, item in enumerate(draft.get_items("task")):
        if item.upload_error:
            raise UserError(f"{_format_task(index, item.values)}: {item.upload_error}")
    return validate_settings(draft.build_settings())


def validate_settings(settings: Settings) -> Study:
    """Return the study, or raise a UserError that names the first invalid control."""
    if not settings["task"]:
        raise UserError("Tasks: add at least one task.")
    try:
        return Study.model_validate(settings)
    except ValidationError as error:
        details = error.errors()[0]
        location, reason = _format_location(details["loc"], settings), _describe_reason(details)
        raise UserError(f"{location}: {reason}" if location else reason[:1].upper() + reason[1:]) from None


def name_controls_in_errors(draft: Draft) -> AbstractContextManager[None]:
    task_classes = list_task_classes()
    kinds = {item.values["kind"] for item in draft.get_items("task")} & task_classes.keys()
    return name_controls(*(task_classes[kind] for kind in kinds), *TABLE_MODELS.values())


def _format_task(index: int, settings: Settings) -> str:
    return f"Task {index + 1} ({get_task_label(settings)})"


def _format_location(location: Sequence[int | str], settings: Settings) -> str:
    """Return text such as "Task 2 (recognition), “Lags”, value 3"."""
    model: type[BaseModel] | None
    match location:
        case ["task", int(index), *field_path]:
            task = settings["task"][index]
            section, model = _format_task(index, task), list_task_classes().get(task["kind"])
        case ["question" | "check" as list_name, int(index), *field_path]:
            section, model = f"{list_name.capitalize()} {index + 1}", TABLE_MODELS[list_name]
        case [str(table_name), *field_path] if table_name in TAB_LABELS:
            section, model = TAB_LABELS[table_name], TABLE_MODELS.get(table_name)
        case _:
            section, model, field_path = "", Study, list(location)
    parts = [section]
    if model and field_path and field_path[0] in model.model_fields:
        parts.append(format_control(_get_control_label(model, str(field_path[0])), field_path))
    return ", ".join(filter(None, parts))


def _get_control_label(model: type[BaseModel], field_name: str) -> str:
    file_field = find_file_field(model) if issubclass(model, Task) else None
    return file_field.label if file_field and file_field.name == field_name else get_field_label(model, field_name)


def _describe_reason(details: ErrorDetails) -> str:
    if details["type"] == "string_pattern_mismatch" and details["loc"][0] == "question" and details["input"]:
        return f"use up to 40 letters, digits and _, without spaces; got {str(details['input'])[:60]!r}."
    return describe_invalid_input(details)
