"""The names of the response columns that come from an imported file."""

from collections.abc import Collection

from forgetlab.core.tables import normalize_header
from forgetlab.services.dictionary import build_column_descriptions, get_dictionary_key
from forgetlab.trials.output_columns import ANALYSIS_COLUMNS

OVERRIDDEN_COLUMNS = ("correct", "delay_s", "excluded")


def is_reserved_column(name: str) -> bool:
    key = normalize_header(name)
    return key in ANALYSIS_COLUMNS or get_dictionary_key(key) in build_column_descriptions()["responses"]


def name_imported_columns(stored_names: Collection[str]) -> dict[str, str]:
    """Map each key of the records' detail to its column in the responses: `file_` goes before a reserved name.

    Renaming on reading also covers stored studies, and names that are reserved later.
    """
    columns = {name: name for name in stored_names}
    for name in stored_names:
        if name not in OVERRIDDEN_COLUMNS and is_reserved_column(name):
            column = name
            while column in columns.values():
                column = f"file_{column}"
            columns[name] = column
    return columns
