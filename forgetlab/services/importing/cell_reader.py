"""Reading the columns that a mapping names, as text, stimuli or numbers."""

import html
import re

import numpy as np
import pandas as pd

from forgetlab.core.tables import (
    Sheet,
    find_column,
    has_column,
    map_distinct_cells,
    map_texts,
    normalize_header,
    parse_numbers,
    require_cells,
    to_text_cells,
)
from forgetlab.services.importing.cells import replace_pattern
from forgetlab.services.importing.column_mapping import ColumnMapping
from forgetlab.services.importing.recoding import parse_recodings, recode_cells

HTML_TAG_PATTERN = re.compile(r"</?[A-Za-z][^<>]*>")


def _strip_html(text: str) -> str:
    return " ".join(html.unescape(HTML_TAG_PATTERN.sub(" ", text)).split())


def _clean_cells(cells: pd.Series) -> pd.Series:
    return to_text_cells(cells).str.replace("\0", "")


class CellReader:
    """The recoded cells of `sheet`, in the rows of `index`. Missing columns read as empty."""

    def __init__(self, sheet: Sheet, mapping: ColumnMapping) -> None:
        self.sheet, self.mapping = sheet, mapping
        self.index = sheet.table.index
        """The numbers of the rows that have not been skipped."""
        self.infinite_rows: dict[str, list[int]] = {}
        """The numbers of the rows whose infinite value was read as empty, by column."""
        self._empty_cells = pd.Series("", self.index, "str")
        self._raw_cells = {name: self._read_column(name) for name in mapping.list_columns()}
        self._cells_by_column = dict(self._raw_cells)
        self._unmapped_masks: dict[str, pd.Series] = {}
        recodings = parse_recodings(mapping.map)
        for name, cells in self._raw_cells.items():
            if values_by_code := recodings.get(normalize_header(name)):
                self._cells_by_column[name], self._unmapped_masks[name] = recode_cells(cells, values_by_code)

    def _read_column(self, name: str) -> pd.Series:
        if not has_column(self.sheet.table, name):
            return self._empty_cells.loc[self.index].rename(name)
        return map_distinct_cells(self.sheet.table[find_column(self.sheet.table, name)], _clean_cells)

    def get_cells(self, name: str) -> pd.Series:
        """Return the text of the column `name` in the remaining rows; empty text if `name` is empty."""
        cells = self._cells_by_column[name] if name else self._empty_cells
        return cells.copy(deep=False) if len(cells) == len(self.index) else cells.loc[self.index]

    def parse_stimuli(self, *names: str) -> pd.Series:
        """Return each row's first non-empty cell among the columns `names`, without the HTML that jsPsych stores."""
        stimuli = self.get_cells("")
        for cells in map(self.get_cells, filter(None, names)):
            stimuli = stimuli.mask(stimuli == "", map_texts(cells, _strip_html))
        return stimuli

    def parse_number_column(
        self, name: str, low: float = -np.inf, high: float = np.inf, rule: str = "", *, is_required: bool = False
    ) -> pd.Series:
        """Parse the column `name`, and raise UserError with `rule` for a value outside [low, high].

        PsychoPy writes a list where it may store several key presses; its first element is the response.
        Unless `is_required`, an infinite value, which usually marks a timeout, becomes NaN.
        """
        cells = self.get_cells(name)
        values = parse_numbers(replace_pattern(cells, r"^\[([^,\]]*).*\]$"), allow_infinite=not is_required)
        if (is_infinite := np.isinf(values)).any():
            self.infinite_rows[name] = values.index[is_infinite].tolist()
            values = values.mask(is_infinite)
        require_cells(cells, ~((values < low) | (values > high)), rule)
        return values
