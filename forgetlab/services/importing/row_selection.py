"""Choosing the rows of a sheet to import, with a reason for each that is skipped, and their participant or model."""

from collections import Counter, defaultdict

import pandas as pd

from forgetlab.core import tables
from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.core.tables import (
    is_filled,
    normalize_header,
    require_cells,
)
from forgetlab.services.importing.cell_reader import CellReader
from forgetlab.services.importing.cells import fold_cells, iterate_text_rows, match_cells, strip_zero_decimals
from forgetlab.services.importing.column_mapping import (
    DRIFT_TASKS,
    SEQUENCE_TASKS,
    ColumnMapping,
    RowFilter,
    format_option_name,
    parse_row_filters,
)
from forgetlab.services.importing.deduplication import ANONYMOUS_ID_PREFIX
from forgetlab.services.importing.missing_labels import (
    MISSING_LABELS,
    find_missing_labels,
)
from forgetlab.services.redaction import has_withdrawn

PLACEHOLDER_ID_PATTERN = r"(?i)undefined|\{\{.*\}\}|%\w+%"
HUMAN_LABELS = ("human", "humans", "people", "person")
"""The values of the model column, besides missing ones, that mark a person's row."""


class SelectedRows(CellReader):
    """`index` holds the rows to import. `identities`, `models` and `exclusion_reasons` cover every row."""

    def __init__(self, sheet: tables.Sheet, mapping: ColumnMapping, block_counts: Counter[str]) -> None:
        """`block_counts` counts the anonymous blocks of one import by digest, and is updated."""
        super().__init__(sheet, mapping)
        self._block_counts = block_counts
        self.skipped_counts: dict[str, int] = {}
        self.notes: list[str] = []
        self._missing_labels = find_missing_labels(sheet.table, mapping)
        self._select_rows()

    def _skip_rows(self, mask: pd.Series, reason: str) -> None:
        mask = mask.loc[self.index]
        if row_count := int(mask.sum()):
            self.skipped_counts[reason] = row_count
            self.index = self.index[~mask]

    def _match_filter(self, row_filter: RowFilter) -> pd.Series:
        """Filters compare the file's own values, before any recoding."""
        cells = self._raw_cells[row_filter.column].loc[self.index]
        return match_cells(cells, row_filter.values) != row_filter.is_negated

    def _match_study_rows(self) -> pd.Series:
        """Return whether each row matches `mapping.study_rows`. If that is empty, no row does."""
        is_match = pd.Series(bool(self.mapping.study_rows), self.index)
        for row_filter in parse_row_filters(self.mapping.study_rows):
            is_match &= self._match_filter(row_filter)
        return is_match

    def _parse_model_names(self) -> pd.Series:
        """Return each row's model, which is empty for a person."""
        if not self.mapping.model_column:
            return pd.Series(self.mapping.model_name, self.index, "str")
        cells = self.get_cells(self.mapping.model_column)
        return cells.where(is_filled(cells, empty_values=HUMAN_LABELS), "")

    def _require_single_run(self) -> None:
        run_ids = strip_zero_decimals(self._read_column("run")).loc[self.index]
        for model, model_run_ids in run_ids.groupby(self.models.loc[self.index]).unique().items():
            if model and len(model_run_ids) > 1:
                raise UserError(
                    f"This export has the runs {', '.join(model_run_ids)} of the model {model!r}, which would be "
                    f"pooled; keep one, or name the models with {format_option_name('model_column', 'run')}."
                )

    def _select_rows(self) -> None:
        mapping = self.mapping
        self.exclusion_reasons = self.get_cells("")
        population = self._read_column("population").str.lower()
        # A user's file may have the column `population` too, and an export may lack its other columns.
        population_values = set(population.unique()) - {""}
        self._is_export = is_export = bool(population_values) and population_values <= {"human", "model"}
        self.models = self._parse_model_names()
        self._skip_rows((population == "model") & (self.models == ""), "population is model")
        if is_export:
            reasons = self._read_column("excluded")
            self.exclusion_reasons = reasons.where(is_filled(reasons, empty_values=tables.FALSE_VALUES), "")
        self.identities = self._resolve_identities()
        is_withdrawn = has_withdrawn(self.exclusion_reasons)
        self.withdrawn_ids = set(self.identities.loc[self.index][is_withdrawn])
        self._skip_rows(is_withdrawn, "the participant withdrew")
        for row_filter in parse_row_filters(mapping.where):
            self._skip_rows(~self._match_filter(row_filter), row_filter.describe_rejection())
        if is_export:
            self._require_single_task()
            self._require_single_run()
        if mapping.task in DRIFT_TASKS:
            outcomes = self.get_cells(mapping.outcome)
            has_outcome, has_estimate = is_filled(outcomes), is_filled(self.get_cells(mapping.estimate[0]))
            require_cells(outcomes, has_outcome | ~has_estimate, "an estimate needs its outcome")
            self._skip_rows(~has_outcome, f"{mapping.outcome} is empty")
        elif mapping.task == "trials":
            if mapping.correct:
                self._skip_rows(~is_filled(self.get_cells(mapping.correct)), f"{mapping.correct} is empty")
            else:
                self._skip_rows_without_target()
        elif mapping.task not in SEQUENCE_TASKS:
            self._skip_rows(self.parse_stimuli(*mapping.cue) == "", f"{' and '.join(mapping.cue)} is empty")
        self._skip_rows((self.identities == "") & (self.models == ""), f"{mapping.participant} is empty")
        if mapping.sequence:
            self._skip_rows(self.get_cells(mapping.sequence) == "", f"{mapping.sequence} is empty")

    def _skip_rows_without_target(self) -> None:
        """A label such as NA as both target and answer is a word only if a lag or a delay makes the row a test."""
        mapping = self.mapping
        targets, answers = self.get_cells(mapping.target), self.get_cells(mapping.answer)
        has_lag = is_filled(self.get_cells(mapping.lag)) | is_filled(self.get_cells(mapping.delay_s))
        is_missing = targets.isin(self._missing_labels) | (
            targets.isin(MISSING_LABELS) & (answers == targets) & ~has_lag
        )
        self._skip_rows(targets == "", f"{mapping.target} is empty")
        self._skip_rows(is_missing, f"{mapping.target} is {' or '.join(targets[is_missing].unique())}")

    def _require_single_task(self) -> None:
        task_labels = self._read_column("task").loc[self.index].unique()
        if len(task_labels) > 1:
            raise UserError(
                f"This export has the tasks {', '.join(task_labels)}, which would be pooled into one curve; import "
                f"one at a time, with {format_option_name('where', f'task={task_labels[0]}')}."
            )

    def _resolve_identities(self) -> pd.Series:
        """Return each row's participant id.

        In a block with exactly one id, blank rows get that id. A block with no id is named after its content digest.
        """
        cells, blocks = self.get_cells(self.mapping.participant), self.sheet.blocks
        ids = strip_zero_decimals(cells).where(is_filled(cells) & ~cells.str.fullmatch(PLACEHOLDER_ID_PATTERN))
        id_counts = fold_cells(ids).groupby(blocks).transform("nunique")
        inherits_id, is_anonymous = (cells == "") & (id_counts == 1), id_counts == 0
        if inherits_id[self.index].any():
            self.notes.append(f"Rows with no {self.mapping.participant} got the only id in their file or block.")
        ids = ids.mask(inherits_id, ids.groupby(blocks).transform("first"))
        if blocks.nunique() > 1 or is_anonymous.any():
            digests = self._compute_block_digests()
            anonymous_ids = {block: self._allocate_anonymous_id(digest) for block, digest in digests.items()}
            ids = ids.mask(is_anonymous, blocks.map(anonymous_ids).astype("str"))
            is_copy = blocks.isin(digests.index[digests.duplicated()])
            if self.mapping.keep_identical:
                is_copy &= ~is_anonymous
            elif (is_copy & is_anonymous).any():
                option = format_option_name("keep_identical")
                self.notes.append(f"Identical blocks count as one person; if they are several people's, give {option}.")
            self._skip_rows(is_copy, "a copy of an earlier block")
        if self.mapping.participant and is_anonymous.any():
            self.notes.append(f"Where {self.mapping.participant} is empty throughout, a file or block is one person.")
        return ids.fillna("")

    def _allocate_anonymous_id(self, digest: str) -> str:
        """With `keep_identical`, each block after the first with `digest` gets its ordinal as a suffix."""
        self._block_counts[digest] += 1
        ordinal = self._block_counts[digest]
        suffix = f"-{ordinal}" if self.mapping.keep_identical and ordinal > 1 else ""
        return f"{ANONYMOUS_ID_PREFIX}{digest[:12]}{suffix}"

    def _compute_block_digests(self) -> pd.Series:
        """Hash each block's non-empty cells, so that a later export with more columns has the same digests."""
        names = [normalize_header(name) for name in self.sheet.table.columns]
        row_digests = defaultdict(list)
        for block, cells in zip(self.sheet.blocks.tolist(), iterate_text_rows(self.sheet.table), strict=True):
            filled_cells = {name: cell for name, cell in zip(names, cells, strict=True) if cell}
            row_digests[block].append(compute_digest(filled_cells))
        return pd.Series({block: compute_digest(digests) for block, digests in row_digests.items()})
