"""The base class of tasks. A task declares its settings, events, prompt template, columns and analysis."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, SupportsIndex

import pandas as pd
from numpy.random import Generator
from pydantic import AfterValidator, Field, JsonValue

from forgetlab.core.errors import UserError
from forgetlab.core.spec import Spec
from forgetlab.tasks.kept_events import KeptEvents, read_kept_targets
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.word_pool import Items, WordPool, get_item_words
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import STANDALONE_WORDING, PromptTemplate
from forgetlab.trials.scoring import Scorer
from forgetlab.trials.script import Event
from forgetlab.trials.stopping import validate_stopping_rules
lazy from forgetlab.tasks.registry import dump_task, parse_task

MAX_EVENTS = 10_000
HUMAN_INSTRUCTIONS = (
    "Answer as a human participant in this memory experiment would. A person sees each line only once, cannot look "
    "back, and remembers only so much, so forget and err where a typical person would."
)
"""Precedes the instructions in the wording "human": the prompting baseline of Wang et al. (2026, arXiv:2605.25680)."""


def _validate_distinct(values: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(values)) < len(values):
        raise ValueError(f"each value may appear only once in this list; got {list(values)}.")
    return values


OptionalLevels = Annotated[
    tuple[Annotated[int, Field(ge=0, le=2000)], ...], Field(max_length=50), AfterValidator(_validate_distinct)
]
Levels = Annotated[OptionalLevels, Field(min_length=1)]
"""The values of one factor of the design."""
Count = Annotated[int, Field(ge=1, le=1000)]
DurationMs = Annotated[int, Field(ge=1, le=600_000)]
PauseMs = Annotated[int, Field(ge=0, le=600_000)]


class AnalysisType(StrEnum):
    """Which analyses apply to a task's responses."""

    RETENTION = auto()
    """Accuracy by lag is a forgetting curve, to which curves are fitted."""
    DRIFT = auto()
    """Estimates track a hidden state, and a discount factor is fitted to them."""
    SUMMARY = auto()
    """Only the task's own metrics and summary apply."""


