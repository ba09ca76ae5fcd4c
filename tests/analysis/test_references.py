import numpy as np
import pandas as pd
import pytest

from forgetlab.analysis.equivalence import compute_difference, match_probes
from forgetlab.analysis.references import compare_with_reference, score_likeness
from tests.support.simulation import LAGS, TRUE_ACCURACY, simulate_responses


def simulate_score(rng, participant_count, script_count, run_accuracy=TRUE_ACCURACY):
    human_rows = simulate_responses(rng, participant_count, script_count)
    return score_likeness(match_probes(human_rows, simulate_responses(rng, script_count, mean=run_accuracy)))


@pytest.mark.parametrize(("participant_count", "script_count"), [(20, 20), (40, 10)])
def test_second_sample_of_people_is_within_ceiling_at_nominal_rate(participant_count, script_count):
    rng = np.random.default_rng(0)
    scores = [simulate_score(rng, participant_count, script_count) for _ in range(100)]
    assert np.mean([score.distance <= score.ceiling.high for score in scores]) >= 0.9
    assert np.mean([score.ceiling.value for score in scores]) == pytest.approx(
        np.mean([score.distance for score in scores]), rel=0.12
    )
    assert np.mean([score.verdict == "human-like" for score in scores]) > 0.6


def test_constant_is_not_human_like():
    rng, flat_accuracy = np.random.default_rng(0), np.full(len(LAGS), TRUE_ACCURACY.mean())
    assert "human-like" not in {simulate_score(rng, 15, 15, flat_accuracy).verdict for _ in range(40)}


def test_distances_match_manual_calculation():
    """People score 1 at lag 0, 0.5 at lag 9 and 0 on foils, which have half of the probes."""
    human_rows = pd.DataFrame(
        {"participant": [1, 2] * 4, "item": range(8), "x": [0, 0, 9, 9, *[np.nan] * 4], "correct": [1, 1, 1] + [0] * 5}
    ).eval("script = participant")
    run_rows = human_rows.assign(correct=[1] * 4 + [0] * 4)
    rows = match_probes(human_rows, run_rows)
    score = score_likeness(rows)
    assert (score.distance, score.constant) == pytest.approx((0.25, np.sqrt(0.25**2 / 2)))
    assert compute_difference(human_rows, run_rows).get_interval("distance")[0] == pytest.approx(0.25)
    assert (score.verdict, score.reason, score.ceiling.value) == ("cannot tell", "too_few_people", None)
    reference_distance, advantage = compare_with_reference(rows, pd.Series([1] * 8))
    assert (reference_distance, advantage.value, advantage.low) == (pytest.approx(0.75), pytest.approx(0.5), None)


def test_shared_script_or_single_lag_is_never_human_like():
    rng = np.random.default_rng(0)
    assert simulate_score(rng, 30, 1).reason == "too_few_scripts"
    rows = simulate_responses(rng, 30).query("lag == 4")
    assert score_likeness(match_probes(rows, rows)).reason == "one_lag"
