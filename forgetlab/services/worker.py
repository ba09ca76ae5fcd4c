"""The app's child process, which evaluates missing scripts and unfinished experiments, and derives responses."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from forgetlab.core.config import load_config
from forgetlab.core.errors import StoreUnavailableError, UserError
from forgetlab.core.process import exit_with_parent
from forgetlab.evaluation.dask_executor import DaskExecutor
from forgetlab.evaluation.executors import LocalExecutor
from forgetlab.models.spec import ModelSource
from forgetlab.services.derivation.updater import SegmentUpdater
from forgetlab.services.experiment_status import Experiment, list_experiments, update_experiment
from forgetlab.services.plugins import list_plugin_errors
from forgetlab.services.purging import resume_purge
from forgetlab.services.run_evaluation import evaluate_missing_scripts, group_server_runs
from forgetlab.services.run_status import Run, list_runs, load_answered_script_numbers, update_runs
from forgetlab.services.server_threads import ServerThreads
from forgetlab.store.commit_monitor import CommitMonitor
lazy from forgetlab.services.experiments import advance_experiment

IDLE_INTERVAL_S = 1
BUSY_INTERVAL_S = 0.2
"""Long enough for a waiting `forgetlab run` to acquire the lock."""
RETRY_INTERVAL_S = 5
SUPERVISION_INTERVAL_S = 2
TIME_SLICE_S, CLUSTER_TIME_SLICE_S = 15, 300
"""After this long the worker lists the runs again, so that a new participant does not wait for a long sweep."""
CRASH_MESSAGE = "The worker exited while using this model. It may have run out of memory; see the app's terminal."


def _spawn_worker() -> subprocess.Popen[bytes]:
    # By default torch's threads spin while they wait for a thread that has yielded its core to the web server.
    environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "forgetlab.services.worker"], stdin=subprocess.PIPE, env=environment
    )


def _mark_active_jobs_failed() -> None:
    """Stop whatever the crashed worker was executing, which would otherwise crash the next worker too.

    Jobs that only waited for a server continue if a local job was executing, since that one used the memory.
    """
    runs = [run for run in list_runs() if run.activity and not run.plan.source.is_function]
    experiments = [experiment for experiment in list_experiments() if experiment.activity]
    has_local_job = not all([*(run.plan.source.server for run in runs), *(item.server_source for item in experiments)])
    server_error = "" if has_local_job else CRASH_MESSAGE
    for run in runs:
        update_runs([run.id], activity="", error=server_error if run.plan.source.server else CRASH_MESSAGE)
    for experiment in experiments:
        update_experiment(experiment.id, activity="", error=server_error if experiment.server_source else CRASH_MESSAGE)


@asynccontextmanager
async def supervise_worker() -> AsyncIterator[None]:
    """Keep a worker process running during the block, and finish any purge that a reader has blocked."""
    process = _spawn_worker()

    async def restart_after_exit() -> None:
        nonlocal process
        while True:
            await asyncio.sleep(SUPERVISION_INTERVAL_S)
            await asyncio.to_thread(resume_purge)
            if process.poll() is not None:
                with suppress(StoreUnavailableError):
                    await asyncio.to_thread(_mark_active_jobs_failed)
                process = _spawn_worker()

    supervisor = asyncio.create_task(restart_after_exit())
    try:
        yield
    finally:
        supervisor.cancel()
        process.kill()
        process.communicate()


def _advance_server_runs(source: ModelSource, executor: LocalExecutor) -> None:
    """Evaluate time slices until one makes no progress, without waiting for the worker's local jobs in between."""
    while not executor.is_closed:
        runs = [run for run in list_runs() if run.is_ready and run.plan.source == source]
        if not sum(1 for _ in evaluate_missing_scripts(executor, runs, TIME_SLICE_S)):
            return
        time.sleep(BUSY_INTERVAL_S)


def _advance_server_experiment(experiment_id: int, executor: LocalExecutor) -> None:
    while not executor.is_closed and list(advance_experiment(experiment_id, executor, TIME_SLICE_S)):
        time.sleep(BUSY_INTERVAL_S)


