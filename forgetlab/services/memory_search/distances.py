"""The objective of resembling people: the distances of Likeness and of the scorecard."""

from collections.abc import Mapping
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd
lazy from scipy import stats

from forgetlab.analysis.benchmark.distance import compute_distance
from forgetlab.analysis.benchmark.measures.base import Measure
from forgetlab.analysis.benchmark.measures.hopper import FreeRecallMeasure
from forgetlab.analysis.benchmark.samples import Sample
from forgetlab.analysis.equivalence import compute_weighted_distance, select_probes
from forgetlab.analysis.retention.curves import Array
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.services.memory_search.objectives import MAX_LOSS, Term
from forgetlab.services.memory_search.surrogate import TARGET_KEY, Calibration, Simulation, Surrogate
from forgetlab.services.responses import RESPONSE_COLUMNS
from forgetlab.tasks.base import AnalysisType

MEASURED_COLUMNS = ("script", "trial", "participant", "lag", "cue", "target", "excluded")
"""The common columns of the responses that a measure may read, besides `correct`."""
CATEGORICAL_COLUMNS = ["cue", "target", "phase", "group"]
"""Measures only compare and group by these, which is several times as fast for categories as for text."""


class LagDistanceTerm(Term):
    """The distance of Likeness: the weighted RMS difference by lag, on the probes that both answered.

    If `human_rows` are split into groups, each lag of each group is a cell.
    """

    def __init__(self, study_name: str, surrogate: Surrogate, human_rows: pd.DataFrame) -> None:
        super().__init__(surrogate.task.label, study_name, surrogate)
        probes = select_probes(
            human_rows[human_rows["excluded"].isna()], is_by_test=surrogate.task.time_column == "test"
        )
        cells = probes.groupby([*probes.columns.intersection([GROUP_COLUMN]), "x"], dropna=False).ngroup()
        pairs = probes[[*TARGET_KEY, "correct"]].assign(cell=cells)
        pairs = pairs.merge(surrogate.rows[TARGET_KEY].reset_index(names="row"))
        self._rows, self._cells = pairs["row"].to_numpy(int), pairs["cell"].to_numpy(int)
        self._human_scores = pairs["correct"].to_numpy(float)

    @property
    def has_people(self) -> bool:
        return bool(len(self._rows))

    def compute_loss(self, simulation: Simulation) -> float:
        differences = simulation.correct[self._rows] - self._human_scores
        is_matched = ~np.isnan(differences)
        if not is_matched.any():
            return MAX_LOSS
        counts = np.bincount(self._cells[is_matched]).astype(float)
        sums = np.bincount(self._cells[is_matched], differences[is_matched])
        return float(compute_weighted_distance(sums / counts.clip(min=1), counts))


class ProfileTerm(Term):
    """The scorecard's distance between the profiles of `people` and of the simulated participants."""

    def __init__(
        self, name: str, study_name: str, surrogate: Surrogate, measure: Measure, people: Sample, design: pd.DataFrame
    ) -> None:
        """`design` has, for each row of the surrogate, `excluded` and any columns that only people's rows have."""
        super().__init__(name, study_name, surrogate)
        self.measure, self.people = measure, people
        rows = surrogate.rows.assign(**design)
        unused_names = [*RESPONSE_COLUMNS, "script_id", "play_id", "index", "ask"]
        rows = rows.drop(columns=[name for name in unused_names if name in rows and name not in MEASURED_COLUMNS])
        self._rows = rows.astype(dict.fromkeys(rows.columns.intersection(CATEGORICAL_COLUMNS), "category"))
        self._needs_all_scores = surrogate.task.analysis_type is AnalysisType.DRIFT or isinstance(
            measure, FreeRecallMeasure
        )
        self._people_profile = measure.compute_profile(people.totals)

    @property
    def has_people(self) -> bool:
        return not np.isnan(self._people_profile).all()

    def summarize_simulation(self, simulation: Simulation) -> Sample:
        """Return a unit for each simulated participant, for `score_sample`."""
        if self._needs_all_scores:
            return self.measure.summarize_responses(
                self._rows.assign(**simulation.tabulate_scores().drop(columns="answer"))
            )
        return self.measure.summarize_responses(self._rows.assign(correct=simulation.correct))

    def compute_loss(self, simulation: Simulation) -> float:
        profile, has_people = (
            self.measure.compute_profile(self.summarize_simulation(simulation).totals),
            ~np.isnan(self._people_profile),
        )
        return float(compute_distance(self._people_profile[has_people], profile[has_people]))


class WangSimulator:
    """The scaled per-person scores of the simulated participants. Terms with different people can share one."""

    def __init__(self, surrogate: Surrogate, scale: float) -> None:
        self.surrogate, self._scale = surrogate, scale
        rows = surrogate.rows
        self._attempts = rows["play_id"].to_numpy()
        self._tags = {str(name): rows[name].to_numpy() for name in rows if surrogate.task.has_output_column(str(name))}
        self._scores_by_setting: dict[tuple[str, Calibration | None], Array] = {}

    def compute_scores(self, simulation: Simulation) -> Array:
        """An attempt with an excluded reply before its stop has no score, as in `select_scorable_rows`."""
        is_scored = simulation.is_answered & ~np.isin(self._attempts, self._attempts[simulation.is_excluded])
        columns = {name: values[is_scored] for name, values in (self._tags | {"correct": simulation.correct}).items()}
        starts = np.flatnonzero(np.diff(self._attempts[is_scored], prepend=-1, append=-1)).tolist()
        scores = []
        for start, stop in pairwise(starts):
            attempt: Mapping[str, np.ndarray] = {name: values[start:stop] for name, values in columns.items()}
            # These tasks' compute_score only indexes columns, and arrays are 100 times as fast as data frames.
            scores.append(self.surrogate.task.compute_score(cast("pd.DataFrame", attempt)))
        return np.array(scores) / self._scale

    def simulate_scores(self, policy: MemoryPolicy, calibration: Calibration | None = None) -> Array:
        key = str(policy), calibration
        if key not in self._scores_by_setting:
            self._scores_by_setting[key] = self.compute_scores(self.surrogate.simulate_responses(policy, calibration))
        return self._scores_by_setting[key]


class WangTerm(Term):
    """1 minus the score of Wang et al.: the Wasserstein distance between the distributions of per-person scores."""

    def __init__(self, name: str, study_name: str, simulator: WangSimulator, people: Sample) -> None:
        super().__init__(name, study_name, simulator.surrogate)
        assert people.scores is not None
        self.simulator, self.people_scores = simulator, people.scores[~np.isnan(people.scores)]

    @property
    def has_people(self) -> bool:
        return bool(len(self.people_scores))

    def _compute_distance(self, scores: Array) -> float:
        return float(stats.wasserstein_distance(self.people_scores, scores)) if len(scores) else MAX_LOSS

    def compute_loss(self, simulation: Simulation) -> float:
        return self._compute_distance(self.simulator.compute_scores(simulation))

    def evaluate_policy(self, policy: MemoryPolicy, calibration: Calibration | None) -> float:
        return self._compute_distance(self.simulator.simulate_scores(policy, calibration))
