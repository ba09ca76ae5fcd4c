"""Deciding whether a text cell such as NA or null is a missing value or a word."""

from collections.abc import Set

import pandas as pd

from forgetlab.core.tables import is_filled, normalize_header, to_text_cells
from forgetlab.services.importing.cells import replace_pattern, strip_zero_decimals
from forgetlab.services.importing.column_mapping import SEQUENCE_TASKS, ColumnMapping

MISSING_LABELS = frozenset({"NA", "N/A", "#N/A", "NaN", "nan", "null"})
"""How software writes a missing text value. Unlike in numeric columns, "none" and "-" are always real values."""
NUMBER_OR_BOOLEAN_PATTERN = r"(?i)[-+]?[0-9.,]+(e[-+]?[0-9]+)?|true|false"


def find_missing_labels(table: pd.DataFrame, mapping: ColumnMapping) -> set[str]:
    """Return the MISSING_LABELS that `table` has in a column of numbers or Booleans, where they cannot be words."""
    labels = {"#N/A"}
    if not (mapping.condition or mapping.uses_scorer or mapping.task in SEQUENCE_TASKS):
        return labels
    text_columns = set(map(normalize_header, (*mapping.cue, mapping.target, mapping.answer, mapping.condition)))
    for name, cells in table.items():
        if normalize_header(name) in text_columns or not (is_label := cells.isin(MISSING_LABELS)).any():
            continue
        texts = to_text_cells(cells).drop_duplicates()
        if texts[is_filled(texts)].str.fullmatch(NUMBER_OR_BOOLEAN_PATTERN).all():
            labels.update(cells[is_label].unique())
    return labels


def find_word_labels(stimuli: pd.Series) -> set[str]:
    """Return the MISSING_LABELS that are among `stimuli`, with the same letter case: "na" is not NA."""
    return set(MISSING_LABELS.intersection(stimuli.unique()))


def clean_answers(cells: pd.Series, word_labels: Set[str]) -> pd.Series:
    """Empty the MISSING_LABELS other than `word_labels`, and remove PsychoPy's list of one key and zero decimals."""
    answers = cells.mask(cells.isin(MISSING_LABELS - word_labels), "")
    return strip_zero_decimals(replace_pattern(answers, r"^\['([^']*)'\]$"))
