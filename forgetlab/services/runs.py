"""Starting runs and evaluating their missing scripts. There is no queue, so a crash loses at most one script."""

import os
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path

from forgetlab.core.config import load_config
from forgetlab.core.errors import UserError, convert_validation_errors
from forgetlab.core.formatting import format_count
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.evaluation.executors import FunctionExecutor, LocalExecutor
from forgetlab.models.function import FunctionModel, ModelFunction, open_function_models
from forgetlab.models.interface import Model
from forgetlab.services.cost_estimation import CostEstimate, estimate_cost
from forgetlab.services.execution import report_progress
from forgetlab.services.outdated_runs import resume_runs
from forgetlab.services.plugins import refresh_plugins
from forgetlab.services.progress import Progress, ProgressCallback
from forgetlab.services.run_evaluation import evaluate_missing_scripts, get_pinned_source, group_server_runs
from forgetlab.services.run_status import (
    Run,
    extend_runs,
    list_runs,
    pin_run_revision,
)
from forgetlab.services.server_threads import POLL_INTERVAL_S, ServerThreads
from forgetlab.services.studies import StudyUpdate, add_models, get_study, remove_models
from forgetlab.study.spec import Study
from forgetlab.study.sweeps import MAX_SCRIPTS, ModelSweep


@dataclass(frozen=True)
class RunOutcome:
    evaluated_count: int
    """The number of scripts that the study's runs gained."""
    errors: list[str]
    """The distinct errors of stopped runs and skipped scripts."""
    other_pending_count: int = 0
    """The number of runs that have missing scripts, and that the call did not name."""

    def describe_other_runs(self, command: str) -> str:
        """Return one line about the pending runs that were not evaluated, or "" if there is none."""
        if not self.other_pending_count:
            return ""
        return (
            f"Still pending: {format_count(self.other_pending_count, 'other run')}. "
            f"`{command}` without a model evaluates every run."
        )


def build_model_sweeps(names: Iterable[str | os.PathLike[str]], **settings: object) -> list[ModelSweep]:
    """Return one validated sweep for each non-blank name. Settings that are None keep their defaults.

    A name that is a directory, relative to the working directory, becomes an absolute path.
    """
    stated_settings = {key: value for key, value in settings.items() if value is not None}
    model_names = [str(name) for name in names]
    with convert_validation_errors():
        sweeps = [ModelSweep.model_validate(stated_settings | {"name": name}) for name in model_names if name.strip()]
    return [sweep.resolve_directory(Path.cwd()) for sweep in sweeps]


def _validate_request(name: str, sweeps: Sequence[ModelSweep], script_count: int | None) -> Study:
    """Return the study with `sweeps` added, without storing it."""
    if script_count is not None and not (isinstance(script_count, Integral) and 1 <= script_count <= MAX_SCRIPTS):
        raise UserError(f"scripts must be an integer from 1 to {MAX_SCRIPTS:,}; got {script_count!r}.")
    study = get_study(name).study.add_sweeps(sweeps)
    if not study.model:
        raise UserError(f"The study {study.name!r} has no models; name a model to run, or add a [[model]] to its file.")
    study.require_task_plugins()
    return study


def require_functions(sweeps: Sequence[ModelSweep], functions: Mapping[str, ModelFunction | FunctionModel]) -> None:
    for sweep in sweeps:
        if sweep.is_function and sweep.name not in functions:
            raise UserError(
                f"The model {sweep.name!r} is a Python function, so its runs are evaluated from Python; "
                "pass the function itself as the model there."
            )


def _select_sweeps(study: Study, sweeps: Sequence[ModelSweep]) -> Study:
    """Return a copy of `study` that requests only the runs of `sweeps`, or `study` itself if `sweeps` is empty."""
    if not sweeps:
        return study
    return study.model_copy(update={"model": tuple(map(study.resolve_wording, sweeps))})


def _is_selected(run: Run, run_keys: Collection[str] | None) -> bool:
    """`run_keys` has values of `RunSpec.compute_key`. None selects every run."""
    return run_keys is None or run.plan.compute_key() in run_keys


def estimate_runs(name: str, sweeps: Sequence[ModelSweep] = (), script_count: int | None = None) -> CostEstimate:
    """Estimate the cost of `run_study` with the same arguments, except for Python functions. Nothing is stored."""
    return estimate_cost(_select_sweeps(_validate_request(name, sweeps, script_count), sweeps), script_count)


def estimate_worker_runs(name: str, sweeps: Sequence[ModelSweep]) -> CostEstimate:
    """Estimate the cost of `start_runs`, after which the worker evaluates every run of the study."""
    return estimate_cost(_validate_request(name, sweeps, None))


def estimate_resumption(name: str, run_ids: Collection[int]) -> CostEstimate:
    """Estimate the cost of `resume_runs` for these runs alone."""
    return estimate_cost(get_study(name).study, run_ids=run_ids)


def start_runs(name: str, sweeps: Sequence[ModelSweep] = (), script_count: int | None = None) -> None:
    """Add `sweeps` to the study and resume its runs, so that the worker evaluates them.

    Each run then requests at least the first `script_count` scripts. Runs of Python functions are left as they are.
    """
    study = _validate_request(name, sweeps, script_count)
    require_functions(sweeps, {})
    activate_runs(study.name, sweeps, script_count, {})


