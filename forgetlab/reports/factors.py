"""What a filter and a split add to an analysis: their description, and the contrasts between the split's levels."""

from collections.abc import Sequence

from forgetlab.core.errors import UserError
from forgetlab.reports.contrasts import build_condition_contrast_sections
from forgetlab.reports.sections import ReportSection
from forgetlab.services.dataset_views import get_dataset_view
from forgetlab.services.factors import describe_where, list_pooled_factors
from forgetlab.services.results import SeriesFilter, StudyResults, memoize
from forgetlab.tasks.base import Task


def describe_selection(results: StudyResults, task: str, series_filter: SeriesFilter) -> list[str]:
    """Return sentences that state the filter, the split, the factors that remain pooled, and a data set's note."""
    sentences = []
    if series_filter.where:
        sentences.append(f"Only responses with {describe_where(series_filter.where)}.")
    if series_filter.by:
        sentences.append(f"Split by {' and '.join(series_filter.by)}.")
    if pooled_factors := list_pooled_factors(results, task, series_filter.where, series_filter.by):
        sentences.append(f"Pooled over the values of {', '.join(pooled_factors)}.")
    if note := get_dataset_view(results.study).note:
        sentences.append(note)
    return sentences


def build_run_labels(names: Sequence[str]) -> dict[str, str]:
    """Return a label for each name that starts with the parts that vary among runs, since a widget truncates it."""
    parts_by_name = {name: name.split(" · ") for name in names}
    run_parts = [parts for parts in parts_by_name.values() if len(parts) > 1]
    return {
        name: " · ".join(sorted([*settings, model], key=lambda part: all(part in parts for parts in run_parts)))
        for name, (model, *settings) in parts_by_name.items()
    }


@memoize
def build_split_contrast_sections(
    results: StudyResults, task: Task, series_filter: SeriesFilter
) -> list[ReportSection]:
    """Return the contrasts between the levels of each column of the split, or the reason why a column has none."""
    sections = []
    for column in series_filter.by:
        try:
            sections += build_condition_contrast_sections(
                results, column, task=task.label, where=series_filter.where, by=series_filter.by
            )
        except UserError as error:
            sections.append(ReportSection(note=f"No contrast by {column}. {error}"))
    return sections
