"""Reading Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace

lazy import numpy as np
lazy import openpyxl
lazy import pandas as pd

from forgetlab.core.tables.cell_grid import CellGrid
from forgetlab.core.tables.cell_text import POINT_GROUPED_PATTERN, remove_thousands_separators
from forgetlab.core.tables.columns import HEADER_SEARCH_ROW_COUNT, normalize_header
from forgetlab.core.tables.errors import NoRowsError
from forgetlab.core.tables.excel_text import format_excel_cell
from forgetlab.core.tables.headers import extract_sheet, find_header, require_header
from forgetlab.core.tables.limits import validate_decoded_size, validate_shape
from forgetlab.core.tables.sheet import ExpectedColumns, Sheet, format_names


def read_worksheets(data: bytes, *, verbatim: bool = False) -> dict[str, pd.DataFrame]:
    """Return the cells of each worksheet that has a value, by name."""
    validate_decoded_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    cells_by_sheet = {}
    for worksheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        worksheet.reset_dimensions()
        rows, column_count = [], 0
        for row in worksheet.iter_rows(values_only=not verbatim):
            rows.append(tuple(map(format_excel_cell, row) if verbatim else row))
            column_count = max(column_count, len(row))
            validate_shape(len(rows), column_count)
        if any(cell not in (None, "") for row in rows for cell in row):
            padded_rows = [row + (None,) * (column_count - len(row)) for row in rows]
            cells_by_sheet[worksheet.title] = pd.DataFrame(padded_rows, dtype=object).fillna("")
    return cells_by_sheet


def find_sheet_name(cells_by_sheet: Mapping[str, pd.DataFrame], sheet: str) -> str:
    """Return the worksheet name that equals `sheet`, exactly or else after normalization."""
    matches = [name for name in cells_by_sheet if normalize_header(name) == normalize_header(sheet)]
    if not matches:
        raise NoRowsError(f"it has no sheet {sheet!r} with values; it has {format_names(list(cells_by_sheet))}.")
    return sheet if sheet in matches else matches[0]


def _correct_text_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Remove thousands separators from numbers that are stored as text, as in a delimited file."""
    values = table.to_numpy(object)
    text = np.frompyfunc(lambda cell: cell if isinstance(cell, str) else "", 1, 1)(values)
    if not any(map(re.compile(POINT_GROUPED_PATTERN).fullmatch, set(text.flat))):
        return table
    corrected_text = remove_thousands_separators(pd.DataFrame(text, table.index, table.columns, "str")).to_numpy()
    return pd.DataFrame(np.where(corrected_text == text, values, corrected_text), table.index, table.columns, object)


def read_workbook_sheets(
    data: bytes, expected_columns: ExpectedColumns, sheet: str, header_row: int | None, *, verbatim: bool
) -> list[Sheet]:
    """Return the worksheet `sheet`, or else each one whose header has the best score."""
    cells_by_sheet = read_worksheets(data, verbatim=verbatim)
    if not cells_by_sheet:
        raise NoRowsError("it is empty.")
    row_count = header_row or HEADER_SEARCH_ROW_COUNT
    headers = {
        name: find_header(cells_by_sheet[name].head(row_count).to_numpy().tolist(), expected_columns, header_row)
        for name in ([find_sheet_name(cells_by_sheet, sheet)] if sheet else cells_by_sheet)
    }
    best_score = max(score for score, _ in headers.values())
    require_header(best_score, header_row)
    skip_notes = [
        f"The sheet {name!r} was not read, since it lacks some of the columns."
        for name, (score, _) in headers.items()
        if score != best_score
    ]
    sheets = []
    for name, (score, header_index) in headers.items():
        if score == best_score:
            values = cells_by_sheet[name]
            grid = CellGrid.from_row_chunks([np.frompyfunc(str, 1, 1)(values.to_numpy())])
            result = extract_sheet(grid, header_index, is_guessed=header_row is None, values=values)
            if not verbatim:
                result = replace(result, table=_correct_text_numbers(result.table))
            choice_notes = [f"The sheet {name!r} was read; give a sheet to read only that."] if len(headers) > 1 else []
            alternatives = tuple(other for other in cells_by_sheet if other != name)
            sheets.append(
                replace(result, name=name, alternatives=alternatives, notes=(*choice_notes, *result.notes, *skip_notes))
            )
    return sheets
