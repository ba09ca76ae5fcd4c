"""A chart as an image file, or as a table of its data."""

from typing import Any

import pandas as pd
lazy import vl_convert

from forgetlab.core.tables import serialize_table

type ChartSpec = dict[str, Any]

CHART_FORMATS = frozendict({".svg": "SVG", ".png": "PNG", ".pdf": "PDF", ".csv": "Data"})
EXPORT_WIDTH = 560
EXPORT_FONT_SIZES = frozendict(labelFontSize=13, titleFontSize=14)
LAYOUT_COLUMNS = (
    "dodge",
    "kind",
    "measured",
    "floor_high",
    "row_position",
    "size",
    "color",
    "group_index",
    "unsplit_name",
    "series_color",
    "shape",
    "dash_index",
)
"""Columns that only position or style marks, and are not exported."""


def render_svg(chart: ChartSpec) -> str:
    return vl_convert.vegalite_to_svg(_apply_export_layout(chart), allowed_base_urls=[])


def _apply_export_layout(chart: ChartSpec) -> ChartSpec:
    size: ChartSpec = {"width": EXPORT_WIDTH}
    if "vconcat" in chart:
        size = {"vconcat": [panel | size for panel in chart["vconcat"]]}
    return chart | {
        **size,
        "autosize": "pad",  # A legend that is wider than the plot area must not be clipped.
        "config": {"axis": dict(EXPORT_FONT_SIZES), "legend": dict(EXPORT_FONT_SIZES)},
    }


def extract_chart_data(chart: ChartSpec) -> pd.DataFrame:
    """Return each dataset once, with the last `mark` that draws it. A layer with aria=False duplicates another."""
    marks_by_dataset = {
        layer.get("data", panel.get("data", chart.get("data")))["name"]: layer["mark"]["type"]
        for panel in chart.get("vconcat", [chart])
        for layer in panel["layer"]
        if layer["mark"].get("aria", True)
    }
    layers = [pd.DataFrame(chart["datasets"][name]).assign(mark=mark) for name, mark in marks_by_dataset.items()]
    table = (
        pd.concat(layers, ignore_index=True)
        .drop(columns=list(LAYOUT_COLUMNS), errors="ignore")
        .dropna(axis=1, how="all")
    )
    if "vconcat" in chart:  # A series outside the split is in every panel.
        table = table.drop_duplicates(ignore_index=True)
    return table.reindex(columns=["mark", *table.columns.drop("mark", errors="ignore")])


def serialize_chart(chart: ChartSpec, suffix: str) -> bytes:
    match suffix:
        case ".svg":
            return render_svg(chart).encode()
        case ".png":
            return vl_convert.vegalite_to_png(_apply_export_layout(chart), ppi=300, allowed_base_urls=[])
        case ".pdf":
            return vl_convert.vegalite_to_pdf(_apply_export_layout(chart), allowed_base_urls=[])
        case _:
            return serialize_table(extract_chart_data(chart), suffix)
