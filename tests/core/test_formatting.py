import math

import pytest

from forgetlab.core.formatting import format_exact, format_significant


@pytest.mark.parametrize(
    ("value", "expected_text"),
    [(6912, "6,910"), (0.125, "0.125"), (-0.0000123, "-0.0000123"), (0, "0"), (3e-12, "3×10⁻¹²"), (math.inf, "inf")],
)
def test_format_significant_has_exponent_only_for_extreme_value(value, expected_text):
    assert format_significant(value) == expected_text


@pytest.mark.parametrize(
    ("value", "scale", "expected_text"),
    [(0.125, 1, "0.125"), (0.07, 100, "7"), (0.00005, 1, "0.00005"), (1234567.0, 1, "1,234,567")],
)
def test_format_exact_keeps_typed_digits(value, scale, expected_text):
    assert format_exact(value, scale) == expected_text
