"""The unit of a report. Its table holds numbers, which `format_table` turns into text when it is displayed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from forgetlab.charts.export import ChartSpec
from forgetlab.charts.means import plot_means
from forgetlab.charts.style import to_chart_spec
from forgetlab.services.intervals import list_interval_columns


@dataclass(frozen=True)
class DisplayColumn:
    """How to make one displayed column from the columns of a section's table."""

    header: str
    sources: str | tuple[str, ...]
    """The table's columns whose values are passed to `formatter`. If the first is missing, the cell is empty."""
    formatter: Callable[..., str] = str
    """It must be picklable, because sections are sent between processes."""

    def list_sources(self) -> tuple[str, ...]:
        return (self.sources,) if isinstance(self.sources, str) else self.sources

    def format_cell(self, row: Mapping[Any, Any]) -> str:
        values = [row[name] for name in self.list_sources()]
        return "" if pd.isna(values[0]) else self.formatter(*values)


@dataclass(frozen=True)
class ReportSection:
    """Every field is optional."""

    title: str = ""
    note: str = ""
    chart: ChartSpec | None = None
    table: pd.DataFrame | None = None
    """Unrounded values. An estimate with an interval has the columns NAME, NAME_low and NAME_high."""
    findings: tuple[str, ...] = ()
    display_columns: Sequence[DisplayColumn] = ()
    omit_empty_columns: bool = False


SERIES_COLUMN = DisplayColumn("Learner", "learner")


def format_table(section: ReportSection) -> pd.DataFrame:
    """Return the section's `display_columns` as text. Without any, return each column of its table as it is named."""
    if section.table is None:
        return pd.DataFrame()
    columns = section.display_columns or [DisplayColumn(name, name) for name in section.table.columns]
    rows = section.table.to_dict("records")
    cells = {column.header: [column.format_cell(row) for row in rows] for column in columns}
    if section.omit_empty_columns:
        cells = {header: texts for header, texts in cells.items() if any(texts)}
    return pd.DataFrame(cells, dtype="str")


type NumberFormat = str | Callable[[float], str]
"""A format specification, or a function that formats a number."""


def format_interval(value: float, low: float, high: float, format_spec: NumberFormat = ".2f", scale: float = 1) -> str:
    """Return text such as "0.50 (0.40 to 0.60)", without the bounds if `low` is NaN, and "" if `value` is."""

    def format_number(number: float) -> str:
        text = format_spec(scale * number) if callable(format_spec) else format(scale * number, f"z{format_spec}")
        return text.replace("-", "−")

    if math.isnan(value):
        return ""
    if math.isnan(low):
        return format_number(value)
    return f"{format_number(value)} ({format_number(low)} to {format_number(high)})"


def declare_interval_column(
    header: str, name: str, format_spec: NumberFormat = ".2f", scale: float = 1
) -> DisplayColumn:
    """Display the estimate `name` with its interval, each multiplied by `scale`."""
    formatter = partial(format_interval, format_spec=format_spec, scale=scale)
    return DisplayColumn(header, list_interval_columns(name), formatter)


def build_lag_chart(
    series_labels: pd.DataFrame,
    points: pd.DataFrame,
    x_title: str,
    y_title: str,
    *,
    is_proportion: bool = False,
    zero_margin: float | None = None,
) -> ChartSpec:
    """Plot `points` on a logarithmic time axis. `series_labels` comes from `build_series_labels`."""
    labeled_points = series_labels.merge(points, on="learner")
    return to_chart_spec(plot_means(labeled_points, x_title, y_title, is_proportion, log=True, zero_margin=zero_margin))
