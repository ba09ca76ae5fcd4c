"""The study that an import creates, and the options that follow from a known file format."""

from typing import Any

import pandas as pd

from forgetlab.core.errors import SettingError, UserError, convert_validation_errors
from forgetlab.core.tables import has_column, normalize_header
from forgetlab.services.importing.column_mapping import OPTIONS_BY_TASK, ColumnMapping
from forgetlab.services.importing.replay.n_back import LEVELS
from forgetlab.study.spec import Study
from forgetlab.tasks.imported_sequences import ImportedSequences

PSIFR_COLUMNS = frozendict(participant="subject", block="list", position="position", cue="item", sequence="session")
PSIFR_TYPE_COLUMN = "trial_type"


def guess_format_options(mapping: ColumnMapping, header: pd.DataFrame) -> dict[str, Any]:
    """Return the options of psifr's long format that `mapping` lacks, if `header` has that format.

    Also keep the column `phase`, which tells a list's recalls apart in the responses.
    """
    options: dict[str, Any] = {}
    if mapping.task != "free-recall":
        return options
    phase_column = mapping.phase or ("phase" if has_column(header, "phase") else "")
    if phase_column and normalize_header(phase_column) not in map(normalize_header, mapping.keep):
        options["keep"] = (*mapping.keep, phase_column)
    if not (has_column(header, PSIFR_TYPE_COLUMN) and has_column(header, "item")):
        return options
    options |= {
        role: name for role, name in PSIFR_COLUMNS.items() if has_column(header, name) and not getattr(mapping, role)
    }
    if normalize_header(mapping.phase) == options.get("sequence"):
        del options["sequence"]
    if mapping.anonymous:
        options.pop("participant", None)
    if not mapping.study_rows:
        options["study_rows"] = f"{PSIFR_TYPE_COLUMN}=study"
        if not any(text.lower().startswith(PSIFR_TYPE_COLUMN) for text in mapping.where):
            options["where"] = (*mapping.where, f"{PSIFR_TYPE_COLUMN}=study", f"{PSIFR_TYPE_COLUMN}=recall")
    return options


def build_study(name: str, mapping: ColumnMapping) -> Study:
    task: dict[str, Any] = {"kind": mapping.task}
    if mapping.task == "custom":
        task = {"kind": ImportedSequences.get_kind(), "name": mapping.task, "has_items": bool(mapping.item)}
    elif "feedback" in OPTIONS_BY_TASK.get(mapping.task, ()):
        task["feedback"] = mapping.feedback
    match mapping.task:
        case "die":
            task["faces"] = max(2, len(mapping.estimate))
        case "digit-span":
            task["reverse"] = mapping.reverse
        case "n-back":
            task["levels"] = LEVELS
    try:
        with convert_validation_errors():
            return Study.model_validate({"name": name, "imported": True, "task": [task]})
    except SettingError as error:
        if error.location != ("name",):
            raise
        raise UserError(f"For the study's name, {error.form_reason}") from None
