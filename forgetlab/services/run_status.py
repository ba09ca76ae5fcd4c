"""The stored state of runs: their status, their results and the scripts that they are missing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import count
from typing import Any

from forgetlab.core.errors import UserError
from forgetlab.core.number_set import NumberSet
from forgetlab.evaluation.evaluate import JobResult
from forgetlab.evaluation.spec import RunSpec
from forgetlab.models.spec import ModelSource
from forgetlab.services.execution import PARSER_FAULT, ExecutionStatus, describe_source_fault
from forgetlab.store import runs as run_store
from forgetlab.store.database import Connection, begin_read, begin_write
from forgetlab.study.spec import Study
from forgetlab.tasks.registry import TASK_PLUGINS
from forgetlab.trials.replies import ReplyStatus
from forgetlab.trials.script import Record

FUNCTION_ACTIVITY = "Evaluated from Python"
"""The activity of a Python function's run whenever it has missing scripts."""
EXCLUDED_STATUSES = tuple(status for status in ReplyStatus if status is not ReplyStatus.ANSWERED)
MEASUREMENT_VERSION = 1
"""Stored with each run. Raise it when a correction changes results, so that earlier runs are not extended."""
REQUEST_COLUMNS = ("scripts", "script_limit", "script_numbers", "listed")
"""What the study requests of a run, and so of the run that supersedes it."""
REPARSED_VERSION = 0
"""Marks a run of 0.1.0, whose version is null, once the reply parser has read one of its answers differently."""


def get_outdated_reason(run_spec: RunSpec, measurement_version: int | None) -> str:
    """Return the known fault that a run with results was measured with, or "" if there is none."""
    if measurement_version == MEASUREMENT_VERSION or run_spec.imported:
        return ""
    return describe_source_fault(run_spec.source) or (PARSER_FAULT if measurement_version == REPARSED_VERSION else "")


def _describe_plugin_problem(run_spec: RunSpec) -> str:
    """Return why this process cannot evaluate the run with the plug-ins that it has, or "" if it can."""
    for kind in run_spec.plugin_tasks:
        if kind not in TASK_PLUGINS.load_plugins().classes:
            return TASK_PLUGINS.describe_missing_kind(kind)
    try:
        if run_spec.memory_version:
            run_spec.load_memory()
    except UserError as error:
        return str(error)
    return ""


@dataclass(frozen=True)
class Run(ExecutionStatus):
    id: int
    study: str
    plan: RunSpec
    revision: str | None
    versions: list[dict[str, str]]
    chat_frame: str
    listed: bool
    """Whether the run is active: the study still requests it, and no other revision has superseded it."""
    failed: dict[str, str]
    """The error of each skipped script, by script number."""
    seconds: float
    tokens_read: int
    tokens_written: int
    done: frozenset[int]
    """The numbers of the evaluated scripts."""
    missing: NumberSet
    measurement_version: int | None

    @property
    def is_current(self) -> bool:
        """Whether it may be extended. Any other run must first pass through `outdated_runs.renew_run`."""
        return self.measurement_version == MEASUREMENT_VERSION

    @property
    def outdated(self) -> str:
        """The known fault that its results were measured with, or ""."""
        return get_outdated_reason(self.plan, self.measurement_version) if self.done else ""

    @property
    def needs_approval(self) -> bool:
        """Whether continuing it would repeat paid requests in a new run, which only the researcher may start."""
        return bool((self.missing or self.failed) and self.outdated and self.plan.source.server)

    @property
    def is_pending(self) -> bool:
        return bool(self.missing) and not self.is_stopped and not self.needs_approval

    @property
    def is_ready(self) -> bool:
        """Whether the worker would evaluate the run. It cannot call a function of another process."""
        return self.is_pending and not self.plan.source.is_function

    def list_errors(self) -> list[str]:
        if self.error:
            return [self.error]
        return [f"Run {self.id} skipped script {number}: {error}" for number, error in self.failed.items()]


def _index_runs_by_key(connection: Connection, study_id: int, revision: str | None = None) -> dict[str, int]:
    """Return run ids by `RunSpec.compute_key`. Among equal keys, the active or else the newest run wins."""
    run_specs = run_store.list_run_specs(connection, study_id, revision)
    return {RunSpec.model_validate(run_spec).compute_key(): run_id for run_id, run_spec in run_specs.items()}


def count_inherited_scripts(run_spec: RunSpec, evaluations: Iterable[tuple[RunSpec, frozenset[int]]]) -> int:
    """Return the greatest N such that the run has evaluated scripts 1 to N under another version of its memory.

    `evaluations` has the spec and the evaluated script numbers of each stored run.
    """
    numbers = {
        *evaluated_numbers
        for other_spec, evaluated_numbers in evaluations
        if other_spec.memory == run_spec.memory
        and other_spec.memory_version != run_spec.memory_version
        and other_spec.model_copy(update={"memory_version": run_spec.memory_version}).compute_key()
        == run_spec.compute_key()
    }
    return next(number for number in count(1) if number not in numbers) - 1


