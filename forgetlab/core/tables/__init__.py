"""The only reader and writer of users' tables."""

from forgetlab.core.tables.columns import (
    FALSE_VALUES,
    HEADER_SEARCH_ROW_COUNT,
    ROW_INDEX_NAME,
    TRUE_VALUES,
    create_missing_column_error,
    factorize_group_labels,
    find_column,
    format_cell,
    has_column,
    is_filled,
    normalize_header,
    parse_booleans,
    parse_numbers,
    require_cells,
    to_group_labels,
    to_text_cells,
)
from forgetlab.core.tables.containers import Source
from forgetlab.core.tables.distinct_cells import (
    combine_codes,
    factorize_cells,
    find_first_indices,
    map_distinct_cells,
    map_texts,
)
from forgetlab.core.tables.encodings import EncodingError, decode_text, transcode_to_utf8
from forgetlab.core.tables.formats import SOURCE_SUFFIXES
from forgetlab.core.tables.limits import read_file_bytes
from forgetlab.core.tables.readers import list_sheet_names, read_rows, read_sheets, read_table
from forgetlab.core.tables.sheet import Sheet
from forgetlab.core.tables.sources import (
    SourceSheet,
    SourceTables,
    combine_sheets,
    describe_skipped_files,
    read_combined_table,
    read_sources,
)
from forgetlab.core.tables.writers import (
    FORMATS,
    MAX_EXCEL_CELL_LENGTH,
    serialize_table,
    serialize_workbook,
    write_table,
)

__all__ = [
    "FALSE_VALUES",
    "FORMATS",
    "HEADER_SEARCH_ROW_COUNT",
    "MAX_EXCEL_CELL_LENGTH",
    "ROW_INDEX_NAME",
    "SOURCE_SUFFIXES",
    "TRUE_VALUES",
    "EncodingError",
    "Sheet",
    "Source",
    "SourceSheet",
    "SourceTables",
    "combine_codes",
    "combine_sheets",
    "create_missing_column_error",
    "decode_text",
    "describe_skipped_files",
    "factorize_cells",
    "factorize_group_labels",
    "find_column",
    "find_first_indices",
    "format_cell",
    "has_column",
    "is_filled",
    "list_sheet_names",
    "map_distinct_cells",
    "map_texts",
    "normalize_header",
    "parse_booleans",
    "parse_numbers",
    "read_combined_table",
    "read_file_bytes",
    "read_rows",
    "read_sheets",
    "read_sources",
    "read_table",
    "require_cells",
    "serialize_table",
    "serialize_workbook",
    "to_group_labels",
    "to_text_cells",
    "transcode_to_utf8",
    "write_table",
]
