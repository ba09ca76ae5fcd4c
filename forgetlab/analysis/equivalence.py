"""The difference between two series on the same probes, and a test of their equivalence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
lazy from scipy import special

from forgetlab.analysis.clustering import (
    build_clusterings,
    build_count_matrix,
    combine_half_widths,
    is_foil,
    sum_by_cluster,
)
from forgetlab.analysis.jackknife import compute_jackknife_intervals
from forgetlab.analysis.proportions import bin_times
from forgetlab.analysis.quantiles import compute_t_quantile
from forgetlab.analysis.retention.curves import Array

type PrimaryMeasure = Literal["curve", "level", "shape"]
type EquivalenceVerdict = Literal["equivalent", "different", "cannot tell"]

OVERALL_MEASURES = ("level", "shape", "agreement", "distance")
"""The measures that summarise all x."""


def compute_weighted_distance(differences: Array, probe_counts: Array) -> Array:
    """Return the root mean square of `differences` over their first axis, weighted by `probe_counts`."""
    total_count = np.maximum(probe_counts.sum(0), 1)
    mean_square: Array = (probe_counts * differences**2).sum(0) / total_count
    return np.sqrt(mean_square)


@dataclass(frozen=True)
class Difference:
    """The second series minus the first. `values` has an entry for each x, and then one for each of OVERALL."""

    x: Array
    """NaN for foils."""
    n: Array
    values: Array
    half_widths: Array
    """Of the 95% intervals."""
    joint_half_widths: Array
    """Of intervals that hold simultaneously at every x and for level and shape (Bonferroni)."""
    scripts: int
    """The number of scripts."""
    units: int
    """The number of the first series' sampling units."""

    def get_interval(self, measure: str) -> tuple[float, float, float]:
        """Return the value of `measure`, one of OVERALL, and the low and high bounds of its interval."""
        index = len(self.x) + OVERALL_MEASURES.index(measure)
        value, half_width = float(self.values[index]), float(self.half_widths[index])
        minimum, maximum = {"agreement": (-1, 1), "distance": (0, 1)}.get(measure, (-2, 2))
        return value, float(np.maximum(value - half_width, minimum)), float(np.minimum(value + half_width, maximum))

    def tabulate_by_x(self) -> pd.DataFrame:
        """Return the columns `x`, `value`, `low`, `high` and `n`."""
        values, half_widths = self.values[: len(self.x)], self.half_widths[: len(self.x)]
        bounds = {"low": np.maximum(values - half_widths, -1), "high": np.minimum(values + half_widths, 1)}
        return pd.DataFrame({"x": self.x, "value": values, **bounds, "n": self.n.astype(int)})

    def _get_primary_indices(self, primary: PrimaryMeasure) -> np.ndarray:
        return (
            np.arange(len(self.x)) if primary == "curve" else np.array([len(self.x) + OVERALL_MEASURES.index(primary)])
        )

    def find_significant_indices(self, primary: PrimaryMeasure) -> np.ndarray:
        """Return the indices of the `values` that differ significantly from 0."""
        if primary == "curve":
            return np.flatnonzero((np.abs(self.values) > self.joint_half_widths)[: len(self.x) + 2])
        significant_indices = np.flatnonzero(np.abs(self.values) > self.half_widths)
        return np.intersect1d(significant_indices, self._get_primary_indices(primary))

    def get_verdict(self, margin: float, primary: PrimaryMeasure = "curve") -> EquivalenceVerdict:
        """Equivalence is required at every x, so it needs no multiplicity correction. A difference at any x does."""
        if ((np.abs(self.values) + self.half_widths)[self._get_primary_indices(primary)] < margin).all():
            return "equivalent"
        return "different" if len(self.find_significant_indices(primary)) else "cannot tell"

    @classmethod
    def from_counts(cls, x: Array, counts: Array, clusterings: list[np.ndarray]) -> Self:
        """`counts` is (attempt, term, x). Its terms are the probes, and the hits of the first, the second and both."""
        probe_counts = counts[:, 0].sum(0)
        contrasts = _build_contrasts(x, probe_counts)

        def compute_measures(totals: Array) -> Array:
            n, first_hits, second_hits, joint_hits = np.maximum(totals[0], 1), *totals[1:]
            differences = (second_hits - first_hits) / n
            # The correlation of the two series' answers, after subtracting each one's mean at each x.
            variance_product = (first_hits - first_hits**2 / n).sum(0) * (second_hits - second_hits**2 / n).sum(0)
            agreement = (joint_hits - first_hits * second_hits / n).sum(0) / np.sqrt(variance_product)
            distance = compute_weighted_distance(differences, probe_counts[:, None])
            return np.vstack([contrasts @ differences, agreement, distance])

        probabilities = np.array([[0.975], [1 - 0.025 / (len(x) + 2)]])  # Pointwise, and joint.
        cluster_counts = [int(clusters.max()) + 1 for clusters in clusterings]
        candidate_half_widths = []
        for cluster_count, clusters in zip(cluster_counts, clusterings, strict=True):
            cluster_sums = np.moveaxis(sum_by_cluster(counts, clusters), 0, -1)
            values, pointwise = compute_jackknife_intervals(compute_measures, cluster_sums, np.zeros(cluster_count))
            candidate_half_widths.append(
                pointwise.T
                * compute_t_quantile(cluster_count - 1, probabilities)
                / compute_t_quantile(cluster_count - 1)
            )
        script_count, unit_count = cluster_counts[0], cluster_counts[:2][-1]
        min_standard_errors = np.r_[np.sqrt(contrasts**2 @ _compute_min_variance(counts, script_count)), 0, 0]
        half_widths = np.maximum(
            combine_half_widths(candidate_half_widths), special.ndtri(probabilities) * min_standard_errors
        )
        if min(cluster_counts) < 2:  # One script gives no estimate of the variance between scripts.
            half_widths[:] = np.nan
        return cls(x, probe_counts, values[:, 0], half_widths[0], half_widths[1], script_count, unit_count)


