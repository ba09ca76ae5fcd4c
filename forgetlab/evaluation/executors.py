"""Evaluation jobs, and their executors in this process. No executor uses the database."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from urllib.parse import urlsplit

from forgetlab import models
from forgetlab.core.errors import UserError, get_first_line
from forgetlab.core.plugins import PluginError
from forgetlab.evaluation.early_stopping import evaluate_until_stop
from forgetlab.evaluation.evaluate import JobResult, build_queries, evaluate_script, evaluate_scripts
from forgetlab.evaluation.spec import RunSpec
from forgetlab.evaluation.token_estimation import estimate_local_tokens
from forgetlab.models.interface import EvaluationCancelledError, Model, Query, Reply
from forgetlab.models.spec import ModelSource
from forgetlab.trials.script import Record, Script
lazy from forgetlab.models.remote.model import RemoteModel


@dataclass(frozen=True)
class Job:
    """The scripts of one script number, by script id. Without scripts, it only loads the model."""

    run_spec: RunSpec
    source: ModelSource
    run_id: int = 0
    script_number: int = 0
    scripts: dict[int, Script] = field(default_factory=dict)
    stops_early: bool = False
    """Whether the probes after a stop are left without records."""


@dataclass
class PartialJob:
    """What a server has been paid for in attempts at a job that were cancelled or failed."""

    replies: dict[Query, Reply] = field(default_factory=dict)
    tokens_read: int = 0
    tokens_written: int = 0


type JobOutcome = JobResult | str
"""A job's result, or its error message."""


class FatalMessage(str):
    """An error that stops its run at once, since skipping only the scripts that cause it would bias the results."""


def describe_failure(error: Exception) -> str:
    """Return the message to store for `error`. Anything but a UserError is a bug, so its traceback is logged."""
    if isinstance(error, PluginError):
        return FatalMessage(error)
    if isinstance(error, UserError):
        return str(error)
    logging.error("A job failed.", exc_info=error)
    return f"{type(error).__name__}: {get_first_line(error)}."


def _estimate_job_tokens(job: Job) -> float:
    """Return 0 if the job's queries cannot be built. Executing it then reports the error."""
    try:
        return sum(estimate_local_tokens(build_queries(job.run_spec, script)[1]) for script in job.scripts.values())
    except Exception:
        return 0.0


def _apportion_count(total: int, weights: Sequence[float]) -> list[int]:
    """Split `total` in proportion to the positive `weights`, into integers that sum to it."""
    boundaries = list(accumulate(weights, initial=0.0))
    return [end - start for start, end in pairwise(round(total * value / boundaries[-1]) for value in boundaries)]


def _evaluate_records(model: Model, jobs: Sequence[Job]) -> Iterator[list[Record]]:
    """Return the records of each script of each job, in order. A script that stops early shares no call."""
    pairs = [(job.run_spec, script) for job in jobs if not job.stops_early for script in job.scripts.values()]
    if model.batch_token_count and pairs:
        whole_scripts = iter(evaluate_scripts(model, pairs))
    else:
        whole_scripts = iter([evaluate_script(model, run_spec, script) for run_spec, script in pairs])
    return iter(
        [
            evaluate_until_stop(model, job.run_spec, script) if job.stops_early else next(whole_scripts)
            for job in jobs
            for script in job.scripts.values()
        ]
    )


def _evaluate_jobs(model: Model, jobs: Sequence[Job], weights: Sequence[float]) -> list[JobResult]:
    """Return a result for each job, with its share, by `weights`, of the time and the tokens."""
    started_at, initial_read, initial_written = time.monotonic(), model.tokens_read, model.tokens_written
    record_lists = _evaluate_records(model, jobs)
    seconds_per_weight = (time.monotonic() - started_at) / sum(weights)
    read_counts = _apportion_count(model.tokens_read - initial_read, weights)
    written_counts = _apportion_count(model.tokens_written - initial_written, weights)
    return [
        JobResult(
            model.revision,
            model.versions,
            model.chat_frame,
            {script_id: next(record_lists) for script_id in job.scripts},
            seconds=seconds_per_weight * weight,
            tokens_read=read_count,
            tokens_written=written_count,
        )
        for job, weight, read_count, written_count in zip(jobs, weights, read_counts, written_counts, strict=True)
    ]


