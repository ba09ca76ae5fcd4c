"""A study's responses and its participants' answers to questions: the columns that analyses filter and split by."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from forgetlab.analysis.levels import Where, list_levels, resolve_column, resolve_levels
from forgetlab.analysis.parallel import map_in_threads
from forgetlab.analysis.selection import GROUP_COLUMN, MODEL_COLUMNS, RUN_COLUMNS, Selection, select_rows
from forgetlab.core.errors import UserError
from forgetlab.core.tables import normalize_header
from forgetlab.services.imported_columns import is_reserved_column
from forgetlab.services.responses import RESPONSE_COLUMNS
from forgetlab.study.spec import Study
from forgetlab.tasks.base import AnalysisType

SERIES_COLUMNS = ("task", "condition", "population", *RUN_COLUMNS)
"""Each is constant within a task's series, so splitting by it changes nothing."""
HUMAN_COLUMNS = ("participant", "delay_s", "rt_ms")
"""The built-in columns in which models have no value."""
NAME_PREFIXES = ("file_", "question_")


def _has_several_values(cells: pd.Series, mask: np.ndarray) -> bool:
    """Count a missing value as one. Every page calls this for every column, so it neither copies nor hashes `cells`."""
    has_value = cells.notna().to_numpy() & mask
    if not has_value.any():
        return False
    if (mask & ~has_value).any():
        return True
    return bool(((cells != cells.iloc[int(has_value.argmax())]).to_numpy(bool, na_value=False) & mask).any())


@dataclass(frozen=True, eq=False)
class FactorTable:
    study: Study
    responses: pd.DataFrame = field(repr=False)
    question_answers: pd.DataFrame = field(repr=False)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The responses with a column for each question. A response column of the same name has priority."""
        columns = self.question_answers.columns.difference(self.responses.columns, sort=False)
        participants = self.responses["participant"]
        return self.responses.assign(
            **{name: participants.map(self.question_answers[name]).astype("str") for name in columns}
        )

    @cached_property
    def imported_columns(self) -> list[str]:
        """The columns that an import kept."""
        if not self.study.imported:
            return []
        names = [str(name) for name in self.responses if name not in RESPONSE_COLUMNS]
        return [name for name in names if name.startswith("file_") or not is_reserved_column(name)]

    @cached_property
    def human_columns(self) -> set[str]:
        """The columns in which a model's response takes the values of the participants who answered the same probe."""
        return {*HUMAN_COLUMNS, *self.question_answers.columns, *self.imported_columns}

    def _iterate_masks(self, task: str | None, columns: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each column with its included rows, in `task` or in all tasks, of the population that has it."""
        is_included = self.rows["excluded"].isna().to_numpy()
        if task is not None:
            is_included = is_included & (self.rows["task"] == task).to_numpy()
        is_human = self.rows["run"].isna().to_numpy()
        human_mask, model_mask = is_included & is_human, is_included & ~is_human
        for column in columns:
            if column in self.human_columns:
                yield column, human_mask
            else:
                yield column, model_mask if column in MODEL_COLUMNS else is_included

    def list_levels(self, column: str, task: str | None = None) -> list[str]:
        ((_, mask),) = self._iterate_masks(task, [column])
        return list_levels(self.rows[column][mask])

    def list_varying_columns(self, task: str) -> list[str]:
        """Return the columns that have several levels in `task`."""
        arguments = [(self.rows[column], mask) for column, mask in self._iterate_masks(task, self.rows.columns)]
        return list(compress(self.rows.columns, map_in_threads(lambda pair: _has_several_values(*pair), arguments)))

    def resolve_column(self, name: str) -> str:
        """Return the column that `name` means. A prefix may be omitted, unless a column with values has that name."""
        keys = {normalize_header(column): column for column in self.rows.columns}
        key = normalize_header(name)
        if key not in keys or self.rows[keys[key]].isna().all():
            name = next((keys[prefix + key] for prefix in NAME_PREFIXES if prefix + key in keys), name)
        return resolve_column(name, list(self.rows.columns))

    def resolve_where(self, where: Where) -> Where:
        resolved_columns = [(self.resolve_column(name), values) for name, values in where]
        return tuple(
            (column, resolve_levels(column, values, self.list_levels(column))) for column, values in resolved_columns
        )

    def resolve_by(self, by: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.resolve_column, by)))

    def select_rows(self, task: str, where: Where, by: Sequence[str], *, max_groups: int | None = None) -> Selection:
        """Filter and split the responses to `task`. A column in which it has no value does not split it."""
        rows = self.rows[self.rows["task"] == task]
        by = [column for column in self.resolve_by(by) if column not in SERIES_COLUMNS and rows[column].notna().any()]
        is_sequential = self.study.get_tasks_by_label()[task].analysis_type is AnalysisType.DRIFT
        where = self.resolve_where(where)
        if max_groups is not None:
            # The groups are counted first, since completing the sequences of thousands of groups would exhaust memory.
            selection = select_rows(rows, where, by, human_columns=self.human_columns, is_sequential=False)
            group_count = selection.rows.loc[selection.rows["excluded"].isna(), GROUP_COLUMN].nunique()
            if group_count > max_groups:
                raise UserError(
                    f"Splitting the task {task!r} by {' and '.join(by)} gives {group_count:,} groups, and the limit is "
                    f"{max_groups}; filter to fewer values, or split by another column."
                )
            if not is_sequential:
                return selection
        return select_rows(rows, where, by, human_columns=self.human_columns, is_sequential=is_sequential)
