"""Exceptions for invalid input and unavailable resources. Any other exception is a bug."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
lazy from difflib import get_close_matches

lazy import pydantic
lazy from pydantic_core import ErrorDetails

from forgetlab.core.formatting import format_count, format_exact

BOUND_PHRASES = frozendict(ge="of at least", gt="above", le="of at most", lt="below")
"""By the name of Pydantic's constraint."""


class UserError(ValueError):
    """Invalid input. The message names the file, row or setting, its value, and how to correct it."""


class SettingError(UserError):
    """One invalid setting. A form names its control by `location`, and shows `form_reason`."""

    location: tuple[int | str, ...] = ()
    form_reason: str = ""


def create_unknown_name_error(noun: str, name: str, valid_names: Iterable[str]) -> UserError:
    """Return an error that suggests the closest of `valid_names`, or else lists them all."""
    names = list(valid_names)
    close_matches = get_close_matches(name, names, n=1)
    hint = f"did you mean {close_matches[0]!r}?" if close_matches else f"choose from {', '.join(names)}."
    return UserError(f"There is no {noun} {name!r}; {hint}")


def get_first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(". ")


def describe_invalid_value(error: ErrorDetails) -> str:
    """Return the reason of one Pydantic error, without its location."""
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "this setting is required."
        case "tuple_type":
            return "this should be a list, such as [1, 2], or a table in double brackets, such as [[task]]."
        case _:
            reason = error["msg"].replace("Input", "this").replace("Tuple", "this list")
            reason = reason.replace("String", "this text").replace(" after validation", "")
            return f"{reason} (it is {str(error['input'])[:60]!r})."


def describe_invalid_input(error: ErrorDetails) -> str:
    """Like `describe_invalid_value`, for a control of a form: say what to enter."""
    value, context = repr(str(error["input"])[:60]), error.get("ctx", {})
    if error["type"] == "missing" or error["input"] in ("", None):
        return "this is required."
    match error["type"]:
        case "int_parsing" | "int_from_float" | "int_type" | "int_parsing_size":
            return f"enter a whole number; got {value}."
        case "float_parsing" | "float_type" | "finite_number":
            return f"enter a number; got {value}."
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal":
            ((constraint, bound),) = context.items()
            if isinstance(error["input"], int | float):
                value = format_exact(error["input"])
            return f"enter a number {BOUND_PHRASES[constraint]} {format_exact(bound)}; got {value}."
        case "too_short":
            return f"enter at least {format_count(context['min_length'], 'value')}; got {context['actual_length']}."
        case "too_long":
            return f"enter at most {format_count(context['max_length'], 'value')}."
        case "string_too_short":
            return f"enter at least {format_count(context['min_length'], 'character')}; got {value}."
        case "string_too_long":
            return f"enter at most {format_count(context['max_length'], 'character')}; got {len(error['input']):,}."
        case "literal_error" | "enum":
            return f"choose {context['expected']}; got {value}."
        case "string_pattern_mismatch":
            return f"{value} does not have the format that this field's help describes."
        case "tuple_type" | "list_type" | "dict_type" | "model_type":
            return f"enter a list or an object in valid JSON; got {value}."
        case _:
            return describe_invalid_value(error)


@contextmanager
def convert_validation_errors(source: str = "") -> Iterator[None]:
    """Convert a Pydantic ValidationError to a UserError that names `source` and the first invalid setting."""
    try:
        yield
    except pydantic.ValidationError as error:
        first_error = error.errors()[0]
        # Pydantic puts the names of union members into the location; they are not keys.
        keys = (part for part in first_error["loc"] if not re.match(r"constrained-|tuple\[", str(part)))
        # A list index is shown from 1, after the list's name: "task 2, lags 1".
        key_path = "".join(f" {part + 1}" if isinstance(part, int) else f", {part}" for part in keys)[2:]
        reason = describe_invalid_value(first_error)
        setting_error = SettingError(": ".join(filter(None, [source, key_path, reason])))
        if not source:  # A setting that has a source, such as a file, is not a control of a form.
            setting_error.location, setting_error.form_reason = first_error["loc"], describe_invalid_input(first_error)
        raise setting_error from None


class StoreUnavailableError(UserError):
    """The database is unreachable or not writable. A later retry may succeed."""


class UnknownKeyError(Exception):
    """The store has no record of this key. It may be the wrong store, or restored from an older backup."""


class ErasedKeyError(Exception):
    """The key belonged to a participant who was erased."""
