"""The pooled fits of several tasks and groups of responses, as one tidy table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from forgetlab.analysis.clustering import is_foil
from forgetlab.analysis.reply_counts import ALL_EXCLUDED_WARNING, REPLY_SUMMARY_COLUMNS, SERIES_KEYS
from forgetlab.analysis.retention.curves import CURVES, get_curve
from forgetlab.core.errors import UserError
from forgetlab.services.curve_estimates import tabulate_curve_fits
from forgetlab.services.curve_fits import FitOptions, fit_pooled_curves, select_best_curve
from forgetlab.services.factors import select_responses
from forgetlab.services.intervals import list_interval_columns
from forgetlab.services.reply_counts import summarize_task_replies
from forgetlab.services.results import SeriesFilter, StudyResults, select_task_rows

SERIES_COLUMNS = ("task", "learner", "condition", "population", "run", "model", "memory", "wording")
"""Each is constant within a task's series, so grouping by it changes nothing."""
LEADING_COLUMNS = frozendict(curve="str", n="Int64", aic="float", floor="float")
TRAILING_COLUMNS = frozendict(
    dict.fromkeys([*list_interval_columns("half_life"), "max_time"], "float")
    | {"verdict": "str", "warnings": "str"}
    | REPLY_SUMMARY_COLUMNS
)


def _tabulate_task(results: StudyResults, options: FitOptions, group_columns: Sequence[str]) -> Iterator[pd.DataFrame]:
    rows = select_task_rows(results, options.task.label)
    groups = [results]
    if group_columns:
        groups = [
            replace(results, responses=group_rows.drop(columns="learner"), superset=results)
            for _, group_rows in rows.groupby(list(group_columns), dropna=False)
        ]
    # One curve for all groups, so that their parameters can be compared.
    fits = [pooled.fits for group in groups if (pooled := fit_pooled_curves(group, options)) and len(pooled.fits)]
    if fits and not options.curve:
        options = replace(options, curve=select_best_curve(pd.concat(fits)))
    summary, fitted_series = summarize_task_replies(results, options.task.label), set[str]()
    for group in groups:
        group_rows = select_task_rows(group, options.task.label)
        first_rows = group_rows[~is_foil(group_rows)].drop_duplicates("learner")
        labels = first_rows[[*SERIES_COLUMNS, *group_columns]].set_axis(first_rows["learner"].tolist())
        table = tabulate_curve_fits(group, options).drop(columns="task").set_index("learner")
        if len(table):
            fitted_series.update(table.index)
            yield labels.join(table, how="inner").join(summary[list(REPLY_SUMMARY_COLUMNS)])
    unfitted = summary[(summary["excluded_share"] > 0) & ~summary.index.isin(fitted_series)]
    if len(unfitted):
        series = results.responses.drop_duplicates(list(SERIES_KEYS))
        run_labels = series[[*SERIES_KEYS, "population", "model", "memory", "wording"]]
        yield unfitted.reset_index().merge(run_labels).assign(n=0, warnings=ALL_EXCLUDED_WARNING)


def tabulate_grouped_fits(
    results: StudyResults, task_options: Sequence[FitOptions], series_filter: SeriesFilter
) -> pd.DataFrame:
    """Return the rows of `tabulate_curve_fits` for each of `task_options` and each group of a resolved filter."""
    if series_filter.where or series_filter.by:
        results = replace(
            results, responses=select_responses(results, series_filter), data_version=None, superset=results
        )
    group_columns = [column for column in series_filter.by if column not in (*SERIES_COLUMNS, "outdated")]
    all_parameters = {*get_curve(name, asymptote=True).parameters for name in CURVES}
    reserved_columns = {*LEADING_COLUMNS, *TRAILING_COLUMNS, *(*list_interval_columns(name) for name in all_parameters)}
    for column in reserved_columns.intersection(group_columns):
        raise UserError(f"The fits have a column {column!r} of their own, so `by` cannot include it.")
    tables = [*_tabulate_task(results, options, group_columns) for options in task_options]
    label_columns = [*SERIES_COLUMNS, *group_columns]
    empty_labels = results.responses.iloc[:0].assign(learner=pd.Series(dtype="str"))[label_columns]
    table = pd.concat(tables, ignore_index=True) if tables else empty_labels
    # A requested curve has its columns even if no series could be fitted.
    requested_curves = [get_curve(options.curve, options.asymptote) for options in task_options if options.curve]
    parameters = [*(*curve.parameters for curve in requested_curves), *table.columns.intersection(list(all_parameters))]
    parameter_columns = dict.fromkeys([*list_interval_columns(name) for name in parameters], "float")
    dtypes = dict(LEADING_COLUMNS) | parameter_columns | dict(TRAILING_COLUMNS)
    return table.reindex(columns=[*label_columns, *dtypes]).astype(dtypes)
