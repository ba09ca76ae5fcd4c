"""The score of Wang et al. (2026): 1 minus the Wasserstein distance between two distributions of scaled scores."""

import numpy as np

from forgetlab.analysis.benchmark.distance import summarize_ceiling
from forgetlab.analysis.benchmark.results import Estimate, WangScore
from forgetlab.analysis.benchmark.samples import Sample, compute_bessel_correction, compute_expansion, resample_totals
from forgetlab.analysis.retention.curves import Array


def compute_wang_score(people_scores: Array, model_scores: Array) -> WangScore:
    """Compare two arrays of scaled scores, ignoring NaN.

    The distance is the area between the two distribution functions. By the triangle inequality, its error is at most
    the area of their errors, so the 95th percentile of that area is the half-width of an interval despite the bias.
    """
    people_scores, model_scores = people_scores[~np.isnan(people_scores)], model_scores[~np.isnan(model_scores)]
    if not len(people_scores):
        return WangScore(score=Estimate(), ceiling=Estimate(), constant=Estimate())
    median = np.median(people_scores, keepdims=True)
    grid = np.unique(np.r_[people_scores, model_scores, median])

    def build_sample(scores: Array) -> Sample:
        """The mean of the statistics is the distribution function at `grid`."""
        return Sample((scores[:, None] <= grid[:-1]).astype(float))

    def compute_area(differences: Array) -> Array:
        return np.asarray(np.abs(differences) @ np.diff(grid))

    def compute_errors(sample: Sample, purpose: str) -> Array:
        errors = (resample_totals(sample, purpose) - sample.totals) / len(sample)
        return errors * compute_expansion(sample)

    def estimate_score(other: Sample, other_errors: Array | None) -> Estimate:
        score = 1 - float(compute_area(other.statistics.mean(0) - people.statistics.mean(0)))
        if other_errors is None or not people.supports_intervals:
            return Estimate.from_floats(score)
        half_width = np.quantile(compute_area(other_errors - compute_errors(people, "people")), 0.95)
        return Estimate.from_floats(score, score - half_width, min(score + half_width, 1))

    people, model = build_sample(people_scores), build_sample(model_scores)
    constant = estimate_score(build_sample(median), np.zeros(len(grid) - 1))
    if not len(model):
        return WangScore(score=Estimate(), ceiling=Estimate(), constant=constant)
    score = estimate_score(model, compute_errors(model, "model") if model.supports_intervals else None)
    ceiling = Estimate()
    if people.supports_intervals:
        first_functions = resample_totals(people, "people") / len(people)
        second_functions = resample_totals(people, "ceiling", (len(model),)) / len(model)
        areas = compute_area(second_functions - first_functions) * compute_bessel_correction(people)
        ceiling = summarize_ceiling(1 - areas)
    return WangScore(score=score, ceiling=ceiling, constant=constant)
