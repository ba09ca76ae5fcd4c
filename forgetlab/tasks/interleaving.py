"""Interleave items so that each is probed at its exact lag."""

from collections.abc import Callable, Iterator, Sequence

from numpy.random import Generator

from forgetlab.core.rng import shuffle_items
from forgetlab.trials.script import Event

type ItemEvents = dict[int, Event]
"""One item's events by offset: the number of steps before its probe. The probe has offset 0."""


def interleave_items[Cell](
    cells: Sequence[Cell],
    round_count: int,
    build_item: Callable[[Cell], ItemEvents],
    fillers: Iterator[Event],
    rng: Generator,
    *,
    should_rotate: bool = False,
) -> Iterator[Event]:
    """Probe every cell of the design once in each round, with fillers in the gaps.

    Items are scheduled backwards from the end. An item that collides moves to the next step and is never overtaken,
    so the order of the probes is a uniform shuffle whatever their lags. A lead-in as long as the longest item comes
    before the first probe. Together these keep lag independent of position.

    An item that needs consecutive steps moves further at some lags than at others. `should_rotate` removes that
    dependence: it shifts all probes cyclically by a random amount, so that each one's position is uniform.
    """
    items_by_step: dict[int, ItemEvents] = {}
    schedule: dict[int, Event] = {}
    step = max_offset = 0
    for _ in range(round_count):
        for cell in shuffle_items(cells, rng):
            item_events = build_item(cell)
            while any(step + offset in schedule for offset in item_events):
                step += 1
            schedule |= {step + offset: event for offset, event in item_events.items()}
            items_by_step[step] = item_events
            max_offset = max(max_offset, *item_events)
    if should_rotate:
        period = max(schedule) + 1
        shift, step = int(rng.integers(period)), period - 1
        schedule = {
            (probe_step + shift) % period + offset: event
            for probe_step, item_events in items_by_step.items()
            for offset, event in item_events.items()
        }
    for steps_from_end in range(step + max_offset, min(schedule) - 1, -1):
        yield schedule.get(steps_from_end) or next(fillers)
