"""Collecting the sequences of all sheets of one import."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.timing import check_estimate_timing, shift_estimates
from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.core.formatting import format_count
from forgetlab.core.identifiers import fold_identifier
from forgetlab.core.tables import Sheet, find_first_indices, has_column, map_texts
from forgetlab.evaluation.spec import build_imported_run_spec
from forgetlab.services.importing.column_guessing import AnswerKeyDetector
from forgetlab.services.importing.column_mapping import DRIFT_TASKS, ColumnMapping, format_option_name
from forgetlab.services.importing.conditions import MAX_CONDITIONS, fill_conditions, tag_conditions
from forgetlab.services.importing.deduplication import (
    ANONYMOUS_ID_PREFIX,
    ImportedSequence,
    compute_id_digest,
    compute_id_digests,
    describe_sequence,
)
from forgetlab.services.importing.exclusions import find_excluded_responses
from forgetlab.services.importing.preview import PREVIEW_ROW_COUNT, iterate_preview_rows
from forgetlab.services.importing.recognition_checks import RecognitionChecker
from forgetlab.services.importing.record_encoding import RecordEncoder
from forgetlab.services.importing.replay.rows import Columns, iterate_rows
from forgetlab.services.importing.replay_script import ReplayScript
from forgetlab.services.importing.report import ImportReport
from forgetlab.services.importing.response_counts import ResponseCounter
from forgetlab.services.importing.row_parser import MAX_LISTED_VALUES, ParsedRows
from forgetlab.services.importing.script_builder import ScriptBuilder
from forgetlab.services.importing.sequence_splitting import number_groups, split_sequences
from forgetlab.tasks.base import Task
from forgetlab.trials.scoring import Scorer

MAX_ID_LENGTH = 200


def _list_estimate_columns(columns: Columns) -> list[str]:
    return [name for name in columns if name.startswith("estimate")]


def _stack_columns(columns: Columns, names: Sequence[str]) -> np.ndarray:
    return np.column_stack([np.array(columns[name], float) for name in names])


def _shift_responses(columns: Columns) -> Columns:
    """Move each estimate and its response time to the previous row, whose outcome it followed."""
    names = [*_list_estimate_columns(columns), "rt_ms"]
    shifted = shift_estimates(_stack_columns(columns, names), np.zeros(len(columns["row"]), int))
    return columns | dict(zip(names, shifted.T.tolist(), strict=True))


class ImportBatch:
    """The distinct sequences of the sheets added so far, by model, participant id and sequence label."""

    def __init__(
        self, task: Task, mapping: ColumnMapping, report: ImportReport, scorer: Scorer, stored_id_digests: set[str]
    ) -> None:
        self.mapping, self.report = mapping, report
        self.sequences: dict[tuple[str, str, str], ImportedSequence] = {}
        self.preview_rows: list[dict[str, Any]] = []
        self.withdrawn_ids: set[str] = set()
        self.has_lags = False
        self._stored_id_digests = stored_id_digests
        self._script_builder = ScriptBuilder(task, mapping)
        self._record_encoder = RecordEncoder(mapping)
        self._response_counter = ResponseCounter(scorer)
        self._sources: dict[tuple[str, str, str], str] = {}
        self._model_names: dict[str, str] = {}
        self._conditions: set[str] = set()
        # For each drift sequence: a row for each step, with its outcome and then its unshifted estimates.
        self._drift_steps: list[np.ndarray] = []
        has_guessed_answer = "answer" in report.guessed_columns and mapping.correct
        self._key_detector = AnswerKeyDetector(mapping.answer) if has_guessed_answer else None
        self._first_spellings: dict[str, str] = {}
        self._recognition_checker = RecognitionChecker(mapping)
        self._block_counts: Counter[str] = Counter()
        self._copied_sources: dict[str, dict[str, None]] = defaultdict(dict)
        self._filled_condition_count = 0

    def add_sheet(self, source: str, sheet: Sheet) -> None:
        parsed, report = ParsedRows(sheet, self.mapping, self.report.guessed_columns, self._block_counts), self.report
        report.read += len(sheet.table)
        report.skipped_counts.update(parsed.skipped_counts)
        report.notes += parsed.notes
        self.withdrawn_ids |= parsed.withdrawn_ids
        for column, row_numbers in parsed.infinite_rows.items():
            listed_rows = ", ".join(map(str, row_numbers[:MAX_LISTED_VALUES]))
            report.notes.append(
                f"{source}: {column} is infinite in {format_count(len(row_numbers), 'row')}, and was read as empty "
                f"(row {listed_rows}{', …' if len(row_numbers) > MAX_LISTED_VALUES else ''})."
            )
        if self._key_detector:
            self._key_detector.add_table(sheet.table, parsed.table)
        if self.mapping.anonymous and has_column(sheet.table, "participant"):
            report.notes.append("The column participant is not used: each file or block is one person.")
        missing_columns = [name for name in self.mapping.list_columns() if not has_column(sheet.table, name)]
        if missing_columns:
            self._require_answer_column(parsed, missing_columns)
            report.notes.append(f"{source} has no column {', '.join(missing_columns)}.")
        elif parsed.table.empty:
            report.notes.append(f"{source} has no row to import.")
        table = parsed.table.assign(identity=self._resolve_identities(parsed.table))
        if self.mapping.has_models:
            table["model"] = map_texts(table["model"], self._resolve_model)
        for columns in split_sequences(table, self.mapping.order):
            self._add_sequence(source, columns)
        self._response_counter.score_pending_responses()

    def _require_answer_column(self, parsed: ParsedRows, missing_columns: Sequence[str]) -> None:
        """Without these columns, a file's trials would all count as wrong, or a model's as a person's."""
        mapping = self.mapping
        if parsed.table.empty:
            return
        if mapping.uses_scorer and mapping.answer in missing_columns and parsed.table["is_scored"].any():
            raise UserError(f"It has trials but no column {mapping.answer}; add it, or leave the file out.")
        if mapping.model_column in missing_columns:
            self.report.notes.append(f"In a file without the column {mapping.model_column}, every row is a person's.")

    def validate_sequences(self) -> None:
        """Run the checks that need all sheets. They raise UserError, or add a note."""
        mapping = self.mapping
        if self._key_detector:
            self._key_detector.require_consistency()
        self._recognition_checker.require_consistency()
        for source, copies in self._copied_sources.items():
            self.report.notes.append(
                f"Left out as copies of {source}: {', '.join(copies)}. If they are other people's, give "
                f"{format_option_name('keep_identical')}."
            )
        if self._filled_condition_count:
            self.report.notes.append(
                f"{format_count(self._filled_condition_count, 'empty cell')} of {mapping.condition} got the only "
                "condition in their sequence or list."
            )
        if len(self._conditions) > MAX_CONDITIONS:
            raise UserError(
                f"The column {mapping.condition} has {len(self._conditions):,} conditions, and the limit is "
                f"{MAX_CONDITIONS}; give {format_option_name('keep', mapping.condition)} in its place."
            )
        if self._conditions:
            self.report.notes.append(f"Conditions: {', '.join(sorted(self._conditions))}.")
        if self._drift_steps:
            steps = np.concatenate(self._drift_steps)
            sequence_ids = np.repeat(np.arange(len(self._drift_steps)), list(map(len, self._drift_steps)))
            option = format_option_name("estimate_timing")
            if note := check_estimate_timing(steps[:, 0], steps[:, 1:], sequence_ids, mapping.estimate_timing, option):
                self.report.notes.append(note)

    def _resolve_model(self, name: str) -> str:
        """Return the first spelling of the model `name` in this import."""
        if name:
            with convert_validation_errors(f"The model {name[:60]!r}"):
                build_imported_run_spec(name)
        return self._model_names.setdefault(fold_identifier(name), name)

    def _resolve_identities(self, table: pd.DataFrame) -> pd.Series:
        key_indices = number_groups(table, ["identity", "sequence"])
        keys = table[["identity", "sequence"]].iloc[find_first_indices(key_indices)]
        identities = list(
            map(self._resolve_identity, keys["identity"].tolist(), keys["sequence"].tolist(), strict=True)
        )
        return pd.Series(pd.array(identities, "str").take(key_indices), table.index)

    def _resolve_identity(self, identity: str, sequence_label: str) -> str:
        """Return the first spelling of `identity` in this import.

        A study may hold the NFC and NFD spellings as two participants. Those are not merged, so that their rows match
        the stored digests.
        """
        if len(compute_id_digests(identity, sequence_label) & self._stored_id_digests) > 1:
            return identity
        first_spelling = self._first_spellings.setdefault(fold_identifier(identity), identity)
        if first_spelling != identity:
            self.report.notes.append(
                f"Ids that differ only in case or Unicode form are one participant: {first_spelling!r}, {identity!r}."
            )
        return first_spelling

    def _add_sequence(self, source: str, columns: Columns) -> None:
        mapping, row_count = self.mapping, len(columns["row"])
        model, identity, label = key = columns["model"][0], columns["identity"][0], columns["sequence"][0]
        if len(identity) > MAX_ID_LENGTH:
            raise UserError(
                f"Row {columns['row'][0]} of the column {self.mapping.participant} is too long for an id: it has "
                f"{len(identity):,} characters, and the limit is {MAX_ID_LENGTH}."
            )
        filled_condition_count = fill_conditions(columns, mapping) if mapping.condition else 0
        script_columns = _shift_responses(columns) if mapping.estimate_timing == "before" else columns
        script = self._script_builder.build_script(script_columns)
        if not script.events:
            self.report.skipped_counts["nothing is shown in the whole sequence"] += row_count
            return
        conditions: set[str] = set()
        if mapping.condition:
            script, conditions = tag_conditions(script, mapping.condition)
        records, data_digest = self._record_encoder.encode_records(script)
        digest = f"{data_digest} {compute_id_digest(identity, label, model)}"
        sequence = ImportedSequence(
            identity,
            label,
            digest,
            script.encode_events(),
            records,
            self._response_counter.count_responses(script, row_count),
            find_excluded_responses(script),
            model=model,
            condition=next(iter(conditions)) if len(conditions) == 1 else None,
        )
        if key not in self.sequences:
            self.sequences[key], self._sources[key] = sequence, source
            self._conditions |= conditions
            self._filled_condition_count += filled_condition_count
            self.report.notes += script.notes
            self._inspect_rows(columns)
            self._inspect_script(source, script)
            if missing_count := PREVIEW_ROW_COUNT - len(self.preview_rows):
                self.preview_rows += islice(iterate_preview_rows(script, sequence), missing_count)
        elif self.sequences[key].digest == digest:
            self.report.skipped_counts["a copy of rows in another file or sheet"] += row_count
            if identity.startswith(ANONYMOUS_ID_PREFIX):
                self._copied_sources[self._sources[key]][source] = None
        else:
            raise UserError(
                f"It has {describe_sequence(sequence)}, and so has {self._sources[key]}, with other data. If both "
                f"count, tell them apart with {format_option_name('sequence', 'COLUMN')}, such as a session or date."
            )

    def _inspect_rows(self, columns: Columns) -> None:
        """Note gaps in a new sequence's order, and collect its drift steps."""
        mapping = self.mapping
        if mapping.task in DRIFT_TASKS:
            self._drift_steps.append(_stack_columns(columns, ["outcome", *_list_estimate_columns(columns)]))
        if mapping.order and mapping.task != "trials":
            increments = {current - previous for previous, current in pairwise(columns["order"])}
            if len(increments) > 1 and all(increment.is_integer() for increment in increments):
                self.report.notes.append(
                    f"The column {mapping.order} has gaps; lags and steps count only imported rows."
                )

    def _inspect_script(self, source: str, script: ReplayScript) -> None:
        """Validate a new sequence's script, and update the notes and `has_lags`."""
        if self._key_detector:
            self._key_detector.add_script(script)
        if not self.has_lags:
            self.has_lags = any(target.lags for encoded in script.events for target in encoded.event.targets)
        if self.mapping.task != "recognition":
            return
        for row, encoded in zip(iterate_rows(script.columns), script.events, strict=True):
            for target in encoded.event.targets:
                self._recognition_checker.add_probe(source, row, target.text)
            if not encoded.event.targets and not any(map(str.isalnum, row["cue"])):
                self.report.notes.append(
                    f"Rows that show {row['cue']!r} count as events in the lags; if they are fixations, leave them out."
                )
