"""γ* without the intervals, the hedged fit and the divergences that `fit_gamma` adds, and that SciPy's script omits."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from forgetlab.analysis.drift.batches import SequenceBatch
from forgetlab.analysis.drift.interpolation import find_minimizing_gamma
from forgetlab.analysis.drift.node_sums import KL, compute_node_sums
from forgetlab.analysis.drift.sequences import parse_sequences
from forgetlab.analysis.parallel import map_in_threads


def fit_batch(batch: SequenceBatch) -> np.ndarray:
    return find_minimizing_gamma(batch.sum_units_by_group(compute_node_sums(batch)[KL]))


def prepare_workload(path: str, family: str) -> Callable[[], list[float]]:
    table = pd.read_csv(path)

    def fit_participants() -> list[float]:
        batches = parse_sequences(table, family, ["participant"])[0]
        return np.concatenate(map_in_threads(fit_batch, batches)).tolist()

    return fit_participants
