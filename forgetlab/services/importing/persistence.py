"""Storing an import in one transaction."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from forgetlab.core.formatting import format_count
from forgetlab.core.identifiers import fold_identifier
from forgetlab.evaluation.spec import build_imported_run_spec
from forgetlab.services.importing.deduplication import DeduplicationResult, ImportedSequence, classify_sequences
from forgetlab.services.importing.script_allocation import ScriptAllocator, has_repeated_model_events
from forgetlab.services.redaction import WITHDRAWAL_REASON
from forgetlab.services.run_status import MEASUREMENT_VERSION
from forgetlab.services.studies import StoredStudy, add_audit_remark, fetch_study, has_study, insert_study
from forgetlab.store import imports as import_store
from forgetlab.store import runs as run_store
from forgetlab.store.database import Connection, begin_write
from forgetlab.store.imports import NewAttempt, NewParticipant
from forgetlab.study.spec import Study


def save_import(
    study: Study,
    sequences: Sequence[ImportedSequence],
    *,
    withdrawn_ids: Collection[str],
    audit_note: str,
    share_scripts: bool,
) -> DeduplicationResult:
    """Create the study if it is missing, insert its new sequences, and apply exclusions to stored participants.

    With `share_scripts`, participants whose events are equal get the same script.
    """
    with begin_write() as connection:
        if not has_study(connection, study.name):
            insert_study(connection, study)
        stored = fetch_study(connection, study.name, lock=True)
        result = classify_sequences(connection, stored, study, sequences)
        if result.new:
            result.unmatched_model_count = _insert_sequences(connection, stored, result.new, share_scripts)
            add_audit_remark(connection, stored, f"data of {_describe_subjects(result.new)} imported; {audit_note}")
        reasons_by_id = {
            sequence.identity: sequence.exclusion_reason for sequence in result.duplicates if sequence.exclusion_reason
        }
        reasons_by_id |= dict.fromkeys(withdrawn_ids, WITHDRAWAL_REASON)
        excluded_count = _exclude_stored_participants(connection, stored.id, reasons_by_id)
    return replace(result, newly_excluded_count=excluded_count)


def insert_imported_study(
    connection: Connection, study: Study, sequences: Sequence[ImportedSequence], *, audit_note: str
) -> None:
    """Insert the new `study` inside the caller's transaction. The k-th of `sequences` gets script k."""
    insert_study(connection, study, from_file=False)
    stored = fetch_study(connection, study.name, lock=True)
    _insert_sequences(connection, stored, sequences, share_scripts=False)
    add_audit_remark(connection, stored, f"data of {_describe_subjects(sequences)} imported; {audit_note}")


def _describe_subjects(sequences: Sequence[ImportedSequence]) -> str:
    counts = {
        "participant": len({sequence.identity for sequence in sequences if not sequence.model}),
        "model": len({sequence.model for sequence in sequences if sequence.model}),
    }
    return " and ".join(format_count(count, noun) for noun, count in counts.items() if count)


def _exclude_stored_participants(connection: Connection, study_id: int, reasons_by_id: Mapping[str, str]) -> int:
    """Exclude the participants in `reasons_by_id` who have no exclusion decision yet, and return their number."""
    if not reasons_by_id:
        return 0
    reasons_by_folded_id = {fold_identifier(identity): reason for identity, reason in reasons_by_id.items()}
    participant_ids = import_store.get_participant_ids(connection, study_id, undecided_only=True)
    reasons = {
        participant_id: reasons_by_folded_id[folded_identity]
        for folded_identity, participant_id in participant_ids.items()
        if folded_identity in reasons_by_folded_id
    }
    import_store.insert_exclusions(connection, reasons)
    return len(reasons)


def _insert_runs(connection: Connection, study_id: int, model_names: Iterable[str]) -> dict[str, int]:
    """Return the id of each model's imported run by folded name, inserting the missing runs.

    They are inactive, so that nothing evaluates, extends or replaces them.
    """
    stored_specs = run_store.list_run_specs(connection, study_id).items()
    run_ids = {fold_identifier(spec["source"]["name"]): run_id for run_id, spec in stored_specs if spec.get("imported")}
    for name in model_names:
        if fold_identifier(name) not in run_ids:
            plan = build_imported_run_spec(name).model_dump(mode="json")
            run_ids[fold_identifier(name)] = run_store.insert_run(
                connection,
                study_id=study_id,
                plan=plan,
                scripts=0,
                listed=False,
                measurement_version=MEASUREMENT_VERSION,
            )
    return run_ids


def _insert_sequences(
    connection: Connection, stored: StoredStudy, sequences: Sequence[ImportedSequence], share_scripts: bool
) -> int:
    """Insert `sequences`, and return the number of models' sequences whose script no participant has."""
    sequences = sorted(sequences, key=lambda sequence: bool(sequence.model))
    script_ids = import_store.get_script_ids(connection, stored.id)
    participant_ids = import_store.get_participant_ids(connection, stored.id)
    run_ids = _insert_runs(connection, stored.id, dict.fromkeys(filter(None, (item.model for item in sequences))))
    allocator = ScriptAllocator(
        last_number=max(script_ids, default=0),
        share_scripts=share_scripts and not has_repeated_model_events(sequences),
    )
    if share_scripts or run_ids:
        allocator.add_stored_scripts(
            import_store.get_script_events(connection, stored.id),
            import_store.get_attempted_script_numbers(connection, stored.id),
            {model: run_store.list_evaluated_script_numbers(connection, run_id) for model, run_id in run_ids.items()},
        )
    script_numbers = list(map(allocator.allocate_number, sequences))
    new_events: dict[int, str] = {}
    new_participants: dict[str, NewParticipant] = {}
    for sequence, script_number in zip(sequences, script_numbers, strict=True):
        if script_number not in script_ids:
            new_events[script_number] = sequence.events
        folded_identity = fold_identifier(sequence.identity)
        if not sequence.model and folded_identity not in participant_ids and sequence.identity not in new_participants:
            new_participants[sequence.identity] = NewParticipant(sequence.identity, folded_identity, script_number)
    script_ids |= import_store.insert_scripts(connection, stored.id, stored.study.task[0].label, new_events)
    participant_ids |= import_store.insert_participants(connection, stored.id, list(new_participants.values()))

    attempts, exclusion_reasons = [], {}
    for sequence, script_number in zip(sequences, script_numbers, strict=True):
        participant_id = None if sequence.model else participant_ids[fold_identifier(sequence.identity)]
        attempts.append(
            NewAttempt(
                participant_id=participant_id,
                run_id=run_ids[fold_identifier(sequence.model)] if sequence.model else None,
                script_id=script_ids[script_number],
                sequence=sequence.label,
                condition=sequence.condition,
                digest=sequence.digest,
                records=sequence.records,
            )
        )
        if participant_id and sequence.exclusion_reason:
            exclusion_reasons[participant_id] = sequence.exclusion_reason
    import_store.insert_attempts(connection, stored.id, attempts)
    import_store.insert_exclusions(connection, exclusion_reasons)
    return sum(number not in allocator.participant_numbers for number in script_numbers)
