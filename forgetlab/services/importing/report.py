"""The counts and notes that an import reports."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from forgetlab.core.formatting import format_count
from forgetlab.services.importing.column_mapping import format_option_name
from forgetlab.services.importing.deduplication import DeduplicationResult, ImportedSequence
from forgetlab.services.importing.response_counts import ResponseCounts


@dataclass
class ImportReport:
    read: int = 0
    """The number of rows in the files."""
    skipped_counts: Counter[str] = field(default_factory=Counter)
    """The number of rows that were skipped, by reason."""
    rows: int = 0
    """The number of rows that are new to the study. The counts below cover only participants' new data."""
    participant_count: int = 0
    sequences: int = 0
    responses: int = 0
    correct: int | None = None
    """None for tasks without a correct answer."""
    intrusions: int = 0
    unscored_events: int = 0
    model_responses: Counter[str] = field(default_factory=Counter)
    """The number of new responses by model."""
    model_correct: Counter[str] = field(default_factory=Counter)
    guessed_columns: dict[str, str] = field(default_factory=dict)
    """The column that was taken by its name, by role."""
    skipped_files: dict[str, str] = field(default_factory=dict)
    """The reason for which each file was not read, by name."""
    notes: list[str] = field(default_factory=list)
    preview: pd.DataFrame = field(default_factory=pd.DataFrame)

    def format_summary(self) -> str:
        if not self.rows:
            return "nothing new"
        summaries = [self._format_participant_summary()] if self.participant_count else []
        for model, response_count in self.model_responses.items():
            correct = "" if self.correct is None else f", {self.model_correct[model]:,} of them correct"
            summaries.append(f"{format_count(response_count, 'response')} of the model {model}{correct}")
        return "; ".join(summaries)

    def _format_participant_summary(self) -> str:
        text = f"{format_count(self.responses, 'response')} of {format_count(self.participant_count, 'participant')}"
        if self.sequences != self.participant_count:
            text += f" in {format_count(self.sequences, 'sequence')}"
        if self.correct is not None:
            text += f", {self.correct:,} of them correct"
        if self.intrusions:
            text += f", with {format_count(self.intrusions, 'intrusion')}"
        if self.unscored_events:
            text += f", and {format_count(self.unscored_events, 'row')} shown without a score"
        return text

    def add_result(self, result: DeduplicationResult, *, is_scored: bool) -> None:
        """Set the counts from `result`, add its notes, and remove duplicate notes."""
        skipped = {"already in the study": result.duplicates, "of a participant who was erased": result.erased}
        for reason, sequences in skipped.items():
            self.skipped_counts += Counter({reason: sum(sequence.counts.rows for sequence in sequences)})
        self._add_counts(result.new, is_scored=is_scored)
        self._note_scoring([sequence.counts for sequence in result.new])
        if result.unmatched_model_count:
            self.notes.append(
                f"No participant has the events of {format_count(result.unmatched_model_count, 'sequence')} of the "
                "models. Curves and fits include them; comparisons on matched probes do not."
            )
        if result.newly_excluded_count:
            participants = format_count(result.newly_excluded_count, "participant")
            self.notes.append(f"Already in the study, and now excluded as the file says: {participants}.")
        excluded_count = sum(len(sequence.excluded_responses) for sequence in result.new)
        if excluded_count:
            self.notes.append(f"Excluded in the file, and so in the study: {format_count(excluded_count, 'response')}.")
        if result.anonymous_copy_count:
            copies = format_count(result.anonymous_copy_count, "new sequence")
            self.notes.append(
                f"Exactly the same responses as another person's: {copies} without an id. If a file was imported "
                "before in another form, erase the copy."
            )
        self.notes = list(dict.fromkeys(self.notes))

    def _add_counts(self, sequences: Sequence[ImportedSequence], *, is_scored: bool) -> None:
        human_counts = [sequence.counts for sequence in sequences if not sequence.model]
        self.rows = sum(sequence.counts.rows for sequence in sequences)
        self.participant_count = len({sequence.identity for sequence in sequences if not sequence.model})
        self.sequences = len(human_counts)
        self.responses = sum(counts.responses for counts in human_counts)
        self.correct = sum(counts.correct for counts in human_counts) if is_scored else None
        self.intrusions = sum(counts.intrusions for counts in human_counts)
        self.unscored_events = sum(counts.unscored_events for counts in human_counts)
        for sequence in sequences:
            if sequence.model:
                self.model_responses[sequence.model] += sequence.counts.responses
                self.model_correct[sequence.model] += sequence.counts.correct

    def _note_scoring(self, sequence_counts: Sequence[ResponseCounts]) -> None:
        rescored_count = sum(counts.rescored_responses for counts in sequence_counts)
        if not rescored_count:
            return
        self.notes.append(f"Scored by the study's scorer: {format_count(rescored_count, 'response')}.")
        if empty_count := sum(counts.empty_answers for counts in sequence_counts):
            self.notes.append(f"Counted as wrong: {format_count(empty_count, 'empty answer')}.")
        if not any(counts.correct for counts in sequence_counts):
            option = format_option_name("map", "COLUMN:FROM=TO")
            self.notes.append(f"No answer matches its target. If the answers are codes, recode them with {option}.")