@dataclass(frozen=True)
class ScriptSelection:
    """The scripts that a run requests besides the first `scripts`."""

    limit: int | None = None
    """The last of the participants' scripts; None for all of them."""
    numbers: frozenset[int] = frozenset()

    def merge_selection(self, other: ScriptSelection) -> ScriptSelection:
        limit = None if self.limit is None or other.limit is None else max(self.limit, other.limit)
        return ScriptSelection(limit, self.numbers | other.numbers)

    def select_numbers(self, answered_numbers: NumberSet) -> NumberSet:
        if self.limit is not None:
            answered_numbers = answered_numbers.intersection(NumberSet.from_count(self.limit))
        return answered_numbers.union(self.numbers)


def map_script_selections(study: Study) -> defaultdict[str, ScriptSelection]:
    """Return each run's selection, by key. Sweeps that share a run request the union of their scripts."""
    selections: defaultdict[str, ScriptSelection] = defaultdict(ScriptSelection)
    if any(sweep.script_limit or sweep.script_numbers for sweep in study.model):
        for sweep in study.model:
            limit = sweep.script_limit or (0 if sweep.script_numbers else None)
            selection = ScriptSelection(limit, frozenset(sweep.script_numbers))
            for run_spec, _ in study.model_copy(update={"model": (sweep,)}).list_run_specs():
                key = run_spec.compute_key()
                selections[key] = selection.merge_selection(selections.get(key, selection))
    return selections


def synchronize_runs(connection: Connection, study_id: int, study: Study) -> None:
    """Activate the runs that `study` requests, inserting new ones. Other runs are deactivated, and keep their data."""
    run_ids = _index_runs_by_key(connection, study_id)
    run_store.deactivate_runs(connection, study_id)
    plugin_evaluations = [
        (RunSpec.model_validate(plan), run_store.list_evaluated_script_numbers(connection, run_id))
        for run_id, plan in run_store.list_run_specs(connection, study_id).items()
        if plan.get("memory_version")
    ]
    selections = map_script_selections(study)
    for run_spec, sweep_script_count in study.list_run_specs():
        script_count = max(sweep_script_count, count_inherited_scripts(run_spec, plugin_evaluations))
        key = run_spec.compute_key()
        values = {
            "plan": run_spec.model_dump(mode="json"),
            "scripts": script_count,
            "script_limit": selections[key].limit,
            "script_numbers": sorted(selections[key].numbers) or None,
            "listed": True,
        }
        if run_id := run_ids.get(key):
            run_store.update_runs(connection, [run_id], error="", **values)
        else:
            run_store.insert_run(connection, study_id=study_id, measurement_version=MEASUREMENT_VERSION, **values)


def _fetch_answered_script_numbers(connection: Connection, study_name: str) -> NumberSet:
    return NumberSet.from_numbers(run_store.list_answered_script_numbers(connection, study_name))


def load_answered_script_numbers(study_name: str) -> NumberSet:
    with begin_read() as connection:
        return _fetch_answered_script_numbers(connection, study_name)


def list_requested_script_numbers(
    run_script_count: int,
    answered_numbers: NumberSet,
    script_count: int | None,
    is_imported: bool,
    selection: ScriptSelection,
) -> NumberSet:
    """Return the first `script_count` numbers, or else the first `run_script_count` and the `answered_numbers`.

    `selection` applies only to the latter. An imported study cannot generate scripts, so its result is limited
    to `answered_numbers`.
    """
    numbers = NumberSet.from_count(script_count or run_script_count)
    if not script_count:
        numbers = numbers.union(selection.select_numbers(answered_numbers))
    return numbers.intersection(answered_numbers) if is_imported else numbers


def list_runs(study_name: str | None = None, script_count: int | None = None) -> list[Run]:
    """Return the runs of one study or of all, except inactive runs without results.

    With `script_count`, `Run.missing` covers exactly the first `script_count` scripts.
    """
    runs = []
    with begin_read() as connection:
        list_answered_numbers = cache(partial(_fetch_answered_script_numbers, connection))
        for row in run_store.list_runs(connection, study_name):
            evaluated_numbers = run_store.list_evaluated_script_numbers(connection, row["id"])
            if row["listed"]:
                requested_numbers = list_requested_script_numbers(
                    row["scripts"],
                    list_answered_numbers(row["study"]),
                    script_count,
                    row["is_imported"],
                    ScriptSelection(row["script_limit"], frozenset(row["script_numbers"] or ())),
                )
                runs.append(_build_run(row, evaluated_numbers, requested_numbers))
            elif evaluated_numbers:
                runs.append(_build_run(row, evaluated_numbers, requested_numbers=NumberSet()))
    return runs


