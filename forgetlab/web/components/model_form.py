"""The fields that choose models, memories and wordings."""

from collections.abc import Collection
from typing import Any

import streamlit as st

from forgetlab.models.spec import PERFECT_READER, PERFECT_READER_DESCRIPTION, ModelSource
from forgetlab.services.runs import build_model_sweeps
from forgetlab.study.sweeps import ModelSweep, get_default_wording
from forgetlab.trials.prompts import STANDALONE_WORDING
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import SUGGESTED_MODEL, render_fields, render_model_source_fields


def render_model_form(
    key: str, *, skip: Collection[str] = (), default_wording: str = STANDALONE_WORDING, **initial_values: Any
) -> list[ModelSweep]:
    """Render the fields of ModelSweep other than `skip`, and return one validated sweep for each model."""
    names_text = st.text_area(
        "Models, one a line", SUGGESTED_MODEL, help=ModelSource.model_fields["name"].description, height="content"
    )
    adds_baseline = st.checkbox(
        "Add the perfect reader, a baseline with no neural network",
        help=f"{PERFECT_READER_DESCRIPTION} To run it alone, empty the list of models.",
    )
    sweep_container = st.container()
    source_settings = render_model_source_fields()
    wording = get_default_wording(chat=source_settings.get("chat", False), study_default=default_wording)
    with sweep_container:
        settings = render_fields(
            ModelSweep,
            key,
            skip=[*ModelSource.model_fields, *skip],
            # The key follows the default, so that the field is reset when chat is switched.
            get_widget_options=lambda name: {"key": f"{key}.wording.{wording}"} if name == "wording" else {},
            wording=[wording],
            **initial_values,
        )
    with name_controls(ModelSweep, name="Models"):
        sweeps = build_model_sweeps(names_text.strip().splitlines(), **settings, **source_settings)
        if adds_baseline:
            sweeps += build_model_sweeps([PERFECT_READER], **settings)
    return sweeps
