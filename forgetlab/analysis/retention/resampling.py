"""The uncertainty of a pooled fit: bootstrap intervals, and cross-validated likelihood."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy import special

from forgetlab.analysis.clustering import combine_half_widths, sum_by_cluster
from forgetlab.analysis.quantiles import compute_t_quantile
from forgetlab.analysis.retention.counts import CountMatrix, FittedCurves
from forgetlab.analysis.retention.curves import Array, Curve, get_curve
from forgetlab.analysis.retention.fitting import LIKELIHOOD_TOLERANCE
from forgetlab.analysis.retention.verdicts import MIN_DELTA_AIC
from forgetlab.core.rng import create_rng

BOOTSTRAP_RESAMPLE_COUNT = 1000
FOLD_COUNT = 5
MIN_ATTEMPT_COUNT = 5
"""Fewer attempts have too few distinct resamples for a percentile interval."""
MIN_HELD_OUT_PROBABILITY = 1e-3
"""Held-out probabilities are clipped to this, so that one lapse cannot decide between curves."""
MAX_LOG_HALF_LIFE = 700
"""Replaces the logarithm of an infinite half-life, so that differences stay finite."""


@dataclass(frozen=True)
class BootstrapIntervals:
    """Each array has (value, low, high) on its first axis. With too few participants or scripts, the bounds are NaN."""

    params: dict[str, Array]
    half_life: Array
    curve: Array


def _compute_clipped_log(values: Array) -> Array:
    return np.log(np.clip(values, 1e-300, None))


def compute_bootstrap_intervals(
    counts: CountMatrix, curve: Curve, grid: Array, resample_count: int = BOOTSTRAP_RESAMPLE_COUNT
) -> BootstrapIntervals:
    """Return 95% percentile intervals of the parameters, the half-life and the curve on `grid`.

    Both scripts and participants are resampled. A percentile interval from few clusters is too narrow, so it is
    expanded by the ratio of a Student-t interval to a normal one. With a `resample_count` of 0, the bounds are NaN.
    """
    parameter_count = len(curve.parameters)
    is_log_scaled = np.array([parameter.is_positive for parameter in curve.parameters.values()])

    def compute_statistics(hits: Array, n: Array) -> Array:
        """Use log and logit scales, on which an expanded interval stays within the valid range."""
        fitted = FittedCurves.fit_counts(curve, counts.t, hits, n)
        parameters = np.where(is_log_scaled, _compute_clipped_log(fitted.values), fitted.values)
        log_half_life = np.minimum(_compute_clipped_log(fitted.compute_half_life(counts.t)), MAX_LOG_HALF_LIFE)
        return np.c_[parameters, log_half_life, special.logit(fitted.predict_accuracy(grid).clip(1e-6, 1 - 1e-6))]

    estimates = compute_statistics(counts.hits.sum(0, keepdims=True), counts.n.sum(0, keepdims=True))[0]
    signs, tail_count = np.array([[-1], [1]]), (resample_count + 1) // 40

    def compute_margins(clusters: np.ndarray) -> Array:
        """Return the distances from `estimates` to the low bounds and to the high bounds."""
        cluster_count = clusters.max() + 1
        if not resample_count or cluster_count < 2 or len(clusters) < MIN_ATTEMPT_COUNT:
            return np.full((2, len(estimates)), np.nan)
        probabilities = np.full(cluster_count, 1 / cluster_count)
        weights = create_rng("bootstrap").multinomial(cluster_count, probabilities, resample_count).astype(float)
        replicates = compute_statistics(
            weights @ sum_by_cluster(counts.hits, clusters), weights @ sum_by_cluster(counts.n, clusters)
        )
        t_quantile = compute_t_quantile(cluster_count - 1)
        expansion = np.sqrt(cluster_count / (cluster_count - 1)) * t_quantile / special.ndtri(0.975)
        percentiles = np.sort(replicates, axis=0)[[tail_count - 1, -tail_count]]
        margins = np.maximum((percentiles - estimates) * signs, 0)
        return np.asarray(margins * np.where(estimates == MAX_LOG_HALF_LIFE, 1, expansion))

    margins = combine_half_widths([compute_margins(clusters) for clusters in counts.clusterings])
    intervals = np.vstack([estimates, estimates + margins * signs])
    with np.errstate(over="ignore"):
        exponentiated = np.exp(intervals[:, : parameter_count + 1])
    params = {
        name: exponentiated[:, index] if is_log_scaled[index] else intervals[:, index].clip(bounds.low, bounds.high)
        for index, (name, bounds) in enumerate(curve.parameters.items())
    }
    half_life = exponentiated[:, parameter_count]
    half_life = np.where(half_life > counts.t.max(), np.inf, half_life)
    return BootstrapIntervals(params, half_life, special.expit(intervals[:, parameter_count + 1 :]))


def compute_held_out_likelihood(curve: Curve, t: Array, hits: Array, n: Array) -> Array:
    """Return the log likelihood of each row of counts, under the fit to the other folds' rows."""
    fold_ids = np.arange(hits.shape[-2]) % FOLD_COUNT
    training_masks = (fold_ids != np.unique(fold_ids)[:, None]).astype(float)
    fitted = FittedCurves.fit_counts(curve, t, training_masks @ hits, training_masks @ n)
    p = fitted.predict_accuracy(t).clip(MIN_HELD_OUT_PROBABILITY, 1 - MIN_HELD_OUT_PROBABILITY)[..., fold_ids, :]
    return np.asarray(np.vecdot(hits[..., :-1], np.log(p)) + np.vecdot((n - hits)[..., :-1], np.log1p(-p)))


