"""Splitting a sheet's parsed rows into sequences."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from forgetlab.core.errors import UserError
from forgetlab.core.tables import combine_codes, factorize_cells
from forgetlab.services.importing.column_mapping import format_option_name
from forgetlab.services.importing.replay.rows import Columns


def number_groups(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return each row's index among the distinct combinations of the columns `names`, in order of first occurrence."""
    return combine_codes((factorize_cells(table[name]) for name in names), len(table))


def _factorize_objects(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's code, and the Python object of each code. Every NaN is `math.nan`, so it can key a cache."""
    if cells.dtype == float:  # Floats are compared by their bits, since -0.0 has another digest than 0.0.
        codes, bits = pd.factorize(cells.to_numpy().view(np.int64))
        values = bits.view(float).astype(object)
        values[np.isnan(bits.view(float))] = math.nan
    else:
        codes, distinct_cells = factorize_cells(cells)
        values = distinct_cells.to_numpy(object)
    return codes.astype(np.min_scalar_type(len(values))), values


def split_sequences(table: pd.DataFrame, order_column: str) -> Iterator[Columns]:
    """Yield the rows of each model, participant and sequence, sorted by `order_column` if there is one."""
    sequence_ids = number_groups(table, ["model", "identity", "sequence"])
    sorted_indices = np.lexsort((table["order"], sequence_ids) if order_column else (sequence_ids,))
    row_numbers = table.index.to_numpy()[sorted_indices]
    factorized_columns = {}
    for name, cells in table.items():
        codes, values = _factorize_objects(cells)
        factorized_columns[str(name)] = codes[sorted_indices], values
    for start, stop in pairwise([0, *np.bincount(sequence_ids).cumsum().tolist()]):
        columns = {"row": row_numbers[start:stop].tolist()}
        for name, (codes, values) in factorized_columns.items():
            columns[name] = values.take(codes[start:stop]).tolist()
        if order_column:
            _require_distinct_orders(columns, order_column)
        yield columns


def _require_distinct_orders(columns: Columns, order_column: str) -> None:
    for index, (previous_order, order) in enumerate(pairwise(columns["order"])):
        if previous_order == order:
            previous_row, row = columns["row"][index : index + 2]
            raise UserError(
                f"Rows {previous_row} and {row} have the same participant and {order_column}; remove one, or tell them "
                f"apart with {format_option_name('sequence', 'COLUMN')}."
            )
