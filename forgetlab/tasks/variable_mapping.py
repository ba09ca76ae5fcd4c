from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import pandas as pd
from numpy.random import Generator
from pydantic import AfterValidator, Field, JsonValue

from forgetlab.core.rng import shuffle_items
from forgetlab.tasks.base import AnalysisType, DurationMs, PauseMs, Task
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.metrics import TaskMetric
from forgetlab.tasks.word_pool import Word, WordPool, validate_items
from forgetlab.trials.answer_types.choice import ChoiceAnswer
from forgetlab.trials.output_columns import OutputColumn
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.script import AnswerSpec, Event, StopRule, Target

# The stimuli of Wang et al. (2026).
NAMES = ("James", "Mary", "Robert", "Patricia", "John", "Jennifer", "Michael", "Linda", "William", "Elizabeth")
CITIES = (
    "New York",
    "Los Angeles",
    "Chicago",
    "Houston",
    "Phoenix",
    "Philadelphia",
    "San Antonio",
    "San Diego",
    "Dallas",
    "San Jose",
)
OPTION_COUNT = 4
TURNS_PER_QUESTION = 2
PRACTICE_TURNS = 4

DistinctWords = Annotated[tuple[Word, ...], Field(max_length=100), AfterValidator(validate_items)]


class VariableMapping(Task):
    """Names get or change a city, and the present one is asked for (Wang et al., 2026, arXiv:2605.25680)."""

    kind: str = "variable-mapping"
    attempts: int = Field(3, ge=1, le=20, description="Fresh starts. Each ends at its first error")
    turns: int = Field(60, ge=2, le=2000, multiple_of=2, description="Assignments in an attempt without an error")
    names: DistinctWords = Field(NAMES, min_length=1, description="The people")
    cities: DistinctWords = Field(CITIES, min_length=OPTION_COUNT, description="Where they can live")
    study_ms: DurationMs = Field(2500, description="How long an assignment is shown")
    blank_ms: PauseMs = Field(300, description="The empty screen after each event")
    feedback: bool = Field(False, description="Show the right city after each question")
    feedback_ms: DurationMs = Field(1200, description="How long feedback is shown")

    title = "Who lives where?"
    display_order = 66
    analysis_type = AnalysisType.SUMMARY
    score_title = "Names tracked"
    output_columns = (
        OutputColumn("attempt", "Int64", "which attempt"),
        OutputColumn("name_count", "Int64", "how many names have a city so far in the attempt"),
        *ChoiceAnswer.output_columns,
    )

    def get_instructions(self) -> str:
        return (
            "You will see names, each with the city in which that person lives. Some people move, and only their "
            "latest city counts.\n\n"
            "Now and then you are asked where someone lives. Answer with the buttons, or with the keys 1 to 4. "
            "A wrong answer ends the round.\n\n"
            "Please do not write anything down."
        )

    def get_template(self) -> PromptTemplate:
        return self._build_template("Round $block: $cue lives in")

    def get_chat_template(self) -> PromptTemplate:
        """List the options, since a server that gives no probabilities could otherwise answer with any city."""
        return self._build_template("Round $block: $probe:")

    def _build_template(self, question: str) -> PromptTemplate:
        """Name the round in every line, so that two rounds do not merge if a memory drops the line between them."""
        return PromptTemplate(
            instructions=(
                "Remember where each person lives. People may move, and each round starts afresh. "
                "At each question, give the person's latest city in that round."
            ),
            lines={
                "round": "New round",
                "study": "Round $block: $cue moves to $partner",
                "test": f"{question} $answer",
                "quiz": "Round $block: asked about $cue",
            },
            questions=dict.fromkeys(("test", "quiz"), question),
        )

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for event in self._generate_attempt(0, PRACTICE_TURNS, rng, has_feedback=True):
            yield replace(event, targets=())

    def generate_events(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        for attempt in range(1, self.attempts + 1):
            scope = f"attempt {attempt}"
            for event in self._generate_attempt(attempt, self.turns, rng, has_feedback=self.feedback):
                yield replace(event, scope=scope, stop=StopRule(scope, 1, scope) if event.targets else None)

    def _generate_attempt(
        self, attempt: int, turn_count: int, rng: Generator, *, has_feedback: bool
    ) -> Iterator[Event]:
        yield self.build_round_event()
        cities_by_name: dict[str, str] = {}
        presentations_by_name: dict[str, list[int]] = {}  # The indices of the events that showed its current city.
        event_index = 0
        for turn in range(1, turn_count + 1):
            name = self.names[rng.integers(len(self.names))]
            (cities_by_name[name],) = self._draw_other_cities(cities_by_name.get(name), 1, rng)
            presentations_by_name[name] = [event_index]
            yield self.build_assignment_event(name, cities_by_name[name])
            event_index += 1
            if turn % TURNS_PER_QUESTION == 0:
                name = list(cities_by_name)[rng.integers(len(cities_by_name))]
                lags = tuple(event_index - index - 1 for index in reversed(presentations_by_name[name]))
                target = Target(cities_by_name[name], lags, {"attempt": attempt, "name_count": len(cities_by_name)})
                foils = self._draw_other_cities(target.text, OPTION_COUNT - 1, rng)
                options = shuffle_items([target.text, *foils], rng)
                yield self.build_question_event(name, target, options, has_feedback=has_feedback)
                if has_feedback:
                    presentations_by_name[name].append(event_index)
                event_index += 1

    def _draw_other_cities(self, excluded_city: str | None, count: int, rng: Generator) -> list[str]:
        return shuffle_items([city for city in self.cities if city != excluded_city], rng)[:count]

    def build_round_event(self) -> Event:
        return Event("round", title="A new round", text="Nobody has a city yet.", blank_ms=self.blank_ms)

    def build_assignment_event(self, name: str, city: str) -> Event:
        return Event("study", (name, city), self.study_ms, blank_ms=self.blank_ms)

    def build_question_event(self, name: str, target: Target, options: Sequence[str], *, has_feedback: bool) -> Event:
        return Event(
            "test" if has_feedback else "quiz",
            (name,),
            ask=AnswerSpec("choice", "Where does this person live now?", tuple(options)),
            targets=(target,),
            feedback=target.text if has_feedback else "",
            feedback_ms=self.feedback_ms if has_feedback else 0,
            blank_ms=self.blank_ms,
        )

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """Return the name's newest kept city of this attempt, which may be outdated, if it is among the options."""
        assert probe.ask
        for lag in sorted(kept):
            event = kept[lag]
            if event.scope == probe.scope and event.show[:1] == probe.show and event.kind != "quiz":
                city = event.feedback or event.show[1]
                return city if city in probe.ask.options else None
        return None

    def find_dependent_probes(self, events: Sequence[Event], trial: int) -> Iterator[int]:
        """Every attempt has the same names, but depends on none of an earlier attempt's events."""
        for probe_trial in super().find_dependent_probes(events, trial):
            if events[probe_trial].scope == events[trial].scope:
                yield probe_trial

    def compute_score(self, rows: pd.DataFrame) -> float:
        """Return the most names that had a city at a correctly answered question, in any attempt."""
        return float(max(rows["name_count"][rows["correct"] == 1], default=0))

    def compute_metrics(self, rows: pd.DataFrame) -> list[TaskMetric]:
        return [
            TaskMetric.from_proportions(
                "Accuracy by number of names",
                rows,
                "name_count",
                "Names with a city",
                y_title="Proportion correct, of those who reached it",
            )
        ]

    def compute_summary(self, rows: pd.DataFrame) -> dict[str, float]:
        return {"Proportion correct": rows["correct"].astype(float).mean()}
