"""Validating a table of outcomes and estimates, in any row order, and converting it to sorted arrays."""

from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.batches import JACKKNIFE_BLOCK_COUNT, SequenceBatch, build_batch, split_batches
from forgetlab.analysis.drift.probabilities import require_probability_range, require_unit_sum
from forgetlab.analysis.drift.timing import EstimateTiming, check_estimate_timing, shift_estimates
from forgetlab.analysis.grouping import NothingToFitError, is_forgetlab_export, list_group_columns
from forgetlab.analysis.jackknife import find_group_starts
from forgetlab.core import tables
from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.core.imported_runs import IMPORTED_MEMORY
from forgetlab.core.tables import (
    factorize_group_labels,
    find_column,
    has_column,
    is_filled,
    parse_booleans,
    parse_numbers,
    require_cells,
    to_group_labels,
)

FAMILIES = ("bernoulli", "gaussian", "die")
REQUIRED_SEQUENCE_COLUMNS = (("sequence",), ("step",), ("outcome",), ("estimate", "estimate_1"))


def parse_sequences(
    table: pd.DataFrame, family: str | None, by: Sequence[str], timing: EstimateTiming | None = None
) -> tuple[list[SequenceBatch], pd.DataFrame]:
    """Return the valid groups, in batches with one family and face count, and the invalid ones with `warnings`."""
    is_export = is_forgetlab_export(table)
    if family is None and not is_export:
        raise UserError(f"Say which family the outcomes come from: {', '.join(FAMILIES)}.")
    if family is not None:
        family = family.strip().lower()
        if family not in FAMILIES:
            raise create_unknown_name_error("family", family, FAMILIES)
    if is_export and timing is EstimateTiming.BEFORE:
        raise UserError(
            "Forgetlab's own responses hold estimates that follow their row's outcome, so --estimate-timing cannot be "
            "'before'. If they were imported with the wrong timing, import the file again under a new name."
        )
    if table.index.name != tables.ROW_INDEX_NAME:
        table = table.reset_index(drop=True)
    group_columns = list_group_columns(table, by)
    tables_by_family = _split_export_by_family(table, family) if is_export else {str(family): table}
    batches: list[SequenceBatch] = []
    invalid_groups: list[pd.DataFrame] = []
    group_count = 0
    for table_family, family_table in tables_by_family.items():
        rows = _parse_rows(family_table, table_family, group_columns)
        if not len(rows):
            continue
        timing_warning = None if is_export else _check_timing(rows, table_family, timing)
        if timing is EstimateTiming.BEFORE:
            rows = _shift_estimate_columns(rows)
        rows["group"] += group_count
        group_count = rows["group"].max() + 1
        group_ids = rows["group"].iloc[find_group_starts(rows["group"].to_numpy())]
        labels = pd.DataFrame({name: _get_labels(family_table, name) for name in group_columns}, group_ids.index)
        labels = labels.set_axis(group_ids.to_numpy())
        errors = _find_group_errors(rows)
        invalid_groups.append(labels.loc[errors.index].assign(warnings=errors))
        rows = rows[~rows["group"].isin(errors.index) & _is_any_in_group(rows["face_count"] > 0, rows["sequence"])]
        face_counts = rows.groupby("group")["face_count"].transform("max")
        rule = "other rows of its group have estimates for more faces"
        require_cells(rows["step"], (rows["face_count"] == face_counts) | (rows["face_count"] == 0), rule)
        batches += [
            build_batch(batch_rows, table_family, labels, timing_warning)
            for batch_rows in split_batches(rows, face_counts.to_numpy())
        ]
    if not batches:
        reasons = [*groups["warnings"] for groups in invalid_groups]
        raise NothingToFitError(reasons[0] if reasons else f"There are no {family or 'drift'} estimates to fit.")
    return batches, pd.concat(invalid_groups)


def _split_export_by_family(table: pd.DataFrame, requested_family: str | None) -> dict[str, pd.DataFrame]:
    """Return, for each family, the rows of the tasks that have a value in that family's estimate column."""
    task_labels = _get_labels(table, "task").fillna("")
    return {
        family: table[_is_any_in_group(is_filled(table[find_column(table, estimate_column)]), task_labels)]
        for family, estimate_column in (("die", "estimate_1"), ("gaussian", "estimate"))
        if requested_family in (None, family) and has_column(table, estimate_column)
    }


