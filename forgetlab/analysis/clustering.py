"""Clustering responses by script and by participant, for intervals that allow for dependent trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from forgetlab.analysis.retention.curves import Array


def is_foil(rows: pd.DataFrame) -> pd.Series:
    return rows["foil"] == 1 if "foil" in rows else pd.Series(False, rows.index)


def get_sampling_units(rows: pd.DataFrame) -> pd.Series:
    """Return the sampling unit of each row of one series: its participant, or for a model its script."""
    return rows["participant"].fillna(rows["script"])


def build_clusterings(rows: pd.DataFrame) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's attempt index, and up to three arrays that give each attempt's cluster index.

    The first clustering is by script. The second, if it differs, is by participant. If participants both share scripts
    and attempt several, the third has one cluster for each attempt.
    """
    script_indices = pd.factorize(rows["script"])[0]
    unit_indices = pd.factorize(get_sampling_units(rows))[0]
    unit_count = unit_indices.max() + 1
    attempt_indices, attempt_keys = pd.factorize(script_indices * unit_count + unit_indices)
    attempt_count = len(attempt_keys)
    clusterings = [attempt_keys // unit_count, attempt_keys % unit_count, np.arange(attempt_count)]
    nontrivial_count = sum(clusters.max() + 1 < attempt_count for clusters in clusterings[:2])
    return attempt_indices, clusterings[: 1 + nontrivial_count]


def combine_half_widths(half_widths: Sequence[Array]) -> Array:
    """Combine the half-widths of all clusterings. Crossed variances add, less their overlap (Cameron et al., 2011)."""
    widest = np.fmax.reduce(half_widths[:2])
    if len(half_widths) < 3:
        return np.asarray(widest)
    by_script, by_participant, by_attempt = half_widths
    squared_sum = by_script**2 + by_participant**2 - by_attempt**2
    crossed = np.sqrt(np.fmax(squared_sum, 0))
    combined: Array = np.fmax(widest, crossed)
    return combined


def build_count_matrix(
    row_indices: np.ndarray, column_indices: np.ndarray, column_count: int, weights: np.ndarray | None = None
) -> Array:
    """Return the sum of `weights`, by default 1 for each observation, in each cell."""
    cell_count = (row_indices.max() + 1) * column_count
    sums = np.bincount(row_indices * column_count + column_indices, weights, cell_count)
    return sums.reshape(-1, column_count).astype(float)


def sum_by_cluster(counts: Array, clusters: np.ndarray) -> Array:
    """Sum the first axis of `counts` within each cluster."""
    sums = np.zeros((clusters.max() + 1, *counts.shape[1:]))
    np.add.at(sums, clusters, counts)
    return sums
