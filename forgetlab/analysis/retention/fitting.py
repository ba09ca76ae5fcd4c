"""Fit and rank forgetting curves, for any number of groups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from forgetlab.analysis.grouping import list_group_columns
from forgetlab.analysis.parallel import map_in_threads
from forgetlab.analysis.reply_counts import ALL_EXCLUDED_WARNING, WITHHELD_REASON, fit_with_reply_summary
from forgetlab.analysis.retention.curves import CURVES, Array, get_curve
from forgetlab.analysis.retention.objective import MIN_VARIANCE
from forgetlab.analysis.retention.optimizer import FitProblem, optimize_parameters
from forgetlab.analysis.retention.points import extract_points, find_time_column
from forgetlab.analysis.retention.verdicts import (
    NO_FORGETTING_PHRASE,
    FitStatus,
    GroupFits,
    Verdict,
    classify_fits,
    describe_ranking,
    drop_withheld_verdicts,
)
from forgetlab.core import tables
from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.core.identifiers import fold_identifier

FIT_RESULT_COLUMNS = (
    "curve",
    "params",
    "sse",
    "log_likelihood",
    "aic",
    "warnings",
    "delta_aic",
    "method",
    "n",
    "chance",
    "fit_status",
)
MAX_PROBLEM_POINTS = 50_000
"""Groups are fitted in batches of about this many points."""
LIKELIHOOD_TOLERANCE = 0.01
"""Log likelihoods that differ by less than this are treated as equal."""
MAX_OVERSHOOT = 100
"""A fit whose unclipped prediction at the first point exceeds this is classified as a step."""


def fit_curves(
    data: pd.DataFrame,
    curves: Iterable[str] | None = None,
    *,
    by: Iterable[str] = (),
    method: str | None = None,
    asymptote: bool = False,
    chance: float = 0.0,
    time: str | None = None,
    time_unit: float = 1.0,
    correct: str | None = None,
) -> pd.DataFrame:
    """Fit each curve to each group, and rank them by AIC, best first.

    `data` has `lag` or `delay` (or the column named by `time`, which is divided by `time_unit`), and `correct`, or
    `value` with an optional `n_trials`. `correct` names another column of 1 or 0 for each trial.
    `method` is "mle" or "lse"; the default is "mle" if there are trial counts.
    In forgetlab's own responses, tasks, conditions and runs are always fitted separately. If a column `foil` marks
    new items, each group's false-alarm rate replaces `chance`.
    A curve that cannot be fitted keeps its row, with no AIC and the reason in `fit_status` and in `warnings`.
    Fits of forgetlab's own responses also have the columns of `Study.count_replies`, such as `verdict_status`.
    """
    curve_names = list(dict.fromkeys(name.strip().lower() for name in _wrap_single_name(curves or CURVES)))
    for name in curve_names:
        if name not in CURVES:
            raise create_unknown_name_error("curve", name, CURVES)
    if not 0 <= chance < 1:
        raise UserError(f"The chance level must be at least 0 and below 1, not {chance}.")
    if not 0 < time_unit < np.inf:
        raise UserError(f"The time unit must be above 0, not {time_unit}.")
    if data.index.name != tables.ROW_INDEX_NAME:
        data = data.reset_index(drop=True)
    group_columns = list_group_columns(data, _wrap_single_name(by))
    if reserved := set(group_columns) & set(FIT_RESULT_COLUMNS):
        raise UserError(f"The results have a column {reserved.pop()!r} of their own; rename yours to group by it.")
    unfitted_row = dict.fromkeys(FIT_RESULT_COLUMNS, np.nan) | {"n": 0, "fit_status": FitStatus.EXCLUDED.value}
    fits = fit_with_reply_summary(
        partial(
            _fit_groups,
            data,
            curve_names,
            group_columns,
            method=method,
            asymptote=asymptote,
            chance=chance,
            time=time,
            time_unit=time_unit,
            correct=correct,
        ),
        data,
        group_columns,
        required_column=find_time_column(data, time),
        unfitted_rows=[
            unfitted_row | {"curve": name, "params": {}, "warnings": [ALL_EXCLUDED_WARNING]} for name in curve_names
        ],
    )
    return drop_withheld_verdicts(fits)


def _fit_groups(
    data: pd.DataFrame,
    curve_names: list[str],
    group_columns: list[str],
    *,
    method: str | None,
    asymptote: bool,
    chance: float,
    time: str | None,
    time_unit: float,
    correct: str | None,
) -> pd.DataFrame:
    extracted = extract_points(data, group_columns, time, correct)
    points, labels, incomplete_row_count = extracted.table, extracted.labels, extracted.incomplete_row_count
    has_counts = bool(points["n"].notna().all())
    method = (method or ("mle" if has_counts else "lse")).lower()
    if method not in ("mle", "lse"):
        raise create_unknown_name_error("method", method, ("mle", "lse"))
    if method == "mle" and not has_counts:
        raise UserError("Likelihood needs counts: add a column n_trials, or use least squares (lse).")

    points["t"] /= time_unit
    points["floor"] = points["floor"].fillna(chance).clip(upper=1 - 1e-9)

    def fit_batch(batch: tuple[np.ndarray, FitProblem]) -> list[pd.DataFrame]:
        group_ids, problem = batch
        return [_fit_curve(name, replace(problem, curve=get_curve(name, asymptote)), group_ids) for name in curve_names]

    batch_fits = map_in_threads(fit_batch, list(_build_problems(points, method == "mle")))
    fits = pd.concat(chain.from_iterable(batch_fits)).sort_values(["group", "aic"], kind="stable", ignore_index=True)
    fits["delta_aic"] = fits["aic"] - fits.groupby("group")["aic"].transform("min")
    table_warnings = list(_describe_similar_labels(labels))
    if incomplete_row_count:
        table_warnings.append(
            f"Rows with no outcome, or no lag or delay, are left out: {incomplete_row_count:,} in all."
        )
    if table_warnings:
        fits["warnings"] = [[*warnings, *table_warnings] for warnings in fits["warnings"]]
    sample_sizes = points.groupby("group")["n"].agg("sum" if has_counts else "size").astype(int)
    floors = points.groupby("group")["floor"].first()
    fits = fits.assign(method=method, n=fits["group"].map(sample_sizes), chance=fits["group"].map(floors))
    return pd.concat([labels.loc[fits["group"]].reset_index(drop=True), fits[list(FIT_RESULT_COLUMNS)]], axis=1)


def _describe_similar_labels(labels: pd.DataFrame) -> Iterator[str]:
    """Warn of labels that may be one id: `to_group_labels` merges spellings only in a column named like an id."""
    for name, cells in labels.select_dtypes(exclude="number").items():
        first_spellings: dict[str, str] = {}
        for text in map(str, cells.unique()):
            first_spelling = first_spellings.setdefault(fold_identifier(text), text)
            if first_spelling != text:
                yield (
                    f"{first_spelling!r} and {text!r} in the column {name} are fitted apart. If they are one person's "
                    "id, name the column participant."
                )
                break


def _wrap_single_name(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _build_problems(points: pd.DataFrame, is_binomial: bool) -> Iterator[tuple[np.ndarray, FitProblem]]:
    """Yield group ids with their padded arrays. Groups are batched by size, which bounds the padding."""
    points = points.sort_values(["group", "t"])
    point_counts = np.bincount(points["group"])
    stops = point_counts.cumsum()
    t, y, n, floor = (points[name].to_numpy(float) for name in ("t", "value", "n", "floor"))
    size_classes = np.ceil(np.log2(np.maximum(point_counts, 16)))
    for size_class in np.unique(size_classes):
        class_group_ids = np.flatnonzero(size_classes == size_class)
        padded_length = int(point_counts[class_group_ids].max())
        batch_count = min(len(class_group_ids), 1 + len(class_group_ids) * padded_length // MAX_PROBLEM_POINTS)
        for group_ids in np.array_split(class_group_ids, batch_count):
            indices = (stops - point_counts)[group_ids, None] + np.arange(padded_length)
            is_observed = indices < stops[group_ids, None]
            indices = np.minimum(indices, stops[group_ids, None] - 1)
            weights = is_observed * (n[indices] if is_binomial else 1.0)
            chance = floor[indices[:, :1]]
            yield group_ids, FitProblem(CURVES["constant"], is_binomial, t[indices], y[indices], weights, chance)


def _check_preconditions(curve_name: str, problem: FitProblem) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's FitStatus before fitting, and a warning that is empty if the curve can be fitted."""
    parameter_count, min_t = len(problem.curve.parameters), problem.curve.min_t
    distinct_t_counts = 1 + (np.diff(problem.t) > 0).sum(1)
    has_impossible_miss = ((problem.t == min_t) & (problem.y < 1)).any(1) & (min_t > 0 and problem.is_binomial)
    masks_by_status = {
        FitStatus.UNDEFINED: problem.t[:, 0] < min_t,
        FitStatus.TOO_FEW_POINTS: distinct_t_counts <= parameter_count,
        FitStatus.AT_CHANCE: (problem.y <= problem.chance + 1e-8).all(1),
        FitStatus.AT_CEILING: (problem.y == 1).all(1),
        FitStatus.FLAT: np.ptp(problem.y, axis=1) == 0,
        FitStatus.ZERO_LIKELIHOOD: has_impossible_miss,
    }
    reasons = {
        FitStatus.UNDEFINED: f"it is undefined below t = {min_t:g}",
        FitStatus.TOO_FEW_POINTS: (
            f"with {parameter_count} parameters, it needs at least {parameter_count + 1} different lags or delays"
        ),
        FitStatus.AT_CHANCE: "no point is above chance, so there is no memory to measure",
        FitStatus.AT_CEILING: f"every answer is right, so there is {NO_FORGETTING_PHRASE}",
        FitStatus.FLAT: f"every point has the same value, so there is {NO_FORGETTING_PHRASE}",
        FitStatus.ZERO_LIKELIHOOD: f"it is always 1 at t = {min_t:g}, so the misses there have a likelihood of 0",
    }
    masks = [mask & (curve_name != "constant") for mask in masks_by_status.values()]
    statuses = np.select(masks, list(masks_by_status), FitStatus.FITTED)
    return statuses, np.select(masks, [f"Not fitted: {reasons[status]}." for status in masks_by_status], "")


