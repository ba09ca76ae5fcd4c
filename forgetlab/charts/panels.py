"""One panel for each group of a split, in which each series keeps the color of its kind."""

from collections.abc import Callable

import altair as alt
import pandas as pd

from forgetlab.charts.style import SeriesChart, assign_kind_styles

PANEL_HEIGHT = 260


def plot_panels(points: pd.DataFrame, plot_panel: Callable[[pd.DataFrame], alt.LayerChart]) -> SeriesChart:
    """Stack `plot_panel` of each group's `points`. A series outside the split, such as published data, is in each.

    Without a split, or if it has only one `unsplit_name`, return a single panel, in which color shows the group.
    """
    if "group_index" not in points or points["unsplit_name"].nunique() < 2:
        return plot_panel(points)
    names = points["unsplit_name"].fillna(points["learner"])
    groups = pd.Series(
        [
            learner.removeprefix(name).removeprefix(" · ")
            for learner, name in zip(points["learner"], names, strict=True)
        ],
        points.index,
    )
    group_labels = groups.iloc[points["group_index"].to_numpy(float).argsort()].unique()
    points = assign_kind_styles(points.drop(columns="group_index"), names)
    panels = []
    for label in filter(None, group_labels):
        panel_points = points[groups.isin([label, ""])]
        # The title names the group, so the legend does not repeat it.
        panel = plot_panel(panel_points.assign(label=panel_points["label"].str.replace(f" · {label} (", " (")))
        panel.autosize = alt.Undefined  # It is valid only at the top level.
        panels.append(panel.properties(title=alt.Title(label, anchor="start", frame="group"), height=PANEL_HEIGHT))
    if not panels:
        return plot_panel(points)
    series_scales = dict.fromkeys(("color", "shape", "strokeDash"), "independent")
    return alt.VConcatChart(
        vconcat=panels,
        spacing=30,
        autosize=alt.AutoSizeParams(type="fit-x", contains="padding"),
        resolve={"scale": {"x": "shared", "y": "shared", **series_scales}},
    )