def compute_held_out_advantage(best_likelihoods: Array, rival_likelihoods: Array) -> tuple[Array, Array]:
    """Return the summed difference of two curves' held-out log likelihoods, and the half-width of its 95% interval."""
    differences = best_likelihoods - rival_likelihoods
    row_count = differences.shape[-1]
    return differences.sum(-1), compute_t_quantile(row_count - 1) * differences.std(-1, ddof=1) * np.sqrt(row_count)


def is_ruled_out(delta_aic: Array, held_out_deficit: Array, half_width: Array) -> np.ndarray:
    """Return where both AIC and the held-out interval reject a curve. A NaN `half_width` rejects none."""
    return (delta_aic >= MIN_DELTA_AIC) & (held_out_deficit > half_width + LIKELIHOOD_TOLERANCE)


def cross_validate_fits(counts: CountMatrix, fits: pd.DataFrame, asymptote: bool) -> pd.DataFrame:
    """Return one series' ranked `fits` with three more columns.

    `behind` is the first curve's held-out log likelihood minus this curve's, and `half` is the half-width of its
    interval. `close` is true for a fitted curve unless both AIC and that interval reject it.
    """
    clusterings = sorted(counts.clusterings, key=np.max)
    clusters = next((candidate for candidate in clusterings if candidate.max() + 1 >= FOLD_COUNT), clusterings[-1])
    fitted = fits.dropna(subset="aic")
    deficits = pd.DataFrame(np.nan, fitted.index, ["behind", "half"])
    if clusters.max() > 0:
        hits, n = sum_by_cluster(counts.hits, clusters), sum_by_cluster(counts.n, clusters)
        likelihoods = np.array(
            [compute_held_out_likelihood(get_curve(name, asymptote), counts.t, hits, n) for name in fitted["curve"]]
        )
        deficits["behind"], deficits["half"] = compute_held_out_advantage(likelihoods[0], likelihoods)
    fits = fits.join(deficits)
    is_rejected = is_ruled_out(*fits[["delta_aic", "behind", "half"]].to_numpy(float).T)
    return fits.assign(close=fits["aic"].notna() & ~is_rejected)
