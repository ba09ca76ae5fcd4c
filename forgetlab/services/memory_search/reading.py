"""The perfect reader on one script, which remembers its answer to each pattern of kept evidence."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise

import numpy as np

from forgetlab.evaluation.evaluate import insert_filler
from forgetlab.evaluation.perfect_reader import TrialReader
from forgetlab.memory.histories import ScriptHistory
from forgetlab.memory.queries import ScriptQueries
from forgetlab.tasks.base import Task
from forgetlab.trials.answer_types.base import decode_answer
from forgetlab.trials.script import Event
from forgetlab.trials.stopping import StopState, is_exact_answer_correct

MAX_CACHED_EVIDENCE = 20
"""The patterns of a probe with more evidence than this seldom recur, so they are not cached."""
MAX_CACHED_PATTERNS = 128
"""For each probe."""

type CalibratedErrors = tuple[Sequence[bool | None], Sequence[bool | None]]
"""By probe: whether it is wrong if the reader lacks its target, and if it has it. None leaves it to the reader."""


@dataclass(slots=True)
class Outcome:
    answer: str
    """As in the responses' column."""
    is_guess: bool
    is_error: bool
    """Set only for a probe with a stopping rule."""
    correct: Sequence[float] = ()
    """For each target. It is empty until the outcome is scored, and NaN for an estimate."""


@dataclass(frozen=True, slots=True)
class _Probe:
    trial: int
    event: Event
    evidence_trials: Sequence[int]
    pattern_slice: slice
    outcomes_by_pattern: dict[bytes, Outcome]


class CachingReader:
    """One simulated participant: one script and one seed."""

    def __init__(self, task: Task, history: ScriptHistory, evidence: Sequence[list[int]], filler_count: int) -> None:
        """`evidence` is the result of `iterate_evidence_trials`."""
        script = history.script
        self._reader = TrialReader(task.read_answer, script, history.seed)
        evidence_counts = list(map(len, evidence))
        bounds = pairwise(accumulate(evidence_counts, initial=0))
        self._probes = [
            _Probe(trial, script.events[trial], trials, slice(*bound), {})
            for trial, trials, bound in zip(history.counts_by_trial, evidence, bounds, strict=True)
        ]
        event_indices = np.array(insert_filler(script, filler_count)[1]) - history.start
        probe_indices = np.repeat(np.arange(len(evidence)), evidence_counts)
        self.queries = ScriptQueries(history, probe_indices, event_indices[[*trials for trials in evidence]])

    def read_probes(
        self, is_kept: bytes, *, apply_stops: bool, calibrated_errors: CalibratedErrors | None
    ) -> tuple[list[int], list[Outcome]]:
        """Return the indices of the probes before the stop, and their outcomes. `is_kept` answers `queries`."""
        indices, outcomes, state = [], [], StopState()
        for index, probe in enumerate(self._probes):
            if probe.event.scope in state.stopped_scopes:
                continue
            pattern = is_kept[probe.pattern_slice]
            outcome = probe.outcomes_by_pattern.get(pattern) or self._read_pattern(probe, pattern)
            indices.append(index)
            outcomes.append(outcome)
            if apply_stops and probe.event.stop:
                has_target = not (outcome.is_error or outcome.is_guess)
                is_error = calibrated_errors[has_target][index] if calibrated_errors else None
                if outcome.is_error if is_error is None else is_error:
                    state.add_error(probe.event.stop)
                    if "" in state.stopped_scopes:
                        break
        return indices, outcomes

    def _read_pattern(self, probe: _Probe, pattern: bytes) -> Outcome:
        answer, p_correct = self._reader.read_trial(probe.trial, compress(probe.evidence_trials, pattern))
        outcome = Outcome(
            answer if isinstance(answer, str) else decode_answer(json.dumps(answer)),
            is_guess=p_correct is not None and 0 < p_correct < 1,
            is_error=probe.event.stop is not None and not is_exact_answer_correct(probe.event, answer),
        )
        if len(pattern) <= MAX_CACHED_EVIDENCE and len(probe.outcomes_by_pattern) < MAX_CACHED_PATTERNS:
            probe.outcomes_by_pattern[pattern] = outcome
        return outcome
