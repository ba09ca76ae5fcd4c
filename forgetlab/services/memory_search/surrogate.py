"""The responses that the perfect reader would give under any memory, for scripts that are prepared once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forgetlab.analysis.retention.curves import Array
from forgetlab.core.errors import UserError
from forgetlab.core.rng import create_rng
from forgetlab.evaluation.evaluate import build_history
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.memory.queries import EventQueries
from forgetlab.services.memory_search.reading import CachingReader, CalibratedErrors, Outcome
from forgetlab.services.script_tables import build_script_tables
from forgetlab.services.scripts import serialize_events
from forgetlab.store.scripts import ScriptRow
from forgetlab.tasks.base import Task
from forgetlab.tasks.evidence import iterate_evidence_trials
from forgetlab.trials.answer_types import get_answer_type
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import Script
from forgetlab.trials.stopping import AFTER_STOP_REASON

MAX_EVIDENCE_COUNT = 20_000_000
"""The limit on pairs of a probe and an event on which its answer may depend, over all scripts and seeds."""
TARGET_KEY = ["script", "trial", "target"]


@dataclass(frozen=True)
class Calibration:
    """A model's probability of a correct answer. None keeps the reader's own answers of that class."""

    kept: float | None = None
    """Where the reader is right without guessing."""
    dropped: float | None = None
    """Where it guesses or is wrong."""
    foil: float | None = None
    """Where no event presented the target and the reader is right, as for a new word in recognition."""


@dataclass(frozen=True)
class Simulation:
    """Arrays with an entry for each row of `Surrogate.rows`."""

    correct: Array
    """NaN for an estimate, and where `is_answered` is false."""
    is_answered: NDArray[np.bool_]
    """False after a stop, and for a real run's excluded replies."""
    is_excluded: NDArray[np.bool_]
    """True where a real run lacks an answer for another reason than a stop."""
    has_target: NDArray[np.bool_]
    """Whether the reader is right without guessing. It is false throughout for a real run."""
    tabulate_scores: Callable[[], pd.DataFrame]
    """Returns `answer`, `correct` and the task's other columns of the answered rows, with their labels in `rows`."""


def tabulate_script_targets(scripts: Sequence[Script]) -> pd.DataFrame:
    """Return a row for each target, with its tags. `script_id` is the index in `scripts`."""
    script_rows = [
        ScriptRow(index, script.task, script.number, serialize_events(script)) for index, script in enumerate(scripts)
    ]
    return build_script_tables([script_rows])[0]


