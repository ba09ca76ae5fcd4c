"""Writing tables, so that no spreadsheet evaluates their text as a formula."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.csv
lazy import xlsxwriter

from forgetlab.core.atomic_write import write_atomically
from forgetlab.core.errors import UserError

MAX_EXCEL_ROWS, MAX_EXCEL_CELL_LENGTH = 1_048_575, 32_767
DELIMITERS = frozendict({".csv": ",", ".tsv": "\t"})
FORMATS = (*DELIMITERS, ".xlsx", ".parquet", ".json", ".jsonl")
# Text that a spreadsheet would run as a formula. CSV output escapes it with an apostrophe, which the reader removes.
FORMULA_PATTERN = r"'*\s*[=+\-@]|'*[\t\r]"
_FORMULA_EXCEPT_NEGATIVE_NUMBER = re.compile(rf"(?!-[\d.]+\Z)(?:{FORMULA_PATTERN})")


def _escape_formulas(cells: pd.Series) -> pd.Series:
    cells = cells.astype("str")
    distinct_texts = [cell for cell in cells.unique().tolist() if isinstance(cell, str)]
    formulas = list(filter(_FORMULA_EXCEPT_NEGATIVE_NUMBER.match, distinct_texts))
    return cells.mask(cells.isin(formulas), "'" + cells) if formulas else cells


def write_delimited(batches: Iterable[pd.DataFrame], file: BinaryIO, suffix: str) -> None:
    """Write `batches`, which have the same columns, as one table. `suffix` is a key of DELIMITERS."""
    file.write("\ufeff".encode())  # Without it, Excel reads UTF-8 as the local code page.
    for batch_index, batch in enumerate(batches):
        escaped_columns = {
            str(name): _escape_formulas(cells) for name, cells in batch.select_dtypes(["str", "category"]).items()
        }
        options = pyarrow.csv.WriteOptions(include_header=batch_index == 0, delimiter=DELIMITERS[suffix])
        table = pa.Table.from_pandas(batch.assign(**escaped_columns), preserve_index=False)
        pyarrow.csv.write_csv(table, file, options)


def serialize_table(table: pd.DataFrame, suffix: str) -> bytes:
    buffer = io.BytesIO()
    match suffix.lower():
        case suffix if suffix in DELIMITERS:
            write_delimited([table], buffer, suffix)
        case ".xlsx":
            return serialize_workbook({"data": table})
        case ".parquet":
            table.to_parquet(buffer, index=False)
        case ".json" | ".jsonl" as suffix:
            table.to_json(buffer, orient="records", lines=suffix == ".jsonl", force_ascii=False, double_precision=15)
        case _:
            raise UserError(f"Cannot write a {suffix or 'nameless'} file; end the name in one of {', '.join(FORMATS)}.")
    return buffer.getvalue()


def serialize_workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    buffer = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    row_count = max(map(len, sheets.values()))
    if row_count > MAX_EXCEL_ROWS:
        raise UserError(f"Excel holds {MAX_EXCEL_ROWS:,} rows, and there are {row_count:,}; use .csv or .parquet.")
    with xlsxwriter.Workbook(buffer, options) as workbook:
        for name, table in sheets.items():
            sheet = workbook.add_worksheet(name)
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # Or "{=1+1}" is a formula.
            sheet.freeze_panes(1, 0)
            sheet.write_row(0, 0, list(table.columns))
            rows = table.astype(object).where(table.notna(), None).itertuples(index=False)
            for row_number, cells in enumerate(rows, 1):
                if sheet.write_row(row_number, 0, cells):  # An error code: the rest of the row was not written.
                    raise UserError(f"Row {row_number:,} of {name} is too large for Excel; use .csv or .parquet.")
    return buffer.getvalue()


def write_table(table: pd.DataFrame, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_table(table, path.suffix))
