"""The perfect reader: a baseline that answers from the events that a memory kept, with no neural network."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.random import Generator
from pydantic import JsonValue

from forgetlab.core.errors import UserError
from forgetlab.core.rng import create_rng
from forgetlab.evaluation.evaluate import encode_kept_targets, insert_filler, select_kept_events
from forgetlab.evaluation.spec import RunSpec
from forgetlab.trials.answer_types import get_answer_type
from forgetlab.trials.answer_types.base import OptionAnswerType
from forgetlab.trials.replies import ReplyStatus
from forgetlab.trials.script import Event, Record, Script

READER_REVISION = "1"
"""Raise it when a change alters the reader's answers, so that earlier runs are superseded."""

TRIAL_STREAM_STEP = 0x9E3779B97F4A7C15F39CC0605CEDC835
"""The step of PCG64.jumped. Advancing one generator is several times as fast as creating one for each trial."""

type AnswerReader = Callable[[Mapping[int, Event], Event, Generator], JsonValue]
"""A task's method `read_answer`."""


def _find_novel_options(events: Sequence[Event]) -> dict[frozenset[str], str]:
    """Return, for each set of options, the one that means "not presented", if there is one.

    It is correct for all probes of stimuli that no earlier event presented, and for no others.
    """
    novel_targets: defaultdict[frozenset[str], set[str | None]] = defaultdict(set)
    presented_targets: defaultdict[frozenset[str], set[str]] = defaultdict(set)
    earlier_stimuli: set[tuple[str, ...]] = set()
    for event in events:
        if event.ask and event.ask.options and event.targets:
            options, target = frozenset(event.ask.options), event.targets[0]
            if target.lags:
                presented_targets[options].add(target.text)
            else:
                novel_targets[options].add(None if event.show in earlier_stimuli else target.text)
        if event.show and not event.practice:
            earlier_stimuli.add(event.show)
    return {
        options: option
        for options, targets in presented_targets.items()
        for option in options - targets
        if novel_targets[options] == {option}
    }


def _complete_answer(probe: Event, answer: JsonValue, rng: Generator) -> tuple[JsonValue, float | None]:
    """Return the answer, and for a choice its p_correct. None becomes a guess, a uniform estimate or empty text."""
    assert probe.ask
    answer_type = get_answer_type(probe.ask.kind)
    if not isinstance(answer_type, OptionAnswerType):
        return "" if answer is None else answer, None
    if answer_type.is_estimate and answer is not None:
        return answer, None
    options = answer_type.list_options(probe.ask)
    if answer_type.is_estimate:
        return answer_type.convert_distribution(options, np.full(len(options), 1 / len(options))), None
    if answer is None:
        return options[rng.integers(len(options))], 1 / len(options)
    if answer not in options:
        raise UserError(f"read_answer returned {answer!r} for a probe whose options are {options}.")
    return answer, float(answer == probe.targets[0].text)


class TrialReader:
    """Answers the probes of one script, in any order."""

    def __init__(self, read_answer: AnswerReader, script: Script, seed: int) -> None:
        self._read_answer, self._events = read_answer, script.events
        self._novel_options = _find_novel_options(script.events)
        self._bit_generator = np.random.PCG64(create_rng(seed, script.task, script.number, "reader").integers(2**63))
        self._rng, self._initial_state = Generator(self._bit_generator), self._bit_generator.state

    def read_trial(self, trial: int, kept_trials: Iterable[int]) -> tuple[JsonValue, float | None]:
        """Return the answer, and for a choice its p_correct. `kept_trials` ascend, and exclude the practice."""
        events, probe = self._events, self._events[trial]
        assert probe.ask
        # Of the practice, only presentations of a target count.
        presentations = sorted({trial - lag - 1 for target in probe.targets for lag in target.lags})
        practice_trials = [index for index in presentations if events[index].practice]
        kept_by_lag = {trial - index - 1: events[index] for index in (*practice_trials, *kept_trials)}
        # Each trial has its own substream, so that all memories make the same guess there.
        self._bit_generator.state = self._initial_state
        self._bit_generator.advance(trial * TRIAL_STREAM_STEP)
        answer = self._read_answer(kept_by_lag, probe, self._rng)
        if answer is None:
            answer = self._novel_options.get(frozenset(probe.ask.options))
        return _complete_answer(probe, answer, self._rng)


def read_script(read_answer: AnswerReader, run_spec: RunSpec, script: Script) -> list[Record]:
    """Return one record for each scored probe. The memory keeps the same events as for a model with this seed."""
    _, event_indices = insert_filler(script, run_spec.filler)
    trials_by_index = {index: trial for trial, index in enumerate(event_indices)}
    reader = TrialReader(read_answer, script, run_spec.seed)
    records = []
    for trial, kept_indices in select_kept_events(run_spec, script).items():
        probe = script.events[trial]
        if kept_indices is None:
            kept_trials = [index for index in range(trial) if not script.events[index].practice]
        else:
            kept_trials = [trials_by_index[index] for index in kept_indices if index in trials_by_index]
        answer, p_correct = reader.read_trial(trial, kept_trials)
        record = Record(
            trial,
            answer,
            p_correct=p_correct,
            in_context=encode_kept_targets(probe, trial, event_indices, kept_indices),
            detail={"kept": kept_indices},
            reply_status=ReplyStatus.ANSWERED.value,
        )
        records.append(record)
    return records
