"""Looking up columns by name, and parsing their cells."""

import json
import re
import unicodedata
from collections.abc import Collection

lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from forgetlab.core.errors import UserError
from forgetlab.core.identifiers import fold_identifier
from forgetlab.core.tables.distinct_cells import factorize_cells, map_distinct_cells

ROW_INDEX_NAME = "row of the file"
"""The name of an index that holds row numbers in a file."""
HEADER_SEARCH_ROW_COUNT = 50
"""The number of leading rows that are searched for a header."""
TRUE_VALUES = frozenset({"1", "true", "t", "yes", "y", "correct", "wahr", "vrai", "verdadero"})
FALSE_VALUES = frozenset({"0", "false", "f", "no", "n", "incorrect", "wrong", "falsch", "faux", "falso"})
MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."})
HEADER_SEPARATOR_PATTERN = re.compile(r"[\s_-]+")
ID_COLUMN_PATTERN = re.compile(
    r"(.*[_.])?(id|pid|(participant|subject|subj|sub|person|worker|user|respondent)s?[_.]?(id|code|name)?)"
    r"|name|e_?mail|survey_code"
)
"""Matches the normalized header of a column that holds participant ids."""


def normalize_header(name: object) -> str:
    """Return `name` trimmed and case-folded, with each run of spaces, hyphens and underscores as one underscore."""
    return HEADER_SEPARATOR_PATTERN.sub("_", str(name).strip().casefold())


def has_column(table: pd.DataFrame, name: str) -> bool:
    return normalize_header(name) in map(normalize_header, table.columns.tolist())


def create_missing_column_error(table: pd.DataFrame, name: str) -> UserError:
    location = f" in a header within its first {HEADER_SEARCH_ROW_COUNT} rows" if table.shape[1] < 2 else ""
    return UserError(f"The table needs a column {name}{location}; it has {', '.join(map(str, table.columns[:40]))}.")


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the header in `table` that equals `name` after normalization. Raise UserError unless it is unique."""
    matches = [header for header in table.columns.tolist() if normalize_header(header) == normalize_header(name)]
    if len(matches) > 1 and matches.count(name) != 1:
        raise UserError(f"The table has {len(matches)} columns called {name}; rename all but one.")
    if not matches:
        raise create_missing_column_error(table, name)
    return name if name in matches else matches[0]


def require_cells(cells: pd.Series, is_valid: pd.Series, rule: str) -> None:
    """Raise UserError, naming the row, its value and `rule`, for the first cell where `is_valid` is false."""
    if not is_valid.all():
        row, cell = next(iter(cells[~is_valid].items()))
        description = "is empty" if pd.isna(cell) else f"holds {str(cell)[:40].removesuffix('.0')!r}"
        raise UserError(f"Row {row} of the column {cells.name} {description}, but {rule}.")


def _normalize_cells(cells: pd.Series) -> pd.Series:
    text = cells.astype("str").str.strip().str.lower()
    return text.mask(text.isin(MISSING_VALUES))


def _normalize_flag_cells(cells: pd.Series) -> pd.Series:
    return _normalize_cells(cells).str.replace(r"(\d)[.,]0+$", r"\1", regex=True)


def is_filled(cells: pd.Series, empty_values: Collection[str] = ()) -> pd.Series:
    """Return whether each cell holds a value other than those in MISSING_VALUES and `empty_values`."""

    def test_cells(distinct_cells: pd.Series) -> pd.Series:
        text = _normalize_flag_cells(distinct_cells)
        return text.notna() & ~text.isin(empty_values)

    return map_distinct_cells(cells, test_cells)


def format_cell(cell: object) -> str:
    """Return the cell as a CSV file would hold it."""
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, ensure_ascii=False)
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def to_text_cells(cells: pd.Series) -> pd.Series:
    """Return the cells as trimmed text, as a CSV file would hold them."""
    if cells.dtype != "str":
        cells = cells.astype(object).mask(cells.isna(), "").map(format_cell).astype("str")
    return cells.fillna("").str.strip()


def to_group_labels(cells: pd.Series) -> pd.Series:
    """Return group labels that do not depend on the file format: trimmed, integers as numbers, one spelling each."""
    if cells.index.name != ROW_INDEX_NAME:
        return _unify_spellings(cells, cells.name)
    codes, labels = factorize_group_labels(cells)
    return labels.take(codes).set_axis(cells.index).rename(None)


def factorize_group_labels(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return `to_group_labels(cells)` as `factorize_cells` would, without building a label for each row."""
    codes, labels = factorize_cells(cells)
    if cells.index.name == ROW_INDEX_NAME:
        labels = labels.astype("str").str.strip()
        labels = labels.mask(labels == "")
        if labels.dropna().str.fullmatch(r"(0|[1-9]\d{0,14})(\.0)?").all():
            labels = labels.astype(float).astype("Int64")
    label_codes, distinct_labels = factorize_cells(_unify_spellings(labels, cells.name))
    return codes if len(distinct_labels) == len(labels) else label_codes[codes], distinct_labels


