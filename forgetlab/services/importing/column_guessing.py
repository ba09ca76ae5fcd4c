"""Giving roles to columns by their names, and detecting a guessed answer column that contradicts the scores."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.core.tables import (
    create_missing_column_error,
    find_column,
    has_column,
    map_texts,
    normalize_header,
    to_text_cells,
)
from forgetlab.services.importing.column_mapping import (
    SCORED_TASKS,
    ColumnMapping,
    format_option_name,
    get_default_columns,
    get_required_roles,
)
from forgetlab.services.importing.recoding import normalize_code
from forgetlab.services.importing.replay_script import ReplayScript
from forgetlab.services.importing.study_builder import guess_format_options

RESPONSE_NAME_PATTERN = re.compile(
    r"(?!.*(corr|expect|target|true))(.*[_.])?(resp(onse)?|typed|guess|said|given|choice|key_?press|recall(ed)?|reply)"
    r"([_.].*)?"
)
"""Matches the normalized names of columns that usually hold what a person answered."""


def _guess_options(mapping: ColumnMapping, header: pd.DataFrame) -> dict[str, Any]:
    ignored_names = set(map(normalize_header, mapping.ignore))
    header = pd.DataFrame(columns=[name for name in header.columns if normalize_header(name) not in ignored_names])
    is_superseded = {
        "participant": mapping.anonymous,
        "truth": len(mapping.estimate) > 1,
        "rt_ms": mapping.rt_s,
        "answer": normalize_header(mapping.target) == "answer",
    }
    default_columns = get_default_columns(mapping.task)
    if mapping.task == "trials" and not mapping.correct and not has_column(header, "correct"):
        default_columns["target"] = "target"
    options: dict[str, Any] = {
        role: name
        for role, name in default_columns.items()
        if not getattr(mapping, role) and not is_superseded.get(role) and has_column(header, name)
    }
    return options | guess_format_options(mapping, header)


def _format_guesses(options: dict[str, Any]) -> dict[str, str]:
    return {
        role: value if isinstance(value, str) else ", ".join(value) for role, value in options.items() if role != "keep"
    }


def guess_columns(mapping: ColumnMapping, column_names: Sequence[str]) -> dict[str, str]:
    """Return the column that an import takes by its name, for each role that `mapping` leaves empty."""
    return _format_guesses(_guess_options(mapping, pd.DataFrame(columns=list(column_names))))


def complete_mapping(mapping: ColumnMapping, column_names: Sequence[str]) -> tuple[ColumnMapping, dict[str, str]]:
    """Return `mapping` with the guessed columns, and `guess_columns`. Raise UserError if a column is missing."""
    header = pd.DataFrame(columns=list(column_names))
    options = _guess_options(mapping, header)
    with convert_validation_errors():
        mapping = ColumnMapping.model_validate(mapping.model_dump() | options)
    for name in (*mapping.list_columns(), *mapping.ignore):
        if not has_column(header, name):
            raise create_missing_column_error(header, name)
    if not (mapping.participant or mapping.anonymous or mapping.model_name):
        raise UserError(
            f"Say which column is 'participant': give {format_option_name('participant', 'COLUMN')}, or "
            f"{format_option_name('anonymous')} if each file or block is one person."
        )
    for role in get_required_roles(mapping.task):
        if role != "correct" and not getattr(mapping, role):
            raise UserError(f"Say which column is {role!r}: give {format_option_name(role, 'COLUMN')}.")
    if mapping.task in SCORED_TASKS and not mapping.correct:
        _require_scorer_columns(mapping)
    if not mapping.correct and mapping.answer and normalize_header(mapping.answer) == normalize_header(mapping.target):
        raise UserError(f"The column {mapping.answer} cannot be both the answer and the target.")
    return mapping, _format_guesses(options)


def _require_scorer_columns(mapping: ColumnMapping) -> None:
    roles = ("answer",) if mapping.task == "recognition" else ("answer", "target")
    if missing_roles := [role for role in roles if not getattr(mapping, role)]:
        options = " and ".join(format_option_name(role, "COLUMN") for role in missing_roles)
        raise UserError(
            f"Say which column is 'correct': give {format_option_name('correct', 'COLUMN')}; or, to have the answers "
            f"scored, give {options}."
        )
    if mapping.task == "paired-associates" and not mapping.study_rows:
        raise UserError(
            "Without scores, a studied pair cannot be told from a test with an empty answer; give "
            f"{format_option_name('study_rows', 'COLUMN=VALUE')}."
        )


class AnswerKeyDetector:
    """Collects evidence, over all files, that the column guessed for `answer` holds the answer key."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._normalize_code = cache(normalize_code)
        self._error_count = 0
        self._errors_equal_to_target = 0
        self._score_counts: dict[str, Counter[tuple[bool, bool]]] = {}
        """By response column: the row count for each pair of the score and whether the two columns are equal."""

    def add_script(self, script: ReplayScript) -> None:
        for index, score in enumerate(script.columns["correct"]):
            if score != 0:
                continue
            targets = script.events[index].event.targets
            if len(targets) == 1 and targets[0].text:
                answer, target = str(script.answers[index]), script.get_target_text(index, targets[0])
                self._error_count += 1
                self._errors_equal_to_target += self._normalize_code(answer) == self._normalize_code(target)

    def add_table(self, file_table: pd.DataFrame, parsed_table: pd.DataFrame) -> None:
        """Compare the answers of `parsed_table` with each column of `file_table` that is named like a response."""
        scored_rows = parsed_table[["correct", "answer"]].dropna(subset="correct")
        for name in dict.fromkeys(map(str, file_table.columns)):
            if RESPONSE_NAME_PATTERN.fullmatch(normalize_header(name)) and list(file_table.columns).count(name) == 1:
                responses = to_text_cells(file_table[find_column(file_table, name)].loc[scored_rows.index])
                is_equal = map_texts(responses, normalize_code) == map_texts(scored_rows["answer"], normalize_code)
                pairs = pd.DataFrame({"is_correct": scored_rows["correct"] == 1, "is_equal": is_equal})
                pair_counts: dict[Any, int] = pairs.value_counts().to_dict()
                self._score_counts.setdefault(name, Counter()).update(pair_counts)

    def _describe_evidence(self) -> str:
        if self._errors_equal_to_target > self._error_count / 2:
            return (
                f"it equals the target in {self._errors_equal_to_target:,} of the {self._error_count:,} rows that are "
                "scored wrong"
            )
        for name, counts in self._score_counts.items():
            if counts[True, True] > counts[True, False] and counts[False, False] > counts[False, True]:
                return f"the column {name} equals it in rows that are scored correct, and not in the others"
        return ""

    def require_consistency(self) -> None:
        if evidence := self._describe_evidence():
            raise UserError(
                f"The column {self._column} was taken by its name for people's answers, but seems to hold the key: "
                f"{evidence}. Give the answers with {format_option_name('answer', 'COLUMN')}, or give "
                f"{format_option_name('ignore', self._column)}."
            )
