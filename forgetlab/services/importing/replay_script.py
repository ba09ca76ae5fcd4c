"""One sequence's script, whose events are serialized at most once, however many rows share them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from json.encoder import encode_basestring, encode_basestring_ascii

from pydantic import JsonValue

from forgetlab.services.importing.replay.rows import Columns
from forgetlab.trials.script import EVENTS, Event, Target

CUE_PLACEHOLDER, TARGET_PLACEHOLDER = "\0cue", "\0target"
"""They stand for the texts of a row, so that rows that differ only in those share an event."""
encode_sorted = json.JSONEncoder(sort_keys=True, check_circular=False).encode
"""As `compute_digest` serializes its arguments."""


@dataclass(eq=False)
class EncodedEvent:
    event: Event
    _tagged_events: dict[str, EncodedEvent] = field(default_factory=dict)

    @cached_property
    def stored_json(self) -> str:
        return EVENTS.dump_json((self.event,), exclude_defaults=True)[1:-1].decode()

    @cached_property
    def digested_json(self) -> str:
        """Only what comes from the file, so that a release that changes other event fields keeps the digest."""
        event = self.event
        return encode_sorted((event.show, [(target.text, target.lags, target.tags) for target in event.targets]))

    def tag_condition(self, condition: str) -> EncodedEvent:
        """Return the event with `condition` in each target."""
        if condition not in self._tagged_events:
            targets = (replace(target, tags=target.tags | {"condition": condition}) for target in self.event.targets)
            self._tagged_events[condition] = EncodedEvent(replace(self.event, targets=tuple(targets)))
        return self._tagged_events[condition]


@dataclass(frozen=True)
class ReplayScript:
    """`events`, `answers` and each list of `columns` have an element for each record."""

    practice_events: list[Event]
    events: list[EncodedEvent]
    answers: list[JsonValue]
    columns: Columns
    """The source row of each record."""
    notes: list[str]
    has_placeholders: bool = False
    """Whether each event has the placeholder of its row's cue, and that of its target, unless that text is empty."""

    def get_shown_texts(self, index: int) -> tuple[str, ...]:
        return (self.columns["cue"][index],) if self.has_placeholders else self.events[index].event.show

    def get_target_text(self, index: int, target: Target) -> str:
        """Return the text of `target`, which belongs to the event at `index`."""
        return str(self.columns["target"][index]) if self.has_placeholders else target.text

    def _fill_placeholders(self, event_texts: list[str], encode_text: Callable[[str], str]) -> list[str]:
        if not self.has_placeholders:
            return event_texts
        # The cue precedes the target, so no inserted text can be mistaken for a placeholder.
        for role, placeholder in (("target", TARGET_PLACEHOLDER), ("cue", CUE_PLACEHOLDER)):
            encoded_placeholder = encode_text(placeholder)
            event_texts = [
                event_text.replace(encoded_placeholder, encode_text(text), 1) if text else event_text
                for event_text, text in zip(event_texts, self.columns[role], strict=True)
            ]
        return event_texts

    def encode_events(self) -> str:
        """Return the JSON that `EVENTS` writes without defaults, starting with the practice block."""
        event_texts = [EncodedEvent(event).stored_json for event in self.practice_events]
        event_texts += self._fill_placeholders([event.stored_json for event in self.events], encode_basestring)
        return f"[{','.join(event_texts)}]"

    def encode_stimuli(self) -> str:
        """Return the JSON of the events that the data digest covers."""
        event_texts = self._fill_placeholders([event.digested_json for event in self.events], encode_basestring_ascii)
        return f"[{', '.join(event_texts)}]"
