"""The distribution of a parameter over individuals, beside its distribution under permutation."""

from typing import Literal

import altair as alt
import pandas as pd

from forgetlab.charts.style import GRAY, combine_layers, list_series_colors

OBSERVED_SOURCE = "observed"
NOISE_SOURCE = "noise alone"
MIN_LOG_RATIO = 50
"""The scale is logarithmic if the largest quartile exceeds the smallest by this factor."""
MAX_QUARTILE_RATIO = 100
"""A quartile widens the domain only up to this multiple of the largest median, or of 1 if that is larger."""
MAX_LOG_TAIL_RATIO = 10
"""The factor by which a logarithmic domain may extend beyond the quartiles."""


def _compute_domain(table: pd.DataFrame) -> tuple[float, float, bool]:
    """Return the x domain and whether it is logarithmic. It includes every median, and omits extreme tails."""
    limit = MAX_QUARTILE_RATIO * max(1, table["median"].abs().max())
    low, high = max(table["p25"].min(), -limit), min(table["p75"].max(), limit)
    is_log = bool(0 < low < high / MIN_LOG_RATIO)
    if is_log:
        low, high = low / MAX_LOG_TAIL_RATIO, high * MAX_LOG_TAIL_RATIO
    else:
        margin = high - low or abs(high) or 1
        low, high = low - margin, high + margin
    return float(max(low, table["p10"].min())), float(min(high, table["p90"].max())), is_log


def _build_truncation_layers(
    truncated: alt.Chart, x: alt.X, side: Literal["left", "right"]
) -> tuple[alt.Chart, alt.Chart]:
    """Return an arrowhead and the value of `x`, at the end of the axis on `side`."""
    label_offset = alt.expr(f"datum.source === '{OBSERVED_SOURCE}' ? -11 : 12")
    arrow_layer = truncated.mark_point(shape=f"triangle-{side}", filled=True, opacity=1, aria=False)
    label_layer = truncated.mark_text(align=side, dy=label_offset, aria=False)
    return arrow_layer.encode(x, size=alt.value(130)), label_layer.encode(x, alt.Text(x.shorthand, format=".3~g"))


def plot_quantiles(table: pd.DataFrame, x_title: str) -> alt.LayerChart:
    """For each `label` and `source`, plot the median, the interquartile range and the 10th to 90th percentile.

    A tail outside the domain is clamped by the scale, so the chart's data keep their values.
    """
    low, high, is_log = _compute_domain(table)
    scale = alt.Scale(type="log" if is_log else "linear", domain=[low, high], clamp=True, nice=False, zero=False)
    x = alt.X("median:Q", title=x_title).scale(scale).axis(format=",~r", tickCount=6)
    p10, p90 = (alt.X(f"{field}:Q", title=x_title, scale=scale) for field in ("p10", "p90"))
    colors = pd.Series(list_series_colors(table), table.index).where(table["source"] == OBSERVED_SOURCE, GRAY)
    base = alt.Chart(table.assign(kind=colors)).encode(
        y=alt.Y("label:N", title=None, sort=None).axis(labelLimit=330),
        yOffset=alt.YOffset("source:N", sort=[OBSERVED_SOURCE, NOISE_SOURCE]),
        color=alt.Color("kind:N", scale=None),
    )
    return combine_layers(
        base.mark_rule(aria=False).encode(p10, x2="p90:Q"),
        base.mark_rule(strokeWidth=9, opacity=0.55, aria=False).encode(alt.X("p25:Q", title=x_title), x2="p75:Q"),
        base.mark_tick(thickness=3, size=14, opacity=1).encode(x, tooltip=["label", "source", "median", "n"]),
        *_build_truncation_layers(base.transform_filter(alt.datum.p10 < low), p10, "left"),
        *_build_truncation_layers(base.transform_filter(alt.datum.p90 > high), p90, "right"),
        height=60 * table["label"].nunique(),
    )
