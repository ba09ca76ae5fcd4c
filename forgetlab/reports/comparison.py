"""Participants and runs on one chart: their points, their fitted curves and the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import pandas as pd

from forgetlab.analysis.retention.counts import build_time_grid
from forgetlab.analysis.retention.curves import get_curve
from forgetlab.analysis.retention.fitting import describe_verdict, fit_curves
from forgetlab.analysis.retention.verdicts import FitStatus
from forgetlab.charts.curves import plot_forgetting_curves
from forgetlab.charts.export import ChartSpec
from forgetlab.charts.style import SeriesChart, to_chart_spec
from forgetlab.core.errors import UserError
from forgetlab.core.formatting import format_parameters
from forgetlab.datasets.published import load_published_curves
from forgetlab.services.curve_fits import (
    NO_FITS,
    FitOptions,
    count_fit_misses,
    fit_pooled_curves,
    list_fit_warnings,
    predict_fit,
    select_best_curve,
)
from forgetlab.services.results import StudyResults
from forgetlab.tasks.metrics import LAG_AXIS_TITLE
from forgetlab.tasks.paired_associates import PairedAssociates

TIME_AXIS_TITLES = frozendict(lag=LAG_AXIS_TITLE, delay_s="Delay (seconds between study and test)")
IMPOSED_CURVE_NOTE = (
    "A window or Probabilistic Memory Prompting (PMP) imposes a curve by dropping events, so a falling curve alone "
    "says nothing about the model."
)
LINE_POINT_COUNT = 80


@dataclass(frozen=True)
class ComparisonOptions(FitOptions):
    axes: str = "linear"
    """A key of `charts.curves.AXES`."""
    literature: bool = False
    """Whether to add the task's published curve."""
    is_default_curve: bool = False
    """Whether `curve` is a data set's default, which the user did not choose."""


@dataclass(frozen=True)
class Comparison:
    chart: ChartSpec
    curve: str
    has_floor: bool
    """Whether the fits of `curve` have a false-alarm floor."""
    parameters: pd.DataFrame
    ranking: pd.DataFrame
    at_chance: list[str]
    """The series that are not reliably above chance, and so have no fits."""
    is_binned: bool
    """Whether a point pools several times."""
    joined_series: list[str]
    """The series whose line joins their points, because the default curve fits them poorly or is a step."""


@dataclass(frozen=True)
class _ChartData:
    points: pd.DataFrame
    fits: pd.DataFrame
    curve: str
    plotted_fits: pd.DataFrame
    max_time: float
    at_chance: list[str]
    is_binned: bool
    joined_series: list[str]


