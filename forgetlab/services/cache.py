"""The in-memory cache of study results and of the values derived from them."""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass


@dataclass(frozen=True)
class _Entry[V]:
    value: V
    version: Hashable
    size: int


class LruCache[V]:
    """Hold one version of each key's value, and evict the least recently used values first.

    The cache has at most `max_count` values. All but the newest total at most `max_size`, as `get_size` measures them,
    but size alone never evicts the two most recently used, so that two users do not evict each other's value.
    """

    def __init__(self, max_count: int, max_size: float = math.inf, get_size: Callable[[V], int] = lambda _: 0) -> None:
        self._max_count = max_count
        self._max_size = max_size
        self._get_size = get_size
        self._entries: dict[Hashable, _Entry[V]] = {}  # The least recently used first.
        self._lock = threading.Lock()

    def get_or_compute(self, key: Hashable, compute: Callable[[], V], version: Hashable = None) -> V:
        """Return the value of `key`, calling `compute` if it is absent or of another `version`."""
        with self._lock:
            if key in self._entries and self._entries[key].version == version:
                self._entries[key] = self._entries.pop(key)
                return self._entries[key].value
            # Evict before computing, so that the old and new values are not in memory together.
            self._entries.pop(key, None)
            self._free_slot()
        value = compute()  # Without the lock, because compute may use this cache.
        with self._lock:
            self._free_slot()
            self._entries[key] = _Entry(value, version, self._get_size(value))
        return value

    def _free_slot(self) -> None:
        entries = self._entries
        while len(entries) >= self._max_count or (len(entries) > 1 and self._sum_sizes() > self._max_size):
            del entries[next(iter(entries))]

    def _sum_sizes(self) -> int:
        return sum(entry.size for entry in self._entries.values())
