"""Compare's views of fitted curves with intervals: pooled, for each participant and script, and response times."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from forgetlab.reports.comparison import ComparisonOptions
from forgetlab.reports.fits import (
    build_individual_fit_sections,
    build_pooled_fit_sections,
    build_response_time_sections,
    serialize_individual_fits,
)
from forgetlab.reports.sections import ReportSection
from forgetlab.services.results import StudyResults
from forgetlab.web.components.sections import render_sections
from forgetlab.web.downloads import render_report_download_button
from forgetlab.web.process_pool import run_report, run_resampling_report


@dataclass(frozen=True)
class FitView:
    label: str
    build_sections: Callable[[StudyResults, ComparisonOptions], list[ReportSection]]
    required_data: str = "answers above chance"
    serialize_fits: Callable[[StudyResults, ComparisonOptions], bytes] | None = None
    is_resampled: bool = True


FIT_VIEWS = frozendict(
    fits=FitView("Fits", build_pooled_fit_sections),
    individual=FitView(
        "Each person and script", build_individual_fit_sections, serialize_fits=serialize_individual_fits
    ),
    response_times=FitView(
        "Response times", build_response_time_sections, "right answers with a response time", is_resampled=False
    ),
)
"""By the value of the query parameter `view`."""


def render_fit_view(view: FitView, study_name: str, options: ComparisonOptions) -> None:
    with st.spinner("Fitting"):
        run_builder = run_resampling_report if view.is_resampled else run_report
        sections = run_builder(view.build_sections, study_name, options)
    render_sections(sections)
    if not sections:
        times = "lags" if options.time == "lag" else "delays in seconds, which only people's timed trials have"
        st.info(f"There is nothing to show: this needs {view.required_data} at several {times}.")
    elif view.serialize_fits:
        render_report_download_button("Every fit (CSV)", "fits.csv", view.serialize_fits, study_name, options)