@np.errstate(all="ignore")
def _detect_steps(problem: FitProblem, values: Array) -> np.ndarray:
    """Return whether each fit starts at the ceiling and drops with at most one point on its slope.

    One point cannot determine both a slope and a position. The test is on predictions, because the size of a
    parameter depends on the curve and on the unit of t.
    """
    t, parameters = problem.t, values.T[..., None]
    # 1% of the range of log(1 + t) further on. A point is on the slope if the curve falls there at a tenth of its mean.
    later_t = np.expm1(np.log1p(t) + np.ptp(np.log1p(t), axis=1, keepdims=True) / 100)
    unclipped, later_unclipped = (
        problem.chance + (1 - problem.chance) * problem.curve.function(times, *parameters) for times in (t, later_t)
    )
    p, ceiling = unclipped.clip(0, 1), 1 - 1e-5
    total_drop = np.ptp(p, axis=1, keepdims=True)
    is_on_slope = (problem.n > 0) & (p < ceiling) & (p - later_unclipped.clip(0, 1) > total_drop / 1000)
    is_underdetermined = (p[:, 0] >= ceiling) & (is_on_slope.sum(1) <= 1)
    return np.asarray((total_drop[:, 0] > 1e-3) & (is_underdetermined | (unclipped[:, 0] > MAX_OVERSHOOT)))


