"""Forgetting curves fitted to each series' pooled responses and to each individual."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.clustering import is_foil
from forgetlab.analysis.proportions import bin_times, compute_proportions
from forgetlab.analysis.reply_counts import VerdictStatus
from forgetlab.analysis.retention.curves import Array, predict_accuracy
from forgetlab.analysis.retention.fitting import FIT_RESULT_COLUMNS, fit_curves
from forgetlab.analysis.retention.individual_fits import fit_individuals
from forgetlab.analysis.retention.verdicts import (
    FitStatus,
    drop_withheld_verdicts,
    find_withheld_fits,
)
from forgetlab.analysis.row_filter import filter_rows
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.services.reply_counts import list_withheld_series
from forgetlab.services.results import ALL_SERIES, SeriesFilter, StudyResults, apply_factors, memoize, select_task_rows
from forgetlab.services.series_names import build_series_labels
from forgetlab.tasks.base import Task

GUESSING_RATE = 0.02
"""The chance level of a task without foils: a typed answer may be right this often by guessing."""
MAX_MISS_DISTANCE = 0.1
"""A curve that passes further than this from even one point's interval, in proportion correct, is a poor fit."""
RESPONSE_COLUMNS = (
    "learner",
    "participant",
    "script",
    "memory",
    "lag",
    "delay_s",
    "correct",
    "foil",
    "rt_ms",
    "recall_order",
    GROUP_COLUMN,
)
NO_FITS = pd.DataFrame(columns=["learner", *FIT_RESULT_COLUMNS])
AT_CHANCE_WARNING = "not reliably above chance, so no curve is fitted."

type FitRow = dict[Any, Any]
"""One row of the table that `fit_curves` returns."""


@dataclass(frozen=True)
class FitOptions:
    task: Task
    series_filter: SeriesFilter = ALL_SERIES
    curve: str | None = None
    """None selects the curve with `select_best_curve`."""
    method: str = "mle"
    asymptote: bool = False
    time: str = "lag"
    """The time column: "lag" or "delay_s"."""


@dataclass(frozen=True)
class PooledFits:
    rows: pd.DataFrame
    """The responses, each with the `x` of its point."""
    points: pd.DataFrame
    fits: pd.DataFrame
    """A row for each series and curve, each series' best curve first."""
    at_chance: list[str]
    """The series that are not reliably above chance, and so have no fits."""


