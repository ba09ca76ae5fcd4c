"""Classifying imported sequences as new, already stored, or erased."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.core.identifiers import fold_identifier
from forgetlab.services.importing.column_mapping import format_option_name
from forgetlab.services.importing.response_counts import ResponseCounts
from forgetlab.services.studies import StoredStudy, fetch_study, has_study
from forgetlab.store import imports as import_store
from forgetlab.store.database import Connection, begin_read
from forgetlab.store.imports import NewRecords
from forgetlab.study.spec import Study

ANONYMOUS_ID_PREFIX = "anonymous-"


@dataclass(frozen=True)
class ImportedSequence:
    """One participant's or model's events and records for one value of the sequence column."""

    identity: str
    label: str
    """The value of the sequence column; empty if the mapping has none."""
    digest: str
    """The data digest, a space, and the id digest, which covers `identity` and `label`."""
    events: str
    """As JSON."""
    records: NewRecords
    counts: ResponseCounts
    excluded_responses: Mapping[int, str]
    """The reason that the file gives for each, by the index of its record."""
    exclusion_reason: str = ""
    """The reason for excluding the whole participant; empty if they are included."""
    model: str = ""
    """The model that answered; empty for a participant."""
    condition: str | None = None
    """The condition of its probes; None if they have none, or several."""

    def count_probes(self) -> int:
        """Count the events that have a target. Only their records have a detail."""
        return len(self.records.details) - self.records.details.count(None)


@dataclass
class DeduplicationResult:
    new: list[ImportedSequence] = field(default_factory=list)
    duplicates: list[ImportedSequence] = field(default_factory=list)
    erased: list[ImportedSequence] = field(default_factory=list)
    anonymous_copy_count: int = 0
    """The number of new sequences without an id whose data digest equals another sequence's."""
    newly_excluded_count: int = 0
    """The number of stored participants whom the import excluded."""
    unmatched_model_count: int = 0
    """The number of new sequences of models whose script no participant has."""


def compute_id_digests(identity: str, sequence_label: str) -> set[str]:
    """Return the id digest for each Unicode form of `identity`, since a stored digest covers only one form."""
    spellings = {identity, unicodedata.normalize("NFC", identity), unicodedata.normalize("NFD", identity)}
    return {compute_digest(spelling.lower(), sequence_label) for spelling in spellings}


def compute_id_digest(identity: str, sequence_label: str, model: str) -> str:
    if model:
        return compute_digest(fold_identifier(identity), sequence_label, fold_identifier(model))
    return compute_digest(identity.lower(), sequence_label)


def load_id_digests(study_name: str) -> set[str]:
    """Return the id digest of each stored sequence, including those of erased participants."""
    with begin_read() as connection:
        if not has_study(connection, study_name):
            return set()
        digests = import_store.list_digests(connection, fetch_study(connection, study_name).id)
    return {digest.split()[1] for digest in digests}


def _get_data_digest(digest: str) -> str:
    return digest.split()[0]


def describe_sequence(sequence: ImportedSequence) -> str:
    participant = f"participant {sequence.identity!r}"
    if sequence.model:
        participant = f"model {sequence.model!r}" + (f" as {participant}" if sequence.identity else "")
    return f"sequence {sequence.label!r} of {participant}" if sequence.label else participant


def _require_same_task(stored_study: Study, requested_study: Study) -> None:
    name = stored_study.name
    if stored_study.dataset:
        raise UserError(f"The study {name!r} belongs to a public data set; import into a study with another name.")
    if not stored_study.imported:
        raise UserError(f"The study {name!r} collects its own data; import into a study with another name.")
    (stored_task,) = stored_study.dump_design()["task"]
    (requested_task,) = requested_study.dump_design()["task"]
    for setting, stored_value in stored_task.items():
        if stored_value != requested_task.get(setting):
            raise UserError(
                f"The study {name!r} was imported with {setting} = {stored_value}, and these data have "
                f"{requested_task.get(setting)}; import them with the same options, or under another name."
            )


def _describe_conflict(stored: StoredStudy, sequence: ImportedSequence) -> str:
    return (
        f"The study {stored.study.name!r} already has {describe_sequence(sequence)}, with other data or other "
        "columns, so nothing was imported."
    )


def _classify_model_sequences(
    connection: Connection, stored: StoredStudy, sequences: Sequence[ImportedSequence]
) -> DeduplicationResult:
    stored_digests = set(import_store.list_model_digests(connection, stored.id))
    stored_id_digests = {digest.split()[1] for digest in stored_digests}
    result = DeduplicationResult()
    for sequence in sequences:
        if sequence.digest in stored_digests:
            result.duplicates.append(sequence)
        elif sequence.digest.split()[1] in stored_id_digests:
            raise UserError(f"{_describe_conflict(stored, sequence)} Give the model or the study another name.")
        else:
            result.new.append(sequence)
    return result


def classify_sequences(
    connection: Connection, stored: StoredStudy, study: Study, sequences: Sequence[ImportedSequence]
) -> DeduplicationResult:
    """Compare `sequences` with the stored ones. Raise UserError if one has a stored id but other data."""
    _require_same_task(stored.study, study)
    stored_sequences = import_store.list_sequences(connection, stored.id)
    digests_by_key = {
        (row.folded_identity, row.sequence): row.digest for row in stored_sequences if row.folded_identity
    }
    stored_digests = {row.digest for row in stored_sequences if row.folded_identity}
    erased_digests = {row.digest for row in stored_sequences if not row.folded_identity}
    has_label_by_id = {folded_identity: bool(label) for folded_identity, label in digests_by_key}
    result = _classify_model_sequences(connection, stored, [sequence for sequence in sequences if sequence.model])
    for sequence in (sequence for sequence in sequences if not sequence.model):
        folded_identity, has_label = fold_identifier(sequence.identity), bool(sequence.label)
        equivalent_digests = {
            f"{_get_data_digest(sequence.digest)} {id_digest}"
            for id_digest in compute_id_digests(sequence.identity, sequence.label)
        }
        is_split_differently = has_label_by_id.get(folded_identity, has_label) != has_label
        if equivalent_digests & stored_digests:
            result.duplicates.append(sequence)
        elif equivalent_digests & erased_digests:
            result.erased.append(sequence)
        elif (folded_identity, sequence.label) in digests_by_key or is_split_differently:
            raise UserError(
                f"{_describe_conflict(stored, sequence)} Import under another name, leave that person out with "
                f"{format_option_name('where')}, or erase them first."
            )
        else:
            result.new.append(sequence)
    all_digests = [*(sequence.digest for sequence in result.new if not sequence.model), *digests_by_key.values()]
    data_digest_counts = Counter(map(_get_data_digest, all_digests))
    result.anonymous_copy_count = sum(
        sequence.identity.startswith(ANONYMOUS_ID_PREFIX) and data_digest_counts[_get_data_digest(sequence.digest)] > 1
        for sequence in result.new
        if not sequence.model
    )
    return result


def deduplicate_sequences(study: Study, sequences: Sequence[ImportedSequence]) -> DeduplicationResult:
    """Classify `sequences` as `save_import` would, without writing to the store."""
    with begin_read() as connection:
        if has_study(connection, study.name):
            return classify_sequences(connection, fetch_study(connection, study.name), study, sequences)
    return DeduplicationResult(list(sequences))
