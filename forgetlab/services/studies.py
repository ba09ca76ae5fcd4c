"""Creating, reading and changing studies."""

import json
import secrets
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from forgetlab.core.errors import UserError, convert_validation_errors, create_unknown_name_error
from forgetlab.core.formatting import format_count
from forgetlab.core.plugins import get_plugin_stamp
from forgetlab.evaluation.evaluate import build_queries
from forgetlab.services.run_status import synchronize_runs
from forgetlab.store import scripts as script_store
from forgetlab.store import studies as study_store
from forgetlab.store.audit_log import ChangeRow, insert_change
from forgetlab.store.database import Connection, begin_read, begin_write
from forgetlab.store.studies import StudyStatus as StudyStatus
from forgetlab.store.studies import has_study as has_study
from forgetlab.study import merging
from forgetlab.study.spec import Study, upgrade_stored_settings
from forgetlab.study.sweeps import ModelSweep
from forgetlab.study.timeline import build_timeline
from forgetlab.study.translations import validate_translation
from forgetlab.tasks.word_pool import load_nouns

VALIDATION_SCRIPT_COUNT = 12
"""Script numbers per condition that validation generates, so that an infeasible design fails before recruitment."""


@dataclass(frozen=True)
class StoredStudy:
    id: int
    study: Study = field(hash=False)
    words: Sequence[str] = field(hash=False)
    preview_key: str
    status: StudyStatus
    share_key: str | None


@dataclass(frozen=True)
class StudyUpdate:
    before: Study
    after: Study
    retained_keys: Sequence[str] = ()
    """Settings that a study file did not state, and that keep a value other than their default."""

    def describe_changes(self) -> list[str]:
        """Return one line for each changed setting, and one that lists `retained_keys`."""
        lines = merging.describe_changes(merging.dump_settings(self.before), merging.dump_settings(self.after))
        if self.retained_keys:
            lines.append(f"Kept as they are, since the file does not state them: {', '.join(self.retained_keys)}.")
        return lines


def list_study_names() -> list[str]:
    """Return the names of all studies, newest first."""
    with begin_read() as connection:
        return study_store.list_names(connection)[::-1]


def fetch_study(connection: Connection, name: str, *, lock: bool = False) -> StoredStudy:
    """Read a study inside the caller's transaction. `lock` serializes design changes, enrollment and new scripts."""
    row = study_store.find_study(connection, name, lock=lock)
    if row is None:
        existing_names = study_store.list_names(connection)
        if not existing_names:
            raise UserError(f"There is no study {name!r} yet; make one with `forgetlab study create FILE`.")
        raise create_unknown_name_error("study", name, existing_names)
    study, words = _parse_study(row.spec_json, row.words_json, get_plugin_stamp())
    return StoredStudy(row.id, study, words, row.preview_key, row.status, row.share_key)


@lru_cache(32)
def _parse_study(spec_json: str, words_json: str, _plugin_stamp: Hashable) -> tuple[Study, Sequence[str]]:
    """`_plugin_stamp` is only part of the cache key, so that an edited plug-in file takes effect."""
    return Study.model_validate(upgrade_stored_settings(json.loads(spec_json))), tuple(json.loads(words_json))


def get_study(name: str) -> StoredStudy:
    with begin_read() as connection:
        return fetch_study(connection, name)


def _validate_design(study: Study, words: Sequence[str]) -> None:
    """Raise UserError if scripts cannot be generated from the study's tasks and `words`."""
    for script_number in range(1, VALIDATION_SCRIPT_COUNT * len(study.list_conditions()) + 1):
        study.generate_scripts(script_number, words, draws=1)


