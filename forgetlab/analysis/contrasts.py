"""Differences between two means, with 95% intervals that treat scripts and participants as the samples."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from forgetlab.analysis.clustering import build_clusterings, combine_half_widths, get_sampling_units
from forgetlab.analysis.jackknife import compute_jackknife_intervals
from forgetlab.analysis.quantiles import compute_t_quantile


class Design(StrEnum):
    """Whether all, none or some of the sampling units have trials at both levels of a factor."""

    PAIRED = "paired"
    UNPAIRED = "unpaired"
    MIXED = "mixed"


@dataclass(frozen=True)
class Contrast:
    """A mean minus a reference mean. The bounds are NaN if either has fewer than two sampling units."""

    value: float
    reference_value: float
    low: float
    high: float
    design: Design
    unit_count: int
    min_unit_count: int
    """The number of sampling units of the mean that has fewer."""
    trial_count: int

    @property
    def difference(self) -> float:
        return self.value - self.reference_value


def compute_bounds(
    difference: float, half_width: float, trial_count: int, *, is_proportion: bool
) -> tuple[float, float]:
    """Samples may agree by chance, so a proportion's half-width is at least 3 / `trial_count` (the rule of three)."""
    if not is_proportion:
        return difference - half_width, difference + half_width
    half_width = float(np.maximum(half_width, 3 / trial_count))
    low, high = np.clip([difference - half_width, difference + half_width], -1, 1).tolist()
    return low, high


def compute_paired_contrast(pairs: pd.DataFrame, *, is_proportion: bool) -> Contrast:
    """Compare `score` with `reference_score` over the rows of `pairs`, leaving out one `script` at a time."""
    script_indices = pd.factorize(pairs["script"])[0]
    differences = (pairs["score"] - pairs["reference_score"]).to_numpy(float)
    sums = np.array([np.bincount(script_indices, differences), np.bincount(script_indices)])
    script_count = sums.shape[1]
    means, half_widths = compute_jackknife_intervals(lambda total: total[0] / total[1], sums, np.zeros(script_count))
    bounds = compute_bounds(float(means[0]), float(half_widths[0]), len(pairs), is_proportion=is_proportion)
    value, reference_value = float(pairs["score"].mean()), float(pairs["reference_score"].mean())
    return Contrast(value, reference_value, *bounds, Design.PAIRED, script_count, script_count, len(pairs))


def _compute_half_width(influences: np.ndarray, levels: np.ndarray, clusters: np.ndarray) -> float:
    """Return the cluster-robust half-width of a difference, from each row's signed contribution to its error.

    Satterthwaite's degrees of freedom combine the clusters that have both levels with those that have either one.
    With units as clusters, this is the paired t interval in a paired design, and Welch's in an unpaired one.
    """
    cell_indices, shape = clusters * 2 + levels, (clusters.max() + 1, 2)
    is_present = np.bincount(cell_indices, minlength=2 * shape[0]).reshape(shape) > 0
    cluster_counts = is_present.sum(0)
    if cluster_counts.min() < 2:
        return np.nan
    cell_sums = np.bincount(cell_indices, influences, 2 * shape[0]).reshape(shape)
    cluster_variances = (cell_sums @ np.sqrt(cluster_counts / (cluster_counts - 1))) ** 2
    strata = is_present @ np.array([1, 2])
    variances = np.bincount(strata, cluster_variances)
    if not variances.any():
        return 0.0
    leverages = is_present @ (1 / cluster_counts) / is_present.sum(1)
    stratum_degrees = np.bincount(strata, 1 - leverages)
    degrees_of_freedom = variances.sum() ** 2 / (variances[variances > 0] ** 2 / stratum_degrees[variances > 0]).sum()
    return float(compute_t_quantile(degrees_of_freedom) * np.sqrt(variances.sum()))


def compute_level_contrast(rows: pd.DataFrame, is_reference: np.ndarray, *, is_proportion: bool) -> Contrast:
    """Compare the mean `score` of one series' other rows with that of the rows where `is_reference` is true.

    Each participant, or for a model each script, counts once in a level's mean. Pooling trials would mistake a good
    participant who has more trials at one level for an effect of that level.
    """
    scores, levels = rows["score"].to_numpy(float), is_reference.astype(int)
    units = pd.factorize(get_sampling_units(rows))[0]
    unit_count = int(units.max()) + 1
    trial_counts = np.bincount(units * 2 + levels, minlength=2 * unit_count).reshape(-1, 2)
    level_unit_counts = (trial_counts > 0).sum(0)
    weights = 1 / (trial_counts[units, levels] * level_unit_counts[levels])
    score_sums = np.bincount(units * 2 + levels, scores, 2 * unit_count).reshape(-1, 2)
    means = (score_sums / np.maximum(trial_counts, 1)).sum(0) / level_unit_counts
    influences = weights * (scores - means[levels]) * np.where(is_reference, -1, 1)
    attempt_indices, clusterings = build_clusterings(rows)
    half_widths = [np.array(_compute_half_width(influences, levels, ids[attempt_indices])) for ids in clusterings]
    half_width = float(combine_half_widths(half_widths)) if level_unit_counts.min() > 1 else np.nan
    value, reference_value = means.tolist()
    min_trial_count = int(trial_counts.sum(0).min())
    bounds = compute_bounds(value - reference_value, half_width, min_trial_count, is_proportion=is_proportion)
    paired_count = int((trial_counts > 0).all(1).sum())
    design = {0: Design.UNPAIRED, unit_count: Design.PAIRED}.get(paired_count, Design.MIXED)
    return Contrast(value, reference_value, *bounds, design, unit_count, int(level_unit_counts.min()), len(rows))