def activate_runs(
    study_name: str,
    sweeps: Sequence[ModelSweep],
    script_count: int | None,
    function_models: Mapping[str, Model],
    run_keys: Collection[str] | None = None,
) -> StudyUpdate:
    """Add `sweeps`, and resume the runs with `run_keys`, or all runs if it is None."""
    refresh_plugins(study_name)
    update = add_models(study_name, sweeps)
    run_ids = []
    for run in list_runs(study_name):
        if not run.plan.source.is_function:
            run_id = run.id
        elif run.listed and (model := function_models.get(run.plan.source.name)):
            # Pinned before evaluation, so that a changed function also supersedes a run with no missing script.
            run_id = pin_run_revision(run.id, model.revision, model.chat_frame)
        else:
            continue
        if _is_selected(run, run_keys):
            run_ids.append(run_id)
    extend_runs(run_ids, int(script_count or 0))
    resume_runs(study_name, run_ids, script_count)
    return update


def run_study(
    name: str,
    sweeps: Sequence[ModelSweep] = (),
    script_count: int | None = None,
    *,
    cluster: str = "",
    functions: Mapping[str, ModelFunction | FunctionModel] | None = None,
    on_progress: ProgressCallback | None = None,
) -> RunOutcome:
    """Add `sweeps`, and evaluate the missing scripts of their runs, or without `sweeps` of every run of the study.

    Args:
        name: The study's name.
        sweeps: Models to add to the study. One that fails to load is removed again.
        script_count: Evaluate the first `script_count` scripts, in place of participants' and the sweeps' own.
        cluster: The address of a Dask scheduler. The default is FORGETLAB_CLUSTER, or else this process.
        functions: Callables or their models, by the name from `create_function_source`. They run in this process.
        on_progress: Called before each model starts, and after each script.
    """
    functions = functions or {}
    study = _validate_request(name, sweeps, script_count)
    require_functions(sweeps, functions)
    selection = _select_sweeps(study, sweeps)
    run_keys = {run_spec.compute_key() for run_spec, _ in selection.list_run_specs()} if sweeps else None

    def list_selected_runs() -> list[Run]:
        return [run for run in list_runs(study.name, script_count) if _is_selected(run, run_keys)]

    address = cluster or load_config().cluster
    needs_cluster = address and estimate_cost(selection, script_count).scripts
    executor = DaskExecutor(address) if needs_cluster else LocalExecutor()
    with closing(executor), open_function_models(functions) as function_models:
        previous_sweeps = activate_runs(study.name, sweeps, script_count, function_models, run_keys).before.model
        initial_count = _count_evaluated_scripts(list_runs(study.name))
        for current_executor in (FunctionExecutor(function_models), executor):
            report_progress(evaluate_pending_runs(current_executor, list_selected_runs), on_progress)
    runs = list_runs(study.name, script_count)
    _remove_unloadable_sweeps(study.name, [sweep for sweep in study.model if sweep not in previous_sweeps], runs)
    requested_runs = [
        run
        for run in runs
        if run.listed
        and _is_selected(run, run_keys)
        and (not run.plan.source.is_function or run.plan.source.name in functions)
    ]
    errors = dict.fromkeys([*run.list_errors() for run in requested_runs])
    other_pending_count = sum(run.is_pending and not _is_selected(run, run_keys) for run in list_runs(study.name))
    return RunOutcome(_count_evaluated_scripts(runs) - initial_count, list(errors), other_pending_count)


def _count_evaluated_scripts(runs: Iterable[Run]) -> int:
    return sum(len(run.done) for run in runs)


def _remove_unloadable_sweeps(study_name: str, added_sweeps: Sequence[ModelSweep], runs: Iterable[Run]) -> None:
    """Remove the added sweeps whose model never loaded, since their names are most likely mistyped."""
    loaded_names = {run.plan.source.name for run in runs if run.revision or not run.error}
    if unloadable_sweeps := [sweep for sweep in added_sweeps if sweep.name not in loaded_names]:
        remove_models(study_name, unloadable_sweeps)


def _describe_first_activity(executor: LocalExecutor, run: Run) -> str:
    if run.plan.source.is_baseline:
        return executor.evaluation_activity
    return executor.describe_activity(get_pinned_source(run))


def evaluate_pending_runs(
    executor: LocalExecutor, list_selected_runs: Callable[[], Iterable[Run]]
) -> Generator[Progress]:
    """Evaluate until nothing is pending: participants may start meanwhile, and a new revision creates a new run."""
    evaluations: list[Run] = []  # One item for each evaluated script, appended by every thread.

    def evaluate_server_runs(runs: Sequence[Run], server_executor: LocalExecutor) -> None:
        for run in evaluate_missing_scripts(server_executor, runs):
            evaluations.append(run)  # noqa: PERF402  The main thread reads the list meanwhile.

    with closing(ServerThreads(executor)) as threads:
        while True:
            completed_count = len(evaluations)
            runs = [run for run in list_selected_runs() if run.is_pending and executor.accepts_source(run.plan.source)]
            if not runs and not threads.is_busy:
                return
            total_count = completed_count + sum(len(run.missing) for run in runs)
            for source, server_runs in group_server_runs(runs).items():
                threads.start_thread(source, partial(evaluate_server_runs, server_runs))
            if local_runs := [run for run in runs if not run.plan.source.server]:
                yield Progress(completed_count, total_count, _describe_first_activity(executor, local_runs[0]))
                with closing(evaluate_missing_scripts(executor, local_runs)) as local_evaluations:
                    for run in local_evaluations:
                        evaluations.append(run)
                        yield Progress(min(len(evaluations), total_count), total_count, executor.evaluation_activity)
            else:
                activity = "; ".join(dict.fromkeys(run.activity for run in runs if run.activity))
                yield Progress(completed_count, total_count, activity or executor.evaluation_activity)
            threads.collect_threads(0 if local_runs else POLL_INTERVAL_S)
