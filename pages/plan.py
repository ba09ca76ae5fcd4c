"""Power analysis: how many participants and probes a study needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st

from forgetlab.analysis.power import Scenario
from forgetlab.reports.power import build_power_sections
from forgetlab.reports.sections import ReportSection
from forgetlab.web.components.form_errors import name_controls
from forgetlab.web.components.forms import render_fields
from forgetlab.web.components.sections import render_sections
from forgetlab.web.process_pool import run_long_job


@dataclass(frozen=True)
class Aim:
    label: str
    unused_fields: tuple[str, ...]
    initial_values: Mapping[str, Any] = frozendict()


@dataclass(frozen=True)
class Simulation:
    settings: dict[str, Any]
    sections: list[ReportSection]


AIMS = frozendict(
    curves=Aim("Tell two curves apart", ("difference", "margin", "primary"), {"against": "exponential"}),
    difference=Aim("Detect a difference from a model", ("against", "margin"), {"difference": -0.05}),
    equivalence=Aim("Show that a model is equivalent", ("against", "difference")),
)


def render_page() -> None:
    st.title("Plan")
    st.caption("Simulates studies of several sizes, and analyses each as the Compare and Likeness pages would.")
    aim_name = st.radio("The study should", AIMS, format_func=lambda name: AIMS[name].label, horizontal=True)
    settings = render_fields(
        Scenario,
        aim_name,
        skip=[*AIMS[aim_name].unused_fields, "seed"],
        get_widget_options=lambda _: {"persist_state": "session"},
        **AIMS[aim_name].initial_values,
    )
    session_key = f"simulation {aim_name}"
    if st.button("Simulate", type="primary"):
        with name_controls(Scenario), st.spinner("Simulating"):
            sections = run_long_job(build_power_sections, Scenario.model_validate(settings))
            st.session_state[session_key] = Simulation(settings, sections)
    if simulation := st.session_state.get(session_key):
        if simulation.settings != settings:
            st.warning(
                "The result below is out of date: it is for other inputs. Press Simulate.", icon=":material/history:"
            )
        render_sections(simulation.sections)
