"""One consistent version of a study's results, and its responses grouped into series.

A series is all participants or one run, in one condition and in one group of a split. Its name is in the column
`learner`.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Concatenate

import numpy as np
import pandas as pd

from forgetlab.analysis.levels import Where
from forgetlab.analysis.row_filter import filter_rows
from forgetlab.core.errors import UserError
from forgetlab.evaluation.spec import RUN_IDENTITY_COLUMNS
from forgetlab.services.cache import LruCache
from forgetlab.services.dataset_views import get_dataset_view
from forgetlab.services.exported_tables import load_exported_participants
from forgetlab.services.factor_table import FactorTable
from forgetlab.services.participants import load_participants
from forgetlab.services.preregistration import AuditLog, load_audit_log
from forgetlab.services.redaction import Redactor, load_redactor
from forgetlab.services.responses import load_responses
from forgetlab.services.run_status import Run, list_runs
from forgetlab.services.series_names import build_run_names, name_series
from forgetlab.services.snapshots import pin_snapshot
from forgetlab.services.studies import get_study
from forgetlab.services.study_data import get_data_version
from forgetlab.study.spec import Study
from forgetlab.tasks.base import Task

MAX_INITIAL_SERIES = 10
"""The most series that a chart shows by default."""
MAX_CACHED_STUDIES = 4
MAX_CACHED_RESPONSES = 500_000
"""The limit on the total response count of the cached studies, besides the one loaded last. Two always fit."""
MAX_MEMOIZED_VALUES = 40
"""The limit for each StudyResults."""
MAX_CACHED_SELECTIONS = 3
"""The limit for each StudyResults. Each selection holds a copy of its responses."""
MAX_GROUPS = 20
"""The most groups of a split, in a chart or a comparison."""


@dataclass(frozen=True, eq=False)
class StudyResults:
    """A study's settings, responses and runs at one data version, with a memo of the values derived from them.

    Instances and memoized values are shared between callers: copy a data frame before modifying it.
    """

    study: Study
    responses: pd.DataFrame = field(repr=False)
    """The rows of `load_responses`, including the excluded ones, without their raw replies."""
    runs: Sequence[Run] = field(default=(), repr=False)
    data_version: Hashable = None
    """None if `responses` is not a complete version of the stored study."""
    superset: StudyResults | None = field(default=None, repr=False)
    """If `responses` is one group of other results, those results. Series names and reply counts come from them."""
    question_answers: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """A column `question_NAME` for each question, indexed by participant."""
    groups: pd.DataFrame | None = field(default=None, repr=False)
    """In a result of `apply_factors`, `Selection.groups`; otherwise None."""
    selections: LruCache[StudyResults] = field(
        default_factory=partial(LruCache, MAX_CACHED_SELECTIONS), init=False, repr=False
    )
    memo: LruCache[Any] = field(default_factory=partial(LruCache, MAX_MEMOIZED_VALUES), init=False, repr=False)

    @property
    def name(self) -> str:
        return self.study.name


_results_cache = LruCache[StudyResults](
    MAX_CACHED_STUDIES, MAX_CACHED_RESPONSES, get_size=lambda results: len(results.responses)
)


def _read_study_results(study: Study, data_version: Hashable) -> StudyResults:
    question_answers = pd.DataFrame()
    if study.question:  # They are redacted, because a split puts them into the labels of charts.
        participants = load_exported_participants(study.name, include_scores=False)
        question_answers = participants.set_index("participant").filter(regex="^question_")
    responses = load_responses(study.name, include_raw_replies=False)
    return StudyResults(study, responses, list_runs(study.name), data_version, question_answers=question_answers)


def load_study_results(name: str) -> StudyResults:
    """Return the study's results in the active snapshot, or else in a new one. Each data version is loaded once."""
    with pin_snapshot() as snapshot:
        # The snapshot keeps its own reference, so that a viewer of a newer version cannot evict a page's results.
        if name not in snapshot.caches:
            stored_study, data_version = get_study(name), get_data_version(name)
            study = stored_study.study
            snapshot.caches[name] = _results_cache.get_or_compute(
                stored_study.preview_key,  # It is random, so it distinguishes same-named studies in different stores.
                partial(_read_study_results, study, data_version),
                data_version,
            )
        results: StudyResults = snapshot.caches[name]
        return results


def memoize[**P, T](function: Callable[Concatenate[StudyResults, P], T]) -> Callable[Concatenate[StudyResults, P], T]:
    """Cache the function's return values on its first argument, keyed by the repr of the other arguments."""

    @wraps(function)
    def call_memoized(results: StudyResults, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, repr(args), repr(kwargs))
        value: T = results.memo.get_or_compute(key, lambda: function(results, *args, **kwargs))
        return value

    return call_memoized


@dataclass(frozen=True)
class StudyProvenance:
    """How a study's responses were collected. Only the HTML report needs it, so it is loaded separately."""

    participants: pd.DataFrame
    audit_log: AuditLog
    redactor: Redactor


@memoize
def load_provenance(results: StudyResults) -> StudyProvenance:
    """Raise UserError if the study has changed since `results` was loaded, which one `pin_snapshot` block prevents."""
    name = results.name
    with pin_snapshot():
        if get_data_version(name) != results.data_version:
            raise UserError(f"The study {name!r} changed after its results were loaded; request the report again.")
        return StudyProvenance(load_participants(name), load_audit_log(name), load_redactor(name))


def list_run_identity_columns(*, without: Sequence[str]) -> list[str]:
    """Return the columns on which two runs agree if they differ only in the columns `without`."""
    if "memory" in without:
        without = [*without, "memory_version"]
    return [column for column in RUN_IDENTITY_COLUMNS if column not in without]