def _compute_min_variance(counts: Array, script_count: int) -> Array:
    """Return a lower bound on the variance of the difference at each x, since a few scripts may agree by chance."""
    n, first_hits, second_hits, joint_hits = counts.sum(0)
    # The variance for independent pairs of answers, with one discordant pair added each way (Bonett & Price).
    first_only, second_only = (first_hits - joint_hits + 1) / (n + 2), (second_hits - joint_hits + 1) / (n + 2)
    variance = (first_only + second_only - (first_only - second_only) ** 2) / (n + 2)
    # If participants share a script, one model answer is in many pairs, and its variance does not average out. A few
    # answers may all be correct by chance, so the larger of the two series' binomial variances is used.
    binomial_variance = np.maximum(first_hits * (n - first_hits), second_hits * (n - second_hits)) / n**2
    shared_variance = binomial_variance - 2 * (joint_hits - first_hits * second_hits / n) / n
    added_variance: Array = np.maximum(shared_variance, 0) * (len(counts) / script_count - 1) / n
    return np.asarray(variance + added_variance)


def _build_contrasts(x: Array, n: Array) -> Array:
    """Return the matrix that maps the differences at each x to themselves, the level and the shape.

    The level is accuracy, less false alarms where there are foils. The shape is how much further the second series
    falls from the first x to the last, along a regression line in log(1 + x).
    """
    is_target = ~np.isnan(x)
    weights, log_x = n * is_target / max(n @ is_target, 1), np.log1p(np.nan_to_num(x))
    centered = (log_x - weights @ log_x) * is_target
    shape_contrast = np.full(len(x), np.nan)
    if is_target.sum() > 1:
        shape_contrast = -weights * centered / (weights @ centered**2) * np.ptp(log_x[is_target])
    return np.vstack([np.eye(len(x)), weights + ~is_target, shape_contrast])


def select_probes(rows: pd.DataFrame, *, is_by_test: bool = False) -> pd.DataFrame:
    """Return one task's scored responses, with the columns `item`, on which series are matched, and `x`.

    `x` is the lag. With `is_by_test`, for tasks in which participants wait and models read filler, it is the test.
    """
    x = rows["test" if is_by_test else "lag"].astype(float)
    rows = rows.assign(x=x.mask(is_foil(rows)))[rows["correct"].notna() & (x.notna() | is_foil(rows))]
    return rows.assign(x=bin_times(rows["x"]), item=rows.groupby(["script", "trial", "target"], sort=False).ngroup())


@dataclass(frozen=True)
class PairedCounts:
    """Sums over the probes of each attempt and x."""

    x: Array
    """NaN for foils."""
    counts: Array
    """(attempt, term, x). The first term counts the probes."""
    attempt_indices: np.ndarray
    """The attempt of each probe."""
    clusterings: list[np.ndarray]


def count_paired_scores(rows: pd.DataFrame, scores: Sequence[pd.Series]) -> PairedCounts:
    """Sum each of `scores`, which have a value for each of `rows`, as one more term."""
    x, x_indices = np.unique(rows["x"].to_numpy(), return_inverse=True)
    attempt_indices, clusterings = build_clusterings(rows)
    terms = [
        build_count_matrix(attempt_indices, x_indices, len(x), weights)
        for weights in (None, *(series.to_numpy(float) for series in scores))
    ]
    return PairedCounts(x, np.stack(terms, axis=1), attempt_indices, clusterings)


def match_probes(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `first` whose item is in `second`, with the score in `second` as `matched_correct`.

    Both are results of `select_probes`. `first` holds participants or one run, and `second` one run.
    """
    matched_scores = first["item"].map(second.set_index("item")["correct"].astype(float))
    return first.assign(matched_correct=matched_scores)[matched_scores.notna()]


def compute_difference(first: pd.DataFrame, second: pd.DataFrame) -> Difference | None:
    """Compare two arguments of `match_probes` on their common items, or return None if there are none."""
    rows = match_probes(first, second)
    if rows.empty:
        return None
    first_scores, second_scores = rows["correct"].astype(float), rows["matched_correct"]
    paired = count_paired_scores(rows, [first_scores, second_scores, first_scores * second_scores])
    return Difference.from_counts(paired.x, paired.counts, paired.clusterings)