def _fit_curve(curve_name: str, problem: FitProblem, group_ids: np.ndarray) -> pd.DataFrame:
    statuses, precondition_warnings = _check_preconditions(curve_name, problem)
    is_fittable = statuses == FitStatus.FITTED
    params: list[dict[str, float]] = [{} for _ in group_ids]
    warnings = [[warning] if warning else [] for warning in precondition_warnings.tolist()]
    statistics = np.full((3, len(group_ids)), np.nan)
    if is_fittable.any():
        problem = problem.select_groups(is_fittable)
        solution = optimize_parameters(problem)
        values, active_bounds = solution.values, solution.active_bounds
        if problem.curve.has_two_terms:  # The term with the larger rate comes first.
            must_swap = values[:, 1] < values[:, 3]
            for array in (values, active_bounds):
                array[must_swap, :4] = array[must_swap][:, [2, 3, 0, 1]]
        statistics[:, is_fittable] = _compute_fit_statistics(problem, solution.predictions)
        parameter_names = list(problem.curve.parameters)
        row_indices = np.flatnonzero(is_fittable)
        for row_index, row_values in zip(row_indices.tolist(), values.tolist(), strict=True):
            params[row_index] = dict(zip(parameter_names, row_values, strict=True))
        for fit_index, parameter_index in np.argwhere(active_bounds).tolist():
            side = "lower" if active_bounds[fit_index, parameter_index] < 0 else "upper"
            warnings[row_indices[fit_index]].append(
                f"{parameter_names[parameter_index]} is on its {side} bound, so the data do not settle its value."
            )
        for row_index in row_indices[_detect_steps(problem, values)].tolist():
            statuses[row_index] = FitStatus.STEP
            warnings[row_index].append("The fit is close to a step, so its parameters mean little.")
    columns: dict[str, Any] = dict(zip(("sse", "log_likelihood", "aic"), statistics, strict=True))
    return pd.DataFrame(
        {"group": group_ids, "curve": curve_name, "params": params, "warnings": warnings, "fit_status": statuses}
        | columns
    )


