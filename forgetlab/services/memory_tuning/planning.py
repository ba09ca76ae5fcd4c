"""Validating a request, and choosing its model and scripts. Nothing is evaluated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from forgetlab.analysis.levels import Where, format_levels
from forgetlab.analysis.selection import GROUP_COLUMN
from forgetlab.core.errors import StoreUnavailableError, UserError
from forgetlab.datasets.catalog import DATASETS
from forgetlab.models.spec import PERFECT_READER
from forgetlab.services.datasets import load_dataset_study
from forgetlab.services.factors import describe_where
from forgetlab.services.memory_search.datasets import Half
from forgetlab.services.memory_search.families import MemoryFamily, parse_family
from forgetlab.services.memory_tuning.filters import get_filter_table, has_column, resolve_filters
from forgetlab.services.memory_tuning.request import (
    MODEL_REPORT_SCRIPTS,
    READER_REPORT_SCRIPTS,
    TuningObjective,
    TuningRequest,
)
from forgetlab.services.memory_tuning.targets import TuningTarget
from forgetlab.services.progress import ProgressCallback
from forgetlab.services.results import SeriesFilter, StudyResults, apply_factors, get_factor_table, load_study_results
from forgetlab.services.runs import build_model_sweeps
from forgetlab.services.search import index_sweeps_by_label
from forgetlab.study.sweeps import ModelSweep

MAX_SEARCH_SCRIPTS = 100


@dataclass(frozen=True)
class TargetScripts:
    target: TuningTarget
    tuning: Sequence[int]
    confirmation: Sequence[int]
    """The first of `tuning`."""
    report: Sequence[int]
    """Held-out scripts."""


@dataclass(frozen=True)
class TuningPlan:
    """One search: of the whole request, or of one group of its split."""

    request: TuningRequest
    families: Sequence[MemoryFamily]
    scripts: Sequence[TargetScripts]
    group: Where
    """The group's one value in each column of `request.by`."""

    @property
    def model(self) -> ModelSweep:
        return self.scripts[0].target.model

    @property
    def reports_rivals(self) -> bool:
        """Whether other families are reported beside the winner. It is free for the reader, and the aim of accuracy."""
        return self.model.is_baseline or self.request.objective is TuningObjective.ACCURACY


def load_target_results(name: str, on_progress: ProgressCallback | None = None) -> StudyResults:
    """Return the results of the study `name`. If there is none and a public data set has that name, load it."""
    try:
        return load_study_results(name)
    except UserError as error:
        if name not in DATASETS or isinstance(error, StoreUnavailableError):
            raise
    return load_study_results(load_dataset_study(name, on_progress))


def _list_models(studies: Sequence[StudyResults], label: str) -> list[ModelSweep]:
    """Return the model's sweep in each study. A study that lacks it takes that of the first one that has it."""
    sweep_indexes = [index_sweeps_by_label(results.study) for results in studies]
    label = label or next((name for sweeps in sweep_indexes for name in sweeps), "")
    if not label.strip():
        raise UserError(
            f"The study {studies[0].name!r} has no models; name one with --model, such as {PERFECT_READER}."
        )
    stored_sweeps = [sweeps[label] for sweeps in sweep_indexes if label in sweeps]
    first_sweep = (stored_sweeps or build_model_sweeps([label]))[0]
    return [
        sweeps[label] if label in sweeps and sweeps[label].server == first_sweep.server else first_sweep
        for sweeps in sweep_indexes
    ]


def list_column_levels(study_names: Sequence[str], column: str, objective: TuningObjective) -> list[str]:
    """Return the values of `column` in the first study that has it. Raise UserError if none has."""
    tables = [get_filter_table(load_target_results(name), objective) for name in study_names]
    table = next((table for table in tables if has_column(table, column)), tables[0])
    return table.list_levels(table.resolve_column(column))


def _iterate_groups(results: StudyResults, series_filter: SeriesFilter) -> Iterator[Where]:
    for label in results.study.get_tasks_by_label():
        selection = apply_factors(results, label, series_filter)
        if selection.groups is not None and not selection.groups.columns.empty:
            rows = selection.responses
            human_groups = rows.loc[(rows["population"] == "human") & rows["excluded"].isna(), GROUP_COLUMN]
            groups = selection.groups[selection.groups.index.isin(human_groups)]
            for levels in groups.apply(format_levels).to_dict("records"):
                yield tuple((str(column), (level,)) for column, level in levels.items())


def _list_groups(studies: Sequence[StudyResults], request: TuningRequest) -> list[Where]:
    """The groups are those of the first study that has the columns of `request.by`."""
    if not request.by:
        return [()]
    results, where = max(
        zip(studies, resolve_filters(studies, request.where, request.objective), strict=True),
        key=lambda pair: sum(has_column(get_factor_table(pair[0]), name) for name in request.by),
    )
    columns = get_factor_table(results).resolve_by(request.by)
    groups: list[Where] = list(dict.fromkeys(_iterate_groups(results, SeriesFilter(where=where, by=columns))))
    if "condition" in columns and (conditions := get_factor_table(results).list_levels("condition"))[1:]:
        groups = [(("condition", (name,)), *group) for name in conditions for group in groups or [()]]
    return groups or [()]


def _reject_excluded_group(group: Where, report_where: Where) -> None:
    """Both arguments must be resolved."""
    for column, (level,) in group:
        if any(name == column and level not in levels for name, levels in report_where):
            raise UserError(
                f"The group {describe_where(group)} has nothing to report on, since the report's filter excludes it. "
                f"To predict other values of {column!r}, filter the tuning half by that column, and do not split by it."
            )


def _select_scripts(request: TuningRequest, target: TuningTarget) -> TargetScripts:
    if not target.task_labels:
        raise UserError(target.run_study.task[0].no_replay_reason)
    target.run_study.require_task_plugins()
    target.build_run_spec("full")  # Validates the wording.
    tuning = target.list_scripts(Half.TUNING)[: max(MAX_SEARCH_SCRIPTS, request.confirmation_scripts)]
    report_count = request.report_scripts or (
        READER_REPORT_SCRIPTS if target.model.is_baseline else MODEL_REPORT_SCRIPTS
    )
    report = target.list_scripts(Half.HELD_OUT)[:report_count]
    return TargetScripts(target, tuning, tuning[: request.confirmation_scripts], report)


def plan_tuning(request: TuningRequest, on_progress: ProgressCallback | None = None) -> list[TuningPlan]:
    """Return a plan for each group of `request.by`, or else one. Missing public data sets are loaded."""
    families = list({family.name: family for family in map(parse_family, request.memory)}.values())
    loaded_results = [load_target_results(name, on_progress) for name in request.studies]
    studies = list({results.name: results for results in loaded_results}.values())
    models = _list_models(studies, request.model)
    report_where = request.where if request.report_where is None else request.report_where
    plans = []
    for group in _list_groups(studies, request):
        filters = [
            resolve_filters(studies, where + group, request.objective) for where in (request.where, report_where)
        ]
        if request.report_where is not None:
            _reject_excluded_group(group, tuple(chain.from_iterable(filters[1])))
        scripts = [
            _select_scripts(request, TuningTarget(results, request.objective, model, tuning_filter, report_filter))
            for results, model, tuning_filter, report_filter in zip(studies, models, *filters, strict=True)
        ]
        plans.append(TuningPlan(request, families, scripts, group))
    return plans
