"""Finding the header in a grid of cells, and the rows below it."""

from collections.abc import Sequence
from typing import NamedTuple

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from forgetlab.core.errors import UserError
from forgetlab.core.tables.cell_grid import CellGrid
from forgetlab.core.tables.columns import ROW_INDEX_NAME, normalize_header
from forgetlab.core.tables.errors import NoRowsError
from forgetlab.core.tables.limits import validate_shape
from forgetlab.core.tables.sheet import ExpectedColumns, Sheet, count_expected_columns

QUALTRICS_IMPORT_ID_PREFIX = '{"ImportId":'
QUALTRICS_LABELS = frozenset({("ResponseId", "Response ID"), ("StartDate", "Start Date")})
"""Pairs of a column's name and its label. Qualtrics' Excel export has the row of labels, but no import ids."""


class HeaderScore(NamedTuple):
    """Rows are compared by these fields, in order, to choose the header."""

    expected_column_count: int
    filled_cell_count: int
    """Capped at 2, which suffices to rank a header above a title."""


def find_header(
    rows: Sequence[Sequence[object]], expected_columns: ExpectedColumns, header_row: int | None = None
) -> tuple[HeaderScore, int]:
    """Return the best score among `rows`, and the index of the first row that has it; or those of `header_row`."""
    start_index = header_row - 1 if header_row else 0
    scores = []
    for row in rows[start_index:header_row]:
        names = set(map(normalize_header, set(map(str, row)))) - {""}
        scores.append(HeaderScore(count_expected_columns(names, expected_columns), min(len(names), 2)))
    if not scores:
        return HeaderScore(0, 0), start_index
    best_score = max(scores)
    return best_score, start_index + scores.index(best_score)


def require_header(score: HeaderScore, header_row: int | None) -> None:
    if not score.filled_cell_count:
        raise NoRowsError(f"its row {header_row} is empty, so it is no header." if header_row else "it is empty.")


def extract_sheet(
    grid: CellGrid, header_index: int, *, is_guessed: bool = True, values: pd.DataFrame | None = None
) -> Sheet:
    """Return the rows below the header, without unnamed columns and empty rows.

    Concatenated files each repeat the header, possibly with other columns. Their blocks are aligned by name.
    If the cells have types, `values` holds them, and `grid` their text.
    """
    grid = grid.slice_rows(header_index)
    row_numbers = pd.RangeIndex(header_index + 1, header_index + 1 + grid.row_count, name=ROW_INDEX_NAME)
    is_filled = grid.test_cells(lambda cells: pc.not_equal(cells, ""))
    leading_rows = grid.slice_rows(0, 3).to_rows()
    is_metadata = _find_qualtrics_rows(grid, leading_rows)
    headers = _find_block_headers(grid, leading_rows[0], is_metadata)
    is_header = np.zeros(grid.row_count, bool)
    is_header[list(headers)] = True
    block_numbers = is_header.cumsum(dtype=np.min_scalar_type(len(headers)))
    layout_ids = {header: layout_id for layout_id, header in enumerate(dict.fromkeys(headers.values()))}
    validate_shape(grid.row_count, len({*header for header in layout_ids} - {""}))
    layout_by_block = np.array([-1, *map(layout_ids.get, headers.values())], np.min_scalar_type(-len(layout_ids)))
    row_layouts = np.where(is_header | is_metadata, -1, layout_by_block[block_numbers])
    parts, is_data = [], np.zeros(grid.row_count, bool)
    for header, layout_id in layout_ids.items():
        names = {index: name.strip() for index, name in enumerate(header) if name.strip()}
        is_selected = _select_data_rows(grid, list(names), row_layouts == layout_id, is_filled, row_numbers)
        is_data |= is_selected
        if values is None:
            part = grid.select_rows(is_selected, names).to_frame()
        else:
            part = values.iloc[header_index:].iloc[is_selected, list(names)]
        start = int(is_selected.argmax())
        rows = slice(start, start + len(part))  # A slice of a RangeIndex takes no memory.
        part.index = row_numbers[rows] if is_selected[rows].all() else row_numbers[is_selected]
        part.columns = pd.Index(list(names.values()))
        parts.append(part)
    table = parts[0]
    if len(parts) > 1:
        if any(part.columns.has_duplicates for part in parts):
            raise UserError("its blocks have different headers, and one has a duplicate column name; rename it.")
        table = pd.concat(parts).fillna("").sort_index()
    notes = []
    if header_index and is_guessed:
        notes.append(f"Row {header_index + 1} was taken as the header; give the header row to choose another.")
    if is_metadata.any():
        notes.append(
            f"Qualtrics' extra header rows ({' and '.join(map(str, row_numbers[is_metadata][:2]))}) were skipped."
        )
    unnamed_columns = {}
    for index, name in enumerate(leading_rows[0]):
        if not name.strip():
            has_value = is_filled[index] & (row_layouts == 0)
            cells = grid.select_rows(has_value, [index]).to_frame().iloc[:, 0]
            unnamed_columns[index] = cells.set_axis(row_numbers[has_value])
    blocks = pd.Series(block_numbers[is_data], table.index)
    return Sheet(table, blocks, header_row=header_index + 1, notes=tuple(notes), unnamed_columns=unnamed_columns)


