"""Analyses run outside the web process, where CPU-bound work would block participants' requests.

The researcher's pages have one process. Downloads, long jobs, resampled fits and public routes each have another, so
that they cannot delay those pages.
"""

import gc
import multiprocessing
import os
import pkgutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Concatenate

from forgetlab.core.errors import StoreUnavailableError
from forgetlab.core.process import exit_with_parent
from forgetlab.services.snapshots import Snapshot, pin_snapshot
lazy from forgetlab.reports.comparison import warm_up_comparison
lazy from forgetlab.services.results import StudyResults, load_study_results

MAX_PENDING_PUBLIC_JOBS = 64
PUBLIC_IDLE_TIMEOUT_S = 600
DOWNLOAD_IDLE_TIMEOUT_S = 120
LONG_JOB_IDLE_TIMEOUT_S = 120
PRELOADED_MODULES = ("forgetlab.reports.comparison", "scipy.special", "pyarrow.compute")
"""Imported when the pages' process starts, so that the first page does not wait for them."""


def _warm_up() -> None:
    warm_up_comparison()  # Lazily imported, so that only the analysis process pays for it.


def _wait_for_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()


def initialize_child_process(niceness: int, preloaded_modules: tuple[str, ...] = ()) -> None:
    exit_with_parent(_wait_for_parent)
    if sys.platform != "win32":
        os.nice(niceness)
    for module_name in preloaded_modules:
        pkgutil.resolve_name(module_name)
    gc.freeze()


class _AnalysisProcess:
    """Runs jobs in order. It starts with its first job, and again after a crash or `idle_timeout_s` without a job."""

    def __init__(self, niceness: int, preloaded_modules: tuple[str, ...] = (), idle_timeout_s: float = 0) -> None:
        self._initializer = partial(initialize_child_process, niceness, preloaded_modules)
        self._idle_timeout_s = idle_timeout_s
        self._idle_timer: threading.Timer | None = None
        self._executor: ProcessPoolExecutor | None = None
        self._lock = threading.RLock()
        self.pending_jobs: set[object] = set()

    def submit[T](self, job: Callable[[], T]) -> Future[T]:
        with self._lock:
            future = None
            if self._executor:
                with suppress(BrokenProcessPool):
                    future = self._executor.submit(job)
            if future is None:
                self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), self._initializer)
                future = self._executor.submit(job)
            self.pending_jobs.add(future)
            self._restart_idle_timer()
        # The callback must not take self._lock: a broken executor runs it while holding the lock that submit needs.
        future.add_done_callback(self.pending_jobs.discard)
        return future

    def _restart_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._idle_timeout_s:
            self._idle_timer = threading.Timer(self._idle_timeout_s, self._stop_if_idle)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _stop_if_idle(self) -> None:
        with self._lock:
            if self.pending_jobs:
                self._restart_idle_timer()
            else:
                self.stop(wait=False)

    def stop(self, *, wait: bool = True) -> None:
        with self._lock:
            if self._executor:
                self._executor.shutdown(wait)
                self._executor = None


@dataclass
class _SnapshotHandle:
    """Names a snapshot in the analysis process. The first job that uses it opens it."""

    id: uuid.UUID = field(default_factory=uuid.uuid4)
    is_open: bool = False


_processes: dict[str, _AnalysisProcess] = {}
"""Empty outside the app, where there are no participants to protect and jobs run in the calling process."""
_snapshot_handle: ContextVar[_SnapshotHandle | None] = ContextVar("snapshot_handle", default=None)
_open_snapshots: dict[uuid.UUID, Snapshot] = {}


@contextmanager
def start_process_pool() -> Iterator[None]:
    _processes["pages"] = _AnalysisProcess(5, PRELOADED_MODULES)
    _processes["downloads"] = _AnalysisProcess(7, idle_timeout_s=DOWNLOAD_IDLE_TIMEOUT_S)
    _processes["long jobs"] = _AnalysisProcess(7, idle_timeout_s=LONG_JOB_IDLE_TIMEOUT_S)
    _processes["resampling"] = _AnalysisProcess(7, idle_timeout_s=LONG_JOB_IDLE_TIMEOUT_S)
    _processes["public"] = _AnalysisProcess(10, idle_timeout_s=PUBLIC_IDLE_TIMEOUT_S)
    _processes["pages"].submit(_warm_up)  # Start it now, so that it is ready before the first page.
    try:
        yield
    finally:
        # The pool's own kill_workers returns before it has freed its semaphores, and SIGTERM gives it no later chance.
        for process in multiprocessing.active_children():
            process.kill()
        while _processes:
            _processes.popitem()[1].stop()


