"""Formatting and comparing a sheet's text cells."""

from collections.abc import Iterator, Sequence

import pandas as pd

from forgetlab.core.identifiers import fold_identifier
from forgetlab.core.tables import is_filled, map_distinct_cells, map_texts, to_text_cells
from forgetlab.services.importing.recoding import ZERO_DECIMALS_PATTERN

DIGEST_CHUNK_CELLS = 1_000_000


def iterate_text_rows(table: pd.DataFrame) -> Iterator[list[str]]:
    """Yield each row as `to_text_cells` formats it. One call for many columns keeps wide tables fast."""
    chunk_row_count = max(1, DIGEST_CHUNK_CELLS // max(1, table.shape[1]))
    for start in range(0, len(table), chunk_row_count):
        cells = table.iloc[start : start + chunk_row_count].to_numpy(object)
        yield from to_text_cells(pd.Series(cells.ravel(), dtype=object)).to_numpy(object).reshape(cells.shape).tolist()


def strip_zero_decimals(cells: pd.Series) -> pd.Series:
    """Turn "1.0" into "1". pandas and R write the former in an integer column that has missing values."""
    return replace_pattern(cells, ZERO_DECIMALS_PATTERN)


def replace_pattern(cells: pd.Series, pattern: str) -> pd.Series:
    """Replace each match of `pattern` by its first group."""
    return map_distinct_cells(cells, lambda texts: texts.str.replace(pattern, r"\1", regex=True))


def fold_cells(cells: pd.Series) -> pd.Series:
    return map_texts(cells, fold_identifier)


def match_cells(cells: pd.Series, values: Sequence[str]) -> pd.Series:
    """Return whether each cell is among `values`, ignoring letter case, Unicode form and zero decimals."""
    folded_values = fold_cells(strip_zero_decimals(pd.Series(values, dtype="str")))
    is_match = map_distinct_cells(cells, lambda texts: fold_cells(strip_zero_decimals(texts)).isin(folded_values))
    return is_match | ~is_filled(cells) if "" in values else is_match
