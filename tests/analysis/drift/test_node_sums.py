import numpy as np
import pytest

from forgetlab.analysis.drift.node_sums import KL, NODE_GAMMAS, compute_node_sums
from forgetlab.analysis.drift.sequences import parse_sequences
from tests.support.simulation import simulate_drift_estimates


def test_segments_of_unequal_sequences_match_the_recursion():
    table = simulate_drift_estimates("bernoulli", 0.8, people=1, sequences=3, steps=100, noise=0.03)
    table = table[table["step"] < table["sequence"].map({0: 7, 1: 100, 2: 45})]
    table.loc[table["step"] % 4 == 1, "estimate"] = np.nan
    expected_kl = np.zeros(len(NODE_GAMMAS))
    for step, outcome, estimate in table[["step", "outcome", "estimate"]].to_numpy():
        if step == 0:
            ones, count = 0.0, 0.0
        ones, count = NODE_GAMMAS * ones + outcome, NODE_GAMMAS * count + 1
        if not np.isnan(estimate):
            p, q = np.clip(estimate, 0.001, 0.999), (1 + ones) / (2 + count)
            expected_kl += p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    (batch,), _ = parse_sequences(table, "bernoulli", [])
    assert compute_node_sums(batch)[KL].sum(-1) == pytest.approx(expected_kl, rel=1e-9)
