from hypothesis import given
from hypothesis import strategies as st

from forgetlab.core.number_set import NumberSet

NUMBERS = st.sets(st.integers(0, 70))


@given(NUMBERS, NUMBERS, st.integers(0, 70))
def test_number_set_matches_builtin_set(first, second, count):
    numbers = NumberSet.from_numbers(first)
    assert list(numbers) == sorted(first) and len(numbers) == len(first)
    assert (count in numbers) == (count in first)
    assert numbers.union(second) == numbers | second == first | second
    assert numbers.intersection(second) == first & second
    assert numbers.difference(second) == first - second
    assert list(NumberSet.from_count(count)) == list(range(1, count + 1))
