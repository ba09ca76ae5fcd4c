from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Self

import pandas as pd
from numpy.random import Generator
from pydantic import Field, JsonValue, model_validator

from forgetlab.analysis.signal_detection import compute_auc, compute_d_prime, compute_d_prime_by_lag
from forgetlab.tasks.base import Count, DurationMs, Levels, WordTask
from forgetlab.tasks.designs import declare_unhashed_default, require_defaults
from forgetlab.tasks.interleaving import ItemEvents, interleave_items
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.metrics import LAG_AXIS_TITLE, TaskMetric
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.answer_types.choice import ChoiceAnswer
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec, Event, StopRule, Target

EXAMPLE_LINES = "also: 1\nthus: 1\nvery: 1\nalso: 2\nquite: 1\nvery: 2\nthus: 2\nmaybe: 1\nquite: 2\nmaybe: 2"
"""Adverbs, which the word pool lacks, so that no stimulus appears before it is shown."""


class Recognition(WordTask):
    """A stream of words, each judged old or new (Shepard & Teghtsoonian, 1961)."""

    kind: str = "recognition"
    lags: Levels = Field((0, 1, 2, 4, 8, 16, 32), description="Words between a word's first and second showing")
    probes_per_lag: Count = Field(8, description="Scored repeats at each lag")
    feedback: bool = Field(True, description="Show the right answer after each word")
    feedback_ms: DurationMs = Field(500, description="How long feedback is shown")
    blank_ms: int = Field(500, ge=100, le=600_000, description="The empty screen, without which a repeat is missed")
    design: Literal["fixed-lags", "random"] = declare_unhashed_default(
        "fixed-lags", description="With random, any earlier word may recur, and the task stops at max_errors"
    )
    old_probability: float = declare_unhashed_default(
        0.5, gt=0, lt=1, description="Random design: the chance that a word is old"
    )
    max_errors: int = declare_unhashed_default(3, ge=1, le=2000, description="Random design: errors that end the task")
    max_trials: int = declare_unhashed_default(200, ge=2, le=2000, description="Random design: the most words shown")

    title = "Old or new?"
    display_order = 50
    output_columns = (OutputColumn("foil", "Int64", "1 for a new word, which has no lag"), *ChoiceAnswer.output_columns)

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        is_random = self.design == "random"
        unused_settings = ("lags", "probes_per_lag") if is_random else ("old_probability", "max_errors", "max_trials")
        require_defaults(self, unused_settings, self.design)
        return self

    @property
    def score_title(self) -> str:  # type: ignore[override]
        return "Trials completed" if self.design == "random" else ""

    def get_instructions(self) -> str:
        instructions = (
            "You will see words, one at a time. A word is new the first time that it appears, and old if you have "
            "seen it before in this task.\n\n"
            "Answer with the buttons, or with the keys F for old and J for new. Be quick, but try to be right."
        )
        if self.design == "random":
            return f"{instructions}\n\nThe task ends at mistake number {self.max_errors}."
        return instructions

    def _get_model_instructions(self, count_instructions: str) -> str:
        """In the random design a word can appear more than twice, so 2 is no longer its count."""
        if self.design == "random":
            return "Mark each word with 1 if it appears for the first time, and with 2 if it has appeared before."
        return count_instructions

    def get_template(self) -> PromptTemplate:
        """Ask for a count, since small models that are asked "old or new?" call nearly everything old."""
        return PromptTemplate(
            instructions=self._get_model_instructions("Count how many times each word has appeared so far."),
            lines={"judge": "$cue: $answer", "quiz": "$cue"},
            questions={"judge": "$cue:", "quiz": "$cue:"},
            choices={"old": "2", "new": "1"},
        )

    def get_standalone_template(self) -> PromptTemplate:
        """Add an example that no memory drops, which outweighs the repeats whose first showing was dropped.

        History lines without the count, or with it in another form, bias small models toward one answer.
        """
        template = self.get_template()
        instructions = f"{template.instructions} Some lines may be missing. For example:\n\n{EXAMPLE_LINES}"
        return template.model_copy(update={"instructions": instructions})

    def get_chat_template(self) -> PromptTemplate:
        """Name the options in each line, since a chat model otherwise often starts a sentence."""
        return PromptTemplate(
            instructions=self._get_model_instructions(
                "Count how many times each word has appeared so far. "
                "Answer 1 for a first appearance and 2 for a second."
            ),
            lines={"judge": "$cue (1 or 2): $answer", "quiz": "$cue"},
            questions=dict.fromkeys(("judge", "quiz"), "$cue (1 or 2):"),
            choices={"old": "2", "new": "1"},
        )

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        items = words.draw_words(5)
        item_indices = (0, 1, 0, 2, 2, 3, 1, 4)
        for step, index in enumerate(item_indices):
            yield self.build_judgment_event(
                items[index], "old" if index in item_indices[:step] else "new", feedback=True
            )

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        generate = self._generate_random_stream if self.design == "random" else self._generate_fixed_lags
        return generate(words, rng)

    def _generate_random_stream(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """The design of Wang et al. (2026, arXiv:2605.25680): an old word is drawn from all the distinct words seen."""
        trials_by_word: dict[str, list[int]] = {}
        for trial in range(self.max_trials):
            if trials_by_word and rng.random() < self.old_probability:
                word = list(trials_by_word)[rng.integers(len(trials_by_word))]
            else:
                (word,) = words.draw_words(1)
            earlier_trials = trials_by_word.setdefault(word, [])
            lags = tuple(trial - earlier_trial - 1 for earlier_trial in reversed(earlier_trials))
            earlier_trials.append(trial)
            target = Target("old" if lags else "new", lags, {"foil": int(not lags)})
            event = self.build_judgment_event(word, target.text, target, feedback=self.feedback)
            yield replace(event, stop=StopRule("errors", self.max_errors))

    def _generate_fixed_lags(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        def build_foil(word: str) -> Event:
            return self.build_judgment_event(word, "new", Target("new", tags={"foil": 1}), feedback=self.feedback)

        def build_item(lag: int) -> ItemEvents:
            (word,) = words.draw_words(1)
            target = Target("old", (lag,), {"foil": 0})
            return {
                lag + 1: build_foil(word),
                0: self.build_judgment_event(word, "old", target, feedback=self.feedback),
            }

        def generate_fillers() -> Iterator[Event]:
            while True:
                filler_words = words.draw_words(2)
                yield from map(build_foil, filler_words)
                yield self.build_judgment_event(filler_words[rng.integers(2)], "old", feedback=self.feedback)

        is_lead_in = True  # False alarms are counted over the same positions as hits.
        for event in interleave_items(self.lags, self.probes_per_lag, build_item, generate_fillers(), rng):
            is_lead_in = is_lead_in and not any(target.lags for target in event.targets)
            yield replace(event, targets=()) if is_lead_in else event

    def build_judgment_event(self, word: str, truth: str, *targets: Target, feedback: bool) -> Event:
        return Event(
            "judge" if feedback else "quiz",
            (word,),
            ask=AnswerSpec("choice", "Have you seen this word before?", ("old", "new")),
            targets=targets,
            feedback=truth if feedback else "",
            feedback_ms=self.feedback_ms if feedback else 0,
            blank_ms=self.blank_ms,
        )

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """An old word whose presentations were all dropped cannot be told from a new one."""
        return super().read_answer(kept, probe, rng) or "new"

    def compute_score(self, rows: pd.DataFrame) -> float:
        """Return the number of words judged, including the one at which the task stopped."""
        return float(len(rows["correct"]))

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        points = compute_d_prime_by_lag(rows).rename(columns={"lag": "x"})
        return [TaskMetric("Sensitivity by lag", LAG_AXIS_TITLE, "d′ (0 is chance)", points, is_proportion=False)]

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        rows = rows.dropna(subset="correct")
        is_foil = rows["foil"] == 1
        answered_old = rows["correct"].astype(bool) != is_foil
        return {
            "Hits": answered_old[~is_foil].mean(),
            "False alarms": answered_old[is_foil].mean(),
            "d′": compute_d_prime(answered_old[~is_foil], answered_old[is_foil]),
            "AUC": compute_auc(rows.loc[~is_foil, "p_correct"], 1 - rows.loc[is_foil, "p_correct"]),
        }

    def list_summary_notes(self, rows: pd.DataFrame) -> list[str]:
        """Explain each missing AUC."""
        model_rows = rows[rows["population"] == "model"].dropna(subset="correct")
        return [
            f"{series}: no AUC, because the server did not list the probabilities of both options on "
            f"{missing_count:,} of {len(run_rows):,} trials. Servers omit unlikely options, so an AUC from the "
            "remaining trials would be biased."
            for series, run_rows in model_rows.groupby("learner", sort=False)
            if (missing_count := run_rows["p_correct"].isna().sum())
        ]
