"""Fits of each participant or script, and their distribution under a permutation null."""

import math

import numpy as np
import pandas as pd

from forgetlab.analysis.clustering import get_sampling_units
from forgetlab.analysis.retention.fitting import LIKELIHOOD_TOLERANCE, fit_curves
from forgetlab.core.rng import create_rng

SIMPLE_CURVES = ("exponential", "power", "logarithmic")
"""The two-parameter curves, which the few trials of one participant can determine."""
MIN_PERMUTED_UNIT_COUNT, MAX_PERMUTED_UNIT_COUNT = 400, 1000


def _select_trials(rows: pd.DataFrame, time_column: str) -> pd.DataFrame:
    return rows.filter([time_column, "correct", "foil"]).assign(unit=get_sampling_units(rows)).reset_index(drop=True)


def fit_individuals(rows: pd.DataFrame, time_column: str, curve: str, asymptote: bool) -> pd.DataFrame:
    """Fit `curve` and SIMPLE_CURVES to each sampling `unit` of one series."""
    trials = _select_trials(rows, time_column)
    return fit_curves(trials, [curve, *SIMPLE_CURVES], by="unit", time=time_column, asymptote=asymptote)


def fit_permuted_responses(rows: pd.DataFrame, time_column: str, curve: str, asymptote: bool) -> pd.DataFrame:
    """Fit `curve` to each unit after permuting the scores among units at each time, which removes true differences.

    Only their quantiles are used, so of more than MAX_PERMUTED_UNIT_COUNT units a random sample is fitted.
    """
    trials = _select_trials(rows, time_column).sort_values(time_column, ignore_index=True)
    unit_indices = pd.factorize(trials["unit"])[0]
    time_indices = pd.factorize(trials[time_column], use_na_sentinel=False)[0]
    unit_count, rng, scores = unit_indices.max() + 1, create_rng("noise"), trials["correct"].to_numpy(float)
    permuted_trials = pd.concat(
        trials.assign(
            correct=scores[np.argsort(time_indices + rng.random(len(time_indices)))],
            unit=unit_indices + permutation_index * unit_count,
        )
        for permutation_index in range(math.ceil(MIN_PERMUTED_UNIT_COUNT / unit_count))
    )
    if unit_count > MAX_PERMUTED_UNIT_COUNT:
        sampled_units = rng.choice(unit_count, MAX_PERMUTED_UNIT_COUNT, replace=False)
        permuted_trials = permuted_trials[permuted_trials["unit"].isin(sampled_units)]
    return fit_curves(permuted_trials, curve, by="unit", time=time_column, asymptote=asymptote)


def compute_parameter_quantiles(fits: pd.DataFrame) -> pd.DataFrame:
    """Return each `parameter`'s percentiles over the units that could be fitted."""
    values = pd.DataFrame(fits.dropna(subset="aic")["params"].tolist(), dtype=float)
    table = values.quantile([0.1, 0.25, 0.5, 0.75, 0.9]).T.set_axis(["p10", "p25", "median", "p75", "p90"], axis=1)
    return table.rename_axis("parameter").reset_index().assign(n=len(values))


def compare_simple_curves(fits: pd.DataFrame) -> pd.DataFrame:
    """Compare SIMPLE_CURVES over the units to which all of them were fitted.

    `best` is the proportion of units that a curve fits best, with ties split. `delta_aic` is from the summed AIC.
    """
    aic = fits.pivot(index="unit", columns="curve", values="aic")[list(SIMPLE_CURVES)].dropna()
    is_best = aic.le(aic.min(axis=1) + LIKELIHOOD_TOLERANCE, axis=0)
    best_proportions = is_best.div(is_best.sum(axis=1), axis=0).mean()
    return pd.DataFrame({"best": best_proportions, "delta_aic": aic.sum() - aic.sum().min()})