class Surrogate:
    """The perfect reader on scripts of one task. Each pair of a seed and a script is a simulated participant."""

    def __init__(
        self,
        task: Task,
        scripts: Iterable[Script],
        scorer: Scorer,
        *,
        seeds: Sequence[int] = (0,),
        filler_count: int = 0,
        apply_stops: bool = True,
    ) -> None:
        """Without `apply_stops`, every probe is answered. Raise UserError if no script has a scored probe."""
        self.task, self.seeds, self.filler_count, self.apply_stops = task, tuple(seeds), filler_count, apply_stops
        self.scripts = [script for script in scripts if any(event.targets for event in script.events)]
        self.scorer = scorer
        if not self.scripts:
            raise UserError(f"The task {task.label!r} has no scored probe in the selected scripts.")
        self.rows = self._tabulate_targets()
        """A row for each target of each simulated participant, with the columns that do not depend on the answer."""
        self._probe_starts = np.flatnonzero(self.rows["index"] == 0)
        self._target_counts = np.diff(self._probe_starts, append=len(self.rows))
        self._readers = self._create_readers()
        self._queries = EventQueries([reader.queries for reader in self._readers])
        self._query_bounds = np.cumsum([0, *(len(reader.queries.event_indices) for reader in self._readers)]).tolist()
        self._probe_bounds = np.cumsum([0, *(len(reader.queries.counts) for reader in self._readers)]).tolist()

    def _tabulate_targets(self) -> pd.DataFrame:
        targets = tabulate_script_targets(self.scripts)
        if "waits" in targets:
            targets["lag"] += self.filler_count * targets["waits"].fillna(0)
        rows = pd.concat(
            [
                targets.assign(seed=seed, play_id=targets["script_id"] + index * len(self.scripts))
                for index, seed in enumerate(self.seeds)
            ],
            ignore_index=True,
        )
        return rows.assign(participant=rows["play_id"] + 1)

    def _create_readers(self) -> list[CachingReader]:
        evidence_by_script: list[list[list[int]]] = []
        evidence_count = 0
        for script in self.scripts:
            evidence_by_script.append([])
            for trials in iterate_evidence_trials(self.task, script.events):
                evidence_by_script[-1].append(trials)
                evidence_count += len(trials) * len(self.seeds)
                if evidence_count > MAX_EVIDENCE_COUNT:
                    raise UserError(
                        f"The scripts of the task {self.task.label!r} have over {MAX_EVIDENCE_COUNT:,} pairs of a "
                        "probe and an earlier event, which is the limit of a search; use fewer or shorter scripts."
                    )
        return [
            CachingReader(self.task, build_history(script, seed, self.filler_count), evidence, self.filler_count)
            for seed in self.seeds
            for script, evidence in zip(self.scripts, evidence_by_script, strict=True)
        ]

    @cached_property
    def _uniform_draws(self) -> Array:
        """All memories share them, so that calibration adds no noise to a comparison."""
        groups = self.rows.groupby(["seed", "script"], sort=False).size().reset_index().to_numpy().tolist()
        return np.concatenate(
            [create_rng(seed, self.task.label, script, "calibration").random(size) for seed, script, size in groups]
        )

    def _draw_calibrated_scores(self, calibration: Calibration) -> Array:
        """Return each row's score if the reader lacks its target, and if it has it. NaN leaves it to the reader."""
        dropped, kept, foil = np.array([calibration.dropped, calibration.kept, calibration.foil], float)
        probabilities = np.array([np.full(len(self.rows), dropped), np.where(self.rows["lag"].isna(), foil, kept)])
        return np.where(np.isnan(probabilities), np.nan, self._uniform_draws < probabilities)

    def count_kept_evidence(self, policy: MemoryPolicy) -> int:
        """Count the pairs of a probe and an event that can affect its answer, in which `policy` keeps the event."""
        return int(self._queries.find_kept(policy).sum())

    def _read_probes(self, policy: MemoryPolicy, scores: Array | None) -> tuple[NDArray[np.intp], list[Outcome]]:
        is_kept = self._queries.find_kept(policy).tobytes()
        probe_indices: list[int] = []
        outcomes: list[Outcome] = []
        answered_counts = []
        for index, reader in enumerate(self._readers):
            errors: CalibratedErrors | None = None
            if scores is not None and self.apply_stops:
                probe_scores = scores[:, self._probe_starts[slice(*self._probe_bounds[index : index + 2])]]
                errors = np.where(np.isnan(probe_scores), None, probe_scores == 0).tolist()  # type: ignore[call-overload]
            pattern = is_kept[slice(*self._query_bounds[index : index + 2])]
            indices, new_outcomes = reader.read_probes(pattern, apply_stops=self.apply_stops, calibrated_errors=errors)
            probe_indices += indices
            outcomes += new_outcomes
            answered_counts.append(len(indices))
        return np.array(probe_indices) + np.repeat(self._probe_bounds[:-1], answered_counts), outcomes

    def _mask_rows(self, probe_indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        is_selected = np.zeros(len(self._probe_starts), bool)
        is_selected[probe_indices] = True
        return is_selected.repeat(self._target_counts)

    def _score_answers(
        self, probe_indices: NDArray[np.intp], outcomes: Sequence[Outcome], *, has_task_columns: bool
    ) -> pd.DataFrame:
        answers = np.array([outcome.answer for outcome in outcomes], object).repeat(self._target_counts[probe_indices])
        rows = self.rows[self._mask_rows(probe_indices)].assign(answer=pd.array(answers, "str"), outside=np.nan)
        tables = []
        for kind, group in rows.groupby("ask", sort=False):
            scores = get_answer_type(str(kind)).score_responses(group, self.scorer)
            if has_task_columns:
                scores = scores.assign(**self.task.compute_columns(group.assign(**scores), self.scorer))
            tables.append(scores.assign(answer=group["answer"]))
        return pd.concat(tables).sort_index()

    @cached_property
    def _has_correct_answers(self) -> bool:
        return not all(get_answer_type(kind).is_estimate for kind in self.rows["ask"].unique())

    def _score_new_outcomes(self, probe_indices: NDArray[np.intp], outcomes: Sequence[Outcome]) -> None:
        new_indices = [index for index, outcome in enumerate(outcomes) if not outcome.correct]
        if not new_indices:
            return
        new_outcomes = [outcomes[index] for index in new_indices]
        scores = self._score_answers(probe_indices[new_indices], new_outcomes, has_task_columns=False)
        correct, start = scores.reindex(columns=["correct"])["correct"].tolist(), 0
        for outcome, count in zip(new_outcomes, self._target_counts[probe_indices[new_indices]].tolist(), strict=True):
            outcome.correct = tuple(correct[start : start + count])
            start += count

    def simulate_responses(self, policy: MemoryPolicy, calibration: Calibration | None = None) -> Simulation:
        """Return what a stored run of the reader would give. `calibration` changes `correct` and the stops only."""
        scores = self._draw_calibrated_scores(calibration) if calibration and self._has_correct_answers else None
        probe_indices, outcomes = self._read_probes(policy, scores)
        is_answered = self._mask_rows(probe_indices)
        correct, has_target = np.full(len(self.rows), np.nan), np.zeros(len(self.rows), bool)
        if self._has_correct_answers:
            self._score_new_outcomes(probe_indices, outcomes)
            correct[is_answered] = np.fromiter(chain.from_iterable([outcome.correct for outcome in outcomes]), float)
            is_guess = np.array([outcome.is_guess for outcome in outcomes]).repeat(self._target_counts[probe_indices])
            has_target[is_answered] = (correct[is_answered] == 1) & ~is_guess
        if scores is not None:
            calibrated = np.where(has_target, scores[1], scores[0])
            correct = np.where(np.isnan(calibrated) | np.isnan(correct), correct, calibrated)

        def tabulate_scores() -> pd.DataFrame:
            table = self._score_answers(probe_indices, outcomes, has_task_columns=True)
            return table.assign(correct=correct[is_answered])

        return Simulation(correct, is_answered, np.zeros_like(is_answered), has_target, tabulate_scores)

    def match_responses(self, responses: pd.DataFrame) -> NDArray[np.intp]:
        """Return, for each of `rows`, the position of its target in `responses` of one series, or -1."""
        is_match = ((responses["task"] == self.task.label) & ~responses.duplicated(["task", *TARGET_KEY])).to_numpy()
        keys = responses[TARGET_KEY].assign(position=np.arange(len(responses)))[is_match]
        return self.rows[TARGET_KEY].merge(keys, how="left")["position"].fillna(-1).to_numpy(np.intp)

    def convert_responses(self, responses: pd.DataFrame) -> Simulation:
        """Return one real run's rows of `load_responses` in the form of `simulate`, so that objectives score both."""
        is_after_stop = responses["excluded"] == AFTER_STOP_REASON
        is_accounted_for = self.match_responses(responses[responses["excluded"].isna() | is_after_stop]) >= 0
        responses = responses[responses["excluded"].isna() | (is_after_stop & (not self.apply_stops))]
        positions = self.match_responses(responses)
        is_answered = positions >= 0
        names = [name for name in responses if self.task.has_output_column(str(name)) and name not in self.rows]
        scores = responses[["answer", "correct", *names]].take(positions[is_answered])
        scores = scores.set_axis(self.rows.index[is_answered])
        correct = scores["correct"].reindex(self.rows.index).to_numpy(float, na_value=np.nan)
        return Simulation(correct, is_answered, ~is_accounted_for, np.zeros_like(is_answered), scores.copy)


def estimate_calibration(surrogate: Surrogate, policy: MemoryPolicy, responses: pd.DataFrame) -> Calibration:
    """Return a real run's accuracy in each class of probe. A class that the run lacks gets None.

    `responses` are the run's, whose memory is `policy`. `surrogate` has its seed and filler, and no stops.
    """
    assert not surrogate.apply_stops
    correct, has_target = (
        surrogate.convert_responses(responses).correct,
        surrogate.simulate_responses(policy).has_target,
    )
    is_foil = surrogate.rows["lag"].isna().to_numpy()

    def compute_accuracy(is_member: NDArray[np.bool_]) -> float | None:
        scores = correct[is_member & ~np.isnan(correct)]
        return float(scores.mean()) if len(scores) else None

    return Calibration(*map(compute_accuracy, (has_target & ~is_foil, ~has_target, has_target & is_foil)))