def _validate_mutable_settings(study: Study, words: Sequence[str]) -> None:
    """Validate the translation, attention checks and prompt templates against one script number per condition."""
    if study.imported or any(task.missing_reason for task in study.task):
        return  # It generates no scripts, so an invalid prompt template is reported during evaluation.
    validate_translation(study, words)
    specs_by_template = {run_spec.wording: run_spec for run_spec, _ in study.list_run_specs()} if study.wording else {}
    for script_number in range(1, len(study.list_conditions()) + 1):
        scripts = study.generate_scripts(script_number, words)
        max_check_count = build_timeline(study, scripts).insertion_point_count
        if study.visit.attention_checks > max_check_count:
            raise UserError(
                f"attention_checks is {study.visit.attention_checks}, but these tasks leave room for "
                f"{format_count(max_check_count, 'attention check')} outside their lags; reduce it."
            )
        for run_spec in specs_by_template.values():
            # With the full memory, so that a missing or faulty plug-in memory cannot block an edit.
            full_memory_spec = run_spec.model_copy(update={"memory": "full", "memory_version": ""})
            for script in scripts:
                build_queries(full_memory_spec, script)


def _record_settings(connection: Connection, study_id: int, study: Study) -> None:
    """Append the new settings to the audit log, and update the study's runs to match them."""
    insert_change(connection, study_id, ChangeRow(time.time(), study.model_dump(mode="json")))
    synchronize_runs(connection, study_id, study)


def add_audit_remark(connection: Connection, stored: StoredStudy, text: str) -> None:
    """Append a change of the sample, such as an import or an erasure, to the audit log."""
    insert_change(connection, stored.id, ChangeRow(time.time(), stored.study.model_dump(mode="json"), remark=text))


def _list_stated_keys(file_study: Study) -> list[tuple[str, ...]]:
    return list(merging.list_key_paths(file_study, stated_only=True))


def insert_study(
    connection: Connection, study: Study, *, words: Sequence[str] | None = None, from_file: bool = True
) -> None:
    """Store a new study inside the caller's transaction, without validating it.

    `words` defaults to the built-in nouns. With `from_file`, a later file resets the stated settings that it omits.
    """
    study_id = None
    if not has_study(connection, study.name):  # The unique constraint on `name` is case-sensitive.
        study_id = study_store.insert_study(
            connection,
            name=study.name,
            spec=study.model_dump(mode="json"),
            words=words or load_nouns(),
            preview_key=secrets.token_urlsafe(12),
            created_at=time.time(),
            status="closed" if study.imported else "open",
            file_keys=_list_stated_keys(study) if from_file else [],
        )
    if study_id is None:
        raise UserError(f"There is already a study {study.name!r}; choose another name, or update that study.")
    _record_settings(connection, study_id, study)


def create_study(study: Study, *, from_file: bool = True) -> None:
    """Validate and store a new study that collects its own data."""
    if study.imported:
        raise UserError("Only `forgetlab import` makes an imported study; to collect data, remove `imported = true`.")
    if study.dataset:
        raise UserError(f"Only loading a data set gives a study the setting `dataset`; remove {study.dataset!r}.")
    _validate_design(study, load_nouns())
    _validate_mutable_settings(study, load_nouns())
    with begin_write() as connection:
        insert_study(connection, study, from_file=from_file)


def _save_settings(connection: Connection, stored: StoredStudy, study: Study) -> Study:
    """Replace the settings of `stored`, which `connection` must have fetched with lock=True."""
    study = study.replace_settings(name=stored.study.name)
    if study == stored.study:
        return study
    for setting in ("imported", "dataset"):
        if getattr(study, setting) != getattr(stored.study, setting):
            raise UserError(f"The setting `{setting}` of the study {study.name!r} cannot change.")
    _validate_mutable_settings(study, stored.words)
    if study.dump_design() != stored.study.dump_design():
        if study.dataset:
            raise UserError(
                f"The study {study.name!r} belongs to a public data set, so its tasks and seed are fixed; "
                "to change them, copy the study and edit the copy."
            )
        if study.imported or script_store.has_attempts(connection, stored.id):
            raise UserError(
                f"The study {study.name!r} has data, so its tasks and seed are frozen; "
                "to change them, copy the study and edit the copy."
            )
        _validate_design(study, stored.words)
        script_store.clear_script_numbers(connection, stored.id)
    study_store.update_study(connection, stored.id, spec=study.model_dump(mode="json"))
    _record_settings(connection, stored.id, study)
    return study