def _is_any_in_group(mask: pd.Series, groups: pd.Series) -> pd.Series:
    return mask if mask.all() else mask.groupby(groups).transform("any")


def _get_labels(table: pd.DataFrame, name: str) -> pd.Series:
    return to_group_labels(table[find_column(table, name)]) if has_column(table, name) else pd.Series(0, table.index)


def _parse_number_column(table: pd.DataFrame, name: str, *, is_optional: bool = False) -> pd.Series:
    if is_optional and not has_column(table, name):
        return pd.Series(np.nan, table.index)
    return parse_numbers(table[find_column(table, name)])


def _parse_beliefs(table: pd.DataFrame, family: str, role: str) -> pd.DataFrame:
    """Return the beliefs of `role`, "estimate" or "truth", with a column for each face: `{role}_0`, `{role}_1`…"""
    column_names = [role]
    if family == "die":
        faces = takewhile(lambda face: face <= 2 or has_column(table, f"estimate_{face}"), count(1))
        column_names = [f"{role}_{face}" for face in faces]
    columns = [_parse_number_column(table, name, is_optional=role == "truth") for name in column_names]
    if family != "gaussian":
        for probabilities in columns:
            require_probability_range(probabilities, probabilities)
    if family == "bernoulli":
        columns.insert(0, 1 - columns[0])
    beliefs = pd.DataFrame({f"{role}_{face_index}": values for face_index, values in enumerate(columns)}, copy=False)
    if family == "die":
        require_unit_sum(columns[0], beliefs, column_names, allow_fewer_faces=True)
    return beliefs


def _renumber_keys(keys: np.ndarray, *, sort: bool) -> np.ndarray:
    """Number the distinct `keys` from 0, ascending if `sort`, or else as they occur. Sorted keys need no hashing."""
    increments = np.diff(keys, prepend=keys[:1])
    return np.asarray((increments > 0).cumsum() if (increments >= 0).all() else pd.factorize(keys, sort=sort)[0])


def _assign_nested_ids(table: pd.DataFrame, group_columns: Sequence[str]) -> pd.DataFrame:
    """Return integer ids `group`, `participant` and `sequence`. Sorting by one also sorts by those before it."""
    ids = np.zeros(len(table), int)
    ids_by_level, used_columns = {}, set()
    for level, names in (("group", group_columns), ("participant", ["participant"]), ("sequence", ["sequence"])):
        for column in (find_column(table, name) for name in names if has_column(table, name)):
            if column not in used_columns:
                used_columns.add(column)
                codes, distinct_labels = factorize_group_labels(table[column])
                ids = _renumber_keys(ids * len(distinct_labels) + codes, sort=level != "group")
        ids_by_level[level] = ids
    return pd.DataFrame(ids_by_level, index=table.index, copy=False)


def _parse_rows(table: pd.DataFrame, family: str, group_columns: Sequence[str]) -> pd.DataFrame:
    """Return `table` as validated numbers, sorted by sequence and step, without fully excluded sequences."""
    rows = _assign_nested_ids(table, group_columns)
    is_excluded = pd.Series(False, table.index)
    if has_column(table, "excluded"):
        is_excluded = is_filled(table[find_column(table, "excluded")], empty_values=tables.FALSE_VALUES)
        is_kept = _is_any_in_group(~is_excluded, rows["sequence"])
        table, rows, is_excluded = table[is_kept], rows[is_kept], is_excluded[is_kept]
        rows["group"] = pd.factorize(rows["group"], sort=True)[0]
    steps = _parse_number_column(table, "step")
    require_cells(steps, steps == steps.round(), "a step is a whole number")
    parse_outcomes = parse_booleans if family == "bernoulli" else parse_numbers
    outcomes = parse_outcomes(table[find_column(table, "outcome")])
    require_cells(outcomes, outcomes.notna(), "every step needs its outcome")
    # An excluded estimate is dropped, but its outcome was shown, and so still updates the filter.
    included_table = table[~is_excluded] if is_excluded.any() else table
    estimates = _parse_beliefs(included_table, family, "estimate").reindex(table.index)
    noise_sds = _parse_number_column(table, "sd", is_optional=True)
    require_cells(noise_sds, ~(noise_sds <= 0), "the noise must be above 0")
    needs_estimate = pd.Series(False, table.index)
    if is_forgetlab_export(table):  # An imported model, like a person, may lack estimates.
        is_imported = _get_labels(table, "memory") == IMPORTED_MEMORY
        needs_estimate = ~is_excluded & (_get_labels(table, "population") == "model") & ~is_imported
    rows = rows.assign(
        step=steps,
        outcome=outcomes,
        face_count=estimates.notna().to_numpy().sum(1),
        sd=noise_sds,
        outside=_parse_number_column(table, "outside", is_optional=True),
        needs_estimate=needs_estimate,
    )
    rows = pd.concat([rows, estimates, _parse_beliefs(table, family, "truth")], axis=1)
    sequence_increments = np.diff(rows["sequence"])
    is_sorted = np.where(sequence_increments == 0, np.diff(steps) >= 0, sequence_increments > 0).all()
    return rows if is_sorted else rows.iloc[np.lexsort((steps, rows["sequence"]))]


