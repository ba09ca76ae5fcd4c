"""Generating, storing and loading scripts. The events of a stored script never change."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched

from forgetlab.core.errors import UserError
from forgetlab.services.studies import StoredStudy, fetch_study
from forgetlab.store import scripts as script_store
from forgetlab.store.database import Connection, begin_read, begin_write
from forgetlab.store.participants import count_previews
from forgetlab.trials.script import EVENTS, Event, Script

BATCH_SIZE = 100
GENERATED_CACHE_SIZE = 10


def serialize_events(script: Script) -> str:
    return EVENTS.dump_json(script.events, exclude_defaults=True).decode()


def parse_script(row: script_store.ScriptRow) -> Script:
    return Script(row.task, row.number or 0, EVENTS.validate_json(row.events))


def load_events(script_ids: Sequence[int]) -> Iterator[tuple[int, tuple[Event, ...]]]:
    """Yield the id and events of each script that still exists, reading BATCH_SIZE scripts at a time."""
    for batch in batched(script_ids, BATCH_SIZE, strict=False):
        with begin_read() as connection:
            events_by_id = script_store.fetch_events(connection, batch)
        for script_id, events_json in events_by_id.items():
            yield script_id, EVENTS.validate_json(events_json)


def load_typical_script(study_id: int) -> Script:
    """Return the stored script whose length is nearest the study's mean."""
    with begin_read() as connection:
        row = script_store.fetch_typical_script(connection, study_id)
    return parse_script(row)


def _read_stored_scripts(connection: Connection, study_id: int, script_number: int) -> dict[int, Script]:
    rows = script_store.fetch_numbered_scripts(connection, study_id, script_number)
    return {row.id: parse_script(row) for row in rows}


@lru_cache(GENERATED_CACHE_SIZE)
def _generate_scripts(stored: StoredStudy, script_number: int) -> list[tuple[Script, str]]:
    """Return the script of each task, with its events as JSON."""
    if stored.study.imported:
        raise UserError(f"The study {stored.study.name!r} has only the scripts that were imported.")
    scripts = stored.study.generate_scripts(script_number, stored.words)
    return [(script, serialize_events(script)) for script in scripts]


def save_scripts(connection: Connection, stored: StoredStudy, script_number: int | None) -> dict[int, Script]:
    """Return the scripts with `script_number` by id, generating and storing them if necessary.

    With None, generate new scripts for a preview. The study must be locked.
    """
    if script_number is None:
        # Previews are generated from negative numbers, so that they share no script with a participant.
        generated_scripts = _generate_scripts(stored, -count_previews(connection, stored.id))
    elif stored_scripts := _read_stored_scripts(connection, stored.id, script_number):
        return stored_scripts
    else:
        generated_scripts = _generate_scripts(stored, script_number)
    return {
        script_store.insert_script(connection, stored.id, script_number, script.task, events_json): script
        for script, events_json in generated_scripts
    }


def save_interstitial_script(connection: Connection, study_id: int, script: Script) -> int:
    """Return the id of the stored script with the same events, inserting it if there is none."""
    events_json = serialize_events(script)
    script_id = script_store.find_unnumbered_script_id(connection, study_id, script.task, events_json)
    return script_id or script_store.insert_script(connection, study_id, None, script.task, events_json)


def load_script_batch(study_name: str, script_numbers: Sequence[int]) -> dict[int, dict[int, Script]]:
    """Return the scripts of up to GENERATED_CACHE_SIZE numbers, by number and id. New ones share one commit."""
    with begin_read() as connection:
        stored = fetch_study(connection, study_name)
        scripts = {number: _read_stored_scripts(connection, stored.id, number) for number in script_numbers}
    if new_numbers := [number for number in script_numbers if not scripts[number]]:
        # Fill the cache before taking the lock that enrollment needs, since the worker may be starved of CPU time.
        for number in new_numbers:
            _generate_scripts(stored, number)
        with begin_write() as connection:
            stored = fetch_study(connection, study_name, lock=True)
            scripts |= {number: save_scripts(connection, stored, number) for number in new_numbers}
    return scripts


def load_numbered_scripts(study_name: str, script_number: int) -> dict[int, Script]:
    """Return the scripts with `script_number` by id, generating and storing them if necessary."""
    return load_script_batch(study_name, [script_number])[script_number]
