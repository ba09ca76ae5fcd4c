"""The input and output of the converters, and the parsing of cells that several of them share."""

import ast
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic import JsonValue

from forgetlab.core.errors import UserError
from forgetlab.services.importing.column_mapping import ColumnMapping, format_option_name
from forgetlab.tasks.trial_table.rows import split_cell
from forgetlab.trials.scoring import normalize_answer
from forgetlab.trials.script import Event

MAX_LIST_CELL_LENGTH = 20_000

type Row = dict[str, Any]
"""A row of `ParsedRows.table`, with its number in the file under "row"."""
type Columns = dict[str, list[Any]]
"""Several of Row as one list for each key, which spares a long table an object for each row."""


class AnsweredEvent(NamedTuple):
    event: Event
    row: Row
    """The source of the record's response time, score and kept columns."""
    answer: JsonValue = None


@dataclass(frozen=True)
class SequenceRows:
    """One participant's rows of one sequence, in order of presentation."""

    mapping: ColumnMapping
    rows: Sequence[Row]
    notes: list[str] = field(default_factory=list)
    """Sentences for the import's report, which a converter appends."""

    def create_error(self, row: Row, role: str, rule: str) -> UserError:
        description = f"holds {row[role][:60]!r}" if row[role] else "is empty"
        return UserError(f"Row {row['row']} of the column {self.get_column(role)} {description}, but {rule}.")

    def get_column(self, role: str) -> str:
        return " or ".join(self.mapping.cue) if role == "cue" else str(getattr(self.mapping, role))

    def iterate_blocks(self, *roles: str) -> Iterator[list[Row]]:
        """Yield each run of consecutive rows that agree in `roles`."""
        return (list(rows) for _, rows in groupby(self.rows, itemgetter(*roles)))

    def match_option(self, row: Row, role: str, options: Sequence[str]) -> str:
        """Return the member of `options` that the cell holds, ignoring letter case, or "" for an empty cell."""
        text = normalize_answer(row[role])
        option = next((option for option in options if normalize_answer(option) == text), "")
        if text and not option:
            hint = format_option_name("map", f"{self.get_column(role)}:{row[role][:60]}={options[0]}")
            raise self.create_error(row, role, f"the options are {' | '.join(options)[:200]}; recode it, as in {hint}")
        return option


def iterate_rows(columns: Columns) -> Iterator[Row]:
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def is_present(value: float) -> bool:
    return not math.isnan(value)


def parse_list_literal(cell: str) -> list[str] | None:
    """Return the non-empty elements of a flat list in JSON or Python notation, or None if `cell` is no such list."""
    if not (cell.startswith("[") and cell.endswith("]")) or len(cell) > MAX_LIST_CELL_LENGTH:
        return None
    for parse_literal in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                values = parse_literal(cell)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
        if isinstance(values, list) and not any(isinstance(value, list | dict) for value in values):
            texts = (" ".join(str(value).split()) for value in values if value is not None)
            return list(filter(None, texts))
    return None


def split_parts(cell: str) -> Sequence[str]:
    """Return the elements of a list literal, or else the parts of `cell` between vertical bars."""
    if not cell:
        return ()
    elements = parse_list_literal(cell)
    return split_cell(cell) if elements is None else elements
