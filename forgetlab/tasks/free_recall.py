from collections.abc import Iterator, Sequence

import pandas as pd
from numpy.random import Generator
from pydantic import Field

from forgetlab.tasks.base import AnalysisType, Count, DurationMs, PauseMs
from forgetlab.tasks.list_base import ListTask
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec, Event, Target


class FreeRecall(ListTask):
    """A list, one word at a time, then recall in any order (Murdock, 1962)."""

    kind: str = "free-recall"
    list_length: int = Field(20, ge=2, le=100, description="Words in a list")
    lists: Count = Field(6, description="Lists for each participant")
    study_ms: DurationMs = Field(1000, description="How long a word is shown")
    blank_ms: PauseMs = Field(200, description="The empty screen after each word")
    feedback: bool = Field(False, description="Show the list again after each recall")
    feedback_ms: DurationMs = Field(4000, description="How long feedback is shown")

    title = "Word lists"
    display_order = 60
    # Lag is serial position reversed, so a forgetting curve would read primacy as accuracy that rises with lag.
    analysis_type = AnalysisType.SUMMARY
    output_columns = (OutputColumn("list", "Int64", "which list"), *ListTask.output_columns)

    def get_instructions(self) -> str:
        return (
            "You will see a list of words, one word at a time. When it ends, type as many of them as you can, "
            "in any order.\n\n"
            "Only the list that you have just seen counts. Nobody remembers every word.\n\n"
            "Please do not write anything down."
        )

    def get_template(self) -> PromptTemplate:
        return PromptTemplate(
            instructions="Remember each list of words. At the end of a list, recall all of its words.",
            lines={"list": "New list", "study": "Study: $cue", "recall": "Recall: $answer", "quiz": "End of list"},
            questions={"recall": "Recall:", "quiz": "Recall:"},
        )

    def get_standalone_template(self) -> PromptTemplate:
        """Name the list in every line, so that two lists do not merge if a memory drops the line between them."""
        return PromptTemplate(
            instructions=self.get_template().instructions,
            lines={
                "list": "New list",
                "study": "List $block: $cue",
                "recall": "Recall of list $block: $answer",
                "quiz": "End of list $block",
            },
            questions=dict.fromkeys(("recall", "quiz"), "Recall of list $block:"),
        )

    def get_chat_template(self) -> PromptTemplate:
        """Number the lists, since a chat model otherwise starts its recall with the first list in the message."""
        return PromptTemplate(
            instructions=(
                "Remember each list of words. At the end of a list, recall all of its words, "
                "and none of an earlier list."
            ),
            lines={
                "list": "List $block:",
                "study": "$cue",
                "recall": "Recall of list $block: $answer",
                "quiz": "End of list $block",
            },
            questions=dict.fromkeys(("recall", "quiz"), "Recall of list $block:"),
        )

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for length in (3, 5):
            yield from self._generate_list(words.draw_words(length), None, feedback=True)

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for list_number in range(1, self.lists + 1):
            yield from self._generate_list(words.draw_words(self.list_length), list_number, feedback=self.feedback)

    def _generate_list(self, items: tuple[str, ...], list_number: int | None, *, feedback: bool) -> Iterator[Event]:
        """A `list_number` of None makes an unscored list."""
        yield self.build_list_event()
        yield from map(self.build_study_event, items)
        targets = [
            Target(item, (len(items) - position,), {"list": list_number, "position": position})
            for position, item in enumerate(items, 1)
            if list_number
        ]
        yield self.build_recall_event(targets, ", ".join(items) if feedback else "")

    def build_list_event(self) -> Event:
        return Event("list", title="A new list", text="The first word appears when you continue.", blank_ms=800)

    def build_study_event(self, word: str) -> Event:
        return Event("study", (word,), self.study_ms, blank_ms=self.blank_ms)

    def build_recall_event(self, targets: Sequence[Target], feedback: str = "") -> Event:
        return Event(
            "recall" if feedback else "quiz",
            ask=AnswerSpec("list", "Type the words of this list"),
            targets=tuple(targets),
            feedback=feedback,
            feedback_ms=self.feedback_ms if feedback else 0,
        )

    def get_list_trials(self, rows: pd.DataFrame) -> pd.Series:
        """An imported list may be recalled more than once."""
        return rows.groupby(["play_id", "list"], dropna=False)["trial"].transform("min")

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        return [
            TaskMetric.from_proportions(
                "Serial position curve", rows, "position", "Position in the list", y_title="Proportion recalled"
            ),
            *super().compute_metrics(rows),
        ]