def prioritize_answered_scripts(runs: Sequence[Run]) -> list[Run]:
    """While a model is missing scripts that participants took, limit `missing` of all its runs to such scripts."""
    answered_numbers = {study: load_answered_script_numbers(study) for study in {run.study for run in runs}}
    limited_runs = [replace(run, missing=run.missing.intersection(answered_numbers[run.study])) for run in runs]
    model_names = {run.plan.source.name for run in limited_runs if run.missing}
    return [
        limited_run if run.plan.source.name in model_names else run
        for run, limited_run in zip(runs, limited_runs, strict=True)
    ]


class Worker:
    def __init__(self) -> None:
        self._local_executor = LocalExecutor()
        self._local_threads = ServerThreads(self._local_executor)
        self._dask_executor: DaskExecutor | None = None
        self._dask_threads: ServerThreads | None = None
        self._commit_monitor = CommitMonitor()
        self._segment_updater = SegmentUpdater()
        self._is_idle = False
        """Whether the last listing found nothing ready. Only a commit can change that."""

    def execute_time_slice(self) -> float:
        """Advance the ready runs and experiments, and return the seconds to sleep afterwards.

        Those of servers advance in their own threads, which this starts and does not wait for.
        """
        runs: list[Run] = []
        try:
            if self._commit_monitor.poll_commits():
                self._is_idle = False
                self._segment_updater.record_commit()
            self._segment_updater.update_if_due()
            if self._is_idle:
                return IDLE_INTERVAL_S
            runs = [run for run in list_runs() if run.is_ready]
            experiments = [experiment for experiment in list_experiments() if experiment.is_ready]
            local_experiment_ids = self._start_server_experiments(experiments)
            step_count = self._advance_runs(runs)
            if local_experiment_ids:
                steps = advance_experiment(local_experiment_ids[-1], self._local_executor, TIME_SLICE_S)
                step_count += sum(1 for _ in steps)
            self._is_idle = not (runs or experiments or self._local_threads.is_busy)
        except UserError as error:
            logging.warning("%s The worker retries in %s seconds.", error, RETRY_INTERVAL_S)
            if not isinstance(error, StoreUnavailableError):
                self._dask_executor = self._dask_threads = None
                with suppress(StoreUnavailableError):
                    update_runs([run.id for run in runs], activity=str(error))
            return RETRY_INTERVAL_S
        return BUSY_INTERVAL_S if step_count else IDLE_INTERVAL_S

    def close(self) -> None:
        self._commit_monitor.close_connection()
        for resource in (self._local_threads, self._dask_threads, self._local_executor, self._dask_executor):
            if resource:
                resource.close()

    def _start_server_experiments(self, experiments: Sequence[Experiment]) -> list[int]:
        """Return the ids of the other `experiments`."""
        self._local_threads.collect_threads()
        for experiment in experiments:
            if experiment.server_source:
                self._local_threads.start_thread(experiment.id, partial(_advance_server_experiment, experiment.id))
        return [experiment.id for experiment in experiments if not experiment.server_source]

    def _advance_runs(self, runs: list[Run]) -> int:
        executor, threads, time_slice_s = self._local_executor, self._local_threads, TIME_SLICE_S
        if runs and load_config().cluster:
            self._dask_executor = self._dask_executor or DaskExecutor(load_config().cluster)
            self._dask_threads = self._dask_threads or ServerThreads(self._dask_executor)
            self._dask_threads.collect_threads()
            executor, threads, time_slice_s = self._dask_executor, self._dask_threads, CLUSTER_TIME_SLICE_S
        for source in group_server_runs(runs):
            threads.start_thread(source, partial(_advance_server_runs, source))
        local_runs = prioritize_answered_scripts([run for run in runs if not run.plan.source.server])
        return sum(1 for _ in evaluate_missing_scripts(executor, local_runs, time_slice_s))


def main() -> None:
    # The app holds the other end of standard input, which closes however the app exits.
    exit_with_parent(lambda: os.read(sys.stdin.fileno(), 1))
    if sys.platform != "win32":
        os.nice(10)  # Requests of participants have priority.
    list_plugin_errors()  # Loading logs each broken plug-in to the app's terminal.
    worker = Worker()
    while True:
        time.sleep(worker.execute_time_slice())


if __name__ == "__main__":
    main()
