from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from numpy.random import Generator
from pydantic import Field

from forgetlab.core.durations import DurationText, parse_duration
from forgetlab.core.rng import shuffle_items
from forgetlab.tasks.base import Count, DurationMs
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.pair_base import PairTask, build_pair_template
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import Event, Target

BUFFER_PAIR_COUNT = 2
"""Untested pairs at each end of the list absorb the primacy and recency effects."""


class DelayedPairs(PairTask):
    """Pairs are learned now, and tested after minutes, hours or days."""

    kind: str = "delayed-pairs"
    delays: tuple[DurationText, ...] = Field(
        ("0s", "20min", "1d"), min_length=1, max_length=20, description="From the end of the first part to each test"
    )
    pairs_per_delay: Count = Field(10, description="Pairs tested at each delay")
    rounds: int = Field(2, ge=1, le=20, description="How often the list is studied")
    retest: bool = Field(False, description="Test the same pairs at every delay; testing itself slows forgetting")
    study_ms: DurationMs = Field(4000, description="How long a pair is shown")
    feedback: bool = Field(False, description="Show the right partner after each test")

    title = "Word pairs to keep"
    display_order = 30
    time_column = "test"
    output_columns = (
        OutputColumn("test", "Int64", "which test, from 1"),
        OutputColumn("planned_delay_s", "Int64", "the planned seconds from the end of the first part to this test"),
        OutputColumn("waits", "Int64", "how many waits lie between the target's latest presentation and the probe"),
    )

    def list_waits_s(self) -> list[int]:
        return sorted({0, *map(parse_duration, self.delays)})

    def get_instructions(self) -> str:
        return (
            "You will see a list of word pairs, one pair at a time. Try to remember which words go together.\n\n"
            "You will be tested on them later: you see the first word of a pair, type its partner and press Enter. "
            "If you cannot remember it, guess or leave the box empty.\n\n"
            "Everyone forgets many of the pairs. Please do not write them down or go over them in between."
        )

    def get_template(self) -> PromptTemplate:
        return build_pair_template()

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        waits_s = sorted(set(map(parse_duration, self.delays)))
        group_count = 1 if self.retest else len(waits_s)
        groups = [[words.draw_pair() for _ in range(self.pairs_per_delay)] for _ in range(group_count)]
        tested_pairs = [*group for group in groups]
        study_order = [*shuffle_items(tested_pairs, rng) for _ in range(self.rounds)]
        leading_pairs = [words.draw_pair() for _ in range(BUFFER_PAIR_COUNT)]
        trailing_pairs = [words.draw_pair() for _ in range(BUFFER_PAIR_COUNT)]
        events: list[Event] = []
        presentations_by_partner: defaultdict[str, list[int]] = defaultdict(list)
        for pair in (*leading_pairs, *study_order, *trailing_pairs):
            presentations_by_partner[pair[1]].append(len(events))
            events.append(self.build_study_event(pair))
        for test_index, wait_s in enumerate(waits_s):
            events.append(Event("test-begins", title="The test", text="Type each word's partner.", wait_s=wait_s))
            for pair in shuffle_items(groups[0 if self.retest else test_index], rng):
                partner = pair[1]
                presentations = presentations_by_partner[partner]
                lags = tuple(len(events) - index - 1 for index in presentations)
                wait_count = sum(events[presentations[-1]].wait_s < other_s <= wait_s for other_s in waits_s)
                target = Target(partner, lags, {"test": test_index + 1, "planned_delay_s": wait_s, "waits": wait_count})
                if self.feedback:
                    presentations.append(len(events))
                events.append(replace(self.build_test_event(pair, target, feedback=self.feedback), wait_s=wait_s))
        yield from events

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        return [
            TaskMetric.from_proportions(
                "Accuracy at each test", rows, "test", "Test, in order (people wait; models read filler)"
            )
        ]
