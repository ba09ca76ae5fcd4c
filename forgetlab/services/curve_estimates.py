"""One curve's fit to each series, with its intervals, its half-life and its held-out check."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import pandas as pd

from forgetlab.analysis.parallel import map_in_threads
from forgetlab.analysis.retention.counts import CountMatrix, build_time_grid
from forgetlab.analysis.retention.curves import Curve, get_curve
from forgetlab.analysis.retention.fitting import describe_verdict
from forgetlab.analysis.retention.resampling import (
    BOOTSTRAP_RESAMPLE_COUNT,
    BootstrapIntervals,
    compute_bootstrap_intervals,
    cross_validate_fits,
)
from forgetlab.analysis.retention.verdicts import (
    FitStatus,
    Verdict,
    classify_fits,
)
from forgetlab.services.curve_fits import (
    AT_CHANCE_WARNING,
    FitOptions,
    FitRow,
    PooledFits,
    fit_pooled_curves,
    list_fit_warnings,
    resolve_curve,
)
from forgetlab.services.intervals import list_interval_columns, name_interval
from forgetlab.services.results import StudyResults

BAND_POINT_COUNT = 40


@dataclass(frozen=True)
class CurveEstimates:
    """One curve's fit to each series, with 95% bootstrap intervals."""

    pooled: PooledFits
    curve: str
    parameter_names: list[str]
    """Empty if the curve could not be fitted to any series."""
    table: pd.DataFrame
    """A row for each series that is above chance. A half-life beyond `max_time` is infinite.

    A step has no intervals and no half-life.
    """
    bands: pd.DataFrame
    """Each series' fitted `value`, `low` and `high` along `x`."""
    ranking: pd.DataFrame
    """The rows of `pooled.fits`, with the columns that `cross_validate_fits` adds."""


def _bootstrap_fits(
    fits: pd.DataFrame, counts_by_series: Mapping[Hashable, CountMatrix], curve: Curve
) -> dict[Hashable, BootstrapIntervals]:
    """Return the intervals of each series that has parameters in `fits`, which are fits of `curve`."""

    def bootstrap_fit(fit: FitRow) -> tuple[Hashable, BootstrapIntervals]:
        counts = counts_by_series[fit["learner"]]
        # A step may lie anywhere between two times, and every resample would put it at the same arbitrary one.
        resample_count = 0 if fit["fit_status"] == FitStatus.STEP else BOOTSTRAP_RESAMPLE_COUNT
        times = build_time_grid(counts.t, BAND_POINT_COUNT)
        return fit["learner"], compute_bootstrap_intervals(counts, curve, times, resample_count)

    return dict(map_in_threads(bootstrap_fit, [fit for fit in fits.to_dict("records") if fit["params"]]))


def estimate_curves(results: StudyResults, options: FitOptions) -> CurveEstimates | None:
    """Bootstrap the selected curve and cross-validate all curves, or return None if no series is above chance."""
    pooled = fit_pooled_curves(results, options)
    if pooled is None or pooled.fits.empty:
        return None
    curve_name = resolve_curve(pooled, options)
    curve = get_curve(curve_name, options.asymptote)
    rows, rankings, bands = [], [], [pd.DataFrame(columns=["learner", "x", "value"])]
    parameter_names = []
    counts_by_series = {
        series: CountMatrix.from_responses(pooled.rows[pooled.rows["learner"] == series], options.time)
        for series in pooled.fits["learner"].unique()
    }
    intervals_by_series = _bootstrap_fits(pooled.fits[pooled.fits["curve"] == curve_name], counts_by_series, curve)
    for series, fits in pooled.fits.groupby("learner", sort=False):
        counts = counts_by_series[series]
        ranking = cross_validate_fits(counts, fits, options.asymptote)
        rankings.append(ranking)
        (fit,) = ranking[ranking["curve"] == curve_name].to_dict("records")
        row = {"learner": series, "curve": curve_name, "n": fit["n"], "aic": fit["aic"], "floor": fit["chance"]}
        half_life = [math.nan] * 3
        if fit["params"]:
            times, intervals = build_time_grid(counts.t, BAND_POINT_COUNT), intervals_by_series[series]
            is_step = fit["fit_status"] == FitStatus.STEP
            value, low, high = intervals.curve
            bands.append(pd.DataFrame({"learner": series, "x": times, "value": value, "low": low, "high": high}))
            parameter_names = list(intervals.params)
            for name, interval in intervals.params.items():
                row |= name_interval(name, interval)
            if not is_step and classify_fits(ranking) not in (Verdict.NO_FORGETTING, Verdict.WITHHELD):
                half_life = intervals.half_life.tolist()
        warnings = " ".join(list_fit_warnings(pooled.points, fit))
        row |= name_interval("half_life", half_life)
        rows.append(row | {"max_time": counts.t.max(), "verdict": describe_verdict(ranking), "warnings": warnings})
    table = pd.DataFrame(rows, columns=_list_estimate_columns(parameter_names))
    return CurveEstimates(pooled, curve_name, parameter_names, table, pd.concat(bands), pd.concat(rankings))


def _list_estimate_columns(parameter_names: list[str]) -> list[str]:
    interval_columns = [*list_interval_columns(name) for name in (*parameter_names, "half_life")]
    return ["learner", "curve", "n", "aic", "floor", *interval_columns, "max_time", "verdict", "warnings"]


def tabulate_curve_fits(results: StudyResults, options: FitOptions) -> pd.DataFrame:
    """Return `CurveEstimates.table` with the column `task`, and with a row that warns of each series at chance."""
    pooled, estimates = fit_pooled_curves(results, options), estimate_curves(results, options)
    rows = estimates.table.to_dict("records") if estimates else []
    if pooled:
        rows += [{"learner": series, "warnings": AT_CHANCE_WARNING.capitalize()} for series in pooled.at_chance]
    table = pd.DataFrame(rows, columns=_list_estimate_columns(estimates.parameter_names if estimates else []))
    table.insert(0, "task", options.task.label)
    return table.astype({"n": "Int64"})
