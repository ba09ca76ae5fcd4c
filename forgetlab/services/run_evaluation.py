"""Evaluating the missing scripts of runs with one executor, and storing each outcome."""

import heapq
import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat

from forgetlab.core.errors import UserError
from forgetlab.core.hashing import compute_digest
from forgetlab.core.plugins import PluginError
from forgetlab.evaluation.evaluate import JobResult
from forgetlab.evaluation.executors import FatalMessage, Job, LocalExecutor
from forgetlab.models.spec import ModelSource
from forgetlab.services.baseline_evaluation import evaluate_baseline_runs
from forgetlab.services.execution import TimeSlice, execute_exclusively
from forgetlab.services.outdated_runs import renew_run
from forgetlab.services.run_status import (
    Run,
    is_any_run_running,
    is_script_missing,
    pin_run_revision,
    record_script_failure,
    save_job_result,
    update_runs,
)
from forgetlab.services.scripts import load_numbered_scripts
from forgetlab.services.server_threads import monitor_server
from forgetlab.services.studies import get_study
from forgetlab.trials.answer_types.sliders import SlidersAnswer
from forgetlab.trials.replies import ReplyStatus

NO_DISTRIBUTION_MESSAGE = (
    "The server gave no probability for each face of the die, so a script has no estimate and the run was stopped. "
    "Use a server that returns log probabilities, or a wording that asks for percentages, as in docs/replies.md."
)


def group_server_runs(runs: Iterable[Run]) -> dict[ModelSource, list[Run]]:
    """Return the runs of servers by source, each of which is evaluated in its own thread."""
    runs_by_source: dict[ModelSource, list[Run]] = {}
    for run in runs:
        if run.plan.source.server:
            runs_by_source.setdefault(run.plan.source, []).append(run)
    return runs_by_source


def get_pinned_source(run: Run) -> ModelSource:
    """Return the run's source at the revision that it started with, even if the model's branch has moved."""
    return run.plan.source.model_copy(update={"revision": run.revision or run.plan.source.revision})


def evaluate_missing_scripts(
    executor: LocalExecutor, runs: Sequence[Run], time_slice_s: float = math.inf
) -> Generator[Run]:
    """Evaluate the missing scripts of the runs that `executor` accepts, and yield a run after each of its scripts.

    Errors are stored with their run. If `time_slice_s` is finite, start no job after it elapses, and skip models
    whose file lock another process holds. A run of an earlier release is only renewed, so list the runs again.
    """
    time_slice = TimeSlice(time_slice_s)
    runs_by_source: dict[ModelSource, list[Run]] = {}
    for run in runs:
        if not run.missing or run.needs_approval or not executor.accepts_source(run.plan.source):
            continue
        if run.is_current:
            runs_by_source.setdefault(get_pinned_source(run), []).append(run)
        else:
            renew_run(run)
    for source in sorted(runs_by_source, key=executor.is_loaded, reverse=True):
        if time_slice.has_elapsed:
            return
        model_runs = runs_by_source[source]
        if source.is_baseline:
            evaluations = evaluate_baseline_runs(model_runs, time_slice)
        else:
            evaluations = _ModelEvaluation(executor, source, model_runs, time_slice).evaluate_runs()
        yield from execute_exclusively(
            evaluations,
            _get_lock_name(source),
            time_slice,
            partial(update_runs, [run.id for run in model_runs]),
        )


def _get_lock_name(source: ModelSource) -> str:
    """A local model has one lock for all its settings, so that two processes never hold its weights at once."""
    identity = source.unpin_revision().model_dump(mode="json") if source.server else source.name
    return f"play-{compute_digest(identity)[:12]}"