class Task(Spec):
    """A subclass's fields are its settings, in the study file and in the form. It gives `kind` a default value."""

    kind: str
    name: str = Field("", max_length=60, description="Tells two tasks of one kind apart; the kind, if left empty")
    condition: str = Field("", max_length=60, description="Only people in this condition take it; if empty, everyone")
    instructions: str = Field("", max_length=20_000, description="Your own instructions, in place of the built-in ones")

    title: ClassVar[str] = "Memory task"
    display_order: ClassVar[int] = 1000
    """Sorts the tasks in forms and messages. Ties are sorted by kind."""
    analysis_type: ClassVar[AnalysisType] = AnalysisType.RETENTION
    time_column: ClassVar[Literal["lag", "test"]] = "lag"
    """The column of the responses on which participants and models are compared over time."""
    output_columns: ClassVar[tuple[OutputColumn, ...]] = ()
    """The columns that it adds to the responses: its targets' tags, its answer type's and those of compute_columns."""
    published: ClassVar[str] = ""
    """The name of a published curve that is comparable with its own."""
    no_replay_reason: ClassVar[str] = ""
    """Why models cannot be evaluated on its scripts; empty if they can."""
    score_title: ClassVar[str] = ""
    """The name of the per-person score that compute_score returns; empty if the task has none."""
    plugin_version: ClassVar[str] = ""
    """The digest of a plug-in's source, which the loader sets. Empty for a built-in task."""
    missing_reason: ClassVar[str] = ""
    """Why its plug-in cannot be used, if this is a MissingTask; otherwise empty."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Pickle a plug-in's task as its table, since the receiving process may not have imported its class."""
        return (parse_task, (dump_task(self),)) if self.plugin_version else super().__reduce_ex__(protocol)

    @classmethod
    def get_kind(cls) -> str:
        kind = cls.model_fields["kind"].default
        if not isinstance(kind, str):
            raise TypeError(f'{cls.__name__} must give kind a default value, as in `kind: str = "my-task"`.')
        return kind

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def has_curve(self) -> bool:
        """Whether accuracy by lag is a forgetting curve."""
        return self.analysis_type is AnalysisType.RETENTION

    @property
    def is_replayable(self) -> bool:
        return not self.no_replay_reason

    @property
    def face_count(self) -> int | None:
        """The number of discrete outcomes whose probabilities are estimated, or None if there are none."""
        return None

    def get_instructions(self) -> str:
        """Return the instructions for participants, with empty lines between paragraphs. The default is a model's."""
        return self.get_template().instructions

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """Yield a few unscored events with feedback. They also show a model the format of an answer."""
        return iter(())

    @abstractmethod
    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """Yield the events after the practice."""

    @abstractmethod
    def get_template(self) -> PromptTemplate:
        """Return the prompt template called "plain"."""

    def list_waits_s(self) -> list[int]:
        """Return, for each of its parts, the seconds from the end of the first part until it opens."""
        return [0]

    def get_custom_words(self) -> Items:
        return ()

    def list_vocabulary(self, nouns: Sequence[str]) -> Iterable[str]:
        """Return the words that it can present. An answer that is one of them is never taken for a typing error."""
        return (*get_item_words(item) for item in self.get_custom_words() or nouns)

    def describe_materials(self) -> str:
        """Return a sentence on the materials that were read from a file, or "" if there are none."""
        return ""

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """Return the perfect reader's answer to `probe`, as a participant's is stored, or None if `kept` gives none."""
        return read_kept_targets(kept, probe, rng)

    def get_chat_template(self) -> PromptTemplate:
        """Return the prompt template called "chat", for a task whose plain one fails in a chat."""
        return self.get_template()

    def get_standalone_template(self) -> PromptTemplate:
        """Return the prompt template called "standalone", for a task whose plain one misleads if lines are dropped."""
        return self.get_template()

    def get_templates(self) -> dict[str, PromptTemplate]:
        plain, chat = self.get_template(), self.get_chat_template()
        # A built-in task's standalone template would discard the changes of a plug-in that extends it.
        is_inherited = self.plugin_version and self.get_standalone_template.__module__.startswith("forgetlab.")
        return {
            STANDALONE_WORDING: plain if is_inherited else self.get_standalone_template(),
            "plain": plain,
            "numbered": plain.add_event_numbers(),
            "chat": chat,
            "human": chat.model_copy(update={"instructions": f"{HUMAN_INSTRUCTIONS} {chat.instructions}"}),
        }

    def list_output_columns(self) -> tuple[OutputColumn, ...]:
        """Return the columns that it adds to the responses. Override it if they depend on the settings."""
        return self.output_columns

    def has_output_column(self, name: str) -> bool:
        """Return whether it declares `name`, or its family of numbered columns."""
        return any(column.name in (name, re.sub(r"_\d+$", "_N", name)) for column in self.list_output_columns())

    def compute_score(self, rows: pd.DataFrame) -> float:
        """Return the score named by score_title, from the responses of one attempt up to its stop."""
        return float(rows["correct"].sum())

    def compute_columns(self, rows: pd.DataFrame, scorer: Scorer) -> dict[str, pd.Series]:
        """Return additional columns for its scored responses `rows`."""
        return {}

    def find_dependent_probes(self, events: Sequence[Event], trial: int) -> Iterator[int]:
        """Yield the trial of each later scored probe whose cue or one of whose targets `events[trial]` presented."""
        stimuli = set(events[trial].show)
        for lag, probe in enumerate(events[trial + 1 :]):
            if any(lag in target.lags or stimuli.intersection(probe.show) for target in probe.targets):
                yield trial + lag + 1

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        """Return the data of its own charts, from the responses of every series."""
        return []

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        """Return its own measures by label, from the responses of one series."""
        return {}

    def list_summary_notes(self, rows: pd.DataFrame) -> list[str]:
        """Return sentences that qualify the summary, from the responses of every series."""
        return []

    def build_practice_block(self, words: WordPool, rng: Generator) -> list[Event]:
        """Return the practice block: the instructions, the practice and the page that ends it."""
        practice = list(islice(self.generate_practice(words, rng), MAX_EVENTS + 1))
        if len(practice) > MAX_EVENTS:
            raise UserError(f"the practice may have at most {MAX_EVENTS:,} events.")
        instructions = self.get_instructions()
        if practice:
            instructions += "\n\nA short practice comes first."
            ready = Event("ready", title="That was the practice", text="The task itself begins when you continue.")
        else:
            ready = Event("ready", title="Get ready", text="The task begins when you continue.")
        events = [Event("instructions", title=self.title, text=self.instructions or instructions), *practice, ready]
        return [replace(event, practice=True) for event in events]

    def generate_script(self, words: WordPool, rng: Generator) -> tuple[Event, ...]:
        practice_block = self.build_practice_block(words, rng)
        events = list(islice(self.generate_events(words, rng), MAX_EVENTS + 1))
        if len(events) > MAX_EVENTS:
            raise UserError(f"a script may have at most {MAX_EVENTS:,} events; ask for fewer probes or shorter lags.")
        for value in events:
            if not isinstance(value, Event):
                raise UserError(f"generate_events must yield forgetlab.Event objects; got {value!r:.60}.")
        script = (*practice_block, *events)
        validate_stopping_rules(script)
        return script


class WordTask(Task):
    """A task whose stimuli a study may replace with its own words."""

    words: Items = Field((), description="Your own words or pairs, in place of the built-in nouns")

    def get_custom_words(self) -> Items:
        return self.words
