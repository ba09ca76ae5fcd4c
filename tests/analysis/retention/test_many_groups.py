import os

import numpy as np
import pandas as pd
import pytest

from forgetlab import fit_curves
from forgetlab.analysis.retention import fitting
from forgetlab.analysis.retention.individual_fits import fit_permuted_responses


@pytest.fixture(scope="module")
def simulated_trials():
    people, lags = np.arange(1200).repeat(12), np.tile([0, 2, 8, 30], 3600)
    is_correct = np.random.default_rng(0).random(len(lags)) < 0.9 * (1 + lags) ** -0.3
    return pd.DataFrame({"population": "human", "participant": people, "script": people, "lag": lags}).assign(
        correct=is_correct.astype(float)
    )


def test_fits_do_not_depend_on_the_thread_count(simulated_trials, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_PROBLEM_POINTS", 2000)
    results = []
    for core_count in (1, 3):
        monkeypatch.setattr(os, "process_cpu_count", lambda core_count=core_count: core_count)
        results.append(fit_curves(simulated_trials, "power", by="participant"))
    pd.testing.assert_frame_equal(*results, check_exact=True)


def test_permutation_null_fits_a_thousand_whole_units(simulated_trials):
    assert fit_permuted_responses(simulated_trials, "lag", "power", asymptote=False)["n"].tolist() == [12] * 1000
