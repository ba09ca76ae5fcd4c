"""Creating a study with the design of another."""

from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.core.formatting import format_count
from forgetlab.datasets.catalog import DATASETS
from forgetlab.services.redaction import PLACEHOLDER, load_redactor
from forgetlab.services.studies import StoredStudy, get_study, insert_study
from forgetlab.store.database import begin_read, begin_write
from forgetlab.store.imports import get_script_events
from forgetlab.study.imported_scripts import pack_scripts
from forgetlab.study.spec import Study


def copy_study(name: str, new_name: str) -> list[str]:
    """Store a copy of the study's settings as `new_name`, and return a note on each setting that differs.

    The copy has no completion codes or redirects, which would pay its participants through the original's listing.
    It has no models on servers, whose requests may be billed. Its other models request no scripts of their own, since
    the first evaluated script would freeze its design. The copy of an imported study takes participants, on the
    imported scripts.
    """
    stored = get_study(name)
    original = stored.study
    settings = original.model_dump(mode="json")
    copied_settings = load_redactor(original.name).redact_prose(settings)
    has_redacted_text = copied_settings != settings
    copied_settings["name"] = new_name
    copied_settings.pop("dataset", None)  # A copy is the user's own study.
    copied_settings["recruitment"] |= {"service": "plain", "completion_codes": [], "redirects": []}
    copied_settings["model"] = [
        model | {"scripts": 0, "script_limit": 0}
        for model in settings["model"]
        if not (model.get("server") or model.get("script_numbers"))
    ]
    notes = _describe_omissions(original, has_redacted_text=has_redacted_text)
    if dataset := DATASETS.get(original.dataset):
        notes.append(f"The design comes from the data set {dataset.name} ({dataset.licence}); cite: {dataset.citation}")
    if original.imported:
        scripts_json = _load_imported_scripts(stored)
        copied_settings |= {"imported": False, "imported_scripts": pack_scripts(original.task[0], scripts_json)}
        copied_settings["recruitment"]["max_scripts"] = len(scripts_json)
        notes += _describe_imported_scripts(original, len(scripts_json))
    with convert_validation_errors():
        copy = Study.model_validate(copied_settings)
    with begin_write() as connection:
        insert_study(connection, copy, words=stored.words, from_file=False)
    return notes


def _load_imported_scripts(stored: StoredStudy) -> list[str]:
    """Return the events of each script as JSON, in order of number. They hold no participant's data."""
    if not stored.study.task[0].is_replayable:
        raise UserError(
            f"The study {stored.study.name!r} was imported without its stimuli, so it has no scripts to copy. If the "
            "file holds them in order, import it again as a task that can be replayed."
        )
    with begin_read() as connection:
        events_by_number = get_script_events(connection, stored.id)
    return [events_by_number[number] for number in sorted(events_by_number)]


def _describe_imported_scripts(original: Study, script_count: int) -> list[str]:
    notes = [
        f"The copy has {format_count(script_count, 'imported script')}. Each ends where its imported rows ended.",
        "The instructions and durations are forgetlab's defaults; edit them in the copy's task before you recruit.",
    ]
    if original.task[0].kind == "recognition":
        notes.append("Participants see the right answer after each word, as models do.")
    return notes


def _describe_omissions(original: Study, *, has_redacted_text: bool) -> list[str]:
    notes = []
    recruitment = original.recruitment
    if recruitment.completion_codes or recruitment.redirects:
        notes.append("Completion codes and redirects were not copied; give the copy its own before you recruit.")
    if recruitment.service != "plain":
        notes.append(f"The copy's recruitment service is plain; set it to {recruitment.service} with the new codes.")
    if has_redacted_text:
        notes.append(f"Codes in the texts that participants read were replaced by {PLACEHOLDER}; edit those texts.")
    if server_models := dict.fromkeys(model.name for model in original.model if model.server):
        notes.append(
            f"Models on servers were not copied, since their requests may cost money: {', '.join(server_models)}."
        )
    if any(model.scripts and not model.server for model in original.model):
        notes.append("The copy's models take only participants' scripts, so that its tasks stay editable until then.")
    return notes
