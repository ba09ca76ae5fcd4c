from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Literal, Self

import pandas as pd
from numpy.random import Generator
from pydantic import Field, model_validator

from forgetlab.core.rng import shuffle_items
from forgetlab.tasks.base import MAX_EVENTS, Count, Levels
from forgetlab.tasks.designs import declare_unhashed_default, require_defaults
from forgetlab.tasks.interleaving import ItemEvents, interleave_items
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.pair_base import PairTask, build_pair_template
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import Event, Target

MAX_LINEAR_UPDATES = 10
"""With more updates than this, the charts have a logarithmic x axis."""
FIXED_LAG_SETTINGS = ("lags", "probes_per_lag", "gap", "repeats")
BLOCK_SETTINGS = ("cues", "partners", "blocks")


def _draw_partners(pool: Sequence[str], update_count: int, rng: Generator) -> list[str]:
    """Return one cue's partners, oldest first.

    The latest is none of the old ones, so that an intrusion is never scored as correct. An old one recurs only after
    all of `pool` was used, and never twice in succession.
    """
    latest_partner, *candidates = shuffle_items(pool, rng)
    old_partners: list[str] = []
    while len(old_partners) < update_count:
        cycle = shuffle_items(candidates, rng)
        old_partners += reversed(cycle) if old_partners[-1:] == cycle[:1] else cycle
    return [*old_partners[:update_count], latest_partner]


def _find_partner_age(answer: str, old_partners: Sequence[str], scorer: Scorer) -> int | None:
    """Return how many updates ago `answer` was last the partner, or None if it never was."""
    ages = (age for age, partner in enumerate(reversed(old_partners), 1) if scorer.is_correct(answer, partner))
    return next(ages, None)