@memoize
def load_included_responses(results: StudyResults) -> pd.DataFrame:
    """Return the responses that are not excluded, with the column `learner`."""
    responses = drop_filler_duplicates(results.study, results.responses)
    return _assign_series(results, filter_rows(responses, responses["excluded"].isna()))


@memoize
def load_sequence_rows(results: StudyResults, task: str) -> pd.DataFrame:
    """Return every step of a drift task's sequences that have an included step, with the column `learner`.

    Excluded steps are kept because the subject saw their outcomes.
    """
    rows = drop_filler_duplicates(results.study, results.responses[results.responses["task"] == task])
    sequence_keys = [rows[column].fillna(0) for column in ("participant", "run", "script")]
    return _assign_series(results, rows[rows["excluded"].isna().groupby(sequence_keys).transform("any")])


def _assign_series(results: StudyResults, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(learner=name_series(rows, load_run_names(results)))


@memoize
def load_run_names(results: StudyResults) -> dict[int, str]:
    """Name every run that has responses, even if all are excluded, so that a run has one name throughout."""
    if results.superset:
        return load_run_names(results.superset)
    keys = results.responses[["run", "task"]].reset_index(drop=True)
    rows = results.responses.take(keys.dropna(subset="run").drop_duplicates().index.to_numpy())
    all_names = build_run_names(results.study, rows.drop_duplicates("run").set_index("run"))
    plotted_runs = drop_filler_duplicates(results.study, rows).drop_duplicates("run")
    return all_names | build_run_names(results.study, plotted_runs.set_index("run"))


def drop_filler_duplicates(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """In a task without waits, runs that differ only in `filler` answer alike: keep the one with the least filler."""
    if rows["filler"].nunique() < 2:
        return rows
    tasks_with_waits = [label for label, task in study.get_tasks_by_label().items() if len(task.list_waits_s()) > 1]
    min_filler = rows.groupby(list_run_identity_columns(without=["filler"]), dropna=False)["filler"].transform("min")
    return rows[rows["task"].isin(tasks_with_waits) | ~(rows["filler"] > min_filler).fillna(False)]


@dataclass(frozen=True)
class SeriesFilter:
    hidden: tuple[str, ...] = ()
    """The names of the series to omit."""
    matched: bool = False
    """Whether to keep only the scripts that participants took."""
    where: Where = ()
    """The responses to keep."""
    by: tuple[str, ...] = ()
    """The columns that split each series."""


ALL_SERIES = SeriesFilter()


@memoize
def get_factor_table(results: StudyResults) -> FactorTable:
    return FactorTable(
        results.study, drop_filler_duplicates(results.study, results.responses), results.question_answers
    )


def apply_factors(results: StudyResults, task: str, series_filter: SeriesFilter) -> StudyResults:
    """Return the task's results under `series_filter.where` and `.by`, for any analysis to use in place of `results`.

    A result of this function is returned unchanged. Raise UserError for an unknown column or value, and for a split
    into more than MAX_GROUPS groups.
    """
    where, by = series_filter.where, series_filter.by
    if not (where or by) or results.groups is not None:
        return results

    def select_results() -> StudyResults:
        selection = get_factor_table(results).select_rows(task, where, by, max_groups=MAX_GROUPS)
        selection = selection.rename_groups(get_dataset_view(results.study).group_labels)
        return replace(results, responses=selection.rows, data_version=None, superset=results, groups=selection.groups)

    return results.selections.get_or_compute((task, where, by), select_results)


def get_group_values(results: StudyResults, label: str, reserved_names: Collection[str]) -> dict[str, Any]:
    """Return the group's value in each column of the split. `factor_` goes before one of `reserved_names`."""
    if results.groups is None or results.groups.columns.empty:
        return {}
    (values,) = results.groups.loc[[label]].astype(object).where(pd.notna, None).to_dict("records")
    return {f"factor_{name}" if name in reserved_names else str(name): value for name, value in values.items()}


def select_task_rows(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> pd.DataFrame:
    """Return the task's included responses that pass `series_filter`, with the column `learner`."""
    rows = _load_task_rows(apply_factors(results, task, series_filter), task).copy(deep=False)
    if series_filter.matched:
        rows = filter_rows(rows, rows["script"].isin(rows.loc[rows["run"].isna(), "script"].unique()))
    return filter_rows(rows, ~rows["learner"].isin(series_filter.hidden)) if series_filter.hidden else rows


@memoize
def _load_task_rows(results: StudyResults, task: str) -> pd.DataFrame:
    rows = load_included_responses(results)
    return filter_rows(rows, rows["task"] == task)


@memoize
def select_first_rows(results: StudyResults, task: str, series_filter: SeriesFilter, /) -> pd.DataFrame:
    """Return the first row of each series in `select_task_rows`."""
    rows = select_task_rows(results, task, series_filter)
    return rows.take(np.flatnonzero(~rows["learner"].duplicated()))


def list_series(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> list[str]:
    return select_first_rows(results, task, series_filter)["learner"].tolist()


def list_human_series(results: StudyResults, task: str, series_filter: SeriesFilter = ALL_SERIES) -> list[str]:
    rows = select_first_rows(results, task, series_filter)
    return rows.loc[rows["run"].isna(), "learner"].tolist()


@memoize
def get_default_time_column(results: StudyResults, task: Task) -> str:
    """Return "delay_s" if participants wait for a test or their imported file had no lags, and otherwise "lag"."""
    has_values = select_task_rows(results, task.label)[["lag", "delay_s"]].notna().any()
    return "delay_s" if has_values["delay_s"] and (len(task.list_waits_s()) > 1 or not has_values["lag"]) else "lag"
