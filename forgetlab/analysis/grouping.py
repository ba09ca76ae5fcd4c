"""Choosing the columns that split a table into separately fitted groups."""

from collections.abc import Iterable

import pandas as pd

from forgetlab.core.errors import UserError
from forgetlab.core.tables import factorize_cells, find_column, has_column, normalize_header, to_text_cells

GROUP_COLUMNS = ("task", "condition", "population", "run", "model", "memory")
"""In forgetlab's own responses, these are never pooled."""


class NothingToFitError(UserError):
    """No group has enough included rows for a fit."""


def is_forgetlab_export(table: pd.DataFrame) -> bool:
    """Return whether `table` holds forgetlab's responses. Values are tested too, since users reuse the column names."""
    if not all(has_column(table, name) for name in ("population", "run")):
        return False
    populations = table[find_column(table, "population")]
    # The first row decides for every export, which spares a scan of the column.
    return any(
        to_text_cells(factorize_cells(cells)[1]).str.lower().isin(["human", "model"]).any()
        for cells in (populations.head(1), populations)
    )


def select_rows(table: pd.DataFrame, is_selected: pd.Series, column_names: Iterable[str | None]) -> pd.DataFrame:
    """Return the selected rows of the columns whose normalized header is that of one of `column_names`.

    Each column is filtered by itself, since a data frame would first concatenate the chunks of each text column.
    """
    names, mask = set(map(normalize_header, column_names)), is_selected.to_numpy()
    columns = [table.iloc[:, index] for index, name in enumerate(table.columns) if normalize_header(name) in names]
    index = table.index[mask]
    selected = [pd.Series(cells.array[mask], index, cells.dtype, cells.name, copy=False) for cells in columns]
    return pd.concat(selected, axis=1) if selected else pd.DataFrame(index=index)


def list_group_columns(table: pd.DataFrame, by: Iterable[str]) -> list[str]:
    """Return the headers of the columns `by`, preceded by those of GROUP_COLUMNS if `table` is a forgetlab export."""
    implicit = [name for name in GROUP_COLUMNS if has_column(table, name)] if is_forgetlab_export(table) else []
    return list(dict.fromkeys(find_column(table, name) for name in (*implicit, *by)))
