"""Runs compared with participants, and with each other, on the probes that both answered."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from forgetlab.analysis.equivalence import OVERALL_MEASURES, Difference, compute_difference, match_probes, select_probes
from forgetlab.analysis.reply_counts import REPLY_SUMMARY_COLUMNS
from forgetlab.analysis.retention.reference_curves import compute_relative_errors
from forgetlab.analysis.retention.verdicts import Verdict, classify_fits
from forgetlab.analysis.selection import GROUP_COLUMN, HUMAN_GROUP_COLUMN
from forgetlab.core.errors import UserError
from forgetlab.datasets.published import load_published_curves
from forgetlab.services.curve_fits import PooledFits
from forgetlab.services.intervals import list_interval_columns, name_interval
from forgetlab.services.references import REFERENCE_DEFAULTS, MatchedRun, tabulate_references
from forgetlab.services.reply_counts import get_reply_summary, list_withheld_series, summarize_task_replies
from forgetlab.services.results import (
    ALL_SERIES,
    SeriesFilter,
    StudyResults,
    apply_factors,
    get_group_values,
    list_run_identity_columns,
    memoize,
    select_task_rows,
)
from forgetlab.services.run_status import list_runs

MAIN_MEASURES = ("distance", "level", "shape")
PROBE_COLUMNS = ("participant", "script", "trial", "target", "item", "x", "correct", "foil", "target_in_context")
RUN_ATTRIBUTES = ("condition", "run", "model", "memory", "wording")
DIFFERENCE_COLUMNS = frozenset(
    {
        *("task", "learner", *RUN_ATTRIBUTES, "verdict", "scripts", "people", "by_lag", "active"),
        *(*list_interval_columns(name) for name in OVERALL_MEASURES),
        *REPLY_SUMMARY_COLUMNS,
        *REFERENCE_DEFAULTS,
    }
)


@dataclass(frozen=True)
class SeriesProbes:
    """One task's scored probes, grouped by series."""

    rows: dict[str, pd.DataFrame]
    attributes: pd.DataFrame
    """Each series' first response, indexed by series name, with "" for missing values."""
    is_by_test: bool
    """Whether `x` is the number of the test, and not the lag."""

    def select_runs(self) -> pd.DataFrame:
        return self.attributes[self.attributes["population"] == "model"]

    def select_humans(self) -> pd.DataFrame:
        return self.attributes[self.attributes["population"] == "human"]

    def find_human_rows(self, condition: str, human_group: str) -> pd.DataFrame | None:
        """Return the probes of the participants in `condition` and `human_group`, or None if there are none."""
        humans = self.select_humans()
        humans = humans[(humans["condition"] == condition) & (humans[HUMAN_GROUP_COLUMN] == human_group)]
        return None if humans.empty else self.rows[humans.index[0]]

    def find_compared_rows(self, series: str) -> pd.DataFrame | None:
        """Return the probes of the participants in the condition and group of `series`, or None if there are none."""
        attributes = self.attributes.loc[series]
        return self.find_human_rows(str(attributes["condition"]), str(attributes[HUMAN_GROUP_COLUMN]))

    def compute_human_difference(self, series: str, scripts: pd.Index | None = None) -> Difference | None:
        """Return `series` minus the participants of its condition and group, on `scripts` or on all.

        Return None if no probe matches.
        """
        human_rows = self.find_compared_rows(series)
        if human_rows is None:
            return None
        if scripts is not None:
            human_rows = human_rows[human_rows["script"].isin(scripts)]
        return compute_difference(human_rows, self.rows[series])


@memoize
def group_probes_by_series(results: StudyResults, task: str) -> SeriesProbes:
    is_by_test = results.study.get_tasks_by_label()[task].time_column == "test"
    rows = select_task_rows(results, task)
    rows = select_probes(rows, is_by_test=is_by_test and len(rows) > 0)
    # The copy consolidates the columns, of which an import may have hundreds.
    attributes = rows.drop_duplicates("learner").set_index("learner").astype(object).fillna("").copy()
    if results.groups is None:
        attributes[[GROUP_COLUMN, HUMAN_GROUP_COLUMN]] = ""
    groups = rows.filter(PROBE_COLUMNS).groupby(rows["learner"], sort=False)
    return SeriesProbes({str(series): series_rows for series, series_rows in groups}, attributes, is_by_test)


def get_verdict(results: StudyResults, task: str, series: str, difference: Difference) -> str | None:
    """Apply the study's margin and primary measure, or return None if the verdict of `series` is withheld."""
    if series in list_withheld_series(results, task):
        return None
    return difference.get_verdict(results.study.analysis.margin, results.study.analysis.primary)


def extract_measures(difference: Difference, names: Iterable[str] = MAIN_MEASURES) -> dict[str, float]:
    """Return the value and the 95% interval of each overall measure in `names`, by column."""
    return {**name_interval(name, difference.get_interval(name)) for name in names}