def _find_qualtrics_rows(grid: CellGrid, leading_rows: Sequence[tuple[str, ...]]) -> np.ndarray:
    """Return whether each row holds the labels or the import ids that Qualtrics writes below a header."""
    is_metadata = np.zeros(grid.row_count, bool)
    header, *next_rows = leading_rows
    if any(cell.startswith(QUALTRICS_IMPORT_ID_PREFIX) for row in next_rows for cell in row):
        is_metadata = grid.test_cells(lambda cells: pc.starts_with(cells, QUALTRICS_IMPORT_ID_PREFIX)).any(axis=0)
        is_metadata[1:-1] |= is_metadata[2:].copy()
    elif next_rows and not QUALTRICS_LABELS.isdisjoint(zip(header, next_rows[0], strict=True)):
        is_metadata[1] = True
    return is_metadata


def _find_block_headers(
    grid: CellGrid, first_row: tuple[str, ...], is_metadata: np.ndarray
) -> dict[int, tuple[str, ...]]:
    """Return the first row and its repetitions, by row index."""
    first_names = set(first_row) - {""}
    name_set = pa.array(list(first_names), pa.large_string())
    is_name = grid.test_cells(lambda cells: pc.is_in(cells, name_set))
    is_candidate = (is_name.sum(axis=0, dtype=np.int16) >= min(len(first_names), 3)) & ~is_metadata
    headers = {0: first_row}
    for row_index, row in zip(
        np.flatnonzero(is_candidate).tolist(), grid.select_rows(is_candidate).to_rows(), strict=True
    ):
        names = set(row) - {""}
        if names == first_names or len(names & first_names) > max(2, min(len(names), len(first_names)) / 2):
            headers[row_index] = row
    return headers


def _select_data_rows(
    grid: CellGrid, named_indices: list[int], is_in_block: np.ndarray, is_filled: np.ndarray, row_numbers: pd.Index
) -> np.ndarray:
    """Return whether each row is in the block, and has a value in one of the columns `named_indices`."""
    has_extra_cells = is_in_block & is_filled[named_indices[-1] + 1 :].any(axis=0)
    if has_extra_cells.any():
        raise UserError(
            f"row {row_numbers[has_extra_cells.argmax()]} has more cells than the header; are decimal commas splitting "
            "its numbers, or does a text with commas lack its quotation marks?"
        )
    is_blank = pc.utf8_is_space(grid.columns[named_indices[0]]).to_numpy()  # A line that holds only spaces.
    has_value = is_filled[named_indices[1:]].any(axis=0) | (is_filled[named_indices[0]] & ~is_blank)
    return np.asarray(is_in_block & has_value)
