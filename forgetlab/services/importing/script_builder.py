"""Converting one participant's rows of one sequence to a script's events and the participant's answers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import JsonValue

from forgetlab.core.errors import UserError
from forgetlab.core.rng import create_rng
from forgetlab.services.importing.column_mapping import ColumnMapping, format_option_name
from forgetlab.services.importing.replay.digit_span import convert_digit_span_rows
from forgetlab.services.importing.replay.free_recall import convert_free_recall_rows
from forgetlab.services.importing.replay.n_back import convert_n_back_rows
from forgetlab.services.importing.replay.rows import AnsweredEvent, Columns, Row, SequenceRows, is_present, iterate_rows
from forgetlab.services.importing.replay.trial_table import convert_trial_table_rows
from forgetlab.services.importing.replay.variable_mapping import convert_variable_mapping_rows
from forgetlab.services.importing.replay_script import CUE_PLACEHOLDER, TARGET_PLACEHOLDER, EncodedEvent, ReplayScript
from forgetlab.tasks.base import MAX_EVENTS, Task
from forgetlab.tasks.drift_base import DriftTask
from forgetlab.tasks.pair_base import PairTask
from forgetlab.tasks.recognition import Recognition
from forgetlab.tasks.word_pool import WordPool, load_nouns
from forgetlab.trials.scoring import normalize_text
from forgetlab.trials.script import AnswerSpec, Event, Target

MAX_PRESENTATIONS = 200
MAX_CACHED_EVENTS = 20_000
TYPED_ANSWER = AnswerSpec("typed", "")
DECIMAL_PATTERN = re.compile(r"-?([0-9]+(\.[0-9]+)?|\.[0-9]+)")

type AnsweredEvents = Iterator[tuple[Event, JsonValue]]
"""Each event with the participant's answer."""


def _build_trial_event(has_cue: bool, has_target: bool, lag: float, foil: float) -> EncodedEvent:
    lags = (int(lag),) if is_present(lag) else ()
    target = Target(TARGET_PLACEHOLDER if has_target else "", lags, {"foil": int(foil)} if is_present(foil) else {})
    return EncodedEvent(Event("trial", (CUE_PLACEHOLDER,) if has_cue else (), ask=TYPED_ANSWER, targets=(target,)))


def _compute_lags(row: Row, row_index: int, presentation_indices: list[int]) -> tuple[int, ...]:
    if len(presentation_indices) > MAX_PRESENTATIONS:
        raise UserError(
            f"By row {row['row']}, {row['cue']!r} has been shown more than {MAX_PRESENTATIONS} times in one sequence; "
            f"if it is no stimulus, leave its rows out with {format_option_name('where')}."
        )
    return tuple(row_index - index - 1 for index in reversed(presentation_indices))


def _convert_recognition_rows(task: Recognition, rows: Sequence[Row]) -> AnsweredEvents:
    """Label each word in a model's history, with or without feedback: the label follows from the earlier words."""
    indices_by_word: dict[str, list[int]] = defaultdict(list)
    for row_index, row in enumerate(rows):
        presentation_indices = indices_by_word[normalize_text(row["cue"])]
        lags = _compute_lags(row, row_index, presentation_indices)
        presentation_indices.append(row_index)
        correct_label, wrong_label = ("old", "new") if lags else ("new", "old")
        targets = [Target(correct_label, lags, {"foil": int(not lags)})] if row["is_scored"] else []
        answer = row["answer"]
        if not answer and is_present(row["correct"]):
            answer = correct_label if row["correct"] == 1 else wrong_label
        yield task.build_judgment_event(row["cue"], correct_label, *targets, feedback=True), answer


def _convert_pair_rows(task: PairTask, rows: Sequence[Row]) -> AnsweredEvents:
    indices_by_pair: dict[tuple[str, str], list[int]] = defaultdict(list)
    latest_partners: dict[str, str] = {}
    for row_index, row in enumerate(rows):
        cue = normalize_text(row["cue"])
        partner = row["target"] or ("" if row["is_study"] else latest_partners.get(cue, ""))
        if not partner:
            raise UserError(
                f"Row {row['row']} has the cue {row['cue']!r} but no target; if it is a test that has no score, "
                f"say which rows are studied with {format_option_name('study_rows')}."
            )
        pair, presentation_indices = (row["cue"], partner), indices_by_pair[cue, normalize_text(partner)]
        if row["is_study"]:
            yield task.build_study_event(pair), None
        else:
            lags = _compute_lags(row, row_index, presentation_indices)
            targets = [Target(partner, lags)] if row["is_scored"] else []
            yield task.build_test_event(pair, *targets, feedback=task.feedback), row["answer"]
        if row["is_study"] or task.feedback:
            presentation_indices.append(row_index)
            latest_partners[cue] = partner


def _convert_drift_rows(task: DriftTask, rows: Sequence[Row]) -> AnsweredEvents:
    """The stimulus is the rounded outcome, which models read. The tag `outcome` is exact, for the filter."""
    estimate_columns = [name for name in rows[0] if name.startswith("estimate")]
    truth_columns = [name for name in rows[0] if name.startswith("truth")]
    is_continuous = task.face_count is None
    previous_state, steps_since_change = None, 0
    for step, row in enumerate(rows):
        state = {name: row[name] for name in truth_columns if is_present(row[name])}
        steps_since_change = steps_since_change + 1 if state == previous_state else 0
        previous_state = state
        outcome = row["outcome"] if is_continuous else int(row["outcome"])
        tags = {"step": step, "outcome": outcome}
        if state:
            tags |= {"since_change": steps_since_change, **state}
        estimates = [row[name] for name in estimate_columns]
        answer = None
        if is_present(estimates[0]):
            answer = estimates[0] if is_continuous else estimates
        yield task.build_outcome_event("outcome", round(outcome), step, Target("", tags=tags)), answer


