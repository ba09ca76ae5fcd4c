"""Export a study's data as one file, with its data dictionary and its study file."""

import io
import json
import time
import zipfile
from collections.abc import Iterator
from itertools import batched
from typing import BinaryIO

import pandas as pd

from forgetlab.core import tables
from forgetlab.core.errors import UserError
from forgetlab.core.tables import serialize_table, serialize_workbook
from forgetlab.core.tables.writers import DELIMITERS, write_delimited
from forgetlab.services.dictionary import build_data_dictionary
from forgetlab.services.exported_tables import (
    iterate_exported_responses,
    load_exported_participants,
    load_exported_responses,
)
from forgetlab.services.participants import TIMESTAMP_COLUMNS
from forgetlab.services.raw_export import RawExport, load_raw_export
from forgetlab.services.redaction import Redactor, list_withdrawn_participants, load_redactor
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study
from forgetlab.study.spec import Study, upgrade_stored_settings
from forgetlab.trials.script import INTERSTITIAL_TASK

EXPORT_FORMATS = (*tables.FORMATS, ".zip")
FORMATS_WITH_PARTICIPANTS = (".xlsx", ".zip")
"""The formats that include the participants table."""
INTEGER_COLUMNS = ("participant", "run", "script")


def serialize_study(study_name: str, suffix: str, *, ids: bool = False) -> bytes:
    """Return the file that `write_study` writes."""
    buffer = io.BytesIO()
    write_study(study_name, buffer, suffix, ids=ids)
    return buffer.getvalue()


@pin_snapshot()
def write_study(study_name: str, file: BinaryIO, suffix: str, *, ids: bool = False) -> None:
    """Write a redacted file that is safe to share; or, if `ids`, the complete private copy."""
    suffix = suffix.lower()
    if suffix not in EXPORT_FORMATS:
        raise UserError(
            f"Cannot write a {suffix or 'nameless'} file; end the name in one of {', '.join(EXPORT_FORMATS)}."
        )
    if suffix in DELIMITERS:
        write_delimited(iterate_exported_responses(study_name, ids=ids), file, suffix)
    else:
        file.write(_serialize_in_memory(study_name, suffix, ids=ids))


def _serialize_in_memory(study_name: str, suffix: str, *, ids: bool) -> bytes:
    study = get_study(study_name).study
    redactor = None if ids else load_redactor(study_name)
    sheets = {"responses": load_exported_responses(study_name, ids=ids)}
    if suffix in FORMATS_WITH_PARTICIPANTS:
        sheets["participants"] = build_participant_export(study_name, ids=ids)
    if suffix == ".zip":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
            for file_name, content in _iterate_bundle_files(study, sheets, redactor):
                bundle.writestr(file_name, content)
        return buffer.getvalue()
    study_file = _format_study(study, redactor)
    if suffix == ".xlsx":
        return serialize_workbook(
            sheets
            | {"dictionary": build_data_dictionary(sheets, study.task), "study": _tabulate_study_file(study_file)}
        )
    if suffix == ".parquet":
        sheets["responses"].attrs = {
            "study": study_file,
            "dictionary": build_data_dictionary(sheets, study.task).to_csv(index=False),
        }
    return serialize_table(sheets["responses"], suffix)


@pin_snapshot()
def build_participant_export(study_name: str, *, ids: bool = False) -> pd.DataFrame:
    """Return the participants table, redacted unless `ids`. Times are ISO 8601 text, since Excel has no time zones."""
    table = load_exported_participants(study_name, ids=ids)
    return table.assign(**{name: table[name].dt.strftime("%Y-%m-%dT%H:%M:%SZ") for name in TIMESTAMP_COLUMNS})


def serialize_participants(study_name: str, *, ids: bool) -> bytes:
    return serialize_table(build_participant_export(study_name, ids=ids), ".csv")


def _format_study(study: Study, redactor: Redactor | None) -> str:
    return redactor.format_study(study) if redactor else study.to_toml()


def _tabulate_study_file(study_file: str) -> pd.DataFrame:
    """Return one row for each line. A line that exceeds Excel's cell size continues in the next rows."""
    cells = [
        *(map("".join, batched(line, tables.MAX_EXCEL_CELL_LENGTH, strict=False)) if line else [""])
        for line in study_file.split("\n")
    ]
    return pd.DataFrame({"# TOML": cells})


def _tabulate_events(raw: RawExport, redactor: Redactor | None) -> pd.DataFrame:
    rows = []
    for script_id, task, script_number, events_json in raw.scripts:
        events = json.loads(events_json)
        if redactor:
            events = redactor.redact_prose(events, is_prose=task == INTERSTITIAL_TASK)
        rows += [
            (script_id, trial, task, script_number, json.dumps(event, ensure_ascii=False))
            for trial, event in enumerate(events)
        ]
    return pd.DataFrame(rows, columns=["script_id", "trial", "task", "script", "event"])


def _redact_raw_tables(
    raw: RawExport, redactor: Redactor, withdrawn_participants: list[int]
) -> dict[str, pd.DataFrame]:
    """Drop the rows of withdrawn participants, and redact free text: answers to questions, and exclusion reasons."""
    raw_tables = {
        name: table[~table["participant"].isin(withdrawn_participants)] if "participant" in table else table
        for name, table in raw.tables.items()
    }
    interstitial_script_ids = [script_id for script_id, task, _, _ in raw.scripts if task == INTERSTITIAL_TASK]
    for name in ("records", "conflicting_records"):
        answers = raw_tables[name]["answer"].astype("str")
        is_interstitial = raw_tables[name]["script_id"].isin(interstitial_script_ids)
        redacted_answers = redactor.redact_json_column(answers[is_interstitial])
        raw_tables[name] = raw_tables[name].assign(answer=answers.mask(is_interstitial, redacted_answers))
    exclusions = raw_tables["exclusions"]
    return raw_tables | {"exclusions": exclusions.assign(reason=redactor.redact_column(exclusions["reason"]))}


def _iterate_bundle_files(
    study: Study, sheets: dict[str, pd.DataFrame], redactor: Redactor | None
) -> Iterator[tuple[str, bytes | str]]:
    """Yield the name and content of each file of the ZIP bundle."""
    raw = load_raw_export(study.name)
    raw_tables = raw.tables
    if redactor:
        raw_tables = _redact_raw_tables(raw, redactor, list_withdrawn_participants(sheets["participants"]))
    sheets = dict(sheets)
    for name, table in (raw_tables | {"events": _tabulate_events(raw, redactor)}).items():
        sheets[name] = table.astype({column: "Int64" for column in INTEGER_COLUMNS if column in table})
    for name, table in (sheets | {"dictionary": build_data_dictionary(sheets, study.task)}).items():
        yield f"{name}.csv", serialize_table(table, ".csv")
    yield "study.toml", _format_study(study, redactor)
    for change_number, (changed_at, spec) in enumerate(raw.changes, 1):
        timestamp = time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime(changed_at))
        changed_study = Study.model_validate(upgrade_stored_settings(spec))
        yield f"changes/{change_number:03}_{timestamp}.toml", _format_study(changed_study, redactor)
    for version, text in raw.consents.items():
        yield f"consents/{version}.txt", redactor.redact_text(text) if redactor else text