def _check_timing(rows: pd.DataFrame, family: str, timing: EstimateTiming | None) -> str | None:
    """Apply `check_estimate_timing` to all groups together, since the timing is a property of the table."""
    estimates = rows.filter(like="estimate_").to_numpy()
    if family == "bernoulli":
        estimates = estimates[:, 1:]
    elif family == "die":  # A die with fewer faces than the table has columns gives the others no probability.
        estimates = np.where(np.isnan(estimates[:, :1]), np.nan, np.nan_to_num(estimates))
    return check_estimate_timing(rows["outcome"].to_numpy(float), estimates, rows["sequence"].to_numpy(), timing)


def _shift_estimate_columns(rows: pd.DataFrame) -> pd.DataFrame:
    names = [*rows.filter(like="estimate_").columns, "outside", "face_count"]
    shifted = shift_estimates(rows[names].to_numpy(float), rows["sequence"].to_numpy())
    columns = dict(zip(names, shifted.T, strict=True))
    return rows.assign(**columns | {"face_count": np.nan_to_num(columns["face_count"]).astype(int)})


def _find_group_errors(rows: pd.DataFrame) -> pd.Series:
    """Return a message for each group that cannot be fitted. It is not raised, so that the others are still fitted."""
    has_too_few = (rows["face_count"] > 0).groupby(rows["group"]).sum() < JACKKNIFE_BLOCK_COUNT
    errors = dict.fromkeys(has_too_few.index[has_too_few], f"A fit needs at least {JACKKNIFE_BLOCK_COUNT} estimates.")
    # A model's estimate is missing when an answer was too unlikely to be listed, so the others are a biased sample.
    missing = (rows["needs_estimate"] & (rows["face_count"] == 0)).groupby(rows["group"]).agg(["sum", "size"])
    for group_id, missing_count, step_count in missing[missing["sum"] > 0].itertuples():
        errors[group_id] = (
            f"The server did not list every answer's probability on {missing_count} of {step_count} steps; "
            "the rest would bias γ."
        )
    steps, first_step = rows["step"].to_numpy(), rows["step"].min()
    expected_steps = np.r_[first_step, steps[:-1] + 1]
    expected_steps[find_group_starts(rows["sequence"].to_numpy())] = first_step
    mismatches = np.flatnonzero(steps != expected_steps)
    first_mismatches = mismatches[np.unique(rows["group"].to_numpy()[mismatches], return_index=True)[1]]
    for index in first_mismatches.tolist():
        if steps[index] < expected_steps[index]:
            message = (
                f"Rows {rows.index[index - 1]} and {rows.index[index]} are both step {steps[index]:.0f} of one "
                "sequence; remove one, or tell them apart with a column sequence or participant."
            )
        else:
            message = (
                f"The sequence of row {rows.index[index]} lacks step {expected_steps[index]:.0f}; every sequence needs "
                f"all its outcomes from step {first_step:.0f} on, though an estimate may be empty."
            )
        errors[rows["group"].iat[index]] = message
    return pd.Series(errors, dtype=object)
