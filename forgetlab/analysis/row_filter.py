"""Filtering a wide data frame without needless copies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from forgetlab.analysis.parallel import map_in_threads


def filter_rows(rows: pd.DataFrame, mask: pd.Series) -> pd.DataFrame:
    """Return `rows[mask]`, which is slow on the responses: it gathers every column, also the many empty ones."""
    is_kept = mask.to_numpy(bool)
    kept_count = int(np.count_nonzero(is_kept))
    if kept_count == len(rows):
        return rows.copy(deep=False)

    def filter_cells(cells: pd.Series) -> ExtensionArray:
        is_empty_text = cells.dtype == "str" and not cells.count()
        kept_cells: ExtensionArray = cells.array[:kept_count] if is_empty_text else cells.array[is_kept]
        return kept_cells

    arrays = map_in_threads(filter_cells, [cells for _, cells in rows.items()])
    return pd.DataFrame(dict(zip(rows.columns, arrays, strict=True)), rows.index[is_kept], copy=False)


def find_changed_rows(rows: pd.DataFrame, keys: Sequence[str]) -> np.ndarray:
    """Return the indices of the rows that differ from their predecessor in `keys`.

    The responses of an attempt are adjacent, so this finds each attempt's values much faster than hashing does.
    """
    is_first = np.arange(len(rows)) == 0
    for name in keys:
        cells, is_missing = rows[name].array, rows[name].isna().to_numpy()
        is_different = pd.array(cells[1:] != cells[:-1], "boolean").to_numpy(bool, na_value=True)
        is_first[1:] |= is_different & ~(is_missing[1:] & is_missing[:-1])
    return np.flatnonzero(is_first)
