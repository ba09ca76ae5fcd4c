"""Converting trials or summary rows to the points that curves are fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forgetlab.analysis.grouping import NothingToFitError, select_rows
from forgetlab.core import tables
from forgetlab.core.errors import UserError
from forgetlab.core.tables import (
    combine_codes,
    create_missing_column_error,
    factorize_cells,
    factorize_group_labels,
    find_column,
    find_first_indices,
    has_column,
    is_filled,
    parse_booleans,
    parse_numbers,
    require_cells,
)

TIME_COLUMNS = ("lag", "delay", "delay_s")
OUTCOME_COLUMNS = ("correct", "value")


@dataclass(frozen=True)
class RetentionPoints:
    table: pd.DataFrame
    """The columns `group`, `t`, `value`, `n` (NaN without counts) and `floor` (NaN without foils)."""
    labels: pd.DataFrame
    """The grouping columns, with row k for group k."""
    incomplete_row_count: int
    """The number of rows that were dropped because they lack either a time or an outcome."""


def list_required_columns(time_column: str | None, correct_column: str | None) -> list[Sequence[str]]:
    """Return the alternative names of each column that a fit needs."""
    return [[time_column] if time_column else TIME_COLUMNS, [correct_column] if correct_column else OUTCOME_COLUMNS]


def find_time_column(table: pd.DataFrame, requested_column: str | None) -> str:
    if requested_column:
        return find_column(table, requested_column)
    for name in TIME_COLUMNS:
        if has_column(table, name):
            return find_column(table, name)
    raise create_missing_column_error(table, "lag or delay")


def _aggregate_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the mean `value` and its count `n` for each `group` and `t`, in order of first occurrence."""
    t_codes, distinct_t = factorize_cells(trials["t"])
    point_ids, point_keys = pd.factorize(trials["group"].to_numpy() * len(distinct_t) + t_codes)
    group_ids, t_codes = np.divmod(point_keys, len(distinct_t))
    counts = np.bincount(point_ids)
    values = np.bincount(point_ids, trials["value"].to_numpy()) / counts
    return pd.DataFrame({"group": group_ids, "t": distinct_t.to_numpy()[t_codes], "value": values, "n": counts})


def _drop_incomplete_rows(points: pd.DataFrame, is_foil: pd.Series) -> pd.DataFrame:
    is_complete = points["t"].notna() & points["value"].notna() & ~is_foil
    if not is_complete.any():
        raise NothingToFitError("No row has both a lag or delay and an outcome, so there is nothing to fit.")
    return points if is_complete.all() else points[is_complete]


def _select_included_rows(table: pd.DataFrame, column_names: Sequence[str | None]) -> pd.DataFrame:
    """Drop the excluded rows. If there are any, the result has only the columns `column_names`."""
    if not has_column(table, "excluded"):
        return table
    is_excluded = is_filled(table[find_column(table, "excluded")], empty_values=tables.FALSE_VALUES)
    return select_rows(table, ~is_excluded, column_names) if is_excluded.any() else table


def extract_points(
    table: pd.DataFrame, by: Sequence[str], time_column: str | None = None, correct_column: str | None = None
) -> RetentionPoints:
    """Return the points of each group of the columns `by`. Trials with the same t become one point.

    Excluded rows are dropped. If a column `foil` marks the trials on which "old" is wrong, `floor` is the group's
    false-alarm rate.
    """
    time_column, header = find_time_column(table, time_column), table.head(0)
    table = _select_included_rows(table, [*by, time_column, correct_column, *OUTCOME_COLUMNS, "foil", "n_trials"])
    t = parse_numbers(table[time_column])
    require_cells(t, ~(t < 0), "a lag or delay cannot be negative")
    factorized_labels = {name: factorize_group_labels(table[name]) for name in by}
    group_ids = combine_codes(factorized_labels.values(), len(table))
    points = pd.DataFrame({"group": group_ids, "t": t}, copy=False)
    is_foil = pd.Series(False, points.index)
    if not correct_column and has_column(table, "correct") and has_column(table, "value"):
        raise UserError("The table has both correct and value, and either could be the outcome; rename the other.")
    if correct_column or has_column(table, "correct"):
        points["value"] = outcomes = parse_booleans(table[find_column(header, correct_column or "correct")])
        if has_column(table, "foil"):
            is_foil = parse_booleans(table[find_column(table, "foil")]) == 1
        false_alarm_rates = (1 - outcomes[is_foil]).groupby(group_ids[is_foil]).mean()
        points = _aggregate_trials(_drop_incomplete_rows(points, is_foil))
        points["floor"] = false_alarm_rates.reindex(points["group"]).to_numpy()
    elif has_column(table, "value"):
        points["value"] = outcomes = parse_numbers(table[find_column(table, "value")])
        require_cells(
            outcomes,
            ~((outcomes < 0) | (outcomes > 1)),
            "a value is a proportion from 0 to 1; if these are percentages, write each with a % sign or divide by 100",
        )
        if has_column(table, "n_trials"):
            trial_counts = parse_numbers(table[find_column(table, "n_trials")])
            if trial_counts.any():
                is_valid = ((trial_counts >= 1) & (trial_counts % 1 == 0)) | outcomes.isna()
                require_cells(trial_counts, is_valid, "each value needs a whole number of trials")
                points["n"] = trial_counts
        points = _drop_incomplete_rows(points, is_foil)
    else:
        error = create_missing_column_error(header, "correct or value")
        raise UserError(f"{error} To use one of them, give it as --correct COLUMN, or correct= in Python.")
    is_incomplete = (t.notna() & outcomes.isna()) | (t.isna() & outcomes.notna() & ~is_foil)
    points = points.reindex(columns=["group", "t", "value", "n", "floor"]).reset_index(drop=True)
    points["group"], fitted_group_ids = pd.factorize(points["group"].to_numpy())
    first_indices = find_first_indices(group_ids)[fitted_group_ids]
    labels = {name: distinct.array.take(codes[first_indices]) for name, (codes, distinct) in factorized_labels.items()}
    return RetentionPoints(points, pd.DataFrame(labels, pd.RangeIndex(len(first_indices))), int(is_incomplete.sum()))
