"""Base classes of the policies that keep at most k events."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy import optimize

from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.memory.policies import MemoryContext, MemoryPolicy

DRAWS = ("probe", "script")


class BoundedMemory(MemoryPolicy):
    search_ranges = frozendict(k=(1, 500))
    capacity_parameter = "k"

    k: int
    """The number of events to keep. The probe does not count."""

    def __post_init__(self) -> None:
        if self.k < 0:
            raise self.create_range_error()

    def create_range_error(self) -> UserError:
        return UserError(f"In the memory {self}, k and rate must be 0 or more, and finite.")


class SampledMemory(BoundedMemory):
    """Draws k events without replacement.

    With draw="probe" each probe has an independent draw. With "script" each event gets its Gumbel noise once, so
    each probe's sample has the same distribution, but a dropped event tends to stay dropped.
    """

    if TYPE_CHECKING:  # Each subclass declares this field itself, so that it comes last in the policy's name.
        draw: str = "probe"

    def __post_init__(self) -> None:
        if self.draw not in DRAWS:
            raise create_unknown_name_error("draw", self.draw, DRAWS)
        super().__post_init__()

    @abstractmethod
    def compute_log_weights(self, count: int) -> NDArray[np.float64]:
        """Return the log sampling weight of each of `count` events, oldest first. They must not decrease."""

    def select_events(self, context: MemoryContext) -> Sequence[int]:
        rng = context.script_rng if self.draw == "script" else context.rng
        return self.sample_indices(len(context.history), rng)

    def sample_indices(self, count: int, rng: Generator) -> Sequence[int]:
        if count <= self.k:
            return range(count)
        # The k largest of log weight plus Gumbel noise are a draw without replacement, and nothing underflows.
        keys = rng.gumbel(size=count) + self.compute_log_weights(count)
        return sorted(np.argpartition(-keys, self.k)[: self.k].tolist())

    def compute_survival(self, count: int) -> NDArray[np.float64]:
        """Use Rosén's approximation, whose error is about 0.01."""
        if not 0 < self.k < count:
            return np.full(count, float(self.k > 0))
        log_weights = self.compute_log_weights(count)

        def compute_probabilities(log_scale: float) -> NDArray[np.float64]:
            return -np.expm1(-np.exp(np.minimum(log_weights + log_scale, 50)))

        root = optimize.brentq(lambda scale: compute_probabilities(scale).sum() - self.k, -50, 50 - log_weights[0])
        return compute_probabilities(root)
