import numpy as np
import pytest
from pytest import approx

from forgetlab.analysis.benchmark.distance import score_distance
from forgetlab.analysis.benchmark.results import DistanceScore, Estimate, HumanLikeness
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.benchmark.wang_score import compute_wang_score

PROFILE = np.array([0.9, 0.7, 0.5, 0.3, 0.1])


def build_sample(hits, trial_counts=10):
    hits = np.array(hits, float)
    return Sample(np.c_[hits, np.broadcast_to(trial_counts, hits.shape)])


def simulate_sample(rng, unit_count, profile=PROFILE):
    """Units differ in ability, whose mean is 0, so the population's profile is `profile`."""
    abilities = rng.uniform(-0.1, 0.1, (unit_count, 1))
    return build_sample(rng.binomial(10, np.clip(profile + abilities, 0, 1)))


def test_distance_and_constant_match_a_calculation_on_paper():
    score = score_distance(build_sample([[9, 1]] * 3), build_sample([[8, 8]] * 3))
    assert score.distance.value == approx(0.5)
    assert score.constant.value == approx(0.4)
    assert score.verdict is HumanLikeness.NOT_HUMAN_LIKE
    assert DistanceScore.model_validate_json(score.model_dump_json()) == score


def test_empty_model_cell_has_the_largest_possible_error():
    people = build_sample([[9, 2]] * 3)
    score = score_distance(people, build_sample([[9, 0]] * 3, [10, 0]))
    assert score.distance.value == approx(0.8 / np.sqrt(2))


def test_empty_cell_has_the_same_error_in_the_ceiling():
    """One person in four has the second cell, so a third of the samples of four lack it."""
    people = build_sample([[9, 2], *[[9, 0]] * 3], [[10, 10], *[[10, 0]] * 3])
    assert score_distance(people, people).ceiling.high == approx(0.8 / np.sqrt(2))


def test_cell_that_no_person_has_is_left_out():
    score = score_distance(build_sample([[9, 0]] * 3, [10, 0]), build_sample([[6, 5]] * 3))
    assert score.distance.value == approx(0.3)


@pytest.mark.parametrize("script_count", [1, 2])
def test_one_or_two_scripts_give_no_interval_and_no_verdict(script_count):
    score = score_distance(simulate_sample(np.random.default_rng(0), 30), build_sample([[0] * 5] * script_count))
    assert score.distance.value > 0.5
    assert (score.distance.low, score.verdict) == (None, HumanLikeness.CANNOT_TELL)


@pytest.mark.parametrize("shift", [0, 0.05, 0.2])
def test_distance_interval_covers_the_true_distance_at_six_scripts(shift):
    rng, model_profile = np.random.default_rng(0), PROFILE + shift * np.array([-1, -1, 1, 1, 1])
    distances = [
        score_distance(simulate_sample(rng, 30), simulate_sample(rng, 6, model_profile)).distance for _ in range(150)
    ]
    assert all(distance.low <= distance.value <= distance.high for distance in distances)
    assert np.mean([distance.low <= shift <= distance.high for distance in distances]) >= 0.93


def test_ceiling_uses_single_scripts_where_people_took_several():
    """Every person has the same total, so the variance between their scripts is the ceiling's only source."""
    scripts = np.array([[0.0, 10], [10, 10]])
    people = Sample(np.tile(scripts.sum(0), (10, 1)), script_statistics=(scripts,) * 10)
    # The mean absolute deviation of a proportion of 4 fair coins is 3/16.
    assert score_distance(people, build_sample([[5]] * 4)).ceiling.value == approx(3 / 16, rel=0.1)


def test_wang_score_is_one_minus_the_wasserstein_distance():
    score = compute_wang_score(np.array([0.1, 0.2, 0.6, np.nan]), np.array([0.3, 0.3, 0.9]))
    assert score.score.value == approx(1 - (0.2 + 0.1 + 0.3) / 3)
    assert score.score.low < score.score.value < score.score.high
    assert score.constant.value == approx(1 - (0.1 + 0.4) / 3)


def test_wang_score_is_missing_if_no_script_has_a_score():
    assert compute_wang_score(np.array([0.1, 0.2, 0.6]), np.array([np.nan])).score == Estimate()