def _compute_points(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each series' proportion correct at each `x`, with its false-alarm rate as `floor`."""
    timed_rows = filter_rows(rows, rows["x"].notna())
    points = build_series_labels(timed_rows).merge(compute_proportions(timed_rows, ["learner", "x"]))
    rejections = compute_proportions(rows[is_foil(rows)], ["learner"]).set_index("learner")
    return points.assign(
        floor=1 - points["learner"].map(rejections["value"]), floor_high=1 - points["learner"].map(rejections["low"])
    )


def _list_series_at_chance(rows: pd.DataFrame, points: pd.DataFrame) -> list[str]:
    """Return the series whose accuracy reliably exceeds their floor neither at any point nor overall."""
    points_by_series = points.groupby("learner", sort=False)
    floors = points_by_series["floor_high"].first().fillna(GUESSING_RATE)
    floors = floors[points_by_series["low"].max() <= floors]
    if floors.empty:
        return []
    rows = rows[rows["learner"].isin(floors.index) & rows["x"].notna()]
    overall_low = compute_proportions(rows, ["learner"]).set_index("learner")["low"]
    return list(floors.index[overall_low[floors.index] <= floors])


@memoize
def _pool_responses(results: StudyResults, task: str, time: str, matched: bool) -> PooledFits | None:
    """Return everything but the fits, which also depend on the method and the asymptote."""
    rows = select_task_rows(results, task, SeriesFilter(matched=matched))
    rows = rows.filter(RESPONSE_COLUMNS).dropna(subset="correct")
    rows[time] = rows[time].mask(is_foil(rows))  # An imported file may give foils the lag of their test.
    if rows[time].isna().all():
        return None
    if time == "delay_s":  # Rounding to two significant digits keeps the number of distinct points small.
        scale = 10 ** (1 - np.floor(np.log10(rows["delay_s"].clip(0.01))))
        rows["delay_s"] = (rows["delay_s"].clip(0) * scale).round() / scale
    rows["x"] = bin_times(rows[time].astype(float))
    points = _compute_points(rows)
    return PooledFits(rows, points, NO_FITS, _list_series_at_chance(rows, points))


@memoize
def _fit_all_series(
    results: StudyResults, task: str, time: str, matched: bool, method: str, asymptote: bool
) -> pd.DataFrame:
    pooled = _pool_responses(results, task, time, matched)
    assert pooled
    trials = pooled.rows.filter(["learner", time, "correct", "foil"])
    trials = filter_rows(trials, trials["learner"].isin(set(pooled.points["learner"]) - set(pooled.at_chance)))
    if trials.empty:
        return NO_FITS
    fits = fit_curves(trials, by="learner", time=time, method=method, asymptote=asymptote)
    is_withheld = fits["learner"].isin(list_withheld_series(results, task))
    statuses = np.where(is_withheld, VerdictStatus.WITHHELD, VerdictStatus.ALLOWED)
    return drop_withheld_verdicts(fits.assign(verdict_status=statuses))


def fit_pooled_curves(results: StudyResults, options: FitOptions) -> PooledFits | None:
    """Fit every curve to each series, or return None if no visible series has a timed response.

    Hidden series are fitted too and filtered afterwards, so that hiding one or changing an axis fits nothing again.
    """
    task, matched, hidden = options.task.label, options.series_filter.matched, options.series_filter.hidden
    results = apply_factors(results, task, options.series_filter)
    pooled = _pool_responses(results, task, options.time, matched)
    if pooled is None:
        return None
    fits = _fit_all_series(results, task, options.time, matched, options.method, options.asymptote)
    rows, points, fits = (
        table[~table["learner"].isin(hidden)] if hidden else table for table in (pooled.rows, pooled.points, fits)
    )
    if points.empty:
        return None
    return PooledFits(rows, points, fits, [series for series in pooled.at_chance if series not in hidden])


def select_best_curve(fits: pd.DataFrame) -> str:
    """Return the curve with the lowest summed AIC, among those that fit the most series and are a step for fewest.

    Series without a verdict count only if there are no others.
    """
    fits = fits[fits["curve"] != "constant"].dropna(subset="aic")
    if fits.empty:
        return "constant"
    is_withheld = find_withheld_fits(fits)
    if not is_withheld.all():
        fits = fits[~is_withheld]
    totals = (
        fits.assign(is_step=fits["fit_status"] == FitStatus.STEP)
        .groupby("curve")
        .agg(series_count=("aic", "size"), step_count=("is_step", "sum"), aic=("aic", "sum"))
    )
    return str(totals.sort_values(["series_count", "step_count", "aic"], ascending=[False, True, True]).index[0])


def resolve_curve(pooled: PooledFits, options: FitOptions) -> str:
    return options.curve or select_best_curve(pooled.fits)


def predict_fit(fit: FitRow, times: Array) -> Array:
    return predict_accuracy(fit["curve"], fit["params"], times, fit["chance"])


@dataclass(frozen=True)
class FitMisses:
    """How many of a series' points have an interval that excludes the fitted curve."""

    miss_count: int
    point_count: int
    max_distance: float = 0.0
    """The greatest distance from an interval to the curve."""

    @property
    def is_poor_fit(self) -> bool:
        return self.miss_count >= max(2, self.point_count / 4) or self.max_distance > MAX_MISS_DISTANCE


def count_fit_misses(points: pd.DataFrame, fit: FitRow) -> FitMisses:
    points = points[points["learner"] == fit["learner"]]
    if not fit["params"] or "low" not in points:
        return FitMisses(0, len(points))
    predictions = predict_fit(fit, points["x"].to_numpy())
    distances = np.maximum(points["low"] - predictions, predictions - points["high"])
    return FitMisses(int((distances > 1e-3).sum()), len(points), float(distances.max()))


def list_fit_warnings(points: pd.DataFrame, fit: FitRow) -> list[str]:
    """Return the fit's own warnings, and one more if it is a poor fit, as to the step that a window makes."""
    warnings, misses = list(fit["warnings"]), count_fit_misses(points, fit)
    if misses.is_poor_fit:
        warnings.append(f"A poor fit: it misses the interval at {misses.miss_count} of {misses.point_count} points.")
    return warnings


@memoize
def compute_individual_fits(results: StudyResults, options: FitOptions) -> pd.DataFrame:
    """Return a row for each curve and each participant or script of the series that are above chance."""
    pooled = fit_pooled_curves(results, options)
    if pooled is None or pooled.fits.empty:
        return pd.DataFrame()
    curve, fitted_series = resolve_curve(pooled, options), set(pooled.fits["learner"])
    return pd.concat(
        fit_individuals(rows, options.time, curve, options.asymptote).assign(learner=series)
        for series, rows in pooled.rows.groupby("learner", sort=False)
        if series in fitted_series
    )