@cache
def _fit_published_curve(name: str, method: str, asymptote: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the published points, and their fits with the best first."""
    source = load_published_curves()[name]
    label = f"{source['name']}: published, other stimuli"
    points = pd.DataFrame({"x": source["t"], "value": source["value"], "n": source["trials_per_point"]})
    points = points.assign(learner=label, label=label, kind="published")
    fits = fit_curves(
        points.rename(columns={"n": "n_trials"}), by="learner", time="x", method=method, asymptote=asymptote
    )
    return points, fits


def list_joined_series(points: pd.DataFrame, fits: pd.DataFrame, options: ComparisonOptions) -> list[str]:
    """Return the series whose row of `fits` is a step or a poor fit, unless the user chose the curve."""
    if options.curve and not options.is_default_curve:
        return []
    return [
        fit["learner"]
        for fit in fits.to_dict("records")
        if fit["fit_status"] == FitStatus.STEP or count_fit_misses(points, fit).is_poor_fit
    ]


def join_points(points: pd.DataFrame, series_names: Sequence[str]) -> pd.DataFrame:
    """Return the lines that run through the points of `series_names`."""
    return points.loc[points["learner"].isin(series_names), ["learner", "x", "value"]]


def _collect_chart_data(results: StudyResults, options: ComparisonOptions) -> _ChartData | None:
    point_tables, study_fits, published_fits, at_chance = [], NO_FITS, NO_FITS, []
    if pooled := fit_pooled_curves(results, options):
        point_tables.append(pooled.points)
        study_fits, at_chance = pooled.fits, pooled.at_chance
    is_binned = pooled is not None and pooled.rows[options.time].nunique() > pooled.rows["x"].nunique()
    if options.literature:
        points, published_fits = _fit_published_curve(options.task.published, options.method, options.asymptote)
        point_tables.append(points)
    if not point_tables:
        return None
    fits = pd.concat([study_fits, published_fits], ignore_index=True)
    curve = options.curve or select_best_curve(study_fits if len(study_fits) else published_fits)
    if options.curve:
        plotted_fits = fits[fits["curve"] == curve]
    else:  # Published data reach far longer lags, so the study's best curve would misrepresent them.
        plotted_fits = pd.concat([study_fits[study_fits["curve"] == curve], published_fits[:1]])
    points = pd.concat(point_tables, ignore_index=True)
    joined_series = list_joined_series(points, plotted_fits, options)
    max_time = point_tables[0]["x"].max()
    return _ChartData(points, fits, curve, plotted_fits, max_time, at_chance, is_binned, joined_series)


def _plot_comparison(data: _ChartData, options: ComparisonOptions) -> SeriesChart:
    """Draw each fitted curve over the range of its own points, without extrapolation."""
    lines = [join_points(data.points, data.joined_series)]
    drawn_fits = data.plotted_fits[~data.plotted_fits["learner"].isin(data.joined_series)]
    for fit in drawn_fits.dropna(subset="aic").to_dict("records"):
        point_times = data.points.loc[data.points["learner"] == fit["learner"], "x"]
        times = build_time_grid(point_times.to_numpy(float), LINE_POINT_COUNT)
        lines.append(pd.DataFrame({"learner": fit["learner"], "x": times, "value": predict_fit(fit, times)}))
    return plot_forgetting_curves(
        data.points, pd.concat(lines), axes=options.axes, max_time=data.max_time, x_title=TIME_AXIS_TITLES[options.time]
    )


def warm_up_comparison() -> None:
    """Fit and plot the default task's published curve, so that no page waits for that or for Altair's set-up."""
    points, _ = _fit_published_curve(PairedAssociates.published, "mle", False)
    chart = plot_forgetting_curves(points, points[["learner", "x", "value"]], axes="linear", max_time=1, x_title="")
    to_chart_spec(chart)


def build_comparison_chart(results: StudyResults, options: ComparisonOptions) -> SeriesChart:
    """Return the chart of `build_comparison`. Raise UserError if there is nothing to plot."""
    data = _collect_chart_data(results, options)
    if data is None:
        raise UserError(
            f"The task {options.task.label!r} of the study {results.name!r} has no scored response with a value of "
            f"{options.time!r} to plot; collect responses or run a model first."
        )
    return _plot_comparison(data, options)


def build_comparison(results: StudyResults, options: ComparisonOptions) -> Comparison | None:
    data = _collect_chart_data(results, options)
    if data is None:
        return None
    selected_fits = data.plotted_fits[data.plotted_fits["curve"] == data.curve]
    has_floor = bool(selected_fits["chance"].any())
    return Comparison(
        to_chart_spec(_plot_comparison(data, options)),
        data.curve,
        has_floor,
        _build_parameter_table(data, selected_fits, has_floor=has_floor),
        _build_ranking_table(data.fits, options.asymptote),
        data.at_chance,
        data.is_binned,
        data.joined_series,
    )


def describe_lines(comparison: Comparison) -> str:
    """Return the sentence of a caption that says what the lines are, or "" if there is none."""
    return "" if comparison.parameters.empty else describe_fitted_lines(comparison.curve, comparison.joined_series)


def describe_fitted_lines(curve: str, joined_series: Sequence[str]) -> str:
    if not joined_series:
        return f"Lines are {curve} fits."
    return f"Lines are {curve} fits, but join the points where the fit is poor or a step: {'; '.join(joined_series)}."


def format_formula(curve: str, asymptote: bool, *, has_floor: bool) -> str:
    """Return the right-hand side of the equation for the proportion correct."""
    formula = get_curve(curve, asymptote).formula
    return f"floor + (1 − floor) × [{formula}], with the false-alarm rate as the floor" if has_floor else formula


def _build_parameter_table(data: _ChartData, selected_fits: pd.DataFrame, *, has_floor: bool) -> pd.DataFrame:
    fits = selected_fits.to_dict("records")
    if not fits:
        return pd.DataFrame()
    verdicts = {series: describe_verdict(series_fits) for series, series_fits in data.fits.groupby("learner")}
    table = pd.DataFrame(
        {"Learner": fit["learner"], "Responses": fit["n"], **({"Floor": fit["chance"]} if has_floor else {})}
        | fit["params"]
        for fit in fits
    )
    table["Of all curves, by AIC"] = [verdicts[fit["learner"]] for fit in fits]
    table["Warnings"] = [" ".join(list_fit_warnings(data.points, fit)) for fit in fits]
    return table


def _build_ranking_table(fits: pd.DataFrame, asymptote: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Learner": fits["learner"],
            "Curve": fits["curve"],
            "Formula": [
                format_formula(curve, asymptote, has_floor=floor > 0)
                for curve, floor in zip(fits["curve"], fits["chance"], strict=True)
            ],
            "Parameters": [format_parameters(params) for params in fits["params"]],
            "AIC": fits["aic"].astype(float).round(1),
            "AIC above the best": fits["delta_aic"].astype(float).round(1),
            "Warnings": fits["warnings"].map(" ".join),
        }
    )
