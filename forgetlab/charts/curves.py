"""Forgetting curves: measured points and fitted lines."""

import altair as alt
import pandas as pd

from forgetlab.charts.panels import plot_panels
from forgetlab.charts.style import SeriesChart, build_mean_layers, build_time_axis, combine_layers, encode_series

AXES = frozendict({"linear": "Linear", "log": "Log time", "log-log": "Log both"})
LOG_FLOOR = 0.01


def plot_forgetting_curves(
    points: pd.DataFrame, lines: pd.DataFrame, *, axes: str, max_time: float, x_title: str
) -> SeriesChart:
    """Plot points with intervals, fitted lines with any bands, and any `floor` of each series, up to `max_time`."""
    points = points.reindex(columns=points.columns.union(["low", "high", "floor"])).assign(measured=points["value"])
    points, lines = points[points["x"] <= max_time], lines[lines["x"] <= max_time]
    x = build_time_axis(points["x"], x_title, log=axes != "linear", max_time=max_time)
    y_title = "Proportion correct" if points["floor"].isna().all() else "Hits (dotted: false alarms)"
    y = alt.Y("value:Q", title=y_title).scale(domain=[0, 1])
    if axes == "log-log":
        y = alt.Y("value:Q", title=f"{y_title}; below {LOG_FLOOR} drawn at {LOG_FLOOR}")
        y = y.scale(type="log", domain=[LOG_FLOOR, 1])
    return plot_panels(points, lambda panel_points: _plot_panel(panel_points, lines, x, y, axes))


def _plot_panel(points: pd.DataFrame, lines: pd.DataFrame, x: alt.X, y: alt.Y, axes: str) -> alt.LayerChart:
    lines = lines.merge(points[["learner", "label"]].drop_duplicates())
    encodings = encode_series(points)
    line_encodings = encodings.lines
    floors = points.dropna(subset="floor").drop_duplicates("label")
    floors = floors.filter(["learner", "label"]).assign(value=floors["floor"])
    bands = lines.reindex(columns=["learner", "label", "x", "low", "high"]).dropna()
    band_layer = (
        alt.Chart(bands)
        .mark_area(opacity=0.15, aria=False)
        .encode(x, alt.Y("low:Q", title=y["title"]), y2="high:Q", color=line_encodings["color"])
    )
    line_layer = alt.Chart(lines).mark_line(strokeWidth=2).encode(x, y, **encodings.lines_with_legend)
    floor_layer = alt.Chart(floors).mark_rule(strokeDash=[2, 3]).encode(y, color=line_encodings["color"])
    interval_layer, point_layer = build_mean_layers(points, x, y)
    if axes == "log-log":
        line_layer = line_layer.transform_filter(alt.datum.value >= LOG_FLOOR)
        band_layer, interval_layer = (
            _clip_to_log_floor(layer, "low", "high") for layer in (band_layer, interval_layer)
        )
        floor_layer, point_layer = (_clip_to_log_floor(layer, "value") for layer in (floor_layer, point_layer))
    return combine_layers(band_layer, line_layer, floor_layer, interval_layer, point_layer)


def _clip_to_log_floor(layer: alt.Chart, *fields: str) -> alt.Chart:
    """Clip in Vega, so that the chart's data, which can be downloaded, keep the measured values."""
    for field in fields:
        layer = layer.transform_calculate(field, f"max(datum.{field}, {LOG_FLOOR})")
    return layer
