"""The base class of the drift tasks: a hidden state jumps, and the subject gives an estimate after each outcome."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import pandas as pd
from numpy.random import Generator
from pydantic import Field, JsonValue, field_validator

from forgetlab.tasks.base import AnalysisType, Count, PauseMs, Task
from forgetlab.tasks.designs import declare_unhashed_default
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import AnswerSpec, Event, Target

type State = dict[str, float]
"""The hidden state, by column of the responses."""


class DriftTask(Task):
    steps: int = Field(75, ge=5, le=5000, description="Outcomes in the sequence")
    hazard: float = Field(0.05, ge=0, le=1, description="The chance of a jump at each step")
    min_run: Count = Field(6, description="Outcomes after a jump before there can be another")
    states: int = declare_unhashed_default(
        0, ge=0, le=50, description="Hidden states to which the sequence returns; with 0, each jump draws a new one"
    )
    reset: bool = Field(True, description="Put the sliders back after each answer, so that they are no memory aid")
    blank_ms: PauseMs = Field(300, description="The empty screen after each answer")

    family: ClassVar[str]
    """The distribution of the outcomes: "die" or "gaussian"."""
    analysis_type = AnalysisType.DRIFT
    output_columns: ClassVar[tuple[OutputColumn, ...]] = (
        OutputColumn("sequence", "Int64", "the script's number"),
        OutputColumn("step", "Int64", "the step, from 0"),
        OutputColumn("outcome", "float", "what was shown"),
        OutputColumn("since_change", "Int64", "steps since the last jump"),
    )

    @field_validator("states")
    @classmethod
    def _validate_state_count(cls, state_count: int) -> int:
        if state_count == 1:
            raise ValueError("a jump needs 2 or more states; got 1. For a constant state, set hazard = 0.")
        return state_count

    def is_valid_jump(self, previous_state: State, state: State) -> bool:
        """Return whether a jump may connect the two states, in either direction."""
        return state != previous_state

    @abstractmethod
    def draw_state(self, previous_state: State | None, rng: Generator) -> State:
        """Return the state after a jump from `previous_state`, or the initial state if that is None."""

    @abstractmethod
    def draw_outcome(self, state: State, rng: Generator) -> int: ...

    @abstractmethod
    def build_answer_spec(self) -> AnswerSpec: ...

    @abstractmethod
    def estimate_state(self, outcomes: Sequence[int]) -> JsonValue:
        """Return the answer that weights all `outcomes` equally: that of the discounted filter at γ = 1."""

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """The probe shows the newest outcome, so that one counts under any memory."""
        return self.estimate_state([int(event.show[0]) for event in (*kept.values(), probe)])

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """The practice teaches the sliders. It has no line in prompts, since a model would use it as evidence."""
        state = self.draw_state(None, rng)
        for step in range(4):
            yield self.build_outcome_event("try-out", self.draw_outcome(state, rng), step)

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        states = self._generate_recurring_states(rng) if self.states else self._generate_new_states(rng)
        state, steps_since_jump = next(states), 0
        for step in range(self.steps):
            if steps_since_jump >= self.min_run and rng.random() < self.hazard:
                state, steps_since_jump = next(states), 0
            outcome = self.draw_outcome(state, rng)
            target = Target("", tags={"step": step, "outcome": outcome, "since_change": steps_since_jump, **state})
            yield self.build_outcome_event("outcome", outcome, step, target)
            steps_since_jump += 1

    def _generate_new_states(self, rng: Generator) -> Iterator[State]:
        state = None
        while True:
            state = self.draw_state(state, rng)
            yield state

    def _generate_recurring_states(self, rng: Generator) -> Iterator[State]:
        """Each state is drawn as a jump from the one before, so that every state has a valid successor."""
        states = list(islice(self._generate_new_states(rng), self.states))
        candidates = states
        while True:
            state = candidates[rng.integers(len(candidates))]
            yield state
            candidates = [candidate for candidate in states if self.is_valid_jump(state, candidate)]

    def compute_columns(self, rows: pd.DataFrame, scorer: Scorer) -> dict[str, pd.Series]:
        return {"sequence": rows["script"]}

    def find_dependent_probes(self, events: Sequence[Event], trial: int) -> Iterator[int]:
        """An outcome is evidence for every later estimate. The practice has a hidden state of its own."""
        if events[trial].targets:
            yield from range(trial + 1, len(events))

    def build_outcome_event(self, kind: str, outcome: int, step: int, *targets: Target) -> Event:
        ask = replace(self.build_answer_spec(), stay=step > 0 and not self.reset)
        return Event(kind, (str(outcome),), ask=ask, targets=targets, blank_ms=self.blank_ms)