def _submit_job[T](process_name: str, job: Callable[[], T]) -> Future[T]:
    if process := _processes.get(process_name):
        return process.submit(job)
    future: Future[T] = Future()
    future.set_result(job())
    return future


def submit_job[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Run a job for the researcher. Inside `pin_page_snapshot`, it reads from that block's snapshot."""
    job: Callable[[], T] = partial(function, *args, **kwargs)
    if handle := _snapshot_handle.get():
        if not handle.is_open:
            _submit_job("pages", partial(_open_snapshot, handle.id)).result()
            handle.is_open = True
        job = partial(_run_in_open_snapshot, handle.id, job)
    return _submit_job("pages", job)


def run_job[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return submit_job(function, *args, **kwargs).result()


def run_report[**P, T](
    function: Callable[Concatenate[StudyResults, P], T], study_name: str, /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Return `function(results, *args, **kwargs)`. The study's results stay in the analysis process."""
    return run_job(partial(call_with_results, function, study_name, *args, **kwargs))


def run_resampling_report[**P, T](
    function: Callable[Concatenate[StudyResults, P], T], study_name: str, /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Like `run_report`, on a snapshot of its own, for a bootstrap or a permutation that may take many seconds."""
    return _submit_job("resampling", partial(call_with_results, function, study_name, *args, **kwargs)).result()


def call_with_results[T](function: Callable[..., T], study_name: str, /, *args: object, **kwargs: object) -> T:
    """Load the study's results in this process, and pass them to `function` as its first argument."""
    with pin_snapshot():
        return function(load_study_results(study_name), *args, **kwargs)


def submit_download_job[T](job: Callable[[], T]) -> Future[T]:
    """Run a read-only job on a snapshot of its own. A report or an export may take a minute."""
    return _submit_job("downloads", partial(_run_in_snapshot, job))


def submit_long_job[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Run a job that may take many seconds, such as an import or a simulation. It does not see the page's snapshot."""
    return _submit_job("long jobs", partial(function, *args, **kwargs))


def run_long_job[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return submit_long_job(function, *args, **kwargs).result()


def submit_public_job[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Run a job for a route without sign-in. Raises StoreUnavailableError if MAX_PENDING_PUBLIC_JOBS are pending."""
    if "public" in _processes and len(_processes["public"].pending_jobs) >= MAX_PENDING_PUBLIC_JOBS:
        raise StoreUnavailableError(
            f"{MAX_PENDING_PUBLIC_JOBS} public charts are waiting to be drawn; try again shortly."
        )
    return _submit_job("public", partial(function, *args, **kwargs))


@contextmanager
def pin_page_snapshot() -> Iterator[None]:
    """Run every job of the block or decorated page on one snapshot. A nested use joins the outer snapshot."""
    if _snapshot_handle.get():
        yield
        return
    handle = _SnapshotHandle()
    try:
        with _snapshot_handle.set(handle):
            yield
    finally:
        if handle.is_open:
            _submit_job("pages", partial(_close_snapshot, handle.id))


def _run_in_snapshot[T](job: Callable[[], T]) -> T:
    with pin_snapshot():
        return job()


def _open_snapshot(snapshot_id: uuid.UUID) -> None:
    _open_snapshots[snapshot_id] = Snapshot()


def _run_in_open_snapshot[T](snapshot_id: uuid.UUID, job: Callable[[], T]) -> T:
    if snapshot_id not in _open_snapshots:
        raise StoreUnavailableError("The analysis process restarted while this page was drawn; reload the page.")
    with _open_snapshots[snapshot_id].activate():
        return job()


def _close_snapshot(snapshot_id: uuid.UUID) -> None:
    if snapshot := _open_snapshots.pop(snapshot_id, None):
        snapshot.close()
