"""Errors of forms, which name a control by its label and never by its field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pydantic import BaseModel

from forgetlab.core.errors import SettingError, UserError, convert_validation_errors
from forgetlab.web.components.forms import get_field_label

QUOTED_TEXT_OR_IDENTIFIER = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|(?<![\w.-])[a-z]+(?:_[a-z]+)+\b""")
"""Quoted text is matched so that it is skipped: it is the user's own value."""


def format_control(label: str, field_path: Sequence[int | str]) -> str:
    """Return text such as "“Lags”, value 3". `field_path` starts with the field's name."""
    positions = [f"value {part + 1}" for part in field_path[1:2] if isinstance(part, int)]
    return ", ".join([f"“{label}”", *positions])


def _describe_setting_error(error: SettingError, labels: Mapping[str, str]) -> str:
    for index, part in enumerate(error.location):
        if isinstance(part, str) and part in labels:
            return f"{format_control(labels[part], error.location[index:])}: {error.form_reason}"
    return (
        str(error) if error.location or not error.form_reason else error.form_reason[:1].upper() + error.form_reason[1:]
    )


@contextmanager
def name_controls(*models: type[BaseModel], **custom_labels: str) -> Iterator[None]:
    """Reword the block's validation errors and UserErrors for a form that has the fields of `models`.

    `custom_labels` has, by field name, the labels of controls that `render_fields` did not render.
    """
    try:
        with convert_validation_errors():
            yield
    except UserError as error:
        labels = {name: get_field_label(model, name) for model in models for name in model.model_fields} | custom_labels
        message = _describe_setting_error(error, labels) if isinstance(error, SettingError) else str(error)
        quoted_labels = {name: f"“{label}”" for name, label in labels.items()}
        error.args = (QUOTED_TEXT_OR_IDENTIFIER.sub(lambda match: quoted_labels.get(match[0], match[0]), message),)
        raise
