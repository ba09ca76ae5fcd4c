"""Preserving the exclusions of a forgetlab export when it is imported."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from forgetlab.core.identifiers import fold_identifier
from forgetlab.core.tables.dictionary import load_column_descriptions
from forgetlab.services.importing.deduplication import ImportedSequence
from forgetlab.services.importing.record_encoding import add_member
from forgetlab.services.importing.replay_script import ReplayScript

EXCLUSION_KEY = "excluded"
"""The key of a record's detail that holds its exclusion reason."""


def find_excluded_responses(script: ReplayScript) -> dict[int, str]:
    """Return the reason of each excluded response, by the index of its record."""
    reasons = script.columns["excluded"]
    return {index: reason for index, reason in enumerate(reasons) if reason and script.events[index].event.targets}


def build_marked_details(sequence: ImportedSequence) -> tuple[str | None, ...]:
    """Return the details of the records, with the reason in that of each excluded response."""
    details = list(sequence.records.details)
    for index, reason in sequence.excluded_responses.items():
        details[index] = add_member(details[index] or "{}", EXCLUSION_KEY, reason)
    return tuple(details)


def apply_exclusions(sequences: Sequence[ImportedSequence]) -> list[ImportedSequence]:
    """Turn a reason that all of a participant's responses share into an exclusion of the participant.

    Unlike a trial exclusion, that is shown in the participants table, and can be undone. Other reasons go into details.
    """
    reasons_by_id: dict[str, set[str]] = defaultdict(set)
    for sequence in (sequence for sequence in sequences if not sequence.model):
        reasons = reasons_by_id[fold_identifier(sequence.identity)]
        reasons.update(sequence.excluded_responses.values())
        if len(sequence.excluded_responses) < sequence.count_probes():
            reasons.add("")
    trial_reasons = {"", *load_column_descriptions()["responses.excluded"]}
    results = []
    for sequence in sequences:
        reasons = reasons_by_id[fold_identifier(sequence.identity)]
        if not sequence.model and len(reasons) == 1 and reasons.isdisjoint(trial_reasons):
            results.append(replace(sequence, exclusion_reason=next(iter(reasons))))
        elif sequence.excluded_responses:
            results.append(replace(sequence, records=replace(sequence.records, details=build_marked_details(sequence))))
        else:
            results.append(sequence)
    return results
