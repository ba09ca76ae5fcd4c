"""Foucault and Meyniel's drift tasks: the weight of past outcomes on the estimate, by least squares.

The statistics are the cross products of the predictors and the estimate, so their sums are the normal equations.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forgetlab.analysis.benchmark.intervals import compute_half_widths
from forgetlab.analysis.benchmark.measures.base import Cell, EffectDefinition, Measure, Panel, format_bin
from forgetlab.analysis.benchmark.results import Estimate
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.jackknife import find_group_starts
from forgetlab.analysis.retention.curves import Array

LAG_BINS = (range(1), range(1, 2), range(2, 4), range(4, 8), range(8, 16))
OLDEST_LAG = LAG_BINS[-1].stop
"""Older outcomes share a last bin. Earlier steps lack that bin and are left out: there even an equal weighting of all
outcomes gives recent ones more weight than it does later."""
PREDICTOR_COUNT = len(LAG_BINS) + 2
"""The bins, the older outcomes and the intercept."""
DISCOUNTING_CONTRAST = np.array([[1], [1], [1], [0], [-0.5], [0]])
RIDGE = 1e-9
"""Keeps the normal equations solvable if a short sequence has constant outcomes."""
MIN_HALF_WIDTH = 0.005
"""Half of one step of a scale from 0 to 100."""
MIN_RESIDUAL_VARIANCE = 1e-10
PANEL = Panel("Weight of past outcomes", "Lag", "Total weight on the estimate")


def _compute_predictors(outcomes: Array, steps: np.ndarray) -> Array:
    """Return the mean outcome in each bin of lags, and 1. Rows whose step is below OLDEST_LAG are meaningless."""
    sums, indices = np.r_[0, np.cumsum(outcomes)], np.arange(len(outcomes))

    def sum_before(lag: int) -> Array:
        return np.asarray(sums[np.maximum(indices + 1 - lag, 0)])

    bin_means = [(sum_before(lags.start) - sum_before(lags.stop)) / len(lags) for lags in LAG_BINS]
    older_means = (sum_before(OLDEST_LAG) - sums[indices - steps]) / np.maximum(steps + 1 - OLDEST_LAG, 1)
    return np.column_stack([*bin_means, older_means, np.ones(len(outcomes))])


def _sum_cross_products(values: Array, group_ids: np.ndarray) -> Array:
    """Return the flattened cross products of the columns of `values`, for each run of equal `group_ids`."""
    return np.array([(rows.T @ rows).ravel() for rows in np.split(values, find_group_starts(group_ids)[1:])])


def _fit_regression(totals: Array) -> tuple[Array, Array]:
    """Return the coefficients of each column after the predictors, and the covariance of their residuals."""
    size = math.isqrt(totals.shape[-1])
    products = totals.reshape(*totals.shape[:-1], size, size)
    predictors, estimates = slice(PREDICTOR_COUNT), slice(PREDICTOR_COUNT, None)
    row_counts = products[..., PREDICTOR_COUNT - 1, PREDICTOR_COUNT - 1, None, None]
    row_counts = np.where(row_counts > PREDICTOR_COUNT, row_counts, np.nan)
    normal_matrix = products[..., predictors, predictors] + RIDGE * np.eye(PREDICTOR_COUNT)
    coefficients = np.linalg.solve(normal_matrix, products[..., predictors, estimates])
    residual_products = products[..., estimates, estimates] - products[..., estimates, predictors] @ coefficients
    return np.where(np.isnan(row_counts), np.nan, coefficients), residual_products / row_counts


def _correlate_residuals(totals: Array) -> Array:
    covariance = _fit_regression(totals)[1]
    variances = np.diagonal(covariance, axis1=-2, axis2=-1)
    variances = np.where(variances > MIN_RESIDUAL_VARIANCE, variances, np.nan)
    return np.asarray(covariance[..., 0, 1:] / np.sqrt(variances.prod(-1, keepdims=True)))


@dataclass(frozen=True)
class DriftMeasure(Measure):
    estimate_column: str
    estimate_range: tuple[float, float]
    outcome_range: tuple[float, float]

    cells = (
        *(Cell(PANEL, format_bin(lags), lags.start) for lags in LAG_BINS),
        Cell(PANEL, f"{OLDEST_LAG}+", OLDEST_LAG),
    )
    effects = (
        EffectDefinition("Discounting", "The weight of the last four outcomes, minus that of four at lags 8–15."),
    )

    def find_scored_rows(self, rows: pd.DataFrame) -> pd.Series:
        if rows.empty:
            return pd.Series(False, rows.index)
        steps = rows.groupby(["script", "participant"], dropna=False)["trial"].rank() - 1
        return rows["excluded"].isna() & rows[self.estimate_column].notna() & (steps >= OLDEST_LAG)

    def _tabulate_steps(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
        """Return the scored rows, by participant, script and trial, and their predictors followed by the estimate.

        The outcome of an excluded row was still shown, so it counts as a predictor.
        """
        rows = rows.sort_values(["participant", "script", "trial"], ignore_index=True)
        sequences = rows.groupby(["participant", "script"], dropna=False, sort=False)
        outcomes = np.interp(rows["outcome"].to_numpy(float), self.outcome_range, (-0.5, 0.5))
        estimates = np.interp(rows[self.estimate_column].to_numpy(float), self.estimate_range, (-0.5, 0.5))
        values = np.c_[_compute_predictors(outcomes, sequences.cumcount().to_numpy()), estimates]
        is_scored = self.find_scored_rows(rows).to_numpy(bool)
        return rows.assign(sequence_index=sequences.ngroup())[is_scored], values[is_scored]

    def build_sample(self, rows: pd.DataFrame, unit_count: int) -> Sample:
        if not unit_count:
            return Sample(np.zeros((0, (PREDICTOR_COUNT + 1) ** 2)))
        steps, values = self._tabulate_steps(rows)
        products = _sum_cross_products(values, steps["sequence_index"].to_numpy())
        units = steps.drop_duplicates("sequence_index")["unit"].to_numpy()
        script_statistics = tuple(np.split(products, find_group_starts(units)[1:]))
        return Sample(np.array([scripts.sum(0) for scripts in script_statistics]), script_statistics=script_statistics)

    def compute_profile(self, totals: Array) -> Array:
        return _fit_regression(totals)[0][..., :-1, 0]

    def estimate_profile(self, sample: Sample) -> list[Estimate]:
        weights = self.compute_profile(sample.totals)
        half_widths = np.maximum(compute_half_widths(sample, self.compute_profile), MIN_HALF_WIDTH)
        return list(map(Estimate.from_floats, weights, weights - half_widths, weights + half_widths, strict=True))

    def compute_effect_sizes(self, totals: Array) -> Array:
        return np.asarray(self.compute_profile(totals) @ DISCOUNTING_CONTRAST)

    def compute_min_half_widths(self, totals: Array) -> Array:
        return np.array([MIN_HALF_WIDTH])

    def estimate_agreement(self, people_rows: pd.DataFrame, model_rows: pd.DataFrame) -> Estimate:
        """Correlate the residuals that each series' own weights leave."""
        if people_rows.empty or model_rows.empty:
            return Estimate()
        people_steps, people_values = self._tabulate_steps(people_rows)
        model_steps, model_values = self._tabulate_steps(model_rows)
        key = ["script", "trial"]
        pairs = people_steps[key].assign(row=np.arange(len(people_steps)))
        pairs = pairs.merge(model_steps[key].assign(estimate=model_values[:, -1])).sort_values(["script", "row"])
        if pairs.empty:
            return Estimate()
        values = np.c_[people_values[pairs["row"].to_numpy()], pairs["estimate"]]
        sample = Sample(_sum_cross_products(values, pairs["script"].to_numpy(int)))
        (value,), (half_width,) = _correlate_residuals(sample.totals), compute_half_widths(sample, _correlate_residuals)
        return Estimate.from_floats(*np.clip([value, value - half_width, value + half_width], -1, 1))
