"""Whether each estimate was given before or after its row's outcome: detecting it, and converting to "after".

Every function takes rows that are sorted by sequence and step, with an id for each row's sequence.
"""

from enum import StrEnum, auto

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.filters import compute_beliefs
from forgetlab.analysis.jackknife import find_group_starts
from forgetlab.core.errors import UserError, create_unknown_name_error

MIN_STEP_COUNT = 20
MAX_STEP_COUNT = 100_000
"""The regression uses this many leading rows, which bounds its cost."""
MIN_WEIGHT_T = 4.0
"""The t statistic above which an outcome has a weight."""
MIN_CONTRAST_T = 2.0
MAX_IGNORED_RATIO = 0.3
"""An ignored outcome's weight is significantly below this share of the previous outcome's."""
NEGLIGIBLE_RATIO = 0.08
"""An ignored outcome's weight is not significantly above this share of the previous outcome's."""
HISTORY_GAMMA = 0.8
"""The discount of the covariate that summarises older outcomes."""
OUTCOME_LAGS = (0, 1, 2, 3)


class EstimateTiming(StrEnum):
    BEFORE = auto()
    AFTER = auto()


def parse_estimate_timing(text: str | None) -> EstimateTiming | None:
    if not text:
        return None
    try:
        return EstimateTiming(str(text).strip().lower())
    except ValueError:
        raise create_unknown_name_error("estimate timing", text, EstimateTiming) from None


def shift_estimates(estimates: np.ndarray, sequence_ids: np.ndarray) -> np.ndarray:
    """Move each row of `estimates` to the previous row, whose outcome it followed. A sequence's last row gets NaN."""
    shifted = np.roll(np.asarray(estimates, float), -1, axis=0)
    if len(shifted):
        shifted[np.r_[sequence_ids[1:] != sequence_ids[:-1], True]] = np.nan
    return shifted


def _regress_on_outcomes(
    outcomes: np.ndarray, estimates: np.ndarray, sequence_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the weights of the row's own and the previous outcome and their covariance, or None if not identified.

    The covariates are older outcomes and the previous estimate. The covariance is HC3, clustered by step.
    """
    face_count = estimates.shape[1]
    evidence = outcomes[None] if face_count == 1 else (outcomes == np.arange(1, face_count + 1)[:, None]).astype(float)
    starts = find_group_starts(sequence_ids)
    steps = np.arange(len(outcomes)) - starts.repeat(np.diff(starts, append=len(outcomes)))
    latest_estimates = pd.DataFrame(estimates).groupby(sequence_ids).ffill().to_numpy().T
    is_usable = (steps >= OUTCOME_LAGS[-1]) & np.isfinite(estimates).all(1)
    has_estimate = np.isfinite(latest_estimates).all(0)
    indices = np.flatnonzero(is_usable & np.roll(has_estimate, 1))
    if len(indices) < MIN_STEP_COUNT or not np.isfinite(evidence).all():
        return None
    history = compute_beliefs(evidence, steps, HISTORY_GAMMA)[:, indices - OUTCOME_LAGS[-1]]
    lagged_outcomes = [evidence[:, indices - lag] for lag in OUTCOME_LAGS]
    # The axes are variable, face and step. The dependent variable is the last.
    variables = np.array([*lagged_outcomes, history, latest_estimates[:, indices - 1], estimates.T[:, indices]])
    variables -= variables.mean(-1, keepdims=True)
    norms = np.sqrt((variables**2).sum((1, 2)))
    if (norms < 1e-9 * norms.max()).any() or not norms.any():
        return None
    variables /= norms[:, None, None]
    regressors, targets = variables[:-1], variables[-1]
    gram_matrix = np.tensordot(regressors, regressors, ((1, 2), (1, 2)))
    inverse = np.linalg.pinv(gram_matrix, rcond=1e-10, hermitian=True)
    if not np.isclose((inverse @ gram_matrix)[0, 0], 1):  # The covariates determine the row's own outcome.
        return None
    projections = np.tensordot(inverse, regressors, 1)
    weights = (projections * targets).sum((1, 2))
    leverages = (projections * regressors).sum(0).clip(max=0.99)
    residuals = (targets - np.tensordot(weights, regressors, 1)) / (1 - leverages)
    influences = (projections[:2] * residuals).sum(1)
    # The floor keeps rounding error from being significant for noiseless estimates.
    return weights[:2], influences @ influences.T + 1e-12 * np.eye(2)


def detect_estimate_timing(
    outcomes: np.ndarray, estimates: np.ndarray, sequence_ids: np.ndarray
) -> EstimateTiming | None:
    """Return the timing that the estimates show, or None if they are inconclusive.

    `estimates` has a row for each step, and NaN where there is none. With several columns, `outcomes` holds a die's
    faces, counted from 1. With one, it holds numbers, or 0 and 1.
    """
    outcomes, sequence_ids = np.asarray(outcomes[:MAX_STEP_COUNT], float), np.asarray(sequence_ids[:MAX_STEP_COUNT])
    if len(outcomes) < MIN_STEP_COUNT:
        return None
    estimates = np.asarray(estimates[:MAX_STEP_COUNT], float).reshape(len(outcomes), -1)
    regression = _regress_on_outcomes(outcomes, estimates, sequence_ids)
    if regression is None:
        return None
    weights, covariance = regression

    def compute_t(*, own: float, previous: float) -> float:
        contrast = np.array([own, previous])
        return float(contrast @ weights / np.sqrt(contrast @ covariance @ contrast))

    if (
        compute_t(own=0, previous=1) > MIN_WEIGHT_T
        and compute_t(own=-1, previous=MAX_IGNORED_RATIO) > MIN_CONTRAST_T
        and compute_t(own=1, previous=-NEGLIGIBLE_RATIO) < MIN_CONTRAST_T
    ):
        return EstimateTiming.BEFORE
    if compute_t(own=1, previous=0) > MIN_WEIGHT_T and compute_t(own=1, previous=-MAX_IGNORED_RATIO) > MIN_CONTRAST_T:
        return EstimateTiming.AFTER
    return None


def check_estimate_timing(
    outcomes: np.ndarray,
    estimates: np.ndarray,
    sequence_ids: np.ndarray,
    timing: str | None,
    option_name: str = "--estimate-timing",
) -> str | None:
    """Compare the stated `timing` with that of the unshifted `estimates`. Messages call the option `option_name`.

    Returns:
        A warning if `timing` is "after" and the estimates ignore their own row's outcome, as a slow learner's may.

    Raises:
        UserError: If they ignore it and `timing` is empty, or if they depend on it and `timing` is "before".
    """
    detected_timing = detect_estimate_timing(outcomes, estimates, sequence_ids)
    if detected_timing is EstimateTiming.AFTER and timing == EstimateTiming.BEFORE:
        raise UserError(
            f"The estimates depend on their own row's outcome, so they were given after it. Set {option_name} to "
            "'after'."
        )
    if detected_timing is not EstimateTiming.BEFORE or timing == EstimateTiming.BEFORE:
        return None
    finding = "The estimates ignore their own row's outcome, and follow the previous row's."
    if timing:
        return f"{finding} If they were given before it, γ is too high."
    raise UserError(
        f"{finding} Set {option_name} to 'before' if each was given before its row's outcome, or else to 'after'."
    )
