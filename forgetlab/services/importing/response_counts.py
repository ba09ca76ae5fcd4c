"""Counting an imported sequence's responses, scored as the analyses will score them."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from forgetlab.services.importing.replay.rows import Row
from forgetlab.services.importing.replay_script import ReplayScript
from forgetlab.trials.answer_types.registry import get_answer_type
from forgetlab.trials.scoring import Scorer

MAX_PENDING_ROWS = 50_000


@dataclass
class ResponseCounts:
    rows: int = 0
    """The number of rows in the file."""
    responses: int = 0
    correct: int = 0
    intrusions: int = 0
    empty_answers: int = 0
    """The number of probes that the scorer counts as wrong because their answer is empty."""
    unscored_events: int = 0
    rescored_responses: int = 0
    """The number of responses without a score in the file."""


class ResponseCounter:
    """`scorer` scores the responses that lack a score, for many sequences at once, since each call has a fixed cost."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._pending_counts: list[ResponseCounts] = []
        self._pending_rows: dict[str, list[Row]] = defaultdict(list)
        """By answer kind. A row's `play_id` is an index in `_pending_counts`."""

    def count_responses(self, script: ReplayScript, row_count: int) -> ResponseCounts:
        """Count one response for each target, except at a step without an estimate.

        The result is complete only after `score_pending_responses`.
        """
        counts, play_id = ResponseCounts(row_count), len(self._pending_counts)
        self._pending_counts.append(counts)
        scores = script.columns.get("correct") or [math.nan] * len(script.events)
        for trial, (encoded, answer, score) in enumerate(zip(script.events, script.answers, scores, strict=True)):
            targets, ask = encoded.event.targets, encoded.event.ask
            if not (targets and ask) or (answer is None and get_answer_type(ask.kind).is_estimate):
                counts.unscored_events += 1
                continue
            counts.responses += len(targets)
            if score == 1:
                counts.correct += len(targets)
            elif score != 0 and not get_answer_type(ask.kind).is_estimate:
                counts.empty_answers += not answer
                text = json.dumps(answer) if answer and not isinstance(answer, str) else answer or ""
                for target in targets:
                    probe = {"play_id": play_id, "trial": trial, "answer": text}
                    probe["target"] = script.get_target_text(trial, target)
                    self._pending_rows[ask.kind].append(target.tags | probe)
        if sum(map(len, self._pending_rows.values())) > MAX_PENDING_ROWS:
            self.score_pending_responses()
        return counts

    def score_pending_responses(self) -> None:
        for kind, rows in self._pending_rows.items():
            table = pd.DataFrame(rows).assign(outside=math.nan)
            scores = get_answer_type(kind).score_responses(table, self._scorer)
            terms = pd.DataFrame({"responses": 1, "correct": scores["correct"] == 1, "intrusions": 0})
            if "intrusions" in scores:
                terms["intrusions"] = scores["intrusions"].mask(table.duplicated(["play_id", "trial"]), 0)
            totals = terms.groupby(table["play_id"]).sum().astype(int)
            for play_id, response_count, correct_count, intrusion_count in totals.itertuples():
                counts = self._pending_counts[play_id]
                counts.rescored_responses += response_count
                counts.correct += correct_count
                counts.intrusions += intrusion_count
        self._pending_counts.clear()
        self._pending_rows.clear()
