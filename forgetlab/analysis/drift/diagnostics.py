"""Diagnostics of a γ* fit: the loss profile, the weight of each past outcome, and recovery after a change point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from forgetlab.analysis.drift.batches import SequenceBatch
from forgetlab.analysis.drift.filters import compute_beliefs, compute_kl_divergence
from forgetlab.analysis.drift.fitting import combine_group_fits, fit_sequences
from forgetlab.analysis.drift.interpolation import VALUES_TO_COEFFICIENTS, map_to_gamma
from forgetlab.analysis.drift.node_sums import COUNT, KL, compute_node_sums
from forgetlab.analysis.drift.sequences import parse_sequences
from forgetlab.analysis.jackknife import compute_jackknife_intervals, find_group_starts

MAX_LAG_COUNT = 12
RECOVERY_STEP_COUNT = 15


@dataclass(frozen=True)
class Diagnosis:
    """Each table starts with the group's columns. `low` and `high` bound the 95% interval of `value`."""

    fits: pd.DataFrame
    losses: pd.DataFrame
    """`kl` at each `gamma`."""
    weights: pd.DataFrame
    """By `lag`: the subject's regression weight `value`, and that of the `filter` at γ*, over `n` estimates."""
    recovery: pd.DataFrame
    """By `measure` (kl or accuracy) and `since_change`, over `n` estimates."""


def diagnose_gamma(table: pd.DataFrame, family: str | None = None, by: Sequence[str] = ()) -> Diagnosis:
    batches, invalid_groups = parse_sequences(table, family, by)
    fits, losses, weights, recovery = [], [], [], []
    for batch in batches:
        node_sums = compute_node_sums(batch)
        batch_fits = fit_sequences(batch, node_sums)
        beliefs = _compute_fitted_beliefs(batch, batch_fits)
        labels = batch.labels.reset_index(drop=True)
        fits.append(batch_fits)
        losses.append(labels.join(_compute_loss_profiles(batch, node_sums), how="inner"))
        weights.append(labels.join(_estimate_lag_weights(batch, beliefs), how="inner"))
        recovery.append(labels.join(_measure_recovery(batch), how="inner"))
    return Diagnosis(
        combine_group_fits(fits, invalid_groups),
        *(pd.concat(parts, ignore_index=True) for parts in (losses, weights, recovery)),
    )


def compute_filter_traces(table: pd.DataFrame, family: str | None = None, by: Sequence[str] = ()) -> pd.DataFrame:
    """Return `table` with the filter's belief at each group's γ*, in `filter`, or in `filter_1`, `filter_2`…

    The beliefs are on the table's scale. They are NaN for a group whose estimates do not track the outcomes.
    """
    table = table.reset_index(drop=True)
    traces = []
    for batch in parse_sequences(table, family, by)[0]:
        fits = fit_sequences(batch, compute_node_sums(batch))
        beliefs = _compute_fitted_beliefs(batch, fits) * np.nan_to_num(batch.noise_sds, nan=1)[batch.group_ids]
        beliefs[:, ~fits["tracks"].to_numpy()[batch.group_ids]] = np.nan
        column_names = ["filter"] if len(beliefs) == 1 else [f"filter_{index + 1}" for index in range(len(beliefs))]
        traces.append(pd.DataFrame(beliefs.T, batch.table_index, column_names))
    return table.join(pd.concat(traces))


def _compute_fitted_beliefs(batch: SequenceBatch, fits: pd.DataFrame) -> np.ndarray:
    return compute_beliefs(batch.outcomes, batch.steps, fits["gamma"].to_numpy()[batch.group_ids])


def _compute_loss_profiles(batch: SequenceBatch, node_sums: np.ndarray) -> pd.DataFrame:
    n, total_kl = batch.sum_units_by_group(node_sums[[COUNT, KL]])
    grid = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 80))
    profiles = chebyshev.chebval(grid, VALUES_TO_COEFFICIENTS @ (total_kl / n)).clip(0)
    group_ids = np.arange(len(profiles)).repeat(len(grid))
    return pd.DataFrame({"gamma": np.tile(map_to_gamma(grid), len(profiles)), "kl": profiles.ravel()}, group_ids)


