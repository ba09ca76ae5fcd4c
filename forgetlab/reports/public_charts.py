"""The charts of a study's public share page: group means, as SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from forgetlab.charts.export import render_svg
from forgetlab.reports.comparison import ComparisonOptions, build_comparison, describe_lines
from forgetlab.reports.factors import describe_selection
from forgetlab.reports.replies import build_reply_sections
from forgetlab.reports.sections import format_table
from forgetlab.reports.task_metrics import build_task_metric_sections
from forgetlab.services.cohorts import load_public_results
from forgetlab.services.results import ALL_SERIES, StudyResults
from forgetlab.tasks.base import Task


@dataclass(frozen=True)
class PublicFigure:
    task: str
    title: str
    note: str
    svg: str = ""
    table: Sequence[Sequence[str]] = ()
    """Rows of text, the headers first. A figure has either `svg` or `table`."""


def build_public_figures(name: str, cohort_size: int) -> list[PublicFigure]:
    """Every chart, fit and choice of curve depends only on the responses that may be published."""
    results = load_public_results(name, cohort_size)
    return [*_build_task_figures(results, task) for task in results.study.get_tasks_by_label().values()]


def _build_task_figures(results: StudyResults, task: Task) -> Iterator[PublicFigure]:
    for section in build_reply_sections(results, task):
        table, note = format_table(section), " ".join([*section.findings, section.note])
        yield PublicFigure(task.label, section.title, note, table=[list(table.columns), *table.to_numpy().tolist()])
    pooling_note = " ".join(describe_selection(results, task.label, ALL_SERIES))
    # With real waits, the curve is over each participant's own delays, so a point could be one participant's.
    # So could a late point under a stopping rule: a task with a score shows only its distribution, which is first.
    has_public_curve = task.has_curve and len(task.list_waits_s()) == 1 and not task.score_title
    if has_public_curve and (comparison := build_comparison(results, ComparisonOptions(task))):
        note = describe_lines(comparison)
        yield PublicFigure(
            task.label, "Forgetting curve", f"{note} {pooling_note}".strip(), render_svg(comparison.chart)
        )
    metric_sections = build_task_metric_sections(results, task)
    for section in metric_sections[:1] if task.score_title else metric_sections:
        if section.chart:
            yield PublicFigure(task.label, section.title, pooling_note, render_svg(section.chart))