def modify_study(name: str, transform: Callable[[Study], Study]) -> StudyUpdate:
    """Read the study, apply `transform` and save the result in one transaction, so that no other write is lost."""
    with begin_write() as connection:
        stored = fetch_study(connection, name, lock=True)
        return StudyUpdate(stored.study, _save_settings(connection, stored, transform(stored.study)))


def add_models(name: str, models: Iterable[ModelSweep]) -> StudyUpdate:
    return modify_study(name, lambda study: study.add_sweeps(models))


def remove_models(name: str, models: Collection[ModelSweep]) -> StudyUpdate:
    return modify_study(
        name, lambda study: study.replace_settings(model=[sweep for sweep in study.model if sweep not in models])
    )


def _parse_settings(settings: merging.Settings) -> Study:
    with convert_validation_errors():
        return Study.model_validate(settings)


def save_edits(name: str, base: merging.Settings, edited: merging.Settings) -> StudyUpdate:
    """Save what differs between `base` and `edited`. Raises ConflictError if another writer changed the same value."""
    return modify_study(
        name, lambda study: _parse_settings(merging.merge_settings(base, edited, merging.dump_settings(study)))
    )


def _inherit_wordings(file_study: Study, stored_study: Study) -> Study:
    """Give the file the stored default wording unless it states one, so that the same file continues the same runs."""
    is_stated = "default_wording" in file_study.model_fields_set
    default = {"default_wording": (file_study if is_stated else stored_study).default_wording}
    sweeps = tuple(map(stored_study.model_copy(update=default).resolve_wording, file_study.model))
    return file_study.model_copy(update=(default | {"model": sweeps}) if sweeps else default)


def _merge_file(connection: Connection, stored: StoredStudy, file_study: Study) -> StudyUpdate:
    """A file owns the settings that it states, and those that the previous file stated, which revert to defaults."""
    file_study = _inherit_wordings(file_study, stored.study)
    previous_paths = study_store.fetch_file_keys(connection, stored.id)
    if previous_paths is None:  # The study predates the column file_keys, so the file owns every setting.
        return StudyUpdate(stored.study, file_study.replace_settings(name=stored.study.name))
    owned_paths = {*previous_paths, *_list_stated_keys(file_study), ("imported",)}
    stored_settings, file_settings = merging.dump_settings(stored.study), merging.dump_settings(file_study)
    retained_values = {
        path: merging.get_value(stored_settings, path)
        for path in merging.list_key_paths(file_study)
        if path not in owned_paths
        and merging.get_value(stored_settings, path) != merging.get_value(file_settings, path)
    }
    merged_settings = merging.set_values(file_settings, retained_values.items()) | {"name": stored.study.name}
    return StudyUpdate(stored.study, _parse_settings(merged_settings), [".".join(path) for path in retained_values])


def preview_file(file_study: Study) -> StudyUpdate:
    """Return the update that `apply_file` would make, without saving it."""
    with begin_read() as connection:
        return _merge_file(connection, fetch_study(connection, file_study.name), file_study)


def apply_file(file_study: Study, confirmed: StudyUpdate | None = None) -> StudyUpdate:
    """Update a study from its file. With `confirmed`, raise UserError if the changes differ from that preview."""
    with begin_write() as connection:
        stored = fetch_study(connection, file_study.name, lock=True)
        update = _merge_file(connection, stored, file_study)
        if confirmed and update.describe_changes() != confirmed.describe_changes():
            raise UserError(
                f"Nothing was saved, since {file_study.name!r} was changed elsewhere; review the changes again."
            )
        _save_settings(connection, stored, update.after)
        study_store.update_study(connection, stored.id, file_keys=_list_stated_keys(file_study))
    return update


def set_study_status(name: str, status: StudyStatus) -> None:
    with begin_write() as connection:
        stored = fetch_study(connection, name)
        if stored.study.imported and status != "closed":
            raise UserError(f"The study {name!r} was imported, and takes no participants.")
        study_store.update_study(connection, stored.id, status=status)


def is_design_frozen(name: str) -> bool:
    """Return whether the study has data, or belongs to a public data set.

    A participant counts from enrollment, since records may be in transit.
    """
    with begin_read() as connection:
        stored = fetch_study(connection, name)
        return bool(stored.study.dataset) or script_store.has_attempts(connection, stored.id)
