"""Parsing and validating the selected rows of a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from forgetlab.analysis.levels import CONDITION_NAME_PATTERN
from forgetlab.core import tables
from forgetlab.core.errors import UserError
from forgetlab.core.tables import (
    is_filled,
    normalize_header,
    parse_booleans,
    require_cells,
)
from forgetlab.services.importing.cells import strip_zero_decimals
from forgetlab.services.importing.column_mapping import (
    SEQUENCE_TASKS,
    TEXT_ROLES,
    ColumnMapping,
    format_option_name,
    parse_row_filters,
)
from forgetlab.services.importing.drift_columns import parse_die_columns, parse_gaussian_columns
from forgetlab.services.importing.missing_labels import (
    MISSING_LABELS,
    clean_answers,
    find_word_labels,
)
from forgetlab.services.importing.recoding import WILDCARD
from forgetlab.services.importing.row_selection import SelectedRows

MAX_LAG = 10**9
MODEL_NAME_PATTERN = re.compile(r"(model|llm)(_?(name|id))?")
FULLY_RECODED_ROLES = ("correct", "answer", "target", "foil")
"""An unmapped value in these roles could give a wrong score, so it is an error. In other columns it is reported."""
MAX_LISTED_VALUES = 8


class ParsedRows(SelectedRows):
    """`table` has a column for each role, and the file's row numbers as its index. Missing columns read as empty."""

    def __init__(
        self, sheet: tables.Sheet, mapping: ColumnMapping, guessed_roles: Collection[str], block_counts: Counter[str]
    ) -> None:
        super().__init__(sheet, mapping, block_counts)
        self._guessed_roles = guessed_roles
        self._check_unmapped_values()
        self.table = self._build_table()
        self._note_dropped_conditions()

    def _check_unmapped_values(self) -> None:
        """Studied rows are exempt, since their key presses are no answers."""
        strict_columns = {getattr(self.mapping, role) for role in FULLY_RECODED_ROLES}
        is_test = ~self._match_study_rows()
        for name, is_unmapped in self._unmapped_masks.items():
            cells = self.get_cells(name)
            is_unmapped_test = is_unmapped.loc[self.index] & is_test
            if not is_unmapped_test.any():
                continue
            values = ", ".join(repr(value[:30]) for value in cells[is_unmapped_test].unique()[:MAX_LISTED_VALUES])
            if name in strict_columns:
                rule = (
                    f"{format_option_name('map')} has no entry for {values}; add one for each, or give "
                    f"{format_option_name('map', f'{name}:{WILDCARD}={WILDCARD}')} to keep the other values"
                )
                require_cells(cells, ~is_unmapped_test, rule)
            self.notes.append(f"Values of {name} that have no mapping, and are unchanged: {values}.")

    @contextmanager
    def _explain_guess(self, role: str) -> Iterator[None]:
        """Add to a UserError how to clear the column of `role`, if it was guessed."""
        try:
            yield
        except UserError as error:
            if role not in self._guessed_roles:
                raise
            option = format_option_name("ignore", getattr(self.mapping, role))
            raise UserError(f"{error} It was taken by its name; to clear it, give {option}.") from None

    def _note_dropped_conditions(self) -> None:
        """Name each condition or model column that is dropped, since no analysis can separate its values afterwards."""
        mapping = self.mapping
        filter_columns = [row_filter.column for row_filter in parse_row_filters(mapping.where)]
        handled_columns = [*mapping.keep, mapping.sequence, mapping.condition, mapping.model_column, *filter_columns]
        handled_names = set(map(normalize_header, handled_columns))
        for column_index, name in enumerate(map(str, self.sheet.table.columns)):
            if CONDITION_NAME_PATTERN.fullmatch(name):
                options = f"{format_option_name('keep')} or {format_option_name('condition')}"
                note = f"The column {name!r} is not kept, so analyses pool its values; give it with {options}."
            elif MODEL_NAME_PATTERN.fullmatch(normalize_header(name)) and not mapping.has_models:
                option = format_option_name("model_column", name)
                note = f"Every row counts as a person's; if the column {name!r} names models, give {option}."
            else:
                continue
            cells = self.sheet.table.iloc[:, column_index].loc[self.index]
            if normalize_header(name) not in handled_names and is_filled(cells).any():
                self.notes.append(note)

    def _build_sequence_labels(self) -> pd.Series:
        """In an export, `script` also separates sequences: a model's, and those of a person who has several.

        Labels are part of digests, so people's trials stay one sequence unless they are replayed or matched to models.
        """
        mapping = self.mapping
        labels = strip_zero_decimals(self.get_cells(mapping.sequence))
        if not self._is_export or normalize_header(mapping.sequence) == "script":
            return labels
        scripts = strip_zero_decimals(self._read_column("script")).loc[self.index]
        is_split = self.models.loc[self.index] != ""
        if mapping.task != "trials" or mapping.has_models:
            keys = [is_split, self.identities.loc[self.index], labels]
            is_split = is_split | (scripts.groupby(keys).transform("nunique") > 1)
        return labels.mask(is_split, (scripts + " " + labels).str.strip())

    def _parse_conditions(self) -> pd.Series:
        column = self.mapping.condition
        cells = self.get_cells(column)
        is_missing = cells.isin(self._missing_labels)
        for label in cells[is_missing].unique():
            option = format_option_name("map", f"{column}:{label}=NAME")
            self.notes.append(f"{label} in {column} was read as empty; if it is a condition, give {option}.")
        return strip_zero_decimals(cells.mask(is_missing, ""))

    def _build_table(self) -> pd.DataFrame:
        mapping = self.mapping
        sequence_labels = self._build_sequence_labels()
        table = pd.DataFrame({"identity": self.identities.loc[self.index], "sequence": sequence_labels})
        table["excluded"] = self.exclusion_reasons.loc[self.index]
        table["model"] = self.models.loc[self.index]
        table["condition"] = self._parse_conditions()
        with self._explain_guess("order"):
            table["order"] = self.parse_number_column(mapping.order, is_required=True)
            if mapping.order:
                rule = f"{format_option_name('order')} needs a number in every row"
                require_cells(self.get_cells(mapping.order), table["order"].notna(), rule)
        with self._explain_guess("rt_ms"):
            rt_ms = (
                1000 * self.parse_number_column(mapping.rt_s)
                if mapping.rt_s
                else self.parse_number_column(mapping.rt_ms)
            )
        table["rt_ms"] = rt_ms.round(3)
        # A kept column that also has a role keeps its own values, such as the ratings behind recoded scores.
        role_names = set(map(normalize_header, mapping.list_role_columns())) - {normalize_header(mapping.sequence)}
        kept_columns = {
            f"kept {key}": strip_zero_decimals(
                self._raw_cells[name].loc[self.index] if normalize_header(name) in role_names else self.get_cells(name)
            )
            for key, name in mapping.get_kept_columns().items()
        }
        match mapping.task:
            case "gaussian":
                task_columns = parse_gaussian_columns(self)
            case "die":
                task_columns = parse_die_columns(self)
            case _:
                task_columns = self._parse_scored_columns()
        return table.assign(**task_columns, **kept_columns)

    def _parse_scored_columns(self) -> dict[str, pd.Series]:
        mapping = self.mapping
        scores, is_study = self.get_cells(mapping.correct), self._match_study_rows()
        answers, targets = self.get_cells(mapping.answer), self.parse_stimuli(mapping.target)
        is_sequence_task = mapping.task in SEQUENCE_TASKS
        if mapping.correct and not mapping.study_rows and not is_sequence_task:
            is_study = ~is_filled(scores)
        correct = self._parse_scores(scores.mask(is_study, ""))
        is_scored = correct.notna()
        if mapping.uses_scorer and not is_sequence_task:
            word_labels = find_word_labels(targets[is_study] if mapping.task == "paired-associates" else targets)
            if mapping.task == "recognition":
                word_labels = set()
            targets = strip_zero_decimals(targets.mask(targets.isin(MISSING_LABELS - word_labels), ""))
            answers = clean_answers(answers, word_labels)
            is_scored = ~is_study
            if mapping.task == "recognition":
                if mapping.target:
                    is_scored &= (answers != "") | is_filled(targets)
                answers = self._parse_judgments(answers.where(is_scored, ""))
        with self._explain_guess("lag"):
            lag_rule = f"a lag lies from 0 to {MAX_LAG:,}; leave it empty for a new item"
            lags = self.parse_number_column(mapping.lag, 0, MAX_LAG, lag_rule)
            unit_rule = f"a lag counts events; for seconds, use {format_option_name('delay_s')}"
            require_cells(self.get_cells(mapping.lag), ~(lags % 1 > 0), unit_rule)
        with self._explain_guess("delay_s"):
            delays_s = self.parse_number_column(mapping.delay_s, 0, rule="a delay cannot be negative")
        with self._explain_guess("foil"):
            foils = parse_booleans(self.get_cells(mapping.foil))
        columns = {
            "is_study": is_study,
            "is_scored": is_scored,
            "correct": correct,
            "lag": lags,
            "delay_s": delays_s,
            "foil": foils,
            "cue": self.parse_stimuli(*mapping.cue),
            "target": targets,
            "answer": answers,
        }
        if mapping.task == "recognition" and not mapping.target:
            columns["stated_label"] = self._read_stated_labels()
        return columns | self._parse_sequence_columns(columns) if is_sequence_task else columns

    def _read_stated_labels(self) -> pd.Series:
        """Return "old" or "new" where a column `target` without a role holds it, and empty text elsewhere."""
        if "target" in map(normalize_header, self.mapping.ignore):
            return self.get_cells("")
        labels = self._read_column("target").loc[self.index].str.lower()
        return labels.where(labels.isin(["old", "new"]), "")

    def _parse_sequence_columns(self, scored_columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """Return the text of SEQUENCE_TASKS, where an empty cell decides what kind of event a row is."""
        texts = {role: self.get_cells(getattr(self.mapping, role)) for role in TEXT_ROLES}
        texts |= {role: scored_columns[role] for role in ("cue", "target")}
        texts = {role: strip_zero_decimals(cells.mask(cells.isin(["NA", "NaN"]), "")) for role, cells in texts.items()}
        answers, cues = scored_columns["answer"], scored_columns["cue"]
        word_labels = find_word_labels(pd.concat([texts["cue"], texts["target"]])) - self._missing_labels
        if self.mapping.task == "free-recall":
            word_labels |= find_word_labels(cues[scored_columns["is_study"]]) - self._missing_labels
            texts["cue"] = texts["cue"].mask(cues.isin(word_labels), cues)
        option_cells = zip(answers.tolist(), texts["options"].tolist(), strict=True)
        is_option = [answer in MISSING_LABELS and answer in cell for answer, cell in option_cells]
        return texts | {"answer": answers.where(np.array(is_option, bool), clean_answers(answers, word_labels))}

    def _parse_scores(self, cells: pd.Series) -> pd.Series:
        with self._explain_guess("correct"):
            try:
                return parse_booleans(cells)
            except UserError as error:
                option = format_option_name("map", f"{self.mapping.correct}:FROM=TO")
                raise UserError(f"{error} Recode other values with {option}.") from None

    def _parse_judgments(self, answers: pd.Series) -> pd.Series:
        judgments = answers.str.lower().where(is_filled(answers), "")
        option = format_option_name("map", f"{self.mapping.answer}:FROM=old")
        require_cells(answers, judgments.isin(["old", "new", ""]), f"an answer is old or new; recode it with {option}")
        return judgments
