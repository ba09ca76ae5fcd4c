from collections.abc import Iterator, Sequence
from typing import Self

import pandas as pd
from numpy.random import Generator
from pydantic import Field, JsonValue, model_validator

from forgetlab.tasks.base import AnalysisType, DurationMs, Task
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec, Event, StopRule, Target

PRACTICE_LENGTHS = (2, 3)


class DigitSpan(Task):
    """Ever longer sequences of digits, recalled in order or in reverse (Wang et al., 2026, arXiv:2605.25680)."""

    kind: str = "digit-span"
    reverse: bool = Field(False, description="Recall the last digit first")
    min_length: int = Field(2, ge=1, le=100, description="Digits in the first sequence")
    max_length: int = Field(20, ge=1, le=100, description="Digits in the last sequence")
    sequences_per_length: int = Field(2, ge=1, le=20, description="The task stops when all of one length are wrong")
    study_ms: DurationMs = Field(800, description="How long a digit is shown")
    blank_ms: int = Field(200, ge=100, le=600_000, description="The empty screen, without which a repeat is missed")
    feedback: bool = Field(False, description="Show the right answer after each recall")
    feedback_ms: DurationMs = Field(2000, description="How long feedback is shown")

    title = "Digits"
    display_order = 62
    analysis_type = AnalysisType.SUMMARY
    score_title = "Span"
    output_columns = (OutputColumn("length", "Int64", "the number of digits in the sequence"),)

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError(f"min_length ({self.min_length}) must not exceed max_length ({self.max_length}).")
        return self

    @property
    def _order_phrase(self) -> str:
        return "in reverse order" if self.reverse else "in the same order"

    def get_instructions(self) -> str:
        return (
            f"You will see some digits, one at a time. When they end, type them {self._order_phrase}: "
            f"for 4, 7, 1, type {'174' if self.reverse else '471'}.\n\n"
            "The sequences get longer, and the task ends when they have become too long for you.\n\n"
            "Please do not write anything down."
        )

    def get_template(self) -> PromptTemplate:
        """Name the list in every line, so that two lists do not merge if a memory drops the line between them."""
        question = f"List $block {'in reverse order' if self.reverse else 'in order'}:"
        return PromptTemplate(
            instructions=f"Remember each list of digits. At the end of a list, give its digits {self._order_phrase}.",
            lines={
                "list": "New list",
                "digit": "List $block: $cue",
                "recall": f"{question} $answer",
                "quiz": "End of list $block",
            },
            questions=dict.fromkeys(("recall", "quiz"), question),
        )

    def get_chat_template(self) -> PromptTemplate:
        template = self.get_template()
        return template.model_copy(update={"instructions": f"{template.instructions} Answer with the digits only."})

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for length in PRACTICE_LENGTHS:
            # Distinct digits, since a palindrome would not demonstrate the order of recall.
            yield from self.generate_sequence(rng.choice(10, length, replace=False).tolist(), is_practice=True)

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for length in range(self.min_length, self.max_length + 1):
            for _ in range(self.sequences_per_length):
                yield from self.generate_sequence(rng.integers(10, size=length).tolist(), is_practice=False)

    def generate_sequence(self, numbers: Sequence[int], *, is_practice: bool) -> Iterator[Event]:
        digits, length = list(map(str, numbers)), len(numbers)
        answer, has_feedback = self._format_answer(digits), is_practice or self.feedback
        yield Event("list", title="New digits", text="The first digit appears when you continue.", blank_ms=500)
        yield from (Event("digit", (digit,), self.study_ms, blank_ms=self.blank_ms) for digit in digits)
        yield Event(
            "recall" if has_feedback else "quiz",
            ask=AnswerSpec("sequence", f"Type the digits {self._order_phrase}", length=length),
            # The target's lag is that of its first digit, which is the first that a window drops.
            targets=() if is_practice else (Target(answer, (length - 1,), {"length": length}),),
            feedback=answer if has_feedback else "",
            feedback_ms=self.feedback_ms if has_feedback else 0,
            stop=None if is_practice else StopRule(f"length {length}", self.sequences_per_length),
        )

    def _format_answer(self, digits: list[str]) -> str:
        return " ".join(reversed(digits) if self.reverse else digits)

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """Return the kept digits of the probe's sequence. If any was dropped, the answer is wrong."""
        (first_digit_lag,) = probe.targets[0].lags
        digits = [kept[lag].show[0] for lag in range(first_digit_lag, -1, -1) if lag in kept]
        return self._format_answer(digits) or None

    def find_dependent_probes(self, events: Sequence[Event], trial: int) -> Iterator[int]:
        """A recall depends on each digit of its own sequence, and on nothing else."""
        if events[trial].kind == "digit":
            recall_trial = next(index for index in range(trial, len(events)) if events[index].ask)
            if events[recall_trial].targets:
                yield recall_trial

    def compute_score(self, rows: pd.DataFrame) -> float:
        """Return the longest length that was recalled, or the shortest length − 1 if there is none."""
        return float(max(rows["length"][rows["correct"] == 1], default=rows["length"].min() - 1))

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        y_title = "Proportion correct, of those who reached it"
        return [TaskMetric.from_proportions("Accuracy by length", rows, "length", "Digits", y_title=y_title)]

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        return {"Proportion correct": rows["correct"].astype(float).mean()}