@memoize
def rank_runs(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> dict[str, Difference]:
    """Return each run's difference from participants by series name, in order of increasing distance.

    Each group of a split is ranked separately. Runs without a verdict come last.
    """
    results = apply_factors(results, task, series_filter)
    probes = group_probes_by_series(results, task)
    differences = {
        series: difference
        for series in probes.select_runs().index
        if series not in series_filter.hidden and (difference := probes.compute_human_difference(series))
    }
    withheld_series = list_withheld_series(results, task)
    group_labels = [""] if results.groups is None else list(results.groups.index)

    def get_rank(series: str) -> tuple[int, bool, float]:
        group_index = group_labels.index(probes.attributes.at[series, GROUP_COLUMN])
        return group_index, series in withheld_series, differences[series].get_interval("distance")[0]

    return {series: differences[series] for series in sorted(differences, key=get_rank)}


def tabulate_differences(
    results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES
) -> list[dict[str, object]]:
    """Return a row for each of `rank_runs`, and then for each run whose exclusions left no matched probe.

    The keys are those of `forgetlab compare --json`, without the references. A split adds one for each of its columns.
    """
    results = apply_factors(results, task, series_filter)
    attributes = group_probes_by_series(results, task).attributes
    rows = []
    for series, difference in rank_runs(results, task, series_filter).items():
        by_lag = difference.tabulate_by_x().rename(columns={"x": "lag"}).astype(object).where(pd.notna, None)
        row: dict[str, object] = {
            "task": task,
            "learner": series,
            **{name: attributes.at[series, name] or None for name in RUN_ATTRIBUTES},
            **get_group_values(results, str(attributes.at[series, GROUP_COLUMN]), DIFFERENCE_COLUMNS),
            "verdict": get_verdict(results, task, series, difference),
            "scripts": difference.scripts,
            "people": difference.units,
            **extract_measures(difference, OVERALL_MEASURES),
            "by_lag": by_lag.to_dict("records"),
            **get_reply_summary(results, task, series),
        }
        rows.append(row)
    return [*rows, *_tabulate_unmatched_runs(results, task, series_filter)]


def _tabulate_unmatched_runs(
    results: StudyResults, task: str, series_filter: SeriesFilter
) -> Iterator[dict[str, object]]:
    summary = summarize_task_replies(results, task)
    probes = group_probes_by_series(results, task)
    summary = summary[
        (summary["excluded_share"] > 0)
        & ~summary.index.isin([*rank_runs(results, task, series_filter), *series_filter.hidden])
    ]
    if summary.empty:
        return
    run_labels = results.responses.drop_duplicates("run")[["run", "model", "memory", "wording"]]
    for run in summary.reset_index().merge(run_labels).astype(object).where(pd.notna, None).to_dict("records"):
        if probes.find_human_rows(run["condition"] or "", run.get(HUMAN_GROUP_COLUMN, "")) is None:
            continue
        yield {
            **{name: run[name] for name in ("task", "learner", *RUN_ATTRIBUTES)},
            **get_group_values(results, run.get(GROUP_COLUMN, ""), DIFFERENCE_COLUMNS),
            "verdict": None,
            "scripts": 0,
            "people": 0,
            **dict.fromkeys([*list_interval_columns(name) for name in OVERALL_MEASURES], math.nan),
            "by_lag": [],
            **get_reply_summary(results, task, run["learner"]),
        }


def tabulate_comparison(
    results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES
) -> list[dict[str, object]]:
    """Return the rows of `tabulate_differences`, each with the references for its distance."""
    results = apply_factors(results, task, series_filter)
    probes = group_probes_by_series(results, task)
    run_ids = probes.attributes["run"]
    runs = {
        series: MatchedRun(run_ids[series], match_probes(human_rows, probes.rows[series]))
        for series in rank_runs(results, task, series_filter)
        if (human_rows := probes.find_compared_rows(series)) is not None
    }
    references = tabulate_references(results, task, runs)
    rows = tabulate_differences(results, task, series_filter)
    return [{**row, **references.get(str(row["learner"]), REFERENCE_DEFAULTS)} for row in rows]


def compare_with_humans(results: StudyResults, series_filter: SeriesFilter = ALL_SERIES) -> pd.DataFrame:
    """Return a row for each task, group and run, the closest first. Raise UserError if there is none."""
    rows = [*tabulate_comparison(results, task, series_filter) for task in results.study.get_tasks_by_label()]
    if not rows:
        raise UserError(
            "No probe with a right answer has been answered by both a person and a model; "
            "see `forgetlab run` and `forgetlab gamma`."
        )
    return mark_active_runs(results, pd.DataFrame(rows))


def mark_active_runs(results: StudyResults, table: pd.DataFrame) -> pd.DataFrame:
    """Add the column `active`. It is read anew, since a run can be superseded without a new data version."""
    active_ids = [run.id for run in list_runs(results.name) if run.listed or run.plan.imported]
    return table.assign(active=table["run"].isin(active_ids))


def compare_wordings(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> pd.DataFrame:
    """Return a row for each pair of runs that differ only in `wording`: the second minus the first.

    `verdict` and `other_verdict` compare the two runs with participants, and are missing where no probe matches or
    the verdict is withheld.
    """
    results = apply_factors(results, task, series_filter)
    probes = group_probes_by_series(results, task)
    runs = probes.select_runs()
    runs = runs[~runs.index.isin(series_filter.hidden)]
    rows = []
    variant_keys = ["condition", GROUP_COLUMN, *list_run_identity_columns(without=["wording"])]
    for _, variants in runs.groupby(variant_keys, sort=False):
        for first, second in combinations(variants.index, 2):
            if difference := compute_difference(probes.rows[first], probes.rows[second]):
                row = {"learner": first, "other_wording": runs.at[second, "wording"], **extract_measures(difference)}
                for column, series in (("verdict", first), ("other_verdict", second)):
                    human_difference = probes.compute_human_difference(series)
                    row[column] = get_verdict(results, task, series, human_difference) if human_difference else None
                rows.append(row)
    return pd.DataFrame(rows)


def compare_with_reference_curves(pooled: PooledFits) -> dict[str, dict[str, float]]:
    """Return the relative error from each published curve, for each series that is above chance and forgets."""
    return {
        str(series): compute_relative_errors(points, load_published_curves())
        for series, points in pooled.points.groupby("learner", sort=False)
        if series not in pooled.at_chance
        and classify_fits(pooled.fits[pooled.fits["learner"] == series]) is Verdict.RANKED
    }
