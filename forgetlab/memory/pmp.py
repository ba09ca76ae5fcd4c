import math
from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.memory.bounded_base import SampledMemory

KERNELS = ("exponential", "power")


class PmpMemory(SampledMemory):
    """Samples k events with weights that fall with age: Eq. 4 and Algorithm 1 of "Forgetting as a Feature"."""

    kind = "pmp"
    example = "pmp:k=10,rate=0.15"
    display_order = 40
    search_ranges = frozendict(SampledMemory.search_ranges, rate=(0.001, 10))

    rate: float
    kernel: str = "exponential"
    draw: str = "probe"

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            raise create_unknown_name_error("kernel", self.kernel, KERNELS)
        super().__post_init__()
        if not 0 <= self.rate < math.inf:
            raise self.create_range_error()

    def compute_log_weights(self, count: int) -> NDArray[np.float64]:
        ages = np.arange(count, dtype=float)[::-1]
        return -self.rate * (np.log1p(ages) if self.kernel == "power" else ages)


def pmp[T](
    history: Iterable[T], k: int, rate: float, seed: int | None = None, *, kernel: str = "exponential"
) -> list[T]:
    """Keep k items, in order, drawn without replacement with weights exp(-rate * age).

    This is Eq. 4 and Algorithm 1 of "Forgetting as a Feature".

    Args:
        history: The items, oldest first. The last one has age 0.
        k: The number of items to keep.
        rate: The decay rate. 0 gives a uniform sample, and a large value the last k items.
        seed: The seed of the draw. If None, each call draws differently.
        kernel: "exponential", or "power" for the weights (1 + age)^-rate.

    Example:
        >>> pmp("abcdef", k=2, rate=1000)
        ['e', 'f']
    """
    if not isinstance(k, Integral) or (seed is not None and seed < 0):
        raise UserError(f"k and seed must be whole numbers, 0 or more, not {k} and {seed}.")
    items = list(history)
    policy = PmpMemory(k=k, rate=rate, kernel=kernel)
    return [items[index] for index in policy.sample_indices(len(items), np.random.default_rng(seed))]