def _unify_spellings(cells: pd.Series, column_name: object) -> pd.Series:
    """Replace each text by its first spelling.

    Ids are compared by fold_identifier. In other columns case counts, since the conditions Ab and aB may differ.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    is_id_column = ID_COLUMN_PATTERN.fullmatch(normalize_header(column_name)) is not None
    first_spellings: dict[str, str] = {}
    replacements = {}
    for text in cells.unique().tolist():
        if isinstance(text, str):
            folded = fold_identifier(text) if is_id_column else unicodedata.normalize("NFC", text)
            if first_spellings.setdefault(folded, text) != text:
                replacements[text] = first_spellings[folded]
    return cells.astype(object).replace(replacements).astype(cells.dtype) if replacements else cells


def parse_booleans(cells: pd.Series) -> pd.Series:
    """Return 1.0, 0.0 or NaN for each cell."""
    return map_distinct_cells(cells, _parse_booleans)


def _parse_booleans(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells) and cells.dropna().isin([0, 1]).all():
        return cells.astype(float)
    text = _normalize_flag_cells(cells)
    require_cells(
        cells, text.isna() | text.isin(TRUE_VALUES | FALSE_VALUES), "it should be 1 or 0, true or false, or yes or no"
    )
    return text.isin(TRUE_VALUES).astype(float).mask(text.isna())


def parse_numbers(cells: pd.Series, *, allow_infinite: bool = False) -> pd.Series:
    """Return floats. Either decimal mark, thousands separators and percent signs are accepted, unless ambiguous."""
    values = map_distinct_cells(cells, _parse_numbers)
    if not allow_infinite:
        require_cells(cells, ~np.isinf(values), "it should be a finite number")
    return values


def _parse_numbers(cells: pd.Series) -> pd.Series:
    nonempty_cells = cells.mask(cells == "") if cells.dtype == object else cells
    if pd.api.types.infer_dtype(nonempty_cells) in {"integer", "floating", "mixed-integer-float"}:
        return nonempty_cells.astype(float)
    if cells.dtype == "str" and (plain_values := _cast_plain_numbers(cells)) is not None:
        return plain_values
    return _parse_formatted_numbers(cells)


def _cast_plain_numbers(cells: pd.Series) -> pd.Series | None:
    """Return None unless Arrow reads each cell that is not empty as a finite number. It is over ten times as fast."""
    text = pa.array(cells.array)
    is_empty = pc.equal(text, "")
    try:
        values = pc.cast(pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text, pa.float64())
    except pa.ArrowInvalid:
        return None
    if not pc.all(pc.is_finite(values), min_count=0).as_py():
        return None
    return pd.Series(values.to_numpy(zero_copy_only=False), cells.index, name=cells.name)


def _parse_formatted_numbers(cells: pd.Series) -> pd.Series:
    text = _normalize_cells(cells).str.replace("[\\s\u00a0\u202f'’]", "", regex=True).str.replace("−", "-")
    is_percentage = text.str.endswith("%")
    text = text.str.removesuffix("%")
    # {0} is the decimal mark and {1} the thousands separator. The pair under which every cell parses is used.
    pattern = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\{1}\d{{3}})+)(?:\{0}\d*)?|\{0}\d+)(?:e[+-]?\d+)?"
    pattern = rf"(?:{pattern}|[+-]?inf(?:inity)?)"
    parses_with_point = text.isna() | text.str.fullmatch(pattern.format(".", ","))
    parses_with_comma = text.isna() | text.str.fullmatch(pattern.format(",", "."))
    require_cells(cells, parses_with_point | parses_with_comma, "it should be a number")
    if parses_with_point.all() and parses_with_comma.all():
        rule = "that comma could mark decimals or thousands; write it without one"
        require_cells(cells, ~text.str.contains(","), rule)
    if parses_with_point.all():
        text = text.str.replace(",", "")
    else:
        require_cells(cells, parses_with_comma, "other rows have a decimal comma; use one decimal mark throughout")
        text = text.str.replace(".", "").str.replace(",", ".")
    values = text.astype(float)
    if is_percentage.any():
        rule = "other rows are percentages; use one or the other"
        require_cells(cells, is_percentage | values.isna() | (values == 0), rule)
        values /= 100
    return values
