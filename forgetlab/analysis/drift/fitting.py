"""Fitting the discount γ* that brings the filter closest to a subject's estimates (Eq. 2), and the terms of Eq. 3."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.batches import SequenceBatch
from forgetlab.analysis.drift.filters import compute_beliefs, compute_kl_divergence
from forgetlab.analysis.drift.interpolation import MIN_GAMMA, find_minimizing_gamma
from forgetlab.analysis.drift.node_sums import (
    BELIEF_SQUARES,
    COUNT,
    CROSS_PRODUCTS,
    KL,
    PREDICTION_LOSS,
    SCALAR_TERM_COUNT,
    compute_node_sums,
)
from forgetlab.analysis.drift.sequences import parse_sequences
from forgetlab.analysis.drift.timing import EstimateTiming, parse_estimate_timing
from forgetlab.analysis.grouping import list_group_columns
from forgetlab.analysis.jackknife import compute_jackknife_intervals, find_group_starts
from forgetlab.analysis.parallel import map_in_threads
from forgetlab.analysis.reply_counts import ALL_EXCLUDED_WARNING, fit_with_reply_summary
from forgetlab.core.errors import UserError
from forgetlab.core.tables import find_column

GAMMA_RESULT_COLUMNS = (
    *("gamma", "gamma_low", "gamma_high", "kl", "kl_constant"),
    *("hedged_gamma", "hedged_low", "hedged_high", "weight", "best_gamma"),
    *("misspecification", "total", "remainder", "sd", "outside", "tracks", "n", "sequences", "warnings"),
)
BOUND_TOLERANCE = 5e-4
"""A γ this close to a bound equals it when rounded to three decimals."""
MIN_TRACKING_T = 4.0
"""The critical t statistic. It exceeds the usual 2, because γ is fitted and both series are autocorrelated."""


def fit_gamma(
    data: pd.DataFrame, family: str | None = None, *, by: Iterable[str] = (), estimate_timing: str | None = None
) -> pd.DataFrame:
    """Fit γ* to each group, and return a row with the group's columns and GAMMA_RESULT_COLUMNS, such as `gamma`.

    `data` has `sequence`, `step`, `outcome` and `estimate`, and optionally `participant` and `truth`. `family` is
    "bernoulli", "gaussian" or "die", whose estimates are `estimate_1`, `estimate_2` and so on. Forgetlab's own
    responses need no family, and their tasks, conditions and runs are always fitted separately.
    `estimate_timing` is "after" or "before": when each estimate was given, relative to its row's outcome. By default
    it is "after", and estimates that ignore their own row's outcome raise UserError.
    A group that cannot be fitted keeps its row, with no γ and the reason in `warnings`. Fits of forgetlab's own
    responses also have the columns of `Study.count_replies`, such as `refused`.
    """
    by = [by] if isinstance(by, str) else list(by)
    if reserved := {find_column(data, name) for name in by} & set(GAMMA_RESULT_COLUMNS):
        raise UserError(f"The results have a column {reserved.pop()!r} of their own; rename yours to group by it.")
    unfitted_row = {"tracks": False, "n": 0, "sequences": 0, "warnings": [ALL_EXCLUDED_WARNING]}
    return fit_with_reply_summary(
        partial(_fit_groups, data, family, by, parse_estimate_timing(estimate_timing)),
        data,
        list_group_columns(data, by),
        required_column="outcome",
        unfitted_rows=[dict.fromkeys(GAMMA_RESULT_COLUMNS, np.nan) | unfitted_row],
    )


def _fit_groups(data: pd.DataFrame, family: str | None, by: list[str], timing: EstimateTiming | None) -> pd.DataFrame:
    batches, invalid_groups = parse_sequences(data, family, by, timing)
    fits = map_in_threads(lambda batch: fit_sequences(batch, compute_node_sums(batch)), batches)
    return combine_group_fits(fits, invalid_groups)


def combine_group_fits(fits: Iterable[pd.DataFrame], invalid_groups: pd.DataFrame) -> pd.DataFrame:
    """Return a row for every group, fitted or not, in the input table's order."""
    parts = list(fits)
    if len(invalid_groups):
        warnings = invalid_groups["warnings"].map(lambda reason: [f"Not fitted. {reason}"])
        parts.append(invalid_groups.assign(warnings=warnings, tracks=False, n=0, sequences=0))
    return pd.concat(parts).sort_index(ignore_index=True)


def _estimate_gammas(sums: np.ndarray) -> np.ndarray:
    """Return γ*, and the γ that allows for shrinkage.

    The latter fits estimate = weight·belief + constant by least squares, and so maximises their correlation.
    """
    n = sums[COUNT]
    estimate_sums, belief_sums = np.split(sums[SCALAR_TERM_COUNT:], 2)
    belief_norm = np.sqrt(sums[BELIEF_SQUARES] - (belief_sums * belief_sums).sum(0) / n)
    covariation = sums[CROSS_PRODUCTS] - (estimate_sums * belief_sums).sum(0) / n
    shrinkage_losses = np.nan_to_num(-covariation / belief_norm, posinf=0, neginf=0)
    return find_minimizing_gamma(np.hstack([sums[KL], shrinkage_losses])).reshape(2, -1)


