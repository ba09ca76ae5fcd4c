"""The methods of `Study` that analyse its responses."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
lazy import altair as alt

from forgetlab.analysis.drift.fitting import fit_gamma
from forgetlab.analysis.reply_counts import WITHHELD_REASON, VerdictStatus
from forgetlab.analysis.retention.curves import CURVES
from forgetlab.api.arguments import OneOrMore, to_columns, to_list, to_where
from forgetlab.api.messages import translate_errors, translate_message
from forgetlab.api.study_base import StudyBase
from forgetlab.core.errors import UserError, create_unknown_name_error
from forgetlab.services.comparison import compare_with_humans
from forgetlab.services.curve_fits import FitOptions
from forgetlab.services.factors import (
    count_selected_replies,
    describe_pooled_factors,
    fit_selected_responses,
    get_default_split,
    resolve_series_filter,
)
from forgetlab.services.grouped_fits import tabulate_grouped_fits
from forgetlab.services.reply_counts import summarize_study_replies
from forgetlab.services.results import (
    SeriesFilter,
    StudyResults,
    get_default_time_column,
    list_series,
    load_study_results,
)
from forgetlab.tasks.base import AnalysisType, Task
lazy from forgetlab.charts.curves import AXES
lazy from forgetlab.reports.comparison import ComparisonOptions, build_comparison_chart
lazy from forgetlab.reports.tuning import select_hidden_series

CHART_WIDTH = 640


def _require_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    if value not in list(choices):
        raise create_unknown_name_error(parameter, str(value), choices)


def _select_curve_tasks(results: StudyResults, label: str | None) -> list[Task]:
    tasks = results.study.get_tasks_by_label()
    if label is not None:
        _require_choice("task", label, tasks)
        tasks = {label: tasks[label]}
    curve_tasks = [task for task in tasks.values() if task.has_curve]
    if not curve_tasks:
        raise UserError(
            f"There is no forgetting curve in {', '.join(map(repr, tasks))}; for a drift task, call "
            "`study.fit_gamma()`, and for any task, `study.write_report()`."
        )
    return curve_tasks


def _build_fit_options(
    results: StudyResults, task: Task, curve: str | None, method: str, asymptote: bool, time: str | None
) -> FitOptions:
    curve, time = curve or results.study.analysis.curve or None, time or get_default_time_column(results, task)
    if curve is not None:
        _require_choice("curve", curve, CURVES)
    _require_choice("method", method, ("mle", "lse"))
    _require_choice("time column", time, ("lag", "delay_s"))
    return FitOptions(task, curve=curve, method=method, asymptote=asymptote, time=time)


def _list_hidden_series(
    results: StudyResults, task: Task, series_filter: SeriesFilter, requested_series: list[str]
) -> tuple[str, ...]:
    all_series = list_series(results, task.label, series_filter)
    if not (requested_series and all_series):
        return select_hidden_series(results, task, series_filter)
    for series in requested_series:
        _require_choice("series", series, all_series)
    return tuple(series for series in all_series if series not in requested_series)


def _resolve_table_filter(
    results: StudyResults, where: Mapping[str, Any] | None, by: OneOrMore[str] | None
) -> SeriesFilter:
    """Resolve a method's arguments, and warn if `by` was omitted and an imported study's conditions are pooled."""
    series_filter = resolve_series_filter(results, to_where(where), to_columns(by))
    if by is None and (message := describe_pooled_factors(results, series_filter)):
        warnings.warn(translate_message(message), stacklevel=4)  # Above the method and translate_errors.
    return series_filter


def warn_about_replies(results: StudyResults, task: str | None = None) -> None:
    """Warn of excluded replies and several backends, for a method of `Study` whose result has no columns for them."""
    summary = summarize_study_replies(results)
    if task is not None:
        summary = summary[summary["task"] == task]
    masks_by_problem = {
        "Some replies are excluded": summary["excluded_share"] > 0,
        f"No verdict, since {WITHHELD_REASON}": summary["verdict_status"] == VerdictStatus.WITHHELD,
        "The replies came from several backends": summary["backends"].map(len) > 0,
    }
    sentences = [
        f"{problem}: {'; '.join(summary.loc[mask, 'learner'].unique())}."
        for problem, mask in masks_by_problem.items()
        if mask.any()
    ]
    if sentences:  # The stack level is above the method and translate_errors.
        warnings.warn(f"{' '.join(sentences)} See `study.count_replies()`.", stacklevel=4)


class AnalysisMethods(StudyBase):
    @translate_errors()
    def count_replies(self, *, where: Mapping[str, Any] | None = None, by: OneOrMore[str] = ()) -> pd.DataFrame:
        """Count each run's replies that were refused, truncated or unparsed, and are therefore excluded.

        Args:
            where: As in `fit_curves`.
            by: Columns whose values are counted separately. `verdict_status` is always that of the whole run.

        Returns:
            A row for each task, condition and run (`learner`). `replies`, `refused`, `truncated` and `unparsed` count
            replies, so a recalled list counts once. `accuracy` leaves the exclusions out, and
            `accuracy_excluded_wrong` counts them wrong. `verdict_status` is "withheld" if `excluded_share` is over
            5%, and else "allowed". `outdated` names a known fault in how the run was measured. If the run had several
            backends, `backends` lists each one's `replies` and `accuracy`.

        Example:
            >>> study.count_replies()[["learner", "replies", "refused", "verdict_status"]]
        """
        results = load_study_results(self.name)
        return count_selected_replies(results, resolve_series_filter(results, to_where(where), to_columns(by)))

    @translate_errors()
    def fit_curves(
        self,
        by: OneOrMore[str] | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        task: str | None = None,
        curve: str | None = None,
        method: str = "mle",
        asymptote: bool = False,
        time: str | None = None,
    ) -> pd.DataFrame:
        """Fit a forgetting curve to the participants and to each run, with the intervals of Compare's Fits view.

        Tasks, conditions and runs are always fitted separately, and excluded responses are left out. For every
        curve's AIC, as `forgetlab fit` prints it, call `forgetlab.fit_curves(study.load_responses())`.

        Args:
            by: Columns of `load_responses`, or `question_NAME`, whose values are also fitted separately.
            where: Use only the responses with these values, as in `{"phase": "final", "lag": [0, 3]}`. None stands for
                a missing value. A model's response has the factors of the participants who took the same script.
            task: Only the task with this label.
            curve: Such as "power" or "exponential". By default the study's `analysis.curve`, or else each task's
                best curve by summed AIC.
            method: "mle" (likelihood) or "lse" (least squares).
            asymptote: Whether to add a fitted constant.
            time: "lag" or "delay_s". By default "delay_s" if participants wait for a test, and otherwise "lag".

        Returns:
            A row for each task, series (`learner`) and group: `curve`, `n`, `aic`, `floor`, and each parameter and
            `half_life` with its 95% bootstrap interval in `_low` and `_high`, then `verdict` and `warnings`. A
            half-life beyond `max_time` is infinite. A series at chance has only a warning. A run's rows also have the
            columns of `count_replies`.

        Example:
            >>> study.fit_curves(by="group", curve="power")[["learner", "group", "b", "b_low", "b_high"]]
        """
        results = load_study_results(self.name)
        task_options = [
            _build_fit_options(results, curve_task, curve, method, asymptote, time)
            for curve_task in _select_curve_tasks(results, task)
        ]
        return tabulate_grouped_fits(results, task_options, _resolve_table_filter(results, where, by))

    @translate_errors()
    def fit_gamma(self, by: OneOrMore[str] | None = None, *, where: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Fit the discount of past outcomes in the study's drift tasks, as `forgetlab gamma --study` does.

        Args:
            by: Columns of `load_responses` whose values are fitted separately, besides tasks, conditions and runs.
            where: As in `fit_curves`. The other steps of a selected sequence still inform the filter.

        Returns:
            The table of `forgetlab.fit_gamma`: a row for each group, with `gamma`, `gamma_low` and `gamma_high`.

        Raises:
            UserError: If the study has no responses to a drift task.

        Example:
            >>> study.fit_gamma(by="participant")
        """
        results = load_study_results(self.name)
        tasks = results.study.get_tasks_by_label()
        drift_labels = [label for label, task in tasks.items() if task.analysis_type is AnalysisType.DRIFT]
        if not results.responses["task"].isin(drift_labels).any():
            raise UserError(f"The study {self.name!r} has no responses to a drift task (die or gaussian).")
        return fit_selected_responses(results, _resolve_table_filter(results, where, by), fit_gamma)

    @translate_errors()
    def compare_with_humans(
        self, *, where: Mapping[str, Any] | None = None, by: OneOrMore[str] | None = None
    ) -> pd.DataFrame:
        """Compare every run with the participants, on the probes that both answered, as `forgetlab compare` does.

        Args:
            where: As in `fit_curves`.
            by: Columns that split the responses. A run is compared only with the participants of the same group.

        Returns:
            A row for each task, group and run, the closest first, with the keys of `forgetlab compare --json`:
            `verdict`, and `distance`, `level`, `shape` and `agreement`, each with its 95% interval in `_low` and
            `_high`. `by_lag` holds the difference at each lag. A difference is the model's accuracy minus people's.
            `verdict` is about equivalence within the study's margin, and makes no claim of human-likeness.
            The columns of `count_replies` follow, and then the references for `distance`. `human_likeness` is
            "human-like" if `distance` is within `ceiling_p95`, the 95th percentile between two samples of people,
            and reliably below `constant`. `reader_verdict` is "closer" if it is reliably below `reader_distance`,
            that of the perfect reader with the same memory on `reader_scripts` scripts; no run is stored for that.
            All three verdicts are missing where `verdict_status` is "withheld".

        Raises:
            UserError: If no probe was answered by both a participant and a model.

        Example:
            >>> study.compare_with_humans()[["memory", "distance", "human_likeness", "reader_verdict", "verdict"]]
        """
        results = load_study_results(self.name)
        return compare_with_humans(results, _resolve_table_filter(results, where, by))

    @translate_errors()
    def plot_curves(
        self,
        task: str | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        by: OneOrMore[str] | None = None,
        series: OneOrMore[str] | None = None,
        curve: str | None = None,
        method: str = "mle",
        asymptote: bool = False,
        time: str | None = None,
        axes: str = "linear",
        matched: bool = False,
        literature: bool = False,
    ) -> alt.LayerChart | alt.VConcatChart:
        """Plot accuracy, its 95% intervals and the fitted curves, as the Compare page does.

        Args:
            task: The task's label. Required if several tasks have a forgetting curve.
            where: As in `fit_curves`.
            by: Columns that split each series. By default an imported study's conditions; `[]` pools them.
            series: The names of the series to draw, such as "People" or "People · group=fast". By default all, or if
                there are more than ten, the participants and the winners of `tune` first.
            curve: As in `fit_curves`.
            method: As in `fit_curves`.
            asymptote: As in `fit_curves`.
            time: As in `fit_curves`.
            axes: "linear", "log" or "log-log".
            matched: Use only the scripts that participants took.
            literature: Add the published human curve for this kind of task, which was measured on other stimuli.

        Returns:
            An Altair chart. A notebook displays it, and `save` writes it as SVG, PNG, PDF or HTML.

        Example:
            >>> study.plot_curves(axes="log").save("curves.svg")
        """
        results = load_study_results(self.name)
        curve_task, *other_tasks = _select_curve_tasks(results, task)
        if other_tasks:
            labels = ", ".join(repr(candidate.label) for candidate in (curve_task, *other_tasks))
            raise UserError(f"The study {self.name!r} has several tasks with a curve; give `task` as one of {labels}.")
        _require_choice("kind of axes", axes, AXES)
        fit_options = _build_fit_options(results, curve_task, curve, method, asymptote, time)
        if literature and not (curve_task.published and fit_options.time == "lag"):
            raise UserError(f"There is no published curve over {fit_options.time} for {curve_task.label!r}.")
        columns = get_default_split(results, curve_task.label) if by is None else to_columns(by)
        series_filter = resolve_series_filter(results, to_where(where), columns)
        hidden_series = _list_hidden_series(results, curve_task, series_filter, to_list(series))
        if hidden_series and series is None:
            message = f"The chart omits {len(hidden_series)} series; choose which to draw with `series`."
            warnings.warn(message, stacklevel=3)  # Above the frame of translate_errors.
        warn_about_replies(results, curve_task.label)
        fit_options = replace(fit_options, series_filter=replace(series_filter, hidden=hidden_series, matched=matched))
        options = ComparisonOptions(**vars(fit_options), axes=axes, literature=literature)
        chart = build_comparison_chart(results, options)
        # The app fits the whole chart to its container. Here `width` is that of the plot, and the legend adds to it.
        return chart.properties(width=CHART_WIDTH, autosize="pad")
