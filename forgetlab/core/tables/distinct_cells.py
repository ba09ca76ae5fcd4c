"""Applying a rule once to each distinct cell of a long column."""

from collections.abc import Callable, Iterable

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

MIN_FACTORIZED_ROW_COUNT = 1000
SAMPLE_ROW_COUNT = 20_000
MAX_DISTINCT_SHARE = 0.8
"""If more of a sample's cells are distinct, hashing the column costs more than it saves."""


def _is_constant(cells: pd.Series) -> bool:
    """Most columns of the responses have one value, and comparing takes a third of the time of hashing."""
    text = pa.array(cells.array)
    if text.null_count:
        return bool(text.null_count == len(text))
    return bool(text[0] == text[-1] and pc.all(pc.equal(text, text[0])).as_py())


def factorize_cells(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each cell's code, and the cell of each code, in order of first occurrence. A missing cell has one too."""
    if cells.dtype == "str" and len(cells) >= MIN_FACTORIZED_ROW_COUNT and _is_constant(cells):
        return np.zeros(len(cells), np.intp), cells.iloc[:1].reset_index(drop=True)
    codes, distinct_cells = pd.factorize(cells, use_na_sentinel=False)
    return codes, pd.Series(distinct_cells, dtype=cells.dtype, name=cells.name)


def combine_codes(columns: Iterable[tuple[np.ndarray, pd.Series]], row_count: int) -> np.ndarray:
    """Return a code for each row's combination of the factorized `columns`, in order of first occurrence."""
    combined_codes, is_constant = np.zeros(row_count, np.intp), True
    for codes, distinct_cells in columns:
        if len(distinct_cells) > 1:
            combined_codes = codes if is_constant else pd.factorize(combined_codes * len(distinct_cells) + codes)[0]
            is_constant = False
    return combined_codes


def find_first_indices(codes: np.ndarray) -> np.ndarray:
    """Return the index at which each code first occurs. The codes must be numbered in that order, from 0."""
    running_maxima = np.maximum.accumulate(codes)
    return np.searchsorted(running_maxima, np.arange(running_maxima[-1] + 1 if len(codes) else 0))


def map_distinct_cells(cells: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Return `convert(cells)`. In a long text column with repeats, only the first row with each value is converted."""
    if cells.dtype != "str" or len(cells) < MIN_FACTORIZED_ROW_COUNT:
        return convert(cells)
    if len(cells.iloc[:SAMPLE_ROW_COUNT].unique()) > MAX_DISTINCT_SHARE * SAMPLE_ROW_COUNT:
        return convert(cells)
    codes, distinct_cells = factorize_cells(cells)
    first_indices = find_first_indices(codes) if len(distinct_cells) > 1 else np.zeros(1, int)
    distinct_cells = distinct_cells.set_axis(cells.index[first_indices])
    values = convert(distinct_cells)
    if values.dtype == "str" and values.equals(distinct_cells):
        return cells.copy(deep=False)
    return pd.Series(values.array.take(codes), cells.index, name=cells.name, copy=False)


def map_texts(cells: pd.Series, convert: Callable[[str], str]) -> pd.Series:
    """Return `convert` of each text cell that is not missing. It is called once for each distinct text."""
    codes, texts = pd.factorize(cells)
    converted_texts = pd.array(list(map(convert, texts.tolist())), "str")
    return pd.Series(converted_texts.take(codes, allow_fill=True), cells.index, name=cells.name)
