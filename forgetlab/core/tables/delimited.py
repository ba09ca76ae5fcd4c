"""Reading CSV and other delimited text."""

import codecs
import csv
import io
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv

from forgetlab.core.errors import get_first_line
from forgetlab.core.tables import limits
from forgetlab.core.tables.cell_grid import CellGrid
from forgetlab.core.tables.cell_text import remove_thousands_separators, unescape_formulas
from forgetlab.core.tables.columns import HEADER_SEARCH_ROW_COUNT
from forgetlab.core.tables.errors import NoRowsError, NotATableError
from forgetlab.core.tables.headers import HeaderScore, extract_sheet, find_header, require_header
from forgetlab.core.tables.sheet import ExpectedColumns, Sheet

HEADER_SEARCH_BYTES = 4_000_000
CHUNK_CELL_COUNT = 2_000_000
BLOCK_BYTES = 4_000_000
csv.field_size_limit(limits.MAX_BYTES)  # jsPsych puts whole recordings into one cell.


class Dialect(NamedTuple):
    delimiter: str
    header_score: HeaderScore
    header_index: int
    column_count: int
    """In the longest of the leading rows."""


def _split_rows(data: bytes, delimiter: str) -> Iterable[list[str]]:
    return csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace"), delimiter=delimiter)


def detect_dialect(data: bytes, expected_columns: ExpectedColumns, header_row: int | None = None) -> Dialect:
    """Return the delimiter that gives the best and earliest header in `data`, which is UTF-8."""
    dialects = []
    for delimiter in "\t;,|":
        row_count = max(HEADER_SEARCH_ROW_COUNT, header_row or 0)
        rows = list(islice(_split_rows(data[:HEADER_SEARCH_BYTES], delimiter), row_count))
        score, header_index = find_header(rows, expected_columns, header_row)
        dialects.append(Dialect(delimiter, score, header_index, max(map(len, rows), default=0)))
    dialect = max(dialects, key=lambda dialect: (dialect.header_score, -dialect.header_index))
    if not dialect.column_count:
        raise NoRowsError("it is empty.")
    return dialect


def _parse_rectangle(data: bytes, delimiter: str, column_count: int) -> CellGrid | None:
    """Parse with Arrow, which is several times as fast as pandas.

    Return None if a row does not have `column_count` cells, or if the two parsers could disagree.
    """
    names = list(map(str, range(column_count)))
    try:
        batches = arrow_csv.open_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        grid = CellGrid.from_batches(batch for batch in batches if batch.num_rows)
    except pa.ArrowInvalid:
        return None
    # Arrow closes a quotation mark that is still open at the end of the data, whereas pandas reports it.
    last_cell = grid.columns[-1][-1].as_py()
    if data.endswith(b'"' + last_cell.replace('"', '""').encode()):
        return None
    # Arrow drops the LF of a CRLF that spans two blocks, even within quotation marks.
    has_split_crlf = any(data.startswith(b"\r\n", stop - 1) for stop in range(BLOCK_BYTES, len(data), BLOCK_BYTES))
    if has_split_crlf and grid.test_cells(lambda cells: pc.match_substring(cells, "\r")).any():
        return None
    return grid


def _parse_padded_rows(data: bytes, delimiter: str, column_count: int) -> CellGrid:
    buffer = io.BytesIO(data)
    buffer.seek(len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0)
    with pd.read_csv(
        buffer,
        sep=delimiter,
        names=range(column_count + 1),  # pandas truncates a chunk's first row, so one column receives any excess.
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=CHUNK_CELL_COUNT // (column_count + 1),
    ) as chunks:
        return CellGrid.from_row_chunks(chunk.to_numpy() for chunk in chunks)


def parse_cells(data: bytes, dialect: Dialect) -> CellGrid:
    """Return all cells of `data` as text, with short rows padded, and with one more column than `dialect` has."""
    delimiter, column_count = dialect.delimiter, dialect.column_count
    line_count = data.count(b"\n")
    if b"\r" in data:
        line_count = max(line_count, data.count(b"\r"))
    limits.validate_shape(line_count, column_count)
    if grid := _parse_rectangle(data, delimiter, column_count):
        return grid.append_empty_column()
    try:
        return _parse_padded_rows(data, delimiter, column_count)
    except pd.errors.ParserError:  # A later block may have more columns.
        column_count = max(map(len, _split_rows(data, delimiter)))
        limits.validate_shape(line_count, column_count)
        return _parse_padded_rows(data, delimiter, column_count)


def read_delimited_sheet(
    data: bytes, expected_columns: ExpectedColumns, header_row: int | None, *, verbatim: bool
) -> Sheet:
    dialect = detect_dialect(data, expected_columns, header_row)
    require_header(dialect.header_score, header_row)
    try:
        sheet = extract_sheet(parse_cells(data, dialect), dialect.header_index, is_guessed=header_row is None)
    except ValueError as error:
        if expected_columns and not dialect.header_score.expected_column_count:
            raise NotATableError(get_first_line(error)) from None
        raise
    if verbatim or sheet.table.empty:
        return sheet
    table = unescape_formulas(sheet.table) if b"'" in data else sheet.table
    if b"." in data and (dialect.delimiter != "," or b'"' in data):  # A decimal comma would need quotation marks.
        table = remove_thousands_separators(table, dialect.delimiter)
    return replace(sheet, table=table)
