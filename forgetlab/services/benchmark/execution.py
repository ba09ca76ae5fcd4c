"""Estimating, starting and executing a benchmark request."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.evaluation.executors import FunctionExecutor, LocalExecutor
from forgetlab.models.function import FunctionModel, ModelFunction, open_function_models
from forgetlab.models.interface import Model
from forgetlab.services.benchmark.entries import (
    Entry,
    add_entries,
    group_entries,
    list_entry_runs,
    list_stored_entries,
    map_entry_runs,
    remove_entries,
)
from forgetlab.services.benchmark.planning import BenchmarkRequest, DatasetError, format_errors, plan_benchmark
from forgetlab.services.benchmark.rows import ScorecardRow
from forgetlab.services.benchmark.scorecards import score_entries
from forgetlab.services.cost_estimation import CostEstimate, CostRequest, estimate_total_cost
from forgetlab.services.execution import report_progress
from forgetlab.services.progress import ProgressCallback
from forgetlab.services.run_status import Run
from forgetlab.services.runs import activate_runs, evaluate_pending_runs, require_functions
from forgetlab.services.studies import get_study


@dataclass(frozen=True)
class BenchmarkEstimate:
    cost: CostEstimate
    request: BenchmarkRequest
    """The request without the data sets that failed, so that no cost is incurred that `cost` leaves out."""
    errors: list[str]

    def __str__(self) -> str:
        if not self.cost.scripts:
            return "Every script is evaluated already."
        if 0 < self.cost.baseline_runs < self.cost.runs:
            return f"{self.cost} The perfect reader takes {self.cost.baseline_runs:,} of the runs, at no cost."
        return str(self.cost)

    def list_charges(self) -> list[str]:
        return self.cost.list_charges()


@dataclass(frozen=True)
class BenchmarkOutcome:
    rows: list[ScorecardRow]
    """The models' rows and the readers'. A run that has evaluated no script of a data set has no row for it."""
    errors: list[str]


def _estimate_entries(entries: Sequence[Entry], *, for_worker: bool) -> CostEstimate:
    requests = []
    for study_name, study_entries in group_entries(entries).items():
        study = get_study(study_name).study
        for size in {entry.size for entry in study_entries}:
            sweeps = tuple(entry.build_study_sweep(study) for entry in study_entries if entry.size == size)
            requests.append(CostRequest(study.model_copy(update={"model": sweeps}), None if for_worker else size))
    return estimate_total_cost(requests)


def estimate_benchmark(
    request: BenchmarkRequest, on_progress: ProgressCallback | None = None, *, for_worker: bool = False
) -> BenchmarkEstimate:
    """Load the missing data sets, and estimate the cost of `execute_benchmark`. No run is added.

    With `for_worker`, estimate `start_benchmark`, after which a run that a larger request shares continues to its end.
    """
    plan = plan_benchmark(request, on_progress)
    usable_request = replace(request, datasets=tuple(dict.fromkeys(entry.dataset.name for entry in plan.entries)))
    cost = _estimate_entries(plan.entries, for_worker=for_worker)
    return BenchmarkEstimate(cost, usable_request, format_errors(plan.errors))


def _activate_entries(entries: Sequence[Entry], function_models: Mapping[str, Model]) -> None:
    add_entries(entries)
    for study_name, study_entries in group_entries(entries).items():
        study = get_study(study_name).study
        run_keys = {entry.build_run_spec(study).compute_key() for entry in study_entries}
        activate_runs(study_name, (), None, function_models, run_keys)


def start_benchmark(request: BenchmarkRequest) -> list[str]:
    """Add and resume the runs of `request` for the worker to evaluate. Return the errors of skipped data sets."""
    require_functions(request.sweeps, {})
    plan = plan_benchmark(request)
    _activate_entries(plan.entries, {})
    return format_errors(plan.errors)


def _create_executor(model_entries: Sequence[Entry], cluster: str) -> LocalExecutor:
    address = cluster or load_config().cluster
    needs_cluster = address and _estimate_entries(model_entries, for_worker=False).scripts
    return DaskExecutor(address) if needs_cluster else LocalExecutor()


def _list_runs_in_loading_order(entries: Sequence[Entry]) -> list[Run]:
    """Runs without a revision come first: the model that they load is then cached for runs pinned to its revision."""
    return sorted(list_entry_runs(entries), key=lambda run: run.revision is not None)


def _evaluate_entries(executor: LocalExecutor, entries: Sequence[Entry], on_progress: ProgressCallback | None) -> None:
    report_progress(evaluate_pending_runs(executor, partial(_list_runs_in_loading_order, entries)), on_progress)


def _list_run_errors(entries: Sequence[Entry]) -> list[DatasetError]:
    """Return each run's first error, since its other scripts usually fail for the same reason."""
    return [
        DatasetError(entry.dataset.name, message)
        for entry, runs in map_entry_runs(entries).items()
        for run in runs.values()
        for message in run.list_errors()[:1]
    ]


def _list_loaded_entries(model_entries: Sequence[Entry]) -> list[Entry]:
    """Leave out the entries of a model that has never loaded, since its name is most likely mistyped."""
    loaded_names = {run.plan.source.name for run in list_entry_runs(model_entries) if run.revision or not run.error}
    return [entry for entry in model_entries if entry.sweep.name in loaded_names]


def execute_benchmark(
    request: BenchmarkRequest,
    functions: Mapping[str, ModelFunction | FunctionModel] | None = None,
    on_progress: ProgressCallback | None = None,
    *,
    cluster: str = "",
) -> BenchmarkOutcome:
    """Evaluate the missing scripts of `request`, loading each model once, and score its runs.

    A data set that fails has an error, and does not stop the others. A model that fails to load is removed again, and
    gets no reader. If no row is left, raise UserError. The other arguments are as in `run_study`.
    """
    functions = functions or {}
    require_functions(request.sweeps, functions)
    plan = plan_benchmark(request, on_progress)
    stored_keys = {(entry.dataset, entry.subject_key, entry.size) for entry in list_stored_entries()}
    model_entries = [entry for entry in plan.entries if not entry.sweep.is_baseline]
    with (
        closing(_create_executor(model_entries, cluster)) as executor,
        open_function_models(functions) as function_models,
    ):
        _activate_entries(model_entries, function_models)
        for current_executor in (FunctionExecutor(function_models), executor):
            _evaluate_entries(current_executor, model_entries, on_progress)
    errors = [*plan.errors, *_list_run_errors(model_entries)]
    loaded_entries = _list_loaded_entries(model_entries)
    unloadable_entries = [entry for entry in model_entries if entry not in loaded_entries]
    remove_entries(
        entry for entry in unloadable_entries if (entry.dataset, entry.subject_key, entry.size) not in stored_keys
    )

    is_reader_named = any(sweep.is_baseline for sweep in request.sweeps)
    needed_readers = {entry.build_reader_entry().subject_key for entry in loaded_entries}
    reader_entries = [
        entry
        for entry in plan.entries
        if entry.sweep.is_baseline and (is_reader_named or entry.subject_key in needed_readers)
    ]
    _activate_entries(reader_entries, {})
    with closing(LocalExecutor()) as reader_executor:
        _evaluate_entries(reader_executor, reader_entries, on_progress)
    messages = format_errors([*errors, *_list_run_errors(reader_entries)])
    rows = score_entries([*loaded_entries, *reader_entries], on_progress)
    if not rows:
        raise UserError("\n".join(messages))
    return BenchmarkOutcome(rows, messages)