def _compute_fit_statistics(problem: FitProblem, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's sum of squared errors, log likelihood and AIC."""
    is_observed = problem.n > 0
    sse = np.vecdot(is_observed, (predictions - problem.y) ** 2)
    parameter_count = len(problem.curve.parameters)
    if problem.is_binomial:
        hits, misses = problem.n * problem.y, problem.n * (1 - problem.y)
        log_likelihood = np.vecdot(hits, np.log(np.where(hits > 0, predictions, 1)))
        log_likelihood += np.vecdot(misses, np.log1p(-np.where(misses > 0, predictions, 0)))
    else:  # Normal errors, whose variance is one more parameter.
        point_counts = is_observed.sum(1)
        log_likelihood = -point_counts / 2 * (np.log(2 * np.pi * np.maximum(sse / point_counts, MIN_VARIANCE)) + 1)
        parameter_count += 1
    return sse, log_likelihood, 2 * parameter_count - 2 * log_likelihood


def describe_verdict(fits: GroupFits) -> str:
    """Describe one group's ranked fits. If there is a column `close`, it decides ties instead of `delta_aic`."""
    match classify_fits(fits):
        case Verdict.WITHHELD:
            return f"No verdict, since {WITHHELD_REASON}"
        case Verdict.AT_CHANCE:
            return "At chance, with no memory to measure"
        case Verdict.NO_FORGETTING:
            return "No measurable forgetting"
        case Verdict.TOO_FEW_POINTS:
            return "Too few lags for a curve"
        case Verdict.NOT_FITTED:
            return "No curve could be fitted"
        case Verdict.RANKED:
            return describe_ranking(fits)
