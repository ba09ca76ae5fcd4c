"""Model-written responses, whose profiles and effects can be checked on paper."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from forgetlab.analysis.benchmark.agreement import compute_item_agreement
from forgetlab.analysis.benchmark.measures.registry import MEASURES, get_measure
from forgetlab.analysis.benchmark.results import EffectStatus, Estimate
from forgetlab.analysis.benchmark.scoring import estimate_effects
from forgetlab.datasets.catalog import DATASETS
from forgetlab.services.responses import RESPONSE_COLUMNS

DRIFT = get_measure("foucault-position")
N_BACK = get_measure("wang-n-back")


def build_rows(script_count, **columns):
    """Each of `columns` has one script's values, or a row of them for each script."""
    shape = script_count, np.shape(next(iter(columns.values())))[-1]
    scripts, trials = np.indices(shape)
    cells = {"script": scripts + 1, "trial": trials, "flags": "", "target": ""} | columns
    rows = pd.DataFrame({name: np.broadcast_to(values, shape).ravel() for name, values in cells.items()})
    return rows.reindex(columns=[*(RESPONSE_COLUMNS | cells)]).astype(dict(RESPONSE_COLUMNS))


def build_n_back_rows(correct):
    levels = np.repeat([1, 2, 3], 14)
    return build_rows(len(correct), n_back=levels, lag=levels - 1, is_match=np.arange(42) % 2, correct=correct)


def build_drift_rows(outcomes, estimates):
    return build_rows(len(outcomes), outcome=outcomes, estimate=estimates)


def draw_outcomes(script_count):
    return np.random.default_rng(0).uniform(20, 80, (script_count, 75))


def test_every_data_set_has_a_measure():
    assert MEASURES.keys() == DATASETS.keys()


def test_span_counts_neither_excluded_replies_nor_those_after_the_stop():
    measure = get_measure("wang-digit-span")
    rows = build_rows(
        1,
        length=[2, 2, 3, 3, 4, 4, 5, 5],
        correct=[1, None, 1, 0, 0, 0, 1, None],
        excluded=[None, "unparsed", None, None, None, None, "after the stop", "unparsed"],
    )
    assert measure.compute_profile(measure.summarize_responses(rows).totals) == approx(
        [1, 0.5, 0] + [np.nan] * 4, nan_ok=True
    )


@pytest.mark.parametrize("level", [0, 1])
def test_intervals_have_a_width_at_floor_and_ceiling(level):
    sample = N_BACK.summarize_responses(build_n_back_rows(np.full((6, 42), level)))
    (load,) = estimate_effects(N_BACK, sample)
    assert load.estimate.low < -0.02 and load.estimate.high > 0.02
    assert load.status is EffectStatus.ABSENT
    assert all(point.high - point.low > 0.05 for point in N_BACK.estimate_profile(sample))


def test_effect_interval_resamples_scripts_not_trials():
    """Three scripts have a load of 1 and three of 0. Student's t gives 2.571 × .5477 / √6."""
    correct = np.ones((6, 42), int)
    correct[:3, 28:] = 0
    (load,) = estimate_effects(N_BACK, N_BACK.summarize_responses(build_n_back_rows(correct)))
    assert (load.estimate.value, load.estimate.low) == approx((0.5, 0.5 - 0.5748), abs=1e-4)
    assert load.status is EffectStatus.CANNOT_TELL
    (load,) = estimate_effects(N_BACK, N_BACK.summarize_responses(build_n_back_rows(correct[:2])))
    assert (load.estimate, load.status) == (Estimate(value=1), EffectStatus.CANNOT_TELL)


def test_drift_weights_recover_a_moving_average_despite_excluded_estimates():
    outcomes = draw_outcomes(3)
    rows = build_drift_rows(outcomes, pd.DataFrame(outcomes.T).rolling(4, min_periods=1).mean().T)
    rows.loc[::5, ["estimate", "excluded"]] = 0, "unparsed"
    sample = DRIFT.summarize_responses(rows)
    assert DRIFT.compute_profile(sample.totals) == approx([0.25, 0.25, 0.5, 0, 0, 0], abs=1e-6)
    assert estimate_effects(DRIFT, sample)[0].status is EffectStatus.PRESENT


def test_running_mean_shows_no_discounting():
    outcomes = draw_outcomes(6)
    sample = DRIFT.summarize_responses(build_drift_rows(outcomes, outcomes.cumsum(1) / np.arange(1, 76)))
    assert estimate_effects(DRIFT, sample)[0].status is EffectStatus.ABSENT


def test_drift_agreement_is_the_correlation_of_what_the_weights_leave():
    """Both copy the last outcome, and share half of the variance of their noise."""
    outcomes = draw_outcomes(12)
    shared_noise, *own_noises = np.random.default_rng(1).normal(0, 2, (3, *outcomes.shape))
    people_rows, model_rows = (build_drift_rows(outcomes, outcomes + shared_noise + noise) for noise in own_noises)
    agreement = compute_item_agreement(DRIFT, people_rows, model_rows)
    assert 0.35 < agreement.low < 0.5 < agreement.high < 0.65
    assert compute_item_agreement(DRIFT, people_rows, model_rows.assign(estimate=50.0)) == Estimate()


def test_agreement_ignores_a_shared_effect_of_lag():
    rng, accuracy = np.random.default_rng(0), np.repeat([0.95, 0.5, 0.05], 14)
    people_rows, model_rows = (build_n_back_rows(rng.binomial(1, accuracy, (20, 42))) for _ in range(2))
    agreement = compute_item_agreement(N_BACK, people_rows, model_rows)
    assert -0.25 < agreement.low < 0 < agreement.high < 0.25
    assert compute_item_agreement(N_BACK, people_rows, people_rows.query("script <= 2")).low is None
    assert compute_item_agreement(N_BACK, people_rows, model_rows.assign(correct=1)) == Estimate()
