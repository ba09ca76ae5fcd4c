"""Jackknife intervals for smooth functions of a sample's totals."""

import numpy as np

from forgetlab.analysis.benchmark.samples import Sample, StatisticFunction
from forgetlab.analysis.jackknife import compute_jackknife_intervals
from forgetlab.analysis.retention.curves import Array


def compute_half_widths(sample: Sample, statistic: StatisticFunction) -> Array:
    """Return the half-widths of the 95% intervals of `statistic`, which are NaN for too few units.

    The half-widths of the strata, each with its own Student's t, add in quadrature (Banerjee, 1961).
    """
    if not sample.supports_intervals:
        return np.full_like(statistic(sample.totals), np.nan)
    half_widths = [
        _compute_stratum_half_widths(sample, statistic, stratum) for stratum in np.unique(sample.stratum_ids)
    ]
    squared_half_widths: Array = np.square(half_widths).sum(0)
    return np.sqrt(squared_half_widths)


def _compute_stratum_half_widths(sample: Sample, statistic: StatisticFunction, stratum: int) -> Array:
    is_member = sample.stratum_ids == stratum
    other_totals = sample.statistics[~is_member].sum(0)
    _, half_widths = compute_jackknife_intervals(
        lambda totals: statistic(totals.T + other_totals).T, sample.statistics[is_member].T, np.zeros(is_member.sum())
    )
    return half_widths[:, 0]
