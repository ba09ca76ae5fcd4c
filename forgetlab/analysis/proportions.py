"""Proportions and paired differences of scores, with 95% intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from scipy import special

from forgetlab.analysis.quantiles import compute_t_quantile

MAX_UNBINNED_TIMES = 20


def estimate_paired_difference(differences: np.ndarray) -> tuple[float, float, float]:
    """Return the mean of `differences` between scores from 0 to 1, and the bounds of its 95% interval.

    The variance includes one added difference of 1 and one of -1 (after Bonett & Price). Without them, two methods at
    floor would get an interval of width 0.
    """
    padded, mean = np.r_[differences, 1, -1], float(differences.mean())
    half_width = float(compute_t_quantile(len(padded) - 1) * padded.std(ddof=1) / np.sqrt(len(padded)))
    return mean, max(-1, mean - half_width), min(1, mean + half_width)


def bin_times(t: pd.Series) -> pd.Series:
    """If `t` has over MAX_UNBINNED_TIMES values, replace each by the lower median of its bin in log(1 + t)."""
    if t.nunique() <= MAX_UNBINNED_TIMES:
        return t
    return t.groupby(np.log1p(t) // 0.5).transform("quantile", interpolation="lower")


def compute_proportions(responses: pd.DataFrame, by: Sequence[str], measure: str = "correct") -> pd.DataFrame:
    """Return each group's mean `value`, its 95% interval from `low` to `high`, and its counts `n` and `scripts`.

    Trials of one script are not independent, so Wilson's interval uses the effective number of trials that the variance
    between scripts or participants implies (Korn & Graubard, 1998). With one cluster, it describes only that cluster.
    """
    cluster_columns = ["script", "participant"] if "participant" in responses else ["script"]
    scored = responses[list(dict.fromkeys([*by, *cluster_columns, measure]))].dropna(subset=[*by, measure])
    groups = scored.groupby(list(by), observed=True)
    group_indices, scores = groups.ngroup().to_numpy(), scored[measure].to_numpy(float)
    n = groups.size()
    p, z = np.bincount(group_indices, scores, len(n)) / n, special.ndtri(0.975)
    residuals = scores - p.to_numpy()[group_indices]

    def estimate_cluster_variance(cluster_column: str) -> tuple[pd.Series, pd.Series]:
        """Return each group's number of clusters, and the variance of its `p`, which is NaN for one cluster."""
        cluster_indices, clusters = pd.factorize(scored[cluster_column])
        is_clustered = cluster_indices >= 0
        cell_indices, cells = pd.factorize((group_indices * len(clusters) + cluster_indices)[is_clustered])
        cell_groups = cells // max(len(clusters), 1)
        sum_of_squares = np.bincount(cell_groups, np.bincount(cell_indices, residuals[is_clustered]) ** 2, len(n))
        cluster_counts = pd.Series(np.bincount(cell_groups, minlength=len(n)), n.index)
        correction = cluster_counts / (cluster_counts - 1) * (compute_t_quantile(cluster_counts - 1) / z) ** 2
        return cluster_counts, (sum_of_squares / n**2 * correction).where(cluster_counts > 1)

    script_counts, variance = estimate_cluster_variance("script")
    if "participant" in scored:  # Participants may share a script, and an imported one may have several.
        variance = pd.Series(np.fmax(variance, estimate_cluster_variance("participant")[1]))
    return compute_wilson_intervals(p, variance, n).assign(scripts=script_counts).reset_index()


def compute_wilson_intervals(p: pd.Series, variance: pd.Series, n: pd.Series) -> pd.DataFrame:
    """Return `value`, `low`, `high` and `n` for the proportions `p`, at the effective n that `variance` implies."""
    z = special.ndtri(0.975)
    effective_n = (p * (1 - p) / variance).fillna(n).clip(lower=1, upper=n)
    center = (p * effective_n + z**2 / 2) / (effective_n + z**2)
    half_width = z * np.sqrt(p * (1 - p) * effective_n + z**2 / 4) / (effective_n + z**2)
    return pd.DataFrame({"value": p, "low": center - half_width, "high": center + half_width, "n": n})
