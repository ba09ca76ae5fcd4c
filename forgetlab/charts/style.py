"""The encodings and layers that charts share. Each kind of series has the same color and shape in every chart."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd

from forgetlab.charts.export import ChartSpec

type SeriesChart = alt.LayerChart | alt.VConcatChart

GRAY = "#8A8F98"
# Okabe & Ito's palette, which color-blind readers can distinguish.
SERIES_COLORS = frozendict(
    people="#D55E00", full="#0072B2", window="#E69F00", uniform="#CC79A7", pmp="#009E73", published=GRAY
)
REASONING_METHOD_COLORS = frozendict({"standard": "#0072B2", "early-stopping": "#E69F00", "reflection": "#009E73"})
REVIEW_SCHEDULE_COLORS = frozendict(none="#0072B2", threshold="#009E73", fixed="#E69F00", late="#CC79A7")
COLORS = SERIES_COLORS | REASONING_METHOD_COLORS | REVIEW_SCHEDULE_COLORS
FALLBACK_COLORS = ("#56B4E9", "#882255", "#999933", "#332288", "#AA4499")
"""For kinds that are not in COLORS, which has none of these."""
GROUP_COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#999933", "#8B5CF6", "#44AA99"),
)
"""For the groups of a split, in their order."""
SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right")
DASHES = ([1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [12, 6], [1, 5], [5, 2, 5, 6])
SHADES = ((0, 0.0), (0, 0.45), (255, 0.45))
"""The gray level that each shade of a color is mixed with, and its weight: unchanged, darker and lighter."""


def get_color(kind: str) -> str:
    """Return the color of a kind of series. That of an unknown kind, such as a new memory, depends only on its name."""
    return COLORS.get(kind) or FALLBACK_COLORS[zlib.crc32(kind.encode()) % len(FALLBACK_COLORS)]


def list_series_colors(series: pd.DataFrame) -> list[str]:
    """Return each row's color: that of its `group_index` in a split, and otherwise that of its `kind`."""
    group_indices = series.reindex(columns=["group_index"])["group_index"]
    return [
        get_color(kind) if pd.isna(index) else GROUP_COLORS[int(index) % len(GROUP_COLORS)]
        for kind, index in zip(series["kind"], group_indices, strict=True)
    ]


@dataclass(frozen=True)
class SeriesEncodings:
    """Keyword arguments of `Chart.encode`. `points` has a legend, and `lines` has none."""

    points: dict[str, Any]
    lines: dict[str, Any]
    lines_with_legend: dict[str, Any]
    """Its legend has no labels: each line style is drawn beside its row in the legend of `points`."""


def _mix_shade(color: str, shade_index: int) -> str:
    """Return `color` mixed with black or white, as SHADES specifies."""
    level, weight = SHADES[shade_index % len(SHADES)]
    channels = (round((1 - weight) * channel + weight * level) for channel in bytes.fromhex(color[1:]))
    return f"#{bytes(channels).hex().upper()}"


def _list_kind_shapes(kinds: pd.Series, colors: Sequence[str]) -> list[str]:
    """A built-in kind's first series has that kind's shape. Others take the least used one that their color lacks."""
    reserved_shapes = kinds.map(dict(zip(SERIES_COLORS, SHAPES, strict=False))).mask(kinds.duplicated())
    shape_counts = Counter(reserved_shapes.dropna())
    marker_counts = Counter(zip(colors, reserved_shapes, strict=True))
    # The color of participants is close to that of a window, so no run shares their shape.
    free_shapes = SHAPES[1:] if (kinds == "people").any() else SHAPES
    shapes = []
    for color, shape in zip(colors, reserved_shapes, strict=True):
        if pd.isna(shape):
            use_counts = {candidate: (marker_counts[color, candidate], shape_counts[candidate]) for candidate in SHAPES}
            shape = min(free_shapes, key=use_counts.__getitem__)
            shape_counts[shape] += 1
            marker_counts[color, shape] += 1
        shapes.append(shape)
    return shapes


