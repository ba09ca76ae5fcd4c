"""The discounted Bayesian filter (Eq. 1), and the divergence between two beliefs.

Beliefs are arrays with a column for each step: a die's probabilities, or one row with a mean in units of the noise SD.
"""

import numpy as np
lazy from scipy.linalg import lapack


def build_evidence(outcomes: np.ndarray) -> np.ndarray:
    """Return what the filter adds up: a die's one-hot outcomes, or the outcomes and a row that counts them."""
    return outcomes if len(outcomes) > 1 else np.vstack([outcomes, np.ones(outcomes.shape)])


def accumulate_evidence(evidence: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """Return total[t] = discounts[t]·total[t − 1] + evidence[t], for each row of `evidence`."""
    # This is a banded system, which LAPACK solves in one pass.
    banded_matrix = np.zeros((2, len(discounts)), order="F")
    banded_matrix[1, :-1] = -discounts[1:]
    return np.asarray(lapack.dtbtrs(banded_matrix, evidence.T, uplo="L", diag="U")[0].T)


def convert_to_beliefs(totals: np.ndarray, *, is_categorical: bool) -> np.ndarray:
    """Return the beliefs for discounted totals of `build_evidence`, which it may overwrite."""
    if not is_categorical:
        discounted_sums, discounted_counts = totals[:1], totals[1:]
        return np.asarray(discounted_sums / discounted_counts)
    totals += 1
    totals /= totals.sum(0)
    return totals


def compute_beliefs(outcomes: np.ndarray, steps: np.ndarray, gamma: float | np.ndarray) -> np.ndarray:
    """Return the filter's belief after each outcome. It resets where `steps` is 0. A die's outcomes are one-hot.

    Die: α ← 1 + γ(α − 1) + onehot, predicting α/Σα. Mean: τ ← γτ + 1/σ², from a flat prior, so σ cancels.
    """
    totals = accumulate_evidence(build_evidence(outcomes), gamma * (steps > 0))
    return convert_to_beliefs(totals, is_categorical=len(outcomes) > 1)


def compute_kl_divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return KL(p ‖ q) at each step, in nats.

    Participants report only a mean, so a mean is treated as a normal distribution with the noise's SD. With a model's
    own SD, a distribution that was only too wide would be measured as forgetting.
    """
    if len(p) == 1:
        return np.asarray((p[0] - q[0]) ** 2 / 2)
    log_ratios = np.log(p / q)
    terms = p * log_ratios
    return np.asarray(terms.sum(0))
