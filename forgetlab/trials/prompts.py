"""Prompt templates, and the prompts that they make from a script's events."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import not_
from string import Template

from pydantic import Field

from forgetlab.core.errors import UserError
from forgetlab.core.spec import Spec
from forgetlab.trials.script import Event

STANDALONE_WORDING = "standalone"
"""The wording in which no line relies on another that a memory may drop."""
DEFAULT_QUESTIONS = frozendict(
    typed="Type your answer", choice="Choose your answer", list="Type all that you remember", sequence="Type the digits"
)
"""By answer kind: the label of a probe whose row has no question. $probe has it only if nothing else is shown."""


def format_probe(event: Event) -> str:
    """Return the question, options and stimuli of `event`. The stimuli are last, so that they cue the answer."""
    if not event.ask:
        return ""
    question = "" if event.ask.prompt in DEFAULT_QUESTIONS.values() else event.ask.prompt
    options = f"({' / '.join(event.ask.options)})" if event.ask.options else ""
    return " ".join(filter(None, [question, options, " - ".join(event.show)])) or event.ask.prompt


class PromptTemplate(Spec):
    """Templates by kind of event.

    They may use $cue, $partner, $items and $stimuli (the stimuli), $probe, $text (of a page), $n, $next and $block.
    """

    instructions: str
    lines: dict[str, str]
    """An event's line in the history, where $answer is its feedback. An event whose kind is absent has no line."""
    questions: dict[str, str]
    """A probe's text, up to where the answer begins."""
    choices: dict[str, str] = {}  # noqa: RUF012
    """The text that a model generates for an option, where that is not the option itself."""
    filler: str = "Sum: $cue"
    """The line of a filler event, which replaces part of a wait."""
    practice_lines: dict[str, str] = Field({}, exclude_if=not_)
    """Replaces `lines` in the practice. No memory drops a line there, so one may rely on another."""

    def add_event_numbers(self) -> PromptTemplate:
        """Return a copy that numbers each event, so that a gap shows where a memory policy dropped some."""

        def add_numbers(templates: dict[str, str]) -> dict[str, str]:
            return {kind: "$n. " + text.replace("\n", "\n$next. ") for kind, text in templates.items()}

        return self.model_copy(
            update={
                "filler": f"$n. {self.filler}",
                "lines": add_numbers(self.lines),
                "practice_lines": add_numbers(self.practice_lines),
                "questions": add_numbers(self.questions),
            }
        )

    def relabel_tests(self) -> PromptTemplate:
        """Return a copy in which the line of an answered test begins with "Feedback:", except in the practice.

        If a memory drops its study line, a line that looks like the question teaches that the answer is a guess.
        """
        test_line = self.lines["test"]
        lines = self.lines | {"test": test_line.replace("Test:", "Feedback:")}
        return self.model_copy(update={"lines": lines, "practice_lines": {"test": test_line}})

    def format_answer(self, answer: str) -> str:
        return self.choices.get(answer, answer)


class PromptBuilder:
    """Builds the prompts of one script. They depend only on the events, never on an answer."""

    def __init__(self, template: PromptTemplate, events: Sequence[Event]) -> None:
        self.template, self.events = template, events
        self.practice_count = sum(event.practice for event in events)
        """The number of leading events that every prompt includes. The history begins after them."""
        self._block_numbers = list(
            accumulate(int(bool(event.text) and event.kind in template.lines) for event in events)
        )
        """A block begins at each page that has a line, such as the start of a list. Those of the practice count."""
        self._lines = list(map(self._format_line, range(len(events))))
        self._prefix = f"{template.instructions}\n\n{''.join(self._lines[: self.practice_count])}"

    def format_history(self, event_index: int, kept_indices: Iterable[int] | None) -> str:
        """Return the text before the probe at `event_index`. If `kept_indices` is None, every event is kept."""
        if kept_indices is None:
            kept_indices = range(self.practice_count, event_index)
        return self._prefix + "".join(self._lines[index] for index in kept_indices)

    def format_question(self, event_index: int) -> str:
        return self._substitute(self.template.questions[self.events[event_index].kind], event_index)

    def _format_line(self, event_index: int) -> str:
        event = self.events[event_index]
        text = self.template.filler if event.kind == "filler" else self.template.lines.get(event.kind)
        if event.practice:
            text = self.template.practice_lines.get(event.kind, text)
        if text is None:
            return ""
        return self._substitute(text, event_index, answer=self.template.format_answer(event.feedback)) + "\n"

    def _substitute(self, text: str, event_index: int, **extra_values: str) -> str:
        event = self.events[event_index]
        stimuli = event.show
        number = event_index + 1 - (0 if event_index < self.practice_count else self.practice_count)
        values = dict(zip(("cue", "partner"), stimuli, strict=False))
        values.update(items=", ".join(stimuli), n=str(number), next=str(number + 1))
        free_texts = {"stimuli": " - ".join(stimuli), "probe": format_probe(event), "text": event.text}
        values.update({name: " ".join(free_text.split()) for name, free_text in free_texts.items()})
        values.update(block=str(self._block_numbers[event_index]), **extra_values)
        try:
            return Template(text).substitute(values)
        except KeyError, ValueError:
            placeholders = ", ".join(f"${name}" for name in values)
            raise UserError(f"The wording {text!r} can use only {placeholders}; write $$ for a dollar sign.") from None
