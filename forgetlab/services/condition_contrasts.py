"""Each level of a factor against a reference level, for participants and for each run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from forgetlab.analysis.contrasts import compute_level_contrast
from forgetlab.analysis.levels import MISSING_LEVEL, Where, get_sort_key, list_levels, resolve_levels
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.core.errors import UserError
from forgetlab.services.contrast_scores import (
    describe_contrast,
    get_measure,
    has_stopping_rule,
    list_withheld_runs,
    load_scored_rows,
    select_tasks,
)
from forgetlab.services.factor_table import SERIES_COLUMNS
from forgetlab.services.factors import resolve_series_filter
from forgetlab.services.results import (
    SeriesFilter,
    StudyResults,
    apply_factors,
    get_factor_table,
    get_group_values,
    load_run_names,
    memoize,
)
from forgetlab.services.series_names import name_series
from forgetlab.tasks.base import Task

CONDITION_CONTRAST_COLUMNS = frozendict(
    dict.fromkeys(("task", "series"), "str")
    | {"run": "Int64"}
    | dict.fromkeys(("factor", "level", "reference", "measure", "design"), "str")
    | dict.fromkeys(("value", "reference_value", "difference", "low", "high"), "float")
    | dict.fromkeys(("units", "trials"), "Int64")
    | dict.fromkeys(("verdict", "verdict_status", "outdated", "note"), "str")
)
STOPPING_RULE_NOTE = (
    "The task has a stopping rule, so each mean covers only the trials that were reached, which may differ by level."
)


class NothingToContrastError(UserError):
    """No series has scores at two levels of the factor."""


def _select_cells(results: StudyResults, task: Task, series_filter: SeriesFilter) -> StudyResults:
    """Split by the factor, which is first in `series_filter.by`, and by the other columns.

    MAX_GROUPS limits the factor's levels and the groups separately, and not their product.
    """
    where, by = series_filter.where, series_filter.by
    factor_results = apply_factors(results, task.label, replace(series_filter, by=by[:1]))
    if len(by) == 1:
        return factor_results
    apply_factors(results, task.label, replace(series_filter, by=by[1:]))
    selection = get_factor_table(results).select_rows(task.label, where, by)
    return replace(factor_results, responses=selection.rows, groups=selection.groups)


def _load_levels(results: StudyResults, task: Task, series_filter: SeriesFilter) -> pd.DataFrame:
    """Return the scored responses that have a `level` of the filter's first column.

    `series` includes the group by the other columns, and `group_values` has their values.
    """
    factor, *by = series_filter.by
    cells = _select_cells(results, task, series_filter)
    rows = load_scored_rows(cells, task, series_filter)
    cell_labels = rows[GROUP_COLUMN].astype("str")
    levels_by_cell = {label: _get_cell_levels(cells, label) for label in cell_labels.unique()}
    if factor == "condition":
        levels, conditions = rows["condition"].fillna(""), pd.Series(None, rows.index, "str")
    else:
        levels = cell_labels.map({label: cell.get(factor, "") for label, cell in levels_by_cell.items()})
        conditions = rows["condition"]
    group_labels = {
        label: ", ".join(f"{column}={cell[column]}" for column in by if column in cell)
        for label, cell in levels_by_cell.items()
    }
    names = rows[["run"]].assign(condition=conditions, **{GROUP_COLUMN: cell_labels.map(group_labels)})
    groups = replace(cells, groups=None if cells.groups is None else cells.groups.filter(by))
    values_by_cell = {label: get_group_values(groups, label, CONDITION_CONTRAST_COLUMNS) for label in levels_by_cell}
    rows = rows[["participant", "run", "script", "outdated", "score"]].assign(
        level=levels,
        series=name_series(names, load_run_names(results)),
        group_values=pd.Series([values_by_cell[label] for label in cell_labels], rows.index, dtype=object),
    )
    return rows[~levels.isin(["", MISSING_LEVEL])]


def _get_cell_levels(cells: StudyResults, label: str) -> dict[str, str]:
    """Return the level of each column that splits the cell `label`. A column of models does not split participants."""
    if cells.groups is None:
        return {}
    values = cells.groups.loc[[label]]
    levels = {column: list_levels(values[column])[0] for column in values.columns}
    return {column: level for column, level in levels.items() if f"{column}={level}" in label}


def _compare_task_levels(
    results: StudyResults, task: Task, rows: pd.DataFrame, reference: str | None
) -> Iterator[dict[str, object]]:
    withheld_runs, measure = list_withheld_runs(results, task.label), get_measure(task)
    levels = sorted(rows["level"].unique(), key=get_sort_key)
    for series, series_rows in rows.groupby("series", sort=False):
        series_levels = [level for level in levels if (series_rows["level"] == level).any()]
        series_reference = reference or series_levels[0]
        if series_reference not in series_levels:
            continue
        run_id, outdated = series_rows["run"].iloc[0], series_rows["outdated"].iloc[0]
        is_human = bool(pd.isna(run_id))
        for level in series_levels:
            if level == series_reference:
                continue
            cell = series_rows[series_rows["level"].isin([level, series_reference])]
            is_reference = (cell["level"] == series_reference).to_numpy()
            contrast = compute_level_contrast(cell, is_reference, is_proportion=measure == "accuracy")
            is_withheld = not is_human and run_id in withheld_runs
            columns = describe_contrast(contrast, "people" if is_human else "scripts", is_withheld=is_withheld)
            if has_stopping_rule(results, task.label):
                columns["note"] = f"{columns['note']} {STOPPING_RULE_NOTE}".strip()
            yield {
                "task": task.label,
                "series": series,
                "run": run_id,
                **series_rows["group_values"].iloc[0],
                "level": level,
                "reference": series_reference,
                "measure": measure,
                "design": contrast.design.value,
                "reference_value": contrast.reference_value,
                "units": contrast.unit_count,
                "outdated": outdated,
                **columns,
            }


@memoize
def compare_conditions(
    results: StudyResults,
    factor: str,
    *,
    task: str | None = None,
    where: Where = (),
    by: Sequence[str] = (),
    reference: str | None = None,
) -> pd.DataFrame:
    """Return each level of `factor` minus `reference`, by default the first level, for each task, series and group.

    The columns are CONDITION_CONTRAST_COLUMNS, and then those of `by` that split a series, other than `factor`.
    Raise NothingToContrastError if there is no row.
    """
    series_filter = resolve_series_filter(results, where, [factor])
    (factor,) = series_filter.by
    if factor != "condition" and factor in SERIES_COLUMNS:
        raise NothingToContrastError(
            f"The column {factor!r} is constant within each series; to compare memories, give --baseline MEMORY."
        )
    group_columns = [name for name in get_factor_table(results).resolve_by(by) if name not in (factor, *SERIES_COLUMNS)]
    series_filter = replace(series_filter, by=(factor, *group_columns))
    task_rows = [(item, _load_levels(results, item, series_filter)) for item in select_tasks(results, task)]
    if reference is not None:
        levels = sorted({*rows["level"] for _, rows in task_rows}, key=get_sort_key)
        (reference,) = resolve_levels(factor, [reference], levels)
    contrasts = [*_compare_task_levels(results, item, rows, reference) for item, rows in task_rows]
    if not contrasts:
        raise NothingToContrastError(f"No series has included scores at two levels of {factor!r} in one task.")
    table = pd.DataFrame(contrasts).assign(factor=factor)
    columns = dict.fromkeys([*CONDITION_CONTRAST_COLUMNS, *table.columns])
    return table[list(columns)].astype(dict(CONDITION_CONTRAST_COLUMNS))
