"""The base class of the tasks with word pairs."""

from collections.abc import Iterator

from numpy.random import Generator
from pydantic import Field, JsonValue

from forgetlab.tasks.base import DurationMs, PauseMs, WordTask
from forgetlab.tasks.kept_events import KeptEvents
from forgetlab.tasks.word_pool import WordPool
from forgetlab.trials.prompts import PromptTemplate
from forgetlab.trials.scoring import normalize_text
from forgetlab.trials.script import AnswerSpec, Event, Target


def build_pair_template(
    instructions: str = "Remember the word pairs. At each test, give the word that was studied with the cue.",
) -> PromptTemplate:
    return PromptTemplate(
        instructions=instructions,
        lines={"study": "Study: $cue - $partner", "test": "Test: $cue - $answer", "quiz": "Asked: $cue"},
        questions={"test": "Test: $cue -", "quiz": "Test: $cue -"},
    )


class PairTask(WordTask):
    study_ms: DurationMs = Field(3000, description="How long a pair is shown")
    feedback: bool = Field(True, description="Show the right partner after each test")
    feedback_ms: DurationMs = Field(1200, description="How long feedback is shown")
    blank_ms: PauseMs = Field(300, description="The empty screen after each event")

    def get_standalone_template(self) -> PromptTemplate:
        return self.get_template().relabel_tests()

    def generate_practice(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        pairs = [words.draw_pair() for _ in range(4)]
        pair_indices = (0, 0, 1, 2, 1, 3, 3, 2)
        for step, index in enumerate(pair_indices):
            is_repeat = index in pair_indices[:step]
            yield (
                self.build_test_event(pairs[index], feedback=True)
                if is_repeat
                else self.build_study_event(pairs[index])
            )

    def generate_fillers(self, words: WordPool, rng: Generator) -> Iterator[Event]:
        """Yield unscored pairs, studied and tested like the scored ones so that they are indistinguishable."""
        while True:
            pairs = [words.draw_pair(), words.draw_pair()]
            yield from map(self.build_study_event, pairs)
            yield self.build_test_event(pairs[rng.integers(2)], feedback=self.feedback)

    def read_answer(self, kept: KeptEvents, probe: Event, rng: Generator) -> JsonValue:
        """If the target was dropped, give the partner in the cue's newest kept study event or feedback."""
        if answer := super().read_answer(kept, probe, rng):
            return answer
        cue = normalize_text(probe.show[0])
        for event in reversed(list(kept.values())):
            partner = event.show[1] if len(event.show) == 2 else event.feedback
            if partner and normalize_text(event.show[0]) == cue:
                return partner
        return None

    def build_study_event(self, pair: tuple[str, ...]) -> Event:
        return Event("study", pair, self.study_ms, blank_ms=self.blank_ms)

    def build_test_event(self, pair: tuple[str, ...], *targets: Target, feedback: bool) -> Event:
        return Event(
            "test" if feedback else "quiz",
            pair[:1],
            ask=AnswerSpec("typed", "Type its partner"),
            targets=targets,
            feedback=pair[1] if feedback else "",
            feedback_ms=self.feedback_ms if feedback else 0,
            blank_ms=self.blank_ms,
        )