ROW_CONVERTERS: Mapping[str, Callable[[Any, Sequence[Row]], AnsweredEvents]] = frozendict(
    {
        "recognition": _convert_recognition_rows,
        "paired-associates": _convert_pair_rows,
        "die": _convert_drift_rows,
        "gaussian": _convert_drift_rows,
    }
)
"""By `ColumnMapping.task`. Each function takes the task of that name, and yields one event for each row."""
SEQUENCE_CONVERTERS: Mapping[str, Callable[[Any, SequenceRows], Iterator[AnsweredEvent]]] = frozendict(
    {
        "free-recall": convert_free_recall_rows,
        "digit-span": convert_digit_span_rows,
        "n-back": convert_n_back_rows,
        "variable-mapping": convert_variable_mapping_rows,
        "custom": convert_trial_table_rows,
    }
)
"""The same for SEQUENCE_TASKS, where a row may give any number of events."""


def _convert_rows(task: Task, sequence: SequenceRows) -> Iterator[AnsweredEvent]:
    if converter := SEQUENCE_CONVERTERS.get(sequence.mapping.task):
        return converter(task, sequence)
    answered_events = ROW_CONVERTERS[sequence.mapping.task](task, sequence.rows)
    return (
        AnsweredEvent(event, row, answer) for row, (event, answer) in zip(sequence.rows, answered_events, strict=True)
    )


def _require_event_count(count: int) -> None:
    if count > MAX_EVENTS:
        option = format_option_name("sequence")
        raise UserError(f"A script may have at most {MAX_EVENTS:,} events; split each person's rows with {option}.")


def _build_practice_block(task: Task, events: Sequence[Event]) -> list[Event]:
    """Return the task's practice block, which shows a model the answer format, with words that `events` lack.

    The practice events among `events` follow the instructions.
    """
    used_words = {*(*event.show, *(target.text for target in event.targets)) for event in events}
    word_pool = WordPool(load_nouns(), create_rng("practice words"), set(map(normalize_text, used_words)))
    instructions, *other_events = task.build_practice_block(word_pool, create_rng("practice"))
    return [instructions, *(event for event in events if event.practice), *other_events]


def _validate_lag(row: Row, event: Event, mapping: ColumnMapping) -> None:
    """In recognition, an empty lag states that the item is new. In other tasks it is not checked."""
    lag, column = min(event.targets[0].lags, default=None), mapping.lag
    stated_lag = int(row["lag"]) if is_present(row["lag"]) else None
    if stated_lag != lag and (stated_lag is not None or mapping.task == "recognition"):
        statement = "is empty" if stated_lag is None else f"holds {stated_lag}"
        conflict = "no earlier row shows its item" if lag is None else f"the order of the imported rows gives {lag}"
        raise UserError(
            f"Row {row['row']} of the column {column} {statement}, but {conflict}. Import every row that "
            f"was shown; or, if the file counts lags in another way, give {format_option_name('keep', column)} in "
            f"place of {format_option_name('lag')}."
        )


def _match_number_format(script: ReplayScript, index: int) -> JsonValue:
    """Return the target if the typed answer at `index` is the same decimal, as .5 is 0.50. 007 and 7 stay distinct."""
    answer, event = script.answers[index], script.events[index].event
    if not (isinstance(answer, str) and event.ask and event.ask.kind == TYPED_ANSWER.kind):
        return answer
    target = script.get_target_text(index, event.targets[0])
    are_decimals = "." in answer + target and all(map(DECIMAL_PATTERN.fullmatch, (answer, target)))
    return target if are_decimals and Decimal(answer) == Decimal(target) else answer


class ScriptBuilder:
    def __init__(self, task: Task, mapping: ColumnMapping) -> None:
        self._task, self._mapping = task, mapping
        self._build_trial_event = lru_cache(MAX_CACHED_EVENTS)(_build_trial_event)

    def build_script(self, columns: Columns) -> ReplayScript:
        """Participants may share the events, so those hold nothing that is specific to this participant."""
        script = self._convert_trials(columns) if self._mapping.task == "trials" else self._convert_stimuli(columns)
        if not self._mapping.uses_scorer:
            return script
        return replace(script, answers=[_match_number_format(script, index) for index in range(len(script.answers))])

    def _convert_trials(self, columns: Columns) -> ReplayScript:
        """Each event depends on its own row alone, so rows with the same lag share one."""
        has_cue, has_target = map(bool, columns["cue"]), map(bool, columns["target"])
        events = list(map(self._build_trial_event, has_cue, has_target, columns["lag"], columns["foil"], strict=True))
        has_placeholders = any(columns["cue"]) or any(columns["target"])
        return ReplayScript([], events, columns["answer"], columns, [], has_placeholders)

    def _convert_stimuli(self, columns: Columns) -> ReplayScript:
        _require_event_count(len(columns["row"]))
        sequence = SequenceRows(self._mapping, list(iterate_rows(columns)))
        answered_events = list(islice(_convert_rows(self._task, sequence), MAX_EVENTS + 1))
        _require_event_count(len(answered_events))
        practice_events = _build_practice_block(self._task, [answered.event for answered in answered_events])
        answered_events = [answered for answered in answered_events if not answered.event.practice]
        if self._mapping.lag:
            for event, row, _ in answered_events:
                if event.targets:
                    _validate_lag(row, event, self._mapping)
        rows = [answered.row for answered in answered_events]
        return ReplayScript(
            practice_events,
            [EncodedEvent(answered.event) for answered in answered_events],
            [answered.answer if answered.event.targets else None for answered in answered_events],
            {name: [row[name] for row in rows] for name in columns},
            list(dict.fromkeys(sequence.notes)),
        )
