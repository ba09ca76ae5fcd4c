"""The benchmark's charts: every distance with its references, and the curves behind one distance."""

import json
import textwrap
from itertools import cycle

import altair as alt
import pandas as pd

from forgetlab.charts.style import (
    GRAY,
    GROUP_COLORS,
    SHAPES,
    build_mean_layers,
    combine_layers,
    encode_series,
    get_color,
)

MAX_SERIES_COUNT = len(SHAPES)
"""Up to this many series, each has a shape of its own."""
ROW_SELECTION = "row"
"""The selection parameter, whose field `dataset` names the row that was clicked."""
DISTANCE_TITLE = "Distance from people (RMSE; lower is closer)"
CEILING_LABEL = "Human ceiling: people against people (5th to 95th percentile)"
CONSTANT_LABEL = "Constant: the closest flat curve"
READER_LABEL = "Perfect reader (baseline) with that model's memory"
CEILING_COLOR = "rgba(213, 94, 0, 0.25)"
BAR_SHAPE = "M-.25,-1.3H.25V1.3H-.25Z"
CROSS_SHAPE = "M-1,-.7L-.7,-1L0,-.3L.7,-1L1,-.7L.3,0L1,.7L.7,1L0,.3L-.7,1L-1,.7L-.3,0Z"
SERIES_HEIGHT = 11
ROW_PADDING = 8
LABEL_HEIGHT = 22
CURVE_PANEL_HEIGHT = 170
TICK_LINE_LENGTH = 12
LEGEND = alt.Legend(title=None, orient="top", direction="vertical", labelLimit=520, symbolLimit=0, clipHeight=15)


def _list_distinct_colors(kinds: pd.Series) -> list[str]:
    """Give the first series of each kind that kind's color, and each later one a color that no kind here has."""
    kind_colors = kinds.map(get_color)
    spare_colors = cycle(color for color in GROUP_COLORS if color not in set(kind_colors))
    return [
        next(spare_colors) if is_repeated else color
        for color, is_repeated in zip(kind_colors, kind_colors.duplicated(), strict=True)
    ]


def _encode_legend(points: pd.DataFrame, *, has_reader: bool) -> tuple[alt.Color, alt.Shape]:
    """Encode `label`, with one legend for the series and the references."""
    series = points.drop_duplicates("label").sort_values("series_index")
    series_styles = zip(_list_distinct_colors(series["kind"]), cycle(SHAPES), strict=False)
    styles = dict(zip(series["label"], series_styles, strict=True))
    if has_reader:
        styles[READER_LABEL] = GRAY, CROSS_SHAPE
    styles |= {CONSTANT_LABEL: (GRAY, BAR_SHAPE), CEILING_LABEL: (CEILING_COLOR, "M-1.4,-1H1.4V1H-1.4Z")}
    colors, shapes = zip(*styles.values(), strict=True)
    return (
        alt.Color("label:N", scale=alt.Scale(domain=list(styles), range=list(colors)), legend=LEGEND),
        alt.Shape("label:N", scale=alt.Scale(domain=list(styles), range=list(shapes)), legend=LEGEND),
    )


def _build_row_axis(rows: pd.DataFrame, row_height: int) -> alt.Y:
    """Put each row's `title` and `caption` above it, so that they do not narrow the plot area."""
    labels = {row["dataset"]: f"{row['title']}: {row['caption']}" for row in rows.to_dict("records")}
    axis = alt.Axis(
        labelExpr=f"{json.dumps(labels)}[datum.value]",
        labelAlign="left",
        labelPadding=0,
        labelOffset=-(row_height + LABEL_HEIGHT) / 2 + 2,
        labelLimit=900,
        labelFontWeight=600,
        ticks=False,
        domain=False,
        maxExtent=0,
    )
    padding = LABEL_HEIGHT / (row_height + LABEL_HEIGHT)
    scale = alt.Scale(type="band", domain=list(labels), paddingInner=padding, paddingOuter=padding / 2, align=1)
    return alt.Y("dataset:N", title=None, scale=scale, axis=axis)


