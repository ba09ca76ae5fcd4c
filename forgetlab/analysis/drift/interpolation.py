"""Interpolating a loss between its values at a few γ, and minimising it."""

import numpy as np
from numpy.polynomial import chebyshev

MIN_GAMMA = 0.01

# Every loss is a smooth function of log(1.001 − γ), so it can be interpolated from its values at Chebyshev nodes. The
# filter runs once for each node, and each fit and jackknife replicate only minimises a polynomial.
CHEBYSHEV_NODES = chebyshev.chebpts2(28)
VALUES_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(CHEBYSHEV_NODES, len(CHEBYSHEV_NODES) - 1))


def map_to_gamma(x: np.ndarray) -> np.ndarray:
    """Map the Chebyshev domain [−1, 1] to γ in [MIN_GAMMA, 1]."""
    return np.asarray((1.001 - 0.001 * ((1.001 - MIN_GAMMA) / 0.001) ** ((1 - x) / 2)).round(12))


def find_minimizing_gamma(node_losses: np.ndarray) -> np.ndarray:
    """Return the γ that minimises each column's polynomial, by bisection on its derivative around the lowest node."""
    # A matrix product would wake the threads of BLAS, whose spinning costs more than this whole function.
    derivative = chebyshev.chebder(np.einsum("cn,nf->cf", VALUES_TO_COEFFICIENTS, node_losses))
    best_nodes = node_losses.argmin(0)
    low = CHEBYSHEV_NODES[np.maximum(best_nodes - 1, 0)]
    high = CHEBYSHEV_NODES[np.minimum(best_nodes + 1, len(CHEBYSHEV_NODES) - 1)]
    for _ in range(26):
        midpoint = (low + high) / 2
        is_rising = chebyshev.chebval(midpoint, derivative, tensor=False) > 0
        low, high = np.where(is_rising, low, midpoint), np.where(is_rising, midpoint, high)
    return map_to_gamma(np.select([low == -1, high == 1], [low, high], (low + high) / 2))
