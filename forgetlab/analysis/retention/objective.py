"""The loss that curve fitting minimises, and its quadratic model.

Arrays have the fits on their last axis, and points or parameters before it, so that NumPy's inner loops are long.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forgetlab.analysis.retention.curves import Array, Curve

CORNER_WIDTH = 3e-4
"""The width, in log likelihood, over which the corner of a curve that is clipped at 0 or 1 is smoothed."""
MIN_VARIANCE = 1e-12
"""Keeps the log likelihood of a perfect least-squares fit finite."""


@dataclass(frozen=True)
class Evaluation:
    """The objective at `values`, which has a row for each parameter."""

    values: Array
    unclipped: Array
    """The predictions before they are clipped to [0, 1]."""
    point_losses: Array
    """Squared errors, or minus each point's log likelihood under `unclipped`, which is negative beyond a corner."""
    loss: Array

    def select_fits(self, index: NDArray[np.intp]) -> Self:
        return type(self)(*(array.take(index, axis=-1) for array in vars(self).values()))

    def replace_fits(self, mask: NDArray[np.bool_], other: Self) -> Self:
        """Return other's fits where mask is true, and these elsewhere."""
        return type(self)(*(np.where(mask, vars(other)[name], array) for name, array in vars(self).items()))


@dataclass(frozen=True)
class PointModel:
    """Each point's loss to second order in (change in its prediction) / `scale`."""

    scale: Array | float
    slope: Array
    curvature: Array


@dataclass(frozen=True)
class Objective:
    """Minus the log likelihood of many fits of one curve. For least squares, `hits` + `misses` is 1 at each point.

    The binomial loss is infinite where the curve gives an observed outcome a probability of 0. Capping it there would
    make a plateau, on which a search stops far from the optimum.
    """

    curve: Curve
    is_binomial: bool
    t: Array
    hits: Array
    misses: Array
    chance: Array
    low: Array
    high: Array
    typical_values: Array
    """For each parameter, a value that changes the curve noticeably. It scales steps near 0."""

    def select_fits(self, index: NDArray[np.intp]) -> Self:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: array.take(index, axis=-1) for name, array in arrays.items()})  # type: ignore[arg-type]

    def evaluate(self, values: Array, corner_width: float = CORNER_WIDTH) -> Evaluation:
        unclipped = self.chance + (1 - self.chance) * self.curve.function(self.t, *values)
        if self.is_binomial:
            hit_probability, miss_probability = self._get_outcome_probabilities(unclipped)
            point_losses = -self.hits * np.log(hit_probability) - self.misses * np.log(miss_probability)
            # A smooth max(point_losses, 0), which is the loss of the clipped prediction.
            loss = (point_losses + np.sqrt(point_losses**2 + corner_width**2)).sum(0) / 2
        else:
            weights = self.hits + self.misses
            point_losses = weights * (unclipped.clip(0, 1) - self.hits) ** 2
            loss = weights.sum(0) / 2 * np.log(self._estimate_variance(point_losses))
        return Evaluation(values, unclipped, point_losses, np.fmin(loss, np.inf))

    def _get_outcome_probabilities(self, unclipped: Array) -> tuple[Array, Array]:
        """Return the probabilities of a hit and of a miss, with 1 for an outcome that was not observed."""
        return np.where(self.hits > 0, unclipped, 1), np.where(self.misses > 0, 1 - unclipped, 1)

    def _estimate_variance(self, squared_errors: Array) -> Array:
        variance: Array = squared_errors.sum(0) / (self.hits + self.misses).sum(0)
        return np.asarray(np.maximum(variance, MIN_VARIANCE))

    def approximate_points(self, current: Evaluation) -> PointModel:
        """Return the Gauss-Newton model of each point's loss, without the corners of the binomial loss."""
        unclipped = current.unclipped
        if not self.is_binomial:
            is_unclipped = (unclipped >= 0) & (unclipped <= 1)
            precision = is_unclipped * (self.hits + self.misses) / self._estimate_variance(current.point_losses)
            return PointModel(1.0, precision * (unclipped - self.hits), precision)
        scale, miss_probability = self._get_outcome_probabilities(unclipped)
        odds = scale / miss_probability
        slope = self.misses * odds - self.hits
        curvature = self.hits + self.misses * odds**2
        if not self.curve.has_constant:
            # The curve's own curvature, taken to be an exponential's. Its negative part is used only where exact.
            curve_term = slope * scale / (unclipped + 1e-100 * (self.hits == 0))
            curvature += np.where(self.is_convex(), curve_term, np.maximum(curve_term, 0))
        return PointModel(scale, slope, curvature)

    def is_convex(self) -> NDArray[np.bool_]:
        """Return whether each fit's loss is convex, so that one initial value suffices."""
        return self.is_binomial & (self.curve.has_constant | (self.curve.is_log_linear & (self.chance == 0)))
