"""A memory that keeps an item while its base-level activation (Anderson & Schooler, 1991) exceeds a threshold."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
lazy from scipy import special

from forgetlab.core.errors import UserError
from forgetlab.memory.items import ItemIndex
from forgetlab.memory.policies import MemoryContext, MemoryPolicy
from forgetlab.trials.script import Event

PARAMETER_RANGES = frozendict(
    decay=(0, 20), threshold=(-100, 100), noise=(0, 20), ability_sd=(0, 20), test_weight=(0, 10_000)
)
"""Within these ranges, no term of a script's activations underflows."""
ABILITY_QUANTILE_COUNT = 500


class ActivationMemory(MemoryPolicy):
    """Keeps an item's events while ln(sum(weight * age**-decay)) + its noise + the ability exceeds `threshold`.

    Each presentation adds a term of weight 1, and each test at which the item was kept one of `test_weight`. An age
    is a lag plus 1. No answer enters, so the prompts depend on the script alone.
    """

    kind = "activation"
    example = "activation:decay=0.5,threshold=-2,noise=1,ability_sd=1,test_weight=2"
    display_order = 50
    search_ranges = frozendict(
        decay=(0, 3), threshold=(-12, 3), noise=(0, 3), ability_sd=(0, 3), test_weight=(0.1, 100)
    )
    capacity_parameter = "threshold"

    # Tuned on the tuning half of the benchmark, as docs/memories.md describes.
    # A stored run's name omits the values that equal these defaults, so they cannot change once they are released.
    decay: float = 0.8
    threshold: float = -2.7
    noise: float = 1.3
    """The scale of the logistic noise that is drawn once for each item."""
    ability_sd: float = 0.9
    """The standard deviation of the normal ability that is drawn once for each simulated participant."""
    test_weight: float = 1.3

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in PARAMETER_RANGES.items():
            if not minimum <= getattr(self, name) <= maximum:
                raise UserError(f"In the memory {self}, {name} must be from {minimum:,} to {maximum:,}.")

    @property
    def is_stochastic(self) -> bool:
        return bool(self.noise or self.ability_sd)

    @property
    def is_tuned_on_benchmark(self) -> bool:
        return any(self.parameters[name] == default for name, default in self.get_defaults().items())

    def select_events(self, context: MemoryContext) -> Sequence[int]:
        return next(self.iterate_selections([context]))

    def iterate_selections(self, contexts: Iterable[MemoryContext]) -> Iterator[Sequence[int]]:
        """Process each event once, whereas select_events must process the whole history again at each probe."""
        state = None
        for context in contexts:
            state = state or _ActivationState(self, context)
            for event in context.history[state.event_count :]:
                state.add_event(event)
            yield state.list_kept_indices()

    def compute_survival(self, count: int) -> NDArray[np.float64]:
        """Return the survival of items that were presented once and never tested, averaged over participants."""
        margins = -self.decay * np.log(np.arange(count, 0, -1, dtype=float)) - self.threshold
        quantiles = (np.arange(ABILITY_QUANTILE_COUNT) + 0.5) / ABILITY_QUANTILE_COUNT
        margins_by_ability = margins[:, None] + self.ability_sd * special.ndtri(quantiles)
        survival = special.expit(margins_by_ability / self.noise) if self.noise else margins_by_ability > 0
        return np.asarray(survival.mean(axis=1), dtype=float)


class _ActivationState:
    """The terms of each item's activation in one script, up to `event_count`."""

    def __init__(self, policy: ActivationMemory, context: MemoryContext) -> None:
        self._policy = policy
        self._noise_rng = context.script_rng
        self._ability = policy.ability_sd * context.participant_rng.standard_normal()
        self._items = ItemIndex()
        self._thresholds = array("d")
        """By item: the threshold, less its noise and the ability."""
        self._terms_by_item: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)
        # The same terms as columns. NumPy reads an array's buffer, whereas it would convert a list at every probe.
        self._term_items = array("q")
        self._term_event_indices = array("q")
        self._term_weights = array("d")
        self._event_items = array("q")

    @property
    def event_count(self) -> int:
        return len(self._items.event_items)

    def add_event(self, event: Event) -> None:
        event_index = self.event_count
        for item in filter(self._is_kept, self._items.list_tested_items(event)):
            self._add_term(item, event_index, self._policy.test_weight)
        item = self._items.add_event(event)
        self._event_items.append(item)
        if item == len(self._thresholds):
            noise = self._policy.noise * self._noise_rng.logistic()
            self._thresholds.append(self._policy.threshold - noise - self._ability)
        self._add_term(item, event_index, 1.0)

    def list_kept_indices(self) -> list[int]:
        if not self.event_count:
            return []
        ages = self.event_count - np.array(self._term_event_indices, dtype=float)
        strengths = np.bincount(np.array(self._term_items), np.array(self._term_weights) * ages**-self._policy.decay)
        is_item_kept = np.log(strengths) > np.array(self._thresholds)
        return np.flatnonzero(is_item_kept[np.array(self._event_items)]).tolist()

    def _is_kept(self, item: int) -> bool:
        terms = self._terms_by_item[item]
        strength = sum(weight * (self.event_count - index) ** -self._policy.decay for index, weight in terms)
        return math.log(strength) > self._thresholds[item]

    def _add_term(self, item: int, event_index: int, weight: float) -> None:
        self._terms_by_item[item].append((event_index, weight))
        self._term_items.append(item)
        self._term_event_indices.append(event_index)
        self._term_weights.append(weight)
