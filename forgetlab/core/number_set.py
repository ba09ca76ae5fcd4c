"""A compact set of script numbers. 2,000 runs that each request 100,000 scripts would need 10 GB as built-in sets."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class NumberSet(Set[int]):
    """Small non-negative integers, which iterate in ascending order. It equals a built-in set of the same numbers."""

    bits: int = 0
    """Bit n is set if n is a member."""

    @classmethod
    def from_numbers(cls, numbers: Iterable[int]) -> NumberSet:
        if isinstance(numbers, NumberSet):
            return numbers
        numbers = list(numbers)
        buffer = bytearray(max(numbers, default=0) // 8 + 1)
        for number in numbers:
            buffer[number // 8] |= 1 << number % 8
        return cls(int.from_bytes(buffer, "little"))

    _from_iterable = from_numbers  # type: ignore[assignment]

    @classmethod
    def from_count(cls, count: int) -> NumberSet:
        """Return the numbers from 1 to `count`."""
        return cls((2 << count) - 2)

    def union(self, numbers: Iterable[int]) -> NumberSet:
        return NumberSet(self.bits | self.from_numbers(numbers).bits)

    def intersection(self, numbers: Iterable[int]) -> NumberSet:
        return NumberSet(self.bits & self.from_numbers(numbers).bits)

    def difference(self, numbers: Iterable[int]) -> NumberSet:
        return NumberSet(self.bits & ~self.from_numbers(numbers).bits)

    def __contains__(self, number: object) -> bool:
        return isinstance(number, int) and number >= 0 and bool(self.bits >> number & 1)

    def __iter__(self) -> Iterator[int]:
        for byte_index, byte in enumerate(self.bits.to_bytes(self.bits.bit_length() // 8 + 1, "little")):
            if byte:
                yield from (8 * byte_index + bit for bit in range(8) if byte >> bit & 1)

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __repr__(self) -> str:
        return f"NumberSet({list(self)})"
