"""Minimizing a piecewise constant function on the unit cube with few evaluations."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
lazy from scipy import optimize
lazy from scipy.stats import qmc

from forgetlab.analysis.retention.curves import Array
from forgetlab.core.rng import create_rng

SAMPLED_SHARE = 0.4
"""At most this share of the evaluations goes to the initial sample."""
START_COUNT = 3
"""The first descents start from this many of the best sampled points, and later ones from the best point so far."""
SIMPLEX_SIZES = (0.15, 0.08, 0.04)
DESCENT_SHARE = 0.2
"""At most this share of the evaluations goes to one descent."""
MIN_STEP = 0.004


def get_default_evaluation_count(dimension: int) -> int:
    """Return 1, 40, 100, 180, 280 and 400 for 0 to 5 dimensions."""
    return max(30 * dimension + 10 * dimension**2, 1)


def minimize_in_unit_cube(compute_loss: Callable[[Array], float], dimension: int, max_count: int, seed: int) -> Array:
    """Return the best point of at most `max_count` calls: a Sobol' sample, and then Nelder-Mead descents.

    Each descent has a new random simplex, since one that has collapsed on a step of the function cannot leave it.
    """
    losses: list[float] = []
    points: list[Array] = []

    def record_loss(point: Array) -> float:
        if len(losses) >= max_count:
            return max(losses)
        points.append(point.copy())
        losses.append(compute_loss(point))
        return losses[-1]

    if not dimension:
        record_loss(np.zeros(0))
        return points[0]
    rng = create_rng("memory search", seed)
    exponent = int(np.log2(max(SAMPLED_SHARE * max_count, 1)))
    sample = qmc.Sobol(dimension, rng=rng).random_base2(exponent)
    starts = sample[np.argsort([record_loss(point) for point in sample], kind="stable")[:START_COUNT]]
    for descent in count():
        if len(losses) >= max_count:
            break
        is_restart = descent >= len(starts)
        start = points[int(np.argmin(losses))] if is_restart else starts[descent]
        size = SIMPLEX_SIZES[(descent + 1) % len(SIMPLEX_SIZES)] if is_restart else SIMPLEX_SIZES[0]
        steps = size * np.linalg.qr(rng.normal(size=(dimension, dimension)))[0] * rng.choice([-1, 1], dimension)
        vertices = start + np.where(np.abs(start + steps - 0.5) <= 0.5, steps, -steps)
        share = DESCENT_SHARE if is_restart else DESCENT_SHARE * 2 / START_COUNT
        options: Any = {
            "initial_simplex": np.vstack([start, vertices]).clip(0, 1),
            "maxfev": max(round(share * max_count), dimension + 2),
            "xatol": MIN_STEP,
            "fatol": np.inf,
        }
        optimize.minimize(record_loss, start, method="Nelder-Mead", bounds=[(0, 1)] * dimension, options=options)
    return points[int(np.argmin(losses))]
