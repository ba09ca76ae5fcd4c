"""Each run's distance from people beside its references, one run to a row."""

import altair as alt
import pandas as pd

from forgetlab.charts.style import GRAY, combine_layers, get_color

ROW_HEIGHT = 54
BAND_HEIGHT = 18
CEILING_LABEL = "People against people: the mean, in a band up to the 95th percentile"
MARKERS = frozendict(
    distance=("The run, with its 95% interval", get_color("full"), "circle"),
    reader_distance=("The perfect reader with the same memory (baseline)", get_color("pmp"), "triangle-up"),
    subset_distance=("The run on the reader's subset of the scripts", "#56B4E9", "triangle-down"),
    constant=("A constant", GRAY, "square"),
    ceiling=(CEILING_LABEL, get_color("people"), "diamond"),
)
"""The legend label, color and shape of each column."""
MARKER_OFFSETS = frozendict(distance=0, reader_distance=9, subset_distance=9, constant=-7, ceiling=0)
"""In pixels, so that equal distances do not hide each other."""


def plot_references(rows: pd.DataFrame, x_title: str) -> alt.LayerChart:
    """Plot each `label`'s columns of MARKERS, with `distance_low`, `distance_high` and `ceiling_p95`."""
    rows = rows[["label", *MARKERS, "distance_low", "distance_high", "ceiling_p95"]]
    points = rows.melt("label", list(MARKERS)[::-1], "column", "value").dropna(subset="value")
    points = points.assign(
        marker=[MARKERS[column][0] for column in points["column"]], offset=points["column"].map(dict(MARKER_OFFSETS))
    )
    names, colors, shapes = zip(*(MARKERS[column] for column in MARKERS if rows[column].notna().any()), strict=True)
    # The labels are above their rows, so that long ones do not narrow the plot area.
    axis = alt.Axis(labelAlign="left", labelPadding=-4, labelOffset=-20, labelLimit=900, ticks=False, maxExtent=0)
    y = alt.Y("label:N", title=None, axis=axis, scale=alt.Scale(domain=rows["label"].tolist()))
    legend = alt.Legend(title=None, orient="bottom", direction="vertical", labelLimit=520)
    band_layer = (
        alt.Chart(rows[["label", "ceiling_p95"]].dropna())
        .mark_bar(size=BAND_HEIGHT, opacity=0.2, color=get_color("people"), aria=False)
        .encode(alt.X("ceiling_p95:Q", title=x_title), y)
    )
    interval_layer = (
        alt.Chart(rows[["label", "distance_low", "distance_high"]].dropna())
        .mark_rule(strokeWidth=2, color=MARKERS["distance"][1], aria=False)
        .encode(alt.X("distance_low:Q", title=x_title), y, x2="distance_high:Q")
    )
    point_layer = (
        alt.Chart(points)
        .mark_point(filled=True, size=90, opacity=1, yOffset=alt.expr("datum.offset"))
        .encode(
            alt.X("value:Q", title=x_title).scale(zero=True).axis(tickCount=8),
            y,
            alt.Color("marker:N", scale=alt.Scale(domain=names, range=colors), legend=legend),
            alt.Shape("marker:N", scale=alt.Scale(domain=names, range=shapes), legend=legend),
            tooltip=[alt.Tooltip("marker:N", title="Of"), alt.Tooltip("value:Q", title="Distance", format=".3f")],
        )
    )
    return combine_layers(band_layer, interval_layer, point_layer, height=ROW_HEIGHT * len(rows))
