"""The declaration of a column that a task or an answer type adds to the responses."""

import re
from dataclasses import dataclass
from typing import Literal

from forgetlab.core.tables import normalize_header
from forgetlab.core.tables.dictionary import load_column_descriptions

ANALYSIS_COLUMNS = ("delay", "value", "n_trials", "learner", "label", "kind", "x", "self")
"""Names that no export has, but that analyses read or add. DataFrame.assign cannot take `self`."""
INTERPRETED_COLUMN = re.compile(
    r"index|ask(_json)?|given|file_keys|in_context|is_(invalid|after_stop)|(play|script)_id|(started|ended)_at"
    r"|t|n|low|high|unit|foil|test|waits|outside|recall_order|intrusions|estimate(_\d+)?"
)
"""The intermediate columns of the responses and of charts, and the output columns that have a meaning in any task."""


@dataclass(frozen=True, slots=True)
class OutputColumn:
    name: str
    """The suffix `_N` stands for a family of numbered columns: `estimate_1`, `estimate_2` and so on."""
    dtype: Literal["Int64", "float", "str"]
    """The pandas dtype to which its values convert without loss. Integers are held as floats where some are missing."""
    description: str
    """For the data dictionary, where it follows the task's kind and a colon."""


def is_builtin_column(name: str) -> bool:
    """Return whether a target's tag called `name` would replace, or be taken for, a column of forgetlab's own."""
    key = normalize_header(name)
    is_exported = key in load_column_descriptions()["responses"]
    return is_exported or key in ANALYSIS_COLUMNS or INTERPRETED_COLUMN.fullmatch(key) is not None
