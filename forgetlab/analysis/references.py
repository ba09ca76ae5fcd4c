"""The references for a run's distance from participants: the human ceiling, a constant and another run.

The ceiling's resampling and the verdict are the benchmark's. The distance is that of `equivalence`, and so are the
intervals, since the series are paired and participants may share scripts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.distance import find_likeness_reason, summarize_ceiling
from forgetlab.analysis.benchmark.results import Estimate, HumanLikeness, LikenessReason
from forgetlab.analysis.benchmark.samples import (
    MIN_UNIT_COUNT,
    Sample,
    compute_expansion,
    compute_ratios,
    resample_totals,
)
from forgetlab.analysis.clustering import combine_half_widths, get_sampling_units, sum_by_cluster
from forgetlab.analysis.equivalence import PairedCounts, compute_weighted_distance, count_paired_scores
from forgetlab.analysis.jackknife import compute_jackknife_intervals
from forgetlab.analysis.retention.curves import Array

TOLERATED_DISCORDANT_COUNT = 3
"""The rule of three. People who all answer alike show no variance, so the ceiling allows this many other answers."""


@dataclass(frozen=True)
class LikenessScore:
    """A run against the human ceiling and the constant."""

    distance: float
    ceiling: Estimate
    """The mean, 5th and 95th percentile of the distance between two samples of people, of the compared sizes."""
    constant: float
    """The distance of the flat curve that is closest to people's. Foils have a constant of their own."""
    advantage_over_constant: Estimate
    """`constant` minus `distance`."""
    verdict: HumanLikeness
    reason: LikenessReason


def _compute_series_distance(totals: Array, term_index: int) -> Array:
    """Return the distance from people of the series whose hits are `totals[term_index]`."""
    return compute_weighted_distance((totals[term_index] - totals[1]) / np.maximum(totals[0], 1), totals[0])


def _compute_constant_distance(totals: Array, is_target: np.ndarray) -> Array:
    probe_counts, hits = totals[0], totals[1]
    mean_accuracy = hits[is_target].sum(0) / np.maximum(probe_counts[is_target].sum(0), 1)
    differences = hits / np.maximum(probe_counts, 1) - mean_accuracy
    differences[~is_target] = 0
    return compute_weighted_distance(differences, probe_counts)


def _estimate_statistic(compute_statistic: Callable[[Array], Array], paired: PairedCounts) -> Estimate:
    """Return a statistic of the summed counts, with its jackknife interval over scripts and people."""
    value = float(compute_statistic(paired.counts.sum(0)))
    if min(clusters.max() + 1 for clusters in paired.clusterings) < MIN_UNIT_COUNT:
        return Estimate.from_floats(value)
    half_widths = []
    for clusters in paired.clusterings:
        cluster_sums = np.moveaxis(sum_by_cluster(paired.counts, clusters), 0, -1)
        group_ids = np.zeros(cluster_sums.shape[-1])
        half_widths.append(compute_jackknife_intervals(compute_statistic, cluster_sums, group_ids)[1])
    half_width = float(combine_half_widths(half_widths)[0])
    return Estimate.from_floats(value, value - half_width, value + half_width)


def _estimate_ceiling(rows: pd.DataFrame, paired: PairedCounts) -> Estimate:
    """Resample people against a second sample that gives as many answers as the run: one for each item."""
    attempt_units = np.zeros(len(paired.counts), int)
    attempt_units[paired.attempt_indices] = pd.factorize(get_sampling_units(rows))[0]
    unit_counts = sum_by_cluster(paired.counts, attempt_units)
    people = Sample(np.hstack([unit_counts[:, 1], unit_counts[:, 0]]))
    if not people.supports_intervals:
        return Estimate()
    # Where items have unequal numbers of people, this gives Kish's effective sample size.
    people_per_item = float((rows["item"].value_counts() ** 2).sum() / len(rows))
    first_totals = resample_totals(people, "people")
    second_totals = resample_totals(people, "ceiling", (max(round(len(people) / people_per_item), 1),))
    differences = (compute_ratios(second_totals) - compute_ratios(first_totals)).T
    weights = np.where(np.isnan(differences), 0, first_totals[:, len(paired.x) :].T)
    has_common_lag = weights.any(0)
    distances = compute_weighted_distance(np.nan_to_num(differences), weights)[has_common_lag]
    # A resample of few people varies less than a new sample does, and their variance is itself uncertain.
    ceiling = summarize_ceiling(distances * math.sqrt(len(people) / (len(people) - 1)))
    min_percentile = TOLERATED_DISCORDANT_COUNT * people_per_item * math.sqrt(len(paired.x)) / len(rows)
    percentile = max(float(np.quantile(distances, 0.95)) * compute_expansion(people), min_percentile)
    return ceiling.model_copy(update={"high": min(percentile, 1.0)})


def score_likeness(rows: pd.DataFrame) -> LikenessScore:
    """Score a run. `rows` is a result of `match_probes` for participants and that run."""
    paired = count_paired_scores(rows, [rows["correct"], rows["matched_correct"]])
    is_target, totals = ~np.isnan(paired.x), paired.counts.sum(0)
    distance = float(_compute_series_distance(totals, 2))
    ceiling = _estimate_ceiling(rows, paired)
    advantage = _estimate_statistic(
        lambda sums: _compute_constant_distance(sums, is_target) - _compute_series_distance(sums, 2), paired
    )
    reason = find_likeness_reason(distance, ceiling, advantage)
    if reason is LikenessReason.NOT_CLOSER_THAN_CONSTANT and is_target.sum() < 2:
        reason = LikenessReason.ONE_LAG
    constant = float(_compute_constant_distance(totals, is_target))
    return LikenessScore(distance, ceiling, constant, advantage, reason.verdict, reason)


def compare_with_reference(rows: pd.DataFrame, reference_scores: pd.Series) -> tuple[float, Estimate]:
    """Return the distance from people of `reference_scores`, and that distance minus the run's on the same `rows`."""
    paired = count_paired_scores(rows, [rows["correct"], rows["matched_correct"], reference_scores])
    advantage = _estimate_statistic(
        lambda sums: _compute_series_distance(sums, 3) - _compute_series_distance(sums, 2), paired
    )
    return float(_compute_series_distance(paired.counts.sum(0), 3)), advantage
