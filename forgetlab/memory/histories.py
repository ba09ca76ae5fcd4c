"""One script as a memory policy sees it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from forgetlab.core.rng import create_rng
from forgetlab.memory.policies import MemoryContext, MemoryPolicy
from forgetlab.trials.script import Event, Script


@dataclass(frozen=True, eq=False)
class ScriptHistory:
    script: Script
    seed: int
    events: Sequence[Event]
    """The events after the practice, with filler."""
    start: int
    """The number of practice events, which precede `events`."""
    counts_by_trial: Mapping[int, int]
    """How many of `events` precede each scored probe."""

    def create_probe_rng(self, trial: int) -> Generator:
        return create_rng(self.seed, self.script.task, self.script.number, trial)

    def create_context(self, trial: int) -> MemoryContext:
        script, history = self.script, self.events[: self.counts_by_trial[trial]]
        rng = self.create_probe_rng(trial)
        return MemoryContext(history, script.events[trial], rng, self.seed, script.task, script.number)

    def create_first_context(self) -> MemoryContext:
        """Return a context whose script_rng and participant_rng are unused."""
        return self.create_context(next(iter(self.counts_by_trial)))

    def iterate_selections(self, policy: MemoryPolicy) -> Iterator[Sequence[int]]:
        """Yield the indices of the `events` that `policy` keeps at each scored probe."""
        return policy.iterate_selections(map(self.create_context, self.counts_by_trial))
