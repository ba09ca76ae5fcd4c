"""Running independent batches of array arithmetic on several cores. NumPy releases the GIL during each operation."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

MAX_THREAD_COUNT = 4
"""More threads would mostly wait for the GIL, and each holds the arrays of one batch."""


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function` of each of `items`, in their order. The first exception cancels the calls not yet started."""
    thread_count = min(len(items), os.process_cpu_count() or 1, MAX_THREAD_COUNT)
    if thread_count <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count, "analysis") as executor:
        return list(executor.map(function, items))
