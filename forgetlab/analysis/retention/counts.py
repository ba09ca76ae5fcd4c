"""Trials as count matrices, so that resampling participants or scripts is a matrix product."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from forgetlab.analysis.clustering import build_clusterings, build_count_matrix, is_foil
from forgetlab.analysis.retention.curves import Array, Curve
from forgetlab.analysis.retention.optimizer import FitProblem, optimize_parameters


@dataclass(frozen=True)
class CountMatrix:
    """`hits` and `n` have a row for each attempt and a column for each t, and a last column for foils."""

    t: Array
    hits: Array
    n: Array
    clusterings: list[np.ndarray]

    @classmethod
    def from_responses(cls, rows: pd.DataFrame, time_column: str) -> Self:
        rows = rows[rows["correct"].notna() & (rows[time_column].notna() | is_foil(rows))]
        foil_mask = is_foil(rows).to_numpy()
        t = np.unique(rows.loc[~foil_mask, time_column].to_numpy(float))
        column_indices = np.where(foil_mask, len(t), np.searchsorted(t, rows[time_column].to_numpy(float, na_value=0)))
        attempt_indices, clusterings = build_clusterings(rows)
        hits = build_count_matrix(attempt_indices, column_indices, len(t) + 1, rows["correct"].to_numpy(float))
        return cls(t, hits, build_count_matrix(attempt_indices, column_indices, len(t) + 1), clusterings)


@dataclass(frozen=True)
class FittedCurves:
    """Many fits of one curve. The last axis of `values` runs over parameters, and that of `floor` has length 1."""

    curve: Curve
    values: Array
    floor: Array

    @classmethod
    def fit_counts(cls, curve: Curve, t: Array, hits: Array, n: Array) -> Self:
        """Fit each row of counts by maximum likelihood. The last axis is as in CountMatrix; any may precede it."""
        batch_shape = hits.shape[:-1]
        proportions, n = (hits / np.maximum(n, 1)).reshape(-1, len(t) + 1), n.reshape(-1, len(t) + 1)
        false_alarm_rates = (1 - proportions[:, -1:]) * (n[:, -1:] > 0)
        floor = np.minimum(false_alarm_rates, 1 - 1e-9)
        problem = FitProblem(curve, True, np.tile(t, (len(proportions), 1)), proportions[:, :-1], n[:, :-1], floor)
        values = optimize_parameters(problem).values
        return cls(curve, values.reshape(*batch_shape, -1), floor.reshape(*batch_shape, 1))

    def _evaluate_curve(self, t: Array) -> Array:
        return self.curve.function(t, *np.moveaxis(self.values[..., None], -2, 0))

    def predict_retention(self, t: Array) -> Array:
        """Return the accuracy on a scale from 0 at the floor to 1 at the ceiling."""
        return np.clip(self._evaluate_curve(t), 0, 1)

    def predict_accuracy(self, t: Array) -> Array:
        """Return the probabilities as they were fitted, so a logarithmic curve may fall below the floor."""
        return np.clip(self.floor + (1 - self.floor) * self._evaluate_curve(t), 0, 1)

    def compute_half_life(self, t: Array) -> Array:
        """Return the time at which retention is half of that at the minimum `t`; infinity if after the maximum."""
        grid = build_time_grid(t, 200)
        retention = self.predict_retention(grid)
        excess = retention - retention[..., :1] / 2
        right = np.maximum((excess < 0).argmax(-1, keepdims=True), 1)
        left = right - 1
        left_excess, right_excess = np.take_along_axis(excess, left, -1), np.take_along_axis(excess, right, -1)
        with np.errstate(all="ignore"):
            crossing = grid[left] + (grid[right] - grid[left]) * left_excess / (left_excess - right_excess)
        return np.where(right_excess < 0, crossing, np.inf)[..., 0]


def build_time_grid(t: Array, point_count: int) -> Array:
    """Return times from the minimum of `t` to its maximum, evenly spaced in log(1 + t)."""
    log_min, log_max = np.log1p(t.min()), np.log1p(t.max())
    log_grid = np.linspace(log_min, log_max, point_count)
    return np.expm1(log_grid).clip(t.min(), t.max())
