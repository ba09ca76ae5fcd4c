"""Levenberg-Marquardt within bounds, for many fits at once. No fit's steps depend on another's."""

import numpy as np
from numpy.typing import NDArray

from forgetlab.analysis.retention.curves import Array
from forgetlab.analysis.retention.objective import CORNER_WIDTH, Evaluation, Objective

TOLERANCE = 1e-8
"""A fit has converged when a step is predicted to gain less log likelihood than this."""


def _solve_systems(matrices: Array, vectors: Array, is_free: NDArray[np.bool_]) -> Array:
    """Solve each positive definite system for its free unknowns, with 0 for the others.

    Gauss-Jordan elimination across the fits is several times as fast as one LAPACK call for each tiny matrix.
    """
    augmented = np.concatenate([matrices, vectors[:, None]], axis=1)
    for index in range(len(vectors)):
        remaining = augmented[:, index + 1 :]  # No earlier column is read again.
        pivot_row = np.where(is_free[index], remaining[index] / augmented[index, index], 0)
        remaining -= augmented[:, index, None] * pivot_row
        remaining[index] = pivot_row
    return augmented[:, -1]


class _Subproblem:
    """The damped quadratic model around `current`, in steps relative to each parameter's size."""

    def __init__(self, objective: Objective, current: Evaluation, duals: Array, damping: Array) -> None:
        self.objective, self.current, values = objective, current, current.values
        is_log = np.array([[parameter.has_log_steps] for parameter in objective.curve.parameters.values()])
        self.log_indices = np.flatnonzero(is_log).tolist()
        self.sizes = np.where(is_log, values, values + objective.typical_values)
        self.points = points = objective.approximate_points(current)
        self.jacobian = np.empty((len(values), *current.unclipped.shape))
        for index, derivative in enumerate(objective.curve.jacobian(objective.t, *values)):
            self.jacobian[index] = derivative * (self.sizes[index] * (1 - objective.chance)) / points.scale
        slope, self.weights = points.slope, points.curvature
        if objective.is_binomial:
            # Newton's method overshoots a corner. The primal-dual form of Chan, Golub & Mulet (1999) does not: `duals`
            # estimates each point's `signs` at the optimum, and adds curvature until the two agree.
            radius = np.sqrt(current.point_losses**2 + CORNER_WIDTH**2)
            self.signs = current.point_losses / radius
            self.sign_slopes = (1 - duals * self.signs) / radius * slope
            activity = (1 + self.signs) / 2
            slope, self.weights = activity * slope, activity * self.weights + self.sign_slopes * slope / 2
        self.gradient = np.einsum("ptf,tf->pf", self.jacobian, slope)
        self.hessian = np.einsum("ptf,qtf->pqf", self.jacobian * self.weights, self.jacobian)
        diagonal = np.einsum("ppf->pf", self.hessian)
        diagonal += damping + 1e-14 * diagonal
        self.is_free = np.where(self.gradient > 0, values > objective.low, values < objective.high)

    def _convert_to_step(self, values: Array) -> Array:
        origin = self.current.values
        step = (values - origin) / self.sizes
        for index in self.log_indices:
            step[index] = np.log(values[index] / origin[index])
        return np.asarray(step)

    def _convert_to_values(self, step: Array) -> Array:
        origin = self.current.values
        values = origin + step * self.sizes
        for index in self.log_indices:
            values[index] = origin[index] * np.exp(step[index])
        return np.asarray(values)

    def apply_step(self, step: Array) -> Evaluation:
        return self.objective.evaluate(self._clip_to_bounds(self._convert_to_values(step)))

    def _clip_to_bounds(self, values: Array) -> Array:
        return np.minimum(np.maximum(values, self.objective.low), self.objective.high)

    def solve_step(self) -> Array:
        """Return the model's minimum. A parameter that would cross a bound stops there, and the others adapt."""
        step = _solve_systems(self.hessian, -self.gradient, self.is_free)
        for _ in range(len(step)):
            values = self._convert_to_values(step)
            bounded = self._clip_to_bounds(values)
            crosses_bound = self.is_free & (np.abs(values - bounded) > 0)
            if not crosses_bound.any():
                break
            self.is_free &= ~crosses_bound
            step = np.where(crosses_bound, self._convert_to_step(bounded) * (1 + 1e-12), step)
            fits = np.flatnonzero(crosses_bound.any(0))
            hessian, gradient, fit_steps = (array.take(fits, -1) for array in (self.hessian, self.gradient, step))
            residual = gradient + np.einsum("pqf,qf->pf", hessian, fit_steps)
            step[:, fits] = fit_steps - _solve_systems(hessian, residual, self.is_free.take(fits, -1))
        return step

    def predict_changes(self, step: Array) -> Array:
        return np.asarray(np.einsum("ptf,pf->tf", self.jacobian, step))

    def correct_step(self, step: Array, proposal: Evaluation) -> Array:
        """Return step with a second-order correction, which lets it follow a narrow curved valley."""
        errors = (proposal.unclipped - self.current.unclipped) / self.points.scale - self.predict_changes(step)
        residual = np.einsum("ptf,tf->pf", self.jacobian, self.weights * errors)
        return step - _solve_systems(self.hessian, residual, self.is_free)


def minimize_loss(objective: Objective, initial: Evaluation, max_iterations: int) -> Array:
    """Return the parameter values after descending from initial until convergence or max_iterations."""
    current, result = initial, initial.values.copy()
    fit_count = len(initial.loss)
    indices, damping, duals = np.arange(fit_count), np.ones(fit_count), np.zeros(initial.unclipped.shape)
    for _ in range(max_iterations):
        model = _Subproblem(objective, current, duals, damping)
        step = model.solve_step()
        proposal = model.apply_step(step)
        is_nonconvex = ~objective.is_convex()
        if is_nonconvex.any():
            corrected = model.apply_step(model.correct_step(step, proposal))
            proposal = proposal.replace_fits(is_nonconvex & (corrected.loss < proposal.loss), corrected)
        step_curvature = np.einsum("pqf,pf,qf->f", model.hessian, step, step)
        gain = current.loss - proposal.loss
        is_accepted, is_poor = gain > 0, ~(gain > step_curvature / 8)
        if objective.is_binomial:
            crosses_corner = current.point_losses * proposal.point_losses < 0
            predicted_signs = (model.signs + model.sign_slopes * model.predict_changes(step)).clip(-1, 1)
            is_poor &= is_accepted | ~(crosses_corner & (duals != 0)).any(0)
            duals = np.where(is_accepted, predicted_signs, np.where(crosses_corner, 0, duals))
        # Damping that equals the curvature along the step halves it.
        damping = np.where(is_poor, np.fmax(3 * damping, step_curvature / (step**2).sum(0)), damping / 5)
        current = current.replace_fits(is_accepted, proposal)
        result[:, indices] = current.values
        active = np.flatnonzero(step_curvature > TOLERANCE)
        if not len(active):
            break
        if len(active) < len(indices):
            objective, current = objective.select_fits(active), current.select_fits(active)
            indices, damping, duals = indices[active], damping[active], duals.take(active, axis=-1)
    return result
