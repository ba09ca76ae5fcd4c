"""Evaluating runs of the perfect reader. It is quick, so it needs no executor, and commits scripts in batches."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import batched

from forgetlab.core.number_set import NumberSet
from forgetlab.evaluation.evaluate import JobResult
from forgetlab.evaluation.perfect_reader import READER_REVISION, read_script
from forgetlab.evaluation.prompt_sizes import estimate_prompt_tokens
from forgetlab.services.execution import TimeSlice, store_failure
from forgetlab.services.run_status import Run, is_script_missing, pin_run_revision, save_job_result, update_runs
from forgetlab.services.scripts import GENERATED_CACHE_SIZE, load_script_batch
from forgetlab.services.studies import get_study
from forgetlab.trials.script import Script

type ScriptLoader = Callable[[str, tuple[int, ...]], Mapping[int, Mapping[int, Script]]]


def _read_scripts(run: Run, scripts: Mapping[int, Script]) -> JobResult:
    started_at = time.monotonic()
    study = get_study(run.study).study
    records, token_count = {}, 0.0
    for script_id, script in scripts.items():
        tasks = {task.label: task for task in study.list_condition_tasks(study.get_condition(script.number))}
        # A task is missing if the design has changed since the run was read.
        if script.task in tasks and script.task in run.plan.templates:
            records[script_id] = read_script(tasks[script.task].read_answer, run.plan, script)
            kept_by_trial = {record.trial: (record.detail or {})["kept"] for record in records[script_id]}
            token_count += sum(estimate_prompt_tokens(run.plan, script, kept_by_trial).values())
    return JobResult(READER_REVISION, {}, "", records, time.monotonic() - started_at, round(token_count))


def _evaluate_batch(run_id: int, run: Run, numbers: Sequence[int], load_scripts: ScriptLoader) -> int:
    """Store the records of those of `numbers` that the run still needs, and return their count."""
    missing_numbers = tuple(number for number in numbers if is_script_missing(run_id, number, READER_REVISION))
    if missing_numbers:
        with store_failure(partial(update_runs, [run_id])):
            scripts = {**scripts_by_id for scripts_by_id in load_scripts(run.study, missing_numbers).values()}
            save_job_result(run_id, _read_scripts(run, scripts))
    return len(missing_numbers)


def evaluate_baseline_runs(runs: Sequence[Run], time_slice: TimeSlice) -> Iterator[Run]:
    """Evaluate in order of script number, and yield a run for each of its scripts. An error stops only its own run."""
    runs_by_id = {pin_run_revision(run.id, READER_REVISION, ""): run for run in runs}
    missing_numbers = reduce(NumberSet.union, (run.missing for run in runs), NumberSet())
    update_runs(list(runs_by_id), activity="Evaluating")
    try:
        for batch in batched(missing_numbers, GENERATED_CACHE_SIZE, strict=False):
            load_scripts = cache(load_script_batch)  # Runs that miss the same scripts load them once.
            for run_id, run in runs_by_id.items():
                if time_slice.has_elapsed:
                    return
                numbers = [number for number in batch if number in run.missing]
                yield from [run] * _evaluate_batch(run_id, run, numbers, load_scripts)
    finally:
        update_runs(list(runs_by_id), activity="")
