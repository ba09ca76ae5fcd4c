import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, Self

import pandas as pd
from numpy.random import Generator
from pydantic import Field, JsonValue, ModelWrapValidatorHandler, model_validator

from forgetlab.core.errors import UserError
from forgetlab.tasks.base import AnalysisType, DurationMs, PauseMs, Task
from forgetlab.tasks.kept_events import KeptEvents, read_kept_targets
from forgetlab.tasks.trial_table.events import Timing, build_events
from forgetlab.tasks.trial_table.reader import TrialTable, parse_trial_text, to_trial_table
from forgetlab.tasks.trial_table.shuffling import plan_shuffle, validate_shuffle
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.answer_types import get_answer_type
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.scoring import normalize_text
from forgetlab.trials.script import Event

TABLE_COLUMNS = (
    OutputColumn("item", "str", "the trial table's item"),
    OutputColumn("block", "str", "the trial table's block"),
    OutputColumn("foil", "Int64", "1 for a choice about an item that was not presented, which has no lag"),
)
DTYPES_BY_TYPE: frozendict[type, Literal["Int64", "float", "str"]] = frozendict(
    {int: "Int64", float: "float", str: "str"}
)


class CustomTask(Task):
    """The researcher's own trials, from a table with one row for each event."""

    kind: str = "custom"
    trials: str = Field(max_length=5_000_000, description="The trial table, with one row for each event")
    shuffle_blocks: bool = Field(False, description="Shuffle the order of adjacent blocks in each script")
    shuffle_rows: bool = Field(False, description="Shuffle adjacent displays, and adjacent questions, within a block")
    show_ms: DurationMs = Field(2000, description="How long a display without its own duration is shown")
    feedback_ms: DurationMs = Field(1200, description="How long feedback is shown")
    blank_ms: PauseMs = Field(300, description="The empty screen after each event")

    title = "Custom trials"
    display_order = 900

    @model_validator(mode="wrap")
    @classmethod
    def _read_trials(cls, settings: Any, validate_fields: ModelWrapValidatorHandler[Self]) -> Self:
        """Store `trials` as CSV text. It is validated before that, while its rows have their numbers in the file."""
        if not (isinstance(settings, dict) and "trials" in settings):
            return validate_fields(settings)
        table = to_trial_table(settings["trials"])
        task = validate_fields(settings | {"trials": table.text})
        try:
            validate_shuffle(table.rows, shuffle_blocks=task.shuffle_blocks, shuffle_rows=task.shuffle_rows)
        except UserError as error:
            raise UserError(f"{table.source}, {error}") from None
        return task

    @property
    def table(self) -> TrialTable:
        return parse_trial_text(self.trials)

    @property
    def timing(self) -> Timing:
        return Timing(self.show_ms, self.feedback_ms, self.blank_ms)

    @property
    def analysis_type(self) -> AnalysisType:  # type: ignore[override]
        """In a list, lag is serial position reversed, so lists alone give no forgetting curve."""
        has_lags = any(
            event.ask and event.ask.kind != "list" and any(target.lags for target in event.targets)
            for event in _build_unshuffled_events(self)
        )
        return AnalysisType.RETENTION if has_lags else AnalysisType.SUMMARY

    def list_output_columns(self) -> tuple[OutputColumn, ...]:
        """Return the factors and the other columns that have a value for some target."""
        probes = [event for event in _build_unshuffled_events(self) if event.targets]
        tags = {**target.tags for probe in probes for target in probe.targets}
        factor_columns = [
            OutputColumn(column, DTYPES_BY_TYPE[type(tags[column])], f"the factor {name!r} of the trial table")
            for name, column in self.table.header.columns_by_factor.items()
            if column in tags
        ]
        answer_kinds = sorted({probe.ask.kind for probe in probes if probe.ask})
        answer_columns = dict.fromkeys([*get_answer_type(kind).output_columns for kind in answer_kinds])
        return (*factor_columns, *(column for column in TABLE_COLUMNS if column.name in tags), *answer_columns)

    def describe_materials(self) -> str:
        return f"The trial table of {self.label} has {self.table.describe_contents()}"

    def list_vocabulary(self, nouns: Sequence[str]) -> Iterable[str]:
        return {*(*row.show, *row.targets) for row in self.table.rows}

    def get_instructions(self) -> str:
        return "You will see a series of screens, and answer questions about them. Please do not write anything down."

    def get_template(self) -> PromptTemplate:
        """The instructions page is a line, so that conditions with other instructions still share the template."""
        return PromptTemplate(
            instructions="Remember what is shown. At each test, give the answer and nothing else.",
            lines={
                "instructions": "$text",
                "page": "$text",
                "study": "Study: $stimuli",
                "test": "Test: $probe - $answer",
                "quiz": "Asked: $probe",
            },
            questions=dict.fromkeys(("test", "quiz"), "Test: $probe -"),
        )

    def get_standalone_template(self) -> PromptTemplate:
        return self.get_template().relabel_tests()

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        return iter(build_events([row for row in self.table.rows if row.practice], self.timing))

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        rows = [row for row in self.table.rows if not row.practice]
        plan = plan_shuffle(rows, shuffle_blocks=self.shuffle_blocks, shuffle_rows=self.shuffle_rows)
        return iter(build_events(plan.shuffle_rows(rng), self.timing))

    def build_practice_block(self, words: WordPool, rng: Generator) -> list[Event]:
        instructions, *other_events = super().build_practice_block(words, rng)
        return [replace(instructions, title="Instructions"), *other_events]

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """A sequence needs all its digits. A target without lags is looked up in the kept displays and pages."""
        assert probe.ask
        if not any(target.lags for target in probe.targets):
            return _look_up_targets(kept, probe)
        if probe.ask.kind == "sequence":
            presentations = (kept[lag] for lag in probe.targets[0].lags if lag in kept)
            if sum(map(str.isdecimal, "".join(map(_get_presented_text, presentations)))) < probe.ask.length:
                return None
        return read_kept_targets(kept, probe, rng)

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        return {"Proportion correct": rows["correct"].mean()}


@lru_cache(64)
def _build_unshuffled_events(task: CustomTask) -> list[Event]:
    return build_events(task.table.rows, task.timing)


def _get_presented_text(event: Event) -> str:
    return event.feedback if event.ask else " ".join((*event.show, event.text))


def _look_up_targets(kept: KeptEvents, probe: Event) -> str | None:
    """Return the targets that occur in `kept` as whole words. A choice is answered if no other option occurs."""
    assert probe.ask
    text = normalize_text(" | ".join(_get_presented_text(event) for event in kept.values() if not event.ask))
    targets = [target.text for target in probe.targets]
    matches = [
        candidate
        for candidate in probe.ask.options or targets
        if re.search(rf"(?<!\w){re.escape(normalize_text(candidate))}(?!\w)", text)
    ]
    return ", ".join(matches) if matches and set(matches) <= set(targets) else None
