"""Stopping rules, applied to one attempt as it proceeds, or to a table of responses afterwards.

A stop depends only on the recorded answers, so the browser (stopping.js), the server and the analysis agree on it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forgetlab.core.errors import UserError
from forgetlab.trials.answer_types.base import ExactAnswerType
from forgetlab.trials.answer_types.registry import ANSWER_TYPES
from forgetlab.trials.script import Event, StopRule

AFTER_STOP_FLAG = "after-stop"
AFTER_STOP_REASON = "after the stop"
RELOAD_FLAG = "spans-break"


@dataclass(frozen=True)
class StopState:
    skipped_trials: set[int] = field(default_factory=set)
    error_counts: Counter[str] = field(default_factory=Counter)
    """By StopRule.counter."""
    stopped_scopes: set[str] = field(default_factory=set)
    """The empty scope is the whole script."""

    def add_error(self, rule: StopRule) -> None:
        self.error_counts[rule.counter] += 1
        if self.error_counts[rule.counter] >= rule.max_errors:
            self.stopped_scopes.add(rule.scope)


def validate_stopping_rules(events: Sequence[Event]) -> None:
    """Raise UserError for a rule that the browser could not apply."""
    exact_kinds = [kind for kind, answer_type in ANSWER_TYPES.items() if isinstance(answer_type, ExactAnswerType)]
    scopes = {"", *(event.scope for event in events)}
    for trial, event in enumerate(events):
        if not event.stop:
            continue
        is_exact_probe = event.ask and event.ask.kind in exact_kinds and len(event.targets) == 1
        # The runner never asks a timed display, and gives a page with feedback two attempts.
        if not is_exact_probe or event.show_ms or (event.text and event.feedback):
            raise UserError(
                f"the stopping rule of event {trial} needs a probe of the kind {' or '.join(exact_kinds)} with one "
                "target, no show_ms, and not both text and feedback."
            )
        if event.stop.max_errors < 1:
            raise UserError(f"max_errors of event {trial} must be at least 1; got {event.stop.max_errors}.")
        if event.stop.scope not in scopes:
            raise UserError(
                f"the stopping rule of event {trial} has the scope {event.stop.scope!r}, which no event has."
            )


def normalize_probe_answer(probe: Event, text: str) -> str:
    """Return `text` in the form in which it is compared with the target of `probe`, which has a stopping rule."""
    assert probe.ask
    answer_type = ANSWER_TYPES[probe.ask.kind]
    assert isinstance(answer_type, ExactAnswerType)
    return answer_type.normalize_answer(text)


def is_exact_answer_correct(probe: Event, answer: object) -> bool:
    expected = normalize_probe_answer(probe, probe.targets[0].text)
    return isinstance(answer, str) and normalize_probe_answer(probe, answer) == expected


def compute_stop_state(events: Sequence[Event], answers_by_trial: Mapping[int, object]) -> StopState:
    """Apply the rules of `events` to one participant's answers so far. A trial without a record is no error."""
    state = StopState()
    for trial, event in enumerate(events):
        if "" in state.stopped_scopes or event.scope in state.stopped_scopes:
            state.skipped_trials.add(trial)
        elif event.stop and trial in answers_by_trial and not is_exact_answer_correct(event, answers_by_trial[trial]):
            state.add_error(event.stop)
    return state


def apply_stopping_rules(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Return which of `rows` compute_stop_state would have skipped, for all attempts at once.

    `rows` is in order of trial within each `play_id`. It has `is_error`, the event's `scope`, and its rule's `counter`,
    `max_errors` (NaN without a rule) and `stop_scope`. Each iteration applies the next stop of every attempt.
    """
    attempts, attempt_ids = pd.factorize(rows["play_id"])
    counters = rows.groupby(["play_id", "counter"], sort=False, dropna=False).ngroup().to_numpy()
    scope_codes, _ = pd.factorize(pd.concat([rows["scope"], rows["stop_scope"]]))
    scopes, stop_scopes = np.split(scope_codes, 2)
    stops_script = (rows["stop_scope"] == "").to_numpy()
    trials, max_errors = rows["trial"].to_numpy(), rows["max_errors"].to_numpy(float)
    is_error = rows["is_error"].to_numpy(bool) & ~np.isnan(max_errors)
    is_skipped = np.zeros(len(rows), bool)
    last_stop_trials = np.full(len(attempt_ids), -1)
    while True:
        is_counted = is_error & ~is_skipped
        error_counts = pd.Series(is_counted).groupby(counters).cumsum().to_numpy()
        candidates = np.flatnonzero(is_counted & (error_counts >= max_errors) & (trials > last_stop_trials[attempts]))
        if not len(candidates):
            return is_skipped
        stopped_attempts, first_indices = np.unique(attempts[candidates], return_index=True)
        stop_indices = np.full(len(attempt_ids), -1)
        stop_indices[stopped_attempts] = candidates[first_indices]
        last_stop_trials[stopped_attempts] = trials[candidates[first_indices]]
        row_stops = stop_indices[attempts]
        is_in_scope = stops_script[row_stops] | (scopes == stop_scopes[row_stops])
        is_skipped |= (row_stops >= 0) & (trials > trials[row_stops]) & is_in_scope


def select_scorable_rows(responses: pd.DataFrame) -> pd.DataFrame:
    """Return the rows up to the stop, of each attempt that has a score. `responses` must include the excluded rows.

    An attempt has none if it is incomplete, or if a row up to its stop is excluded or is an error that spans a reload.
    """
    rows = responses[~responses["flags"].str.contains(AFTER_STOP_FLAG, regex=False, na=False)]
    spans_reload = rows["flags"].str.contains(RELOAD_FLAG, regex=False, na=False)
    is_disturbed_error = spans_reload & (rows["correct"] == 0).fillna(False)
    is_unusable = (rows["excluded"].notna() | ~rows["complete"] | is_disturbed_error).astype(bool)
    attempt_keys = [rows[name] for name in ("task", "script", "participant", "run")]
    return rows[~is_unusable.groupby(attempt_keys, dropna=False).transform("any")]