def _build_kind_styles(kinds: pd.Series) -> pd.DataFrame:
    """Return each series' `series_color`, `shape` and `dash_index`, with the index of `kinds`.

    Once a color has used every line style, it continues in another shade. A published curve is never drawn solid.
    """
    base_colors = kinds.map(get_color)
    style_indices = kinds.groupby(base_colors.to_numpy()).cumcount() + (kinds == "published")
    colors = list(map(_mix_shade, base_colors, style_indices // len(DASHES), strict=True))
    return pd.DataFrame(
        {"series_color": colors, "shape": _list_kind_shapes(kinds, colors), "dash_index": style_indices % len(DASHES)}
    )


def assign_kind_styles(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """Add the columns of `_build_kind_styles`, so that rows with one of `names` look the same in any subset."""
    styles = _build_kind_styles(table["kind"].groupby(names, sort=False).first())
    return table.assign(**{str(column): names.map(values) for column, values in styles.items()})


def _list_split_styles(series: pd.DataFrame) -> tuple[list[str], list[list[int]]]:
    """Return each series' shape and dashes. They identify the participants or the run, since color shows the group."""
    name_indices, names = pd.factorize(series["unsplit_name"].fillna(series["label"]))
    group_indices = series["group_index"].fillna(0).to_numpy(int)
    # Groups that share a color must differ in something else.
    style_indices = name_indices + group_indices // len(GROUP_COLORS) * len(names)
    shape_indices = group_indices if len(names) == 1 else style_indices
    shapes = [SHAPES[index % len(SHAPES)] for index in shape_indices]
    return shapes, [DASHES[index % len(DASHES)] for index in style_indices]


def encode_series(table: pd.DataFrame) -> SeriesEncodings:
    """Encode the column `label`, by kind or by group. Series of one color differ in their shapes and dashes."""
    series = table.drop_duplicates("label")
    labels = series["label"].tolist()
    if "group_index" in series:
        colors = list_series_colors(series)
        shapes, dashes = _list_split_styles(series)
    else:
        styles = series if "dash_index" in series else _build_kind_styles(series["kind"])
        colors, shapes = styles["series_color"].tolist(), styles["shape"].tolist()
        dashes = [DASHES[index] for index in styles["dash_index"]]
    color_scale, dash_scale = alt.Scale(domain=labels, range=colors), alt.Scale(domain=labels, range=dashes)
    # One `clipHeight` aligns the rows of the two legends.
    layout: dict[str, Any] = {
        "title": None,
        "orient": "bottom",
        "direction": "vertical",
        "symbolLimit": 0,
        "clipHeight": 15,
    }
    legend = alt.Legend(**layout, labelLimit=600)
    line_legend = alt.Legend(**layout, labelExpr="' '", symbolType="stroke", symbolSize=900, symbolStrokeWidth=2)
    return SeriesEncodings(
        points={
            "color": alt.Color("label:N", scale=color_scale, legend=legend),
            "shape": alt.Shape("label:N", scale=alt.Scale(domain=labels, range=shapes), legend=legend),
        },
        lines={
            "color": alt.Color("label:N", scale=color_scale, legend=None),
            "strokeDash": alt.StrokeDash("label:N", scale=dash_scale, legend=None),
        },
        lines_with_legend={
            "color": alt.Color("label:N", scale=color_scale, legend=line_legend),
            "strokeDash": alt.StrokeDash("label:N", scale=dash_scale, legend=line_legend),
        },
    )


def build_time_axis(times: pd.Series, title: str, *, log: bool, max_time: float | None = None) -> alt.X:
    """With `log`, the scale is Vega's symlog, log(1 + x), which is defined at lag 0."""
    domain = alt.Undefined if max_time is None else [0, max_time]
    x = alt.X("x:Q", title=title).scale(
        type="symlog" if log else "linear", domain=domain, padding=14, nice=False, zero=False
    )
    if log or max_time is None:  # With tickMinStep, Vega would drop the middle one of three consecutive values.
        return x.axis(values=sorted(set(times.round())), grid=False, labelOverlap="greedy")
    return x.axis(tickMinStep=1, grid=False, labelOverlap="greedy")


def build_mean_layers(points: pd.DataFrame, x: alt.X, y: alt.Y) -> tuple[alt.Chart, alt.Chart]:
    """Return the interval and point layers. Series are offset by a few pixels, so that no interval is hidden."""
    encodings = encode_series(points)
    series_indices = pd.factorize(points["label"])[0]
    max_index = series_indices.max(initial=0)
    points = points.assign(dodge=(series_indices - max_index / 2) * min(6, 30 / (1 + max_index)))
    offset = alt.expr("datum.dodge")
    tooltip = [
        alt.Tooltip("learner:N", title="Learner"),
        alt.Tooltip("x:Q", title=x["title"], format=",.4~r"),
        alt.Tooltip("measured:Q", title="Mean", format=".3f"),
        alt.Tooltip("n:Q", title="Responses"),
    ]
    interval_layer = (
        alt.Chart(points.dropna(subset="low"))
        .mark_rule(opacity=0.45, strokeWidth=1.5, xOffset=offset, aria=False)
        .encode(x, y=alt.Y("low:Q", title=y["title"]), y2="high:Q", color=encodings.lines["color"])
    )
    point_layer = (
        alt.Chart(points)
        .mark_point(filled=True, size=70, opacity=1, xOffset=offset)
        .encode(x, y, **encodings.points, tooltip=tooltip)
    )
    return interval_layer, point_layer


def combine_layers(*layers: alt.Chart, height: int = 400) -> alt.LayerChart:
    """`height` is that of the plot area, without the legend."""
    return alt.LayerChart(
        layer=layers,
        height=height,
        autosize=alt.AutoSizeParams(type="fit-x", contains="padding"),
        resolve={"scale": {"color": "independent", "shape": "independent", "strokeDash": "independent"}},
    )


def to_chart_spec(chart: SeriesChart) -> ChartSpec:
    with alt.data_transformers.disable_max_rows():
        return chart.to_dict(validate=False)
