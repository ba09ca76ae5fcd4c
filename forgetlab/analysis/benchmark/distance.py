"""The distance between two profiles, with the human ceiling, the constant and the verdict.

A profile is a vector of values from 0 to 1, computed from a sample's summed statistics.
"""

import numpy as np

from forgetlab.analysis.benchmark.results import DistanceScore, Estimate, HumanLikeness, LikenessReason
from forgetlab.analysis.benchmark.samples import (
    Sample,
    StatisticFunction,
    compute_bessel_correction,
    compute_expansion,
    compute_ratios,
    resample_totals,
)
from forgetlab.analysis.retention.curves import Array


def _compute_rms(values: Array) -> Array:
    mean_squares: Array = (values**2).mean(-1)
    return np.sqrt(mean_squares)


def _subtract_mean(values: Array) -> Array:
    return np.asarray(values - values.mean(-1, keepdims=True))


def _fill_empty_cells(model_profile: Array, people_profile: Array) -> Array:
    """Give a NaN cell whichever of 0 and 1 is further from people, so that missing data never reduce a distance."""
    return np.where(np.isnan(model_profile), people_profile < 0.5, model_profile)


def compute_distance(people_profile: Array, model_profile: Array) -> Array:
    """Return the root mean square difference over the last axis. `people_profile` has no NaN."""
    return _compute_rms(_fill_empty_cells(model_profile, people_profile) - people_profile)


def summarize_ceiling(replicates: Array) -> Estimate:
    """Return the mean of `replicates`, and their 5th and 95th percentile."""
    return Estimate.from_floats(replicates.mean(), *np.quantile(replicates, [0.05, 0.95]))


def _project_errors(difference: Array, errors: Array) -> Array:
    """Return the signed root mean square of the component of each row of `errors` along `difference`."""
    observed = _compute_rms(difference)
    direction = difference / observed if observed > 0 else np.ones_like(difference)
    return np.asarray((errors * direction).mean(-1))


def _solve_true_distances(difference: Array, errors: Array) -> Array:
    """Return, for each row of `errors`, the length of the true difference that would give the observed length.

    Noise lengthens a difference, so the percentiles of resampled distances lie too high and exclude 0. This inverts
    the bootstrap instead: it solves rms(length · direction + error) = rms(difference) for length.
    """
    parallel_errors = _project_errors(difference, errors)
    orthogonal_squares = _compute_rms(errors) ** 2 - parallel_errors**2
    parallel_squares: Array = (_compute_rms(difference) ** 2 - orthogonal_squares).clip(min=0)
    lengths: Array = np.sqrt(parallel_squares) - parallel_errors
    return lengths.clip(min=0)


def _estimate_distance(difference: Array, errors: Array) -> Estimate:
    """Only the low bound allows for the bias. A small sample can be closer than its population in every cell."""
    distance = float(_compute_rms(difference))
    low = np.quantile(_solve_true_distances(difference, errors), 0.025)
    high = distance - np.quantile(_project_errors(difference, errors), 0.025)
    return Estimate.from_floats(distance, min(low, distance), max(high, distance))


def _estimate_advantage(advantage: float, replicates: Array) -> Estimate:
    low, high = np.quantile(replicates, [0.025, 0.975])
    return Estimate.from_floats(advantage, min(low, advantage), max(high, advantage))


def find_likeness_reason(distance: float, ceiling: Estimate, advantage: Estimate) -> LikenessReason:
    """Return the reason that decides the verdict of `distance`. `advantage` is that over the constant."""
    if ceiling.high is None:
        return LikenessReason.TOO_FEW_PEOPLE
    if advantage.low is None or advantage.high is None:
        return LikenessReason.TOO_FEW_SCRIPTS
    if distance > ceiling.high:
        return LikenessReason.BEYOND_CEILING
    if advantage.high < 0:
        return LikenessReason.FURTHER_THAN_CONSTANT
    return LikenessReason.CLOSER_THAN_CONSTANT if advantage.low > 0 else LikenessReason.NOT_CLOSER_THAN_CONSTANT


def score_distance(people: Sample, model: Sample, compute_profile: StatisticFunction = compute_ratios) -> DistanceScore:
    """Compare the profiles of `model` and `people`, whose statistics have the same columns.

    A cell that is NaN for `people` is left out. One that is NaN for `model`, or for the people who take its role in
    the ceiling, has the largest possible error.
    """
    has_people = ~np.isnan(compute_profile(people.totals))
    if not has_people.any() or not len(model):
        return DistanceScore(
            distance=Estimate(),
            ceiling=Estimate(),
            constant=Estimate(),
            advantage_over_constant=Estimate(),
            verdict=HumanLikeness.CANNOT_TELL,
            reason=LikenessReason.TOO_FEW_SCRIPTS if has_people.any() else LikenessReason.TOO_FEW_PEOPLE,
        )

    def compute_cells(totals: Array) -> Array:
        return compute_profile(totals)[..., has_people]

    people_profile = compute_cells(people.totals)
    model_profile = _fill_empty_cells(compute_cells(model.totals), people_profile)
    difference, constant_difference = model_profile - people_profile, -_subtract_mean(people_profile)
    distance, constant = float(_compute_rms(difference)), float(_compute_rms(constant_difference))
    distance_estimate, constant_estimate = Estimate.from_floats(distance), Estimate.from_floats(constant)
    ceiling, advantage = Estimate(), Estimate.from_floats(constant - distance)

    if people.supports_intervals:
        people_errors = np.nan_to_num(compute_cells(resample_totals(people, "people")) - people_profile)
        second_totals = resample_totals(people.split_into_scripts(), "ceiling", model.stratum_sizes)
        second_errors = compute_cells(second_totals) - people_profile
        correction = compute_bessel_correction(people)
        ceiling = summarize_ceiling(
            compute_distance(people_profile + people_errors * correction, people_profile + second_errors * correction)
        )
        people_errors = people_errors * compute_expansion(people)
        constant_errors = -_subtract_mean(people_errors)
        constant_estimate = _estimate_distance(constant_difference, constant_errors)
        if model.supports_intervals:
            model_errors = np.nan_to_num(compute_cells(resample_totals(model, "model")) - model_profile)
            errors = model_errors * compute_expansion(model) - people_errors
            distance_estimate = _estimate_distance(difference, errors)
            constants = _solve_true_distances(constant_difference, constant_errors)
            advantage = _estimate_advantage(constant - distance, constants - _solve_true_distances(difference, errors))

    reason = find_likeness_reason(distance, ceiling, advantage)
    return DistanceScore(
        distance=distance_estimate,
        ceiling=ceiling,
        constant=constant_estimate,
        advantage_over_constant=advantage,
        verdict=reason.verdict,
        reason=reason,
    )