def _build_run(row: run_store.Row, evaluated_numbers: frozenset[int], requested_numbers: NumberSet) -> Run:
    run_spec = RunSpec.model_validate(row["plan"])
    missing_numbers = requested_numbers.difference([*evaluated_numbers, *map(int, row["failed"])])
    values = {field.name: row[field.name] for field in fields(Run) if field.name in row}
    if run_spec.source.is_function:
        values["activity"] = FUNCTION_ACTIVITY if missing_numbers else ""
    if row["listed"]:  # This error is never stored, since another process may have the plug-in.
        values["error"] = _describe_plugin_problem(run_spec) or row["error"]
    values |= {"plan": run_spec, "done": evaluated_numbers, "missing": missing_numbers}
    return Run(**values)


def get_seconds_per_token(source: ModelSource) -> float | None:
    """Return the model's measured seconds per input token, over all studies, or None if it has never run."""
    with begin_read() as connection:
        return run_store.get_seconds_per_token(connection, source.name, source.server)


def update_runs(run_ids: Collection[int], **values: Any) -> None:
    with begin_write() as connection:
        run_store.update_runs(connection, run_ids, **values)


def count_reply_statuses(study_name: str) -> defaultdict[int, Counter[str]]:
    """Return the number of replies with each `ReplyStatus`, by run id."""
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    with begin_read() as connection:
        for run_id, status, reply_count in run_store.count_reply_statuses(connection, study_name):
            counts[run_id][status] = reply_count
    return counts


def is_any_run_running(run_ids: Collection[int]) -> bool:
    """Return False once each of the runs is paused, failed, removed or superseded."""
    with begin_read() as connection:
        return run_store.is_any_run_running(connection, run_ids)


def extend_runs(run_ids: Collection[int], script_count: int) -> None:
    """Make the runs request at least the first `script_count` scripts, until the study next changes."""
    with begin_write() as connection:
        run_store.raise_script_counts(connection, run_ids, script_count)


def record_script_failure(run_id: int, script_number: int, error: str, *, stop_run: bool) -> None:
    with begin_write() as connection:
        row = run_store.lock_run(connection, run_id)
        if row is None:  # Its study was deleted.
            return
        failed_scripts = row["failed"] | {str(script_number): error}
        run_store.update_runs(connection, [run_id], failed=failed_scripts)
        if stop_run:
            run_store.update_runs(connection, [run_id], error=error)


def pin_run_revision(run_id: int, revision: str, chat_frame: str) -> int:
    """Return the id of the run that has this run's spec and `revision`.

    A run without a revision takes `revision`. An active run with another one is superseded: by the earlier run
    with `revision` if there is one, and otherwise by a new run.
    """
    with begin_write() as connection:
        row = run_store.lock_run(connection, run_id)
        if row is None:  # Its study was deleted.
            return run_id
        if row["revision"] in (None, revision) and not run_store.has_results(connection, run_id):
            run_store.update_runs(connection, [run_id], revision=revision, chat_frame=chat_frame)
        if row["revision"] in (None, revision) or not row["listed"]:
            return run_id
        run_store.update_runs(connection, [run_id], listed=False, activity="")
        key = RunSpec.model_validate(row["plan"]).compute_key()
        if earlier_id := _index_runs_by_key(connection, row["study_id"], revision).get(key):
            request = {column: row[column] for column in REQUEST_COLUMNS}
            run_store.update_runs(connection, [earlier_id], error="", paused=False, **request)
            return earlier_id
        inherited_values = {column: row[column] for column in ("study_id", "plan", *REQUEST_COLUMNS)}
        return run_store.insert_run(
            connection,
            revision=revision,
            chat_frame=chat_frame,
            measurement_version=MEASUREMENT_VERSION,
            **inherited_values,
        )


def is_script_missing(run_id: int, script_number: int, revision: str) -> bool:
    """Return whether the run still needs this script. It does not once it is paused, failed or superseded."""
    with begin_read() as connection:
        return run_store.is_script_missing(connection, run_id, script_number, revision, MEASUREMENT_VERSION)


def save_job_result(run_id: int, result: JobResult) -> None:
    """Store the records and the cost of one job in one transaction. Records of an evaluated script are ignored."""
    field_names = [field.name for field in fields(Record)]  # dataclasses.asdict would deep-copy each record.
    rows_by_script_id = {
        script_id: [{name: getattr(record, name) for name in field_names} for record in records]
        for script_id, records in result.records.items()
    }
    with begin_write() as connection:
        run = run_store.lock_run_for_results(connection, run_id)
        if run is None:  # Its study was deleted.
            return
        for script_id, record_rows in rows_by_script_id.items():
            run_store.insert_attempt(connection, run_id, script_id, record_rows)
        run_store.update_runs(
            connection,
            [run_id],
            seconds=run["seconds"] + result.seconds,
            tokens_read=run["tokens_read"] + result.tokens_read,
            tokens_written=run["tokens_written"] + result.tokens_written,
            versions=run["versions"] if result.versions in run["versions"] else [*run["versions"], result.versions],
        )


def load_run_records(run_id: int, script_id: int) -> list[Record]:
    with begin_read() as connection:
        return [Record(**row) for row in run_store.list_records(connection, run_id, script_id)]
