"""Find the memory policies in this package and in plug-ins, and parse their names."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Annotated, get_type_hints

from pydantic import AfterValidator

from forgetlab.core.discovery import find_subclasses, index_by_kind
from forgetlab.core.errors import UserError
from forgetlab.core.plugins import PluginError, PluginRegistry, convert_plugin_errors
from forgetlab.memory.policies import MemoryPolicy, ParameterValue, can_reach_generator


def discover_memory_policies() -> dict[str, type[MemoryPolicy]]:
    """Return the policy classes by kind, in display order."""
    classes = find_subclasses("forgetlab.memory", MemoryPolicy)  # type: ignore[type-abstract]
    classes.sort(key=lambda policy_class: (policy_class.display_order, policy_class.kind))
    return index_by_kind(classes, lambda policy_class: policy_class.kind)


def _validate_plugin_class(policy_class: type[MemoryPolicy]) -> str:
    types = get_type_hints(policy_class)
    for field in fields(policy_class):
        if field.name == "kind" or not field.name.islower() or types[field.name] not in (bool, int, float, str):
            raise TypeError(
                f"its parameter {field.name!r} must be a bool, int, float or str with a lower-case name other than kind"
            )
    if not hasattr(policy_class, "kind"):
        raise TypeError('it must have a kind, as in `kind = "my-memory"`')
    can_reach_generator(policy_class.select_events)  # Cache the result while the file matches the loaded code.
    return policy_class.kind


MEMORY_POLICIES = discover_memory_policies()
"""The built-in policies."""
MEMORY_PLUGINS = PluginRegistry(
    "memory",
    "forgetlab.memories",
    MemoryPolicy,  # type: ignore[type-abstract]
    MEMORY_POLICIES,
    _validate_plugin_class,
)


def split_kind(text: str) -> tuple[str, str]:
    kind, _, assignments = "".join(text.lower().split()).partition(":")
    return kind, assignments


def find_memory_class(text: str) -> type[MemoryPolicy] | None:
    """Return the class of the policy that `text` names. Plug-ins are loaded only if no built-in one has its kind."""
    kind, _ = split_kind(text)
    return MEMORY_POLICIES.get(kind) or MEMORY_PLUGINS.load_plugins().classes.get(kind)


def parse_memory(text: str) -> MemoryPolicy:
    """Return the policy that `text` names, such as "pmp:k=10,rate=0.15". Letter case and whitespace are ignored."""
    kind, assignments = split_kind(text)
    policy_class = find_memory_class(kind)
    if policy_class is None:
        raise MEMORY_PLUGINS.create_unknown_kind_error("memory", kind, MEMORY_POLICIES)
    try:
        parameters = _parse_parameters(policy_class, assignments)
    except ValueError:
        raise UserError(f"Cannot read the memory {text!r}; write it like {_format_example(policy_class)!r}.") from None
    with convert_plugin_errors(f"The memory {text}"):
        return policy_class(**parameters)


def load_memory(name: str, version: str) -> MemoryPolicy:
    """Return the policy of a stored run. Raise PluginError unless its plug-in is loaded at `version`."""
    if version:
        kind, _ = split_kind(name)
        policy_class = find_memory_class(kind)
        if policy_class is None:
            raise PluginError(MEMORY_PLUGINS.describe_missing_kind(kind))
        if policy_class.plugin_version != version:
            raise PluginError(
                f"The plug-in for the memory {kind!r} has the version {policy_class.plugin_version}, which differs "
                f"from this run's {version}; restore its source, or run the study again to start a new run."
            )
    return parse_memory(name)


def normalize_memory_name(text: str) -> str:
    """Return the canonical name. Without the policy's class, only letter case and whitespace can be normalized."""
    return str(parse_memory(text)) if find_memory_class(text) else "".join(text.lower().split())


def split_memory_name(name: str) -> tuple[str, dict[str, ParameterValue]]:
    """Return the kind and parameters in a canonical name.

    A plug-in's are read from `name` alone, without their defaults, so that no analysis depends on its presence.
    """
    kind, assignments = split_kind(name)
    if kind in MEMORY_POLICIES:
        return kind, parse_memory(name).parameters
    pairs = (assignment.partition("=") for assignment in assignments.split(",") if assignment)
    return kind, {parameter: _infer_value(text) for parameter, _, text in pairs}


def _infer_value(text: str) -> ParameterValue:
    for value_type in (bool, int, float):
        with suppress(ValueError):
            return _parse_value(value_type, text)
    return text


def _parse_parameters(policy_class: type[MemoryPolicy], assignments: str) -> dict[str, ParameterValue]:
    """Raise ValueError for an unknown name, a malformed value, a missing required parameter or a repeated one."""
    pairs = [assignment.split("=") for assignment in assignments.split(",") if assignment]
    defaults = policy_class.get_defaults()
    required_names = [field.name for field in fields(policy_class) if field.name not in defaults]
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names) or set(names) - defaults.keys() != set(required_names):
        raise ValueError(assignments)
    types = get_type_hints(policy_class)
    return {name: _parse_value(types[name], text) for name, text in pairs}


def _parse_value(value_type: Callable[[str], ParameterValue], text: str) -> ParameterValue:
    if value_type is not bool:
        return value_type(text)
    if text not in ("true", "false"):
        raise ValueError(text)
    return text == "true"


def _format_example(policy_class: type[MemoryPolicy]) -> str:
    assignments = ",".join(f"{field.name}=VALUE" for field in fields(policy_class))
    return policy_class.example or f"{policy_class.kind}:{assignments}".removesuffix(":")


def _normalize_built_in_name(text: str) -> str:
    policy = parse_memory(text)
    if policy.plugin_version:
        raise UserError(f"the memory {policy.kind!r} is a plug-in, which only a study's runs can use.")
    return str(policy)


MemoryName = Annotated[str, AfterValidator(_normalize_built_in_name)]
"""A Pydantic field that holds the canonical name of a built-in policy."""
