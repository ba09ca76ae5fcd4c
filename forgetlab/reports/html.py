"""A study's report as one self-contained HTML file."""

import base64
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import jinja2

from forgetlab.analysis.levels import Where
from forgetlab.charts.export import ChartSpec, serialize_chart
from forgetlab.core.errors import UserError
from forgetlab.reports.comparison import ComparisonOptions
from forgetlab.reports.drift import build_drift_report
from forgetlab.reports.equivalence import (
    build_equivalence_sections,
    build_reference_curve_sections,
    build_wording_sections,
)
from forgetlab.reports.factors import build_split_contrast_sections, describe_selection
from forgetlab.reports.fits import (
    build_individual_fit_sections,
    build_pooled_fit_sections,
    build_response_time_sections,
)
from forgetlab.reports.methods import build_exclusions_section, build_methods_section, build_preregistration_section
from forgetlab.reports.references import build_reference_sections
from forgetlab.reports.replies import build_reply_sections
from forgetlab.reports.sections import ReportSection, format_table
from forgetlab.reports.task_metrics import build_task_metric_sections
from forgetlab.reports.tuning import build_survival_sections, build_tuning_sections, select_hidden_series
from forgetlab.services.factors import describe_where, get_default_split, resolve_series_filter
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    get_default_time_column,
    list_series,
    load_provenance,
)
from forgetlab.tasks.base import AnalysisType, Task

MEDIA_TYPES = frozendict({".svg": "image/svg+xml", ".csv": "text/csv"})


def build_task_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter = ALL_SERIES
) -> list[ReportSection]:
    """Return every analysis that applies to the task."""
    reply_sections = build_reply_sections(results, task)
    if not list_series(results, task.label):
        return reply_sections or [ReportSection(findings=("There are no responses yet.",))]
    if not list_series(results, task.label, series_filter):
        return [ReportSection(findings=(f"No response to this task has {describe_where(series_filter.where)}.",))]
    sections = [
        *reply_sections,
        *_build_analysis_sections(results, task, series_filter),
        *build_split_contrast_sections(results, task, series_filter),
    ]
    if sentences := describe_selection(results, task.label, series_filter):
        sections.insert(0, ReportSection(findings=(" ".join(sentences),)))
    return sections


def _build_analysis_sections(results: StudyResults, task: Task, series_filter: SeriesFilter) -> list[ReportSection]:
    if task.analysis_type is AnalysisType.DRIFT:
        try:
            report = build_drift_report(results, task.label, series_filter)
        except UserError as error:
            return [ReportSection(findings=(str(error),))]
        return [report.gamma_section, *report.diagnostic_sections]
    sections = [
        *build_reference_sections(results, task, series_filter),
        *build_equivalence_sections(results, task, series_filter),
        *build_wording_sections(results, task, series_filter),
        *build_tuning_sections(results, task, series_filter),
    ]
    unhidden_filter = series_filter
    series_filter = replace(series_filter, hidden=select_hidden_series(results, task, series_filter))
    if series_filter.hidden:
        sections.append(ReportSection(note=f"The curves below leave out {'; '.join(series_filter.hidden)}."))
    if task.has_curve:
        curve, time_column = results.study.analysis.curve or None, get_default_time_column(results, task)
        options = ComparisonOptions(task, series_filter, curve, time=time_column, axes="log")
        sections += build_pooled_fit_sections(results, options)
        sections += build_individual_fit_sections(results, options)
        sections += build_response_time_sections(results, options)
    return [
        *sections,
        *build_task_metric_sections(results, task, series_filter),
        *build_survival_sections(results, task, unhidden_filter),
        *build_reference_curve_sections(results, task, unhidden_filter),
    ]


def _build_data_url(chart: ChartSpec, suffix: str) -> str:
    return f"data:{MEDIA_TYPES[suffix]};base64,{base64.b64encode(serialize_chart(chart, suffix)).decode()}"


def render_html_report(results: StudyResults, where: Where = (), by: Sequence[str] | None = None) -> bytes:
    """Render the report with all of its text redacted, because it is meant for sharing.

    Call it in the `pin_snapshot` block that loaded `results`: see `load_provenance`. If `by` is None, an imported
    study is split by its conditions.
    """
    series_filter = resolve_series_filter(results, where, by or ())
    study, redactor = results.study, load_provenance(results).redactor
    chapters = {
        "The study": [
            build_methods_section(results),
            build_preregistration_section(results),
            build_exclusions_section(results),
        ]
    }
    if where:
        statement = (
            f"The analyses use only the responses with {describe_where(series_filter.where)}. "
            "The methods, the exclusions and the counts of replies cover the whole study."
        )
        chapters["The study"].insert(0, ReportSection("Filter", findings=(statement,)))
    for label, task in study.get_tasks_by_label().items():
        task_filter = replace(series_filter, by=get_default_split(results, label)) if by is None else series_filter
        chapters[f"Task: {label}"] = build_task_sections(results, task, task_filter)
    template = jinja2.Template(files("forgetlab.data").joinpath("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        study=study,
        study_file=redactor.format_study(study),
        date=time.strftime("%Y-%m-%d", time.gmtime()),
        chapters=chapters,
        build_data_url=_build_data_url,
        format_table=format_table,
        redact=redactor.redact_text,
    )
    return str(page).encode()
