"""Numbers as text."""

from collections.abc import Mapping
from decimal import Decimal

MIN_POSITIONAL, MAX_POSITIONAL = 1e-6, 1e12
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _format_decimal(number: Decimal) -> str:
    if not number.is_finite():
        return str(float(number))
    if not number or MIN_POSITIONAL <= abs(float(number)) < MAX_POSITIONAL:
        return f"{number.normalize():z,f}"
    mantissa, exponent = f"{number.normalize():e}".split("e")
    return f"{mantissa}×10{str(int(exponent)).translate(SUPERSCRIPTS)}"


def format_significant(value: float, digits: int = 3) -> str:
    """Round to `digits` significant digits, as in "6,900". Only an extreme value has an exponent, as in "5×10¹²"."""
    return _format_decimal(Decimal(f"{value:.{digits}g}"))


def format_exact(value: float, scale: int = 1) -> str:
    """Return `value` times `scale` with all the digits that were typed, as in "0.125"."""
    return _format_decimal(Decimal(str(value)) * scale)


def format_parameters(parameters: Mapping[str, float]) -> str:
    """Return text such as "a = 0.9, b = 1,250"."""
    return ", ".join(f"{name} = {format_significant(value, 4)}" for name, value in parameters.items())


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return text such as "1 script" or "1,200 scripts". Give `plural` if it is not `noun` with an s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def format_approximate_duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * unit_seconds:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{max(2, round(seconds))} seconds"