class LocalExecutor:
    """Executes jobs in this process, and caches one model at a time."""

    evaluation_activity = "Evaluating"
    max_consecutive_failures = 3
    """After this many failed scripts in a row, the error is attributed to the run, which stops."""

    def __init__(self, load_model: Callable[..., Model] = models.load_model) -> None:
        self._load_model = load_model
        self._models: dict[ModelSource, Model] = {}
        self._lock = threading.Lock()  # One job already uses every core.
        self._partial_jobs: dict[tuple[int, int, str], PartialJob] = {}
        self.cancellation = threading.Event()
        """While it is set, a job that waits for a server raises EvaluationCancelledError."""
        self.is_closed = False

    def create_sibling(self) -> LocalExecutor:
        """Return an executor for another thread, with its own model and cancellation event."""
        return LocalExecutor(self._load_model)

    def accepts_source(self, source: ModelSource) -> bool:
        return not source.is_function

    def is_loaded(self, source: ModelSource) -> bool:
        return source in self._models

    def describe_activity(self, source: ModelSource) -> str:
        """Return the activity to show until the first job for `source` finishes."""
        if self.is_loaded(source):
            return self.describe_evaluation(source)
        if source.server:
            return f"Waiting for the first replies of {urlsplit(source.server).netloc}"
        return "Loading the model (the first time, it is downloaded)"

    def describe_evaluation(self, source: ModelSource) -> str:
        return f"Evaluating on {urlsplit(source.server).netloc}" if source.server else self.evaluation_activity

    def get_model(self, source: ModelSource) -> Model:
        """Return the cached model, or load it and cache it under its resolved revision."""
        if source in self._models:
            return self._models[source]
        self._models.clear()
        server_options = {"cancellation": self.cancellation} if source.server else {}
        model = self._load_model(**source.model_dump(), **server_options)
        self._models[source.model_copy(update={"revision": model.revision})] = model
        return model

    def execute_job(self, job: Job) -> JobOutcome:
        with self._lock:
            try:
                return self._evaluate_job(job)
            except EvaluationCancelledError:
                raise
            except Exception as error:
                if isinstance(error, UserError) and not isinstance(error, PluginError):
                    self._evict_server_models()
                return describe_failure(error)

    def execute_jobs(self, jobs: Iterator[Job]) -> Iterator[tuple[Job, JobOutcome]]:
        """Execute jobs of one source. Consecutive jobs share a call until they fill the model's device."""
        for first_job in jobs:
            model = self._models.get(first_job.source)
            if model is None or not model.batch_token_count:
                yield first_job, self.execute_job(first_job)
                continue
            batch, weights = [first_job], [max(1.0, _estimate_job_tokens(first_job))]
            while sum(weights) < model.batch_token_count and (job := next(jobs, None)):
                batch.append(job)
                weights.append(max(1.0, _estimate_job_tokens(job)))
            yield from self._execute_batch(model, batch, weights)

    def close(self) -> None:
        self.is_closed = True
        self.cancellation.set()
        self._models = {}

    def _execute_batch(
        self, model: Model, jobs: Sequence[Job], weights: Sequence[float]
    ) -> Iterator[tuple[Job, JobOutcome]]:
        """If the combined call fails, execute each job alone, so that only the faulty ones fail."""
        if len(jobs) > 1:
            with suppress(Exception), self._lock:
                return zip(jobs, _evaluate_jobs(model, jobs, weights), strict=True)
        return ((job, self.execute_job(job)) for job in jobs)

    def _evaluate_job(self, job: Job) -> JobOutcome:
        model = self.get_model(job.source)
        if job.scripts and model.revision != job.source.revision:
            return f"The model's revision is now {model.revision}, but the run started with {job.source.revision}."
        if job.source.server and isinstance(model, RemoteModel):
            return self._evaluate_server_job(model, job)
        return _evaluate_jobs(model, [job], [1.0])[0]

    def _evaluate_server_job(self, model: RemoteModel, job: Job) -> JobResult:
        """Keep the replies of an interrupted job, so that the next attempt requests only the others."""
        key = job.run_id, job.script_number, model.revision
        partial_job = self._partial_jobs.setdefault(key, PartialJob())
        model.reply_cache = partial_job.replies
        initial_read, initial_written = model.tokens_read, model.tokens_written
        try:
            (result,) = _evaluate_jobs(model, [job], [1.0])
        finally:
            model.reply_cache = None
            partial_job.tokens_read += model.tokens_read - initial_read
            partial_job.tokens_written += model.tokens_written - initial_written
        del self._partial_jobs[key]
        return replace(result, tokens_read=partial_job.tokens_read, tokens_written=partial_job.tokens_written)

    def _evict_server_models(self) -> None:
        """A server may restart with another model or other capabilities, so it must be probed again."""
        self._models = {source: model for source, model in self._models.items() if not source.server}


class FunctionExecutor(LocalExecutor):
    """Executes only the jobs of the Python functions in `function_models`, which is indexed by model name."""

    evaluation_activity = "Calling the function"
    max_consecutive_failures = 1

    def __init__(self, function_models: Mapping[str, Model]) -> None:
        super().__init__()
        self._function_models = function_models

    def accepts_source(self, source: ModelSource) -> bool:
        return source.is_function and source.name in self._function_models

    def is_loaded(self, source: ModelSource) -> bool:
        return self.accepts_source(source)

    def get_model(self, source: ModelSource) -> Model:
        return self._function_models[source.name]