class Updating(PairTask):
    """A cue's partner changes, and the latest is asked for (Atkinson & Shiffrin, 1968; Bjork, 1978)."""

    kind: str = "updating"
    updates: Levels = Field((0, 1, 2, 4), description="How often a cue's partner changes before its test")
    lags: Levels = Field((0, 2, 5, 10), description="Events between the latest partner and the test")
    probes_per_lag: Count = Field(2, description="Scored tests at each lag and each number of updates")
    gap: int = Field(3, ge=0, le=2000, description="Events between one partner of a cue and the next")
    repeats: int = declare_unhashed_default(
        1, ge=1, le=20, description="Consecutive presentations of each pair: the length of a burst"
    )
    design: Literal["fixed-lags", "blocks"] = declare_unhashed_default(
        "fixed-lags", description="With blocks, many cues are updated in turn, and then all are tested"
    )
    cues: int = declare_unhashed_default(8, ge=1, le=500, description="Block design: cues in a block")
    partners: int = declare_unhashed_default(
        500, ge=3, le=5000, description="Block design: words from which every cue's partners are drawn"
    )
    blocks: int = declare_unhashed_default(
        1, ge=1, le=1000, description="Block design: blocks at each number of updates"
    )

    title = "Changing partners"
    display_order = 20
    output_columns = (
        OutputColumn("updates", "Int64", "how often the partner changed"),
        OutputColumn("old_partners", "str", "the earlier partners, oldest first"),
        OutputColumn("gave_old_partner", "Int64", "whether the answer is an earlier partner"),
        OutputColumn("old_partner_age", "Int64", "if it is, how many updates ago it was last the partner"),
    )

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        has_blocks = self.design == "blocks"
        unused_settings = FIXED_LAG_SETTINGS if has_blocks else BLOCK_SETTINGS
        require_defaults(self, unused_settings, self.design)
        if has_blocks and self._count_block_events() > MAX_EVENTS:
            raise ValueError(
                f"cues = {self.cues}, updates = {list(self.updates)} and blocks = {self.blocks} make "
                f"{self._count_block_events():,} events, and a script may have at most {MAX_EVENTS:,}; reduce one."
            )
        return self

    def _count_block_events(self) -> int:
        """Each cue has its first partner, its updates and its test."""
        return self.blocks * self.cues * sum(update_count + 2 for update_count in self.updates)

    @property
    def has_curve(self) -> bool:
        """In the block design, lag rises with the position in the test, so accuracy by lag is no forgetting curve."""
        return self.design == "fixed-lags"

    def get_instructions(self) -> str:
        return (
            "You will see pairs of words, one pair at a time. Some first words come back with a new partner. "
            "Only the latest partner counts.\n\n"
            "When a word appears alone, type its latest partner and press Enter. "
            "If you cannot remember it, guess or leave the box empty.\n\n"
            "Everyone forgets many of the pairs. Please do not write anything down."
        )

    def get_template(self) -> PromptTemplate:
        return build_pair_template(
            "Remember the word pairs. A cue's partner may change. At each test, give its latest partner."
        )

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        first, second, third = words.draw_pair(), words.draw_pair(), words.draw_pair()
        first_updated, third_updated = (first[0], *words.draw_words(1)), (third[0], *words.draw_words(1))
        yield from map(self.build_study_event, (first, second, first_updated))
        yield from (self.build_test_event(pair, feedback=True) for pair in (first_updated, second))
        yield from map(self.build_study_event, (third, third_updated))
        yield self.build_test_event(third_updated, feedback=True)

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        generate = self._generate_blocks if self.design == "blocks" else self._generate_fixed_lags
        return generate(words, rng)

    def generate_fillers(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """Unscored pairs are repeated too, or a repeat would announce a scored test."""
        for event in super().generate_fillers(words, rng):
            yield from [event] * (1 if event.ask else self.repeats)

    def _generate_fixed_lags(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        def build_item(cell: tuple[int, int]) -> ItemEvents:
            (lag, update_count), pair = cell, words.draw_pair()
            old_partners = words.draw_words(update_count)
            lags = tuple(range(lag, lag + self.repeats))
            target = Target(pair[1], lags, {"updates": update_count, "old_partners": ", ".join(reversed(old_partners))})
            study_events = {
                burst_lag + 1 + index * (self.gap + self.repeats): self.build_study_event((pair[0], partner))
                for index, partner in enumerate((pair[1], *old_partners))
                for burst_lag in lags
            }
            return study_events | {0: self.build_test_event(pair, target, feedback=self.feedback)}

        cells = list(product(self.lags, self.updates))
        fillers = self.generate_fillers(words, rng)
        return interleave_items(cells, self.probes_per_lag, build_item, fillers, rng, should_rotate=self.repeats > 1)

    def _generate_blocks(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """Streams of updates, each followed by a test of every cue (after Wang & Sun, 2025, arXiv:2506.08184)."""
        partner_pool = words.draw_words(min(self.partners, self._count_block_events()))
        for _ in range(self.blocks):
            for update_count in shuffle_items(self.updates, rng):
                partners_by_cue = {
                    cue: _draw_partners(partner_pool, update_count, rng) for cue in words.draw_words(self.cues)
                }
                yield from self._generate_block(partners_by_cue, update_count, rng)

    def _generate_block(
        self, partners_by_cue: dict[str, list[str]], update_count: int, rng: Generator
    ) -> Iterator[Event]:
        """Each round updates every cue once, so the distribution of lags does not depend on `update_count`."""
        cue_order = list(partners_by_cue)
        for round_index in range(update_count + 1):
            cue_order = shuffle_items(cue_order, rng)
            yield from (self.build_study_event((cue, partners_by_cue[cue][round_index])) for cue in cue_order)
        for test_index, cue in enumerate(shuffle_items(cue_order, rng)):
            *old_partners, partner = partners_by_cue[cue]
            lag = len(cue_order) - 1 - cue_order.index(cue) + test_index
            target = Target(partner, (lag,), {"updates": update_count, "old_partners": ", ".join(old_partners)})
            yield self.build_test_event((cue, partner), target, feedback=self.feedback)

    def compute_columns(self, rows: pd.DataFrame, scorer: Scorer) -> dict[str, pd.Series]:
        has_old_partners = rows["correct"].notna() & (rows["old_partners"] != "")
        errors = rows[has_old_partners & (rows["correct"] == 0)]
        ages = [
            _find_partner_age(answer, partners.split(", "), scorer)
            for answer, partners in zip(errors["answer"], errors["old_partners"], strict=True)
        ]
        age_column = pd.Series(ages, errors.index, float).reindex(rows.index)
        return {
            "gave_old_partner": age_column.notna().astype(float).where(has_old_partners),
            "old_partner_age": age_column,
        }

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        x_axis = "updates", "Number of updates"
        metrics = [
            TaskMetric.from_proportions("Accuracy by number of updates", rows, *x_axis),
            TaskMetric.from_proportions(
                "Old partners", rows, *x_axis, "gave_old_partner", "Proportion of answers that are an old partner"
            ),
            self._compute_age_metric(rows),
        ]
        return [replace(metric, is_log=bool(rows["updates"].max() > MAX_LINEAR_UPDATES)) for metric in metrics]

    def _compute_age_metric(self, rows: pd.DataFrame) -> TaskMetric:
        """Return the cumulative distribution of `old_partner_age`, at the powers of 2 and the levels of `updates`."""
        levels = set(map(int, rows["updates"].unique()))
        max_ages = {2**exponent for exponent in range(max(levels).bit_length())} | (levels - {0})
        errors = rows.loc[rows["old_partner_age"].notna(), ["learner", "script", "participant", "old_partner_age"]]
        errors = errors.merge(pd.DataFrame({"max_age": sorted(max_ages)}), how="cross")
        return TaskMetric.from_proportions(
            "Which old partner was given",
            errors.assign(is_within=errors["old_partner_age"] <= errors["max_age"]),
            "max_age",
            "Updates back (1 is the previous partner)",
            "is_within",
            "Cumulative proportion of old partners given",
        )

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        updated_rows = rows[rows["updates"] > 0]
        return {
            "Correct without updates": rows.loc[rows["updates"] == 0, "correct"].astype(float).mean(),
            "Correct after updates": updated_rows["correct"].astype(float).mean(),
            "Old partner given": updated_rows["gave_old_partner"].mean(),
        }
