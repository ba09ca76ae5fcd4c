"""Evaluating a script only as far as its stopping rules let a participant go.

A prompt never depends on an answer, so the records up to a stop equal those of the whole script.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from operator import attrgetter

from forgetlab.evaluation.evaluate import KeptIndices, build_queries, evaluate_probes
from forgetlab.evaluation.spec import RunSpec
from forgetlab.models.interface import Model
from forgetlab.trials.replies import ReplyStatus
from forgetlab.trials.script import Record, Script
from forgetlab.trials.stopping import compute_stop_state

ROUND_ENDS = (1 / 8, 1 / 3, 1)
"""As fractions of the probes. A local model reads the history again in each round, so the early rounds are short."""


def split_into_rounds(script: Script, kept_by_trial: Mapping[int, KeptIndices]) -> list[list[int]]:
    """Return the trials of each round: the next share of each scope that can stop, or else of the whole script.

    A stop that ends only its scope leaves later probes to evaluate. With full context their prompts hold the whole
    history, which every round would read again, so such a script has one round.
    """
    stop_scopes = {event.stop.scope for event in script.events if event.stop}
    stops_whole_script = "" in stop_scopes
    drops_events = any(kept is not None for kept in kept_by_trial.values())
    if not (stops_whole_script or (stop_scopes and drops_events)):
        return [list(kept_by_trial)]
    trials_by_scope: defaultdict[str, list[int]] = defaultdict(list)
    for trial in kept_by_trial:
        trials_by_scope["" if stops_whole_script else script.events[trial].scope].append(trial)
    rounds: list[list[int]] = [[] for _ in ROUND_ENDS]
    for trials in trials_by_scope.values():
        bounds = [math.ceil(fraction * len(trials)) for fraction in (0, *ROUND_ENDS)]
        for round_trials, (start, end) in zip(rounds, pairwise(bounds), strict=True):
            round_trials.extend(trials[start:end])
    return rounds


def evaluate_until_stop(model: Model, run_spec: RunSpec, script: Script) -> list[Record]:
    """Return a record for each scored probe that no stop skips. A script of one round has one for every probe."""
    kept_by_trial, queries = build_queries(run_spec, script)
    rounds = split_into_rounds(script, kept_by_trial)
    if len(rounds) == 1:
        return evaluate_probes(model, run_spec, script, kept_by_trial, queries)
    queries_by_trial = dict(zip(kept_by_trial, queries, strict=True))
    records: list[Record] = []
    skipped_trials: set[int] = set()
    for trials in rounds:
        round_kept = {trial: kept_by_trial[trial] for trial in trials if trial not in skipped_trials}
        if not round_kept:
            continue
        round_queries = [queries_by_trial[trial] for trial in round_kept]
        records += evaluate_probes(model, run_spec, script, round_kept, round_queries)
        # An excluded reply is no error, as in the analysis.
        answers = {record.trial: record.answer for record in records if record.reply_status == ReplyStatus.ANSWERED}
        skipped_trials = compute_stop_state(script.events, answers).skipped_trials
    return sorted((record for record in records if record.trial not in skipped_trials), key=attrgetter("trial"))