def plot_scorecard(rows: pd.DataFrame, points: pd.DataFrame) -> alt.LayerChart:
    """Plot one row for each data set, with each series' distance over the human ceiling's band.

    `rows` has `dataset`, `title`, `caption`, `ceiling_low`, `ceiling_high` and `constant`. `points` has `dataset`,
    `label`, `kind`, `series_index`, `distance`, `low`, `high`, `verdict`, an `annotation` to print beside the point,
    and the perfect reader's distance `reader`.
    """
    series_count = int(points["series_index"].max()) + 1
    row_height = SERIES_HEIGHT * series_count + ROW_PADDING
    color, shape = _encode_legend(points, has_reader=bool(points["reader"].notna().any()))
    points = points.assign(dodge=(points["series_index"] - (series_count - 1) / 2) * SERIES_HEIGHT)
    points = points.drop(columns="series_index")
    y, offset = _build_row_axis(rows, row_height), alt.expr("datum.dodge")

    def encode_x(column: str) -> alt.X:
        return alt.X(f"{column}:Q", title=DISTANCE_TITLE).scale(zero=True).axis(tickCount=6, grid=False, ticks=True)

    def list_tooltips(**titles: str) -> list[alt.Tooltip]:
        return [alt.Tooltip(f"{name}:Q", title=title, format=".3f") for name, title in titles.items()]

    reference_tooltip = [
        alt.Tooltip("title:N", title="Data set"),
        *list_tooltips(ceiling_low="Ceiling, 5th", ceiling_high="Ceiling, 95th", constant="Constant"),
    ]
    point_tooltip = [
        alt.Tooltip("label:N", title="Subject"),
        *list_tooltips(distance="Distance", low="From", high="To"),
        alt.Tooltip("verdict:N", title="Verdict"),
    ]
    row_chart, point_chart = alt.Chart(rows).encode(y), alt.Chart(points).encode(y)
    selection = alt.selection_point(name=ROW_SELECTION, fields=["dataset"], toggle=False)
    layers = [
        row_chart.mark_rect(color=GRAY, opacity=0.08, cursor="pointer", aria=False)
        .encode(tooltip=reference_tooltip)
        .add_params(selection),
        row_chart.mark_rect(color=CEILING_COLOR, cursor="pointer").encode(
            encode_x("ceiling_low"), x2="ceiling_high:Q", tooltip=reference_tooltip
        ),
        row_chart.mark_tick(color=GRAY, opacity=1, thickness=2.5, size=row_height, aria=False).encode(
            encode_x("constant")
        ),
        point_chart.mark_rule(strokeWidth=1.5, opacity=0.7, yOffset=offset, aria=False).encode(
            encode_x("low"), color, x2="high:Q"
        ),
        point_chart.transform_calculate(end="isValid(datum.high) ? datum.high : datum.distance")
        .mark_text(align="left", dx=7, fontSize=10, yOffset=offset, aria=False)
        .encode(encode_x("end"), color, text="annotation:N"),
        point_chart.mark_point(shape=CROSS_SHAPE, filled=True, color=GRAY, size=70, opacity=1, yOffset=offset).encode(
            encode_x("reader"), tooltip=list_tooltips(reader=READER_LABEL)
        ),
        point_chart.mark_point(filled=True, size=75, opacity=1, yOffset=offset, cursor="pointer").encode(
            encode_x("distance"), color, shape, tooltip=point_tooltip
        ),
    ]
    return alt.LayerChart(
        layer=layers,
        height=(row_height + LABEL_HEIGHT) * len(rows),
        autosize=alt.AutoSizeParams(type="fit-x", contains="padding"),
    )


def _plot_curve_panel(points: pd.DataFrame, title: str, *, has_legend: bool) -> alt.LayerChart:
    ticks = points.drop_duplicates("x")
    tick_labels = json.dumps([textwrap.wrap(label, TICK_LINE_LENGTH) for label in ticks["tick"]])
    x = (
        alt.X("x:Q", title=points["x_title"].iloc[0])
        .scale(padding=40, nice=False, zero=False)
        .axis(
            values=ticks["x"].tolist(),
            labelExpr=f"{tick_labels}[indexof({json.dumps(ticks['x'].tolist())}, datum.value)]",
            labelOverlap="greedy",
            grid=False,
        )
    )
    y = alt.Y("value:Q", title=points["y_title"].iloc[0]).scale(domain={"unionWith": [0, 1]}, nice=False)
    points = points.drop(columns=["x_title", "y_title"])
    line_layer = alt.Chart(points).mark_line(strokeWidth=1.5, aria=False).encode(x, y, **encode_series(points).lines)
    interval_layer, point_layer = build_mean_layers(points, x, y)
    point_layer = point_layer.encode(
        tooltip=[
            alt.Tooltip("label:N", title="Subject"),
            alt.Tooltip("tick:N", title=x["title"]),
            *(alt.Tooltip(f"{name}:Q", format=".3f") for name in ("value", "low", "high")),
        ]
    )
    legend = LEGEND if has_legend else None
    point_layer.encoding.color["legend"] = point_layer.encoding.shape["legend"] = legend
    panel = combine_layers(line_layer, interval_layer, point_layer, height=CURVE_PANEL_HEIGHT)
    panel.autosize = alt.Undefined  # It is valid only at the top level.
    return panel.properties(title=alt.Title(title, anchor="start", frame="group"))


def plot_profiles(points: pd.DataFrame) -> alt.VConcatChart:
    """Stack one panel for each `panel`, in which each `label` has a line of `value`, from `low` to `high`, over `x`.

    `tick` is the label of `x`. The rows of a panel share their `x_title` and `y_title`, and have every series.
    """
    first_panel = points["panel"].iloc[0]
    panels = [
        _plot_curve_panel(panel_points, str(title), has_legend=title == first_panel)
        for title, panel_points in points.groupby("panel", sort=False)
    ]
    return alt.VConcatChart(
        vconcat=panels,
        spacing=24,
        autosize=alt.AutoSizeParams(type="fit-x", contains="padding"),
        resolve={"scale": dict.fromkeys(("color", "shape", "strokeDash"), "independent")},
    )