@np.errstate(invalid="ignore", divide="ignore")
def _regress_on_filter(batch: SequenceBatch, all_beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's regression weight of estimates on beliefs, and whether its estimates track the outcomes.

    The test is a partial correlation that controls for the previous estimate, because two autocorrelated series often
    have a high plain correlation by chance.
    """
    indices = np.flatnonzero(batch.has_estimate)
    estimates, beliefs = batch.estimates.take(indices, 1), all_beliefs.take(indices, 1)
    group_ids = batch.group_ids[indices]
    group_starts = find_group_starts(group_ids)
    has_previous = np.diff((batch.steps == 0).cumsum()[indices], prepend=0) == 0

    def center_by_group(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        means = np.add.reduceat(values * mask, group_starts, axis=1) / np.bincount(group_ids, mask)
        return np.asarray((values - means.repeat(np.diff(group_starts, append=len(indices)), 1)) * mask)

    def sum_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.asarray(np.add.reduceat(np.einsum("ij,ij->j", left, right), group_starts))

    n = np.bincount(group_ids, has_previous)
    centered_estimates, centered_beliefs = (
        center_by_group(values, np.ones(len(indices))) for values in (estimates, beliefs)
    )
    total_belief_squares = sum_products(centered_beliefs, centered_beliefs)
    slopes = sum_products(centered_estimates, centered_beliefs) / total_belief_squares
    weights = np.where(total_belief_squares > 1e-12 * n, slopes, np.nan)

    estimates, beliefs, previous = (
        center_by_group(values, has_previous) for values in (estimates, beliefs, np.roll(estimates, 1, 1))
    )
    previous_squares = sum_products(previous, previous) + 1e-20 * n
    estimate_overlap, belief_overlap = sum_products(estimates, previous), sum_products(beliefs, previous)
    # The sums of squares and of products of the residuals, after regressing on the previous estimate.
    estimate_squares = sum_products(estimates, estimates) - estimate_overlap**2 / previous_squares
    belief_squares = sum_products(beliefs, beliefs) - belief_overlap**2 / previous_squares
    cross_products = sum_products(estimates, beliefs) - estimate_overlap * belief_overlap / previous_squares
    partial_correlation = cross_products / np.sqrt(estimate_squares * belief_squares)
    # t = r·√((n − 3) / (1 − r²)), solved for r. If nothing varies, r is only rounding error.
    is_significant = partial_correlation > MIN_TRACKING_T / np.sqrt(MIN_TRACKING_T**2 + n - 3)
    has_variance = np.minimum(estimate_squares, belief_squares) > 1e-12 * n
    return weights, is_significant & has_variance & (weights > 0)


def fit_sequences(batch: SequenceBatch, node_sums: np.ndarray) -> pd.DataFrame:
    """Return each group's labels and GAMMA_RESULT_COLUMNS. `node_sums` is from `compute_node_sums`."""
    gammas, half_widths = compute_jackknife_intervals(_estimate_gammas, node_sums, batch.unit_group_ids)
    lows, highs = (gammas - half_widths).clip(MIN_GAMMA, 1), (gammas + half_widths).clip(MIN_GAMMA, 1)
    beliefs, shrinkage_beliefs = (
        compute_beliefs(batch.outcomes, batch.steps, gamma[batch.group_ids]) for gamma in gammas
    )
    weights, tracks_outcomes = _regress_on_filter(batch, shrinkage_beliefs)
    update_kl = compute_kl_divergence(batch.estimates, beliefs)
    total_kl = compute_kl_divergence(batch.estimates, batch.truths)
    misspecification_kl = np.where(batch.has_estimate, compute_kl_divergence(beliefs, batch.truths), np.nan)
    mean_estimates = batch.compute_group_means(batch.estimates).take(batch.group_ids, 1)
    prediction_losses = batch.sum_units_by_group(node_sums[PREDICTION_LOSS])
    fits = batch.labels.assign(
        gamma=gammas[0],
        gamma_low=lows[0],
        gamma_high=highs[0],
        kl=batch.compute_group_means(update_kl),
        kl_constant=batch.compute_group_means(compute_kl_divergence(batch.estimates, mean_estimates)),
        hedged_gamma=gammas[1],
        hedged_low=lows[1],
        hedged_high=highs[1],
        weight=weights,
        best_gamma=find_minimizing_gamma(prediction_losses),
        misspecification=batch.compute_group_means(misspecification_kl),
        total=batch.compute_group_means(total_kl),
        remainder=batch.compute_group_means(total_kl - update_kl - misspecification_kl),
        sd=batch.noise_sds,
        outside=batch.compute_group_means(batch.invalid_mass),
        tracks=tracks_outcomes,
        n=np.bincount(batch.group_ids[batch.has_estimate]),
        sequences=np.bincount(batch.group_ids[batch.steps == 0]),
    )
    masks_by_warning = {
        "The estimates do not measurably track the outcomes, so no γ describes them.": ~tracks_outcomes,
        "The filter at γ* fits no better than a constant guess.": (fits["kl"] >= fits["kl_constant"]).to_numpy(),
    }
    for name, gamma in zip(("γ*", "The γ that allows for hedging"), gammas, strict=True):
        masks_by_warning[f"{name} is on its lower bound, {MIN_GAMMA}."] = gamma < MIN_GAMMA + BOUND_TOLERANCE
        masks_by_warning[f"{name} is on its upper bound, 1."] = gamma > 1 - BOUND_TOLERANCE
    if batch.timing_warning:
        masks_by_warning[batch.timing_warning] = np.ones(len(fits), bool)
    warnings = np.array(list(masks_by_warning))
    return fits.assign(warnings=[warnings[mask].tolist() for mask in np.transpose(list(masks_by_warning.values()))])
