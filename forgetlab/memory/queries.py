"""Whether given events are kept at given probes, for many scripts and one policy after another.

The built-in policies have array implementations here, which reuse their random draws and must agree with
`select_events`. Any other policy is called probe by probe.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from forgetlab.memory.activation import ActivationMemory
from forgetlab.memory.activation_terms import ActivationTerms
from forgetlab.memory.bounded_base import SampledMemory
from forgetlab.memory.full import FullMemory
from forgetlab.memory.histories import ScriptHistory
from forgetlab.memory.pmp import PmpMemory
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.memory.uniform import UniformMemory
from forgetlab.memory.window import WindowMemory

MAX_CACHED_NOISE_COUNT = 25_000_000
"""Of 8 bytes each. The Gumbel noise of further scripts is drawn again for each policy."""


@dataclass(frozen=True, eq=False)
class ScriptQueries:
    """Pairs of a scored probe, numbered from 0, and an index of `history.events` that precedes it."""

    history: ScriptHistory
    probe_indices: NDArray[np.intp]
    """In ascending order."""
    event_indices: NDArray[np.intp]

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The length of the history at each probe."""
        return np.fromiter(self.history.counts_by_trial.values(), np.intp)

    @cached_property
    def script_noise(self) -> NDArray[np.float64]:
        return self.history.create_first_context().script_rng.gumbel(size=int(self.counts[-1]))

    def draw_probe_noise(self) -> NDArray[np.float64]:
        noise = np.zeros((len(self.counts), self.counts[-1]))
        for row, (trial, count) in zip(noise, self.history.counts_by_trial.items(), strict=True):
            row[:count] = self.history.create_probe_rng(trial).gumbel(size=count)
        return noise

    def select_by_probe(self, policy: MemoryPolicy) -> NDArray[np.bool_]:
        is_kept = np.zeros((len(self.counts), self.counts[-1]), bool)
        for row, selected in zip(is_kept, self.history.iterate_selections(policy), strict=True):
            row[list(selected)] = True
        return is_kept[self.probe_indices, self.event_indices]


class EventQueries:
    def __init__(self, scripts: Sequence[ScriptQueries]) -> None:
        self._scripts = scripts
        self._probe_noise: dict[ScriptQueries, NDArray[np.float64]] = {}
        self._cached_noise_count = 0

    @cached_property
    def _lags(self) -> NDArray[np.intp]:
        return np.concatenate(
            [script.counts[script.probe_indices] - script.event_indices - 1 for script in self._scripts]
        )

    @cached_property
    def _activation_terms(self) -> ActivationTerms:
        return ActivationTerms(
            [(script.history, script.counts[script.probe_indices], script.event_indices) for script in self._scripts]
        )

    def find_kept(self, policy: MemoryPolicy) -> NDArray[np.bool_]:
        """Return whether `policy` keeps each pair's event, in order. A subclass may differ, so types must be exact."""
        if type(policy) is FullMemory:
            return np.ones(len(self._lags), bool)
        if type(policy) is WindowMemory:
            return self._lags < policy.k
        if type(policy) is ActivationMemory:
            return self._activation_terms.find_kept(policy)
        if type(policy) is PmpMemory or type(policy) is UniformMemory:
            return np.concatenate(list(self._iterate_samples(policy)))
        return np.concatenate([script.select_by_probe(policy) for script in self._scripts])

    def _load_probe_noise(self, script: ScriptQueries) -> NDArray[np.float64]:
        if script in self._probe_noise:
            return self._probe_noise[script]
        noise = script.draw_probe_noise()
        if self._cached_noise_count + noise.size <= MAX_CACHED_NOISE_COUNT:
            self._cached_noise_count += noise.size
            self._probe_noise[script] = noise
        return noise

    def _iterate_samples(self, policy: SampledMemory) -> Iterator[NDArray[np.bool_]]:
        """A weight depends only on age, so each probe's weights are a suffix of the longest history's."""
        max_count = max(int(script.counts[-1]) for script in self._scripts)
        padded_weights = np.r_[policy.compute_log_weights(max_count), np.full(max_count, -np.inf)]
        weight_rows = sliding_window_view(padded_weights, max_count)
        for script in self._scripts:
            width = script.counts[-1]
            if not 0 < policy.k < width:
                yield np.full(len(script.event_indices), policy.k > 0)
                continue
            keys = weight_rows[:, :width][max_count - script.counts]
            keys += script.script_noise if policy.draw == "script" else self._load_probe_noise(script)
            queried_keys = keys[script.probe_indices, script.event_indices]
            keys.partition(width - policy.k)
            yield queried_keys >= keys[script.probe_indices, width - policy.k]