class _ModelEvaluation:
    """Loads one model and evaluates its runs, while tracking what the executor is working on."""

    def __init__(
        self, executor: LocalExecutor, source: ModelSource, runs: Sequence[Run], time_slice: TimeSlice
    ) -> None:
        self._executor, self._source, self._time_slice = executor, source, time_slice
        self._runs_by_id = {run.id: run for run in runs}
        self._submitted_run_ids: list[int] = []
        """The run of each job that has no outcome yet."""
        self._activity = ""

    def evaluate_runs(self) -> Iterator[Run]:
        if not self._is_needed():  # The runs may have been paused while another process held the lock.
            return
        try:
            with monitor_server(self._executor, self._source, self._is_needed, self._report_wait):
                if loaded_source := self._load_model():
                    yield from self._evaluate_scripts(loaded_source)
        finally:
            update_runs(list(self._runs_by_id), activity="")

    def _is_needed(self) -> bool:
        run_ids = list(self._submitted_run_ids) or list(self._runs_by_id)
        return not self._executor.is_closed and is_any_run_running(run_ids)

    def _report_wait(self, wait: str) -> None:
        update_runs(list(self._runs_by_id), activity=wait or self._activity)

    def _set_activity(self, activity: str) -> None:
        self._activity = activity
        self._report_wait("")

    def _load_model(self) -> ModelSource | None:
        """Pin the runs to the loaded revision, and return the source with it, or None if loading failed."""
        runs = list(self._runs_by_id.values())
        self._set_activity(self._executor.describe_activity(self._source))
        with self._time_slice.suspend():
            result = self._executor.execute_job(Job(runs[0].plan, self._source))
        if isinstance(result, str):
            update_runs([run.id for run in runs], error=result)
            return None
        self._runs_by_id = {pin_run_revision(run.id, result.revision, result.chat_frame): run for run in runs}
        self._set_activity(self._executor.describe_evaluation(self._source))
        return self._source.model_copy(update={"revision": result.revision})

    def _submit_jobs(self, source: ModelSource) -> Iterator[Job]:
        for job in _generate_jobs(source, self._runs_by_id, self._time_slice):
            if self._executor.cancellation.is_set():
                return
            self._submitted_run_ids.append(job.run_id)
            yield job

    def _evaluate_scripts(self, source: ModelSource) -> Iterator[Run]:
        consecutive_failures: Counter[int] = Counter()
        for job, outcome in self._executor.execute_jobs(self._submit_jobs(source)):
            self._submitted_run_ids.remove(job.run_id)
            if isinstance(outcome, str):
                consecutive_failures[job.run_id] += 1
                is_at_limit = consecutive_failures[job.run_id] >= self._executor.max_consecutive_failures
                stop_run = is_at_limit or isinstance(outcome, FatalMessage)
                record_script_failure(job.run_id, job.script_number, outcome, stop_run=stop_run)
            else:
                consecutive_failures[job.run_id] = 0
                save_job_result(job.run_id, outcome)
                if source.server and _lacks_distributions(job, outcome):
                    update_runs([job.run_id], error=NO_DISTRIBUTION_MESSAGE)
            yield self._runs_by_id[job.run_id]


def _lacks_distributions(job: Job, result: JobResult) -> bool:
    """Return whether every probe asked for a distribution and got none. A run with other tasks is worth continuing."""
    outcomes = {
        (ask.kind, record.reply_status)
        for script_id, records in result.records.items()
        for record in records
        if (ask := job.scripts[script_id].events[record.trial].ask)
    }
    return outcomes == {(SlidersAnswer.kind, ReplyStatus.UNPARSED)}


def _generate_jobs(source: ModelSource, runs_by_id: Mapping[int, Run], time_slice: TimeSlice) -> Iterator[Job]:
    """Yield jobs by script number, so that all runs advance together and can be compared early."""
    missing_pairs = heapq.merge(*(zip(run.missing, repeat(run_id)) for run_id, run in runs_by_id.items()))
    for script_number, run_id in missing_pairs:
        if time_slice.has_elapsed:
            return
        if is_script_missing(run_id, script_number, source.revision):
            run = runs_by_id[run_id]
            try:
                scripts = load_numbered_scripts(run.study, script_number)
                study = get_study(run.study).study
            except PluginError as error:
                update_runs([run_id], error=str(error))
                continue
            except UserError:
                if is_any_run_running([run_id]):
                    raise
                continue  # The study was deleted meanwhile.
            # A template is missing if the design has changed since the run was read.
            if all(script.task in run.plan.templates for script in scripts.values()):
                yield Job(run.plan, source, run_id, script_number, scripts, study.stops_model_scripts)
