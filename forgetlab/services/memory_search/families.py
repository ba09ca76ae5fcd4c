"""A family of memories: one policy, with some parameters fixed and the others free within ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import get_type_hints

from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.memory.policies import MemoryPolicy
from forgetlab.memory.registry import find_memory_class, parse_memory, split_kind

RANGE_SEPARATOR = ".."
SIGNIFICANT_DIGITS = 3
MIN_LOG_RATIO = 10
"""A positive range whose bounds are at least this ratio apart is searched on a logarithmic scale."""
EDGE_MARGIN = 0.01
"""A value within this fraction of a range's end is at its edge."""


@dataclass(frozen=True)
class SearchRange:
    low: float
    high: float
    is_integer: bool

    @property
    def is_log(self) -> bool:
        return self.low > 0 and self.high >= MIN_LOG_RATIO * self.low

    def interpolate_value(self, fraction: float) -> float:
        """Return the value at `fraction`, from 0 to 1. It is rounded, so that names are short and settings recur."""
        low, high = self.low, self.high
        value = low * (high / low) ** fraction if self.is_log else low + (high - low) * fraction
        if self.is_integer:
            return round(value)
        magnitude = value if self.is_log else min(high - low, 10 ** (SIGNIFICANT_DIGITS - 1)) / 2
        rounded = round(value, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(magnitude)))
        return min(max(rounded, low), high) + 0.0  # Adding 0 removes the sign of -0.


@dataclass(frozen=True)
class MemoryFamily:
    name: str
    """As it was given, in lower case and without whitespace."""
    kind: str
    fixed_assignments: tuple[str, ...]
    ranges: Mapping[str, SearchRange]
    """The free parameters."""
    capacity_parameter: str
    """The policy's, if it is free; otherwise empty."""

    def create_policy(self, fractions: Sequence[float]) -> MemoryPolicy:
        """Return the member at `fractions`, which has a number from 0 to 1 for each of `ranges`."""
        assignments = [
            f"{name}={search_range.interpolate_value(float(fraction))}"
            for (name, search_range), fraction in zip(self.ranges.items(), fractions, strict=True)
        ]
        return parse_memory(f"{self.kind}:{','.join([*self.fixed_assignments, *assignments])}")

    def list_edge_parameters(self, policy: MemoryPolicy) -> tuple[str, ...]:
        """Return the free parameters whose value is at an end of its range, beyond which a better one may lie."""
        return tuple(
            name
            for name, bounds in self.ranges.items()
            if not (
                bounds.interpolate_value(EDGE_MARGIN)
                < float(policy.parameters[name])
                < bounds.interpolate_value(1 - EDGE_MARGIN)
            )
        )


def _build_range(text: str, name: str, value_type: type, bounds: Sequence[str | float]) -> SearchRange:
    if value_type not in (int, float):
        raise UserError(f"In the memory {text!r}, {name} is not numeric, so it cannot have a range.")
    try:
        low, high = map(value_type, bounds)
        is_valid = -math.inf < low < high < math.inf
    except ValueError, TypeError, OverflowError:
        is_valid = False
    if not is_valid:
        noun = "whole numbers" if value_type is int else "finite numbers"
        raise UserError(
            f"In the memory {text!r}, the range of {name} must be two ascending {noun}, as in {name}=1..20."
        )
    return SearchRange(low, high, is_integer=value_type is int)


def parse_family(text: str) -> MemoryFamily:
    """Parse a name such as "activation", "pmp:kernel=power" or "window:k=2..40".

    A parameter with a value is fixed, and one with LOW..HIGH is free. Any other is free if the policy's
    `search_ranges` has it, and otherwise keeps its default.
    """
    kind, assignments = split_kind(text)
    policy_class = find_memory_class(kind) or type(parse_memory(kind))  # parse_memory raises for an unknown kind.
    types = get_type_hints(policy_class)
    names = [field.name for field in fields(policy_class)]
    values: dict[str, str] = {}
    for name, _, value in (assignment.partition("=") for assignment in assignments.split(",") if assignment):
        if name not in names:
            raise create_unknown_name_error(f"parameter of the memory {kind} called", name, names)
        if name in values:
            raise UserError(f"In the memory {text!r}, {name} is given twice; give one value or range.")
        values[name] = value
    ranges, fixed_assignments = {}, []
    for name in names:
        if RANGE_SEPARATOR in values.get(name, ""):
            ranges[name] = _build_range(text, name, types[name], values[name].split(RANGE_SEPARATOR))
        elif name in values:
            fixed_assignments.append(f"{name}={values[name]}")
        elif name in policy_class.search_ranges:
            ranges[name] = _build_range(text, name, types[name], policy_class.search_ranges[name])
        elif name not in policy_class.get_defaults():
            raise UserError(f"The memory {kind} declares no range for {name}; give one, as in {kind}:{name}=1..20.")
    capacity_parameter = policy_class.capacity_parameter if policy_class.capacity_parameter in ranges else ""
    name = f"{kind}:{assignments}".removesuffix(":")
    family = MemoryFamily(name, kind, tuple(fixed_assignments), frozendict(ranges), capacity_parameter)
    for fraction in (0, 1):  # The policy validates the fixed values and the bounds.
        try:
            family.create_policy([fraction] * len(ranges))
        except UserError as error:
            if not ranges:
                raise
            raise UserError(f"The memory {text!r} includes an invalid setting. {error}") from None
    return family