def _estimate_lag_weights(batch: SequenceBatch, beliefs: np.ndarray) -> pd.DataFrame:
    """Regress the estimates, and the beliefs, on the latest outcomes. A die's faces share their weights.

    The mean of all older outcomes is a further regressor. Omitting it would inflate the weights of the longest lags.
    """
    lag_count = min(MAX_LAG_COUNT, batch.steps.max() // 3)
    is_usable = batch.has_estimate & (batch.steps >= lag_count)
    is_usable &= (np.bincount(batch.group_ids, is_usable) > 2 * (lag_count + 2))[batch.group_ids]
    indices = np.flatnonzero(is_usable)
    if not lag_count or not len(indices):
        return pd.DataFrame(columns=["lag", "value", "low", "high", "filter", "n"], dtype=float)
    running_means = compute_beliefs(batch.outcomes.reshape(1, -1), np.tile(batch.steps, len(batch.outcomes)), 1.0)
    older_means = running_means.reshape(batch.outcomes.shape)[:, indices - lag_count]
    lagged_outcomes = (batch.outcomes[:, indices - lag] for lag in range(lag_count))
    # The regressors, and then the two dependent variables.
    variables = np.array([*lagged_outcomes, older_means, batch.estimates[:, indices], beliefs[:, indices]])
    group_ids = batch.group_ids[indices]
    group_starts = find_group_starts(group_ids)
    group_sizes = np.diff(group_starts, append=len(indices))
    variables -= (np.add.reduceat(variables, group_starts, axis=-1) / group_sizes).repeat(group_sizes, axis=-1)
    unit_starts = find_group_starts(batch.unit_ids[indices])
    gram_matrices = np.stack(
        [np.tensordot(unit, unit, ((1, 2), (1, 2))) for unit in np.split(variables, unit_starts[1:], -1)], -1
    )

    def solve_coefficients(gram: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.pinv(gram[:-2, :-2].T, hermitian=True) @ gram[-2:, :-2].T).T[:, :lag_count]

    coefficients, half_widths = compute_jackknife_intervals(solve_coefficients, gram_matrices, group_ids[unit_starts])
    weights, filter_weights = coefficients.mT.reshape(2, -1)
    half_width = half_widths.mT.reshape(2, -1)[0]
    columns = {
        "lag": np.tile(np.arange(lag_count), len(group_starts)),
        "value": weights,
        "low": weights - half_width,
        "high": weights + half_width,
        "filter": filter_weights,
        "n": group_sizes.repeat(lag_count),
    }
    return pd.DataFrame(columns, group_ids[group_starts].repeat(lag_count))


def score_accuracy(batch: SequenceBatch) -> np.ndarray:
    """Score 1 for a mean within one SD of the truth, or for ranking the likeliest face first. Ties split the score."""
    if len(batch.truths) == 1:
        return np.asarray(abs(batch.estimates - batch.truths)[0] <= 1, float)
    is_estimated_mode, is_true_mode = (np.isclose(values, values.max(0)) for values in (batch.estimates, batch.truths))
    return np.asarray((is_estimated_mode & is_true_mode).sum(0) / np.maximum(is_estimated_mode.sum(0), 1))


def _measure_recovery(batch: SequenceBatch) -> pd.DataFrame:
    """Return the mean KL and accuracy by steps since a change point. A sequence's start is not a change point."""
    indices = np.arange(len(batch.steps))
    starts_segment = (batch.steps == 0) | (abs(batch.truths - np.roll(batch.truths, 1, 1)) > 0).any(0)
    since_change = indices - np.maximum.accumulate(indices * starts_segment)
    scores = pd.DataFrame(
        {
            "cell": batch.group_ids * RECOVERY_STEP_COUNT + since_change,
            "unit": batch.unit_ids,
            "kl": compute_kl_divergence(batch.estimates, batch.truths),
            "accuracy": score_accuracy(batch),
            "n": 1,
        }
    )
    follows_change = (since_change < batch.steps) & (since_change < RECOVERY_STEP_COUNT)
    sums = scores[follows_change].dropna().groupby(["cell", "unit"]).sum()
    if sums.empty:
        return pd.DataFrame(columns=["measure", "since_change", "value", "low", "high", "n"])
    cell_ids = sums.index.get_level_values("cell").to_numpy()
    means, half_widths = compute_jackknife_intervals(lambda totals: totals[:2] / totals[2], sums.to_numpy().T, cell_ids)
    cell_groups, cell_steps = np.divmod(np.unique(cell_ids), RECOVERY_STEP_COUNT)
    cells = pd.DataFrame({"since_change": cell_steps, "n": sums["n"].groupby("cell").sum().to_numpy()}, cell_groups)
    return pd.concat(
        cells.assign(
            measure=measure, value=mean, low=(mean - half_width).clip(0), high=(mean + half_width).clip(max=maximum)
        )
        for measure, mean, half_width, maximum in zip(("kl", "accuracy"), means, half_widths, (np.inf, 1), strict=True)
    )
