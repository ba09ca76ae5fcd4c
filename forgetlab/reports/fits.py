"""The uncertainty of each series' curve: intervals, rival curves, residuals, individual fits and response times."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from forgetlab.analysis.jackknife import compute_jackknife_intervals
from forgetlab.analysis.proportions import bin_times
from forgetlab.analysis.retention.individual_fits import (
    SIMPLE_CURVES,
    compare_simple_curves,
    compute_parameter_quantiles,
    fit_permuted_responses,
)
from forgetlab.analysis.retention.resampling import BOOTSTRAP_RESAMPLE_COUNT, FOLD_COUNT, MIN_ATTEMPT_COUNT
from forgetlab.analysis.retention.verdicts import FitStatus, find_withheld_fits
from forgetlab.charts.curves import plot_forgetting_curves
from forgetlab.charts.quantiles import NOISE_SOURCE, OBSERVED_SOURCE, plot_quantiles
from forgetlab.charts.style import to_chart_spec
from forgetlab.core.formatting import format_significant
from forgetlab.core.tables import serialize_table
from forgetlab.reports.comparison import (
    IMPOSED_CURVE_NOTE,
    TIME_AXIS_TITLES,
    ComparisonOptions,
    describe_fitted_lines,
    format_formula,
    join_points,
    list_joined_series,
)
from forgetlab.reports.sections import (
    SERIES_COLUMN,
    DisplayColumn,
    ReportSection,
    build_lag_chart,
    declare_interval_column,
    format_interval,
)
from forgetlab.services.curve_estimates import CurveEstimates, estimate_curves
from forgetlab.services.curve_fits import (
    AT_CHANCE_WARNING,
    PooledFits,
    compute_individual_fits,
    fit_pooled_curves,
    predict_fit,
    resolve_curve,
)
from forgetlab.services.intervals import list_interval_columns
from forgetlab.services.reply_counts import list_withheld_series
from forgetlab.services.results import StudyResults, apply_factors, memoize
from forgetlab.services.series_names import build_series_labels

HALF_LIFE_HEADERS = frozendict(lag="Half-life (lag)", delay_s="Half-life (seconds)")


@memoize
def build_pooled_fit_sections(results: StudyResults, options: ComparisonOptions) -> list[ReportSection]:
    estimates = estimate_curves(results, options)
    if estimates is None:
        return []
    return [
        _build_curve_section(estimates, options),
        _build_residual_section(estimates, options.time),
        _build_ranking_section(estimates.ranking),
    ]


def _format_half_life(value: float, low: float, high: float, max_time: float) -> str:
    """An infinite value or bound lies beyond `max_time`. If both bounds do, only the value is shown."""

    def format_time(time: float) -> str:
        return (
            f"over {format_significant(max_time, 6)}"
            if math.isinf(time)
            else format_interval(time, math.nan, math.nan, format_significant)
        )

    if math.isnan(low) or math.isinf(low):
        return format_time(value)
    return f"{format_time(value)} ({format_time(low)} to {format_time(high)})"


def _build_curve_section(estimates: CurveEstimates, options: ComparisonOptions) -> ReportSection:
    pooled, table = estimates.pooled, estimates.table
    has_floor = bool(pooled.fits["chance"].any())
    columns = [SERIES_COLUMN]
    if has_floor:
        columns.append(DisplayColumn("Floor", "floor", format_significant))
    if estimates.parameter_names:
        columns += [declare_interval_column(name, name, format_significant) for name in estimates.parameter_names]
        columns.append(
            DisplayColumn(
                HALF_LIFE_HEADERS[options.time], (*list_interval_columns("half_life"), "max_time"), _format_half_life
            )
        )
    columns.append(DisplayColumn("Verdict", "verdict"))
    findings = [f"{series}: {warnings}" for series, warnings in table[["learner", "warnings"]].to_numpy() if warnings]
    findings += [f"{series}: {AT_CHANCE_WARNING}" for series in pooled.at_chance]
    selected_fits = pooled.fits[pooled.fits["curve"] == estimates.curve]
    joined_series = list_joined_series(pooled.points, selected_fits, options)
    bands = estimates.bands[~estimates.bands["learner"].isin(joined_series)]
    chart = plot_forgetting_curves(
        pooled.points,
        pd.concat([bands, join_points(pooled.points, joined_series)]),
        axes=options.axes,
        max_time=pooled.points["x"].max(),
        x_title=TIME_AXIS_TITLES[options.time],
    )
    note = (
        f"Proportion correct = {format_formula(estimates.curve, options.asymptote, has_floor=has_floor)}. "
        f"{describe_fitted_lines(estimates.curve, joined_series)} "
        f"Bands and brackets are 95% intervals from {BOOTSTRAP_RESAMPLE_COUNT:,} resamples of the scripts and of "
        f"the people, and need at least {MIN_ATTEMPT_COUNT} of them. "
        "The half-life is where the curve has fallen halfway from its first point "
        f"to the floor; it is never extrapolated. {IMPOSED_CURVE_NOTE}"
    )
    return ReportSection(f"The {estimates.curve} curve", note, to_chart_spec(chart), table, tuple(findings), columns)


def _build_residual_section(estimates: CurveEstimates, time: str) -> ReportSection:
    """Compare each point with the curve's mean over the point's own trials, because a bin holds several times."""
    pooled, residual_tables = estimates.pooled, []
    for fit in pooled.fits[pooled.fits["curve"] == estimates.curve].dropna(subset="aic").to_dict("records"):
        rows = pooled.rows[pooled.rows["learner"] == fit["learner"]].dropna(subset="x")
        predictions = pd.Series(predict_fit(fit, rows[time].to_numpy(float)), rows.index)
        points = pooled.points[pooled.points["learner"] == fit["learner"]].set_index("x")
        residuals = points[["value", "low", "high"]].sub(predictions.groupby(rows["x"]).mean(), axis=0)
        residual_tables.append(residuals.assign(learner=fit["learner"], n=points["n"]).reset_index())
    if not residual_tables:
        return ReportSection()
    chart = build_lag_chart(
        build_series_labels(pooled.rows),
        pd.concat(residual_tables),
        TIME_AXIS_TITLES[time],
        "Observed minus fitted",
        zero_margin=0,
    )
    note = "A run of points on one side of 0 shows that the curve has the wrong shape."
    return ReportSection("Residuals", note, chart)


def _format_held_out_gap(is_best: bool, gap: float, low: float, high: float) -> str:
    if is_best:
        return "best"
    return "not checked" if math.isnan(gap) else format_interval(gap, low, high, ".1f")


def _format_flag(flag: bool) -> str:
    return "yes" if flag else ""


def _build_ranking_section(ranking: pd.DataFrame) -> ReportSection:
    fits = ranking[~find_withheld_fits(ranking)].dropna(subset="aic").reset_index(drop=True)
    if fits.empty:
        return ReportSection()
    gap, half_width = fits["behind"], fits["half"]
    table = fits[["learner", "curve", "delta_aic"]].assign(
        is_best=~fits["learner"].duplicated(),
        held_out_gap=gap,
        held_out_gap_low=gap - half_width,
        held_out_gap_high=gap + half_width,
        is_ruled_out=~fits["close"],
    )
    gap_sources = ("is_best", *list_interval_columns("held_out_gap"))
    columns = (
        SERIES_COLUMN,
        DisplayColumn("Curve", "curve"),
        DisplayColumn("AIC above the best", "delta_aic", "{:.1f}".format),
        DisplayColumn("Held-out log likelihood below the best's", gap_sources, _format_held_out_gap),
        DisplayColumn("Ruled out", "is_ruled_out", _format_flag),
    )
    note = (
        f"Each curve is fitted with one of up to {FOLD_COUNT} folds of the scripts held out, and scored on that "
        "fold. A curve is ruled out only if its AIC is 2 or more above the best and the 95% interval of its held-out "
        "gap lies above 0. One person or script leaves nothing to hold out, so no curve is then ruled out."
    )
    return ReportSection("Which curve?", note, table=table, display_columns=columns)


def serialize_individual_fits(results: StudyResults, options: ComparisonOptions) -> bytes:
    """Return the individual fits as CSV, with a column for each parameter."""
    fits = compute_individual_fits(results, options).reset_index(drop=True)
    fits = fits.rename(columns={"unit": "participant_or_script"})
    table = fits[["learner", "participant_or_script", "curve", "n", "aic"]].join(pd.DataFrame(fits["params"].tolist()))
    if fits["chance"].any():
        table["floor"] = fits["chance"]
    return serialize_table(table.assign(warnings=fits["warnings"].map(" ".join)), ".csv")


@memoize
def build_individual_fit_sections(results: StudyResults, options: ComparisonOptions) -> list[ReportSection]:
    pooled = fit_pooled_curves(results, options)
    if pooled is None or pooled.fits.empty:
        return []
    curve, rows, quantile_tables = resolve_curve(pooled, options), [], []
    task = options.task.label
    withheld_series = list_withheld_series(apply_factors(results, task, options.series_filter), task)
    is_step = (pooled.fits["curve"] == curve) & (pooled.fits["fit_status"] == FitStatus.STEP)
    step_series = set(pooled.fits.loc[is_step, "learner"])
    for series, fits in compute_individual_fits(results, options).groupby("learner", sort=False):
        selected_fits = fits[fits["curve"] == curve]
        fitted_count = selected_fits["aic"].count()
        if fitted_count > 1 and series not in step_series:
            responses = pooled.rows[pooled.rows["learner"] == series]
            permuted_fits = fit_permuted_responses(responses, options.time, curve, options.asymptote)
            quantile_tables += [
                compute_parameter_quantiles(source_fits).assign(learner=series, source=source)
                for source, source_fits in ((OBSERVED_SOURCE, selected_fits), (NOISE_SOURCE, permuted_fits))
            ]
        row = {"learner": series, "fitted_count": fitted_count, "individual_count": len(selected_fits)}
        for name, best_share, delta_aic in compare_simple_curves(fits).itertuples():
            is_withheld = series in withheld_series
            row |= {f"{name}_best_share": math.nan if is_withheld else best_share, f"{name}_delta_aic": delta_aic}
        rows.append(row)
    columns = [SERIES_COLUMN, DisplayColumn("Fitted", ("fitted_count", "individual_count"), "{:,} of {:,}".format)]
    columns += [
        DisplayColumn(name.capitalize(), (f"{name}_best_share", f"{name}_delta_aic"), "{:.0%} (+{:.0f})".format)
        for name in SIMPLE_CURVES
    ]
    note = (
        "An average of exponentials looks like a power law, so each person and each script is fitted alone. The table "
        "gives how often each simple curve is best, and its summed AIC above the lowest. Someone who is always right, "
        "never above chance or tested at too few lags gets no curve."
    )
    return [
        ReportSection("Each person and script", note, table=pd.DataFrame(rows), display_columns=columns),
        *_build_quantile_sections(pooled, curve, quantile_tables),
    ]


def _build_quantile_sections(
    pooled: PooledFits, curve: str, quantile_tables: list[pd.DataFrame]
) -> Iterator[ReportSection]:
    if not quantile_tables:
        return
    note = (
        "The median, the middle half and the 10th to 90th percentile. Grey is the same after answers are shuffled "
        "among them at each lag: only spread beyond the grey is a sign of true differences. A series whose fit "
        "is a step is left out, since its parameters mean little. An arrowhead marks a line that continues beyond the "
        "axis, to the value beside it."
    )
    quantiles = build_series_labels(pooled.rows).merge(pd.concat(quantile_tables))
    for parameter, table in quantiles.groupby("parameter", sort=False):
        chart = plot_quantiles(table, f"{parameter} of the {curve} curve")
        yield ReportSection(f"Spread of {parameter}", note, to_chart_spec(chart))


@memoize
def build_response_time_sections(results: StudyResults, options: ComparisonOptions) -> list[ReportSection]:
    pooled = fit_pooled_curves(results, options)
    if pooled is None:
        return []
    rows = pooled.rows[(pooled.rows["correct"] == 1) & (pooled.rows["rt_ms"] > 0)].dropna(subset=options.time)
    # A recalled list has one response time for all of its items.
    if rows.empty or ("recall_order" in rows and rows["recall_order"].notna().any()):
        return []
    rows = rows.assign(x=bin_times(rows[options.time].astype(float)))
    participant_times = rows.groupby(["learner", "x", "participant"])["rt_ms"].agg(["median", "size"])
    cells = participant_times.groupby(["learner", "x"])
    sums = np.array([np.log(participant_times["median"]), np.ones(len(participant_times))])
    log_mean, half_width = compute_jackknife_intervals(
        lambda totals: totals[0] / totals[1], sums, cells.ngroup().to_numpy()
    )
    points = cells["size"].sum().rename("n").reset_index()
    points = points.assign(
        value=np.exp(log_mean), low=np.exp(log_mean - half_width), high=np.exp(log_mean + half_width)
    )
    chart = build_lag_chart(build_series_labels(rows), points, TIME_AXIS_TITLES[options.time], "Response time (ms)")
    note = (
        "Right answers only: the geometric mean of each person's median, with its 95% interval. Models have no clock."
    )
    return [ReportSection("Response times", note, chart)]
