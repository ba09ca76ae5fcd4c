"""Which item each event of a history presents, and which items each probe tests."""

import re

from forgetlab.trials.script import Event

NUMBER_PATTERN = re.compile(r"[-+]?\d+([.,]\d+)?")
FILLER_KIND = "filler"


def _is_symbol(text: str) -> bool:
    """Letters and numbers recur by chance, as in digit span, n-back and drift. A character without case is a word."""
    return (len(text) == 1 and text.islower()) or NUMBER_PATTERN.fullmatch(text) is not None


class ItemIndex:
    """Numbers the items of a history from 0, in the order of their first events.

    Events with the same stimuli and scope present one item, and so does a test whose cue and feedback are those
    stimuli. A lone symbol, filler and an event without stimuli are each an item of their own.
    """

    def __init__(self) -> None:
        self.event_items: list[int] = []
        """The item of each event."""
        self._trial_items: list[int] = []
        """The item of each event but filler, which lags do not count."""
        self._items_by_key: dict[tuple[str, ...], int] = {}
        self.item_count = 0

    def add_event(self, event: Event) -> int:
        """Append `event` to the history, and return its item."""
        item = self._find_item(event)
        self.item_count = max(self.item_count, item + 1)
        self.event_items.append(item)
        if event.kind != FILLER_KIND:
            self._trial_items.append(item)
        return item

    def _find_item(self, event: Event) -> int:
        if not event.show or event.kind == FILLER_KIND:
            return self.item_count
        stimuli = [stimulus.casefold() for stimulus in event.show]
        tested_key = (event.scope, *stimuli, event.feedback.casefold())
        if tested_key in self._items_by_key:
            return self._items_by_key[tested_key]
        if len(stimuli) == 1 and _is_symbol(stimuli[0]):
            return self.item_count
        return self._items_by_key.setdefault((event.scope, *stimuli), self.item_count)

    def list_tested_items(self, next_event: Event) -> list[int]:
        """Return the items that presented a target of `next_event`. The practice is not part of the history."""
        lags = [*target.lags for target in next_event.targets]
        return sorted({self._trial_items[-lag - 1] for lag in lags if lag < len(self._trial_items)})
