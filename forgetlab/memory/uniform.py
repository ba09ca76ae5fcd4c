import numpy as np
from numpy.typing import NDArray

from forgetlab.memory.bounded_base import SampledMemory


class UniformMemory(SampledMemory):
    """Keeps a uniform random sample of k events."""

    kind = "uniform"
    example = "uniform:k=10"
    display_order = 30

    draw: str = "probe"

    def compute_log_weights(self, count: int) -> NDArray[np.float64]:
        return np.zeros(count)
